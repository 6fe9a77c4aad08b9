"""What a model has to beat. A baseline can only be evaluated, so it works a batch at a time."""

import time
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sapwood.evaluation.turn import Turn
from sapwood.model import parameters
from sapwood.model.base import Model
from sapwood.model.learner import Learner
from sapwood.table.batch import Floats
from sapwood.table.schema import Schema

_FLOAT32 = float(np.finfo(np.float32).max)


class Rule(Learner):
    """A learner written in Python, which plays a whole turn at once."""

    def play(self, turn: Turn) -> None:
        """A rule that leaves `turn.seconds` at zero is given an even share of the turn's time."""
        raise NotImplementedError

    def count_nodes(self) -> int:
        return 0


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
        steps[np.arange(1, len(steps)), turn.batch.targets[: turn.learned].astype(np.intp)] = 1
        running = steps.cumsum(axis=0)
        self.counts, counts = running[-1].copy(), running[turn.seen][:, turn.codes]
        totals = counts.sum(axis=1, keepdims=True)
        if turn.proba is not None:
            np.divide(counts, totals, out=turn.proba, where=totals > 0)
        turn.answers = np.where(totals[:, 0], np.take(turn.codes, counts.argmax(axis=1)), np.nan)


class _Mean(Rule):
    total, rows = 0.0, 0

    def play(self, turn: Turn) -> None:
        totals = np.concatenate([[self.total], turn.batch.targets[: turn.learned]]).cumsum()
        rows = self.rows + turn.seen
        self.total, self.rows = totals[-1], self.rows + turn.learned
        turn.answers = totals[turn.seen] / np.where(rows > 0, rows, np.nan)


class _Refit(Rule):
    def __init__(self, schema: Schema, tree: Any, window: int | None, epsilon: float) -> None:
        self.tree, self.window, self.epsilon = tree, window, epsilon
        self.X: list[NDArray[np.float32]] = []
        self.y: list[Floats] = []
        self.due = 1  # rows until the next fit

    def play(self, turn: Turn) -> None:
        values = turn.batch.values.clip(-_FLOAT32, _FLOAT32).astype(np.float32)
        taken = done = 0
        while taken < turn.learned or done < len(turn.seen):
            start = time.perf_counter()
            stop = int(turn.seen.searchsorted(taken + self.due))  # the present tree's rows end here
            if stop > done and hasattr(self.tree, "tree_"):
                rows = values[turn.first + done : turn.first + stop]
                turn.answers[done:stop] = self.tree.predict(rows)
                if turn.proba is not None:
                    places = turn.places[self.tree.classes_.astype(np.intp)]
                    turn.proba[done:stop, places] = self.tree.predict_proba(rows)
                turn.seconds[done:stop] = (time.perf_counter() - start) / (stop - done)
            start = time.perf_counter()
            more = slice(taken, min(taken + self.due, turn.learned))
            self._learn(values[more], turn.batch.targets[more])
            if stop:
                turn.seconds[stop - 1] += time.perf_counter() - start
            taken, done = more.stop, stop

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


class Baseline(Model[Rule]):
    unknown_features = "error"

    def __init__(self, categorical_features: Any = None) -> None:
        self.categorical_features = categorical_features


class NoChangeClassifier(Baseline):
    """The previous label."""

    _classifies = True

    def _make_core(self, schema: Schema) -> Rule:
        return _NoChange(schema)


class NoChangeRegressor(NoChangeClassifier):
    _classifies = False


class MajorityClassifier(Baseline):
    """The commonest label so far, and the lowest among equals."""

    _classifies = True

    def _make_core(self, schema: Schema) -> Rule:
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
        self._keep(locals())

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
