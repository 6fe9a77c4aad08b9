"""The rows held, in the user's terms."""

import math
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sapwood.store.checks.inputs import NO_TIME
from sapwood.store.rows import RowStore
from sapwood.table.batch import Floats
from sapwood.table.forms import Form, as_arrow
from sapwood.table.vocabulary import Vocabulary


def describe_rows(store: RowStore, slots: NDArray[np.uint32] | None = None) -> pa.Table:
    schema = store.schema
    keys, values, targets, weights, times = store.read(slots, given_weights=True)
    features = {
        name if isinstance(name, str) else f"x{name}": _decoded(
            values[:, column], schema.vocabularies[column], schema.form(column)
        )
        for name, column in schema.positions.items()
    }

    def own(name: str) -> str:
        return own(f"_{name}") if name in features else name

    if not len(keys) and store.text_keys:
        keys = pa.array([], pa.string())
    columns = {own("key"): _arrow(keys), **features}
    columns[own("target")] = _decoded(targets, schema.labels)
    columns[own("weight")] = pa.array(weights)
    if store.settings.window_micros or store.timed_rows:
        columns[own("time")] = pa.array(times, pa.timestamp("us"), mask=times == NO_TIME)
    return pa.table(columns)


def describe_row(store: RowStore, slot: int) -> tuple[dict[Any, Any], Any]:
    schema = store.schema
    _, values, targets, _, _ = store.read(np.array([slot], dtype=np.uint32))

    def decoded(number: float, vocabulary: Vocabulary | None) -> Any:
        if math.isnan(number):
            return None
        return number if vocabulary is None else vocabulary.value(int(number))

    cells = list(map(decoded, values[0].tolist(), schema.vocabularies))
    row = {name: cells[column] for name, column in schema.positions.items()}
    return row, decoded(float(targets[0]), schema.labels)


def _decoded(numbers: Floats, vocabulary: Vocabulary | None, form: Form | None = None) -> pa.Array:
    if vocabulary is None:
        return as_arrow(numbers, form)
    missing = np.isnan(numbers)
    codes = pa.array(np.where(missing, 0, numbers).astype(np.int64), mask=missing)
    return _arrow(vocabulary.values()).take(codes)


class _IntegersOrText(pa.ExtensionType):  # type: ignore[misc]
    """A union that becomes a column of objects in pandas, which cannot convert a plain union."""

    def __init__(self) -> None:
        fields = [pa.field("0", pa.int64()), pa.field("1", pa.string())]
        super().__init__(pa.sparse_union(fields), "sapwood.integers_or_text")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: Any, serialized: bytes) -> Self:
        return cls()

    def to_pandas_dtype(self) -> Self:
        return self

    def __from_arrow__(self, array: Any) -> Any:
        import pandas as pd  # optional, and only its users get here

        return pd.array(array.to_pylist(), dtype=object)


def _arrow(values: Any) -> pa.Array:
    """Integers beside strings become a union; what Arrow has no type for becomes text."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        if not all(
            type(value) is str or (type(value) is int and abs(value) < 2**63) for value in values
        ):
            return pa.array([None if value is None else str(value) for value in values])
    union = pa.UnionArray.from_sparse(
        pa.array([isinstance(value, str) for value in values]).cast(pa.int8()),
        [
            pa.array([None if isinstance(value, str) else value for value in values], pa.int64()),
            pa.array([value if isinstance(value, str) else None for value in values], pa.string()),
        ],
    )
    return _IntegersOrText().wrap_array(union)
