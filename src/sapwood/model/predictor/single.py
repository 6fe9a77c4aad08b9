"""The public calls of a predictor. What needs scikit-learn or Arrow imports it on first use."""

import os
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sapwood.model.explaining.explanation import Explanation, explain_row
from sapwood.model.explaining.shapley import explained_labels, shap_values, without_lone_class
from sapwood.model.intervals import ErrorTable
from sapwood.model.learner import FrozenLearner
from sapwood.model.predictor.summary import Summary
from sapwood.persistence import format as file_format
from sapwood.persistence.overwriting import check_holds_no_model, writing_alone
from sapwood.persistence.trees import pack_trees
from sapwood.persistence.values import storable_metadata, storable_schema
from sapwood.table.schema import Schema

if TYPE_CHECKING:
    from sapwood.table.batch import Floats
    from sapwood.table.pieces import Cells


class _OnlyOfBoostedClassifiers:
    """A method that other predictors do not have, since scikit-learn calls the first it finds."""

    def __init__(self, method: Callable[["Predictor", Any], "Floats"]) -> None:
        self.method = method

    def __get__(self, predictor: "Predictor | None", kind: type) -> Callable[..., "Floats"]:
        if predictor is not None and predictor._origin != "DynamicBoostingClassifier":
            raise AttributeError(f"a {predictor._origin} has no {self.method.__name__}")
        return self.method if predictor is None else MethodType(self.method, predictor)


