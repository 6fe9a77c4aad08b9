"""The one validator of what a learner saves. Compiled code trusts whatever has passed it.

A learner declares each saved number and array once, with its type, shape and range:

    SAVED = {"work": Number(int, 0, 2**62), "weights": Array("f8", "rows", within=(0, 1e150))}

`checked(saved, SAVED)` then raises ValueError unless the file agrees. What a declaration cannot
say, such as that the nodes form trees, the learner adds with `require`.
"""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Range = tuple[float, float] | None  # both ends belong to it. Only None lets NaN through
LARGEST = sys.float_info.max
FINITE, NOT_NEGATIVE = (-LARGEST, LARGEST), (0, LARGEST)
Lengths = dict[str, int]


class Number(NamedTuple):
    kind: type  # int or float
    low: float = 0
    high: float = LARGEST

    def read(self, name: str, value: Any, _: Lengths) -> Any:
        is_sound = type(value) in (self.kind, int) and self.low <= value <= self.high
        require(is_sound, f"{name} is out of range")
        return value


class Array(NamedTuple):
    """`shape` has a name for each axis. All axes of one name must be of one length."""

    dtype: DTypeLike
    shape: str
    within: Range = FINITE

    def read(self, name: str, value: Any, lengths: Lengths) -> NDArray[Any]:
        axes = self.shape.split()
        fits = isinstance(value, np.ndarray) and (value.dtype, value.ndim) == (
            self.dtype,
            len(axes),
        )
        fits = fits and value.shape == tuple(map(lengths.setdefault, axes, value.shape))
        require(fits, f"{name} has the wrong type or shape")
        if self.within is not None and value.size:
            least, most = value.min().item(), value.max().item()
            require(self.within[0] <= least and most <= self.within[1], f"{name} is out of range")
        return np.asarray(np.require(value, requirements=["C", "A"]))


class Records:
    """An array of records, which `as_columns` saves as one array for each field.

    A field that has no range among `within` must be finite.
    """

    def __init__(self, dtype: np.dtype[np.void], length: str, **within: Range) -> None:
        self.dtype, self.length = dtype, length
        self.fields = {n: Array(dtype[n], length, within.get(n, FINITE)) for n in dtype.names or ()}

    def read(self, name: str, value: Any, lengths: Lengths) -> NDArray[np.void]:
        columns = {n: f.read(f"{name}.{n}", value[n], lengths) for n, f in self.fields.items()}
        records = np.empty(lengths[self.length], self.dtype)
        for field, column in columns.items():
            records[field] = column
        return records


def checked(
    saved: Mapping[str, Any], declared: Mapping[str, Number | Array | Records], **lengths: int
) -> dict[str, Any]:
    """What was saved, with its declared parts checked. `lengths` are those known beforehand."""
    parts = {name: part.read(name, saved[name], lengths) for name, part in declared.items()}
    return {**saved, **parts}


def require(condition: Any, otherwise: str) -> None:
    """The condition may be an array, which must be true throughout."""
    if not np.all(condition):
        raise ValueError(otherwise)


def as_columns(records: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    return {name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()}
