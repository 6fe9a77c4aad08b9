"""What protects a window of time from one wrong time.

Such a window ends at its clock, the latest time seen. A single row from the future would expire
every other row, and each later row would be dropped as too old.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.checks.inputs import NO_TIME
from sapwood.store.rows import RowStore
from sapwood.store.settings import StoreSettings
from sapwood.table.errors import RowValueError, warn
from sapwood.table.forms import as_text

DAY = 86_400 * 10**6  # microseconds
YEAR = 366 * DAY
FEWEST_GUARDED = 100  # rows, below which it may well be right that most of them leave at once
_WAY_BACK = "If that time is a mistake, delete its row and refit the model"

Times = NDArray[np.int64]


class WindowJumpError(RowValueError):
    """A time that would move the window too far. `expire` moves it there without a question."""

    advice = "; if it is meant, first move the window there with expire"


class WindowWarning(UserWarning):
    """A row's time, which may be a mistake, has cost the window many rows."""


class OldRowsWarning(WindowWarning):
    """New rows were dropped at once, as they are older than the window's start."""


def check_times(store: RowStore, times: Times, trusted: int, slots: Callable[[], Any]) -> None:
    """Refuse a time that looks like a mistake, wherever it stands in its batch.

    No time up to `trusted` does. `slots` gives the slot of the row that each one replaces, or 0.
    """
    clock = max(store.read_window()[1], trusted)
    if len(times) and int(times.max()) > clock:
        _check_years(store, times, trusted, slots)
        if len(store) + len(times) > FEWEST_GUARDED:
            _check_losses(store, times, clock, slots)


def _check_losses(store: RowStore, times: Times, clock: int, slots: Callable[[], Any]) -> None:
    """Take the rows in order of time, and refuse one that would expire over half of the rest.

    A long history may have a gap. That is believed if it lies among the batch's own rows, and at
    least half as many follow it as it expires.
    """
    span, ordered = store.settings.window_micros, np.sort(times)
    expiring, expiring_times = store.read_expiring(int(ordered[-1]))
    if len(expiring) + np.searchsorted(ordered, _start(ordered[-1], span)) <= FEWEST_GUARDED // 2:
        return
    ends = np.append(clock, np.unique(ordered[ordered > clock]))  # where the window will end
    starts, replaced = _start(ends, span), np.asarray(slots())

    def before(some: Times, limits: Times) -> NDArray[np.intp]:
        return np.searchsorted(np.sort(some), limits)

    # Each of these has an entry for each move of the window.
    held_lost = np.diff(before(expiring_times[~np.isin(expiring, replaced)], starts))
    lost = held_lost + np.diff(np.searchsorted(ordered, starts))
    added = times[replaced == 0]
    held = len(store) - before(expiring_times, starts[:-1])
    held += before(added, ends[1:]) - before(added, starts[:-1])
    held = np.maximum(held, lost)
    following = len(times) - np.searchsorted(ordered, ends[1:])
    jumps = (2 * held_lost > held) | ((2 * lost > held) & (2 * following < lost))
    if (jumps := jumps & (held >= FEWEST_GUARDED)).any():
        move = int(jumps.argmax())
        raise WindowJumpError(
            f"{as_text(ends[move + 1] / 1e6, 'date')} would expire {lost[move]:,} of the "
            f"{held[move]:,} rows before it",
            "times",
            int(np.argmax(times == ends[move + 1])),
        )


def _start(end: Any, span: int) -> Any:
    """The earliest time in a window, without overflow."""
    return np.maximum(end, NO_TIME + span) - span


def _check_years(store: RowStore, times: Times, trusted: int, slots: Callable[[], Any]) -> None:
    """Refuse a row that would expire others, and is over a year past every time that we trust.

    Those are the machine's clock, the window's, `trusted`, and the batch's earlier times. Unless
    the window is in the future already, it is enough that today's rows would be too old for it.
    """
    oldest_slot, latest, _ = store.read_window()
    horizon = max(today := time.time_ns() // 1000, latest, trusted)
    reach = min(max(store.settings.window_micros, DAY), YEAR)  # a day allows for any time zone
    reach = reach if horizon - today <= reach else YEAR
    if int(times.max()) <= horizon + reach:
        return
    ahead = np.unique(times[times > horizon])
    jumps = ahead[np.diff(ahead, prepend=horizon) > np.where(ahead == ahead[0], reach, YEAR)]
    held = [oldest_slot]
    if oldest_slot and oldest_slot in np.asarray(slots())[np.isin(times, jumps)]:
        held = list(store.read_age(oldest_slot)[-1])  # a row does not expire its own old version
    oldest = min([int(times.min()), *(store.read_age(slot)[1] for slot in held if slot)])
    for jump in jumps.tolist():
        if jump - oldest > store.settings.window_micros:
            far = "a year" if jump - horizon > YEAR else "a window's length"
            raise WindowJumpError(
                f"{as_text(jump / 1e6, 'date')} is over {far} past both today and every other "
                "time seen, and would expire other rows",
                "times",
                int(np.argmax(times == jump)),
            )


def check_time(store: RowStore, micros: int, slot: int) -> None:
    """The same for the only row of a call."""
    try:
        check_times(store, np.array([micros]), NO_TIME, lambda: [slot])
    except WindowJumpError as error:
        raise WindowJumpError(error.finding, "time") from None


def warn_of_old_rows(count: int, latest: int) -> None:
    warn(
        f"{'1 row was' if count == 1 else f'{count:,} rows were'} dropped as too old for the "
        f"window, which ends at the latest time seen, on {_day(latest)}. {_WAY_BACK}",
        OldRowsWarning,
    )


def warn_of_expiry(expired: int, held: int, micros: int) -> None:
    warn(
        f"one row, dated {_day(micros)}, expired {expired:,} of the {held:,} held before it. "
        f"{_WAY_BACK}",
        WindowWarning,
    )


def _day(micros: int) -> str:
    """Without the time of day, because Python shows each different message anew."""
    return as_text(micros / 1e6, "date").partition(" ")[0]


def note_expired_erasure(store: RowStore) -> None:
    """A key that is not held was to be deleted. Its row may have expired, and still show."""
    if store.changed and (store.settings.window_rows or store.settings.window_micros):
        store.shows_deleted = True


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
