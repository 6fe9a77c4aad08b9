"""Dates and times as people write them. A time with a zone becomes UTC."""

import operator
import re
from datetime import datetime, time, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.table.parsing.numerals import cast_all

ORDERS = ("dmy", "mdy", "ymd")
TIMESTAMP = pa.timestamp("us")

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: i for i, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"[ \u202f\xa0]?(?:(?P<half>[ap])\.?m\.?)?"
)
_FLAGS = re.IGNORECASE | re.ASCII
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[+\u2212-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
# Without seconds, 09:00-17:00 is a span and not a time in a zone.
_TIME = re.compile(rf"(?!\d\d?:\d\d ?-)t?{_CLOCK}{_ZONE}", _FLAGS)
# ISO 8601, with or without its dashes and colons: a day by month, by week or by year, a whole
# month or week, and a time whose last part may have a fraction.
_ISO = re.compile(
    r"(?:\+00?)?(?P<year>\d{4})(?:(?P<dash>-?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
    r"|-(?P<whole_month>\d\d)$|-?w(?P<week>\d\d)(?:-?(?P<weekday>\d))?|-?(?P<ordinal>\d{3}))"
    r"(?:[t ](?P<clock>\d\d(?::?\d\d){0,2})(?:[.,](?P<fraction>\d{1,20}))?"
    rf"{_ZONE}(?:\[[\w/+-]+\])?|z)?",
    _FLAGS,
)
# Outside these years, 2024-002 and the like are taken for codes.
_LIKELY_YEARS = range(1500, 2200)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/. ]|\. )"
    r"(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap2>[-/. ]|[.,] )(?P<c>\d{1,4})"
    rf"(?:(?:t|,? {{1,2}}| at ){_CLOCK}{_ZONE})?",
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


def _in_utc(moment: datetime, match: re.Match[str]) -> datetime:
    offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return moment - offset if match["sign"] == "+" else moment + offset


def _parse_time(cell: str) -> time | None:
    if not (match := _TIME.fullmatch(cell)):
        return None
    try:
        return _in_utc(datetime.combine(datetime(2000, 1, 1), _clock(match)), match).time()
    except ValueError:
        return None


def _parse_iso(match: re.Match[str]) -> datetime | None:
    year = int(match["year"])
    if not match["dash"] and year not in _LIKELY_YEARS:
        return None
    if match["week"]:
        day = datetime.fromisocalendar(year, int(match["week"]), int(match["weekday"] or 1))
    elif match["ordinal"]:
        day = datetime(year, 1, 1) + timedelta(int(match["ordinal"]) - 1)
    else:
        day = datetime(year, int(match["month"] or match["whole_month"]), int(match["day"] or 1))
    parts = list(map(int, re.findall(r"\d\d", match["clock"] or "00")))
    units, fraction = (3600, 60, 1)[: len(parts)], match["fraction"] or "0"
    micros = sum(map(operator.mul, parts, units)) * 10**6
    micros += int(fraction) * units[-1] * 10**6 // 10 ** len(fraction)
    # A day may end at 24:00, and a minute may have a leap second.
    is_past_end = micros > 86_401 * 10**6 or any(map(operator.gt, parts, (24, 59, 60)))
    if is_past_end or (match["ordinal"] and day.year != year):
        return None
    return _in_utc(day + timedelta(microseconds=micros), match)


def _parse_date(cell: str, order: str) -> datetime | None:
    """The date that a cell spells, or None. `order` counts only where the spelling is unclear."""
    if match := _ISO.fullmatch(cell):
        try:
            return _parse_iso(match)
        except (ValueError, OverflowError):
            return None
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
        return _in_utc(datetime.combine(date, _clock(match)), match)
    except (ValueError, OverflowError):
        return None


def is_date(cell: str) -> bool:
    """Whether the cell is a time of day, or a date in any order."""
    return _parse_time(cell) is not None or any(_parse_date(cell, order) for order in ORDERS)


def readings_of(cell: str) -> dict[str, Any]:
    """What one cell is under each order of dates that it fits, or under "time"."""
    if (clock := _parse_time(cell)) is not None:
        return {"time": clock}
    orders = ["ymd"] if cell[:4].isdigit() else ORDERS
    return {order: date for order in orders if (date := _parse_date(cell, order))}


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
