"""What a model has to beat. A baseline can only be evaluated, so it works a batch at a time."""

import time
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sapwood.model import parameters
from sapwood.model.base import Model
from sapwood.model.learner import Learner
from sapwood.table.batch import Batch, Floats
from sapwood.table.schema import Schema

Counts = NDArray[np.intp]
_FLOAT32 = float(np.finfo(np.float32).max)


class _Rule(Learner):
    def play(
        self, batch: Batch, first: int, seen: Counts, learned: int, by_code: Floats | None
    ) -> tuple[Floats, Floats | None]:
        """Learn the batch's first `learned` rows, and predict row `first + i` after `seen[i]`.

        Fills in `by_code` with probabilities. Gives the answers, and each row's seconds if they
        differ.
        """
        raise NotImplementedError

    def test_then_train(
        self, batch: Batch, first: int, delay: int, with_proba: bool
    ) -> tuple[Floats, Floats | None, Floats]:
        batch.adopt()
        labels = self.schema.labels
        seen = np.maximum(np.arange(first, len(batch)) - delay, 0)
        by_code = np.zeros((len(seen), len(labels))) if with_proba and labels else None
        start = time.perf_counter()
        answers, seconds = self.play(batch, first, seen, max(len(batch) - delay, 0), by_code)
        if seconds is None:
            seconds = np.full(len(seen), (time.perf_counter() - start) / max(len(seen), 1))
        proba = None if by_code is None or labels is None else by_code[:, labels.codes()]
        return answers, proba, seconds

    def count_nodes(self) -> int:
        return 0


class _NoChange(_Rule):
    last = np.nan

    def play(
        self, batch: Batch, first: int, seen: Counts, learned: int, by_code: Floats | None
    ) -> tuple[Floats, None]:
        lasts = np.concatenate([[self.last], batch.targets[:learned]])
        self.last, answers = lasts[-1], lasts[seen]
        if by_code is not None:
            answered = np.flatnonzero(~np.isnan(answers))
            by_code[answered, answers[answered].astype(np.intp)] = 1
        return answers, None


class _Majority(_Rule):
    counts = np.zeros(0)

    def play(
        self, batch: Batch, first: int, seen: Counts, learned: int, by_code: Floats | None
    ) -> tuple[Floats, None]:
        assert self.schema.labels is not None
        order = np.array(self.schema.labels.codes())
        steps = np.zeros((learned + 1, len(order)))
        steps[0, : len(self.counts)] = self.counts
        steps[np.arange(1, learned + 1), batch.targets[:learned].astype(np.intp)] = 1
        running = steps.cumsum(axis=0)
        self.counts, counts = running[-1].copy(), running[seen]
        totals = counts.sum(axis=1, keepdims=True)
        if by_code is not None:
            np.divide(counts, totals, out=by_code, where=totals > 0)
        return np.where(totals[:, 0] > 0, order[counts[:, order].argmax(axis=1)], np.nan), None


class _Mean(_Rule):
    total, rows = 0.0, 0

    def play(
        self, batch: Batch, first: int, seen: Counts, learned: int, by_code: Floats | None
    ) -> tuple[Floats, None]:
        totals = np.concatenate([[self.total], batch.targets[:learned]]).cumsum()
        rows = self.rows + seen
        self.total, self.rows = totals[-1], self.rows + learned
        return totals[seen] / np.where(rows > 0, rows, np.nan), None


