"""Tells a gap in a history from one wrong time, which would empty a window.

A single call to `learn_one` cannot, and refuses both. An evaluation can look ahead, so it judges as
a `fit` on the whole history would, wherever the batches are cut.
"""

from collections.abc import Sequence

import numpy as np

from sapwood.evaluation.rows import Examples
from sapwood.store.checks.inputs import NO_TIME, read_times
from sapwood.store.rows import RowStore
from sapwood.store.window import Times, WindowJumpError, check_times
from sapwood.table.errors import rows_from


def times_of(store: RowStore, examples: Examples) -> Times:
    times = read_times(examples.times, len(examples), store)
    if times is None:
        raise ValueError("the model's window is a duration, so the rows need times")
    return times


def are_believable(
    store: RowStore, waiting: Sequence[Examples], new: Examples, is_last: bool
) -> bool:
    """False where only later rows can tell. Raises for a wrong time among the new rows.

    `waiting` are the rows before them that have yet to reach the store.
    """
    times = np.concatenate([times_of(store, part) for part in (*waiting, new)])
    try:
        _check(store, times, NO_TIME)
        return True
    except WindowJumpError:
        times = np.concatenate([store.read()[-1], times])
    try:
        with rows_from(len(new) - len(times)):
            empty = RowStore(store.schema, store.settings)
            _check(empty, times, store.read_window()[1])
    except WindowJumpError as error:
        following = len(new) - (error.row or 0)
        if is_last or 2 * following > len(times):
            raise
        return False
    return True


def _check(store: RowStore, times: Times, trusted: int) -> None:
    check_times(store, times, trusted, lambda: np.zeros_like(times))  # no key is held
