"""Which column plays which part. A model keeps this in `metadata_["columns"]`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sapwood.table.wording import listed

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Roles:
    """The columns that are not features. `target` and `key` are empty until they are named."""

    target: str = ""
    key: tuple[str, ...] = ()
    time: str | None = None
    drop: tuple[str, ...] = ()
    weight: str | None = None

    @classmethod
    def named(
        cls,
        target: str | None = None,
        key: Names = None,
        time: str | None = None,
        drop: Names = None,
        weight: str | None = None,
    ) -> Self:
        """From a caller's arguments, where `key` and `drop` are one name or several."""
        _names([name for name in (target, time, weight) if name is not None])
        return cls(target or "", _names(key), time, _names(drop), weight)

    @classmethod
    def saved(cls, metadata: Mapping[str, Any]) -> Self:
        """The roles that a model remembers, which may be none."""
        try:
            saved = metadata.get("columns", {})
            key = saved.get("key") or metadata.get("key_columns")
            target, time, drop, weight = map(saved.get, ("target", "time", "drop", "weight"))
            return cls.named(target, key, time, drop, weight)
        except (AttributeError, TypeError):
            raise ValueError(
                'the model\'s metadata_["columns"] must be a dict with names for "target", "key" '
                'and "time", and a list of names for "drop"'
            ) from None

    def metadata(self) -> dict[str, Any]:
        """The entries for `metadata_`. The parts of a longer key are also listed as dropped."""
        columns = {"target": self.target or None, "key": self.key_column, "time": self.time}
        columns |= {"weight": self.weight} if self.weight else {}
        if len(self.key) < 2:
            return {"columns": {**columns, "drop": list(self.drop)}}
        drop = [name for name in dict.fromkeys(self.drop + self.key) if name != self.time]
        return {"columns": {**columns, "drop": drop}, "key_columns": list(self.key)}

    def over(self, other: "Roles") -> "Roles":
        """These roles, and the other's where these are silent.

        A column that has a role is never dropped, even if the other drops it.
        """
        target, key = self.target or other.target, self.key or other.key
        time, weight = self.time or other.time, self.weight or other.weight
        drop = [n for n in other.drop + self.drop if n not in (target, *key, time, weight)]
        return Roles(target, key, time, tuple(dict.fromkeys(drop)), weight)

    def agreed_with(self, saved: "Roles") -> "Roles":
        """As `over`, but refuse roles that contradict the saved ones. Only `drop` may grow."""
        for role in ("target", "key", "time", "weight"):
            old, new = (_names(getattr(roles, role) or None) for roles in (saved, self))
            if old and new and old != new:
                raise ValueError(f"the model's {role} is {listed(old)}, not {listed(new)}")
        roles = self.over(saved)
        if not roles.target:
            raise ValueError("name the one column to predict, with --target")
        if roles.target in (*roles.key, roles.time, *self.drop, *saved.drop):
            raise ValueError(f"the target {roles.target!r} cannot be a key, a time or dropped")
        return roles

    def respelt(self, spelt: Mapping[str, str]) -> "Roles":
        """These roles, with each name that `spelt` lists replaced."""
        key, drop = (
            tuple(spelt.get(name, name) for name in part) for part in (self.key, self.drop)
        )
        time, weight = (name and spelt.get(name, name) for name in (self.time, self.weight))
        return Roles(spelt.get(self.target, self.target), key, time, drop, weight)

    @property
    def key_column(self) -> str | None:
        """The key's name, if the key is one column."""
        return self.key[0] if len(self.key) == 1 else None

    def parts(self) -> dict[str, str]:
        """Each role that one column plays, and that column."""
        names = self.target, self.key_column, self.time, self.weight
        return {r: n for r, n in zip(("target", "key", "time", "weight"), names, strict=True) if n}

    def needed(self) -> list[str]:
        """The columns that a row to learn must have besides its features, the key's first."""
        return [*self.key, *filter(None, (self.target, self.time, self.weight))]

    def features(self, names: Iterable[str]) -> list[str]:
        """Those of the names that have no role and are not dropped."""
        others = {*self.needed(), *self.drop}
        return [name for name in names if name not in others]


def _names(names: Names) -> tuple[str, ...]:
    found = () if names is None else (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in found):
        raise TypeError(f"a column's name must be a string, got {names!r:.60}")
    return found
