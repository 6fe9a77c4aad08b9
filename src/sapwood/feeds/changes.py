"""What every source makes of its events."""

import enum
import json
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from sapwood.table.roles import Roles
from sapwood.table.wording import listed

log = logging.getLogger("sapwood.feeds")
MOST_NOTES = 100

Key = int | str
Row = dict[str, Any]

# Stands for a large value that an update left alone, and so did not send. It survives pickling.
UNCHANGED = ...


class Change(NamedTuple):
    """Remove the row `gone`, if any; then hold the row `key`, if any. With neither, remove all."""

    gone: Key | None
    key: Key | None = None
    x: Row | None = None
    y: Any = None
    time: Any = None
    weight: Any = 1.0


CLEAR = Change(None)


class Sight(enum.Enum):
    """What a source knows of the row in a change, which decides whether it may be scored."""

    NEW = "it was just inserted"
    UPDATED = "it was there before"
    READ = "a snapshot found it, so its label may be old"
    MOVED = "it is the row deleted last, under another key"
    REPLAYED = "the event may have been applied before"


class Notes(set[tuple[str, str]]):
    """The notes that a run has logged, so that a million events do not repeat one."""

    def say(self, message: str, name: str, level: int = logging.WARNING) -> None:
        if (message, name) not in self and len(self) < MOST_NOTES:
            self.add((message, name))
            log.log(level, message, name)


def key_of(row: Row, names: Sequence[str]) -> Key | None:
    """None where a part is null or absent. What a model cannot take as a key becomes JSON."""
    if len(names) == 1:
        key = row.get(names[0])
        if type(key) is float and key.is_integer():
            key = int(key)
        if key is None or type(key) is str or (type(key) is int and abs(key) < 2**63):
            return key
        return None if key is UNCHANGED else json.dumps(key, ensure_ascii=False)
    parts = [row.get(name) for name in names]
    return None if None in parts or UNCHANGED in parts else json.dumps(parts, ensure_ascii=False)


def change_to(row: Row, roles: Roles, old_key: Key | None = None) -> Change:
    """The change that makes the model agree with this row, which is used up."""
    key = key_of(row, roles.key)
    if key is None:
        raise ValueError(f"the row has no value for the key {listed(roles.key)}")
    y = row.pop(roles.target)
    time = None if roles.time is None else row.pop(roles.time, None)
    weight = 1.0 if roles.weight is None else row.pop(roles.weight)
    for name in roles.key + roles.drop:
        row.pop(name, None)
    gone = None if old_key == key else old_key
    return Change(gone, key, row, y if y == y else None, time, weight)
