"""Random forests of dynamic trees, all on one store of rows."""

from typing import Any

from sapwood.dynamic.base import DynamicModel
from sapwood.dynamic.settings import Settings, greedy_settings
from sapwood.dynamic.tree_learner import TreeLearner
from sapwood.forest.base import Forest
from sapwood.model import parameters
from sapwood.model.base import Classifier, Regressor


class DynamicForest(Forest[TreeLearner], DynamicModel):
    max_samples: float

    def _settings(self) -> Settings:
        trees = self._tree_count()
        share = parameters.number("max_samples", self.max_samples, "(0, 1]")
        return Settings(
            **greedy_settings(self, self._classifies),
            max_features=self._columns_per_node(),
            tree_count=trees,
            trees_per_row=max(int(share * trees + 0.5), 1),
            seed=self.random_state,
        )


class DynamicForestClassifier(DynamicForest, Classifier[TreeLearner]):
    """A random forest that follows any inserts and deletes, and can unlearn exactly.

    After `refresh()` it is the forest that `fit` makes of the same rows, keys and seed.

    Parameters
    ----------
    n_estimators : int
        The number of trees, at most 10,000.
    max_samples : float in (0, 1]
        The share of the trees that hold each row, at least one. An update touches only those.
    max_features : "sqrt", "log2", int, float or None
        The columns that a node tries: a count, a share, or None for all.
    random_state : int, NumPy generator or None
        With a row's key it picks the row's trees, and with a node's place the node's columns.
    n_jobs : int or None
        Threads for batches; -1 is every core. It never changes a result.

    The other parameters are those of `DynamicTreeClassifier`, and apply to each tree.

    Examples
    --------
    >>> model = DynamicForestClassifier(random_state=0)
    >>> model.insert([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    array([0, 1, 2, 3])
    >>> model.delete([2, 3])
    2
    >>> model.refresh().predict_proba_one([9])
    {'low': 1.0}
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_samples: float = 0.5,
        max_features: int | float | str | None = "sqrt",
        epsilon: float = 0.1,
        schedule: str = "worst-case",
        criterion: str = "gini",
        max_depth: int | None = 20,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        min_gain: float = 0.0,
        categorical_splits: str = "one",
        shrinkage: float = 0.0,
        window: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        categorical_features: Any = None,
        unknown_features: str = "error",
        class_weight: Any = None,
    ) -> None:
        self._keep(locals())


class DynamicForestRegressor(DynamicForest, Regressor[TreeLearner]):
    """A random forest for regression that follows any inserts and deletes, and can unlearn exactly.

    The parameters are those of `DynamicForestClassifier`; the criterion is "squared_error", and
    by default a node tries every column.

    Examples
    --------
    >>> model = DynamicForestRegressor(window=1).fit([[1], [2], [3]], [10.0, 20.0, 30.0])
    >>> model.predict_one([1])
    30.0
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_samples: float = 0.5,
        max_features: int | float | str | None = 1.0,
        epsilon: float = 0.1,
        schedule: str = "worst-case",
        criterion: str = "squared_error",
        max_depth: int | None = 20,
        min_samples_split: int = 5,
        min_samples_leaf: int = 1,
        min_gain: float = 0.0,
        categorical_splits: str = "one",
        shrinkage: float = 0.0,
        window: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        categorical_features: Any = None,
        unknown_features: str = "error",
    ) -> None:
        self._keep(locals())
