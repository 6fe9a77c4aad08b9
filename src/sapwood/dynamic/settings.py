"""An estimator's parameters, checked and in the form that the tree learner takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.model import parameters
from sapwood.model.constructors import declares_parameters
from sapwood.store.settings import StoreSettings, read_class_weight, read_window

_AUTO_ROWS = 5  # what min_samples_split="auto" asks for


@dataclass(frozen=True)
class Settings(StoreSettings):
    criterion: str
    epsilon: float
    schedule: str
    max_depth: int | None
    min_samples_split: int = 2
    min_rows: int = 2  # the same limit, but whatever the rows weigh
    min_samples_leaf: int = 1
    min_gain: float = 0.0
    max_error: float = 0.0  # above 0, the boosting rule
    max_features: int | float | str = 1.0  # a count, a share, "sqrt" or "log2"
    categorical_splits: str = "one"
    shrinkage: float | str = 0.0  # or "auto"
    tree_count: int = 1
    trees_per_row: int = 1
    seed: int = 0


@declares_parameters
class CommonParameters:
    """The parameters of every dynamic tree and forest, as the user gave them.

    Parameters
    ----------
    schedule : "worst-case" or "amortized"
        "worst-case" (FuDy-WC) spreads each rebuild over many updates, so that none stalls.
        "amortized" (FuDyADT) does less work in total, but now and then rebuilds the whole tree.
    max_depth : int or None
        The most splits on the way to a leaf; None for no limit.
    """

    schedule: str = "worst-case"
    max_depth: int | None = None
    window: Any = None
    categorical_features: Any = None
    unknown_features: str = "error"


@declares_parameters
class GreedyParameters(CommonParameters):
    """The parameters of those that split for the best gain.

    Parameters
    ----------
    epsilon : float in [0, 1)
        The share of a node's rows that may change before its decision is retaken. An update costs
        about 1 / epsilon; with 0, every call rebuilds the tree.
    criterion : "gini" or "entropy", or in a regressor "squared_error"
        The impurity that a split lowers. The squared error is the variance.
    min_samples_split : int or "auto"
        The fewest rows in a node that splits. A row of weight w > 0 counts as max(1, w) rows.
        "auto" is five rows, whatever they weigh.
    min_samples_leaf : int
        The fewest rows on each side of a split, counted in the same way.
    min_gain : float
        The least gain, on the node's own rows, for which it splits.
    categorical_splits : "one" or "subset"
        Whether a split tests one category, or may also test a set of them.
    shrinkage : float, or in a classifier "auto"
        How far an answer leans on the nodes above its leaf. "auto" smooths the probabilities, and
        a tree still predicts its leaf's majority. 0 gives the leaf's own answer. A larger number
        scales each step down the path by 1 / (1 + shrinkage / the parent's weight).
    """

    epsilon: float = 0.1
    criterion: str = "gini"
    max_depth: int | None = 10
    min_samples_split: int | str = 2
    min_samples_leaf: int = 1
    min_gain: float = 0.0
    categorical_splits: str = "one"
    shrinkage: float | str = 0.0


def common_settings(model: CommonParameters) -> dict[str, Any]:
    """What every dynamic model has, apart from its rule and `epsilon`."""
    depth = model.max_depth
    rows, micros = read_window(model.window)
    return {
        "schedule": parameters.choice("schedule", model.schedule, ("worst-case", "amortized")),
        "max_depth": None if depth is None else parameters.whole("max_depth", depth, 1),
        "window_rows": rows,
        "window_micros": micros,
        "class_weight": read_class_weight(getattr(model, "class_weight", None)),
    }


def greedy_settings(model: GreedyParameters, classifies: bool) -> dict[str, Any]:
    """The max-gain rule, and how closely to follow it."""
    criteria = ("gini", "entropy") if classifies else ("squared_error",)
    counts_rows = isinstance(model.min_samples_split, str) and model.min_samples_split == "auto"
    least = _AUTO_ROWS if counts_rows else model.min_samples_split
    return {
        **common_settings(model),
        "criterion": parameters.choice("criterion", model.criterion, criteria),
        "epsilon": parameters.number("epsilon", model.epsilon, "[0, 1)"),
        "min_samples_split": parameters.whole("min_samples_split", least, 2),
        "min_rows": _AUTO_ROWS if counts_rows else 2,
        "min_samples_leaf": parameters.whole("min_samples_leaf", model.min_samples_leaf, 1),
        "min_gain": parameters.number("min_gain", model.min_gain, "[0, inf)"),
        "categorical_splits": parameters.choice(
            "categorical_splits", model.categorical_splits, ("one", "subset")
        ),
        "shrinkage": read_shrinkage(model.shrinkage, classifies),
    }


def read_shrinkage(given: Any, classifies: bool) -> float | str:
    if not (classifies and isinstance(given, str)):
        return parameters.number("shrinkage", given, "[0, inf)")
    if given != "auto":
        raise ValueError(f"shrinkage must be 'auto' or a number from 0, got {given!r}")
    return "auto"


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
