"""What every source makes of its events."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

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


CLEAR = Change(None)


class Notes(set[tuple[str, str]]):
    """The notes that a run has logged, so that a million events do not repeat one."""

    def say(self, message: str, name: str, level: int = logging.WARNING) -> None:
        if (message, name) not in self and len(self) < MOST_NOTES:
            self.add((message, name))
            log.log(level, message, name)


@dataclass(frozen=True)
class Roles:
    """The columns that are not features. `key` is empty until a source has named it."""

    target: str
    key: tuple[str, ...] = ()
    time: str | None = None
    drop: tuple[str, ...] = ()

    @classmethod
    def settle(
        cls,
        metadata: dict[str, Any],
        target: str | None,
        key: str | Sequence[str] | None,
        time: str | None,
        drop: str | Sequence[str] | None,
    ) -> Self:
        """The roles saved with a model, completed by those given. Only `drop` may grow."""
        saved = metadata.get("columns", {})
        if not isinstance(saved, dict):
            raise ValueError('the model\'s metadata_["columns"] must be a dict')
        saved = {**saved, "key": saved.get("key") or metadata.get("key_columns")}

        def agreed(role: str, given: Any) -> tuple[str, ...]:
            old, new = _names(saved.get(role)), _names(given)
            if old and new and old != new:
                raise ValueError(f"the model's {role} is {listed(old)}, not {listed(new)}")
            return old or new

        targets, times = agreed("target", target), agreed("time", time)
        if len(targets) != 1:
            raise ValueError("name the one column to predict, with --target")
        dropped = tuple(dict.fromkeys(_names(saved.get("drop")) + _names(drop)))
        roles = cls(targets[0], agreed("key", key), times[0] if times else None, dropped)
        if roles.target in (*roles.key, roles.time, *roles.drop):
            raise ValueError(f"the target {roles.target!r} cannot be a key, a time or dropped")
        return roles

    def metadata(self) -> dict[str, Any]:
        """The other commands know keys of one column, and ignore the parts of a longer one."""
        columns = {"target": self.target, "key": self.key[0], "time": self.time}
        if len(self.key) == 1:
            return {"columns": {**columns, "drop": list(self.drop)}}
        drop = [name for name in dict.fromkeys(self.drop + self.key) if name != self.time]
        return {"columns": {**columns, "key": None, "drop": drop}, "key_columns": list(self.key)}

    def needed(self) -> list[str]:
        return [*self.key, self.target, *_names(self.time)]

    def features(self, names: Sequence[str]) -> list[str]:
        others = {*self.needed(), *self.drop}
        return [name for name in names if name not in others]

    def key_of(self, row: Row) -> Key | None:
        """None where a part is null or absent. What a model cannot take as a key becomes JSON."""
        if len(self.key) == 1:
            key = row.get(self.key[0])
            if key is None or type(key) is str or (type(key) is int and abs(key) < 2**63):
                return key
        parts = [row.get(name) for name in self.key]
        if None in parts or UNCHANGED in parts:
            return None
        if len(parts) == 1 and type(parts[0]) is float and parts[0].is_integer():
            return self.key_of({self.key[0]: int(parts[0])})
        return json.dumps(parts if len(parts) > 1 else parts[0], ensure_ascii=False)

    def change(self, row: Row, old_key: Key | None = None) -> Change:
        """The change that makes the model agree with this row, which is used up."""
        key = self.key_of(row)
        if key is None:
            raise ValueError(f"the row has no value for the key {listed(self.key)}")
        y = row.pop(self.target)
        time = None if self.time is None else row.pop(self.time, None)
        for name in self.key + self.drop:
            row.pop(name, None)
        return Change(None if old_key == key else old_key, key, row, y if y == y else None, time)


def _names(names: Any) -> tuple[str, ...]:
    found = () if names is None else (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in found):
        raise TypeError(f"a column's name must be a string, got {names!r:.60}")
    return found


def listed(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
