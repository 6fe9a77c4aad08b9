"""Keeps whatever carries names or labels from being taken by position in the wrong order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sapwood.table.cells import plain
from sapwood.table.errors import RowValueError


def check_aligned(**arguments: Any) -> None:
    """Refuse pandas frames and Series whose indexes differ. The keywords name them in the error.

    The labels 0, 1, 2, ... that pandas gives by default say nothing, unless the other index has
    those same labels in another order.
    """
    indexes = [
        (place, index) for place, given in arguments.items() if (index := _index(given)) is not None
    ]
    for at, (place, index) in enumerate(indexes):
        for earlier, other in indexes[:at]:
            if len(index) == len(other) and not index.equals(other):
                _check_pair(place, index, earlier, other)


def _index(given: Any) -> Any:
    if isinstance(given, dict):  # of columns, which are checked against each other when read
        return next((index for c in given.values() if (index := _index(c)) is not None), None)
    return given.index if hasattr(given, "iloc") and hasattr(given.index, "equals") else None


def _check_pair(place: str, index: Any, earlier: str, other: Any) -> None:
    is_reordered = set(index) == set(other)
    if not is_reordered and (_is_default(index) or _is_default(other)):
        return
    if is_reordered:
        cause = f"its index has the labels of {earlier} in another order; put both in one order"
    else:
        cause = f"its index differs from that of {earlier}; give both the same index"
    raise RowValueError(f"{cause}, or pass .to_numpy() to pair the rows by position", place)


def _is_default(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


class Mask(list[Any]):
    """A mask over the columns that came as a Series. Its labels must be in the columns' order."""

    def __init__(self, flags: list[Any], labels: Any) -> None:
        super().__init__(flags)
        self.labels = list(labels)


def check_mask(mask: Sequence[bool], names: list[str | int], adds_columns: bool) -> None:
    """Refuse a mask for `categorical_features` that does not fit these columns."""
    if len(mask) != len(names) and not adds_columns:
        raise ValueError(f"categorical_features masks {len(mask)} columns, not {len(names)}")
    if isinstance(mask, Mask) and any(isinstance(name, str) for name in names):
        for label, name in zip(mask.labels, names, strict=False):
            if isinstance(label, str) and label != name:
                raise ValueError(
                    f"categorical_features is a Series that has {label!r} where X has {name!r}; "
                    "give the columns' names, as list(mask.index[mask])"
                )


def check_name(name: object) -> str | int:
    if not isinstance(checked := plain(name), str | int):
        raise TypeError(f"a column's name must be a string or an integer, not {checked!r:.60}")
    return checked


def column_order(names: Iterable[object]) -> list[str | int]:
    """Dicts have no column order of their own, so their keys are sorted."""
    return sorted(map(check_name, names), key=lambda name: (isinstance(name, str), name))


def matches_by_label(labels: Iterable[object], headings: Iterable[str]) -> bool:
    """Whether a frame is matched by its labels, where the model's names are not strings.

    The labels 0, 1, 2 that a frame gets by default say nothing, unless they were reordered.
    """
    given, known = list(map(str, labels)), list(headings)
    if set(given) == set(known):
        return bool(known)
    unlabelled = list(map(str, range(len(given))))
    return unlabelled not in (given, known) and not set(given).isdisjoint(known)


def as_row(x: Any, schema: Any) -> Any:
    """A dict or an array. Where the row or the model has no names it is taken in order."""
    if isinstance(x, Mapping):
        return dict(x)
    if names := names_in_row(x):
        by_name = schema.named or not schema.features or set(names) == set(schema.headings)
        is_short = len(names) < len(schema.features) and not schema.adds_columns
        if not by_name or (is_short and isinstance(x, tuple)):
            return np.fromiter(x, dtype=object)
        if not schema.defined and isinstance(x, tuple):  # later tuples come in this order
            schema.define(list(names))
        return dict(zip(with_known_names(names, schema.features), x, strict=True))
    if hasattr(x, "to_dict") and getattr(x, "ndim", 0) == 1 and schema.matches_by_label(x.index):
        return dict(zip(x.index, x, strict=True))
    if isinstance(x, str | bytes | set | frozenset) or not hasattr(x, "__len__"):
        raise TypeError(f"a row must be a dict, a sequence or a 1-D array, not {x!r:.60}")
    return np.asarray(x) if hasattr(x, "__array__") else np.array(x, dtype=object)


def names_in_row(x: Any) -> Sequence[Any] | None:
    """The columns' names, if the row has them: a Series, a record, a named tuple or a SQL row."""
    if isinstance(x, np.void):
        return x.dtype.names
    if hasattr(x, "to_dict") and hasattr(x, "index") and getattr(x, "ndim", 0) == 1:
        return list(x.index) if any(isinstance(name, str) for name in x.index) else None
    if type(x).__module__ == "sqlite3":
        return list(x.keys())
    return getattr(x, "_fields", None)


def with_known_names(fields: Sequence[Any], names: list[str | int]) -> list[Any]:
    """Undo a named tuple's renaming, which makes _3 of a fourth name that is no identifier.

    Such a field has only its place to go by, so all the others must be in theirs.
    """
    pairs = enumerate(zip(fields, names, strict=False))
    in_place = len(fields) == len(names) and all(f in (n, f"_{at}") for at, (f, n) in pairs)
    return list(names if in_place else fields)
