"""The shapes of tree among which a self-tuned model chooses, and how hard it tries.

`Plan` and `Effort` mirror the structs in `ensemble.pxi`, which describes their fields.
"""

from dataclasses import dataclass, replace
from typing import Any

UNLIMITED = 2**31 - 1


@dataclass(frozen=True)
class Plan:
    max_leaves: int
    min_samples_leaf: int
    max_features: float
    subsample: float
    draws_thresholds: bool = False
    learning_rate: float = 0.1
    rounds: int = 100
    share: float = 1.0


@dataclass(frozen=True)
class Effort:
    probe_rate: float
    probe_rounds: int
    patience: int
    picks: int
    least_rounds: int
    margin: float = 0.0
    evidence: int = 8000
    l2_regularization: float = 4.0
    stretch: float = 1.2


PLAIN = Plan(31, 20, 1.0, 1.0)
_SHAPES = (
    Plan(8, 10, 0.6, 0.7),
    Plan(31, 10, 0.5, 0.8),
    Plan(127, 5, 0.7, 1.0),
    Plan(10, 3, 0.8, 1.0, draws_thresholds=True),
    Plan(48, 3, 0.8, 1.0, draws_thresholds=True),
)
_MORE_SHAPES = (Plan(4, 10, 0.4, 0.7), Plan(127, 3, 0.9, 1.0, draws_thresholds=True))
EFFORTS = {
    "normal": (
        Effort(
            probe_rate=0.2, probe_rounds=200, patience=8, picks=3, least_rounds=120, margin=0.005
        ),
        _SHAPES,
    ),
    "high": (
        Effort(probe_rate=0.15, probe_rounds=400, patience=15, picks=6, least_rounds=200),
        tuple(replace(shape, learning_rate=0.06) for shape in _SHAPES + _MORE_SHAPES),
    ),
}


def describe(plan: dict[str, Any]) -> dict[str, Any]:
    """A fitted member's plan, with its settings named as the estimators' parameters are."""
    return {
        "share": plan["share"],
        "rounds": plan["rounds"],
        "learning_rate": plan["learning_rate"],
        "max_leaf_nodes": None if plan["max_leaves"] == UNLIMITED else plan["max_leaves"],
        "min_samples_leaf": plan["min_samples_leaf"],
        "max_features": plan["max_features"],
        "subsample": plan["subsample"],
        "thresholds": "random" if plan["draws_thresholds"] else "best",
    }
