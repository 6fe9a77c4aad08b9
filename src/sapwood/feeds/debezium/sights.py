"""Tells a new row from one that the model may have learned before, which must not be scored."""

import time
from typing import Any

from sapwood.feeds.changes import UNCHANGED, Row, Sight
from sapwood.feeds.debezium.events import Event
from sapwood.feeds.mirror import Mirror
from sapwood.table.roles import Roles

_NEW, _UPDATED = Sight.NEW, Sight.UPDATED  # an enum's members are slow to look up


class Sights:
    """A change of key comes as a delete and a create from one place in the database's log.

    An event that comes again finds its row held, except after it has left a window. There, an event
    is taken for a replay if it is older than one that came before it.
    """

    def __init__(self, mirror: Mirror, roles: Roles, state: dict[str, Any]) -> None:
        self.mirror, self.target = mirror, roles.target
        self._latest: float = state.get("latest_commit", 0)  # in milliseconds
        self._source: Row | None = None  # of the last event
        self._is_certain = False  # whether that was a delete with a position of its own in the log
        self._deleted: Row = {}  # its row, where only the values can tell

    def state(self) -> dict[str, Any]:
        return {"latest_commit": self._latest} if self._latest else {}

    def of(self, event: Event, following: Event | None) -> Sight:
        """Call it before each event is applied. `following` is the next, if that has been read."""
        has_moved = False
        if self._is_certain or self._deleted:
            has_moved = event.created and event.source == self._source and self._repeats(event)
            self._is_certain, self._deleted = False, {}
        if event.change.key is None and (following is None or following.created):
            self._note_delete(event, following)
        self._source = source = event.source
        self.mirror.scores.ledger.enter(source.get("txId") if source else None)
        if event.snapshot:
            return Sight.READ
        if self.mirror.has_window and (when := event.milliseconds) is not None:
            if when < self._latest:
                return Sight.REPLAYED
            self._latest = when if when <= 1000 * time.time() else self._latest
        return Sight.MOVED if has_moved else _NEW if event.created else _UPDATED

    def _note_delete(self, event: Event, following: Event | None) -> None:
        if following is None or following.source == event.source:
            lsn, last = (each and each.get("lsn") for each in (event.source, self._source))
            self._is_certain = bool(lsn and last and lsn != last)
            if not self._is_certain:
                self._deleted = self.mirror.held(event.change.gone, self.target)

    def _repeats(self, event: Event) -> bool:
        """Whether the event brings the values that were noted of the row just deleted."""
        row = {**(event.change.x or {}), self.target: event.change.y}
        return all(row.get(name) in (value, UNCHANGED) for name, value in self._deleted.items())
