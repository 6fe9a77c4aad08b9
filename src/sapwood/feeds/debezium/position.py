"""Erases rows from the position in a file of events, which a model keeps in its metadata."""

from collections.abc import Iterable
from typing import Any

from sapwood.feeds.changes import Key
from sapwood.feeds.mirror import saved_feed
from sapwood.feeds.scores.live import erase_scores
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle


def erase_keys(model: KeyedModel[Any], keys: Iterable[Key]) -> list[Key]:
    """Gives those of the keys that it had, as of rows that wait for a label. 7 and "7" are one."""
    position, erased = saved_feed(model.metadata_), {str(key): key for key in keys}
    found = [erased[str(key)] for key, _ in position.get("waiting", ()) if str(key) in erased]
    position.pop("deleted", None)  # an earlier release kept the text of the row deleted last
    for name in position.keys() & {"waiting", "doubts"}:
        position[name] = [entry for entry in position[name] if str(entry[0]) not in erased]
    for held in position.get("rows_by_table", {}).values():
        held[:] = [key for key in held if str(key) not in erased]
    if position.get("scores"):
        found += erase_scores(KeyedHandle(model), position["scores"], erased.values())
    return list(dict.fromkeys(found))
