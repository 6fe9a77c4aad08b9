"""The ways to write one value or one name. A predictor needs these, so they do without Arrow."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from numbers import Real
from typing import Any

from sapwood.table.cells import Kind, kind_of, plain, to_number
from sapwood.table.forms import as_text, date_in_digits, form_of
from sapwood.table.vocabulary import Vocabulary
from sapwood.table.wording import listed

MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"]
)
BLANKS = " \t\n\r\u00a0\u202f\u2009\u3000\u200b\ufeff"
# Alone, t and f are words; in a column of booleans they are PostgreSQL's spelling.
BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}

_SPACES = re.compile(r"[\s\u200b\ufeff]+")
_NUMBER = re.compile(r"(-?[0-9]{1,38})(\.[0-9]{1,38})?")
_WIDE_NUMBER = re.compile(r"[\uff0b-\uff1a\uff05 -:]+")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_WIDEST_CODE = 20  # digits
_MANY_CATEGORIES, _FEW_WORDS = 25, 5


def folded(text: str) -> str:
    """What is left of a text without its case, its spaces and its Unicode form."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return _SPACES.sub("", text.lower())


def respelt(cell: str) -> str:
    """One spelling for text that looks the same: no-break spaces, accents and wide digits."""
    if _WIDE_NUMBER.fullmatch(cell):
        return unicodedata.normalize("NFKC", cell)
    return unicodedata.normalize("NFC", cell.replace("\u00a0", " "))


def tidied(text: str) -> str:
    """The text as a file's reader gives it."""
    text = text.strip(BLANKS)
    return text if text.isascii() else respelt(text)


def spelt_as(name: str, names: Iterable[str]) -> str:
    """The one of these names that differs from `name` only as `folded` allows; else `name`."""
    wanted = folded(name)
    fitting = [other for other in names if folded(other) == wanted]
    return fitting[0] if len(fitting) == 1 else name


def value_of(text: str) -> Any:
    """The number, boolean or date that a program would write as this text; otherwise None."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if (number[2] or "").strip(".0") else int(number[1])
    if text.lower() in ("true", "false"):
        return BOOLEANS[text.lower()]
    try:
        return datetime.fromisoformat(text) if _ISO_DATE.match(text) else None
    except ValueError:
        return None


def texts_of(value: Any) -> list[str]:
    """The texts that a number, a boolean or a date may have been. The plainest comes first."""
    value = plain(value)
    if isinstance(value, bool):
        return [str(value).lower(), str(value), str(value).upper()]
    if kind_of(value) != Kind.NUMBER:
        return []
    if form := form_of(value):
        text = as_text(to_number(value), form)
        return list(dict.fromkeys([text, text.replace(" ", "T"), str(value)]))
    if to_number(value) % 1:
        return [f"{value}{'0' * zeros}" for zeros in range(4)]
    digits = str(int(value))
    padded = map(digits.zfill, range(len(digits) + 1, _WIDEST_CODE + 1))
    days = [str(date.date())] if len(digits) == 8 and (date := date_in_digits(int(value))) else []
    return [digits, f"{digits}.0", f"{digits}.00", *padded, *days]


def twins(known: Vocabulary, value: Any) -> list[Any]:
    """The known categories that are this value in another type, as "10" and "010" are for 10."""
    others = [value_of(value)] if isinstance(value, str) else texts_of(value)
    return [other for other in others if other is not None and known.find(other) >= 0]


def twin_of(known: Vocabulary, value: Any, only_booleans: bool = False) -> Any:
    """The one twin of a value, or the value itself if it has none. Several are an error."""
    if only_booleans and isinstance(value, str):
        if (found := BOOLEANS.get(folded(value))) is None:
            raise ValueError(f"expected true or false, got {listed([value])}")
        return found
    if len(fitting := twins(known, value)) > 1:
        raise ValueError(fits_several(value, fitting))
    return fitting[0] if fitting else value


def check_not_numbers(known: Vocabulary) -> None:
    """Before a column's next category, one row at a time: refuse numbers that began with a word."""
    if len(known) == _MANY_CATEGORIES:  # only here, so that the look costs no later row anything
        values = [each for each in known.values() if each is not None]
        words = [each for each in values if not isinstance(each, Real)]
        if 0 < len(words) <= _FEW_WORDS:
            raise ValueError(
                f"its numbers are being learned as categories, since {listed(words)} came first; "
                "learn again with None for no value, or list the column in categorical_features"
            )


def fits_several(value: Any, fitting: Sequence[Any]) -> str:
    noun = "codes" if all(str(each).isdigit() for each in fitting) else "values"
    return (
        f"{listed([plain(value)])} fits the known {noun} {listed(sorted(fitting), 8)}; "
        "write it as one of them"
    )


def lookalikes(values: list[Any], tested: list[Any]) -> list[Any]:
    """The untested categories that a predictor must keep, to read its input as the model did.

    Without them it would take NA for a missing value, bonn for a tested Bonn and 20 for a tested
    020, and a column with some words for one of numbers or booleans.
    """
    readings = {_reading(value) for value in tested}
    sorts, known, kept = set(map(_sort, tested)), set(tested), []
    for value in values:
        if value is None or value in known:
            continue
        is_marker = isinstance(value, str) and value.strip(BLANKS) in MISSING
        if is_marker or (tested and (_sort(value) not in sorts or _reading(value) in readings)):
            kept.append(value)
            sorts.add(_sort(value))
    return kept


def _sort(value: Any) -> tuple[bool, bool]:
    return isinstance(value, str), isinstance(value, bool)


def _reading(value: Any) -> Any:
    """What all the spellings of a value have in common."""
    if not isinstance(value, str):
        return value
    found = value_of(text := folded(value))
    return text if found is None else found
