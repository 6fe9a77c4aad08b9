"""Which tables' events are followed, and which of those tables each row came from."""

import logging
from fnmatch import fnmatchcase
from typing import Any

from sapwood.feeds.changes import Change, Key, Notes
from sapwood.feeds.mirror import Mirror


class Tables:
    """A whole name has a database, a schema and a table. A pattern is for its last parts, and the
    parts before those must be the same in every event, so that `t` is not both `public.t` and
    `archive.t`. Without a pattern, that holds for the whole name."""

    def __init__(self, pattern: str | None, state: dict[str, Any], notes: Notes) -> None:
        self.pattern, self.notes = pattern or state.get("pattern"), notes
        self.fixed: list[str] = []  # the parts that must stay the same
        if self.pattern == state.get("pattern"):
            released = [state["table"]] if state.get("table") and not self.pattern else []
            self.fixed = state.get("fixed_name", released)
        self.may_switch = False  # whether the next event may be of a differently named table
        self.passed_over = False  # whether the pattern has left out an event
        self._last: tuple[object, str | None] = None, None

    def state(self) -> dict[str, Any]:
        return {"pattern": self.pattern, "fixed_name": self.fixed}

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
        if any(new != old for new, old in zip(fixed[::-1], self.fixed[::-1], strict=False)):
            expected = ".".join(self.fixed + parts[len(fixed) :])
            raise ValueError(
                f"the event is of the table {name!r:.80}, not {expected!r:.80}; choose with "
                f"--table, which takes a whole name or a pattern with *"
            )
        self.fixed, self.may_switch = max(self.fixed, fixed, key=len), False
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

    def truncate(self, table: str) -> None:
        """Delete this table's rows, and no other's."""
        self._forget_expired()
        if len(self.table_of) < self.mirror.handle.n_rows:
            raise ValueError(
                f"the table {table!r:.80} was truncated, but some of the model's rows may be of "
                "other tables that --table matches; if it follows only this one, give its name"
            )
        self.mirror.remove([key for key, owner in self.table_of.items() if owner == table])
        self._forget_expired()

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
