"""A batch's keys and times."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.keys import Keys
from sapwood.table.batch import read_column
from sapwood.table.cells import to_microseconds
from sapwood.table.columns import as_column, as_microseconds, as_values
from sapwood.table.errors import located

NO_TIME = np.iinfo(np.int64).min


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


def read_times(times: Any, rows: int) -> NDArray[np.int64] | None:
    """Each row's time in microseconds, or None if no times were given."""
    if times is None:
        return None
    column = read_column(times, "times", rows)
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm" and not np.isnat(column).any():
        return as_microseconds(column)
    micros = np.empty(rows, dtype=np.int64)
    for row, time in enumerate(as_values(column)):
        try:
            micros[row] = to_microseconds(time)
        except ValueError as error:
            raise located(error, "times", row) from None
    return micros
