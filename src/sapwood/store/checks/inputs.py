"""A batch's keys and times."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.rows import Keys, RowStore
from sapwood.table.batch import read_column
from sapwood.table.cells import to_microseconds
from sapwood.table.columns import as_column, as_microseconds, as_values
from sapwood.table.errors import located
from sapwood.table.forms import check_seconds

NO_TIME = np.iinfo(np.int64).min
# The microseconds of the numbers that have eight digits, as 20250101 does.
EIGHT_DIGITS = 10**13, 10**14


def read_keys(keys: Any, rows: int | None = None) -> Keys:
    """Check that there is one key for each of `rows`. Without `rows`, any number of keys will do,
    and so will a single key that is not in a list."""
    if rows is None:
        column = as_column([keys] if isinstance(keys, str | int | np.integer) else keys, "keys")
    else:
        column = read_column(keys, "keys", rows)
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and column.dtype != np.uint64:
        return Keys(column.astype(np.int64, copy=False))
    return Keys(as_values(column))


def read_times(times: Any, rows: int, store: RowStore | None = None) -> NDArray[np.int64] | None:
    """Each row's time in microseconds, or None if no times were given. They are for `store`."""
    if times is None:
        return None
    column = read_column(times, "times", rows)
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm" and not np.isnat(column).any():
        return as_microseconds(column)
    micros, given = np.empty(rows, dtype=np.int64), as_values(column)
    if store is not None:
        check_not_dates(store, given, "times")
    for row, time in enumerate(given):
        try:
            micros[row] = to_microseconds(time)
        except ValueError as error:
            raise located(error, "times", row) from None
    return micros


def check_not_dates(store: RowStore, times: list[Any], place: str) -> None:
    """Refuse times such as 20250101, unless the window's clock has been counting up to them."""
    if store.settings.window_micros and not NO_TIME < store.read_window()[1] < EIGHT_DIGITS[1]:
        try:
            check_seconds(times)
        except ValueError as error:
            raise located(error, place) from None
