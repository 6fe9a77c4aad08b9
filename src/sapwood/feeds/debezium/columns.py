"""The values of an event's row, made plain by its schema or by the model's converters."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import filterfalse, islice
from typing import Any

from sapwood.feeds.changes import UNCHANGED, Notes, Row
from sapwood.feeds.debezium import temporal, values
from sapwood.feeds.debezium.values import BLANKS, MARKERS, Decoder
from sapwood.table.cells import Kind, to_number
from sapwood.table.converters import Converters
from sapwood.table.expected import Expected
from sapwood.table.forms import Seconds, is_recent
from sapwood.table.parsing import dates, numerals
from sapwood.table.parsing.inference import is_placeholder
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType

_UNREADABLE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_LOOKED_AT = 500  # lines, or values, that tell what a column of strings holds
_SCALARS = (str, int, float)
_ENOUGH = 30  # different strings, to be sure that they are not decimals


class Columns:
    """In each call, `typed` says whether the row came with the schema that was taken last."""

    def __init__(self, roles: Roles, notes: Notes) -> None:
        self.roles, self.notes = roles, notes
        self.guessed = False  # set when a string was met in a column that has no type yet
        self.types: dict[str, ValueType] = {}  # of the columns known to hold dates or times
        # The source sets these: the lines that are yet to be applied, and a column's held values.
        self.waiting: Callable[[], Iterable[bytes]] = tuple
        self.held: Callable[[str], Iterable[Any]] = lambda name: ()
        self._converters: Converters | None = None  # until there is a model
        self._checked: set[str] = set()  # columns where even a number needs its converter
        self._plain: set[str] = set()  # columns in which the model may have no dates
        self._undecoded: set[str] = set()  # columns whose categories may be decimals in base64
        self._fields: dict[str, dict[str, Any]] = {}
        self._decoders: dict[str, Decoder] = {}
        self._scaled: set[str] = set()  # columns where even a float needs its decoder
        self._texts = set(roles.key)  # columns whose strings are known to be text
        self._readers: dict[str, Callable[[str], Any] | None] = {}  # for new columns
        self._doubted: dict[str, set[str]] = {}  # the values of columns that may be of decimals
        self._new_texts: dict[str, set[str]] = {}  # likewise, of new columns that may be of numbers
        self._met: set[str] = set()  # new columns that have been searched for stray words
        self._counts = False  # whether the times have been seen to count up from about zero

    def expect(self, expected: Expected) -> None:
        self._converters = Converters(expected)
        names = {*map(str, expected.schema.features), *self.roles.needed()} - {*self.roles.key}
        numbers = [self._converters[name] for name in names if expected.kind(name) == Kind.NUMBER]
        self._checked = {each.name for each in numbers if not each.plain}
        self._undecoded = {name for name in names if _holds_base64(expected, name)}
        self._checked |= self._undecoded
        self._plain = {each.name for each in numbers if not each.form} & {*expected.schema.features}

    def take_schema(self, fields: dict[str, dict[str, Any]]) -> None:
        found = {n: values.decoder_of(field, n in self.roles.key) for n, field in fields.items()}
        self.types = {n: known for n, field in fields.items() if (known := temporal.type_of(field))}
        self._decoders = {name: decoder for name, decoder in found.items() if decoder}
        self._scaled = {name for name, decoder in self._decoders.items() if decoder is not float}
        self._fields = fields
        target = fields.get(self.roles.target, {})
        if target.get("optional") and target.get("default") is not None:
            self.notes.say(
                "the target %r has a default, which Kafka sends for a row without a label unless "
                "its converter has replace.null.with.default=false",
                self.roles.target,
            )

    def is_blank(self, name: str, value: Any) -> bool:
        """Whether a value, as it was sent, is what Debezium puts in a column that it lacks."""
        if not value or (type(value) is str and value in BLANKS):
            return True
        return name in self._fields and value == self._fields[name].get("default")

    def decode(self, row: Row, typed: bool) -> bool:
        """Make the values plain, in place; says whether any is `UNCHANGED`."""
        roles, texts, checked, partial = self.roles, self._texts, self._checked, False
        decoders, scaled = (self._decoders, self._scaled) if typed else ({}, set())
        for name in roles.drop:
            if name not in roles.key and name != roles.time:
                row.pop(name, None)
        for name, value in row.items():
            kind = type(value)
            if (kind is float and name not in scaled and name not in checked) or value is None:
                continue
            try:
                if kind is str and value in MARKERS:
                    row[name], partial = UNCHANGED, True
                elif kind is dict or kind is list:
                    row[name] = self._check_date(name, self._read_nested(name, value))
                    partial |= row[name] is UNCHANGED
                elif name in decoders:
                    row[name] = self._check_date(name, decoders[name](value))
                    if name in checked and name not in self.types:
                        row[name] = self._read_number(name, row[name], typed)
                elif kind is str:
                    if name not in texts:
                        row[name] = self._read_string(name, value, typed)
                elif name in checked:
                    row[name] = self._read_number(name, value, typed)
            except _UNREADABLE as error:
                raise _unreadable(name, value, error) from None
        if not typed and roles.time in roles.key and type(row.get(roles.time)) is int:
            row[roles.time] = temporal.guess_seconds(row[roles.time])  # as the held keys have it
        return partial

    def time_in_key(self, name: str, sent: Any, typed: bool) -> Any:
        """The time in a column that is also part of the key, where `decode` leaves it as sent."""
        try:
            if type(sent) is dict:
                return temporal.structured_seconds(sent)
            if typed and (decoder := values.decoder_of(self._fields.get(name, {}), is_key=False)):
                return decoder(sent)
            if type(sent) is str:
                return self._read_string(name, sent, typed)
            return self._read_number(name, sent, typed)
        except _UNREADABLE as error:
            raise _unreadable(name, sent, error) from None

    def _kind(self, name: str) -> Kind:
        return Kind.UNTYPED if self._converters is None else self._converters.expected.kind(name)

    def _read_number(self, name: str, number: Any, typed: bool) -> Any:
        """A number whose unit the event does not state."""
        if self._converters is None or number is None:
            return number
        if name in self._undecoded:
            raise ValueError(
                "the model has learned this column's decimals as text, in base64; follow the "
                "events again into a new model"
            )
        if name == self.roles.time and not typed:
            if temporal.is_endless(number):
                return None
            self._counts |= number < temporal.DAYS.start
            if number in temporal.DAYS and not (self._counts or self._converters[name].form):
                raise ValueError("it may count days, as dates do; send events with their schema")
        return self._convert(name, number)

    def _convert(self, name: str, value: Any) -> Any:
        assert self._converters is not None
        convert = self._converters[name]
        try:
            return convert(value)
        except ValueError as error:
            advice = "; or send events with their schema" * bool(
                convert.form or name == self.roles.time
            )
            raise ValueError(f"{error}{advice}") from None

    def _check_date(self, name: str, value: Any) -> Any:
        """A date counts as seconds, which must not join days or milliseconds that are held."""
        if type(value) is Seconds and name in self._plain:
            numbers = [abs(number) for number in self.held(name) if number is not None]
            if numbers and not is_recent(max(numbers)):
                raise ValueError(
                    "it is a date, but the model has learned plain numbers here, such as days; "
                    "follow the events again into a new model"
                )
            self._plain.remove(name)
        return value

    def _read_string(self, name: str, text: str, typed: bool) -> Any:
        kind = self._kind(name)
        self.guessed |= kind == Kind.UNTYPED
        if kind == Kind.NUMBER or (kind == Kind.UNTYPED and not typed):
            if text in ("NaN", "infinity", "-infinity"):
                return None
            if temporal.MOMENT.fullmatch(text):  # Debezium's own, whose year may be any
                self.types[name] = ValueType.DATE
                return self._check_date(name, temporal.finite_moment(text))
        if kind == Kind.NUMBER:
            if name in self._plain and (date := _iso_date(text)):
                return self._check_date(name, date)
            return self._convert(name, text)
        expected = self._converters and self._converters.expected
        if expected and expected.is_declared(name):
            self._texts.add(name)
            return text
        if kind == Kind.UNTYPED and (read := self._reader(name, text, typed)):
            if (value := read(text)) is None and not self._is_missing(text):
                raise ValueError(
                    "the column's other values are numbers or dates; send null for no value, or "
                    "list the column in categorical_features"
                )
            return value
        if name in self._new_texts and self._may_be_numbers(name, text, typed):
            return text
        self._check_decimals(name, text, typed)
        return text

    def _has_strays(self, name: str, text: str, typed: bool) -> bool:
        """Whether only a stray word would make this new column one of categories."""
        if not any(numerals.is_number(str(each)) for each in self._ahead(name, _SCALARS, 20)):
            return False
        texts = [*filterfalse(self._is_missing, map(str, self._ahead(name, _SCALARS) | {text}))]
        numbers = [*filter(numerals.is_number, texts)]
        return numerals.stray_word(texts) is not None and values.are_quantities(numbers, typed)

    def _may_be_numbers(self, name: str, text: str, typed: bool) -> bool:
        """Watch a column that this run took for text, on too few values to be sure."""
        seen = self._new_texts[name]
        if text in seen or self._is_missing(text):
            return True
        if not numerals.is_number(text) or len(seen) > _ENOUGH:
            del self._new_texts[name]
            return False
        if len(seen) == _ENOUGH and values.are_quantities([*seen, text], typed):
            raise ValueError(
                "the column's first values were learned as text, but all are numbers; set the "
                "connector's decimal.handling.mode to double and follow into a new model, or list "
                "the column in categorical_features"
            )
        seen.add(text)
        return True

    def _is_missing(self, text: str) -> bool:
        converters = self._converters
        return is_placeholder(text) or bool(converters and converters.expected.is_missing(text))

    def _reader(self, name: str, text: str, typed: bool) -> Callable[[str], Any] | None:
        """How to read a new column, if its strings all stand for numbers or all for dates."""
        if name in self._readers:
            return self._readers[name]
        mark = (self._converters and self._converters.expected.conventions.decimal) or "."
        readers = [lambda cell: numerals.parse_one(cell, mark), *([] if typed else [_iso_date])]
        if name not in self._met:
            self._met.add(name)
            if self._has_strays(name, text, typed):
                return self._readers.setdefault(name, readers[0])
            self._new_texts[name] = set()
        readers = [read for read in readers if self._is_missing(text) or read(text) is not None]
        cells = list(filterfalse(self._is_missing, self._ahead(name) | {text})) if readers else []
        if not cells:
            return None
        fitting = [read for read in readers if None not in map(read, cells)]
        self._readers[name] = (
            fitting[0] if fitting and values.are_quantities(cells, typed) else None
        )
        return self._readers[name]

    def _check_decimals(self, name: str, text: str, typed: bool) -> None:
        """Refuse a column whose strings look like base64, until it is plain that they are text."""
        expected = self._converters and self._converters.expected
        if typed or not values.BASE64.fullmatch(text):
            if self._kind(name) == Kind.CATEGORY:
                self._texts.add(name)
            return
        if name not in self._doubted:
            known = expected and expected.vocabulary(name)
            held = [each for each in (known.values() if known else ()) if type(each) is str]
            self._doubted[name] = self._ahead(name).union(held[:_LOOKED_AT])
        (seen := self._doubted[name]).add(text)
        if values.are_decimals(seen):
            anew = ", and follow into a new model" * (self._kind(name) == Kind.CATEGORY)
            raise ValueError(
                "it looks like a decimal in base64, whose scale is not sent; send events with "
                f"their schema, or set the connector's decimal.handling.mode to double{anew}; if "
                "it is text, list the column in categorical_features"
            )
        if len(seen) > _ENOUGH or not all(map(values.BASE64.fullmatch, seen)):
            self._texts.add(name)

    def _ahead(
        self, name: str, types: tuple[type, ...] = (str,), most: int = _LOOKED_AT
    ) -> set[Any]:
        """The column's strings in the events that have arrived but are not yet applied."""
        found = set()
        for line in islice(self.waiting(), most):
            with suppress(*_UNREADABLE):  # a bad line is reported when its turn comes
                event = json.loads(line)
                after = event.get("payload", event)["after"]
                if type(after[name]) in types and self.roles.target in after:
                    found.add(after[name])
        return found - MARKERS

    def _read_nested(self, name: str, value: Any) -> Any:
        if value in values.NESTED_MARKERS:
            return UNCHANGED
        if type(value) is dict:
            if value.keys() == {"scale", "value"}:
                return values.variable_decimal(value)
            is_text = name in self.roles.key or self._kind(name) == Kind.CATEGORY
            if not is_text and (found := temporal.structured_type(value)):
                self.types[name] = found
                return temporal.structured_seconds(value)
        return json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def _holds_base64(expected: Expected, name: str) -> bool:
    known = expected.vocabulary(name)
    held = [each for each in (known.values() if known else ()) if each is not None]
    return bool(held) and all(map(values.may_be_decimal, held))


def _iso_date(text: str) -> Seconds | None:
    date = text[:4].isdigit() and not numerals.is_number(text) and dates.readings_of(text)
    return Seconds(to_number(date["ymd"])) if date else None


def _unreadable(name: str, value: Any, error: Exception) -> ValueError:
    cause = f": {error}" if type(error) is ValueError else ""
    return ValueError(f"column {name!r}: cannot read {value!r:.60}{cause}")
