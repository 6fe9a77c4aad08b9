"""The checks that a batch passes before any of its rows is written."""

from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sapwood.store import class_weights, window
from sapwood.store.checks import limits
from sapwood.store.rows import Keys, RowStore
from sapwood.table.batch import Batch
from sapwood.table.cells import plain

NEEDS_TIME = "the window is a duration, so each new row needs a time"


class Learner(Protocol):
    """What the checks ask of a `KeyedLearner`."""

    @property
    def rows(self) -> RowStore: ...
    def check_batch(self, batch: Batch) -> None: ...
    def find(self, keys: Keys) -> NDArray[np.uint32]: ...
    def held_weight(self) -> float: ...


def already_held(key: Any) -> ValueError:
    return ValueError(f"the key {plain(key)!r} is already held; use upsert to replace its row")


def check(
    learner: Learner,
    batch: Batch,
    keys: Keys,
    times: window.Times | None,
    replaces: bool,
    trusted: int,
) -> None:
    """Raise if the batch is to be refused. No time up to `trusted` is taken for a mistake."""
    store = learner.rows
    lacks_times = store.settings.window_micros and times is None
    learner.check_batch(batch)
    if not replaces:
        keys.check_distinct(ValueError)
    if (len(store) and not replaces) or lacks_times:
        held = learner.find(keys) != 0
        if not replaces and held.any():
            raise already_held(keys.source[int(held.argmax())])
        if lacks_times and not held.all():
            raise ValueError(NEEDS_TIME)
    if store.settings.window_micros and times is not None:
        window.check_times(store, times, trusted, partial(learner.find, keys))
    class_weights.check_new_labels(store, batch)
    weights = class_weights.effective_weights(store, batch)
    if store.settings.max_rows is not None or store.settings.label_range is not None:
        named = keys.array().tolist() if replaces else None
        slots = learner.find(keys).tolist() if replaces else ()
        limits.check_rows(store, learner.held_weight(), batch.targets, weights, named, slots, times)


def adopt(store: RowStore, batch: Batch) -> None:
    """Add a checked batch's new columns, categories and labels to the schema."""
    batch.adopt()
    if batch.announced is not None and (labels := batch.schema.labels) is not None:
        store.declare([labels.find(label) for label in batch.announced.levels])
