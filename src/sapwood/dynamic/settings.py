"""An estimator's parameters, checked and in the form that the engine takes."""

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


@dataclass(frozen=True)
class Settings:
    criterion: str
    epsilon: float
    schedule: str
    max_depth: int | None
    window_rows: int
    window_micros: int
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_gain: float = 0.0
    max_error: float = 0.0  # above 0, the boosting rule
    max_rows: int | None = None  # input beyond these two is refused
    label_range: tuple[float, float] | None = None
    max_features: int | float | str = 1.0  # a count, a share, "sqrt" or "log2"
    tree_count: int = 1
    trees_per_row: int = 1
    seed: int = 0


def upkeep_settings(model: Any) -> dict[str, Any]:
    """What every dynamic model has, apart from its rule and `epsilon`."""
    depth = model.max_depth
    rows, micros = _read_window(model.window)
    return {
        "schedule": parameters.choice("schedule", model.schedule, ("worst-case", "amortized")),
        "max_depth": None if depth is None else parameters.whole("max_depth", depth, 1),
        "window_rows": rows,
        "window_micros": micros,
    }


def greedy_settings(model: Any, classifies: bool) -> dict[str, Any]:
    """The max-gain rule, and how closely to follow it."""
    criteria = ("gini", "entropy") if classifies else ("squared_error",)
    return {
        **upkeep_settings(model),
        "criterion": parameters.choice("criterion", model.criterion, criteria),
        "epsilon": parameters.number("epsilon", model.epsilon, "[0, 1)"),
        "min_samples_split": parameters.whole("min_samples_split", model.min_samples_split, 2),
        "min_samples_leaf": parameters.whole("min_samples_leaf", model.min_samples_leaf, 1),
        "min_gain": parameters.number("min_gain", model.min_gain, "[0, inf)"),
    }


def read_label_range(given: Any) -> tuple[float, float] | None:
    """A `(low, high)` pair, or one number c for |y| <= c."""
    if given is None:
        return None
    if not isinstance(given, tuple | list | np.ndarray):
        most = parameters.number("label_range", given, "[0, inf)")
        return -most, most
    if np.shape(given) == (2,):
        low, high = (parameters.number("label_range", end, "(-inf, inf)") for end in given)
        if low <= high:
            return low, high
    raise ValueError(f"label_range must be (low, high), or one number, got {given!r}")


def _read_window(window: Any) -> tuple[int, int]:
    """A number of rows or of microseconds; the other is 0."""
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
