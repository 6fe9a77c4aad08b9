"""Gives types to columns of text cells, from all their values.

A column starts with every reading open (numbers with a decimal point, day-first dates, ...).
Each value rules out those that it does not fit, and a column with none left is text.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.table import dates, numerals
from sapwood.table.cells import Kind
from sapwood.table.types import ValueType
from sapwood.table.wording import quote

MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"]
)
# These are missing among numbers and dates, and are ordinary categories among words.
PLACEHOLDERS = MISSING | {
    *("-", "--", "\u2013", "\u2014", ".", "None", "none", "na", "n.a.", "N.A.", "NAN", "Null"),
    *("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
}
_MARKS = (".", ",")
Converter = Callable[[pa.Array], pa.Array]
_EMPTY = frozenset([""])
_BOOLS = frozenset(["true", "false"])
# Alone, t and f are words; in a column of booleans they are PostgreSQL's spelling.
_KNOWN_BOOLS = _BOOLS | {"t", "f"}


@cache
def _array(words: frozenset[str]) -> pa.Array:
    """Made on first use, as Arrow's first array imports pandas."""
    return pa.array(sorted(words))


def trim(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, " \t\n\r\u00a0\u202f\u2009\u3000\u200b\ufeff")


def _respell(cell: str) -> str:
    if re.fullmatch(r"[\uff0b-\uff1a\uff05 -:]+", cell):
        return unicodedata.normalize("NFKC", cell)  # full-width digits
    return unicodedata.normalize("NFC", cell.replace("\u00a0", " "))


def normalise(cells: pa.Array) -> pa.Array:
    """Give one spelling to text that looks the same: no-break spaces, accents and wide digits."""
    if not pc.string_is_ascii(cells).false_count or not _any(cells, "[\\pM\u00a0\uff10-\uff19]"):
        return cells
    coded = pc.dictionary_encode(cells)
    return pa.array(map(_respell, coded.dictionary.to_pylist())).take(coded.indices)


def _without(cells: pa.Array, words: frozenset[str]) -> pa.Array:
    found = pc.is_in(cells, _array(words))
    return pc.if_else(found, None, cells) if found.true_count else cells


def _any(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(cells, pattern).true_count)


def whole_numbers(cells: pa.Array) -> bool:
    """Whether each cell is an integer that would be written back the same, unlike 007 or +7."""
    numbers = numerals.cast_all(cells, pa.int64())
    return numbers is not None and bool(numbers.cast(pa.string()).equals(cells))


