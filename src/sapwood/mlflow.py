"""An MLflow flavour that stores a model's predictor, and so none of its rows."""

import json
import os
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, Protocol

import numpy as np

import sapwood
from sapwood.model import extras, parameters
from sapwood.model.predictor import Predictor, PredictorHandle
from sapwood.table.converters import ColumnConverter
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType

with extras.needing("mlflow"):
    import mlflow
    import pandas as pd
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

__all__ = ["load_model", "log_model", "save_model"]

FLAVOR_NAME = "sapwood"  # MLflow looks for this name
_FILE = "predictor.sapwood"
_METHODS = ("predict", "predict_proba", "predict_interval", "shap_values")


class Freezable(Protocol):
    def freeze(self) -> Predictor: ...


def save_model(model: Freezable | Predictor, path: str | os.PathLike[str], **options: Any) -> None:
    """Write a model's predictor as an MLflow model, with the flavours sapwood and pyfunc.

    Parameters
    ----------
    model : model or Predictor
        A model is frozen first, so it forgets any deleted rows.
    path : str or path
        A folder that is absent or empty.
    **options
        Those of `mlflow.pyfunc.save_model`, such as `signature`, `input_example`, `metadata` and
        `pip_requirements`. By default sapwood is required from where it was installed from.
    """
    predictor = _frozen(model)
    if options.get("pip_requirements") is None and options.get("conda_env") is None:
        extra = options.pop("extra_pip_requirements", None) or []
        extra = [f"-r {extra}"] if isinstance(extra, str) else extra
        options["pip_requirements"] = [f"sapwood[mlflow] @ {_source()}", *extra]
    signature, example = options.pop("signature", None), options.get("input_example")
    if signature is None and example is not None:
        signature = mlflow.models.infer_signature(example, _PyFunc(predictor).predict(example))
    described = options.pop("mlflow_model", None) or Model()
    described.add_flavor(FLAVOR_NAME, sapwood_version=sapwood.__version__, data=f"data/{_FILE}")
    described.signature = _with_params(signature)
    with tempfile.TemporaryDirectory() as folder:
        predictor.save(file := os.path.join(folder, _FILE))
        mlflow.pyfunc.save_model(
            os.fspath(path),
            loader_module=__name__,
            data_path=file,
            mlflow_model=described,
            **options,
        )


def log_model(model: Freezable | Predictor, name: str | None = None, **options: Any) -> Any:
    """Log a model's predictor to MLflow's tracking store.

    Parameters
    ----------
    model : model or Predictor
        As for `save_model`.
    name : str, optional
        The logged model's name.
    **options
        Those of `save_model`, and of `mlflow.models.Model.log`, such as `registered_model_name`.

    Returns
    -------
    mlflow.models.model.ModelInfo
        Its `model_uri` is for `load_model`, `mlflow.pyfunc.load_model` and `mlflow models serve`.
    """
    options = {"artifact_path": None, **options}
    return Model.log(flavor=sys.modules[__name__], name=name, model=_frozen(model), **options)


def load_model(model_uri: str | os.PathLike[str], dst_path: str | None = None) -> Predictor:
    """Load the predictor of an MLflow model. Nothing in that model is run or installed.

    Parameters
    ----------
    model_uri : str or path
        A folder, or one of MLflow's addresses, such as `models:/churn/1`.
    dst_path : str, optional
        The folder to download it to.

    Returns
    -------
    Predictor
        It answers exactly as the model did.
    """
    folder = mlflow.artifacts.download_artifacts(os.fspath(model_uri), dst_path=dst_path)
    if FLAVOR_NAME not in Model.load(folder).flavors:
        raise ValueError(f"{model_uri} is an MLflow model without the flavour {FLAVOR_NAME}")
    return _frozen(sapwood.load(Path(folder, "data", _FILE)))


def _frozen(model: Freezable | Predictor) -> Predictor:
    predictor = model.freeze() if hasattr(model, "freeze") else model
    if not isinstance(predictor, Predictor):
        raise TypeError(f"model must be a sapwood model or predictor, not {type(model).__name__}")
    return predictor


def _source() -> str:
    """Where this sapwood was installed from (PEP 610).

    It is not on PyPI, so a requirement by name alone would install whatever has that name there.
    """
    origin = json.loads(distribution("sapwood").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        raise ValueError(
            "sapwood was installed by name, which on PyPI would be someone else's package; say "
            'where it comes from, as in pip_requirements=["sapwood[mlflow] @ URL"]'
        )
    url, vcs = origin["url"], origin.get("vcs_info")
    url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    return str(
        url + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")
    )


def _with_params(signature: Any) -> Any:
    """MLflow passes on only the parameters that a signature lists."""
    own = [ParamSpec("method", "string", "predict"), ParamSpec("coverage", "double", 0.9)]
    if not signature:
        return ModelSignature(params=ParamSchema(own))
    return ModelSignature(signature.inputs, signature.outputs, signature.params or ParamSchema(own))


class _PyFunc:
    """A predictor behind MLflow's `predict`."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, metadata = predictor, predictor.metadata_
        roles = Roles.saved(metadata)
        expected = Expected(PredictorHandle(predictor).schema, roles, metadata)
        # A row straight from the table also has its key, its target and so on.
        self.ignored = {*roles.needed(), *roles.drop}.difference(expected.features or ())
        # JSON brings dates, and whatever else it has no type for, as text.
        self.converters = {
            name: ColumnConverter(expected, name)
            for name in expected.features or ()
            if expected.type(name) not in (ValueType.TEXT, None)
        }

    def get_raw_model(self) -> Predictor:
        return self.predictor

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        params = params or {}
        method = parameters.choice("method", params.get("method", "predict"), _METHODS)
        coverage = [params.get("coverage", 0.9)] if method == "predict_interval" else []
        return getattr(self.predictor, method)(self._read(model_input), *coverage)

    def _read(self, X: Any) -> Any:
        if isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict)):
            X = pd.DataFrame(X)
            for name in X.columns[X.dtypes == np.object_]:  # MLflow wraps JSON's values in arrays
                X[name] = [cell[()] if type(cell) is np.ndarray else cell for cell in X[name]]
        if not isinstance(X, pd.DataFrame):
            return X
        X = X.drop(columns=list(self.ignored), errors="ignore")
        for name, convert in self.converters.items():
            if name in X and pd.api.types.is_string_dtype(X[name].dtype):
                X[name] = [convert(cell) if isinstance(cell, str) else cell for cell in X[name]]
        return X


def _load_pyfunc(path: str) -> _PyFunc:
    """MLflow calls this with the predictor's file."""
    return _PyFunc(_frozen(sapwood.load(path)))
