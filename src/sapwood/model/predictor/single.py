"""The public calls of a predictor. What needs scikit-learn or Arrow imports it on first use."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import MethodType
from typing import Any

import numpy as np

from sapwood.model.answering import Classifying
from sapwood.model.docstrings import describes_arguments
from sapwood.model.intervals import ErrorTable
from sapwood.model.learner import FrozenLearner
from sapwood.model.predictor.summary import Summary
from sapwood.persistence import format as file_format
from sapwood.persistence.overwriting import check_holds_no_model, writing_alone
from sapwood.persistence.trees import pack_trees
from sapwood.persistence.values import storable_metadata, storable_schema
from sapwood.table.pieces import Floats


class _OnlyOfBoostedClassifiers:
    """A method that other predictors do not have, since scikit-learn calls the first it finds."""

    def __init__(self, method: Callable[["Predictor", Any], Floats]) -> None:
        self.method = method

    def __get__(self, predictor: "Predictor | None", kind: type) -> Callable[..., Floats]:
        if predictor is not None and predictor._origin != "DynamicBoostingClassifier":
            raise AttributeError(f"a {predictor._origin} has no {self.method.__name__}")
        return self.method if predictor is None else MethodType(self.method, predictor)


@describes_arguments()
class Predictor(Classifying):
    """A model as it was when `model.freeze()` was called, for predicting only.

    It answers exactly as the model did. It holds no rows, no keys and only the categories that its
    trees test or many rows have. It never changes, so threads share it without a lock. It can be
    pickled, or saved for `sapwood.load`.

    Examples
    --------
    >>> import sapwood
    >>> model = sapwood.DynamicTreeClassifier().fit([{"age": 20}, {"age": 60}], ["no", "yes"])
    >>> model.freeze().save("churn.sapwood")
    >>> sapwood.load("churn.sapwood").predict_one({"age": 55})
    'yes'
    """

    __slots__ = (
        "__weakref__",
        "_codes",
        "_core",
        "_errors",
        "_is_ensemble",
        "_metadata",
        "_origin",
        "_summary",
    )

    _core: FrozenLearner
    _origin: str  # the name of the model's class
    _is_ensemble: bool
    _metadata: dict[str, Any]
    _codes: list[list[int]] | None  # by column, the model's own code for each listed category
    _errors: ErrorTable | None  # for intervals
    _summary: Summary

    def __init__(self) -> None:
        raise TypeError("a Predictor comes from model.freeze() or sapwood.load()")

    def __repr__(self) -> str:
        return f"<Predictor of a {self._origin}, {self.n_features_in_} columns>"

    def _reading(self) -> AbstractContextManager[FrozenLearner]:
        return nullcontext(self._core)

    def _encode(self, X: Any) -> Floats:
        from sapwood.table.batch import read_rows

        return read_rows(self._core.schema, X, self._origin)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Give bounds for each row's target, as the boosted regressor did. Others are refused.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper bounds.
        """
        return self._error_table().bounds(self.predict(X), coverage)

    def _error_table(self) -> ErrorTable:
        if self._core.schema.labels is not None:
            raise TypeError("a classifier has no intervals; its probabilities say how sure it is")
        if self._errors is not None:
            return self._errors
        if self._origin == "DynamicBoostingRegressor":
            raise ValueError("this predictor is older than intervals; freeze its model again")
        raise ValueError(f"a {self._origin} has no intervals; a DynamicBoostingRegressor has")

    def encode(self, X: Any) -> Floats:
        """Turn rows into what the model's exports take, if they were made at the same moment.

        Returns
        -------
        ndarray of shape (rows, columns)
            As the model's `encode` gave, but a category that the predictor does not list is -1.
            No tree tests it, so the answers are the same.
        """
        rows = self._encode(X).copy()
        for column, vocabulary in enumerate(self._core.schema.vocabularies):
            if vocabulary is not None:
                if self._codes is None:
                    raise ValueError(
                        "this predictor lacks its model's codes for categories: it is of shards, "
                        "which each have their own, or is old and must be frozen again"
                    )
                listed = rows[:, column] >= 0
                rows[listed, column] = np.take(
                    self._codes[column], rows[listed, column].astype(int)
                )
        return rows

    @_OnlyOfBoostedClassifiers
    def decision_function(self, X: Any) -> Floats:
        """Give a boosted classifier's raw scores. Like their models, other predictors lack this.

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows,), or (rows, classes)
            The second class's log-odds, or with more classes a score for each.
        """
        from sapwood.table.batch import read_cells

        scores = self._core.raw_scores(read_cells(self._core.schema, X, self._origin))
        return scores[:, 0] if len(self._core.schema.labels or ()) == 2 else scores

    def fit(self, X: Any, y: Any = None) -> None:
        """Raise TypeError. scikit-learn takes only what has this method for an estimator.

        Parameters
        ----------
        X : table
            It is not read.
        y : sequence, optional
            Nor is this.
        """
        raise TypeError(
            "a Predictor cannot learn; wrap it in sklearn.frozen.FrozenEstimator, or fit a model"
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        classifies = self._core.schema.labels is not None
        return Tags(
            estimator_type="classifier" if classifies else "regressor",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags() if classifies else None,
            regressor_tags=None if classifies else RegressorTags(),
            input_tags=InputTags(allow_nan=True),
        )

    @property
    def metadata_(self) -> dict[str, Any]:
        """A copy of the model's `metadata_`, without the feed's position, which can name rows."""
        return self._metadata

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the predictor to a file for `sapwood.load`. A kill leaves the old file or the new.

        Parameters
        ----------
        path : str or path
            The file to write or replace.
        overwrite : bool, default False
            Replace the file even if it holds a model. By default that is a ValueError.
        """
        storable_metadata(self._metadata)
        with writing_alone(path):
            if not overwrite:
                check_holds_no_model(path, "pass overwrite=True")
            file_format.save(path, self._contents(for_file=True))

    def _contents(self, for_file: bool) -> dict[str, Any]:
        schema = self._core.schema
        return {
            "class": "Predictor",
            "model": self._origin,
            "ensemble": self._is_ensemble,
            "metadata": self._metadata,
            "schema": storable_schema(schema.state()) if for_file else schema.state(),
            "ignores_unknown": schema.adds_columns,
            "trees": pack_trees(self._core.flatten()),
            "codes": self._codes,
            "errors": self._errors and dict(vars(self._errors)),
            "summary": self._summary.stored(),
        }
