"""Finds the large values that an update leaves out because they did not change."""

import io
import json
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from sapwood.feeds.changes import UNCHANGED, Change, Key, Row, Sight
from sapwood.feeds.debezium.events import Event
from sapwood.feeds.mirror import Mirror
from sapwood.table.roles import Roles

MAX_WAITING = 100_000


class Unsent:
    """The model has those of its own rows. This keeps the text of the rows that wait for a label,
    and of the row deleted last, since a change of key comes as a delete and a create.
    That row is never saved."""

    def __init__(self, mirror: Mirror, roles: Roles, state: dict[str, Any]) -> None:
        self.mirror, self.roles = mirror, roles
        self.waiting: OrderedDict[Key, Row] = OrderedDict(saved_texts(state))
        self.deleted: Row = state.get("deleted", {})  # an earlier release did save it

    def state(self) -> dict[str, Any]:
        return {"waiting": pack_texts(self.waiting.items())}

    def stored(self, key: Key | None) -> Row:
        if key is None:
            return {}
        return self.mirror.held(key, self.roles.target) or self.waiting.get(key, {})

    def complete(self, event: Event) -> Change:
        """The event's change, with each `UNCHANGED` replaced if its value is known."""
        change = event.change
        # The new key comes before the old: in a replay, the row has moved already.
        places = [self.stored(change.key), self.stored(change.gone)]
        if event.created:
            places.append(self.deleted)

        def known(name: str, value: Any) -> Any:
            if value is not UNCHANGED:
                return value
            for place in places:
                if place.get(name) is not None:
                    return place[name]
            return UNCHANGED

        return change._replace(
            x={name: known(name, value) for name, value in (change.x or {}).items()},
            y=known(self.roles.target, change.y),
            time=None if change.time is UNCHANGED else change.time,
        )

    def recall(self, earlier: Iterable[Event], names: list[str]) -> None:
        """Find these values of the row deleted last again, in the events that led to the model."""
        rows: dict[Key | None, Row] = {}
        for event in earlier:
            gone, key, x, *_ = event.change
            moved = self.deleted if event.created else rows.pop(gone, {})
            self.deleted = moved if key is None else {}
            if x is not None:
                sent = {name: x.get(name) for name in names if x.get(name) is not UNCHANGED}
                rows[key] = moved | rows.get(key, {}) | sent

    def remove(self, keys: list[Key]) -> None:
        """Apply one event that deletes many rows."""
        self.mirror.remove(keys)
        self.deleted = {}
        for key in keys:
            self.waiting.pop(key, None)

    def apply(self, change: Change, sight: Sight, may_move: bool) -> None:
        """Apply a change to the model, and keep what a later one may leave out."""
        gone, key, x, y, _, _ = change
        deleted = self.stored(gone) if key is None and may_move else {}
        self.mirror.apply(change, sight)
        self.deleted = deleted and _texts(deleted)
        if key is None and gone is None:
            self.waiting.clear()
        if self.waiting:
            for name in (gone, key):
                if name is not None:
                    self.waiting.pop(name, None)
        if y is None and key is not None and x and (texts := _texts(x)):
            self.waiting[key] = _shared(*texts.items())
            if len(self.waiting) > MAX_WAITING:
                self.waiting.popitem(last=False)


def lacking(change: Change, target: str) -> list[str]:
    """The columns whose values are not known."""
    row = {**(change.x or {}), target: change.y}
    return [name for name, value in row.items() if value is UNCHANGED]


def pack_texts(rows: Iterable[tuple[Key, Row]]) -> Any:
    """Lines of JSON in an array, which a file takes and gives without a copy of every object."""
    lines = bytearray()
    for row in rows:
        lines += f"{json.dumps(row)}\n".encode()
    return np.frombuffer(lines, np.uint8) if lines else []


def saved_texts(state: dict[str, Any]) -> Iterator[tuple[Key, Row]]:
    saved = state.get("waiting", [])  # an earlier release saved a list
    for key, texts in saved if isinstance(saved, list) else map(json.loads, io.BytesIO(saved)):
        yield key, _shared(*texts.items())


@lru_cache(maxsize=4096)
def _shared(*texts: tuple[str, str]) -> Row:
    """Most text is a few categories, so many rows can have one dict. It must not be changed."""
    return dict(texts)


def _texts(row: Row) -> Row:
    return {name: value for name, value in row.items() if type(value) is str}
