"""Notices a key that is not unique, and deletes that do not really carry the key.

Unless a table has REPLICA IDENTITY FULL, PostgreSQL sends only the primary key of a deleted row.
Debezium fills in the other columns: null if they may be, else their default, "" or 0. Such a filler
in the key would leave the deleted row in the model. Events do not say which columns are real, so
this goes by what would be impossible if the key were.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from sapwood.feeds.changes import Key, Notes, Row
from sapwood.feeds.debezium.events import KEY_ADVICE, Event
from sapwood.feeds.mirror import Mirror
from sapwood.table.roles import Roles
from sapwood.table.wording import listed

MAX_BIRTHS = 100_000  # keys; enough to show that a wrong column was chosen


class Repeat(NamedTuple):
    version: object  # the model's, which stays the same if the values do
    is_certain: bool  # whether other values must be those of another row


class Repeats:
    """Finds the events that must bring a new key: creates, and the rows of the first snapshot.

    That holds only if the model's rows all came from this very feed. One from elsewhere may be the
    same row at another time.

    So may one whose create is sent again, but only if the row has changed since. A new model has
    seen every change, and so can tell when a key has two rows for certain.
    """

    def __init__(self, mirror: Mirror, resumed: bool, state: dict[str, Any]) -> None:
        self.handle = mirror.handle
        self._in_first_snapshot = not self.handle.n_rows
        self._has_own_rows = not self.handle.n_rows or (resumed and bool(state.get("own_rows")))
        # For each key, whether its row was created or read; None after any other event about it.
        self._births: dict[Key | None, bool | None] = {}
        self._has_seen_all = not state and not self.handle.n_rows

    def state(self) -> dict[str, Any]:
        return {"own_rows": self._has_own_rows}

    def before(self, event: Event) -> Repeat | None:
        """Call it before each event is applied. Says if that replaces a row though it must not."""
        must_be_new = event.created and self._has_own_rows
        if self._in_first_snapshot:
            restarts = event.snapshot == "first" and self.handle.n_rows
            goes_on = event.snapshot not in ("", "incremental") and not restarts
            must_be_new |= goes_on
            self._in_first_snapshot = goes_on and event.snapshot != "last"
        key, birth = event.change.key, event.created if must_be_new else None
        repeat = None
        if must_be_new and key is not None and self.handle.holds(key):
            repeat = Repeat(self.handle.version, self._births.get(key) is birth)
        if self._has_seen_all and not (repeat and repeat.is_certain):
            self._note(event.change.gone, key, birth)
        return repeat

    def _note(self, gone: Key | None, key: Key | None, birth: bool | None) -> None:
        births = self._births
        births[key] = None if key in births else birth
        births[gone] = None
        if len(births) > MAX_BIRTHS or (gone is None and key is None):
            self._births, self._has_seen_all = {}, False


class KeyCheck:
    """`is_blank(column, value)` says whether a value may be a filler."""

    def __init__(
        self,
        mirror: Mirror,
        roles: Roles,
        is_blank: Callable[[str, Any], bool],
        state: dict[str, Any],
        notes: Notes,
    ) -> None:
        self.mirror, self.roles, self.is_blank, self.notes = mirror, roles, is_blank, notes
        self.proven = bool(state.get("deletes_have_key"))  # by one that found its row
        self.blank_in_rows = set(state.get("blank_key_parts", []))  # and so real values there
        self._missed: tuple[Key, Row] | None = None  # the last delete that found no row

    def state(self) -> dict[str, Any]:
        return {"deletes_have_key": self.proven, "blank_key_parts": sorted(self.blank_in_rows)}

    def check(self, event: Event) -> None:
        """Raise if the event removes a row by a key that is a filler."""
        gone = event.change.gone
        if event.blank_parts:
            self.blank_in_rows.update(event.blank_parts)
        if self._missed and self._missed[0] == event.change.key:
            self._missed = None
        if gone is None or not event.before:
            return
        blank = {name for name in self.roles.key if self.is_blank(name, event.before[name])}
        if (blank or not self.proven) and self._is_filler(gone, event.before, blank):
            shown = {name: event.before[name] for name in self.roles.key}
            raise ValueError(
                f'the key in "before", {shown!r:.80}, stands in for one that was not sent; '
                + KEY_ADVICE
            )

    def _is_filler(self, gone: Key, before: Row, blank: set[str]) -> bool:
        key, is_blank = self.roles.key, self.is_blank
        others = {n: value for n, value in before.items() if not (n in key or is_blank(n, value))}
        if held := self.mirror.held(gone, self.roles.target):
            self.proven |= not blank
            # Some columns were not sent, and one that was sent is another row's.
            partial = any(value and is_blank(n, before.get(n)) for n, value in held.items())
            differs = any(held.get(name) != value for name, value in others.items())
            return not self.proven and len(blank) == len(key) and partial and differs
        if not self.mirror.handle.n_rows or (len(blank) == len(key) and not others):
            return False  # no row can stay behind, or nothing but the key can name the row
        if not blank <= self.blank_in_rows:
            return True
        if self.proven or not others:
            return False
        # Without a schema a default looks like any value, until two different rows go under it.
        missed, self._missed = self._missed, (gone, others)
        if self.mirror.model.get_params().get("window") is None:
            self.notes.say(
                "a delete names a row that is not held. If it should be: %s",
                f"{listed(key)} may not have been sent; {KEY_ADVICE}",
            )
        return missed is not None and missed[0] == gone and missed[1] != others
