"""Every kind of table and column that users hold, brought to two forms: an array, or `Coded`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sapwood.table.alignment import check_aligned, check_name, column_order, names_in_row
from sapwood.table.cells import (
    Kind,
    factorize,
    in_order_of_arrival,
    kind_of,
    to_number,
    to_numbers,
)
from sapwood.table.errors import InColumn, Place, RowValueError, located
from sapwood.table.forms import (
    RECENT,
    TEMPORAL,
    Form,
    Seconds,
    date_seconds,
    form_of,
    is_in_other_units,
)
from sapwood.table.schema import is_plain_number


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values, `levels`, and each row's index among them.

    The index is -1 where the value is missing.
    """

    indexes: NDArray[np.int64]
    levels: list[Any]
    is_text: bool = False  # whether it came as plain text, and not in a type for categories

    def __len__(self) -> int:
        return len(self.indexes)

    def by_arrival(self) -> list[int]:
        """The levels' indexes, in the order of their first rows."""
        arrived = in_order_of_arrival(self.indexes, len(self.levels))
        return list(dict.fromkeys([*arrived, *range(len(self.levels))]))

    def spread(self, per_level: Sequence[float]) -> NDArray[np.float64]:
        """Give each row the number of its level, or NaN where its value is missing."""
        return np.array([*per_level, np.nan])[self.indexes]

    def convert_levels(self, convert: Callable[[Any], Any], place: Place) -> list[Any]:
        """Each level converted. An error names the first row that has the level."""
        converted = []
        for level, value in enumerate(self.levels):
            try:
                converted.append(convert(value))
            except (TypeError, ValueError) as error:
                raise located(error, place, int(np.argmax(self.indexes == level))) from None
        return converted


Column = NDArray[Any] | Coded


@dataclass(frozen=True)
class Frame:
    """Any library's table, taken apart into columns. `names` is None if they go by order."""

    rows: int
    columns: list[Column]
    names: list[str | int] | None = None
    matrix: NDArray[Any] | None = None  # the whole table, where it is one array of numbers
    sparse_keys: bool = False  # from dicts, where an absent key is a missing value
    headings: list[str] | None = None  # a frame's labels as text, where none of them is a string
    # For each column that some of the dicts lacked, which rows those were.
    absent: dict[str | int, NDArray[np.bool_]] = field(default_factory=dict)
    checked: bool = False  # another schema has taken these rows, so their spelling is not in doubt


def as_frame(X: Any) -> Frame:
    """Take apart any table that a user may pass as X."""
    if isinstance(X, Frame):
        return X
    if isinstance(X, pa.Table | pa.RecordBatch):
        return Frame(X.num_rows, [as_column(c, "X") for c in X.columns], list(X.schema.names))
    if isinstance(X, Mapping):
        return _from_columns(X)
    if isinstance(X, list | tuple):
        if len(X) == 0:
            return Frame(0, [])
        if isinstance(X[0], Mapping):
            return _from_dicts(X)
        if not set(map(type, X)) <= {list, tuple, np.ndarray} and any(map(names_in_row, X)):
            return _from_named_rows(X)
        if len({len(row) for row in X if hasattr(row, "__len__")}) > 1:
            raise ValueError("the rows of X differ in length")
        return _from_array(np.array([_cells(row) for row in X], dtype=object))
    if hasattr(X, "toarray"):
        raise TypeError("sparse input is not supported; pass X.toarray()")
    frame = X if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect or compute it first")
    if isinstance(frame, nw.DataFrame):
        columns = [_from_series(frame.get_column(name)) for name in frame.columns]
        if any(isinstance(label, str) for label in frame.columns):
            return Frame(len(frame), columns, list(map(_name_of, frame.columns)))
        return Frame(len(frame), columns, headings=list(map(str, frame.columns)) or None)
    if (array := _unmasked(X)).ndim == 0:
        raise ValueError(f"X must be a table or a list of rows, got {X!r:.60}")
    return _from_array(array)


def _name_of(label: Any) -> str | int:
    return check_name(label) if isinstance(label, str | int | np.integer) else str(label)


def _cells(row: Any) -> Any:
    """Keep a row's dates as dates: in an array of objects, NumPy makes nanoseconds integers."""
    return list(row) if isinstance(row, np.ndarray) and row.dtype.kind in "Mm" else row


