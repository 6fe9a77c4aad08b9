import json
import os
from typing import TYPE_CHECKING, Annotated, Any

import sapwood
from sapwood.cli import options
from sapwood.cli.console import printable
from sapwood.cli.files import check_output, save_model, writing

if TYPE_CHECKING:
    from sapwood.model.base import Model

_FORMATS = {
    ".sapwood": "a predictor",
    ".onnx": "an ONNX graph",
    ".json": "the trees as JSON",
    ".txt": "a LightGBM model",
}


def export(
    model_file: options.ModelFile,
    output: Annotated[
        str, options.flag("--output", "FILE", "A .sapwood, .onnx, .json or .txt file.", "-o")
    ],
) -> None:
    """Write a model for deployment, without its rows.

    \b
    The ending of the file's name chooses the format:
      .sapwood  a predictor, for serve, predict and sapwood.load
      .onnx     an ONNX graph
      .json     the trees' nodes
      .txt      LightGBM's model text, for boosting

    \b
    Example:
      sapwood export churn.sapwood -o predictor.sapwood
    """
    from sapwood.cli.steps.predicting import load
    from sapwood.model.interface import Handle

    ending = os.path.splitext(output)[1].lower()
    if ending not in _FORMATS:
        raise ValueError(f"--output: the name {output} must end in .sapwood, .onnx, .json or .txt")
    check_output(output, model_file)
    loaded: Any = load(model_file)
    if isinstance(loaded, sapwood.Predictor) and ending != ".sapwood":
        raise ValueError(f"{model_file} is a predictor; export {ending} from the model's file")
    if ending == ".sapwood":
        save_model(loaded.freeze() if hasattr(loaded, "freeze") else loaded, output)
    else:
        Handle(loaded).forget()
        contents = _contents(loaded, ending)
        with writing(output) as file:
            file.write(contents)
    print(printable(f"wrote {output}: {_FORMATS[ending]}, {os.path.getsize(output):,} bytes"))


def _for_json(value: Any) -> Any:
    """A category or a label that JSON has no type for, such as a date, becomes text."""
    if isinstance(value, dict):
        return {_for_json(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_for_json, value))
    return value if isinstance(value, str | int | float | None) else str(value)


def _contents(model: "Model[Any]", ending: str) -> bytes:
    if ending == ".onnx":
        return bytes(model.to_onnx().SerializeToString())
    if ending == ".json":
        return (json.dumps(_for_json(model.to_dict()), allow_nan=False) + "\n").encode()
    if not hasattr(model, "to_lightgbm"):
        raise ValueError(
            f"only boosting has a LightGBM form, and this is a {type(model).__name__}; "
            "sapwood show prints its rules"
        )
    return str(model.to_lightgbm()).encode(errors="backslashreplace")
