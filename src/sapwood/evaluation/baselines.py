"""What a model has to beat. A baseline can only be evaluated, so it works a batch at a time."""

import warnings
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sapwood.evaluation.estimator_input import Encoded, Numbers
from sapwood.evaluation.refit import Refitting
from sapwood.evaluation.rules import Baseline, Rule
from sapwood.evaluation.turn import Turn
from sapwood.model import parameters
from sapwood.model.constructors import declares_parameters
from sapwood.table.batch import Floats
from sapwood.table.schema import Schema

_FLOAT32 = float(np.finfo(np.float32).max)


class _NoChange(Rule):
    last = np.nan

    def play(self, turn: Turn) -> None:
        lasts = np.concatenate([[self.last], turn.batch.targets[: turn.learned]])
        self.last, turn.answers = lasts[-1], lasts[turn.seen]
        if turn.proba is not None:
            turn.proba[:] = turn.answers[:, None] == turn.codes


class _Majority(Rule):
    counts = np.zeros(0)  # by label code

    def play(self, turn: Turn) -> None:
        steps = np.zeros((turn.learned + 1, len(turn.codes)))
        steps[0, : len(self.counts)] = self.counts
        codes = turn.batch.targets[: turn.learned].astype(np.intp)
        steps[np.arange(1, len(steps)), codes] = turn.batch.weights[: turn.learned]
        running = steps.cumsum(axis=0)
        self.counts, counts = running[-1].copy(), running[turn.seen][:, turn.codes]
        totals = counts.sum(axis=1, keepdims=True)
        if turn.proba is not None:
            np.divide(counts, totals, out=turn.proba, where=totals > 0)
        turn.answers = np.where(totals[:, 0], np.take(turn.codes, counts.argmax(axis=1)), np.nan)


class _Mean(Rule):
    total = weight = 0.0

    def play(self, turn: Turn) -> None:
        targets, weights = turn.batch.targets[: turn.learned], turn.batch.weights[: turn.learned]
        totals = np.concatenate([[self.total], targets * weights]).cumsum()
        sums = np.concatenate([[self.weight], weights]).cumsum()
        self.total, self.weight = totals[-1], sums[-1]
        turn.answers = (totals / np.where(sums > 0, sums, np.nan))[turn.seen]


class _Float32(Numbers):
    def rows(self, turn: Turn) -> Any:
        return turn.batch.values.clip(-_FLOAT32, _FLOAT32).astype(np.float32)  # as a tree has them


class _RefittingOnCodes(Refitting):
    """Fits on the labels' codes, because scikit-learn refuses some labels, such as dates."""

    def labels_of(self, codes: Floats) -> Any:
        return codes

    def codes_of(self, labels: Any) -> Any:
        return labels.astype(np.intp)


class _RefittingTree(_RefittingOnCodes):
    def __init__(self, schema: Schema, tree: Any, window: Any, epsilon: float) -> None:
        self.epsilon = epsilon
        super().__init__(schema, tree, _Float32(schema), 1, window)

    def interval(self, held: int) -> int:
        return max(1, round(self.epsilon * held / 2))

    def fit(self, X: Any, targets: Floats, **arguments: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # it doubts labels that nearly all differ
            return self.estimator.fit(X, targets, **arguments)

    def count_nodes(self) -> int:
        return 0 if self.fitted is None else int(self.fitted.tree_.node_count)


class _RefittingBoosting(_RefittingOnCodes):
    def interval(self, held: int) -> int:
        # Early on it is also fitted whenever the rows have doubled, or a short file would get no
        # predictions at all.
        return min(max(self.rows, 1), self.every - self.rows % self.every)

    def fit(self, X: Any, targets: Floats, **arguments: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return super().fit(X, targets, **arguments)


class NoChange(Baseline):
    """The previous label."""

    def _make_core(self, schema: Schema) -> Rule:
        return _NoChange(schema)


class Majority(Baseline):
    """The commonest label so far, and the lowest among equals; or the mean of the values."""

    def _make_core(self, schema: Schema) -> Rule:
        return _Majority(schema) if self._classifies else _Mean(schema)


@declares_parameters
class RefitTree(Baseline):
    """A scikit-learn tree, fitted again whenever `epsilon` / 2 of the window's rows are new.

    It sees a category as a number: the place in which it first arrived.
    """

    window: int | None = None
    epsilon: float = 0.1
    criterion: str | None = None
    max_depth: int | None = 10
    min_samples_split: int = 2
    min_samples_leaf: int = 1

    def _make_core(self, schema: Schema) -> Rule:
        criteria = ("gini", "entropy") if self._classifies else ("squared_error",)
        depth, window = self.max_depth, self.window
        tree = (DecisionTreeClassifier if self._classifies else DecisionTreeRegressor)(
            criterion=parameters.choice("criterion", self.criterion or criteria[0], criteria),
            max_depth=None if depth is None else parameters.whole("max_depth", depth, 1),
            min_samples_split=parameters.whole("min_samples_split", self.min_samples_split, 2),
            min_samples_leaf=parameters.whole("min_samples_leaf", self.min_samples_leaf, 1),
            random_state=0,
        )
        epsilon = parameters.number("epsilon", self.epsilon, "[0, 1)")
        return _RefittingTree(schema, tree, window, epsilon)


@declares_parameters
class RefitBoosting(Baseline):
    """scikit-learn's histogram boosting, fitted again on the window after every `every` rows.

    The other parameters have the names and defaults of sapwood's own boosting, so that one
    `--set` applies to both.
    """

    window: int | None = None
    every: int = 1000
    n_estimators: int = 100
    learning_rate: float = 0.1
    max_leaf_nodes: int = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 1.0

    def _make_core(self, schema: Schema) -> Rule:
        from sklearn.ensemble import HistGradientBoostingClassifier as Classifier  # slow to import
        from sklearn.ensemble import HistGradientBoostingRegressor as Regressor

        depth, l2 = self.max_depth, self.l2_regularization
        estimator = (Classifier if self._classifies else Regressor)(
            max_iter=parameters.whole("n_estimators", self.n_estimators, 1),
            learning_rate=parameters.number("learning_rate", self.learning_rate, "(0, inf)"),
            max_leaf_nodes=parameters.whole("max_leaf_nodes", self.max_leaf_nodes, 2),
            max_depth=None if depth is None else parameters.whole("max_depth", depth, 1),
            min_samples_leaf=parameters.whole("min_samples_leaf", self.min_samples_leaf, 1),
            l2_regularization=parameters.number("l2_regularization", l2, "[0, inf)"),
            early_stopping=False,
            random_state=0,
        )
        every = parameters.whole("every", self.every, 1)
        return _RefittingBoosting(schema, estimator, Encoded(schema), every, self.window)


BASELINES: dict[str, type[Baseline]] = {
    "no-change": NoChange,
    "majority": Majority,
    "refit": RefitTree,
    "refit-boosting": RefitBoosting,
}


def baseline(name: str, classifies: bool = True) -> Baseline:
    return BASELINES[name]().for_task(classifies)
