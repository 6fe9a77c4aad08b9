"""Finds the columns that only count or name the rows.

In a file that is sorted by its label such a column predicts perfectly, and on new rows not at all.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.stream import Stream
from sapwood.table.types import ValueType, type_of_arrow

_FEWEST_NAMED, _FEWEST_UNNAMED, _MOST_LOOKED_AT = 10, 100, 1_000_000  # rows
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\WA-Z\d_]+|#")
_IDS = {"id", "uuid", "guid", "key", "pk", "rowid", "rowname", "rownames", "rownum", "rownumber"}
# With these names a column is an id only if it also counts.
_COUNTS = {"index", "idx", "no", "nr", "num", "number", "#", "row", "line", "record", "obs"}
_COUNTS |= {"seq", "serial", "sno", "case", "observation", "sequence"}
# These often count up in steps of one, and still mean something.
_QUANTITIES = re.compile(
    r"[a-z]\d*|(?i:.*(age|year|month|week|day|date|hour|minute|second|time|period|step|tenure|size"
    r"|count|amount|level|rank|dose|depth|distance|length|price|income|score|value|temp).*)"
)


def counts_rows(stream: Stream, name: str, has_key: bool) -> bool:
    """Whether a column has a new value in each row, and its name or its place shows it is no data.

    Values alone cannot tell: years, ages and doses may also go up by one in each row.
    """
    names, arrow = stream.schema.names, stream.schema.field(name).type
    found, last = type_of_arrow(arrow), "".join(_WORDS.findall(name)[-1:]).lower()
    is_id = last in _IDS or _names_an_index(name, names)
    is_count = last in _COUNTS or last.endswith("id") or name == "X"  # X is R's name for no name
    is_first = name == names[0] and not has_key and not _QUANTITIES.fullmatch(name)
    fewest = _FEWEST_NAMED if is_id or is_count else _FEWEST_UNNAMED
    if not (is_id or is_count or is_first) or stream.n_rows < fewest:
        return False
    if found not in (ValueType.INTEGER, ValueType.REAL, ValueType.TEXT):
        return False
    head = Stream(stream.schema, min(stream.n_rows, _MOST_LOOKED_AT), stream.__iter__)
    values = pa.chunked_array([batch[name] for batch in head], arrow)
    if found is ValueType.TEXT:
        return is_id and len(pc.unique(values.cast(pa.string()))) == len(values)
    numbers = values.cast(pa.float64(), safe=False)
    if values.null_count or pc.any(pc.not_equal(pc.floor(numbers), numbers)).as_py():
        return False
    if len(pc.unique(values)) < len(values):
        return False
    low, high = pc.min_max(numbers).as_py().values()
    if is_id or (is_count and high - low + 1 == len(values)):
        return True
    steps = pc.pairwise_diff(numbers.combine_chunks())[1:]
    return is_first and low in (0, 1) and not pc.not_equal(steps, 1).true_count


def _names_an_index(name: str, names: list[str]) -> bool:
    """pandas and R save their rows' labels in a first column whose header is empty."""
    if name == "column1":
        return "column2" not in names
    return name in ("index", "level_0", "...1") or bool(re.fullmatch(r"Unnamed: 0(\.\d+)?", name))
