"""Warnings about calls that go through, but are likely mistakes."""

import sys
import warnings
from typing import Any

import numpy as np

from sapwood.store.contents import RowStore
from sapwood.store.keys import Keys


def warn(message: str) -> None:
    """Warn at the line of the user's program that made the call, however deep this is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("sapwood."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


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
