"""Gradient boosting that follows any inserts and deletes."""

from dataclasses import field
from typing import Any

from sapwood.boosting.audit import BoostingAudit, audit
from sapwood.boosting.plans import describe
from sapwood.boosting.settings import read_settings
from sapwood.boosting.state import BoostingLearner
from sapwood.boosting.validation import held_out_scores, recent_errors
from sapwood.forest.base import Forest
from sapwood.model.base import Classifier, Regressor
from sapwood.model.constructors import declares_parameters
from sapwood.model.docstrings import describes_arguments
from sapwood.model.intervals import ErrorTable, tabulate
from sapwood.model.learner import FrozenLearner
from sapwood.store.base import KeyedModel
from sapwood.table.batch import Floats, read_rows
from sapwood.table.schema import Schema
from sapwood.tree.lightgbm_export import to_lightgbm


@describes_arguments()
@declares_parameters
class DynamicBoosting(Forest[BoostingLearner], KeyedModel[BoostingLearner]):
    """What the classifier and the regressor share.

    Parameters
    ----------
    n_estimators : int or "auto"
        With "auto" the model tunes itself at each fit: it tries several shapes of tree on held-out
        rows, and chooses the rounds and every other parameter that is "auto". A number, at most
        10,000, gives plain boosting with that many rounds. A round grows one tree, or with more
        than two classes one for each class.
    effort : "normal" or "high"
        With "high" the tuning tries more shapes and blends more of them, at about three times the
        cost of fitting and predicting.
    learning_rate : float or "auto"
        What each tree's values are multiplied by; 0.1 in plain boosting.
    max_leaf_nodes : int, None or "auto"
        The most leaves that a tree may have; 31 in plain boosting. The leaf whose split gains most
        is split first.
    max_depth : int or None
        The most splits on the way from a root to a leaf.
    min_samples_leaf : int or "auto"
        The fewest rows that a leaf may have when it is fitted, whatever their weights; 20 in
        plain boosting. "auto" is less where there are under 100 rows.
    l2_regularization : float or "auto"
        Added to each leaf's sum of hessians, which shrinks the values of light leaves. Its unit is
        the weight of a light row, so multiplying all the weights by one number changes nothing.
        "auto" is 4, and 1 in plain boosting.
    max_bins : int
        The most bins into which a column of numbers is cut, from 2 to 255.
    max_features : float or "auto"
        The share of the columns that each node tries, drawn at random; 1.0 in plain boosting.
    subsample : float or "auto"
        The share of the rows that choose each tree's splits, drawn at random; 1.0 in plain
        boosting. The leaves' values come from all the rows.
    monotonic_cst : dict, list or None
        `{column: 1}` makes predictions never fall as the column rises, and -1 never rise. A list
        has 1, -1 or 0 for every column. A classifier must have two classes, and then it is the
        second's probability that is constrained.
    date_parts : bool or "auto"
        Also learn from each date's hour, weekday and day of the year, and from the differences
        between the first four dates. "auto" does so if `n_estimators` is "auto".
    epsilon : float in [0, 1)
        The share of the rows that may change before the trees are those of a newer fit. The leaves'
        values follow every change at once. Changes that make up much of the loss bring the next
        fit forward. 0 fits anew at each change.
    responsiveness : float or "auto"
        How many times a row counts in the leaves until the next fit. At 1 it counts about as in a
        refit, and at 0 the leaves stay as fitted. 20 suits streams whose neighbouring rows are
        alike, but overreacts to rows that come sorted by their target. "auto" is for such streams:
        20 with a `window`, and 1 without.
    schedule : "worst-case" or "amortized"
        With "worst-case" each update does a slice of the next fit, so none stalls. With
        "amortized" one update in many does a whole fit, which is a little less work in total.
    random_state : int, NumPy generator or None
        The seed for drawing rows, columns and thresholds. For a model that tunes itself None is 0,
        so that the same rows give the same model.
    """

    n_estimators: int | str = field(default="auto", kw_only=False)
    effort: str = "normal"
    learning_rate: float | str = "auto"
    max_leaf_nodes: int | str | None = "auto"
    max_depth: int | None = None
    min_samples_leaf: int | str = "auto"
    l2_regularization: float | str = "auto"
    max_bins: int = 255
    max_features: float | str = "auto"
    subsample: float | str = "auto"
    monotonic_cst: Any = None
    date_parts: bool | str = "auto"
    epsilon: float = 0.2
    responsiveness: float | str = 1.0
    schedule: str = "worst-case"
    window: Any = None
    random_state: Any = None
    n_jobs: int | None = None
    categorical_features: Any = None
    unknown_features: str = "error"

    def _make_core(self, schema: Schema) -> BoostingLearner:
        return BoostingLearner(schema, read_settings(self.get_params(deep=False), self._classifies))

    def _draw_seed(self) -> int:
        is_tuned = isinstance(self.n_estimators, str)
        return 0 if is_tuned and self.random_state is None else super()._draw_seed()

    @property
    def plan_(self) -> list[dict[str, Any]]:
        """The members whose raw scores are averaged: each one's share, rounds and settings."""
        with self._locked() as core:
            return [describe(plan) for plan in core.plans]

    @property
    def validation_(self) -> dict[str, float] | None:
        """The scores on the rows that the last tuning held out; None if there are none.

        `rows` counts them, and `baseline` is the `log_loss` or `rmse` of the best constant answer.
        """
        with self._locked() as core:
            return held_out_scores(core)

    def audit(self) -> BoostingAudit:
        """Check the promises against the rows held now, with every leaf's sums redone in NumPy.

        Returns
        -------
        BoostingAudit
            `ok`, `exact`, `max_staleness`, `training_error`, and a table of the leaves in `nodes`.
        """
        with self._inspecting() as core:
            return audit(core)

    def to_lightgbm(self, *, forget: bool = True) -> str:
        """The trees as they are now, for `lightgbm.Booster(model_str=...)`.

        Returns
        -------
        str
            LightGBM's model text. That model takes `encode(X)`, and predicts as this one does.
        """
        with self._exporting(forget) as trees:
            return to_lightgbm(trees)


