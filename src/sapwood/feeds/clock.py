"""Tells a mistaken time from a real gap, when a row would empty much of a window of time.

The model refuses such a row. A feed knows more: when the row was written, and which rows came with
it. So a follower goes on by itself after a quiet weekend, but stops at a mistyped year.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sapwood.store import window
from sapwood.store.checks.inputs import NO_TIME
from sapwood.store.rows import RowStore
from sapwood.table.cells import to_microseconds

FEWEST_WITNESSES = 20
ZONES = 14 * 3600 * 10**6  # a time without a zone can be this far from the same moment in UTC


class Jump(NamedTuple):
    start: int  # this time and all later ones are mistakes, in microseconds
    cause: str


def micros_of(when: Any) -> int | None:
    """None for what is no time. The model has its own words for that."""
    with suppress(TypeError, ValueError):
        return None if when is None else to_microseconds(when)
    return None


def find_jump(
    store: RowStore,
    times: Sequence[int],
    written: float | None = None,
    witnesses: Sequence[int] | None = None,
    trusted: int | None = None,
) -> Jump | None:
    """The first of these times that nothing bears out, and that would expire too many rows.

    `written` is when they were committed, in seconds. `witnesses` are the times of the rows around
    them, and by default the same. No time up to `trusted` is a mistake.
    """
    left, now, jump = np.array(times, dtype=np.int64), time.time_ns() // 1000, None
    around = np.sort(left if witnesses is None else np.array(witnesses, dtype=np.int64))
    believed = [NO_TIME if trusted is None else trusted]
    if len(around) >= FEWEST_WITNESSES and (middle := int(around[len(around) // 2])) <= now + ZONES:
        believed.append(middle)
    for moment in [now] if written is None else [now, int(written * 10**6)]:
        earliest = moment - store.settings.window_micros - ZONES
        believed.append(
            int(left[(left >= earliest) & (left <= moment + ZONES)].max(initial=NO_TIME))
        )
    while True:
        try:
            window.check_times(store, left, max(believed), np.zeros(len(left), np.uint32).copy)
        except window.WindowJumpError as error:
            jump = Jump(int(left[error.row]), f"time: {error.cause}")
            left = left[left < jump.start]
        else:
            return jump
