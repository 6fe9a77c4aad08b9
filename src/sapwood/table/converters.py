"""One converter for each of a model's columns, which files, requests and feeds all call.

A file's reader parses numbers and dates a column at a time, by the same patterns and the same
choice among readings, and then hands over whatever is not yet of the column's type.
"""

import re
from typing import Any

from sapwood.table.cells import Kind, to_number
from sapwood.table.conventions import MARKS
from sapwood.table.expected import AS_NUMBER, Expected
from sapwood.table.forms import Seconds, date_in_digits, form_of, is_recent
from sapwood.table.parsing import dates, numerals
from sapwood.table.parsing.inference import Evidence, choose_reading, is_placeholder
from sapwood.table.spellings import BOOLEANS, MISSING, fits_several, folded, texts_of, tidied, twins
from sapwood.table.types import ValueType
from sapwood.table.wording import listed

_EXAMPLES = {"date": "2024-03-20 or 2024-03-20T09:30:00Z", "time": "09:30:00"}
_CALENDAR_NAME = re.compile(r"(?i)(?<![a-z])(date|day|week|month|year)s?(?![a-z])")
_FIRST_YEAR = 1900


class TimeNumbers:
    """Reads the plain numbers of a column of times, none of which may pass for seconds by mistake.

    `counts` says that the column is known to count seconds from some start of its own.
    """

    def __init__(self, name: str, counts: bool = False) -> None:
        self.name, self.counts, self._is_first = name, counts, True

    def __call__(self, number: float) -> float:
        """`Seconds` for a number that stands for a date; otherwise the number as it is."""
        is_first, self._is_first = self._is_first, False
        if date := date_in_digits(number):
            return Seconds(to_number(date))
        # With hours, or hours and minutes, a date's digits are also seconds or milliseconds.
        in_doubt = any(date_in_digits(number * shift) for shift in (10**2, 10**4))
        if in_doubt and is_first and number > 10**8:
            self._is_first = True
        elif 10**11 <= number < 10**19:  # the coarsest unit that puts it before the year 5000
            return Seconds(next(s for k in (3, 6, 9) if is_recent(s := number / 10**k)))
        elif self.counts or abs(number) >= 10**8:
            return number
        elif number < _FIRST_YEAR and not _CALENDAR_NAME.search(self.name):
            self.counts = True
            return number
        raise ValueError(
            f"the time {number:.15g} may stand for a day, a month or a year, and would count as "
            "seconds; give dates such as 2024-03-20"
        )


