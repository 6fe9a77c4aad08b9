"""When labels arrive: a number of rows late, or a duration late."""

import datetime as dt
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.evaluation.rows import Examples
from sapwood.evaluation.turn import Counts
from sapwood.model import parameters
from sapwood.store.checks.inputs import NO_TIME, read_times
from sapwood.store.settings import read_window
from sapwood.table.columns import as_values
from sapwood.table.errors import RowValueError, located
from sapwood.table.forms import check_seconds


class RowDelay:
    """A row's label arrives once so many further rows have been predicted."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def arrived(self, waiting: int, new: Examples) -> Counts:
        """How many labels are in before each new row is predicted, and after the last one.

        The count runs through the rows that were waiting, and then through the new ones.
        """
        return np.maximum(waiting + np.arange(len(new) + 1) - self.rows, 0)


class TimeDelay:
    """A row's label arrives before the first row whose time is later by the duration, or more."""

    def __init__(self, micros: int) -> None:
        self.micros = micros
        self.arrivals: deque[int] = deque()  # the times at which the waiting labels will arrive
        self.latest = NO_TIME

    def read(self, new: Examples) -> NDArray[np.int64]:
        """The rows' times, checked."""
        times = read_times(new.times, len(new))
        if times is None or new.times is None:
            raise ValueError("the delay is a duration, so the rows need times")
        if self.latest == NO_TIME:  # later, a clock in seconds may well pass such numbers
            try:
                check_seconds(as_values(new.times))
            except ValueError as error:
                raise located(error, "times") from None
        if (earlier := times < np.concatenate([[self.latest], times[:-1]])).any():
            raise RowValueError(
                "the time is earlier than that of the row before; for a delay that is a duration, "
                "sort the rows by time",
                "times",
                int(earlier.argmax()),
            )
        return times

    def arrived(self, waiting: int, new: Examples) -> Counts:
        """As `RowDelay.arrived`."""
        count, counts = 0, []
        for now in self.read(new).tolist():
            while self.arrivals and self.arrivals[0] <= now:
                self.arrivals.popleft()
                count += 1
            counts.append(count)
            self.arrivals.append(now + self.micros)
            self.latest = now
        return np.array([*counts, count])


def read_delay(delay: Any) -> RowDelay | TimeDelay:
    if not isinstance(delay, str | dt.timedelta | np.timedelta64):
        return RowDelay(parameters.whole("delay", delay, 0))
    if not isinstance(delay, str) and not delay:  # a duration of 0, in any unit
        return RowDelay(0)
    try:
        return TimeDelay(read_window(delay)[1])
    except ValueError:
        raise ValueError(
            "delay must be a number of rows, or a positive duration such as a timedelta, "
            f"'30d' or '1h30m'; got {delay!r}"
        ) from None
