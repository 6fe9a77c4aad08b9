"""Rows in which the model differs from the table, unless a later event puts that right.

Events may be sent again, and those of two topics may cross. So what looks like two rows with one
key, or like a value that is lost, is only a fault if it is still so when all has been read.
"""

import time
from typing import Any, NamedTuple

from sapwood.feeds.changes import CLEAR, Key
from sapwood.feeds.debezium.events import Event
from sapwood.feeds.debezium.tables import Mismatch
from sapwood.feeds.mirror import SKIP_HINT, Mirror

PATIENCE = 10.0  # seconds, for a feed that has not ended


class Doubt(NamedTuple):
    table: str  # an event of this table about the row settles it
    cause: str
    since: float


class Doubts:
    def __init__(self, mirror: Mirror, state: dict[str, Any]) -> None:
        self.mirror, now = mirror, time.monotonic()
        saved = state.get("doubts", ())
        self.open = {key: Doubt(table, cause, now) for key, table, cause in saved}

    def state(self) -> dict[str, Any]:
        return {"doubts": [[key, each.table, each.cause] for key, each in self.open.items()]}

    def add(self, key: Key, table: str, cause: str) -> None:
        self.open[key] = Doubt(table, cause, time.monotonic())

    def settle(self, event: Event) -> None:
        """Call it before the event is applied."""
        change = event.change
        if change == CLEAR:
            keys: list[Any] = list(self.open)
        elif event.created or event.snapshot:  # a third row with the key settles nothing
            keys = (
                [] if change.key is None or self.mirror.handle.holds(change.key) else [change.key]
            )
        else:
            keys = [change.gone, change.key]
        for key in keys:
            if key in self.open and self.open[key].table == event.table:
                del self.open[key]

    def judge(self, place: str, has_ended: bool) -> None:
        """Call it when there is nothing left to read."""
        for key, doubt in list(self.open.items()):
            if has_ended or time.monotonic() > doubt.since + PATIENCE:
                self.confirm(place, key)

    def confirm(self, place: str, key: Key) -> None:
        """Stop at a doubt that no event will settle, or count it."""
        where, cause = f"{place}, the row with key {key!r:.60}", self.open[key].cause
        if not self.mirror.skips:
            raise Mismatch(f"{where}: {cause}{SKIP_HINT}")
        self.mirror.refuse(where, cause)
        del self.open[key]
