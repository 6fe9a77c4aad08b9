"""Dates and times as people write them. A time with a zone becomes UTC."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.table.parsing.numerals import cast_all

ORDERS = ("dmy", "mdy", "ymd")
TIMESTAMP = pa.timestamp("us")

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: i for i, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}
_FLAGS = re.IGNORECASE | re.ASCII
# No format of strptime takes all of these: optional parts, a fraction, a.m. and a zone.
_CLOCK = (
    r"(?P<hour>\d\d|\d(?=:))(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d))?)?"
    r"(?:[.,](?P<fraction>\d{1,20}))?[ \u202f\xa0]?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+\u2212-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?(?:\[[\w/+-]+\])?"
)
# Outside ISO 8601 a clock needs its colon, and 1:23.45 is a lap's minutes and seconds.
_PLAIN_CLOCK = rf"(?=\d\d?:\d\d(?![\d.,])){_CLOCK}"
# Without seconds, 09:00-17:00 is a span and not a time in a zone.
_TIME = re.compile(rf"(?!\d\d?:\d\d ?-|t?24|.*:60)t?{_PLAIN_CLOCK}", _FLAGS)
# ISO 8601, with or without its dashes: a day by month, by week or by year, or a whole month.
_ISO = re.compile(
    r"(?:\+00?)?(?P<day>\d{4}(?:-\d\d-\d\d|\d{4}|-\d\d$|-?w\d\d(?:-?\d)?|-?\d{3}))"
    rf"(?:[t ]{_CLOCK}|z)?",
    _FLAGS,
)
_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/. ]|\. )"
    r"(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap2>[-/. ]|[.,] )(?P<c>\d{1,4})"
    rf"(?:(?:t|,? {{1,2}}| at ){_PLAIN_CLOCK})?",
    _FLAGS,
)
# Outside these years, 2024-002 and the like are taken for codes.
_LIKELY_YEARS = range(1500, 2200)


def _since_midnight(match: re.Match[str]) -> timedelta:
    """What a clock adds to its day, in UTC. A day may end at 24:00, or with a leap second."""
    if not match["hour"]:
        return timedelta()
    hour, minute, second = int(match["hour"]), int(match["minute"] or 0), int(match["second"] or 0)
    if minute > 59 or second > 60 or (match["half"] and hour > 12):
        raise ValueError("no such time")
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    micros = (3600 * hour + 60 * minute + second) * 10**6
    if fraction := match["fraction"]:  # of the last part that is given
        unit = 1 if match["second"] else 60 if match["minute"] else 3600
        micros += int(fraction) * unit * 10**6 // 10 ** len(fraction)
    if micros > 86_401 * 10**6:
        raise ValueError("no such time")
    zone = 3600 * int(match["hours"] or 0) + 60 * int(match["minutes"] or 0)
    return timedelta(0, -zone if match["sign"] == "+" else zone, micros)


def _iso_day(text: str) -> datetime:
    bare = text.replace("-", "").upper()
    if "W" in bare or len(bare) == 8:
        day = datetime.fromisoformat(bare)
    else:
        day = datetime.strptime(bare, "%Y%j" if len(bare) == 7 else "%Y%m")
    is_code = int(text[:4]) not in _LIKELY_YEARS and text[4:8:3] != "--"
    if is_code or (bare[4:] == "366" and day.month == 1):
        raise ValueError("no such day")
    return day


@lru_cache(2**15)
def _written_day(a: str, gap: str, b: str, gap2: str, c: str, order: str) -> datetime:
    """Choose which field is the day, the month and the year. `order` counts where it is unclear."""
    if a.isalpha():
        month, day, year = a, b, c
    elif not b.isalpha() and (gap != gap2 or gap == " "):
        raise ValueError("these are three numbers")
    elif len(a) == 4 or order == "ymd":
        year, month, day = a, b, c
    else:
        day, month, year = (a, b, c) if order == "dmy" or b.isalpha() else (b, a, c)
    if len(year) == 2 and gap == "." and len(a + b) < 4:
        raise ValueError("1.2.10 is a version")
    # The names are looked up here because strptime's would be those of the process's locale.
    fields = f"{year} {_MONTHS.get(month.lower(), month)} {day}"
    return datetime.strptime(fields, "%y %m %d" if len(year) == 2 else "%Y %m %d")


def _parse_time(cell: str) -> time | None:
    with suppress(ValueError):
        if match := _TIME.fullmatch(cell):
            return (datetime(2000, 1, 1) + _since_midnight(match)).time()
    return None


def _parse_date(cell: str, order: str) -> datetime | None:
    try:
        if match := _ISO.fullmatch(cell):
            return _iso_day(match["day"]) + _since_midnight(match)
        if match := _WRITTEN.fullmatch(cell):
            day = _written_day(*match.group("a", "gap", "b", "gap2", "c"), order)
            return day + _since_midnight(match)
    except (ValueError, OverflowError):
        pass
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
