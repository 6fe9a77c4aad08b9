"""Predictions that do not wait for a long call in another thread.

The holder of a learner's lock can leave a stand-in on it. While the holder only reads, the stand-in
lets other threads take turns at the live learner. Before a long write it is given a frozen copy,
from which they answer until the lock is released.
"""

import threading
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import Any

from sapwood.kernels.lock import Lock
from sapwood.model.answering import freeze_learner
from sapwood.model.learner import Learner

_FEWEST_ROWS = 100
_FEWEST_TREE_UPDATES = 2000  # these take a few milliseconds, which a reader can wait
_NODES_PER_UPDATE = 16  # freezing this many nodes takes less time than one update of a tree


class StandIn:
    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.frozen: Learner | None = None
        self.lends = True  # whether readers may still use the live learner
        self.turn = Lock()  # held by the one who does

    def answer_one(self, x: Any, with_proba: bool) -> Any:
        if self.frozen is not None:
            return self.frozen.answer_one(x, with_proba)
        with reading(self.learner) as learner:
            return learner.answer_one(x, with_proba)


@contextmanager
def reading(learner: Learner) -> Iterator[Learner]:
    """A settled learner to predict with: this one, or its state before a write under way."""
    lock = learner.lock
    while (stand_in := lock.take_to_read()) is not None:
        if stand_in.frozen is not None:
            yield stand_in.frozen
            return
        with stand_in.turn:
            if stand_in.lends:
                yield stand_in.learner
                return
    try:
        learner.settle()
        yield learner
    finally:
        lock.give_back()


@contextmanager
def lending(learner: Learner) -> Iterator[StandIn | None]:
    """Let other threads predict during a block that holds the lock but changes nothing."""
    lock = learner.lock
    # Inside an outer block, the learner may be halfway through a transaction.
    if lock.times_held() != 1 or lock.stand_in is not None or threading.active_count() == 1:
        yield None
        return
    stand_in = StandIn(learner)
    try:
        lock.stand_in = stand_in
        yield stand_in
    finally:
        if stand_in.frozen is None:
            lock.stand_in = None
        stand_in.lends = False
        stand_in.turn.wait_until_free()


def before_writing(learner: Learner, rows: int) -> None:
    """Call this with the lock held, before changing about this many rows.

    If that is many, other threads predict from the present state until the lock is released.
    """
    if rows < max(_FEWEST_ROWS, learner.worth_freezing):  # judged by its size when last frozen
        return
    with lending(learner) as stand_in:
        if stand_in is not None:
            stand_in.frozen = freeze_learner(learner)
            flat = stand_in.frozen.flatten()
            updates = (len(flat.nodes) + len(flat.numbers) / 8) / _NODES_PER_UPDATE
            learner.worth_freezing = max(updates, _FEWEST_TREE_UPDATES) / len(flat.roots)


def guess_rows(X: Any) -> int:
    """About how many rows a table has, without reading it."""
    if isinstance(X, Mapping):
        X = next(iter(X.values()), ())
    if shape := getattr(X, "shape", None):
        return shape[0] if type(shape[0]) is int else 0
    return len(X) if isinstance(X, Sized) and shape is None else 0
