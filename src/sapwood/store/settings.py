"""The parameters that say which rows a model holds, checked."""

import contextlib
import datetime as dt
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.model import parameters
from sapwood.table.cells import to_microseconds

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d{1,12}(?:\.\d{1,9})?) ?(us|ms|min|[smhdwHDW]) ?"


@dataclass(frozen=True, kw_only=True)
class StoreSettings:
    window_rows: int = 0
    window_micros: int = 0
    max_rows: int | None = None  # input beyond `max_rows` or `label_range` is refused
    label_range: tuple[float, float] | None = None


def read_window(window: Any) -> tuple[int, int]:
    """The window as a number of rows and a number of microseconds. At most one is not 0."""
    micros = 0
    if window is None:
        return 0, 0
    if isinstance(window, dt.timedelta | np.timedelta64):
        with contextlib.suppress(ValueError, OverflowError):  # NaT, or too long
            micros = to_microseconds(window)
    elif isinstance(window, int | np.integer):
        return parameters.whole("window", window, 1), 0
    elif isinstance(window, str) and re.fullmatch(f"(?:{_PART})+", window):
        parts = re.findall(_PART, window)
        micros = sum(round(float(count) * _SECONDS[unit.lower()] * 1e6) for count, unit in parts)
    if not 0 < micros < 2**63:
        raise ValueError(
            "window must be a number of rows, or a positive duration such as a timedelta, "
            f"'30d' or '1h30m'; got {window!r}"
        )
    return 0, micros
