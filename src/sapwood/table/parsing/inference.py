"""Gives types to columns of text cells, from all their values.

A column starts with every reading open (numbers with a decimal point, day-first dates, ...).
Each value rules out those that it does not fit, and a column with none left is text.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.table.cells import Kind
from sapwood.table.conventions import MARKS, Conventions
from sapwood.table.parsing import dates, numerals
from sapwood.table.spellings import BLANKS, BOOLEANS, MISSING, respelt
from sapwood.table.types import ValueType, type_of_arrow
from sapwood.table.wording import quote

# These are missing among numbers and dates, in any case, and are ordinary categories among words.
PLACEHOLDERS = MISSING | {
    *("-", "--", "\u2013", "\u2014", ".", "None", "none", "na", "n.a.", "N.A.", "NAN", "Null"),
    *("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
}
Converter = Callable[[pa.Array], pa.Array]
_FOLDED = frozenset(map(str.lower, PLACEHOLDERS))
_EMPTY = frozenset([""])
_BOOLS = frozenset(["true", "false"])
_KNOWN_BOOLS = frozenset(BOOLEANS)
_EXACT = pa.decimal128(38)
_SAMPLED_CELLS, _SAMPLED_BATCHES = 200, 8
_GOLDEN = (5**0.5 - 1) / 2


class NotANumberError(ValueError):
    """A cell is no number, date or time, in a column that must hold such."""


@cache
def _array(words: frozenset[str]) -> pa.Array:
    """Made on first use, as Arrow's first array imports pandas."""
    return pa.array(sorted(words))


def trim(cells: pa.Array) -> pa.Array:
    """The cells without the blanks around them, including those that cannot be seen."""
    return pc.utf8_trim(cells, BLANKS)


def normalise(cells: pa.Array) -> pa.Array:
    """Give one spelling to text that looks the same: no-break spaces, accents and wide digits."""
    if not pc.string_is_ascii(cells).false_count or not _any(cells, "[\\pM\u00a0\uff10-\uff19]"):
        return cells
    coded = pc.dictionary_encode(cells)
    return pa.array(map(respelt, coded.dictionary.to_pylist())).take(coded.indices)


def without(cells: pa.Array, words: frozenset[str], any_case: bool = False) -> pa.Array:
    """The cells, with nulls in place of these words. For `any_case`, give them in lower case."""
    if not words:
        return cells
    lower = pc.ascii_lower if all(map(str.isascii, words - _FOLDED)) else pc.utf8_lower
    found = pc.is_in(lower(cells) if any_case else cells, _array(words))
    return pc.if_else(found, None, cells) if found.true_count else cells


def without_values(values: pa.Array, words: frozenset[str]) -> pa.Array:
    """A typed column, with nulls for the values that these words spell, such as -999."""
    found = type_of_arrow(values.type)
    is_bytes = values.type in (pa.binary(), pa.large_binary())
    if found is ValueType.BOOLEAN or is_bytes or values.null_count == len(values):
        return values
    if pa.types.is_dictionary(values.type):
        plain = without_values(values.dictionary_decode(), words)
        return plain.dictionary_encode().cast(values.type)
    if found is ValueType.TEXT:
        return without(values.cast(pa.string()), words, any_case=True).cast(values.type)
    for word in words:
        with suppress(pa.ArrowNotImplementedError):
            if (value := numerals.cast_all(pa.array([word]), values.type)) is not None:
                values = pc.if_else(pc.equal(values, value[0]), None, values)
    return values


def is_placeholder(cell: str) -> bool:
    """Whether a cell counts as missing among numbers, dates or booleans."""
    return cell.lower() in _FOLDED


def is_value(cell: str) -> bool:
    """Whether a cell could be a number, a date, a time or a boolean."""
    cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell)
    return numerals.is_number(cell) or cell.lower() in _BOOLS or dates.is_date(cell)


def _any(cells: pa.Array, pattern: str) -> bool:
    """Whether any cell has a match of this regular expression."""
    return bool(pc.match_substring_regex(cells, pattern).true_count)


def _some(cells: pa.Array) -> pa.Array:
    """Cells from all over, at uneven steps, which a pattern in the rows cannot keep time with."""
    if len(cells) <= _SAMPLED_CELLS:
        return cells
    return cells.take((np.arange(_SAMPLED_CELLS) * _GOLDEN % 1 * len(cells)).astype(np.int64))


def _whole_numbers(cells: pa.Array) -> bool:
    """Whether each cell is an integer that would be written back the same, unlike 007 or +7."""
    numbers = numerals.cast_all(cells, pa.int64())
    return numbers is not None and bool(numbers.cast(pa.string()).equals(cells))


