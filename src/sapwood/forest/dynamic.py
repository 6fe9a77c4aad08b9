"""Random forests of dynamic trees, all on one store of rows."""

from dataclasses import field
from typing import Any

from sapwood.dynamic.audit import Audit
from sapwood.dynamic.base import DynamicModel
from sapwood.dynamic.settings import GreedyParameters, Settings, greedy_settings
from sapwood.dynamic.tree_learner import TreeLearner
from sapwood.forest.base import Forest
from sapwood.model import parameters
from sapwood.model.base import Classifier, Regressor
from sapwood.model.constructors import declares_parameters
from sapwood.table.schema import Schema
from sapwood.unlearning.audit import audit_exact, is_exact
from sapwood.unlearning.exact_learner import ExactLearner
from sapwood.unlearning.settings import exact_settings


@declares_parameters
class DynamicForest(GreedyParameters, Forest[TreeLearner], DynamicModel):
    """What the classifier and the regressor share.

    Parameters
    ----------
    max_samples : float in (0, 1]
        The share of the trees that hold each row, at least one. An update touches only those.
    max_features : "sqrt", "log2", int, float or None
        The columns that a node tries: a count, a share, or None for all.
    n_thresholds : int or None
        Try only this many drawn thresholds or categories in each of those columns, at most 10,000.
        The forest then equals a fresh fit after every update, whatever `epsilon` and `schedule`
        are. An update is cheap on average, but any one of them may regrow whole trees. With None,
        a node tries every threshold.
    random_state : int, NumPy generator or None
        With a row's key it picks the row's trees, and with a node's place the node's columns and
        thresholds.
    """

    n_estimators: int = field(default=100, kw_only=False)
    max_samples: float = 0.5
    max_features: int | float | str | None = "sqrt"
    n_thresholds: int | None = None
    max_depth: int | None = 20
    random_state: Any = None
    n_jobs: int | None = None

    def _make_core(self, schema: Schema) -> TreeLearner:
        if self.n_thresholds is None:
            return TreeLearner(schema, self._settings())
        return ExactLearner(schema, exact_settings(self._settings(), self.n_thresholds))

    def _is_exact(self, core: TreeLearner) -> bool:
        return is_exact(core) if isinstance(core, ExactLearner) else super()._is_exact(core)

    def _audit(self, core: TreeLearner) -> Audit:
        return audit_exact(core) if isinstance(core, ExactLearner) else super()._audit(core)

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


@declares_parameters
class DynamicForestClassifier(DynamicForest, Classifier[TreeLearner]):
    """A random forest that follows any inserts and deletes, and can unlearn exactly.

    After `refresh()` it is the forest that `fit` makes of the same rows, keys and seed. With
    `n_thresholds` it is that forest after every update.

    Examples
    --------
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = DynamicForestClassifier(n_thresholds=16, epsilon=0, random_state=0).fit(X, y)
    >>> model.predict_one([9])
    'high'
    >>> model.delete([2, 3])
    2
    >>> model.predict_one([9])
    'low'
    >>> fresh = DynamicForestClassifier(n_thresholds=16, epsilon=0, random_state=0)
    >>> model.to_dict() == fresh.fit(X[:2], y[:2]).to_dict()
    True
    """

    shrinkage: float | str = "auto"
    class_weight: Any = None


@declares_parameters
class DynamicForestRegressor(DynamicForest, Regressor[TreeLearner]):
    """A random forest for regression that follows any inserts and deletes.

    After `refresh()` it is the forest that `fit` makes of the same rows, keys and seed. With
    `n_thresholds` it is that forest after every update.

    Examples
    --------
    >>> model = DynamicForestRegressor(window=1).fit([[1], [2], [3]], [10.0, 20.0, 30.0])
    >>> model.predict_one([1])
    30.0
    """

    max_features: int | float | str | None = 1.0
    criterion: str = "squared_error"
    min_samples_split: int | str = "auto"