def _from_named_rows(rows: Sequence[Any]) -> Frame:
    """The first row's columns come first, so that rows taken from a table keep its order."""
    fields = [names_in_row(row) or () for row in rows]
    if not all(fields):
        raise ValueError(f"row {fields.index(())} of X has no names, though other rows have")
    frame = _from_dicts([dict(zip(*pair, strict=True)) for pair in zip(fields, rows, strict=True)])
    columns = dict(zip(frame.names or (), frame.columns, strict=True))
    names = [*{**dict.fromkeys(map(check_name, fields[0])), **columns}]
    return replace(frame, columns=[columns[n] for n in names], names=names, sparse_keys=False)


def _unmasked(values: Any) -> NDArray[Any]:
    """The values as an array, with None for those that a masked array hides."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    return np.asarray(values)


def _from_array(array: NDArray[Any]) -> Frame:
    if array.ndim == 1 and array.dtype.names:
        fields = [as_column(array[name], InColumn(name)) for name in array.dtype.names]
        return Frame(len(array), fields, [*array.dtype.names])
    if array.ndim == 1 and len(array) and isinstance(array[0], Mapping):
        return _from_dicts(array.tolist())
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, got shape {array.shape}. Reshape your data, "
            "or use the one-row calls, such as predict_one"
        )
    if array.dtype.kind in "fiu":
        return Frame(len(array), list(array.T), matrix=array)
    return Frame(len(array), [as_column(column, "X") for column in array.T])


def _from_columns(X: Mapping[Any, Any]) -> Frame:
    names = column_order(X)
    if names and all(value is None or np.isscalar(value) for value in X.values()):
        raise ValueError("X is one row; pass [X], or use the one-row calls, such as predict_one")
    check_aligned(**{str(InColumn(name)): X[name] for name in names})
    columns = [as_column(X[name], InColumn(name)) for name in names]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("the columns of X differ in length")
    return Frame(len(columns[0]) if columns else 0, columns, names, sparse_keys=True)


def _from_dicts(rows: Sequence[Any]) -> Frame:
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"row {index} is not a dict, though row 0 is")
    names = column_order({name for row in rows for name in row})
    columns: list[Column] = [object_array([row.get(name) for row in rows]) for name in names]
    short = [(at, row) for at, row in enumerate(rows) if len(row) < len(names)]
    absent = {name: np.zeros(len(rows), bool) for name in names if short}
    for name, lacking in absent.items():
        lacking[[at for at, row in short if name not in row]] = True
    return Frame(len(rows), columns, names, sparse_keys=True, absent=absent)


def object_array(values: Any) -> NDArray[np.object_]:
    return np.fromiter(values, dtype=object)


def as_column(values: Any, place: Place) -> Column:
    """Take any one-dimensional sequence that a user may pass. `place` names it in errors."""
    if isinstance(values, Coded):
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _from_arrow(values)
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step)
    if isinstance(values, list | tuple):
        return object_array(values)
    if not isinstance(values, np.ndarray):
        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return _from_series(series)
        if not hasattr(values, "__array__") and not isinstance(values, str | bytes | Mapping):
            return object_array(values) if hasattr(values, "__iter__") else _refuse(values, place)
    array = _unmasked(values)
    if array.ndim != 1:
        return _refuse(values, place)
    if array.dtype.kind == "c":
        raise RowValueError("Complex data not supported", place)
    # The compiled readers cannot take a read-only array of objects.
    return array if array.dtype.kind in "fiubMm" else array.astype(object)


def _refuse(values: Any, place: Place) -> Column:
    shape = f"shape {np.shape(values)}" if np.ndim(values) else f"{values!r:.60}"
    raise ValueError(f"{place} must be a one-dimensional sequence, got {shape}")


def _from_series(series: nw.Series[Any]) -> Column:
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return as_column(native.to_numpy(), InColumn(series.name))
    if series.implementation.is_pandas_like() and native.dtype.name == "category":
        return with_used_levels(native.cat.codes.to_numpy(), list(native.cat.categories))
    if series.dtype in (nw.Object, nw.Unknown, nw.Int128, nw.UInt128):
        return object_array(series.to_list())
    return _from_arrow(series.to_arrow())


def _from_arrow(array: Any) -> Column:
    kind = array.type
    if pa.types.is_string_view(kind):
        array = array.cast(kind := pa.large_string())
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    if is_text:  # before the chunks are joined, which would copy every string
        array = pc.dictionary_encode(array)
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        indexes = array.indices.cast(pa.int64())
        indexes = (indexes.fill_null(-1) if indexes.null_count else indexes).to_numpy()
        levels = array.dictionary.to_pylist()
        return Coded(indexes, levels, True) if is_text else with_used_levels(indexes, levels)
    whole = (pa.types.is_integer(kind) or pa.types.is_boolean(kind)) and not array.null_count
    if whole or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    return object_array(array.to_pylist())


def with_used_levels(indexes: NDArray[Any], levels: list[Any]) -> Coded:
    """A coded column with only the levels that occur, so that declared ones never matter."""
    indexes = indexes.astype(np.int64, copy=False)
    present = sorted(in_order_of_arrival(indexes, len(levels)))
    places, kept = factorize(object_array(levels[index] for index in present), "a category")
    moved = np.full(len(levels) + 1, -1, dtype=np.int64)
    moved[present] = places
    return Coded(indexes if len(kept) == len(levels) else moved[indexes], kept)


def type_of_column(column: Column) -> tuple[Kind, Form | None]:
    """The kind and the form of the column's first value that is not missing."""
    if isinstance(column, Coded):
        return Kind.CATEGORY if column.levels else Kind.UNTYPED, None
    if column.dtype != object and len(column) and column[0] != column[0]:
        column = column[~np.isnan(column)]
    for value in column:
        try:
            if kind := kind_of(value):
                return kind, form_of(value)
        except (TypeError, ValueError):
            return Kind.NUMBER, None  # reading the column reports it, with its row
    return Kind.UNTYPED, None


