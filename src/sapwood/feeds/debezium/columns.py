"""The values of an event's row, made plain by its schema or by what the model knows."""

import json
from typing import Any

from sapwood.feeds.changes import UNCHANGED, Notes, Row
from sapwood.feeds.debezium import temporal, values
from sapwood.feeds.debezium.values import BLANKS, MARKERS, Decoder
from sapwood.table.cells import Kind
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType

_UNREADABLE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Columns:
    """In each call, `typed` says whether the row came with the schema that was taken last."""

    def __init__(self, roles: Roles, notes: Notes) -> None:
        self.roles, self.notes = roles, notes
        self.guessed = False  # set when a string was met in a column that has no type yet
        self.types: dict[str, ValueType] = {}  # of the columns known to hold dates or times
        self._expected: Expected | None = None  # until there is a model
        self._dated: dict[str, ValueType] = {}  # the columns that the model has dates or times in
        self._percents: list[str] = []  # those that had percent signs in the model's files
        self._fields: dict[str, dict[str, Any]] = {}
        self._decoders: dict[str, Decoder] = {}
        self._scaled: set[str] = set()  # columns where even a float needs its decoder
        self._texts = set(roles.key)  # columns whose strings are known to be text
        self._doubted: set[str] = set()  # text columns whose every value could be a decimal

    def expect(self, expected: Expected) -> None:
        self._expected, self._percents = expected, expected.conventions.percent
        names = [*map(str, expected.schema.names), self.roles.target, self.roles.time or ""]
        found = {name: expected.type(name) for name in names if expected.kind(name) == Kind.NUMBER}
        self._dated = {name: known for name, known in found.items() if known and known.form}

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
        roles, texts, partial = self.roles, self._texts, False
        decoders, scaled = (self._decoders, self._scaled) if typed else ({}, set())
        for name in roles.drop:
            if name not in roles.key and name != roles.time:
                row.pop(name, None)
        for name in self._dated:
            if type(row.get(name)) in (int, float) and not (typed and name in self.types):
                try:
                    self._check_seconds(name, row[name], typed)
                except ValueError as error:
                    raise _unreadable(name, row[name], error) from None
        sent = self._percents and {name: row.get(name) for name in self._percents}
        for name, value in row.items():
            kind = type(value)
            if kind is float and name not in scaled:
                continue
            try:
                if kind is str:
                    if value in MARKERS:
                        row[name], partial = UNCHANGED, True
                    elif name in decoders:
                        row[name] = decoders[name](value)
                    elif name not in texts:
                        row[name] = self._read_string(name, value, typed)
                elif kind is dict or kind is list:
                    row[name] = self._read_nested(name, value)
                    partial |= row[name] is UNCHANGED
                elif name in decoders and value is not None:
                    row[name] = decoders[name](value)
            except _UNREADABLE as error:
                raise _unreadable(name, value, error) from None
        if sent:
            self._note_plain_percents(sent, row)
        if not typed and roles.time and type(row.get(roles.time)) is int:
            if row[roles.time] in temporal.DAYS:
                self.notes.say(
                    "column %r is read as seconds. If it holds dates, which are sent as days, send "
                    "events with their schema",
                    roles.time,
                )
            row[roles.time] = temporal.guess_seconds(row[roles.time])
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
        except _UNREADABLE as error:
            raise _unreadable(name, sent, error) from None
        return sent if typed or type(sent) is not int else temporal.guess_seconds(sent)

    def _check_seconds(self, name: str, count: float, typed: bool) -> None:
        """A count of days or of milliseconds must not pass for seconds in a column of dates."""
        seconds = temporal.guess_seconds(count) if name == self.roles.time and not typed else count
        if self._dated[name] is not ValueType.DATE or not temporal.is_recent(seconds):
            raise ValueError(
                "the model knows it as dates or times, and this number's unit is not stated; send "
                "events with their schema"
            )

    def _note_plain_percents(self, sent: Row, decoded: Row) -> None:
        assert self._expected is not None
        for name, value in sent.items():
            number = decoded.get(name)
            is_large = isinstance(number, int | float) and abs(number) > 1
            if is_large and "%" not in str(value) and not self._expected.is_missing(number):
                self.notes.say(
                    "column %r had percent signs in the model's files, where 10%% became 0.1, but "
                    "an event has a plain number above 1, which is held as it is. If the table "
                    "has 10 for 10%%, fit the model again on numbers like the table's",
                    name,
                )

    def _kind(self, name: str) -> Kind:
        return Kind.UNTYPED if self._expected is None else self._expected.kind(name)

    def _read_string(self, name: str, text: str, typed: bool) -> Any:
        """A string that no schema explains is text, unless it is a time or must be a number."""
        kind = self._kind(name)
        if kind == Kind.CATEGORY:
            if name not in self._doubted or not self._may_be_decimal(name, text):
                self._texts.add(name)
            return text
        self.guessed |= kind == Kind.UNTYPED
        if kind == Kind.NUMBER or not typed:
            if text in ("NaN", "infinity", "-infinity"):
                return None
            if temporal.MOMENT.fullmatch(text):
                self.types[name] = ValueType.DATE
                return temporal.finite_moment(text)
        if kind == Kind.NUMBER and self._expected is not None:
            return self._read_number(self._expected, name, text)
        if not typed and self._may_be_decimal(name, text):
            self._doubted.add(name)
        return text

    def _read_number(self, expected: Expected, name: str, text: str) -> Any:
        """As Debezium spells a number, or else as the model's files spell numbers and dates."""
        conventions = expected.conventions
        if name in self._dated or conventions.readings.get(name, conventions.decimal) != ",":
            try:
                number = float(text)
            except ValueError:
                pass
            else:
                if name in self._dated:
                    self._check_seconds(name, number, typed=True)
                return number
        if "%" in text and name not in self._percents:
            self.notes.say(
                "column %r has percent signs, so 10%% counts as 0.1, but the model has no record "
                "of them there",
                name,
            )
        return expected.read_text(name, text)

    def _may_be_decimal(self, name: str, text: str) -> bool:
        """Whether the text is short base64. Warns if it also looks like no word or code."""
        if not values.BASE64.fullmatch(text):
            return False
        if values.UNLIKE_WORDS.search(text):
            self.notes.say(
                "column %r is read as text. If it holds decimals, send events with their schema, "
                "or set the connector's decimal.handling.mode to double",
                name,
            )
        return True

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


def _unreadable(name: str, value: Any, error: Exception) -> ValueError:
    cause = f": {error}" if type(error) is ValueError else ""
    return ValueError(f"column {name!r}: cannot read {value!r:.60}{cause}")
