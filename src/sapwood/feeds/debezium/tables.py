"""Which tables' events are followed, and which of those tables each row came from."""

import logging
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

from sapwood.feeds.changes import Change, Key, Notes
from sapwood.feeds.mirror import Mirror
from sapwood.table.wording import listed

_CHOOSE = "choose with --table, which takes a whole name, or for several a pattern with *"


class Mismatch(Exception):
    """The events are not those of one table with this key. No single one is at fault."""


def _has_wildcard(pattern: str | None) -> bool:
    return any(wildcard in (pattern or "") for wildcard in "*?[")


def _matches(parts: list[str], pattern: str) -> bool:
    lengths = (3, 2, 1) if pattern.count(".") > 1 else (2, 1)
    return any(fnmatchcase(".".join(parts[-length:]), pattern) for length in lengths)


def _agree(one: list[str], other: list[str]) -> bool:
    """Whether two names may be one table's. Either may lack its first parts."""
    return all(a == b for a, b in zip(one[::-1], other[::-1], strict=False))


def _sole_table(state: dict[str, Any]) -> list[str]:
    """The name of the one table that a saved model has followed, if it has."""
    if "followed" in state or _has_wildcard(state.get("pattern")):
        return list(state.get("followed", ()))
    # Earlier releases saved the parts before those of the pattern, or else only the last part.
    last = state.get("pattern") or ("fixed_name" not in state and state.get("table"))
    return [*state.get("fixed_name", ()), *(last.split(".") if last else ())]


class Tables:
    """Chooses the events to follow, by their table's whole name: database, schema and table.

    A pattern is for a name's last parts. Unless it has a wildcard, one table is meant, and the
    first event says which.
    """

    def __init__(self, pattern: str | None, state: dict[str, Any], notes: Notes) -> None:
        self.pattern, self.notes = pattern or state.get("pattern"), notes
        self.has_wildcard = _has_wildcard(self.pattern)
        self.sole = _sole_table(state)
        self.passed_over = False  # whether the pattern has left out an event
        self._last: tuple[object, str | None] = None, None
        if not self.has_wildcard:
            self._check_one_is_held(list(state.get("rows_by_table", ())))

    def _check_one_is_held(self, others: list[str]) -> None:
        held = list(dict.fromkeys([".".join(self.sole)] * bool(self.sole) + others))
        if len(held) > 1:
            raise ValueError(
                f"the model has rows of the tables {listed(held)}; to go on with them all, give "
                f"--table a pattern such as '*.{held[0].rpartition('.')[2]}', or else follow one "
                "into a new model"
            )
        self.sole = self.sole or (held[0].split(".") if held else [])
        if self.sole and self.pattern and not _agree(self.sole, self.pattern.split(".")):
            if self.sole[-1] == self.pattern.rpartition(".")[2]:
                raise ValueError(
                    f"the model has the rows of the table {held[0]!r:.80}; follow "
                    f"{self.pattern!r:.80} into a new model"
                )
            self.sole = []  # it was renamed

    def state(self) -> dict[str, Any]:
        return {"pattern": self.pattern, "followed": [] if self.has_wildcard else self.sole}

    def followed(self, source: dict[str, Any]) -> str | None:
        """The whole name of an event's table; empty if it has none, None if it is passed over."""
        place = source.get("db"), source.get("schema"), source.get("table")
        if place != self._last[0]:
            parts = [part for part in place if part and type(part) is str]
            self._last = place, self._choose(parts) if parts[-1:] == [place[-1]] else ""
        return self._last[1]

    def _choose(self, parts: list[str]) -> str | None:
        name = ".".join(parts)
        if self.pattern and not _matches(parts, self.pattern):
            self.passed_over = True
            self.notes.say("passing over the events of the table %.80r", name, logging.INFO)
            return None
        if self.has_wildcard:
            return name
        parts = name.split(".")  # as a pattern is split, even where a part has a dot in it
        if not _agree(parts, self.sole):
            # To skip a namesake's events would be to follow whichever table came first.
            error, own = Mismatch if parts[-1] == self.sole[-1] else ValueError, ".".join(self.sole)
            raise error(f"the event is of the table {name!r:.80}, not {own!r:.80}; {_CHOOSE}")
        self.sole = max(self.sole, parts, key=len)
        return name


class Owners:
    """Under a pattern that several tables may match, the table that each row came from.

    That is known of the rows that are held, and of those that are `waiting` for a label.
    """

    def __init__(
        self, mirror: Mirror, tables: Tables, waiting: Collection[Key], state: dict[str, Any]
    ) -> None:
        self.mirror, self.waiting = mirror, waiting
        self.table_of: dict[Key, str] = {}
        if tables.sole and mirror.handle.n_rows:  # until now, it followed that one alone
            self.table_of = dict.fromkeys(mirror.held_keys(), ".".join(tables.sole))
        self.table_of |= {key: ".".join(tables.sole) for key in waiting}
        saved = state.get("rows_by_table", {})
        self.table_of |= {key: name for name, keys in saved.items() for key in keys}

    def state(self) -> dict[str, Any]:
        if len(self.table_of) > self.mirror.handle.n_rows:
            self._forget_expired()
        rows: dict[str, list[Key]] = {}
        for key, table in self.table_of.items():
            if table:
                rows.setdefault(table, []).append(key)
        return {"rows_by_table": rows}

    def _is_known(self, key: Key) -> bool:
        return key in self.waiting or self.mirror.handle.holds(key)

    def _forget_expired(self) -> None:
        self.table_of = {key: name for key, name in self.table_of.items() if self._is_known(key)}

    def truncated(self, table: str) -> list[Key]:
        """Take out the keys of this table's rows, and of those waiting whose table is unknown."""
        handle = self.mirror.handle
        if sum(map(handle.holds, self.table_of)) < handle.n_rows:
            raise ValueError(
                f"the table {table!r:.80} was truncated, but some of the model's rows may be of "
                "other tables that --table matches; if it follows only this one, give its name"
            )
        keys = [key for key in self.table_of if self._may_own(table, key)]
        for key in keys:
            del self.table_of[key]
        return keys

    def _may_own(self, table: str, key: Key) -> bool:
        owner = self.table_of.get(key, table)
        return owner == table or not owner or table.endswith(f".{owner}")

    def confine(self, change: Change, table: str) -> Change | None:
        """The change without the removal of another table's row; None if nothing is left of it."""
        if change.gone is None or self._may_own(table, change.gone):
            return change
        return None if change.key is None else change._replace(gone=None)

    def rival(self, key: Key | None, table: str) -> str | None:
        """The other table that has a row with this key, if one has."""
        is_taken = key is not None and not self._may_own(table, key) and self._is_known(key)
        return self.table_of[key] if is_taken and key is not None else None

    def record(self, change: Change, table: str) -> None:
        """Take note of a change that has been applied."""
        if change.gone is not None:
            self.table_of.pop(change.gone, None)
        if change.key is not None:
            self.table_of.pop(change.key, None)
            if self._is_known(change.key):
                self.table_of[change.key] = table