class TextColumn:
    """What the values seen so far say about one column.

    `wanted` is the type that it must have, if any; numbers, dates and times pass for each other.
    """

    def __init__(
        self,
        name: str,
        wanted: ValueType | None,
        is_key: bool,
        decimal: str | None,
        order: str | None,
    ) -> None:
        self.name, self.is_key = name, is_key
        self.must_be_text = wanted is ValueType.TEXT
        self.must_be_bool = wanted is ValueType.BOOLEAN
        self.must_be_number = wanted is not None and wanted.kind == Kind.NUMBER
        self.open = [] if self.must_be_number or self.must_be_text else ["bool"]
        if not (self.must_be_text or self.must_be_bool):
            marks, orders = [decimal] if decimal else _MARKS, [order] if order else dates.ORDERS
            self.open = [*marks, *self.open, "time", *orders]
        self.filled = False  # it has a value that is not missing
        self.n_typed = 0  # values that are not placeholders either
        self.fractional: set[str] = set()  # the decimal marks under which it is not integers
        self.unclear: str | None = None  # a value on which the open readings differ
        self.misfit: tuple[int, str] | None = None  # the row and value that made it text

    def see(self, cells: pa.Array, first_row: int) -> None:
        if not self.filled:
            self.filled = _without(cells, MISSING).null_count < len(cells)
        if not self.open:
            return
        cells = _without(cells, _EMPTY if self.is_key else PLACEHOLDERS)
        values = cells.drop_null()
        if not len(values):
            return
        before = self.open
        self.open = self._fitting(values)
        if self.open:
            self.n_typed += len(values)
            return
        # Bisect for the value that closed the last reading, to name it.
        low, high = 0, len(cells)
        while high - low > 1:
            middle = (low + high) // 2
            self.open = before
            part = cells[low:middle].drop_null()
            if left := self._fitting(part) if len(part) else before:
                before, low = left, middle
                self.n_typed += len(part)
            else:
                high = middle
        self.open = []
        self.misfit = row, value = first_row + low, cells[low].as_py()
        if self.must_be_bool:
            raise ValueError(
                f"the model knows column {quote(self.name)} as true or false, "
                f"but here it has {quote(value)}"
            )
        if self.must_be_number:
            raise ValueError(
                f"column {quote(self.name)} must hold {'integers' if self.is_key else 'numbers'}, "
                f"but row {row:,} has {quote(value)}"
                + ("" if self.is_key else "; correct it, or check --decimal and --date-order")
            )

    def _fitting(self, values: pa.Array) -> list[str]:
        """The open readings that fit all these values."""
        marks = [mark for mark in self.open if mark in _MARKS]
        if marks and whole_numbers(values):
            return marks
        if self.is_key:
            return []
        if marks and (marks := self._fitting_marks(values, marks)):
            return marks
        bools = _array(_KNOWN_BOOLS if self.must_be_bool else _BOOLS)
        if "bool" in self.open and not pc.is_in(pc.ascii_lower(values), bools).false_count:
            return ["bool"]
        if not dates.is_date(values[0].as_py()):
            return []
        values = pc.unique(values)
        orders = [reading for reading in self.open if reading in dates.ORDERS]
        if orders and not pc.match_substring_regex(values, "^[0-9]{4}").false_count:
            return [] if dates.parse(values, "ymd").null_count else orders  # all orders agree
        parsed = {r: dates.parse(values, r) for r in self.open if r in ("time", *orders)}
        fitting = [reading for reading, found in parsed.items() if not found.null_count]
        for other in fitting[1:]:
            differing = values.filter(pc.not_equal(parsed[fitting[0]], parsed[other]))
            if len(differing) and not self.unclear:
                self.unclear = differing[0].as_py()
        return fitting

    def _fitting_marks(self, values: pa.Array, marks: list[str]) -> list[str]:
        if not self.must_be_number and _any(values, r"^0[0-9]+$"):
            return []  # a code, whose zeros matter
        floats = numerals.cast_all(values, pa.float64())
        is_plain = floats is not None and not pc.is_finite(floats).false_count
        marks = [
            mark
            for mark in marks
            if (mark == "." and is_plain) or not numerals.matches(values, mark).false_count
        ]
        if len(marks) == 2 and not self.unclear:
            marked = values.filter(pc.match_substring_regex(values, "[.,]"))
            self.unclear = marked[0].as_py() if len(marked) else None
        for mark in set(marks) - self.fractional:
            if _any(values, f"[a-zA-Z%{mark}]|(?:[0-9][^0-9]?){{19}}"):
                self.fractional.add(mark)
        return marks

    def settle(self, proven: set[str], trust_point: bool) -> tuple[pa.DataType, Converter]:
        """The column's type and its converter. `proven` holds other columns' sole readings."""
        if self.is_key:
            to = pa.int64() if self.open else pa.string()
            return to, lambda cells: _without(cells, _EMPTY).cast(to)
        if not self.n_typed and (self.must_be_number or self.must_be_bool):
            to = pa.bool_() if self.must_be_bool else pa.float64()
            return to, lambda cells: pa.nulls(len(cells), to)
        if not self.filled and not self.must_be_text:
            return pa.null(), lambda cells: pa.nulls(len(cells))
        if not self.open or not self.n_typed:
            return pa.string(), lambda cells: _without(cells, MISSING)
        reading = self._choose(proven, trust_point)
        if reading in _MARKS:
            to = pa.float64() if reading in self.fractional else pa.int64()
            return to, lambda cells: numerals.parse(_without(cells, PLACEHOLDERS), reading, to)
        if reading == "bool":
            return pa.bool_(), lambda cells: pc.starts_with(
                _without(cells, PLACEHOLDERS), "t", ignore_case=True
            )
        to = pa.time64("us") if reading == "time" else dates.TIMESTAMP
        return to, lambda cells: dates.parse(_without(cells, PLACEHOLDERS), reading)

    def _choose(self, proven: set[str], trust_point: bool) -> str:
        if len(self.open) == 1 or not self.unclear:
            return self.open[0]
        if self.open[0] in _MARKS and trust_point and "." in self.fractional:
            return "."
        if len(agreed := proven.intersection(self.open)) == 1:
            return agreed.pop()
        where = f"{quote(self.unclear)} in column {quote(self.name)}"
        if self.open[0] in _MARKS:
            raise ValueError(
                f"{where} could have a decimal mark or a thousands separator; "
                "say which mark is the decimal one with --decimal . or --decimal ,"
            )
        if "dmy" in self.open and ("." in self.unclear[:3] or self.unclear[3:4].isalpha()):
            return "dmy"  # as in 01.02.2024 and 01-Feb-24, which nobody writes another way
        if len(self.open) == 2 and "ymd" in self.open and "/" in self.unclear:
            return self.open[0]
        flags = " or ".join(f"--date-order {order}" for order in self.open)
        raise ValueError(f"the date {where} can be read in several ways; settle it with {flags}")