class _Refit(_Rule):
    def __init__(self, schema: Schema, tree: Any, window: int | None, epsilon: float) -> None:
        self.tree, self.window, self.epsilon = tree, window, epsilon
        self.X: list[NDArray[np.float32]] = []
        self.y: list[Floats] = []
        self.due = 1  # rows until the next fit

    def play(
        self, batch: Batch, first: int, seen: Counts, learned: int, by_code: Floats | None
    ) -> tuple[Floats, Floats]:
        values = batch.values.clip(-_FLOAT32, _FLOAT32).astype(np.float32)  # as the tree has them
        answers, seconds = np.full(len(seen), np.nan), np.zeros(len(seen))
        taken = done = 0
        while taken < learned or done < len(seen):
            start = time.perf_counter()
            stop = int(seen.searchsorted(taken + self.due))  # the rows that the present tree gets
            if stop > done and hasattr(self.tree, "tree_"):
                rows = values[first + done : first + stop]
                answers[done:stop] = self.tree.predict(rows)
                if by_code is not None:
                    codes = self.tree.classes_.astype(np.intp)
                    by_code[done:stop, codes] = self.tree.predict_proba(rows)
                seconds[done:stop] = (time.perf_counter() - start) / (stop - done)
            start = time.perf_counter()
            more = min(self.due, learned - taken)
            self._learn(values[taken : taken + more], batch.targets[taken : taken + more])
            if stop:
                seconds[stop - 1] += time.perf_counter() - start
            taken, done = taken + more, stop
        return answers, seconds

    def _learn(self, X: NDArray[np.float32], y: Floats) -> None:
        self.X.append(X)
        self.y.append(y)
        self.due -= len(y)
        if self.due == 0:
            kept = slice(-self.window if self.window else None, None)
            self.X, self.y = [np.concatenate(self.X)[kept]], [np.concatenate(self.y)[kept]]
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # it doubts labels that are nearly all different
                self.tree.fit(self.X[0], self.y[0])
            self.due = max(1, round(self.epsilon * len(self.y[0]) / 2))

    def count_nodes(self) -> int:
        return int(self.tree.tree_.node_count) if hasattr(self.tree, "tree_") else 0


class Baseline(Model[_Rule]):
    unknown_features = "error"

    def __init__(self, categorical_features: Any = None) -> None:
        self.categorical_features = categorical_features


class NoChangeClassifier(Baseline):
    """The previous label."""

    _classifies = True

    def _make_core(self, schema: Schema) -> _Rule:
        return _NoChange(schema)


class NoChangeRegressor(NoChangeClassifier):
    _classifies = False


class MajorityClassifier(Baseline):
    """The commonest label so far, and the lowest among equals."""

    _classifies = True

    def _make_core(self, schema: Schema) -> _Rule:
        return _Majority(schema) if self._classifies else _Mean(schema)


class MeanRegressor(MajorityClassifier):
    _classifies = False


class RefitClassifier(Baseline):
    """A scikit-learn tree, fitted again whenever `epsilon` / 2 of the window's rows are new.

    It sees a category as a number: the place in which it first arrived.
    """

    _classifies = True

    def __init__(
        self,
        window: int | None = None,
        epsilon: float = 0.1,
        criterion: str | None = None,
        max_depth: int | None = 10,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        categorical_features: Any = None,
    ) -> None:
        self.window = window
        self.epsilon = epsilon
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.categorical_features = categorical_features

    def _make_core(self, schema: Schema) -> _Rule:
        criteria = ("gini", "entropy") if self._classifies else ("squared_error",)
        depth, window = self.max_depth, self.window
        tree = (DecisionTreeClassifier if self._classifies else DecisionTreeRegressor)(
            criterion=parameters.choice("criterion", self.criterion or criteria[0], criteria),
            max_depth=None if depth is None else parameters.whole("max_depth", depth, 1),
            min_samples_split=parameters.whole("min_samples_split", self.min_samples_split, 2),
            min_samples_leaf=parameters.whole("min_samples_leaf", self.min_samples_leaf, 1),
            random_state=0,
        )
        window = None if window is None else parameters.whole("window", window, 1)
        return _Refit(schema, tree, window, parameters.number("epsilon", self.epsilon, "[0, 1)"))


class RefitRegressor(RefitClassifier):
    _classifies = False


BASELINES: dict[str, tuple[type[Baseline], type[Baseline]]] = {
    "no-change": (NoChangeClassifier, NoChangeRegressor),
    "majority": (MajorityClassifier, MeanRegressor),
    "refit": (RefitClassifier, RefitRegressor),
}


def baseline(name: str, classifies: bool = True) -> Baseline:
    classifier, regressor = BASELINES[name]
    return classifier() if classifies else regressor()
