"""Test-then-train for a window that is a duration. The compiled loop carries no times."""

from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from sapwood.store.keyed import KeyedLearner
from sapwood.table.batch import Batch, Floats


def timed_loop(
    core: KeyedLearner,
    batch: Batch,
    times: NDArray[np.int64],
    first: int,
    delay: int,
    with_proba: bool,
) -> tuple[Floats, Floats | None, Floats]:
    """As `Learner.test_then_train`, a row at a time. `times` are in microseconds."""
    batch.adopt()
    values, targets, weights = batch.values, batch.targets, batch.weights
    answers, seconds = np.full(len(batch), np.nan), np.zeros(len(batch))
    proba = np.zeros((len(batch) - first, len(core.schema.labels or ()) if with_proba else 0))
    for row in range(len(batch)):
        start = perf_counter()
        if row >= first and len(core.rows):
            answers[row] = core.predict(values[row : row + 1])[0]
            if with_proba:
                proba[row - first] = core.predict_proba(values[row : row + 1])[0]
        if row >= delay:
            due = slice(row - delay, row - delay + 1)
            core.write(values[due], targets[due], weights[due], core.new_keys(1), times[due], False)
            core.settle()
        seconds[row] = perf_counter() - start
    return answers[first:], proba if with_proba else None, seconds[first:]