@dataclass(frozen=True)
class Rules:
    """What the user or the model has said about a column, before any cell is read."""

    wanted: ValueType | None = None  # numbers, dates and times pass for each other
    is_key: bool = False
    decimal: str | None = None
    date_order: str | None = None
    missing: frozenset[str] = frozenset()  # the user's own words, in lower case
    markers: frozenset[str] = MISSING  # what is missing if the column is text
    as_written: bool = False  # whether the markers are words too, unless all else is numbers
    exact: bool = False  # whether its numbers are categories, which must not be rounded


@dataclass(frozen=True)
class Evidence:
    """What can settle a column whose own values fit several readings."""

    proven: set[str] = field(default_factory=set)  # the sole readings of the file's other columns
    remembered: Conventions = field(default_factory=Conventions)
    usual_point: bool = True  # whether 1.234 has a decimal point, where nothing says otherwise


def choose_reading(name: str, fitting: list[str], unclear: str, evidence: Evidence) -> str | None:
    """Pick one of the readings that differ on the value `unclear`; None if the doubt stays."""
    remembered = evidence.remembered
    for readings in (
        {remembered.readings.get(name)},
        evidence.proven,
        {remembered.decimal, remembered.date_order},
    ):
        if len(agreed := [reading for reading in fitting if reading in readings]) == 1:
            return agreed[0]
    if fitting[0] in MARKS:
        usual = evidence.usual_point and remembered.complete and "," not in evidence.proven
        return "." if usual and "." in unclear else None
    dotted = "." in unclear[:3] and remembered.complete
    if "dmy" in fitting and (dotted or unclear[3:4].isalpha()):
        return "dmy"  # as in 01.02.2024 and 01-Feb-24, which nobody writes another way
    return fitting[0] if len(fitting) == 2 and "ymd" in fitting and "/" in unclear else None


