"""Dates, times of day and durations are learned as seconds. A column's form shows them again."""

import datetime as dt
from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

# Dates and datetimes are one form, since pandas holds both as datetimes.
Form = Literal["date", "time", "duration"]

TEMPORAL = (dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)
_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
_UNITS = {"d": 86_400_000_000, "h": 3_600_000_000, "m": 60_000_000}
# Numbers that are seconds since 1970 beyond doubt: from 1973 to the year 5000.
RECENT = range(10**8, 10**11)
# The microseconds that each form can show.
FORMS = {
    "date": tuple((end - _EPOCH) // _MICROSECOND for end in (dt.datetime.min, dt.datetime.max)),
    "time": (0, _UNITS["d"] - 1),
    "duration": (-(2**62), 2**62),
}


class Seconds(float):
    """A date as seconds since 1970, from a reader that knows the unit."""

    __slots__ = ()


def date_in_digits(number: Any) -> dt.datetime | None:
    """The date that a number such as 20240102 or 20240102093000 spells, from 1800 to 2199."""
    if not (18e6 <= number < 22e6 or 18e12 <= number < 22e12) or number % 1:
        return None
    digits = str(int(number))
    try:
        return dt.datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}")
    except ValueError:
        return None


def is_in_other_units(value: Any) -> bool:
    """Whether this is a plain number that is no date in seconds, such as 19724 or 20240102."""
    return form_of(value) is None and isinstance(value, Real) and not is_recent(abs(float(value)))


def check_form(value: Any, known: Form | None, in_other_units: bool) -> None:
    """Refuse a date, a time or a duration whose seconds mean nothing beside the column's."""
    form = form_of(value)
    if form is None or form == known or value != value:
        return
    if known and "date" in (form, known):
        raise ValueError(f"the model knows this column as {known}s, but got the {form} {value}")
    if form == "date" and in_other_units:
        raise ValueError(
            "the model has learned numbers here that are not seconds since 1970; give this date "
            "as such a number, or fit the model on dates"
        )


def is_recent(number: Any) -> bool:
    return bool(RECENT.start <= number < RECENT.stop)


def date_seconds(number: float) -> float:
    """A plain number in a column of dates, as seconds. It is an error if the unit is in doubt."""
    if is_recent(abs(number)):
        return number
    if date := date_in_digits(number):
        return (date - _EPOCH).total_seconds()
    raise ValueError(
        f"the model knows this column as dates, and {number:.15g} may count days, seconds or "
        "milliseconds; give a date"
    )


def check_seconds(times: Iterable[Any]) -> None:
    """Refuse times that are all numbers such as 20250101, which would pass for seconds."""
    first = None
    for time in times:
        if isinstance(time, Seconds | np.timedelta64) or not isinstance(time, Real):
            return
        if not date_in_digits(time):
            return
        first = first or time
    if first is not None:
        raise ValueError(
            f"the time {first} looks like a date, but a number counts seconds; give dates or "
            "datetimes"
        )


def form_of(value: Any) -> Form | None:
    """The form of a column that starts with this value; None for a plain number."""
    if isinstance(value, dt.date | np.datetime64 | Seconds):
        return "date"
    if isinstance(value, dt.timedelta | np.timedelta64):
        return "duration"
    return "time" if isinstance(value, dt.time) else None


def _as_microseconds(seconds: NDArray[np.float64], form: Form) -> NDArray[np.int64] | None:
    """The seconds as microseconds; None if the form cannot show one of them.

    That happens when a plain number was given in a column of dates or times.
    """
    low, high = FORMS[form]
    if not ((low / 1e6 <= seconds) & (seconds <= high / 1e6)).all():
        return None
    fraction, whole = np.modf(seconds)
    micros = whole.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
    return np.asarray(micros.clip(low, high))


def as_arrow(numbers: NDArray[np.float64], form: Form | None) -> "pa.Array":
    """The numbers as an Arrow array of dates, times or durations if they have a form."""
    import pyarrow as pa  # a predictor loads without it

    missing = np.isnan(numbers)
    if form is None or (micros := _as_microseconds(np.nan_to_num(numbers), form)) is None:
        return pa.array(numbers, mask=missing)
    types = {"date": pa.timestamp, "time": pa.time64, "duration": pa.duration}
    return pa.array(micros, types[form]("us"), mask=missing)


def as_text(number: float, form: Form | None) -> str:
    """A number as people write its form: 2024-03-20, 2024-03-20 12:00, 09:30:15 or 1d12h."""
    if form is None or (micros := _as_microseconds(np.array([number]), form)) is None:
        return f"{number:.15g}"
    if form == "duration":
        return _duration(int(micros[0]))
    moment = _EPOCH + int(micros[0]) * _MICROSECOND
    clock = moment.time().isoformat("auto" if moment.second or moment.microsecond else "minutes")
    return clock if form == "time" else f"{moment.date()} {clock}".removesuffix(" 00:00")


def _duration(micros: int) -> str:
    text, rest = "", abs(micros)
    for unit, length in _UNITS.items():
        count, rest = divmod(rest, length)
        text += f"{count}{unit}" if count else ""
    if rest or not text:
        text += f"{rest / 1e6:f}".rstrip("0").rstrip(".") + "s"
    return "-" * (micros < 0) + text
