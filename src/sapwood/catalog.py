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
    "boosting": Entry("DynamicBoostingClassifier", "DynamicBoostingRegressor"),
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
    """Read the model or predictor that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
        The file. One that is damaged, foreign or of a newer format raises ValueError.

    Returns
    -------
    model or Predictor
        A model can go on learning where it stopped.

    Examples
    --------
    >>> import sapwood
    >>> sapwood.DynamicTreeRegressor().fit([[0], [1]], [2.0, 4.0]).save("model.sapwood")
    >>> load("model.sapwood").predict_one([1])
    4.0
    """
    return load_bytes(path, None)


def load_bytes(path: str | os.PathLike[str], data: bytes | None) -> Any:
    """`load`, from the file's bytes if they have been read already."""
    from sapwood.persistence.format import loading
    from sapwood.persistence.overwriting import noting, stamp_of

    # Taken first, so that a file which changes meanwhile counts as changed since it was read.
    stamp = stamp_of(path, data)
    with loading(path, data) as contents:
        if contents["class"] == "Predictor":
            from sapwood.model.predictor import restore_predictor

            return restore_predictor(contents)
        from sapwood.model.base import restore_model  # this one needs scikit-learn

        return restore_model(_model_class(contents["class"]), contents, noting((), path, stamp))


def _model_class(name: str) -> Any:
    """Only a model that sapwood exports: a file never chooses what is imported."""
    from sapwood.model.base import Model

    found = getattr(sapwood, name) if name in sapwood.__all__ else None
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise ValueError(f"it holds a {name!r:.60}, which this sapwood does not have")
    return found