def begins_in_other_units(column: Column | None) -> bool:
    """Whether the first value that is not missing is a number that is no date in seconds."""
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iufO":
        return False
    if column.dtype.kind == "f" and len(column) and column[0] != column[0]:
        column = column[~np.isnan(column)]
    return is_in_other_units(next((value for value in column if kind_of(value)), None))


def has_temporal(column: Column) -> bool:
    """Whether any value may be a date, a time or a duration."""
    if isinstance(column, np.ndarray) and column.dtype != object:
        return column.dtype.kind in "Mm"
    values = column.levels if isinstance(column, Coded) else column.tolist()
    return any(issubclass(found, (*TEMPORAL, Seconds)) for found in set(map(type, values)))


def as_numbers(column: Column, place: Place) -> NDArray[np.float64]:
    """The column as doubles, NaN where missing. Infinities are left for the caller to find."""
    if isinstance(column, Coded):
        return column.spread(column.convert_levels(to_number, place))
    if column.dtype == object:
        return to_numbers(column, place)
    if column.dtype.kind in "Mm":
        return np.where(np.isnat(column), np.nan, as_microseconds(column) / 1e6)
    return column.astype(np.float64, copy=False)


def as_date_seconds(column: Column, place: Place) -> NDArray[np.float64]:
    """As `as_numbers`, for a column that a model knows as dates."""
    numbers = as_numbers(column, place)
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
        return numbers
    sizes = np.abs(numbers)
    if len(doubtful := np.flatnonzero((sizes < RECENT.start) | (sizes >= RECENT.stop))):
        numbers, values = numbers.copy(), as_values(column)
        for row in doubtful.tolist():
            try:
                if is_plain_number(values[row]):
                    numbers[row] = date_seconds(numbers[row])
            except ValueError as error:
                raise located(error, place, row) from None
    return numbers


def as_microseconds(column: NDArray[Any]) -> NDArray[np.int64]:
    """A column of NumPy dates or durations as whole microseconds."""
    return column.astype(f"{column.dtype.char}8[us]").astype(np.int64)


def as_coded(column: Column, place: Place) -> Coded:
    """The column as categories, whatever its type."""
    if isinstance(column, Coded):
        return column
    if column.dtype == object:
        return Coded(*factorize(column, place))
    if column.dtype.kind in "biu" and len(column) and column.min() >= 0 and column.max() < 4096:
        levels = np.arange(int(column.max()) + 1).astype(column.dtype)  # counting beats sorting
        return with_used_levels(column, levels.tolist())
    levels, indexes = np.unique(column, return_inverse=True)
    if column.dtype.kind in "Mm":
        levels = levels.astype(f"{column.dtype.char}8[us]")
    return with_used_levels(indexes, levels.tolist())


def as_values(column: Column) -> list[Any]:
    """The column as a list of its values."""
    if isinstance(column, Coded):
        return list(object_array([*column.levels, None])[column.indexes])
    return list(column) if column.dtype.kind in "Mm" else list(column.tolist())
