"""A scikit-learn estimator that is fitted again on a timer, as most models in production are."""

from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor

from sapwood.evaluation.estimator_input import AsGiven, Encoded, Numbers, prepares_its_input
from sapwood.evaluation.rules import Baseline, Rule
from sapwood.evaluation.turn import Turn
from sapwood.model import parameters
from sapwood.model.interface import Handle
from sapwood.table.batch import Floats, decode_labels
from sapwood.table.schema import Schema


class Refitting(Rule):
    """Holds the latest rows, and fits a new copy of the estimator whenever one is due."""

    def __init__(
        self, schema: Schema, estimator: Any, form: Numbers, every: int, window: Any
    ) -> None:
        self.estimator, self.form, self.every = estimator, form, every
        self.window = None if window is None else parameters.whole("window", window, 1)
        self.X: list[Any] = []
        self.y: list[Floats] = []
        self.weights: list[Floats] = []
        self.fitted: Any = None
        self.rows = 0  # all that were learned
        self.due = self.interval(0)  # rows until the next fit

    def interval(self, held: int) -> int:
        """The rows from a fit on `held` rows to the next."""
        return self.every

    def play(self, turn: Turn) -> None:
        X, taken, done = self.form.rows(turn), 0, 0
        while taken < turn.learned or done < len(turn.seen):
            # The present fit answers all rows that come before the label that makes another due.
            stop, began = int(turn.seen.searchsorted(taken + self.due)), perf_counter()
            if stop > done and self.fitted is not None:
                self._answer(turn, X[turn.first + done : turn.first + stop], slice(done, stop))
                turn.seconds[done:stop] += (perf_counter() - began) / (stop - done)
            more, began = slice(taken, min(taken + self.due, turn.learned)), perf_counter()
            if more.stop > taken:
                targets, weights = turn.batch.targets[more], turn.batch.weights[more]
                self._learn(X[more].copy(), targets.copy(), weights.copy())
            turn.charge(stop - 1, began)
            taken, done = more.stop, stop

    def _learn(self, X: Any, y: Floats, weights: Floats) -> None:
        self.X.append(X)
        self.y.append(y)
        self.weights.append(weights)
        self.rows, self.due = self.rows + len(y), self.due - len(y)
        if self.due == 0:
            kept = slice(-self.window if self.window else None, None)
            self.X, self.y = [self.form.join(self.X)[kept]], [np.concatenate(self.y)[kept]]
            self.weights = [weights := np.concatenate(self.weights)[kept]]
            self.due = self.interval(len(weights))
            if weights.any():
                # Not every estimator takes weights, so it gets them only where they matter.
                arguments = {} if (weights == 1).all() else {"sample_weight": weights}
                self.fitted = self.fit(self.X[0], self.y[0], **arguments)

    def fit(self, X: Any, targets: Floats, **arguments: Any) -> Any:
        classifies = self.schema.labels is not None
        y = self.labels_of(targets) if classifies else targets
        # Many estimators refuse a single row or a single class, where there is one answer anyway.
        if len(y) == 1 or (classifies and (targets == targets[0]).all()):
            return (DummyClassifier() if classifies else DummyRegressor()).fit(X, y)
        self.form.fit(estimator := clone(self.estimator), X, y, **arguments)
        return estimator

    def _answer(self, turn: Turn, X: Any, part: slice) -> None:
        if not isinstance(self.fitted, DummyClassifier | DummyRegressor):
            X = self.form.prepare(X)
        answers = np.ravel(self.fitted.predict(X))
        turn.answers[part] = self.codes_of(answers) if turn.codes else answers
        if turn.proba is not None:
            places = turn.places[self.codes_of(self.fitted.classes_)]
            turn.proba[part, places] = self.fitted.predict_proba(X)

    # The estimator gets the labels themselves, since its `class_weight` may name them.

    def labels_of(self, codes: Floats) -> Any:
        return decode_labels(self.schema, codes)

    def codes_of(self, labels: Any) -> Any:
        assert self.schema.labels is not None
        return [self.schema.labels.find(label, 0) for label in labels.tolist()]


class _Refitted(Baseline):
    def __init__(self, estimator: Any, every: int, window: int | None) -> None:
        self.estimator, self.every, self.window = estimator, every, window
        # Stacking's default last step has probabilities, but that shows only once it is fitted.
        stacks = getattr(estimator, "final_estimator", False) is None
        self.has_probabilities = hasattr(estimator, "predict_proba") or stacks
        if prepares_its_input(estimator):
            self.leave_features_alone()

    def _make_core(self, schema: Schema) -> Rule:
        form = Encoded(schema) if self.encodes_features else AsGiven(schema)
        every = parameters.whole("every", self.every, 1)
        return Refitting(schema, self.estimator, form, every, self.window)

    def last_fit(self) -> Any:
        return self._core.fitted if isinstance(self._core, Refitting) else None


class Refit(BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator, fitted again every so many rows, as a model for `evaluate`.

    Use it to compare a sapwood model with the one that you refit today. The first fit comes after
    `every` rows; the rows before it get no prediction. A second `evaluate`
    goes on from the rows that the first one left; a copy or a pickle starts without them.

    The table may have text and missing values. An estimator that picks or encodes columns itself,
    such as a pipeline with a `ColumnTransformer`, gets them as they are, in a pandas DataFrame.
    LightGBM and histogram boosting are told which columns are categories. Other estimators that
    accept NaN get a category as a number. The rest get one-hot categories, and the median for a
    missing number.

    Parameters
    ----------
    estimator : scikit-learn classifier or regressor
        It is cloned for each fit, and never changed.
    every : int
        The rows learned from one fit to the next.
    window : int or None
        Each fit uses this many of the latest rows; by default, all.

    Attributes
    ----------
    estimator_ : estimator
        The latest fit. It is a dummy estimator if the rows had only one class.

    Examples
    --------
    >>> import sapwood
    >>> from sapwood.streams import read
    >>> from sklearn.linear_model import LogisticRegression
    >>> nightly = sapwood.Refit(LogisticRegression(), every=500, window=1000)
    >>> result = sapwood.evaluate(nightly, read("sea", limit=3000))
    >>> result.history["window_accuracy"][-1].as_py() > 0.8
    True
    """

    def __init__(self, estimator: Any, every: int = 1000, window: int | None = None) -> None:
        self.estimator, self.every, self.window = estimator, every, window
        self._wrapped: _Refitted | None = None

    def set_params(self, **params: Any) -> Any:
        """Change parameters, as in scikit-learn. The rows learned so far are forgotten.

        Parameters
        ----------
        **params
            New values by name, such as `every=500` or `estimator__max_depth=3`.

        Returns
        -------
        Refit
            This object.
        """
        self._wrapped = None
        return super().set_params(**params)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_wrapped": None}

    @property
    def estimator_(self) -> Any:
        if self._wrapped is None or (fitted := self._wrapped.last_fit()) is None:
            raise AttributeError(f"this Refit has not yet learned the {self.every} rows for a fit")
        return fitted

    def __sapwood_model__(self) -> Baseline:
        """The model that `evaluate` runs in its place."""
        if self._wrapped is None:
            estimator = self.estimator
            usable = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
            if not (usable and (is_classifier(estimator) or is_regressor(estimator))):
                raise TypeError(
                    "estimator must be an instance of a scikit-learn classifier or regressor, "
                    f"not {estimator!r:.60}"
                )
            wrapped = _Refitted(estimator, self.every, self.window)
            wrapped.for_task(is_classifier(estimator))
            Handle(wrapped).new_learner()  # checks the parameters
            self._wrapped = wrapped
        return self._wrapped
