"""Dates and times as people write them. A time with a zone becomes UTC."""

import re
from datetime import datetime, time, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.table.numerals import cast_all

ORDERS = ("dmy", "mdy", "ymd")
TIMESTAMP = pa.timestamp("us")

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: i for i, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"[ \u202f\xa0]?(?:(?P<half>[ap])\.?m\.?)?"
)
_FLAGS = re.IGNORECASE | re.ASCII
_TIME = re.compile(_CLOCK, _FLAGS)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/. ]|\. )"
    r"(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap2>[-/. ]|[.,] )(?P<c>\d{1,4})"
    rf"(?:(?:t|,? {{1,2}}| at ){_CLOCK}"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?",
    _FLAGS,
)


def _clock(match: re.Match[str]) -> time:
    hour = int(match["hour"] or 0)
    if match["half"]:
        if hour > 12:
            raise ValueError("no such hour")
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    micro = int((match["fraction"] or "").ljust(6, "0")[:6])
    return time(hour, int(match["minute"] or 0), int(match["second"] or 0), micro)


def _parse_time(cell: str) -> time | None:
    try:
        return _clock(match) if (match := _TIME.fullmatch(cell)) else None
    except ValueError:
        return None


def _parse_date(cell: str, order: str) -> datetime | None:
    """The date that a cell spells, or None. `order` counts only where the spelling is unclear."""
    match = _DATE.fullmatch(cell)
    if not match:
        return None
    a, b, c = match["a"], match["b"], match["c"]
    if a.isalpha():
        month, day, year = a, b, c
    elif b.isalpha():
        year, month, day = (a, b, c) if len(a) == 4 or order == "ymd" else (c, b, a)
    elif match["gap"] != match["gap2"] or match["gap"] == " ":
        return None
    elif len(a) == 4 or order == "ymd":
        year, month, day = a, b, c
    else:
        day, month, year = (a, b, c) if order == "dmy" else (b, a, c)
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    if len(year) == 2 and match["gap"] == "." and len(a + b) < 4:
        return None  # 1.2.10 is a version
    try:
        century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
        date = datetime(century + int(year), _MONTHS.get(month.lower()) or int(month), int(day))
        offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
        return datetime.combine(date, _clock(match)) + (offset if match["sign"] == "-" else -offset)
    except (ValueError, OverflowError):
        return None


def is_date(cell: str) -> bool:
    """Whether the cell is a time of day, or a date in any order."""
    return _parse_time(cell) is not None or any(_parse_date(cell, order) for order in ORDERS)


def parse(cells: pa.Array, order: str) -> pa.Array:
    """Timestamps, or times of day for the order "time". What does not parse is null."""
    for iso in () if order == "time" else (TIMESTAMP, pa.timestamp("us", "UTC")):
        if (values := cast_all(cells, iso)) is not None:
            return values.cast(TIMESTAMP)
    coded = pc.dictionary_encode(cells)
    distinct = coded.dictionary.to_pylist()
    if order == "time":
        values = pa.array([_parse_time(cell) for cell in distinct], pa.time64("us"))
    else:
        values = pa.array([_parse_date(cell, order) for cell in distinct], TIMESTAMP)
    return values.take(coded.indices)
