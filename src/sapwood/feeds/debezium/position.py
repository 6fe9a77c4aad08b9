"""Erases rows from the position in a file of events, which a model keeps in its metadata."""

from collections.abc import Iterable
from typing import Any

from sapwood.feeds.changes import Key
from sapwood.feeds.debezium.unsent import pack_texts, saved_texts
from sapwood.feeds.mirror import saved_feed
from sapwood.feeds.scores.live import erase_scores
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle


def erase_keys(model: KeyedModel[Any], keys: Iterable[Key]) -> list[Key]:
    """Gives those of the keys that it had, as of rows that wait for a label. 7 and "7" are one."""
    position, erased = saved_feed(model.metadata_), {str(key): key for key in keys}
    texts = list(saved_texts(position))
    found = [erased[str(key)] for key, _ in texts if str(key) in erased]
    if found:
        position["waiting"] = pack_texts(row for row in texts if str(row[0]) not in erased)
    position.pop("deleted", None)  # an earlier release kept the text of the row deleted last
    if "doubts" in position:
        position["doubts"] = [entry for entry in position["doubts"] if str(entry[0]) not in erased]
    for held in position.get("rows_by_table", {}).values():
        held[:] = [key for key in held if str(key) not in erased]
    if position.get("scores"):
        found += erase_scores(KeyedHandle(model), position["scores"], erased.values())
    return list(dict.fromkeys(found))
