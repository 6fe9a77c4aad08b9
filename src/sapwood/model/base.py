"""The estimator protocol, written once over a compiled `Learner`."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from sapwood.model import parameters
from sapwood.model.answering import Answering, Classifying
from sapwood.model.docstrings import describes_arguments
from sapwood.model.learner import Learner
from sapwood.model.saving import Storable
from sapwood.model.stand_in import before_writing, guess_rows, lending, reading
from sapwood.persistence.overwriting import Files
from sapwood.table.batch import (
    Batch,
    read_classes,
    read_examples,
)
from sapwood.table.schema import Schema

Core = TypeVar("Core", bound=Learner)
Result = TypeVar("Result")

_publishing = threading.Lock()


@describes_arguments()
class Model(Storable, BaseEstimator, Generic[Core]):  # type: ignore[misc]
    """All that a model has learned lives in its core, which `fit` replaces in one step.

    Parameters are read when a core is made: by `fit`, or by the first call that learns.

    Parameters
    ----------
    categorical_features : list or None
        Columns of numbers to treat as categories, by name, index or mask. Text and booleans always
        are categories.
    unknown_features : "error" or "add"
        What to do with a column that the first rows did not have. With "add", learning adds it and
        prediction ignores it.
    """

    categorical_features: Any
    unknown_features: str

    _core: Core | None = None
    _classifies: bool

    def _make_core(self, schema: Schema) -> Core:
        """Check the parameters and make an empty core."""
        raise NotImplementedError

    def _new_core(self) -> Core:
        unknown = parameters.choice("unknown_features", self.unknown_features, ("error", "add"))
        categorical = parameters.column_list("categorical_features", self.categorical_features)
        core = self._make_core(
            Schema(self._classifies, categorical, unknown == "add", self._forgets)
        )
        core.parameters = copy.deepcopy(self.get_params(deep=False))
        return core

    def _update(self, change: Callable[[Core], Result]) -> Result:
        """Apply a change under the lock. A first core is kept only if its change goes through."""
        if self._core is None:
            core = self._new_core()
            result = change(core)
            with _publishing:
                if self._core is None:
                    if core.schema.defined:
                        self._core = core
                    return result
        with self._locked() as core:
            return change(core)

    def _fitted_core(self) -> Core:
        core = self._core
        if core is None:
            raise NotFittedError(f"This {type(self).__name__} has not learned any rows yet")
        return core

    @contextmanager
    def _locked(self) -> Iterator[Core]:
        core = self._fitted_core()
        with core.lock:
            core.settle()
            yield core

    @contextmanager
    def _inspecting(self) -> Iterator[Core]:
        """The core, for a long call that changes nothing. Other threads may predict meanwhile."""
        with self._locked() as core, lending(core):
            yield core

    @contextmanager
    def _reading(self) -> Iterator[Learner]:
        """What to predict with. During another thread's long write, it is the state before."""
        with reading(self._fitted_core()) as learner:
            if not learner.lock.times_held():
                yield learner
                return
            with self._locked() as core:
                yield core

    def _read(self, core: Core, X: Any, y: Any, sample_weight: Any = None) -> Batch:
        before_writing(core, guess_rows(X))
        return read_examples(core.schema, X, y, sample_weight, type(self).__name__)

    def _read_first(self, core: Core, X: Any, y: Any, sample_weight: Any) -> Batch:
        batch = self._read(core, X, y, sample_weight)
        if len(batch) == 0:
            raise ValueError("X has 0 rows, while fit needs at least 1")
        if not batch.weights.any():
            raise ValueError("every sample_weight is zero")
        return batch

    # Learning

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start again from these rows."""
        core = self._new_core()
        core.learn(self._read_first(core, X, y, sample_weight))
        self._core = core
        return self

    def learn_one(self, x: Any, y: Any, *, weight: float = 1.0) -> Any:
        """Learn one row.

        Parameters
        ----------
        y : label or float
            Its label or value.
        weight : float, default 1
            How much it counts.

        Returns
        -------
        None
            A model that keeps no rows has no key to give.
        """
        core = self._core
        if core is None:
            return self._learn_first(x, y, weight)
        return core.learn_one(x, y, weight)

    def _learn_first(self, x: Any, y: Any, weight: float) -> Any:
        # Apart from learn_one, which a closure would slow on every call.
        return self._update(lambda core: core.learn_one(x, y, weight))

    # scikit-learn's hooks

    def __sklearn_is_fitted__(self) -> bool:
        return self._core is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def restore_model(
    kind: type[Model[Core]], contents: dict[str, Any], files: Files = ()
) -> Model[Core]:
    """The model in a file's contents. A parameter that it lacks has the value then in force."""
    model = kind(**kind._former_defaults | contents["parameters"])
    model._files = files
    if type(contents["metadata"]) is not dict:
        raise ValueError("its metadata is not a dict")
    model.metadata_ = contents["metadata"]
    model._relearn(contents["learned"])
    return model


@describes_arguments()
class Classifier(Classifying, ClassifierMixin, Model[Core]):  # type: ignore[misc]
    _classifies = True
    score = Answering.score  # and not the mixin's

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows.

        Parameters
        ----------
        classes : sequence, optional
            Labels to know ahead of their rows. New labels may also arrive at any time.
        """

        def change(core: Core) -> None:
            batch = self._read(core, X, y, sample_weight)
            if classes is not None:
                batch.announced = read_classes(batch, classes)
            core.learn(batch)

        self._update(change)
        return self


@describes_arguments()
class Regressor(RegressorMixin, Model[Core]):  # type: ignore[misc]
    _classifies = False
    score = Answering.score

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows."""
        self._update(lambda core: core.learn(self._read(core, X, y, sample_weight)))
        return self
