"""The fully-dynamic trees of Bressan and Sozio, "Fully-Dynamic Approximate Decision Trees With
Worst-Case Update Time Guarantees" (2024)."""

from typing import Any

from sapwood.dynamic.base import DynamicModel
from sapwood.dynamic.engine import Engine
from sapwood.dynamic.settings import Settings, greedy_settings
from sapwood.model.base import Classifier, Regressor


class _DynamicTree(DynamicModel):
    def _settings(self) -> Settings:
        return Settings(**greedy_settings(self, self._classifies))


class DynamicTreeClassifier(_DynamicTree, Classifier[Engine]):
    """A decision tree that stays near the greedy tree of its rows under any inserts and deletes.

    Parameters
    ----------
    epsilon : float in [0, 1)
        The share of a node's rows that may change before its decision is retaken; 0 is exact.
    schedule : "worst-case" or "amortized"
        FuDy-WC, in which no update stalls, or FuDyADT, which does the least work in total.
    criterion : "gini" or "entropy"
    max_depth : int or None
    min_samples_split, min_samples_leaf : int
        A row of weight w > 0 counts as max(1, w) rows.
    min_gain : float
        The least gain, on the node's own rows, for which it splits.
    window : int, timedelta, str or None
        Keep the rows inserted last, or those within a duration ("30d") of the latest time seen.
    categorical_features : list or None
        Columns of numbers to treat as categories. Text and booleans always are.
    unknown_features : "error" or "add"
        With "add", learning adds a new column and prediction ignores it.

    Examples
    --------
    >>> model = DynamicTreeClassifier()
    >>> model.insert([{"plan": "basic"}, {"plan": "gold"}], ["left", "stayed"], keys=[7, 8])
    array([7, 8])
    >>> model.predict_one({"plan": "basic"})
    'left'
    >>> model.delete([7])
    1
    >>> model.predict_one({"plan": "basic"})
    'stayed'
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.1,
        schedule: str = "worst-case",
        criterion: str = "gini",
        max_depth: int | None = 10,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_gain: float = 0.0,
        window: Any = None,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())


class DynamicTreeRegressor(_DynamicTree, Regressor[Engine]):
    """A regression tree that stays near the greedy tree of its rows under any inserts and deletes.

    The parameters are those of `DynamicTreeClassifier`; the criterion is "squared_error".

    Examples
    --------
    >>> model = DynamicTreeRegressor(window=2).fit([[1], [2], [3]], [10.0, 20.0, 30.0])
    >>> model.predict_one([1])
    20.0
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.1,
        schedule: str = "worst-case",
        criterion: str = "squared_error",
        max_depth: int | None = 10,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_gain: float = 0.0,
        window: Any = None,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())
