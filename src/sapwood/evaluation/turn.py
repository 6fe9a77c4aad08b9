"""One batch of an evaluation: when each row is predicted and learned, and what the model said."""

from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from sapwood.store.keyed import KeyedLearner
from sapwood.table.batch import Batch

Counts = NDArray[np.intp]


class Turn:
    """The rows to predict are the batch's last. Those to learn are its first `learned`.

    `seen[i]` is the number of the batch's rows that are learned before the i-th prediction. The
    model fills in `answers` (label codes or values, NaN for none), `proba` and `seconds`.
    """

    def __init__(self, batch: Batch, seen: Counts, learned: int, with_proba: bool) -> None:
        batch.adopt()
        self.batch, self.first, self.seen = batch, len(batch) - len(seen), seen
        self.learned = learned
        self.codes = [] if batch.schema.labels is None else batch.schema.labels.codes()
        # Each label code's place among the sorted labels. The code -1 has the place after them.
        self.places = np.full(max(self.codes, default=0) + 2, len(self.codes))
        self.places[self.codes] = np.arange(len(self.codes))
        self.answers, self.seconds = np.full(len(seen), np.nan), np.zeros(len(seen))
        self.proba = np.zeros((len(seen), len(self.codes))) if with_proba else None


def play_with_times(learner: KeyedLearner, turn: Turn, times: NDArray[np.int64]) -> None:
    """For a window that is a duration, since the compiled loop carries no times."""
    values, targets, weights = turn.batch.values, turn.batch.targets, turn.batch.weights
    taken = 0
    for place, seen in enumerate([*turn.seen, turn.learned]):
        start, row = perf_counter(), turn.first + place
        for due in (slice(at, at + 1) for at in range(taken, seen)):
            key = learner.new_keys(1)
            learner.write(values[due], targets[due], weights[due], key, times[due], False)
            learner.settle()
        if row < len(values) and len(learner.rows):
            turn.answers[place] = learner.predict(values[row : row + 1])[0]
            if turn.proba is not None:
                turn.proba[place] = learner.predict_proba(values[row : row + 1])[0]
        turn.seconds[min(place, len(turn.seen) - 1) :][:1] += perf_counter() - start
        taken = seen
