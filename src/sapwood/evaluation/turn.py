"""One batch of an evaluation: when each row is predicted and learned, and what the model said."""

from itertools import pairwise
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from sapwood.evaluation.rows import Examples
from sapwood.model.learner import Learner
from sapwood.store.checks import limits
from sapwood.store.class_weights import effective_weights
from sapwood.store.keyed import KeyedLearner
from sapwood.table.batch import Batch

Counts = NDArray[np.intp]


class Turn:
    """The rows to predict are the batch's last. Those to learn are its first `learned`.

    `examples` holds the rows as they came, and `batch` holds them encoded. `seen[i]` is the number
    of them that are learned before the i-th prediction. The model fills in `answers` (label codes
    or values, NaN for none), `proba` and `seconds`.
    """

    def __init__(self, examples: Examples, batch: Batch, arrived: Counts, with_proba: bool) -> None:
        """`arrived` is `seen`, followed by `learned`."""
        batch.adopt()
        self.examples, self.batch = examples, batch
        self.seen, self.learned = arrived[:-1], int(arrived[-1])
        asked = len(self.seen)
        self.first = len(batch) - asked
        self.codes = [] if batch.schema.labels is None else batch.schema.labels.codes()
        # Each label code's place among the sorted labels. The code -1 has the place after them.
        self.places = np.full(max(self.codes, default=0) + 2, len(self.codes))
        self.places[self.codes] = np.arange(len(self.codes))
        self.answers, self.seconds = np.full(asked, np.nan), np.zeros(asked)
        self.proba = np.zeros((asked, len(self.codes))) if with_proba else None

    def charge(self, place: int, since: float) -> None:
        """Add the time that has passed since `since` to that of the prediction at this place.

        A place before the first prediction or after the last stands for the nearest one.
        """
        if len(self.seconds):
            self.seconds[min(max(place, 0), len(self.seconds) - 1)] += perf_counter() - since


def play_in_runs(learner: Learner, turn: Turn, times: NDArray[np.int64] | None) -> None:
    """Steer a compiled learner from Python, since its own loop knows nothing of times.

    A run is a stretch of rows between which no label arrives. `times` are in microseconds, and are
    given only for a window that is a duration.
    """
    values, targets, weights = turn.batch.values, turn.batch.targets, turn.batch.weights

    def part(start: int, stop: int) -> Batch:
        return Batch(learner.schema, values[start:stop], targets[start:stop], weights[start:stop])

    def learn(start: int, stop: int) -> None:
        if times is None:
            learner.test_then_train(part(start, stop), stop - start, 0, False)
            return
        assert isinstance(learner, KeyedLearner)
        for row in (slice(at, at + 1) for at in range(start, stop)):
            key = learner.new_keys(1)
            learner.write(values[row], targets[row], weights[row], key, times[row], False)
            learner.expire(times[row.start])  # which settles, and keeps class weights balanced

    if times is not None:
        assert isinstance(learner, KeyedLearner)
        _check_limits(learner, part(0, turn.learned), times[: turn.learned])
    taken, starts = 0, np.flatnonzero(np.diff(turn.seen, prepend=-1)).tolist()
    for start, stop in pairwise([*starts, len(turn.seen)]):
        began = perf_counter()
        learn(taken, taken := int(turn.seen[start]))
        turn.charge(start - 1, began)
        run = part(turn.first + start, turn.first + stop)
        answers, proba, seconds = learner.test_then_train(run, 0, len(run), turn.proba is not None)
        turn.answers[start:stop] = answers
        turn.seconds[start:stop] += seconds
        if turn.proba is not None:
            turn.proba[start:stop] = proba
    began = perf_counter()
    learn(taken, turn.learned)
    turn.charge(len(turn.seen), began)
    if times is not None:
        learner.learn(part(0, 0))  # which warns of the rows that the window has lost meanwhile


def _check_limits(learner: KeyedLearner, batch: Batch, times: NDArray[np.int64]) -> None:
    """Refuse what `insert` would. The quick `write`, which learns these rows, checks nothing."""
    store, weights = learner.rows, effective_weights(learner.rows, batch)
    held = 0.0 if store.settings.max_rows is None else learner.held_weight()
    limits.check_rows(store, held, batch.targets, weights, times=times)
