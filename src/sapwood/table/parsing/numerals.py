"""Numbers as people write them: decimal commas, grouped digits, currency and percent signs."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_SPACE = " \u00a0\u202f\u2009"
_CURRENCY = "$€£¥₹"
_MINUS = "\\-\u2212\u2013"
_SIGNS, _NEGATIVE = "+-\u2212\u2013", f"^[^0-9]*[({_MINUS}]|-$"
_LONGEST = 1000  # characters of a number
_MANY_NUMBERS, _FEW_WORDS = 20, 5  # distinct ones


def _pattern(decimal: str) -> str:
    """A regular expression for any number that is written with this decimal mark."""
    group = f"[{',' if decimal == '.' else '.'}'\u2019{_SPACE}]"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if decimal == "." else ""
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+{lakhs})"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    money, gap, sign = f"[{_CURRENCY}]", f"[{_SPACE}]?", f"[+{_MINUS}]"
    amount = f"(?:{money}{gap}{digits}|{digits}(?:{gap}(?:{money}|%))?)"
    return (
        f"^(?:{sign}?{digits}[eE][+-]?[0-9]+|{sign}?{amount}|{money}{gap}{sign}{digits}"
        f"|\\({amount}\\)|{digits}-|{sign}?(?i:inf|infinity))$"
    )


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}
_COMPILED = {mark: re.compile(pattern) for mark, pattern in _PATTERNS.items()}
_EITHER = re.compile("|".join(_PATTERNS.values()))


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return _EITHER.match(cell) is not None


def are_codes(cells: list[str]) -> bool:
    """Whether these distinct cells are written as codes are, with zeros in front."""
    padded = sum(bool(re.fullmatch("0[0-9]+", cell)) for cell in cells)
    return padded > 0 and (20 * padded > len(cells) or len(set(map(len, cells))) == 1)


def stray_word(levels: list[Any]) -> int | None:
    """The place of a word among a column's distinct values, if nearly all others are numbers."""
    if len(levels) < _MANY_NUMBERS:
        return None
    words, numbers = list[int](), list[Any]()
    for at, value in enumerate(levels):
        if type(value) is not str or is_number(value.strip()):
            numbers.append(value)
        elif len(words) == _FEW_WORDS:
            return None
        else:
            words.append(at)
    numbers = [value for value in numbers if isinstance(value, str | int | float)]
    if not words or len(numbers) < _MANY_NUMBERS:
        return None
    return None if are_codes(list(map(str, numbers))) else words[0]


def matches(cells: pa.Array, decimal: str) -> pa.Array:
    """Which cells are numbers with this decimal mark."""
    return pc.match_substring_regex(cells, _PATTERNS[decimal])


def have_units(cells: pa.Array) -> pa.Array:
    """Which cells have a percent sign or a currency's."""
    return pc.match_substring_regex(cells, f"[%{_CURRENCY}]")


def has_unit(cell: str) -> bool:
    return not set(cell).isdisjoint(f"%{_CURRENCY}")


def cast_all(cells: pa.Array, to: pa.DataType) -> pa.Array | None:
    """The cells in this type, or None unless all are written as a program would write them."""
    try:
        cells.slice(0, 16).cast(to)  # a cast that fails is slow, so fail on a few
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def _ornaments(decimal: str) -> str:
    return f"[{',' if decimal == '.' else '.'}'\u2019{_SPACE}{_CURRENCY}%()]"


def parse_one(cell: str, decimal: str) -> int | float | None:
    """What `parse` makes of one cell; None if it does not match the decimal mark."""
    if len(cell) > _LONGEST or not _COMPILED[decimal].match(cell):
        return None
    digits = re.sub(_ornaments(decimal), "", cell).strip(_SIGNS).replace(",", ".")
    digits += "e-2" * ("%" in cell)
    number = int(digits) if digits.isdigit() else float(digits)
    return -number if re.search(_NEGATIVE, cell) else number


def parse(cells: pa.Array, decimal: str, to: pa.DataType) -> pa.Array:
    """Convert cells that all match the decimal mark."""
    if decimal == "." and (values := cast_all(cells, pa.float64())) is not None:
        if to == pa.float64():
            return values
        return pc.ascii_ltrim(cells, "+").cast(to)
    percent = pc.match_substring(cells, "%")
    negative = pc.match_substring_regex(cells, _NEGATIVE)
    cells = pc.replace_substring_regex(cells, _ornaments(decimal), "")
    cells = pc.replace_substring(pc.utf8_trim(cells, _SIGNS), ",", ".")
    if pc.any(percent).as_py():  # an exponent rounds once, where a division would round twice
        cells = pc.if_else(percent, pc.binary_join_element_wise(cells, "e-2", ""), cells)
    return pc.if_else(negative, pc.binary_join_element_wise("-", cells, ""), cells).cast(to)
