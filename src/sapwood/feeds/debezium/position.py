"""Erases rows from the position in a file of events, which a model keeps in its metadata."""

from collections.abc import Iterable
from typing import Any

from sapwood.feeds.changes import Key
from sapwood.feeds.mirror import saved_position


def erase_keys(metadata: dict[str, Any], keys: Iterable[Key]) -> list[Key]:
    """Gives those of the keys whose rows were waiting for a label. 7 and "7" are one key here."""
    position, erased = saved_position(metadata), {str(key): key for key in keys}
    found = [erased[str(key)] for key, _ in position.get("waiting", ()) if str(key) in erased]
    position.pop("deleted", None)  # an earlier release kept the text of the row deleted last
    for name in position.keys() & {"waiting", "doubts"}:
        position[name] = [entry for entry in position[name] if str(entry[0]) not in erased]
    for held in position.get("rows_by_table", {}).values():
        held[:] = [key for key in held if str(key) not in erased]
    return found