class ColumnConverter:
    """Makes a value what the model holds: None, a number (also for a date), a boolean or text.

    A value that cannot be read, or can be read in several ways, is a ValueError without a place.
    `learns` says that the model goes on to learn the values, so that later ones may match them.
    """

    def __init__(self, expected: Expected, name: str, learns: bool = False) -> None:
        self.expected, self.name, self._learns = expected, name, learns
        self.kind, self.type = expected.kind(name), expected.type(name)
        self.form = self.type and self.type.form
        self._known, self._spellings = expected.vocabulary(name), dict[str, list[str]]()
        self._is_text = self.kind == Kind.CATEGORY and self.type in (ValueType.TEXT, None)
        conventions = expected.conventions
        self._is_percent, self._as_written = name in conventions.percent, name in conventions.text
        self._evidence = Evidence(remembered=conventions)
        is_time = name == expected.roles.time
        self._times = TimeNumbers(name, expected.time_counts) if is_time else None
        # The Python types whose values are right as they are.
        self.plain: tuple[type, ...] = ()
        if not (conventions.missing or self._is_percent or self.form or is_time):
            if self.type is ValueType.BOOLEAN:
                self.plain = (bool,)
            elif not self._is_text:
                self.plain = (int, float)

    def __call__(self, value: Any) -> Any:
        if value is None or value != value:
            return None
        if type(value) in (int, float):
            to_number(value)  # this refuses an infinity, and an integer that no double can hold
        if self.expected.is_missing(tidied(value) if isinstance(value, str) else value):
            return None
        if self._is_text:
            return self._category(value)
        if not isinstance(value, str):
            return self._value(value)
        text = tidied(value)
        if self.kind == Kind.UNTYPED:
            return None if text in MISSING else text
        if is_placeholder(text):
            return None
        if self.type is ValueType.BOOLEAN:
            return self._value(BOOLEANS.get(text.lower(), text))
        parsed = self._parsed(text)
        if "%" in text and not self._is_percent:
            raise ValueError(
                f"{listed([text])} is in doubt, since the model has no record of percent signs "
                "here; give the plain number that its own rows would have"
            )
        to_number(parsed)
        return parsed if self._is_percent and numerals.has_unit(text) else self._value(parsed)

    # Numbers, dates and booleans

    def _parsed(self, text: str) -> Any:
        """The number, date or time that a file's cell with this text would be."""
        readings = {m: n for m in MARKS if (n := numerals.parse_one(text, m)) is not None}
        readings = readings or dates.readings_of(text)
        if not readings:
            raise self._misfit(text)
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if reading := choose_reading(self.name, list(readings), text, self._evidence):
            return readings[reading]
        example = "1234.5" if "." in readings else _EXAMPLES["date"]
        raise ValueError(f"{listed([text])} can be read in several ways; write it as in {example}")

    def _value(self, value: Any) -> Any:
        """A value that has a type of its own, checked against the column's."""
        if self.type is ValueType.BOOLEAN:
            if value not in (True, False):
                raise self._misfit(value)
            return bool(value)
        if self.kind == Kind.UNTYPED:
            return value
        if form := form_of(value):
            if form != self.form and not self.expected.may_hold_times(self.name):
                raise self._misfit(value)
            return Seconds(to_number(value)) if form == "date" else to_number(value)
        if self.expected.is_missing(value):
            return None
        if self._is_percent and abs(value) > 1:
            raise ValueError(
                f"{value!r:.20} is in doubt, since the model's files had percent signs here; give "
                'a fraction up to 1, or text such as "10%" or "150%"'
            )
        if self._times and (is_recent(value) or self.form != "date" or value >= 10**11):
            return self._times(value)
        if self.form == "date" and (date := date_in_digits(value)):
            return Seconds(to_number(date))
        if self.form == "time" or (self.form == "date" and not is_recent(value)):
            # It may count days, seconds or milliseconds, and a wrong guess would not show.
            raise self._misfit(value)
        return Seconds(value) if self.form == "date" else value

    def _misfit(self, value: Any) -> ValueError:
        wanted = "true or false" if self.type is ValueType.BOOLEAN else "a number"
        if self.form in _EXAMPLES:
            wanted = f"a {self.form} such as {_EXAMPLES[self.form]}"
        found = f"the {form} {value}" if (form := form_of(value)) else f"{value!r:.60}"
        why = f"the model knows it as {self.form}s: " if self.form else ""
        return ValueError(f"{why}expected {wanted}, got {found}")

    # Text

    def _category(self, value: Any) -> Any:
        known = self._known
        if known is not None and known.find(value) >= 0:
            return value
        if isinstance(value, str):
            fitting = self._fitting(text := tidied(value))
        elif self.type is ValueType.TEXT and known is not None:
            text = texts_of(value)[0]  # a code such as "20", which its sender took for a number
            fitting = self._fitting(text) if self._as_written else twins(known, value)
        else:
            return value
        if len(fitting) > 1:
            raise ValueError(fits_several(value, fitting))
        if fitting:
            return fitting[0]
        if not text or (text in MISSING and not self._as_written):
            return None
        if self._learns and text not in (alike := self._spellings.setdefault(folded(text), [])):
            alike.append(text)
        return text

    def _fitting(self, text: str) -> list[Any]:
        """The known categories that this text, which is tidy, may stand for."""
        known = self._known
        if known is None:
            return []
        if known.find(text) >= 0:
            return [text]
        # A model that learns also forgets, so the spellings are listed anew from time to time.
        if not self._spellings or len(self._spellings) > 2 * len(known) + 1000:
            spellings: dict[str, list[str]] = {"": []}
            for value in known.values():
                if isinstance(value, str):
                    spellings.setdefault(folded(value), []).append(value)
            self._spellings = spellings  # whole, since a server's threads share this
        alike = [each for each in self._spellings.get(folded(text), ()) if known.find(each) >= 0]
        if (same := [each for each in alike if tidied(each) == text]) or text in MISSING:
            return same
        if not (alike or self._as_written) and (number := AS_NUMBER.fullmatch(text)):
            return twins(known, int(number[1]))
        return alike


class Converters:
    """The converters of a model's columns by name. They follow a model that is still learning."""

    def __init__(self, expected: Expected, learns: bool = False) -> None:
        self.expected, self._learns = expected, learns
        self._made: dict[str, ColumnConverter] = {}

    def __getitem__(self, name: str) -> ColumnConverter:
        made = self._made.get(name)
        if made is None or (made.kind == Kind.UNTYPED and self.expected.kind(name)):
            made = self._made[name] = ColumnConverter(self.expected, name, self._learns)
        return made
