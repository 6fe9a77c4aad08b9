"""The parameters that say which rows a model holds and how much they weigh, checked."""

import contextlib
import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.model import parameters
from sapwood.table.cells import Kind, kind_of, plain, to_microseconds
from sapwood.table.schema import MAX_MAGNITUDE

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d{1,12}(?:\.\d{1,9})?) ?(us|ms|min|[smhdwHDW]) ?"


@dataclass(frozen=True, kw_only=True)
class StoreSettings:
    window_rows: int = 0
    window_micros: int = 0
    max_rows: int | None = None  # input beyond `max_rows` or `label_range` is refused
    label_range: tuple[float, float] | None = None
    class_weight: dict[Any, float] | str | None = None  # from `read_class_weight`

    def __post_init__(self) -> None:
        if self.max_rows is not None and self.class_weight == "balanced":
            raise ValueError(
                "max_rows needs weights of at least 1, and class_weight='balanced' makes smaller "
                "ones; give class_weight as a dict"
            )


def read_class_weight(given: Any) -> dict[Any, float] | str | None:
    """Check the parameter `class_weight`."""
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    if not isinstance(given, Mapping) or any(kind_of(label) == Kind.UNTYPED for label in given):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict of labels' weights, got {given!r:.60}"
        )
    allowed = f"[0, {MAX_MAGNITUDE}]"
    return {
        plain(label): parameters.number(f"class_weight[{label!r}]", weight, allowed)
        for label, weight in given.items()
    }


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
