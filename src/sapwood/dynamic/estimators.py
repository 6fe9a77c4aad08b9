"""The fully-dynamic trees of Bressan and Sozio, "Fully-Dynamic Approximate Decision Trees With
Worst-Case Update Time Guarantees" (2024)."""

from dataclasses import field
from typing import Any, Self

from sapwood.dynamic.base import DynamicModel
from sapwood.dynamic.feasibility import feasible_parameters
from sapwood.dynamic.settings import (
    CommonParameters,
    GreedyParameters,
    Settings,
    common_settings,
    greedy_settings,
    read_label_range,
)
from sapwood.dynamic.tree_learner import TreeLearner
from sapwood.model import parameters
from sapwood.model.base import Classifier, Regressor
from sapwood.model.constructors import declares_parameters


class _DynamicTree(GreedyParameters, DynamicModel):
    @classmethod
    def feasible(cls, alpha: float, beta: float, **params: Any) -> Self:
        """A model whose `epsilon` and `min_gain` keep it (alpha, beta)-feasible.

        A node whose best gain is at least `alpha` then splits within `beta` of the best, and one
        with nothing to gain is a leaf.

        Parameters
        ----------
        alpha : float
            The gain from which a node must split.
        beta : float
            How far the gain of its split may fall short of the best.
        **params
            The class's other parameters. There is no depth limit by default. Entropy needs
            `max_rows`, and regression `label_range`.

        Returns
        -------
        DynamicTreeClassifier or DynamicTreeRegressor
            A new model, without rows.
        """
        for name in sorted(params.keys() & {"epsilon", "min_gain"}):
            raise TypeError(f"feasible chooses {name} itself, from alpha and beta")
        params = {"max_depth": None, **params}
        params |= feasible_parameters(cls(**params)._settings(), alpha, beta)
        return cls(**params)


@declares_parameters
class DynamicTreeClassifier(_DynamicTree, Classifier[TreeLearner]):
    """A decision tree that stays near the greedy tree under any inserts and deletes.

    Parameters
    ----------
    max_rows : int or None
        Refuse input that would make the model hold more rows than this, counted by weight, and
        weights between 0 and 1. With entropy, `feasible` needs it.

    Examples
    --------
    >>> model = DynamicTreeClassifier()
    >>> model.insert([{"plan": "basic"}, {"plan": "gold"}], ["left", "kept"], keys=[7, 8])
    array([7, 8])
    >>> model.predict_one({"plan": "basic"})
    'left'
    >>> model.delete([7])
    1
    >>> model.predict_one({"plan": "basic"})
    'kept'
    """

    shrinkage: float | str = "auto"
    max_rows: int | None = None
    class_weight: Any = None

    def _settings(self) -> Settings:
        most = self.max_rows
        most = None if most is None else parameters.whole("max_rows", most, 1, 2**53)
        return Settings(**greedy_settings(self, True), max_rows=most)


@declares_parameters
class DynamicTreeRegressor(_DynamicTree, Regressor[TreeLearner]):
    """A regression tree that stays near the greedy tree under any inserts and deletes.

    Parameters
    ----------
    label_range : (float, float), float or None
        Refuse a target outside `(low, high)`, or for one number c outside -c to c. `feasible`
        needs it.

    Examples
    --------
    >>> model = DynamicTreeRegressor(window=2).fit([[1], [2], [3]], [10.0, 20.0, 30.0])
    >>> model.predict_one([1])
    20.0
    """

    criterion: str = "squared_error"
    label_range: float | tuple[float, float] | None = None

    def _settings(self) -> Settings:
        bounds = read_label_range(self.label_range)
        return Settings(**greedy_settings(self, False), label_range=bounds)


@declares_parameters
class BoundedErrorTreeClassifier(CommonParameters, DynamicModel, Classifier[TreeLearner]):
    """A tree whose error on the rows it holds stays within `max_error`.

    A node splits for the best Gini gain with its classes rescaled to equal weight, until its own
    error is at most half of `max_error`. The bound can fail only where no split gains anything, as
    among equal rows with different labels, or at `max_depth`; `audit` reports such leaves.

    Parameters
    ----------
    max_error : float in (0, 1)
        The bound on the weighted error rate (Bressan and Sozio, Theorem 5.2).
    shrinkage : "auto" or 0
        "auto" smooths the probabilities, and changes no prediction. 0 gives a leaf's raw shares.

    Examples
    --------
    >>> model = BoundedErrorTreeClassifier(max_error=0.1).fit([[1], [2], [3]], ["a", "b", "a"])
    >>> model.audit().training_error
    0.0
    """

    max_error: float = field(default=0.05, kw_only=False)
    shrinkage: float | str = "auto"
    class_weight: Any = None

    def _settings(self) -> Settings:
        error = parameters.number("max_error", self.max_error, "(0, 1)")
        # A number could change a leaf's prediction, and so break the bound.
        shrinkage = "auto" if parameters.auto_or_zero("shrinkage", self.shrinkage) else 0.0
        common = common_settings(self)
        return Settings("gini", error / 4, max_error=error, shrinkage=shrinkage, **common)
