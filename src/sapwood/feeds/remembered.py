"""Makes a feed's values agree with those that its model was fitted on."""

from contextlib import suppress
from typing import Any

from sapwood.feeds.changes import UNCHANGED, Change, Key
from sapwood.feeds.mirror import Mirror
from sapwood.table.cells import Kind
from sapwood.table.converters import Converters
from sapwood.table.errors import InColumn, located
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles

_WIDEST_KEY = 20  # digits


def without_markers(change: Change, expected: Expected) -> Change:
    """The words and numbers that `--missing` named are missing in a feed, too."""
    if not expected.conventions.missing or change.x is None:
        return change
    x = {name: None if expected.is_missing(value) else value for name, value in change.x.items()}
    return change._replace(x=x, y=None if expected.is_missing(change.y) else change.y)


class Spellings:
    """Events add to a model's rows, so their keys and codes must be spelt as the model's are."""

    def __init__(self, mirror: Mirror, roles: Roles, position: dict[str, Any]) -> None:
        self.handle, self.roles, metadata = mirror.handle, roles, mirror.model.metadata_
        self.expected = mirror.expected(roles)
        # These are settled before the first event, since later the feed's own values are held too.
        was_fitted = self.handle.schema is not None
        self.from_files = bool(position.get("from_files") if position else was_fitted)
        names = [*(self.expected.features or ()), roles.target] if self.from_files else []
        self.categories = {name for name in names if self.expected.kind(name) == Kind.CATEGORY}
        self.converters = Converters(self.expected, learns=True)
        self.key_type: str | None = position.get("key_type")
        if not position and (held := self.handle.key_type):
            may_be_positions = held is int and not Roles.saved(metadata).key
            self.key_type = None if may_be_positions else held.__name__
        self.are_needed = bool(
            self.key_type or self.categories or self.expected.conventions.missing
        )

    def state(self) -> dict[str, Any]:
        return {"key_type": self.key_type, "from_files": self.from_files}

    def adapt(self, change: Change) -> Change:
        if self.key_type:
            change = change._replace(gone=self._key(change.gone), key=self._key(change.key))
        change = without_markers(change, self.expected)
        if self.categories and change.x is not None:
            x = {name: self._code(name, value) for name, value in change.x.items()}
            change = change._replace(x=x, y=self._code(self.roles.target, change.y))
        return change

    def _code(self, name: str, value: Any) -> Any:
        if name not in self.categories or value is UNCHANGED:
            return value
        try:
            return self.converters[name](value)
        except ValueError as error:
            raise located(error, InColumn(name)) from None

    def _key(self, key: Key | None) -> Key | None:
        if self.key_type == "int" and isinstance(key, str) and len(key) < _WIDEST_KEY - 1:
            with suppress(ValueError):
                return int(key) if str(int(key)) == key else key
        if self.key_type == "str" and isinstance(key, int):
            padded = map(str(key).zfill, range(len(str(key)), _WIDEST_KEY + 1))
            held = list(filter(self.handle.holds, padded))
            if len(held) > 1:
                raise ValueError(f"the key {key} may be the model's {held[0]!r} or {held[1]!r}")
            return held[0] if held else str(key)
        return key
