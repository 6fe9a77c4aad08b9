"""What protects a window of time from one wrong time.

Such a window ends at its clock, the latest time seen. A single row from the far future would expire
every other row, and each later row would be dropped as too old.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.contents import RowStore
from sapwood.store.settings import StoreSettings
from sapwood.table.errors import RowValueError, warn
from sapwood.table.forms import as_text

YEAR = 366 * 86_400 * 10**6  # microseconds
_WAY_BACK = "If that time is a mistake, delete its row and refit the model"

Times = NDArray[np.int64]


def check_times(store: RowStore, times: Times, trusted: int, slots: Callable[[], Any]) -> None:
    """Refuse a row that would expire others, and is over a year past every time that we trust.

    Those are the machine's clock, the window's, `trusted`, and the batch's earlier times wherever
    they stand in it. `slots` gives the slot of the row that each one replaces, or 0.
    """
    oldest_slot, latest, _ = store.read_window()
    horizon = max(time.time_ns() // 1000, latest, trusted)
    if not len(times) or int(times.max()) <= horizon + YEAR:
        return
    ahead = np.unique(times[times > horizon])
    jumps = ahead[np.diff(ahead, prepend=horizon) > YEAR]
    held = [oldest_slot]
    if oldest_slot and oldest_slot in np.asarray(slots())[np.isin(times, jumps)]:
        held = list(store.read_age(oldest_slot)[-1])  # a row does not expire its own old version
    oldest = min([int(times.min()), *(store.read_age(slot)[1] for slot in held if slot)])
    for jump in jumps.tolist():
        if jump - oldest > store.settings.window_micros:
            raise RowValueError(
                f"{as_text(jump / 1e6, 'date')} is over a year past both today and every other "
                "time seen, and would expire other rows; if it is meant, first move the window "
                "there with expire",
                "times",
                int(np.argmax(times == jump)),
            )


def check_time(store: RowStore, micros: int, slot: int) -> None:
    """The same for the only row of a call."""
    try:
        check_times(store, np.array([micros]), 0, lambda: [slot])
    except RowValueError as error:
        raise RowValueError(error.cause, "time") from None


def warn_of_old_rows(count: int, latest: int) -> None:
    warn(
        f"{'1 row was' if count == 1 else f'{count:,} rows were'} dropped as too old for the "
        f"window, which ends at the latest time seen, on {_day(latest)}. {_WAY_BACK}"
    )


def warn_of_expiry(expired: int, held: int, micros: int) -> None:
    warn(
        f"one row, dated {_day(micros)}, expired {expired:,} of the {held:,} held before it. "
        f"{_WAY_BACK}"
    )


def _day(micros: int) -> str:
    """Without the time of day, because Python shows each different message anew."""
    return as_text(micros / 1e6, "date").partition(" ")[0]


def guess_expiries(store: RowStore, now: int) -> int:
    """How many rows would leave if the window moved to `now`, were their times evenly spread."""
    oldest_slot, latest, _ = store.read_window()
    if not (oldest_slot and store.settings.window_micros):
        return 0
    oldest = store.read_age(oldest_slot)[1]
    share = (now - store.settings.window_micros - oldest) / max(latest - oldest, 1)
    return int(len(store) * min(max(share, 0), 1))


def rows_kept(settings: StoreSettings, times: Times | None) -> Any:
    """An index to the rows of a fit that the window will keep."""
    if settings.window_micros and times is not None and len(times):
        return times >= int(times.max()) - settings.window_micros
    return slice(-settings.window_rows, None)