class Predictor:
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
        "_errors",
        "_is_ensemble",
        "_learner",
        "_metadata",
        "_origin",
        "_summary",
    )

    _learner: FrozenLearner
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

    def _encode(self, X: Any) -> "Floats":
        from sapwood.table.batch import read_rows

        return read_rows(self._learner.schema, X, self._origin)

    def _cells(self, X: Any) -> "Cells":
        from sapwood.table.batch import read_cells

        return read_cells(self._learner.schema, X, self._origin)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row of a table.

        Parameters
        ----------
        X : table
            An array, a data frame, an Arrow table or a list of dicts, with the model's columns.

        Returns
        -------
        ndarray of shape (rows,)
            The likeliest label, or the predicted value, of each row.
        """
        from sapwood.table.batch import decode_labels

        schema, answers = self._learner.schema, self._learner.predict(self._cells(X))
        return answers if schema.labels is None else decode_labels(schema, answers)

    def predict_proba(self, X: Any) -> "Floats":
        """Give each row's probabilities. A regressor raises TypeError.

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.
        """
        return self._learner.predict_proba(self._cells(X))

    def predict_log_proba(self, X: Any) -> "Floats":
        """Give the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The logarithms, which are -inf where a probability is 0.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> "Floats":
        """Give bounds for each row's target, as the boosted regressor did. Others are refused.

        Parameters
        ----------
        X : table
            As for `predict`.
        coverage : float, default 0.9
            The share of the targets that should lie within their bounds; at most 0.999.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper bounds.
        """
        return self._error_table().bounds(self.predict(X), coverage)

    def _error_table(self) -> ErrorTable:
        if self._learner.schema.labels is not None:
            raise TypeError("a classifier has no intervals; its probabilities say how sure it is")
        if self._errors is not None:
            return self._errors
        if self._origin == "DynamicBoostingRegressor":
            raise ValueError("this predictor is older than intervals; freeze its model again")
        raise ValueError(f"a {self._origin} has no intervals; a DynamicBoostingRegressor has")

    def predict_one(self, x: Any) -> Any:
        """Predict one row.

        Parameters
        ----------
        x : dict, sequence or 1-D array
            The row. A column that a dict lacks is missing.

        Returns
        -------
        label or float
            The likeliest label, or the predicted value.
        """
        return self._learner.predict_one(x)

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """Give one row's probabilities. A regressor raises TypeError.

        Parameters
        ----------
        x : dict, sequence or 1-D array
            As for `predict_one`.

        Returns
        -------
        dict
            `{label: probability}`, in the order of `classes_`.
        """
        return self._learner.predict_proba_one(x)

    def explain(self, x: Any, *, label: Any = None) -> Explanation:
        """Say why one row gets its prediction, as the model's `explain` did.

        Parameters
        ----------
        x : dict, sequence or 1-D array
            As for `predict_one`.
        label : optional
            The class to explain, in a classifier.

        Returns
        -------
        Explanation
            The rules that the row meets, and each column's part in the answer.
        """
        return self._explain(x, label, with_paths=True)

    def _explain(self, x: Any, label: Any, with_paths: bool) -> Explanation:
        return explain_row(self._learner, x, label, self._is_ensemble, with_paths)

    def shap_values(self, X: Any) -> "Floats":
        """Give each column's exact Shapley value in each row's answer, as the model did.

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, columns + 1), or (rows, columns + 1, classes)
            The base comes last. With two classes they are the second's values.
        """
        return without_lone_class(self._shap_values(X, explained_labels(self._learner.schema)))

    def _shap_values(self, X: Any, labels: list[Any]) -> "Floats":
        return shap_values(self._learner.trees(), self._encode(X), labels, 1)

    def encode(self, X: Any) -> "Floats":
        """Turn rows into what the model's exports take, if they were made at the same moment.

        Parameters
        ----------
        X : table
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, columns)
            As the model's `encode` gave, but a category that the predictor does not list is -1.
            No tree tests it, so the answers are the same.
        """
        rows = self._encode(X).copy()
        for column, vocabulary in enumerate(self._learner.schema.vocabularies):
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions for these rows.

        Parameters
        ----------
        X : table
            As for `predict`.
        y : sequence
            Each row's true label or value.
        sample_weight : sequence of float, optional
            How much each row counts; 1 by default.

        Returns
        -------
        float
            The accuracy, or for a regressor R².
        """
        from sklearn.metrics import r2_score

        from sapwood.model.accuracy import accuracy
        from sapwood.table.alignment import check_aligned

        check_aligned(X=X, y=y, sample_weight=sample_weight)
        metric = r2_score if self._learner.schema.labels is None else accuracy
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    @_OnlyOfBoostedClassifiers
    def decision_function(self, X: Any) -> "Floats":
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
        scores = self._learner.raw_scores(self._cells(X))
        return scores[:, 0] if len(self._learner.schema.labels or ()) == 2 else scores

    def fit(self, X: Any, y: Any = None) -> None:
        """Raise TypeError. scikit-learn takes only what has this method for an estimator.

        Parameters
        ----------
        X, y
            They are not read.
        """
        raise TypeError(
            "a Predictor cannot learn; wrap it in sklearn.frozen.FrozenEstimator, or fit a model"
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        classifies = self._learner.schema.labels is not None
        return Tags(
            estimator_type="classifier" if classifies else "regressor",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags() if classifies else None,
            regressor_tags=None if classifies else RegressorTags(),
            input_tags=InputTags(allow_nan=True),
        )

    @property
    def classes_(self) -> NDArray[Any]:
        """A classifier's labels, in order."""
        from sapwood.table.batch import sorted_labels

        if self._learner.schema.labels is None:
            raise AttributeError("a regressor has no classes")
        return sorted_labels(self._learner.schema)

    @property
    def n_features_in_(self) -> int:
        """How many columns a row has."""
        return len(self._learner.schema.features)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns' names, if they have any."""
        return feature_names(self._learner.schema)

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
        schema = self._learner.schema
        return {
            "class": "Predictor",
            "model": self._origin,
            "ensemble": self._is_ensemble,
            "metadata": self._metadata,
            "schema": storable_schema(schema.state()) if for_file else schema.state(),
            "ignores_unknown": schema.adds_columns,
            "trees": pack_trees(self._learner.flatten()),
            "codes": self._codes,
            "errors": self._errors and dict(vars(self._errors)),
            "summary": self._summary.stored(),
        }


def feature_names(schema: Schema) -> NDArray[np.object_]:
    if not schema.named:
        raise AttributeError("the model's columns have no names")
    return np.array(schema.features, dtype=object)
