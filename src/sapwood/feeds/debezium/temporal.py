"""Debezium's dates, times of day and durations, as the seconds that a model holds."""

import re
from collections.abc import Callable
from typing import Any

from sapwood.feeds.times import READERS, UNITS, moment_seconds
from sapwood.table.forms import Seconds
from sapwood.table.types import ValueType

DAYS = range(10_000, 40_000)  # since 1970: the years 1997 to 2079
MOMENT = re.compile(
    r"(?:\d{4}|[+-]\d{4,9})-\d\d-\d\d(?:Z|T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))"
)
# PostgreSQL's infinities are sent as this count or a lower negative one, in any unit, or as the
# moment that it stands for in microseconds, which is in the year 294247.
_ENDLESS_COUNT = 9223372036825200000
_ENDLESS = _ENDLESS_COUNT // 10**6

# The name of a temporal type gives its unit, or says that it is sent as text or in parts.
_NAME = re.compile(
    r"(?:io\.debezium\.time|org\.apache\.kafka\.connect\.data)\.(?P<parts>Structured)?"
    r"(?P<unit>Micro|Nano|Zoned|Iso)?(?P<type>Date|Timestamp|Time|Duration|Interval)"
)
_PER_SECOND = {None: 10**3, "Micro": 10**6, "Nano": 10**9}
_TYPES = {"Date": ValueType.DATE, "Timestamp": ValueType.DATE, "Time": ValueType.TIME}
_TYPES |= dict.fromkeys(("Duration", "Interval"), ValueType.DURATION)

# The fields of a value under time.precision.mode=structured.
_DATE, _CLOCK = ("year", "month", "day"), ("hour", "minute", "second")
_SPAN = tuple(f"{part}s" for part in _DATE + _CLOCK)
_DETAILS = {"nanos", "picoseconds", "precision", "offsetSeconds", "zoneId", "specialValue"}


def type_of(field: dict[str, Any]) -> ValueType | None:
    """Whether a field of an event's schema holds dates, times of day or durations."""
    match = _NAME.fullmatch(field.get("name") or "")
    return _TYPES[match["type"]] if match else None


def decoder_of(field: dict[str, Any]) -> Callable[[Any], float | None] | None:
    """None for a field that is not temporal, or whose values are known by their own parts."""
    match = _NAME.fullmatch(field.get("name") or "")
    if not match or match["parts"]:
        return None
    unit, name, found = match["unit"], match["type"], _TYPES[match["type"]]
    if unit in ("Zoned", "Iso") or name == "Interval":
        return finite_moment if found is ValueType.DATE else READERS[found]
    make = Seconds if found is ValueType.DATE else float

    def decode(count: Any) -> float | None:
        if type(count) is not int and name != "Duration":
            raise ValueError("expected a whole number")
        seconds = make(count * 86400.0 if name == "Date" else count / _PER_SECOND[unit])
        return None if abs(count) >= _ENDLESS_COUNT or abs(seconds) >= _ENDLESS else seconds

    return decode


def finite_moment(text: str) -> float | None:
    seconds = moment_seconds(text)
    return None if seconds is None or abs(seconds) >= _ENDLESS else seconds


def structured_type(value: dict[str, Any]) -> ValueType | None:
    """None for an object that is not a date, a time or a duration in parts."""
    parts = value.keys() - _DETAILS
    if parts in ({*_DATE}, {*_DATE, *_CLOCK}):
        return ValueType.DATE
    return (
        ValueType.TIME if parts == {*_CLOCK} else ValueType.DURATION if parts == {*_SPAN} else None
    )


def structured_seconds(value: dict[str, Any]) -> float | None:
    """An infinity is missing, as is MySQL's date of zeros. A zone's time becomes UTC's."""
    found = structured_type(value)
    if found is None:
        raise ValueError("expected a date or a time")
    if value.get("specialValue") or (found is ValueType.DATE and not any(map(value.get, _DATE))):
        return None
    counts = [value.get(part) or 0 for part in (_SPAN if found is ValueType.DURATION else _CLOCK)]
    seconds = sum(count * unit for count, unit in zip(counts, UNITS[-len(counts) :], strict=True))
    if found is ValueType.DATE:
        seconds += moment_seconds("{year:04d}-{month:02d}-{day:02d}".format_map(value)) or 0
    picoseconds = value.get("picoseconds") or (value.get("nanos") or 0) * 1000
    micros = (seconds - (value.get("offsetSeconds") or 0)) * 10**6 + picoseconds // 10**6
    wraps = found is ValueType.TIME and value.get("offsetSeconds")
    total = float(micros % (86400 * 10**6) if wraps else micros) / 10**6
    return Seconds(total) if found is ValueType.DATE else total


def guess_seconds(count: float) -> float | None:
    """A time since 1970 in an unstated unit: the coarsest that puts it before the year 5000."""
    if is_endless(count):
        return None
    for per_second in (1, 10**3, 10**6):
        if abs(count) < 10**11 * per_second:
            return count / per_second
    return count / 10**9


def is_endless(count: float) -> bool:
    return abs(count) >= _ENDLESS_COUNT
