"""A line of JSON to an event with plain values."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sapwood.feeds.changes import CLEAR, UNCHANGED, Change, Notes, Row, change_to, key_of
from sapwood.feeds.debezium.columns import Columns
from sapwood.feeds.debezium.lines import MAX_LINE
from sapwood.feeds.debezium.tables import Mismatch, Tables
from sapwood.table.roles import Roles
from sapwood.table.wording import listed

KEY_ADVICE = "the key must be the primary key, or the table needs REPLICA IDENTITY FULL"

_PAYLOAD = re.compile(rb',\s*"payload"\s*:\s*')
_scan = json.JSONDecoder().raw_decode


class Event(NamedTuple):
    change: Change
    milliseconds: float | None  # when the table changed
    table: str  # its whole name; empty if the event does not say
    before: Row | None = None  # the old row, as it was sent
    partial: bool = False  # whether a value may be `UNCHANGED`
    created: bool = False
    blank_parts: Sequence[str] = ()  # the parts of the new row's key that are 0, "" or a default
    snapshot: str = ""  # for a row that was read, where in its snapshot it stands
    source: Row | None = None  # where in the database's log it comes from


class Events:
    """With `features`, a row's other columns are passed over."""

    def __init__(self, roles: Roles, features: Sequence[str], tables: Tables, notes: Notes) -> None:
        self._wanted = {*features, *roles.needed()} if features else None
        self.roles, self.tables, self.notes = roles, tables, notes
        self.columns = Columns(roles, notes)
        self._needed = roles.needed()[len(roles.key) :]
        self._wrapper = b"\n\n"  # the last line up to its payload; no line starts with this
        self._schema: Any = None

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
        table = self.tables.followed(source)
        if table is None:
            return None
        when = source.get("ts_ms") or payload.get("ts_ms")
        when = when if type(when) is int and 0 < when < 2**63 else None
        if op == "t":
            return Event(CLEAR, when, table)
        roles, before = self.roles, payload.get("before")
        old_key = None
        if type(before) is dict and op in "ud":
            old_key = key_of(self._pick(before, roles.key, typed), roles.key)
        if op == "d":
            if old_key is None:
                raise ValueError(f'the delete has no {listed(roles.key)} in "before"; {KEY_ADVICE}')
            return Event(Change(old_key), when, table, before, source=source)
        after, columns = self._new_row(payload.get("after")), self.columns
        blank = [name for name in roles.key if columns.is_blank(name, after.get(name))]
        time = after[roles.time] if roles.time in roles.key else None
        partial = columns.decode(after, typed)
        if partial and type(before) is dict:
            unsent = [name for name, value in after.items() if value is UNCHANGED]
            # Where only the key is sent, the other columns have empty defaults.
            after |= {n: old for n, old in self._pick(before, unsent, typed).items() if old}
        change = change_to(after, roles, old_key)
        if time is not None and roles.time:
            change = change._replace(time=columns.time_in_key(roles.time, time, typed))
        snapshot = str(source.get("snapshot") or "true") if op == "r" else ""
        return Event(change, when, table, before, partial, op == "c", blank, snapshot, source)

    def column_names(self, line: bytes) -> list[str]:
        """Those of the row in a line; none if it has no row of a table that is followed."""
        with suppress(AttributeError, KeyError, Mismatch, TypeError, ValueError):
            payload, _ = self._unwrap(line)
            if self.tables.followed(payload.get("source") or {}) is not None:
                return list(payload["after"].keys())
        return []

    def _new_row(self, after: Any) -> Row:
        if type(after) is not dict:
            raise ValueError('the event has no row in "after"')
        for name in self._needed:
            if name not in after:
                raise ValueError(f"the row has no column {name!r}, only {listed(list(after))}")
        if self._wanted is None:
            return after
        return {name: value for name, value in after.items() if name in self._wanted}

    def _pick(self, row: Row, names: Sequence[str], typed: bool) -> Row:
        picked = {name: row.get(name) for name in names}
        self.columns.decode(picked, typed)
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
            self.columns.take_schema(
                {each["field"]: each for row in rows for each in row["fields"]}
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError("the event's schema is not one of Kafka Connect") from None
        self._schema, self._wrapper = schema, b"\n\n"
        if match := _PAYLOAD.search(line):
            try:
                if json.loads(line[: match.start()] + b"}") == {"schema": schema}:
                    self._wrapper = line[: match.end()]
            except ValueError:
                pass  # the schema comes last, or has a key of that name


def _is_bare(event: Any) -> bool:
    return type(event) is not dict or "op" in event or "payload" not in event


def _is_notice(payload: dict[str, Any]) -> bool:
    """A heartbeat, the edge of a transaction, or a change of schema."""
    edge = payload.get("status") in ("BEGIN", "END")
    return edge or payload.keys() == {"ts_ms"} or "ddl" in payload
