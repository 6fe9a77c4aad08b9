"""Finds the large values that an update leaves out because they did not change."""

from collections import OrderedDict
from typing import Any

from sapwood.feeds.changes import UNCHANGED, Change, Key, Roles, Row, log
from sapwood.feeds.mirror import Mirror

MAX_WAITING = 100_000
LARGE = 128  # characters


class Unsent:
    """The model has those of its own rows. This keeps the text of the rows that wait for a label,
    and of the row deleted last, since a change of key comes as a delete and a create."""

    def __init__(self, mirror: Mirror, roles: Roles, state: dict[str, Any]) -> None:
        self.mirror, self.roles = mirror, roles
        self.waiting: OrderedDict[Key, Row] = OrderedDict(map(tuple, state.get("waiting", [])))
        self.deleted: Row = state.get("deleted", {})
        self._lost: set[str] = set()

    def state(self) -> dict[str, Any]:
        # A deleted row should not linger in the file, beyond what its create may leave out.
        deleted = {name: text for name, text in self.deleted.items() if len(text) >= LARGE}
        return {"waiting": list(map(list, self.waiting.items())), "deleted": deleted}

    def stored(self, key: Key | None) -> Row:
        if held := self.mirror.held(key):
            return {**held[0], self.roles.target: held[1]}
        return {} if key is None else self.waiting.get(key, {})

    def complete(self, row: Row, before: Row | None, created: bool) -> None:
        """Replace each `UNCHANGED` in the row."""
        roles, before = self.roles, before or {}
        # The new key comes before the old: in a replay, the row has moved already.
        places = [self.stored(roles.key_of(row)), self.stored(roles.key_of(before))]
        if created:
            places.append(self.deleted)
        for name in [name for name, value in row.items() if value is UNCHANGED]:
            # Where only the key is sent, "before" has empty defaults in the other columns.
            found = (before.get(name) or None, *(place.get(name) for place in places))
            row[name] = next((v for v in found if v is not None and v is not UNCHANGED), None)
            if row[name] is None and name not in self._lost:
                self._lost.add(name)
                log.warning(
                    "column %r was left out of an update to a row that is not held, so it counts "
                    "as missing there; REPLICA IDENTITY FULL on the table prevents that",
                    name,
                )

    def apply(self, change: Change) -> None:
        """Apply a change to the model, and keep what a later one may leave out."""
        gone, key, x, y, _ = change
        deleted = self.stored(gone) if key is None else {}
        self.mirror.apply(change)
        self.deleted = deleted and _texts(deleted)
        if key is None and gone is None:
            self.waiting.clear()
        if self.waiting:
            for name in (gone, key):
                if name is not None:
                    self.waiting.pop(name, None)
        if y is None and key is not None and x and (texts := _texts(x)):
            self.waiting[key] = texts
            if len(self.waiting) > MAX_WAITING:
                self.waiting.popitem(last=False)


def _texts(row: Row) -> Row:
    return {name: value for name, value in row.items() if type(value) is str}
