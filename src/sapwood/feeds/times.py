"""Dates, times of day and durations as PostgreSQL and ISO 8601 spell them, as seconds."""

import re
from collections.abc import Callable
from datetime import datetime

from sapwood.table.cells import to_microseconds
from sapwood.table.forms import Seconds
from sapwood.table.types import ValueType

_CLOCK = re.compile(
    r"(\d\d):(\d\d)(?::(\d\d(?:\.\d+)?))?(?:Z|([+-])(\d\d)(?::(\d\d))?(?::(\d\d))?)?"
)
_PART = r"(?:(-?\d+(?:\.\d+)?){})?"
_DURATION = re.compile(
    "P{}(?:T{})?".format(*("".join(map(_PART.format, units)) for units in ("YMD", "HMS")))
)
_YEAR = 365.25 * 86400
UNITS = (_YEAR, _YEAR / 12, 86400, 3600, 60, 1)
_ERA = 146_097 * 86400  # the calendar repeats every 400 years


def moment_seconds(text: str) -> float | None:
    """A date or a timestamp, in UTC unless it has a zone. An infinite one is missing."""
    if text.endswith("infinity"):
        return None
    text, eras = text.removesuffix("Z"), 0
    # `datetime` has only the years 1 to 9999, so any other is moved there by whole eras.
    if text[4:5] != "-" or text[-1] == "C" or text.startswith(("0000", "-")):
        at = text.index("-", 1)
        eras, year = divmod((1 - int(text[:at]) if text[-1] == "C" else int(text[:at])) - 2000, 400)
        text = f"{2000 + year}{text[at:].removesuffix(' BC')}"
    return Seconds(to_microseconds(datetime.fromisoformat(text)) / 10**6 + eras * _ERA)


def _clock_seconds(text: str) -> float:
    """A time of day, up to 24:00. One with a zone becomes the time of day in UTC."""
    match = _CLOCK.fullmatch(text)
    if not match:
        raise ValueError("expected a time of day")
    hours, minutes, seconds, sign, *zone = match.groups("0")
    micros = (int(hours) * 60 + int(minutes)) * 60 * 10**6 + round(float(seconds) * 10**6)
    if sign != "0":
        offset = int(zone[0]) * 3600 + int(zone[1]) * 60 + int(zone[2])
        micros = (micros - int(f"{sign}{offset}") * 10**6) % (86400 * 10**6)
    return micros / 10**6


def _duration_seconds(text: str) -> float | None:
    """An ISO 8601 duration, with a year of 365.25 days. An infinite one is missing."""
    if text.endswith("infinity"):
        return None
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError("expected a duration")
    return sum(float(count) * unit for count, unit in zip(match.groups("0"), UNITS, strict=True))


READERS: dict[ValueType, Callable[[str], float | None]] = {
    ValueType.DATE: moment_seconds,
    ValueType.TIME: _clock_seconds,
    ValueType.DURATION: _duration_seconds,
}
