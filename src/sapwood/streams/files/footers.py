"""Tells the totals and remarks below a table from its last rows of data."""

import math
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.stream import Stream
from sapwood.table.conventions import MARKS
from sapwood.table.parsing import numerals
from sapwood.table.parsing.inference import is_value
from sapwood.table.types import ValueType, type_of_arrow

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt):?")
_PROSE = re.compile(r"^[^\w]|:|\.$")


def looks_like_one(cells: Sequence[str]) -> bool:
    """Whether a row could be a total, or a remark such as "Source: ...", going by itself alone."""
    first, *rest = filter(None, cells)
    if _TOTAL.fullmatch(first):
        return bool(rest) and all(map(numerals.is_number, rest))
    is_remark = " " in first or not any(map(str.isalnum, first))
    return len(cells) > 2 and not rest and is_remark and not is_value(first)


def fits(row: dict[str, str], apart: bool, body: Stream) -> bool:
    """Whether a row that looks like a footer is also a plausible row of the table above it.

    `apart` says that it follows a blank line, or that it alone lacks its separators.
    """
    (name, label), *numbers = ((name, cell) for name, cell in row.items() if cell)
    if not body.n_rows:
        return True
    # A column that was dropped cannot be checked.
    if name in body.schema.names and body.schema.field(name).type not in (pa.string(), pa.null()):
        return False
    if numbers:
        return _is_no_sum(dict(numbers), row, body)
    if apart or name not in body.schema.names or _PROSE.search(label):
        return False
    spaces = (pc.max(pc.count_substring(b[name].cast(pa.string()), " ")).as_py() for b in body)
    return label.count(" ") <= max(count or 0 for count in spaces) + 2


def _is_no_sum(numbers: dict[str, str], row: dict[str, str], body: Stream) -> bool:
    """Whether a row that is labelled as a total is data after all.

    It is not if its numbers add up the columns, or if it lacks a value that every other row has.
    """
    types = {field.name: type_of_arrow(field.type) for field in body.schema}
    sums = {name: 0.0 for name in numbers if types.get(name) in (ValueType.INTEGER, ValueType.REAL)}
    always_filled = {name for name in types if not row[name]}
    for batch in body:
        always_filled = {name for name in always_filled if not batch[name].null_count}
        for name in sums:
            sums[name] += pc.sum(batch[name].cast(pa.float64(), safe=False)).as_py() or 0
    adding_up = sum(_equals(numbers[name], total) for name, total in sums.items())
    return not always_filled and 2 * adding_up < len(sums)


def _equals(cell: str, total: float) -> bool:
    """Whether a number is this sum, under either decimal mark and allowing for its rounding."""
    cells = pa.array([cell])
    for mark in MARKS:
        if numerals.matches(cells, mark).true_count:
            decimals = len(re.sub("[^0-9]", "", cell.partition(mark)[2])) + 2 * ("%" in cell)
            number = numerals.parse(cells, mark, pa.float64())[0].as_py()
            if math.isclose(
                number, total, rel_tol=1e-4 * bool(decimals), abs_tol=0.5 * 0.1**decimals
            ):
                return True
    return False