class TextColumn:
    """What the cells seen so far say about one column's type.

    Give `see` each batch of cells, and then call `settle` for the type and its converter. `open`
    lists the readings that still fit: a decimal mark, an order of dates, "time" or "bool".
    """

    def __init__(self, name: str, rules: Rules) -> None:
        self.name, self.rules, self.is_key = name, rules, rules.is_key
        self.must_be_text = rules.wanted is ValueType.TEXT
        self.must_be_bool = rules.wanted is ValueType.BOOLEAN
        self.must_be_number = rules.wanted is not None and rules.wanted.kind == Kind.NUMBER
        self.open = [] if self.must_be_number or self.must_be_text else ["bool"]
        if not (self.must_be_text or self.must_be_bool):
            marks = [rules.decimal] if rules.decimal else MARKS
            orders = [rules.date_order] if rules.date_order else dates.ORDERS
            self.open = [*marks, *self.open, "time", *orders]
        self.filled = False  # it has a value that is not missing
        self.n_typed = 0  # values that are not placeholders either
        self.fractional: set[str] = set()  # the decimal marks under which it is not an int64
        self.has_percents = False  # whether a number has a percent sign
        self.digits_only = rules.exact  # whether it fits `_EXACT`, if that matters
        self.unclear: str | None = None  # a value on which the open readings differ
        self.misfit: tuple[int, str] | None = None  # the row and value that made it text
        self.sample: list[pa.Array] = []  # some values from each of the first batches
        self.shown: str | None = None  # the reading that `settle` took, if that mattered
        self.is_target = False  # set before `settle`
        self._has_values = self._has_words = False  # known only under `as_written`

    @property
    def as_written(self) -> bool:
        """Whether words such as NA are kept as categories, because the user asked for text.

        In a feature whose other values all look like numbers, such as codes, NA is still missing.
        """
        return self.rules.as_written and (self.is_target or self._has_words or not self._has_values)

    def _values(self, cells: pa.Array) -> pa.Array:
        """The cells, with nulls for all that counts as missing among numbers and dates."""
        if self.is_key:
            return without(cells, _EMPTY)
        return without(cells, _FOLDED | self.rules.missing, any_case=True)

    def _texts(self, cells: pa.Array) -> pa.Array:
        """The cells, with nulls for all that counts as missing in a column of text."""
        markers = _EMPTY if self.as_written else self.rules.markers
        return without(without(cells, markers), self.rules.missing, any_case=True)

    def see(self, cells: pa.Array, first_row: int | None) -> None:
        """Rule out the readings that these cells do not fit. `first_row` is for the messages."""
        if self.rules.as_written and not self._has_words:
            distinct = pc.unique(self._values(cells).drop_null())
            self._has_values |= len(distinct) > 0
            self._has_words = not all(map(is_value, distinct.to_pylist()))
        if not self.filled:
            self.filled = self._texts(cells).null_count < len(cells)
        if self.rules.wanted is None and len(self.sample) < _SAMPLED_BATCHES:
            self.sample.append(self._values(_some(cells)))
        if not self.open:
            return
        cells = self._values(cells)
        values = cells.drop_null()
        if not len(values):
            return
        before = self.open
        self.open = self._fitting(values)
        if self.open:
            self.n_typed += len(values)
            self.digits_only = self.digits_only and not _any(values, "[^0-9-]|.-|.{39}")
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
        self.misfit = row, value = (first_row or 0) + low, cells[low].as_py()
        if self.must_be_bool:
            raise ValueError(
                f"the model knows column {quote(self.name)} as true or false, "
                f"but here it has {quote(value)}"
            )
        if self.must_be_number:
            where = "it" if first_row is None else f"row {row:,}"
            advice = "; correct it, list it in --missing, or check --decimal and --date-order"
            raise NotANumberError(
                f"column {quote(self.name)} must hold {'integers' if self.is_key else 'numbers'}, "
                f"but {where} has {quote(value)}{'' if self.is_key else advice}"
            )

    def remark(self, remembered: Conventions) -> str | None:
        """A sentence for the user if the column is written unlike the model's earlier files."""
        usual = remembered.decimal if self.shown in MARKS else remembered.date_order
        usual = remembered.readings.get(self.name, usual)
        flag = self.rules.decimal if self.shown in MARKS else self.rules.date_order
        if self.shown and usual not in (None, self.shown) and not flag:
            kind = "decimal mark" if self.shown in MARKS else "date order"
            return (
                f"column {quote(self.name)} has the {kind} {self.shown!r}, "
                f"while the model's earlier files had {usual!r}"
            )
        return None

    def _fitting(self, values: pa.Array) -> list[str]:
        """The open readings that fit all these values."""
        marks = [mark for mark in self.open if mark in MARKS]
        if marks and _whole_numbers(values):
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
        """Those of the decimal marks under which all these values are numbers."""
        if not self.must_be_number and _any(values, r"^0[0-9]+$"):
            return []  # it is a code such as 007, whose zeros matter
        floats = numerals.cast_all(values, pa.float64())
        is_plain = floats is not None and not pc.is_finite(floats).false_count
        marks = [
            mark
            for mark in marks
            if (mark == "." and is_plain) or not numerals.matches(values, mark).false_count
        ]
        self.has_percents = self.has_percents or (not is_plain and _any(values, "%"))
        if len(marks) == 2 and not self.unclear:
            marked = values.filter(pc.match_substring_regex(values, "[.,]"))
            self.unclear = marked[0].as_py() if len(marked) else None
        for mark in set(marks) - self.fractional:
            if _any(values, f"[a-zA-Z%{mark}]|(?:[0-9][^0-9]?){{19}}"):
                self.fractional.add(mark)
        return marks

    def settle(self, evidence: Evidence) -> tuple[pa.DataType, Converter]:
        """Decide the column's type, and give it with the function that converts cells to it."""
        if self.is_key:
            to = pa.int64() if self.open else pa.string()
            return to, lambda cells: self._values(cells).cast(to)
        if not self.n_typed and (self.must_be_number or self.must_be_bool):
            to = pa.bool_() if self.must_be_bool else pa.float64()
            return to, lambda cells: pa.nulls(len(cells), to)
        if not self.filled and not self.must_be_text:
            return pa.null(), lambda cells: pa.nulls(len(cells))
        if not self.open or not self.n_typed:
            return pa.string(), self._texts
        reading = self._choose(evidence)
        if reading == "bool":
            return pa.bool_(), lambda cells: pc.match_substring_regex(self._values(cells), "^[tT1]")
        # A month's name says nothing of the order in which numbers are written.
        decisive = (
            not re.match(r"[0-9]+\W+[A-Za-z]{3}", self.unclear)
            if self.unclear
            else len(self.open) == 1
        )
        self.shown = reading if decisive and reading != "time" else None
        if reading not in MARKS:
            to = pa.time64("us") if reading == "time" else dates.TIMESTAMP
            return to, lambda cells: dates.parse(self._values(cells), reading)
        if reading in self.fractional and self.digits_only:
            return _EXACT, lambda cells: self._values(cells).cast(_EXACT)
        to = pa.float64() if reading in self.fractional else pa.int64()
        return to, lambda cells: numerals.parse(self._values(cells), reading, to)

    def _choose(self, evidence: Evidence) -> str:
        """Pick one of the open readings, or raise an error that says how to settle the doubt."""
        if len(self.open) == 1 or not self.unclear:
            return self.open[0]
        if reading := choose_reading(self.name, self.open, self.unclear, evidence):
            return reading
        remembered = evidence.remembered
        where = f"{quote(self.unclear)} in column {quote(self.name)}"
        why = (
            "" if remembered.complete else " (the model has no record of how its files are written)"
        )
        if self.open[0] in MARKS:
            raise ValueError(
                f"{where} could have a decimal mark or a thousands separator{why}; "
                "say which mark is the decimal one with --decimal . or --decimal ,"
            )
        flags = " or ".join(f"--date-order {order}" for order in self.open)
        raise ValueError(
            f"the date {where} can be read in several ways{why}; settle it with {flags}"
        )
