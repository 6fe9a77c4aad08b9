"""Rows in the form that a scikit-learn estimator can take, text and missing values included."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from sapwood.evaluation.turn import Turn
from sapwood.table.batch import Floats
from sapwood.table.cells import Kind
from sapwood.table.columns import Coded, Column, as_values
from sapwood.table.schema import Schema

MOST_INDICATORS = 64  # for one column; its rarer categories share the last


def _parts(estimator: Any) -> list[Any]:
    """The estimator, and all the estimators inside it."""
    inner = estimator.get_params(deep=True).values()
    return [estimator, *(part for part in inner if hasattr(part, "get_params"))]


def prepares_its_input(estimator: Any) -> bool:
    """Whether any part of it picks columns, encodes text, or may do so for all that we know."""
    for part in _parts(estimator):
        if isinstance(part, ColumnTransformer | FunctionTransformer):
            return True
        if hasattr(part, "transform") and not hasattr(part, "predict"):
            if not type(part).__module__.startswith("sklearn."):
                return True
            if get_tags(part).input_tags.categorical or get_tags(part).input_tags.string:
                return True
        declared = getattr(part, "categorical_features", None)
        if isinstance(declared, Collection) and not isinstance(declared, str):
            return True
        if isinstance(getattr(part, "monotonic_cst", None), dict):  # by the columns' names
            return True
    return False


class Numbers:
    """Rows as a matrix, in which a category is its place in the order of arrival."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def rows(self, turn: Turn) -> Any:
        return turn.batch.values

    def join(self, parts: Sequence[Any]) -> Any:
        return np.concatenate(parts)

    def fit(self, estimator: Any, X: Any, y: Any, **arguments: Any) -> None:
        """Fit the estimator, and remember how to `prepare` rows for it."""
        estimator.fit(X, y, **arguments)

    def prepare(self, X: Any) -> Any:
        return X


class Encoded(Numbers):
    """For an estimator that expects numbers, of which some may be categories or missing."""

    def fit(self, estimator: Any, X: Floats, y: Any, **arguments: Any) -> None:
        categorical = [at for at in range(X.shape[1]) if self.schema.kind(at) == Kind.CATEGORY]
        # A pipeline and a search only pass their rows on, and their own tags say nothing.
        parts = [part for part in _parts(estimator) if not _passes_rows_on(part)]
        self.kept: dict[int, Floats] = {}
        self.encoder = None
        if not all(get_tags(part).input_tags.allow_nan for part in parts):
            if any(type(part).__module__.startswith("sklearn.impute") for part in parts):
                numbers = "passthrough"
            else:
                numbers = SimpleImputer(strategy="median", keep_empty_features=True)
            text = OneHotEncoder(
                handle_unknown="infrequent_if_exist",
                max_categories=MOST_INDICATORS,
                sparse_output=False,
            )
            self.encoder = ColumnTransformer([("text", text, categorical)], remainder=numbers)
        elif categorical and has_fit_parameter(estimator, "categorical_feature"):  # LightGBM
            arguments["categorical_feature"] = categorical
        elif categorical and hasattr(estimator, "categorical_features"):
            estimator.set_params(categorical_features=categorical)
            if most := getattr(estimator, "max_bins", None):
                self.kept = {at: _commonest(X[:, at], most) for at in categorical}
        # Some estimators drop a column that has no values, and others fail on it.
        self.empty = np.flatnonzero(np.isnan(X).all(axis=0))
        if self.encoder is not None:
            self.encoder.fit(self._cleared(X))
        estimator.fit(self.prepare(X), y, **arguments)

    def _cleared(self, X: Floats) -> Floats:
        X = X.copy()
        for column, codes in self.kept.items():
            X[~np.isin(X[:, column], codes), column] = np.nan
        X[:, self.empty] = 0
        return X

    def prepare(self, X: Floats) -> Any:
        X = self._cleared(X)
        return X if self.encoder is None else self.encoder.transform(X)


def _passes_rows_on(part: Any) -> bool:
    return isinstance(part, Pipeline) or type(part).__module__.startswith("sklearn.model_selection")


def _commonest(column: Floats, most: int) -> Floats:
    codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return codes[np.argsort(-counts, kind="stable")[:most]]


class AsGiven(Numbers):
    """Rows with their own values: a pandas DataFrame, or an array if the columns have no names."""

    def rows(self, turn: Turn) -> Any:
        X, self.categorical = turn.examples.X, turn.examples.categorical
        if X.names is None:
            return np.column_stack([_values(column) for column in X.columns])

        import pandas as pd

        return pd.DataFrame(dict(zip(X.names, map(_values, X.columns), strict=True)))

    def join(self, parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], np.ndarray):
            return super().join(parts)
        import pandas as pd

        return pd.concat(parts, ignore_index=True)

    def fit(self, estimator: Any, X: Any, y: Any, **arguments: Any) -> None:
        if not isinstance(X, np.ndarray):
            X = X.infer_objects()
            self.columns = X.columns
            # Without this, a few rows in which some text is all missing would look like numbers.
            self.types = {name: kind for name, kind in X.dtypes.items() if kind.kind == "O"}
            self.types |= dict.fromkeys(self.categorical.intersection(X.columns), "category")
        estimator.fit(self.prepare(X), y, **arguments)

    def prepare(self, X: Any) -> Any:
        if isinstance(X, np.ndarray):
            return X
        return X.reindex(columns=self.columns).infer_objects().astype(self.types)


def _values(column: Column) -> Any:
    if not isinstance(column, Coded) and column.dtype != object:
        return column
    return np.fromiter((np.nan if each is None else each for each in as_values(column)), object)
