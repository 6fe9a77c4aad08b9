"""An exact forest's parameters, in the form that its learner takes."""

from dataclasses import dataclass
from typing import Any

from sapwood.dynamic.settings import Settings
from sapwood.model import parameters

MAX_THRESHOLDS = 10_000  # every node takes time for each of them, however few its rows


@dataclass(frozen=True, kw_only=True)
class ExactSettings(Settings):
    n_thresholds: int


def exact_settings(settings: Settings, n_thresholds: Any) -> ExactSettings:
    """The trees are always exact, which meets any epsilon. They have no shadows to schedule."""
    thresholds = parameters.whole("n_thresholds", n_thresholds, 1, MAX_THRESHOLDS)
    given = {**vars(settings), "epsilon": 0.0, "schedule": "amortized"}
    return ExactSettings(**given, n_thresholds=thresholds)