@describes_arguments()
@declares_parameters
class DynamicBoostingClassifier(DynamicBoosting, Classifier[BoostingLearner]):
    """Gradient-boosted trees for classes, current after every insert and delete.

    The splits are those of a fresh fit on the rows of a recent moment, and the leaves are those of
    the rows held now. After `fit` or `refresh()` the model depends only on its seed and rows,
    with their keys and times.

    Parameters
    ----------
    loss : "log_loss"
        The logistic loss for two classes, and the softmax loss for up to 1,000.

    Examples
    --------
    >>> X, y = [[age] for age in range(100)], ["young"] * 50 + ["old"] * 50
    >>> model = DynamicBoostingClassifier().fit(X, y)
    >>> model.learn_one([70], "old", key="ann")
    'ann'
    >>> model.delete_one("ann")
    >>> model.predict_one([20])
    'young'
    """

    loss: str = "log_loss"
    class_weight: Any = None

    def decision_function(self, X: Any) -> Floats:
        """The raw scores, from which the probabilities are made.

        Returns
        -------
        ndarray
            For two classes, each row's log-odds of the second. Otherwise a row of scores in the
            order of `classes_`, whose softmax is `predict_proba`. A class without rows has -1e6.
        """
        with self._reading() as core:
            values = read_rows(core.schema, X, type(self).__name__)
            scores = FrozenLearner(core.schema, core.flatten()).raw_scores(values)
            return scores[:, 0] if len(core.schema.labels or ()) == 2 else scores


@describes_arguments()
@declares_parameters
class DynamicBoostingRegressor(DynamicBoosting, Regressor[BoostingLearner]):
    """Gradient-boosted trees for numbers, current after every insert and delete.

    The splits are those of a fresh fit on the rows of a recent moment, and the leaves are those of
    the rows held now. After `fit` or `refresh()` the model depends only on its seed and rows,
    with their keys and times.

    Parameters
    ----------
    loss : str
        What to predict: the mean with "squared_error", the median with "absolute_error", any
        "quantile", or with "huber" a mean that wild targets hardly move. "poisson" gives the mean
        of counts, "gamma" of positive amounts, and "tweedie" of amounts that are often 0.
    quantile : float in (0, 1) or None
        The quantile to predict with `loss="quantile"`. No other loss takes one.
    power : float in [1, 2)
        With `loss="tweedie"`, the variance grows as this power of the mean.

    Examples
    --------
    >>> X, y = [[size] for size in range(100)], [10.0] * 50 + [20.0] * 50
    >>> model = DynamicBoostingRegressor(loss="quantile", quantile=0.9).fit(X, y)
    >>> model.upsert([[3]], [11.0], keys=[3])
    array([3])
    >>> round(model.predict_one([80]))
    20
    """

    loss: str = "squared_error"
    quantile: float | None = None
    power: float = 1.5

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Give bounds for each row's target, from the errors on rows that were not yet learned.

        Those are the held-out rows at first, and then the latest new rows. With too few of them
        for this coverage, it raises ValueError.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper bounds.
        """
        with self._inspecting() as core:
            predicted = core.predict(read_rows(core.schema, X, type(self).__name__))
            return self._error_table(core).bounds(predicted, coverage)

    def _error_table(self, core: BoostingLearner) -> ErrorTable:
        return tabulate(*recent_errors(core), core.settings.loss.lowest_target)

    def _relearn(self, learned: dict[str, Any] | None) -> None:
        # Up to format version 2 a model could be stored with a quantile that it did not use.
        if learned is not None and learned["parameters"]["loss"] != "quantile":
            if learned["parameters"]["quantile"] is not None and self.loss != "quantile":
                self.quantile = None
            learned = learned | {"parameters": learned["parameters"] | {"quantile": None}}
        super()._relearn(learned)
