"""Warnings about calls that go through, but are likely mistakes."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from sapwood.store.contents import RowStore
from sapwood.store.keys import Keys
from sapwood.table.errors import warn

_DIGITS = re.compile(r"0|-?[1-9][0-9]{0,17}")  # an integer as Python writes it, well within 64 bits


def note_unused_index(store: RowStore, index: Any, keys: Keys) -> None:
    """Remember that rows got default keys, although their frame had an index that is like keys."""
    if index is None or not len(index):
        return
    if isinstance(index[0], str):
        store.unused_index = "text"
    elif isinstance(index[0], int | np.integer) and not index.hasnans:
        is_default = np.array_equal(labels := np.asarray(index), np.arange(len(index)))
        if not is_default and not np.array_equal(labels, keys.source):
            store.unused_index = "integer"


def warn_of_positions(store: RowStore, keys: Any) -> None:
    """Warn, once, where keys that are about to change rows may have been taken from that index."""
    if (
        store.unused_index
        and len(keys)
        and isinstance(keys[0], str) == (store.unused_index == "text")
    ):
        warn(
            "this model's keys are the rows' positions (0, 1, 2, ...), not the index of the frame "
            "that they came in; to use the index, pass keys=X.index to fit and insert"
        )
        store.unused_index = None


def warn_of_other_type(store: RowStore, keys: Keys, find: Callable[[Keys], Any]) -> None:
    """Warn where all the keys held are integers, and the text of one is given; or the reverse."""
    twins: list[int | str] = []
    if store.text_keys and store.text_keys == len(store):
        twins = [str(key) for key in keys.source if not isinstance(key, str)]
    elif not store.text_keys and isinstance(keys.source, list):
        twins = [int(key) for key in keys.source if isinstance(key, str) and _DIGITS.fullmatch(key)]
    if twins and (slots := find(Keys(twins))).any():
        held = twins[int(np.argmax(slots > 0))]
        given, kind = (int(held), "text") if isinstance(held, str) else (str(held), "integers")
        warn(f"the key {given!r} is not the key {held!r}, which is held: the keys here are {kind}")
