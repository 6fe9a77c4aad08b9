"""Which tables' events are followed, and which of those tables each row came from."""

import logging
from fnmatch import fnmatchcase
from typing import Any

from sapwood.feeds.changes import CLEAR, Change, Key, Notes
from sapwood.feeds.mirror import Mirror

_CHOOSE = "choose with --table, which takes a whole name or a pattern with *"


class Tables:
    """Chooses the events to follow, by their table's whole name: database, schema and table.

    A pattern is for a name's last parts. The first event settles the parts before those, or without
    a pattern all of them. A later table that differs only in its database or its schema, such as
    `archive.t` after `public.t`, is a *namesake*.
    """

    def __init__(self, pattern: str | None, state: dict[str, Any], notes: Notes) -> None:
        self.pattern, self.notes = pattern or state.get("pattern"), notes
        self.fixed: list[str] = []  # the parts that the first event settled
        if self.pattern == state.get("pattern"):
            released = [state["table"]] if state.get("table") and not self.pattern else []
            self.fixed = state.get("fixed_name", released)
        self.may_switch = False  # whether the next event may be of a differently named table
        self.namesakes: set[str] = set()
        self.passed_over = False  # whether the pattern has left out an event
        self._last: tuple[object, str | None] = None, None

    def state(self) -> dict[str, Any]:
        return {"pattern": self.pattern, "fixed_name": self.fixed}

    @property
    def has_wildcard(self) -> bool:
        return any(wildcard in (self.pattern or "") for wildcard in "*?[")

    def followed(self, source: dict[str, Any]) -> str | None:
        """The whole name of an event's table; empty if it has none, None if it is passed over."""
        place = source.get("db"), source.get("schema"), source.get("table")
        if place != self._last[0]:
            parts = [part for part in place if part and type(part) is str]
            self._last = place, self._choose(parts) if parts[-1:] == [place[-1]] else ""
        return self._last[1]

    def _choose(self, parts: list[str]) -> str | None:
        name, fixed = ".".join(parts), parts
        if self.pattern:
            lengths = (3, 2, 1) if self.pattern.count(".") > 1 else (2, 1)
            matched = [n for n in lengths if fnmatchcase(".".join(parts[-n:]), self.pattern)]
            if not matched:
                self.passed_over = True
                self.notes.say("passing over the events of the table %.80r", name, logging.INFO)
                return None
            fixed = parts[: -matched[0]]
        elif self.may_switch and fixed[-1:] != self.fixed[-1:]:
            self.fixed = []
        if all(new == old for new, old in zip(fixed[::-1], self.fixed[::-1], strict=False)):
            self.fixed, self.may_switch = max(self.fixed, fixed, key=len), False
            return name
        if not self.pattern and fixed[-1] != self.fixed[-1]:
            first = ".".join(self.fixed)
            raise ValueError(
                f"the event is of the table {name!r:.80}, not {first!r:.80}; {_CHOOSE}"
            )
        self.notes.say(
            "following the table %.80r too, though it is in another schema or database; to leave "
            "it out, give --table a whole name",
            name,
        )
        self.namesakes.add(name)
        return name


class Owners:
    """Under a pattern that several tables may match, the table that each held row came from."""

    def __init__(self, mirror: Mirror, state: dict[str, Any], notes: Notes) -> None:
        self.mirror, self.notes = mirror, notes
        saved = state.get("rows_by_table", {})
        self.table_of: dict[Key, str] = {key: name for name, keys in saved.items() for key in keys}

    def state(self) -> dict[str, Any]:
        if len(self.table_of) > self.mirror.handle.n_rows:
            self._forget_expired()
        rows: dict[str, list[Key]] = {}
        for key, table in self.table_of.items():
            rows.setdefault(table, []).append(key)
        return {"rows_by_table": rows}

    def _forget_expired(self) -> None:
        holds = self.mirror.handle.holds
        self.table_of = {key: table for key, table in self.table_of.items() if holds(key)}

    def truncate(self, table: str) -> Change | None:
        """Delete this table's rows and no other's, or give the change that will."""
        self._forget_expired()
        if len(self.table_of) < self.mirror.handle.n_rows:
            raise ValueError(
                f"the table {table!r:.80} was truncated, but some of the model's rows may be of "
                "other tables that --table matches; if it follows only this one, give its name"
            )
        self.mirror.remove([key for key, owner in self.table_of.items() if owner == table])
        self._forget_expired()
        return None

    def confine(self, change: Change, table: str) -> Change | None:
        """The change without the removal of another table's row; None if nothing is left of it."""
        if change.gone is None or self.table_of.get(change.gone, table) == table:
            return change
        return None if change.key is None else change._replace(gone=None)

    def record(self, change: Change, table: str) -> None:
        """Take note of a change that has been applied."""
        if change.gone is not None:
            self.table_of.pop(change.gone, None)
        if change.key is not None:
            if self.table_of.pop(change.key, table) != table:
                self.notes.say(
                    "the table %.80r has a key that another table has, and their rows count as "
                    "one; keys must be unique across all that --table matches",
                    table,
                )
            if change.y is not None:
                self.table_of[change.key] = table


class Namesakes(Owners):
    """Without a wildcard, the user may not have meant a table's namesakes to be followed too.

    Their events are applied only as long as no table's event touches another's row. Only their rows
    are recorded, so following one table costs nothing: any other row is the first table's.
    """

    def __init__(self, mirror: Mirror, tables: Tables, state: dict[str, Any], notes: Notes) -> None:
        super().__init__(mirror, state if state.get("pattern") == tables.pattern else {}, notes)
        self.tables = tables

    def state(self) -> dict[str, Any]:
        self._forget_expired()
        return super().state() if self.table_of else {}

    def truncate(self, table: str) -> Change:
        self._forget_expired()
        if self.table_of or table in self.tables.namesakes:
            raise ValueError(
                f"the table {table!r:.80} was truncated, but the model also follows another of "
                f"that name; {_CHOOSE}"
            )
        return CLEAR

    def confine(self, change: Change, table: str) -> Change:
        owner = table if table in self.tables.namesakes else None
        for key in (change.gone, change.key) if owner or self.table_of else ():
            if (
                key is not None
                and self.table_of.get(key) != owner
                and self.mirror.handle.holds(key)
            ):
                raise ValueError(
                    f"the event is of the table {table!r:.80}, but the key {key!r:.60} is held for "
                    f"another of that name; {_CHOOSE}"
                )
        return change

    def record(self, change: Change, table: str) -> None:
        for key in (change.gone, change.key) if self.table_of else ():
            if key is not None:
                self.table_of.pop(key, None)
        if change.key is not None and change.y is not None and table in self.tables.namesakes:
            self.table_of[change.key] = table
