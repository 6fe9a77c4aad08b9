"""A line of JSON to an event with plain values."""

import json
import logging
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from sapwood.feeds.changes import CLEAR, UNCHANGED, Change, Notes, Row, change_to, key_of
from sapwood.feeds.debezium import values
from sapwood.feeds.debezium.lines import MAX_LINE
from sapwood.feeds.debezium.values import MARKERS, Decoder
from sapwood.feeds.times import moment_seconds
from sapwood.table.cells import Kind
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType
from sapwood.table.wording import listed

_PAYLOAD = re.compile(rb',\s*"payload"\s*:\s*')
_PADDED_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,4}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=")
_UNREADABLE = (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError)
_scan = json.JSONDecoder().raw_decode


class Event(NamedTuple):
    change: Change
    milliseconds: float | None  # when the table changed
    partial: bool = False  # whether a value may be `UNCHANGED`
    created: bool = False


class Events:
    """Reads events. `expected` says which columns hold numbers, where an event has no schema."""

    def __init__(self, roles: Roles, pattern: str | None, table: str | None) -> None:
        self.roles, self.pattern, self.table = roles, pattern, table
        self.expected: Expected | None = None  # until there is a model
        self.passed_over = False  # whether the pattern has left out an event
        self.notes = Notes()
        self.guessed = False  # set when a string was met in a column that has no type yet
        self.types: dict[str, ValueType | None] = {}  # of the columns known to hold dates or times
        self._wrapper = b"\n\n"  # the last line up to its payload; no line starts with this
        self._schema: Any = None
        self._decoders: dict[str, Decoder] = {}
        self._scaled: set[str] = set()  # columns where even a float needs its decoder
        self._texts = set(roles.key)  # columns whose strings are known to be text

    def read(self, line: bytes) -> Event | None:
        """None for what changes no row of the table."""
        payload, typed = self._unwrap(line)
        if payload is None:
            return None
        if type(payload) is not dict:
            raise ValueError("an event must be a JSON object")
        op = payload.get("op")
        if op not in ("c", "u", "r", "d", "t"):
            if op == "m" or (op is None and _is_notice(payload)):
                return None
            raise ValueError(
                'the event has no "op"; flattened events are not supported'
                if op is None
                else f"unknown op {op!r:.20}"
            )
        source = payload.get("source")
        source = source if type(source) is dict else {}
        table = source.get("table")
        if (self.pattern or table != self.table) and not self._is_followed(table, source):
            return None
        when = source.get("ts_ms") or payload.get("ts_ms")
        when = when if type(when) is int and 0 < when < 2**63 else None
        if op == "t":
            return Event(CLEAR, when)
        roles, before = self.roles, payload.get("before")
        old_key = None
        if type(before) is dict and op in "ud":
            old_key = key_of(self._pick(before, roles.key, typed), roles.key)
        if op == "d":
            if old_key is None:
                raise ValueError(
                    f'the delete has no {listed(roles.key)} in "before"; the key must be the '
                    "primary key, or the table needs REPLICA IDENTITY FULL"
                )
            return Event(Change(old_key), when)
        after = payload.get("after")
        if type(after) is not dict:
            raise ValueError('the event has no row in "after"')
        if roles.target not in after or (roles.time and roles.time not in after):
            absent = roles.time if roles.target in after else roles.target
            raise ValueError(f"the row has no column {absent!r}, only {listed(list(after))}")
        for name in roles.drop:
            if name not in after:
                self.notes.say("a row has no column %r to drop", name)
        partial = self._decode(after, typed)
        if partial and type(before) is dict:
            unsent = [name for name, value in after.items() if value is UNCHANGED]
            # Where only the key is sent, the other columns have empty defaults.
            after |= {n: old for n, old in self._pick(before, unsent, typed).items() if old}
        return Event(change_to(after, roles, old_key), when, partial, op == "c")

    def _pick(self, row: Row, names: Sequence[str], typed: bool) -> Row:
        picked = {name: row.get(name) for name in names}
        self._decode(picked, typed)
        return picked

    def _unwrap(self, line: bytes) -> tuple[Any, bool]:
        """The payload, and whether it came with a schema."""
        if len(line) > MAX_LINE:
            raise ValueError(f"the line is longer than {MAX_LINE >> 20} MiB")
        # The schema is most of a line and seldom changes, so it is compared and not parsed.
        wrapped = line.startswith(self._wrapper)
        try:
            text = (line[len(self._wrapper) :] if wrapped else line).decode()
            event, end = _scan(text)
            if text[end:].strip() == ("}" if wrapped else "") and (wrapped or _is_bare(event)):
                return event, wrapped
        except (ValueError, RecursionError):
            pass
        return self._unwrap_slowly(line)

    def _unwrap_slowly(self, line: bytes) -> tuple[Any, bool]:
        try:
            text = line.decode().removeprefix("\ufeff")
            event = json.loads(text if text.strip() else "null")
        except json.JSONDecodeError as error:
            raise ValueError(f"invalid JSON at character {error.pos + 1}: {error.msg}") from None
        except UnicodeDecodeError:
            raise ValueError("the line is not UTF-8") from None
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
        if _is_bare(event):
            return event, False
        schema = event.get("schema")
        if schema is not None and schema != self._schema:
            self._take_schema(schema, line)
        return event["payload"], schema is not None

    def _take_schema(self, schema: Any, line: bytes) -> None:
        try:
            rows = [row for row in schema["fields"] if row.get("field") in ("before", "after")]
            fields = {field["field"]: field for row in rows for field in row["fields"]}
            found = {
                n: values.decoder_of(field, n in self.roles.key) for n, field in fields.items()
            }
            self.types = {name: values.temporal_type(field) for name, field in fields.items()}
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError("the event's schema is not one of Kafka Connect") from None
        self._decoders = {name: decoder for name, decoder in found.items() if decoder}
        self._scaled = {name for name, decoder in self._decoders.items() if decoder is not float}
        self._schema, self._wrapper = schema, b"\n\n"
        if match := _PAYLOAD.search(line):
            try:
                if json.loads(line[: match.start()] + b"}") == {"schema": schema}:
                    self._wrapper = line[: match.end()]
            except ValueError:
                pass  # the schema comes last, or has a key of that name

    def _is_followed(self, table: Any, source: dict[str, Any]) -> bool:
        if not table or not isinstance(table, str):
            return True
        if self.pattern:
            names = table, f"{source.get('schema') or source.get('db')}.{table}"
            if any(fnmatchcase(name, self.pattern) for name in names):
                return True
            self.passed_over = True
            self.notes.say("passing over the events of the table %.80r", table, logging.INFO)
            return False
        if self.table is not None:
            raise ValueError(
                f"the event is of the table {table!r}, not {self.table!r}; choose with --table"
            )
        self.table = table
        return True

    def _decode(self, row: Row, typed: bool) -> bool:
        """Make the values plain, in place; says whether any is `UNCHANGED`."""
        roles, texts, partial = self.roles, self._texts, False
        decoders, scaled = (self._decoders, self._scaled) if typed else ({}, set())
        for name in roles.drop:
            if name not in roles.key and name != roles.time:
                row.pop(name, None)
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
                    row[name] = _read_nested(value)
                    partial |= row[name] is UNCHANGED
                elif name in decoders and value is not None:
                    row[name] = decoders[name](value)
            except _UNREADABLE as error:
                cause = f": {error}" if type(error) is ValueError else ""
                raise ValueError(f"column {name!r}: cannot read {value!r:.60}{cause}") from None
        if not typed and roles.time and type(row.get(roles.time)) is int:
            if row[roles.time] in values.DAYS:
                self.notes.say(
                    "column %r is read as seconds. If it holds dates, which are sent as days, send "
                    "events with their schema",
                    roles.time,
                )
            row[roles.time] = values.guess_seconds(row[roles.time])
        return partial

    def _read_string(self, name: str, text: str, typed: bool) -> Any:
        """A string that no schema explains is text, unless it is a time or must be a number."""
        kind = Kind.UNTYPED if self.expected is None else self.expected.kind(name)
        self.guessed |= kind == Kind.UNTYPED
        if kind == Kind.CATEGORY:
            self._texts.add(name)
            return text
        if values.TIMESTAMP.fullmatch(text) and (kind == Kind.NUMBER or not typed):
            self.types[name] = ValueType.DATE
            return moment_seconds(text)
        if kind == Kind.NUMBER:
            try:
                return None if text.lstrip("-") == "infinity" else float(text)
            except ValueError:
                raise ValueError("the column holds numbers") from None
        if not typed and _PADDED_BASE64.fullmatch(text):
            self.notes.say(
                "column %r is read as text. If it holds decimals, send events with their schema, "
                "or set the connector's decimal.handling.mode to double",
                name,
            )
        return None if text == "NaN" and not typed else text


def _read_nested(value: Any) -> Any:
    if values.is_nested_marker(value):
        return UNCHANGED
    if type(value) is dict and value.keys() == {"scale", "value"}:
        return values.variable_decimal(value)
    return json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def _is_bare(event: Any) -> bool:
    return type(event) is not dict or "op" in event or "payload" not in event


def _is_notice(payload: dict[str, Any]) -> bool:
    """A heartbeat, the edge of a transaction, or a change of schema."""
    edge = payload.get("status") in ("BEGIN", "END")
    return edge or payload.keys() == {"ts_ms"} or "ddl" in payload
