"""The spellings of times that `datetime` does not read, as seconds."""

import re

_CLOCK = re.compile(
    r"(\d\d):(\d\d)(?::(\d\d(?:\.\d+)?))?(?:Z|([+-])(\d\d)(?::(\d\d))?(?::(\d\d))?)?"
)
_PART = r"(?:(-?\d+(?:\.\d+)?){})?"
_DURATION = re.compile(
    "P{}(?:T{})?".format(*("".join(map(_PART.format, units)) for units in ("YMD", "HMS")))
)
_YEAR = 365.25 * 86400
_UNITS = (_YEAR, _YEAR / 12, 86400, 3600, 60, 1)


def clock_seconds(text: str) -> float:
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


def duration_seconds(text: str) -> float:
    """An ISO 8601 duration, with a year of 365.25 days."""
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError("expected a duration")
    return sum(float(count) * unit for count, unit in zip(match.groups("0"), _UNITS, strict=True))
