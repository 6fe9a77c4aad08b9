"""(α, β)-feasibility (Definition 1.1, Theorems 3.3, 5.1 and D.1), from our bound on regret.

A unit of weight moves the loss of any split by at most L, so a node's regret is at most
L·ε/(1 − ε). docs/guarantees.md has the proof.
"""

import dataclasses
import math
from typing import Any

from sapwood.dynamic.settings import Settings
from sapwood.model import parameters


def feasible_parameters(settings: Settings, alpha: Any, beta: Any) -> dict[str, float]:
    """The `epsilon` and `min_gain` that make a tree of these other settings feasible."""
    interval = "(0, 1]" if settings.criterion == "gini" else "(0, inf)"
    alpha = parameters.number("alpha", alpha, interval)
    beta = parameters.number("beta", beta, interval)
    if settings.criterion == "entropy" and settings.max_rows is None:
        raise ValueError("a feasible tree with entropy needs max_rows, the most rows it will hold")
    if settings.criterion == "squared_error" and settings.label_range is None:
        raise ValueError("a feasible regression tree needs label_range, such as (0, 100)")
    if settings.min_samples_leaf > 1:
        raise ValueError("a feasible tree needs min_samples_leaf=1")
    epsilon = 0.0
    for _ in range(2):  # entropy's L rises a little with epsilon
        per_row = _per_row(dataclasses.replace(settings, epsilon=epsilon))
        epsilon = min(beta / (per_row + beta), _largest_epsilon(per_row, alpha))
    return {"epsilon": epsilon, "min_gain": alpha / 2}


def feasibility(settings: Settings) -> tuple[float, float] | None:
    """The (α, β) that these settings promise, if any."""
    alpha, epsilon, per_row = 2 * settings.min_gain, settings.epsilon, _per_row(settings)
    if not alpha or settings.min_samples_leaf > 1 or epsilon > _largest_epsilon(per_row, alpha):
        return None
    return alpha, per_row * epsilon / (1 - epsilon) if epsilon else 0.0


def _largest_epsilon(per_row: float, alpha: float) -> float:
    return alpha / (2 * (per_row + alpha))


def _per_row(settings: Settings) -> float:
    """L, over all input that the model accepts."""
    if settings.criterion == "gini":
        return 2.0
    if settings.criterion == "entropy" and settings.max_rows is not None:
        # A witness may be larger than the rows left of it.
        return math.log2(math.e * settings.max_rows / (1 - settings.epsilon))
    if settings.label_range is not None:
        low, high = settings.label_range
        return (high - low) * (high - low)
    return math.inf
