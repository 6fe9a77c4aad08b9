"""The estimator protocol, written once over a compiled `Learner`."""

import copy
import inspect
import operator
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from sapwood.model import extras, parameters
from sapwood.model.learner import Learner
from sapwood.model.predictor import Predictor, explain_row, feature_names, make_predictor
from sapwood.persistence import format as file_format
from sapwood.persistence.values import storable_metadata, storable_parameters, storable_schema
from sapwood.table.batch import (
    Batch,
    Floats,
    decode_labels,
    read_classes,
    read_column,
    read_examples,
    read_rows,
    sorted_labels,
)
from sapwood.table.columns import as_values
from sapwood.table.schema import Schema
from sapwood.tree.explanation import Explanation
from sapwood.tree.importance import feature_importances
from sapwood.tree.notebook import tree_html
from sapwood.tree.shap_export import to_shap
from sapwood.tree.structure import Tree
from sapwood.tree.text import export_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from onnx import ModelProto

Core = TypeVar("Core", bound=Learner)
Result = TypeVar("Result")

_publishing = threading.Lock()


class Model(BaseEstimator, Generic[Core]):  # type: ignore[misc]
    """All that a model has learned lives in its core, which `fit` replaces in one step.

    Parameters are read when a core is made: by `fit`, or by the first call that learns.
    """

    categorical_features: Any
    unknown_features: str

    _core: Core | None = None
    _classifies: ClassVar[bool]
    _is_forest: ClassVar[bool] = False
    _forgets: ClassVar[bool] = False  # whether the core counts its uses of categories and labels

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` untouched, as scikit-learn asks."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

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

    @contextmanager
    def _locked(self) -> Iterator[Core]:
        core = self._core
        if core is None:
            raise NotFittedError(f"This {type(self).__name__} has not learned any rows yet")
        with core.lock:
            core.settle()
            yield core

    def _read(self, core: Core, X: Any, y: Any, sample_weight: Any = None) -> Batch:
        return read_examples(core.schema, X, y, sample_weight, type(self).__name__)

    def _read_first(self, core: Core, X: Any, y: Any, sample_weight: Any) -> Batch:
        batch = self._read(core, X, y, sample_weight)
        if len(batch) == 0:
            raise ValueError("X has 0 rows, while fit needs at least 1")
        if not batch.weights.any():
            raise ValueError("every sample_weight is zero")
        return batch

    def _trees(self) -> list[Tree]:
        with self._locked() as core:
            return list(core.trees())

    # Learning

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start again from these rows."""
        core = self._new_core()
        core.learn(self._read_first(core, X, y, sample_weight))
        self._core = core
        return self

    def learn_one(self, x: Any, y: Any, *, weight: float = 1.0) -> Any:
        """Learn one row: a dict, a sequence or a 1-D array."""
        core = self._core
        if core is None:
            return self._learn_first(x, y, weight)
        return core.learn_one(x, y, weight)

    def _learn_first(self, x: Any, y: Any, weight: float) -> Any:
        # Apart from learn_one, which a closure would slow on every call.
        return self._update(lambda core: core.learn_one(x, y, weight))

    # Reading

    def predict_one(self, x: Any) -> Any:
        """The prediction for one row; None before any row is learned."""
        core = self._core
        return None if core is None else core.predict_one(x)

    def freeze(self) -> Predictor:
        """The model as it is now, for predicting only."""
        with self._locked() as core:
            return make_predictor(core, type(self).__name__, self._is_forest, self.metadata_)

    def encode(self, X: Any) -> Floats:
        """The rows as the numbers that the trees test: categories as codes, NaN where missing."""
        with self._locked() as core:
            return read_rows(core.schema, X, type(self).__name__).copy()

    def to_dict(self) -> dict[str, Any]:
        """`{"nodes": [...]}` in preorder; for a forest, `{"trees": [...]}` of those."""
        described = [tree.to_dict() for tree in self._trees()]
        return {"trees": described} if self._is_forest else described[0]

    def export_text(self) -> str:
        """The rules, with the columns' and categories' own names."""
        texts = [export_text(tree) for tree in self._trees()]
        if not self._is_forest:
            return texts[0]
        return "\n".join(f"tree {index}\n{text}" for index, text in enumerate(texts))

    def plot(
        self, ax: "Axes | None" = None, *, max_depth: int | None = None, tree: int = 0
    ) -> "Axes":
        """Draw the tree, or a forest's tree of this index, and give the Matplotlib axes.

        A big tree shows as many of its heaviest nodes as stay readable, unless `max_depth` asks
        for all nodes down to that depth.
        """
        from sapwood.tree.plot import plot_tree

        with self._locked() as core:
            trees = core.trees()
            chosen = trees[parameters.whole("tree", tree, 0, len(trees) - 1)]
        depth = None if max_depth is None else parameters.whole("max_depth", max_depth, 0)
        return plot_tree(chosen, ax, depth)

    def explain(self, x: Any, *, label: Any = None) -> Explanation:
        """Why one row gets its prediction: the rules it meets, and each column's part.

        A classifier explains the probability of `label`, by default the predicted one.
        """
        with self._locked() as core:
            return explain_row(core, x, label, self._is_forest)

    def to_shap(self) -> dict[str, Any]:
        """The model for `shap.TreeExplainer`, which then takes `encode(X)`."""
        with self._locked() as core:
            return to_shap(core.trees())

    def to_onnx(self) -> "ModelProto":
        """The model as an ONNX graph, from `encode(X)` to `predict_proba` or the predicted mean."""
        with extras.needing("onnx"):
            from sapwood.tree.onnx_export import to_onnx

        with self._locked() as core:
            return to_onnx(core.trees())

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity that the splits remove."""
        return feature_importances(self._trees())

    @property
    def n_features_in_(self) -> int:
        with self._locked() as core:
            return len(core.schema.names)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        with self._locked() as core:
            return feature_names(core.schema)

    @property
    def metadata_(self) -> dict[str, Any]:
        """A JSON dict of the user's, which is saved with the model."""
        metadata: dict[str, Any] = self.__dict__.setdefault("_metadata", {})
        return metadata

    @metadata_.setter
    def metadata_(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file for `sapwood.load`. A kill leaves the old file or the new."""
        kind = type(self)
        if not kind.__module__.startswith("sapwood."):
            raise TypeError(
                f"only sapwood's own classes can be loaded again; pickle {kind.__name__}"
            )
        if (learned := self._learned()) is not None:
            learned["schema"] = storable_schema(learned["schema"])
            learned["parameters"] = storable_parameters(learned["parameters"])
        contents = {
            "class": kind.__name__,
            "parameters": storable_parameters(self.get_params(deep=False)),
            "metadata": storable_metadata(self.metadata_),
            "learned": learned,
        }
        file_format.save(path, contents)

    def _learned(self) -> dict[str, Any] | None:
        """All that the core holds, as plain values and arrays."""
        if self._core is None:
            return None
        with self._locked() as core:
            return {
                "parameters": core.parameters,
                "schema": core.schema.state(),
                "core": core.state(),
            }

    def _relearn(self, learned: dict[str, Any] | None) -> None:
        """Take back what `_learned` gave."""
        if learned is not None:
            core = type(self)(**learned["parameters"])._new_core()
            core.schema.restore(learned["schema"])
            core.restore(learned["core"])
            self._core = core

    def __getstate__(self) -> dict[str, Any]:
        # Reading `metadata_` makes an empty one, which must not show as a change.
        own = {name: value for name, value in self.__dict__.items() if name != "_metadata"}
        return {**own, "_core": self._learned(), "_metadata": self.metadata_}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that was added after the pickle was written takes its default.
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:
                self.__dict__[name] = parameter.default
        self.__dict__.update({name: value for name, value in state.items() if name != "_core"})
        self._relearn(state["_core"])

    # scikit-learn's hooks

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # absent where scikit-learn is set to display text
        return lambda: diagram() + ("" if self._core is None else tree_html(self._trees()))

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self), **html}

    def __sklearn_is_fitted__(self) -> bool:
        return self._core is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def restore_model(kind: type[Model[Core]], contents: dict[str, Any]) -> Model[Core]:
    """The model in a file's contents. A parameter that the file lacks takes its default."""
    model = kind(**contents["parameters"])
    if type(contents["metadata"]) is not dict:
        raise ValueError("its metadata is not a dict")
    model.metadata_ = contents["metadata"]
    model._relearn(contents["learned"])
    return model


def accuracy(y: Any, predicted: NDArray[Any], sample_weight: Any) -> float:
    """scikit-learn's, but also for labels that are neither numbers nor text."""
    from sklearn.metrics import accuracy_score  # slow to import

    if predicted.dtype != object or all(isinstance(label, str) for label in predicted[:1]):
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))
    truth = as_values(read_column(y, "y", len(predicted)))
    return float(np.average(list(map(operator.eq, truth, predicted)), weights=sample_weight))


class Classifier(ClassifierMixin, Model[Core]):  # type: ignore[misc]
    _classifies = True

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. `classes` is optional: new labels may arrive at any time."""

        def change(core: Core) -> None:
            batch = self._read(core, X, y, sample_weight)
            if classes is not None:
                batch.announced = read_classes(batch, classes)
            core.learn(batch)

        self._update(change)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        with self._locked() as core:
            return sorted_labels(core.schema)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest label of each row."""
        with self._locked() as core:
            codes = core.predict(read_rows(core.schema, X, type(self).__name__))
            return decode_labels(core.schema, codes)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities, in the order of `classes_`."""
        with self._locked() as core:
            return core.predict_proba(read_rows(core.schema, X, type(self).__name__))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on these rows."""
        return accuracy(y, self.predict(X), sample_weight=sample_weight)

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """`{label: probability}` for one row; empty before any row is learned."""
        core = self._core
        return {} if core is None else core.predict_proba_one(x)


class Regressor(RegressorMixin, Model[Core]):  # type: ignore[misc]
    _classifies = False

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows."""
        self._update(lambda core: core.learn(self._read(core, X, y, sample_weight)))
        return self

    def predict(self, X: Any) -> Floats:
        """The predicted value of each row."""
        with self._locked() as core:
            return core.predict(read_rows(core.schema, X, type(self).__name__))
