"""How much a shard's answer counts: the total weight of its rows, as its learner sees them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.keyed import KeyedLearner
from sapwood.store.rows import Keys

_ROWS_AT_ONCE = 1 << 14  # reading a row's weight also copies its values
_LEAST_TRUSTED = 1e-3  # of the largest total so far; below that, rounding errors could show


class Vote:
    """Adding up all the weights takes long, so the total follows the updates."""

    def __init__(self) -> None:
        self._total: float | None = None
        self._largest, self._factors = 0.0, dict[Any, float]()

    def weight(self, learner: KeyedLearner) -> float:
        if self._total is None or self._factors != learner.rows.class_weights:
            self._total = self._largest = _weigh(learner, learner.rows.slots())
            self._factors = dict(learner.rows.class_weights)
        return self._total

    @contextmanager
    def following(self, learner: KeyedLearner, keys: Keys) -> Iterator[None]:
        """For a block that changes only the rows with these keys."""

        def weigh_own() -> float:
            slots = np.unique(learner.find(keys))
            return _weigh(learner, slots[slots > 0])

        total, self._total = self._total, None
        if total is None:
            yield
            return
        total -= weigh_own()
        yield
        total += weigh_own()
        self._largest = max(self._largest, total)
        if total > _LEAST_TRUSTED * self._largest and self._factors == learner.rows.class_weights:
            self._total = total


def _weigh(learner: KeyedLearner, slots: NDArray[np.uint32]) -> float:
    starts = range(0, len(slots), _ROWS_AT_ONCE)
    return math.fsum(learner.rows.read(slots[at : at + _ROWS_AT_ONCE])[3].sum() for at in starts)
