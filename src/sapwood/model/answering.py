"""The calls with which models and predictors answer rows.

Loading a predictor imports neither scikit-learn nor Arrow, so these import them on first use.
"""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.model.docstrings import describes_arguments
from sapwood.model.explaining.explanation import Explanation, explain_row
from sapwood.model.explaining.shapley import explained_labels, shap_values, without_lone_class
from sapwood.model.learner import FrozenLearner, Learner
from sapwood.table.alignment import check_aligned
from sapwood.table.pieces import Floats
from sapwood.tree.detaching import detach


def freeze_learner(learner: Learner) -> FrozenLearner:
    """A copy that shares nothing with the learner, which must not change during this call."""
    if isinstance(learner, FrozenLearner):
        return learner
    flat = learner.flatten()
    return FrozenLearner(detach(flat, learner.schema), flat)


@describes_arguments()
class Answering:
    __slots__ = ()

    _core: Learner | None
    _is_ensemble: bool

    @property
    def _origin(self) -> str:
        """The name of the model's class."""
        return type(self).__name__

    def _reading(self) -> AbstractContextManager[Learner]:
        """The learner to predict with."""
        raise NotImplementedError

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row.

        Returns
        -------
        ndarray of shape (rows,)
            The likeliest label, or the predicted value, of each row. Among equally likely labels,
            the first in `classes_` is chosen.
        """
        from sapwood.table.batch import decode_labels, read_cells

        with self._reading() as core:
            answers = core.predict(read_cells(core.schema, X, self._origin))
            return answers if core.schema.labels is None else decode_labels(core.schema, answers)

    def predict_one(self, x: Any) -> Any:
        """Predict one row.

        Returns
        -------
        label, float or None
            The likeliest label, or the predicted value. It is None while the model has no rows.
        """
        core = self._core
        return None if core is None else core.predict_one(x)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions for rows with known targets, without learning them.

        Returns
        -------
        float
            The accuracy, which is the share of the weight that is predicted rightly. For a
            regressor R², the share of the variance that is explained: 0 for the mean of `y`.
        """
        from sapwood.model.accuracy import score

        check_aligned(X=X, y=y, sample_weight=sample_weight)
        return score(y, self.predict(X), sample_weight, hasattr(self, "classes_"))

    def explain(self, x: Any, *, label: Any = None) -> Explanation:
        """Say why one row gets its prediction: the rules it meets, and each column's part.

        A tree or a forest explains a probability or a value, and a boosting model its raw score.
        An ensemble's parts are its `shap_values`, while a single tree's follow the row's path.

        Parameters
        ----------
        label : optional
            The class to explain. By default it is the predicted one, but for boosting with two
            classes the second, whose raw score is `decision_function`.

        Returns
        -------
        Explanation
            Its `base` and `contributions` add up to its `prediction`. It prints as a small table.
        """
        return self._explain(x, label, with_paths=True)

    def _explain(self, x: Any, label: Any, with_paths: bool) -> Explanation:
        with self._reading() as core:
            return explain_row(core, x, label, self._is_ensemble, with_paths)

    def shap_values(self, X: Any) -> Floats:
        """Give each column's exact Shapley value in each row's answer (path-dependent TreeSHAP).

        With the base they add up to the probability or the predicted value, and for boosting to
        the raw score.

        Returns
        -------
        ndarray of shape (rows, columns + 1), or (rows, columns + 1, classes)
            The base, which is the answer while no column is known, comes last. With two classes
            they are the second's values, and only more classes have the third axis.
        """
        return without_lone_class(self._shap_values(X))

    def _shap_values(self, X: Any, labels: list[Any] | None = None) -> Floats:
        """A shard is told which of its ensemble's labels to explain."""
        from sapwood.table.batch import read_rows

        with self._reading() as core:  # a copy, so that updates need not wait for the long part
            frozen, threads = freeze_learner(core), core.threads
        rows = read_rows(frozen.schema, X, self._origin)
        return shap_values(frozen.trees(), rows, labels or explained_labels(frozen.schema), threads)

    @property
    def n_features_in_(self) -> int:
        """How many columns a row has."""
        with self._reading() as core:
            return len(core.schema.features)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns' names, if they have any."""
        with self._reading() as core:
            if not core.schema.named:
                raise AttributeError("the model's columns have no names")
            return np.array(core.schema.features, dtype=object)


@describes_arguments()
class Classifying(Answering):
    """A regressor's predictor has these calls too, and refuses them."""

    __slots__ = ()

    @property
    def classes_(self) -> NDArray[Any]:
        """A classifier's labels, in order."""
        from sapwood.table.batch import sorted_labels

        with self._reading() as core:
            if core.schema.labels is None:
                raise AttributeError("a regressor has no classes")
            return sorted_labels(core.schema)

    def predict_proba(self, X: Any) -> Floats:
        """Give each row's probabilities. A regressor's predictor raises TypeError.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.
        """
        from sapwood.table.batch import read_cells

        with self._reading() as core:
            return core.predict_proba(read_cells(core.schema, X, self._origin))

    def predict_log_proba(self, X: Any) -> Floats:
        """Give the natural logarithm of `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The logarithms, which are -inf where a probability is 0.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """Give one row's probabilities. A regressor's predictor raises TypeError.

        Returns
        -------
        dict
            `{label: probability}` in the order of `classes_`; empty while the model has no rows.
        """
        core = self._core
        return {} if core is None else core.predict_proba_one(x)
