"""Finds the columns that only count or name the rows.

In a file that is sorted by its label such a column predicts perfectly, and on new rows not at all.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sapwood.streams.stream import Stream
from sapwood.table.columns import as_coded, as_column, as_numbers
from sapwood.table.types import ValueType, type_of_arrow

_FEWEST_NAMED, _FEWEST_SORTED, _FEWEST_UNNAMED, _MOST_LOOKED_AT = 10, 30, 100, 1_000_000  # rows
_MOST_CLASSES, _YEARS = 50, range(1700, 2101)
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\WA-Z\d_]+|#")
_IDS = {"id", "uuid", "guid", "key", "pk", "rowid", "rowname", "rownames", "rownum", "rownumber"}
# With these names a column is an id only if it also counts.
_COUNTS = {"index", "idx", "no", "nr", "num", "number", "#", "row", "line", "record", "obs"}
_COUNTS |= {"seq", "serial", "sno", "case", "observation", "sequence"}
# These often count up in steps of one, and still mean something.
_QUANTITIES = re.compile(
    r"(?:[a-hk-mo-z]|[a-z]*\d+|age|count|rank|temp|step|size|level|dose|value|val|km|cm|kg"
    r"|feature|signal|position|pos|weight|height|width|speed|balance|spend|cost|pay|salary"
    r"|\w*(?:year|month|week|day|date|hour|minute|second|time|period|tenure|amount|depth|distance"
    r"|length|price|income|score|temperature|quantity)\w*)s?"
)


def counters(stream: Stream, features: list[str], target: str, has_key: bool) -> list[str]:
    """Those of the features that only count or name the rows."""
    if stream.n_rows < _FEWEST_NAMED:
        return []
    first = next(iter(stream))[:_FEWEST_SORTED]
    return [name for name in features if _counts_rows(stream, name, first[name], target, has_key)]


def _counts_rows(stream: Stream, name: str, first: pa.Array, target: str, has_key: bool) -> bool:
    """Whether a column has a new value in each row, and is no data by its name, its place or the
    order of the labels.

    Values alone cannot tell: years, ages and doses may also go up by one in each row.
    """
    found, words = type_of_arrow(first.type), [word.lower() for word in _WORDS.findall(name)]
    last = "".join(words[-1:])
    is_id = last in _IDS or _names_an_index(name, stream)
    is_count = last in _COUNTS or last.endswith("id") or name == "X"  # X is R's name for no name
    is_quantity = any(map(_QUANTITIES.fullmatch, [name.lower(), *(w for w in words if w[1:])]))
    if not (is_id or is_count) and (is_quantity or found is ValueType.TEXT):
        return False
    if stream.n_rows < (_FEWEST_NAMED if is_id or is_count else _FEWEST_SORTED):
        return False
    if found not in (ValueType.INTEGER, ValueType.REAL, ValueType.TEXT):
        return False
    # A few rows rule out nearly every column, which spares a pass over the file for each.
    if not (is_id or is_count or _is_steady(_steps(first), 0.5)):
        return False
    values = _head(stream, name, _MOST_LOOKED_AT)
    if found is ValueType.TEXT:
        return is_id and len(pc.unique(values.cast(pa.string()))) == len(values)
    numbers = values.cast(pa.float64(), safe=False).to_numpy()
    if (np.floor(numbers) != numbers).any() or len(pc.unique(values)) < len(values):
        return False
    if is_id or (is_count and np.ptp(numbers) + 1 == len(values)):
        return True
    if not is_count and _YEARS.start <= numbers.min() and numbers.max() < _YEARS.stop:
        return False
    steps = _steps(values)
    is_first = (
        name == stream.schema.field(0).name and not has_key and len(values) >= _FEWEST_UNNAMED
    )
    if is_first and not is_quantity and numbers[0] in (0, 1) and (steps == 1).all():
        return True
    return _is_steady(steps, 0 if is_count else 0.8) and _is_sorted_by(stream, target)


def _head(stream: Stream, name: str, most: int) -> pa.ChunkedArray:
    head = Stream(stream.schema, min(stream.n_rows, most), stream.__iter__)
    return pa.chunked_array([batch[name] for batch in head], stream.schema.field(name).type)


def _steps(values: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    return np.diff(as_numbers(as_column(values, "X"), "X"))


def _is_steady(steps: NDArray[np.float64], share: float) -> bool:
    """Whether all steps go one way, and this share of them by one: deleted rows leave gaps."""
    return bool(
        ((steps > 0).all() or (steps < 0).all()) and (abs(steps) == 1).sum() >= share * len(steps)
    )


def _is_sorted_by(stream: Stream, target: str) -> bool:
    """Whether the rows of each class stand together. A measure that only rises is a trend."""
    labels = as_coded(as_column(_head(stream, target, _MOST_LOOKED_AT), target), target)
    runs = 1 + np.count_nonzero(np.diff(labels.indexes[labels.indexes >= 0]))
    return 1 < int(runs) == len(labels.levels) <= min(len(labels) / 10, _MOST_CLASSES)


def _names_an_index(name: str, stream: Stream) -> bool:
    """pandas and R save their rows' labels in a first column whose header is empty."""
    if name == "column1":
        return "column2" not in stream.schema.names
    return name in ("index", "level_0", "...1") or bool(re.fullmatch(r"Unnamed: 0(\.\d+)?", name))
