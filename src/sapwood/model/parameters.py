"""Checks of an estimator's parameters. Each gives the plain value, or raises ValueError."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from sapwood.table.alignment import Mask

_LARGEST = 2**31 - 1


def whole(name: str, value: Any, low: int, high: int = _LARGEST) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, got {value!r}")
    return int(value)


def number(name: str, value: Any, interval: str) -> float:
    """`interval` is written as in mathematics, such as "[0, 1)" or "(0, inf)"."""
    low, high = map(float, interval[1:-1].split(","))
    if isinstance(value, Real) and not isinstance(value, bool):
        real = float(str(value)) if isinstance(value, int) else float(value)  # huge becomes inf
        above = low <= real if interval[0] == "[" else low < real
        if above and (real <= high if interval[-1] == "]" else real < high):
            return real
    raise ValueError(f"{name} must be a number in {interval}, got {value!r}")


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def column_list(name: str, value: Any) -> list[str | int]:
    """Names, indexes, or a mask of booleans."""
    if value is None:
        return []
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        items = [item.item() if isinstance(item, np.generic) else item for item in value]
        if hasattr(value, "iloc") and items and all(isinstance(item, bool) for item in items):
            return Mask(items, value.index)  # type: ignore[attr-defined]
        if all(isinstance(item, str | int) for item in items):
            return items
    raise ValueError(f"{name} must be a list of column names or indexes, got {value!r}")


def auto_or_zero(name: str, value: Any) -> bool:
    """Whether it is "auto"."""
    if not (isinstance(value, str | Real) and value in ("auto", 0)):
        raise ValueError(f"{name} must be 'auto' or 0 in this model, got {value!r}")
    return isinstance(value, str)
