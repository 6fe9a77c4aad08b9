"""The models by name, and from their files."""

import os
from dataclasses import dataclass, field
from typing import Any

import sapwood


@dataclass(frozen=True)
class Entry:
    """A name on the command line: its classes, and the parameters that the name settles."""

    classifier: str
    regressor: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)


MODELS = {
    "fudy-wc": Entry("DynamicTreeClassifier", "DynamicTreeRegressor", {"schedule": "worst-case"}),
    "fudyadt": Entry("DynamicTreeClassifier", "DynamicTreeRegressor", {"schedule": "amortized"}),
    "bounded-error": Entry("BoundedErrorTreeClassifier"),
    "ht": Entry("HoeffdingTreeClassifier"),
    "efdt": Entry("EFDTClassifier"),
    "efhat": Entry("EFHATClassifier"),
    "plastic": Entry("PlasticClassifier"),
    "plastic-a": Entry("AdaptivePlasticClassifier"),
    "forest": Entry("DynamicForestClassifier", "DynamicForestRegressor"),
    "plastic-forest": Entry("PlasticForestClassifier"),
}


def make(name: str, classifies: bool) -> Any:
    """A new model of this name, for classification or for regression."""
    if name not in MODELS:
        raise ValueError(f"unknown model {name!r}; choose from {', '.join(MODELS)}")
    entry = MODELS[name]
    class_name = entry.classifier if classifies else entry.regressor
    if class_name is None:
        raise ValueError(f"the model {name!r} only classifies")
    return getattr(sapwood, class_name)(**entry.parameters)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. A damaged, foreign or newer file raises ValueError."""
    from sapwood.model.base import restore_model
    from sapwood.persistence.format import loading

    with loading(path) as contents:
        return restore_model(_model_class(contents["class"]), contents)


def _model_class(name: str) -> Any:
    """Only a model that sapwood exports: a file never chooses what is imported."""
    from sapwood.model.base import Model

    found = getattr(sapwood, name) if name in sapwood.__all__ else None
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise ValueError(f"it holds a {name!r:.60}, which this sapwood does not have")
    return found
