import os
from typing import TYPE_CHECKING, Annotated, Any

import sapwood
from sapwood.cli import options
from sapwood.cli.console import print_facts, printable, say
from sapwood.cli.files import check_output, writing
from sapwood.table.wording import counted

if TYPE_CHECKING:
    from sapwood.model.base import Model
    from sapwood.model.predictor import Predictor

_PICTURES = ("svg", "png", "pdf")
_LISTED = 8


def show(
    model_file: options.ModelFile,
    plot: Annotated[
        str | None, options.flag("--plot", "FILE", "Also draw the tree, as .svg, .png or .pdf.")
    ] = None,
) -> None:
    """Describe a saved model and print its rules.

    \b
    Examples:
      sapwood show churn.sapwood | less
      sapwood show churn.sapwood --plot tree.svg
    """
    from sapwood.model.interface import Handle

    ending = os.path.splitext(plot or "")[1][1:].lower()
    if plot is not None:
        check_output(plot, model_file)
        if ending not in _PICTURES:
            raise ValueError(f"--plot: the name {plot} must end in .svg, .png or .pdf")
    model = sapwood.load(model_file)
    if isinstance(model, sapwood.Predictor):
        if plot is not None:
            raise ValueError(f"{model_file} is a predictor; --plot needs the model's file")
        return print_facts(_predictor_facts(model))
    if not model.__sklearn_is_fitted__():
        raise ValueError(f"{model_file} has not learned any rows yet")
    Handle(model).forget()
    if plot is not None:  # before the rules, whose reader may stop early
        from sapwood.evaluation.report import tree_picture

        picture = tree_picture(model, ending)
        with writing(plot) as file:
            file.write(picture)
        say(f"wrote {plot}")
    print_facts(_facts(model))
    print()
    for line in model.export_text().split("\n")[:-1]:
        print(printable(line))


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more


def _column_facts(model: "Model[Any] | Predictor") -> dict[str, str]:
    from sapwood.table.roles import Roles

    roles = Roles.saved(model.metadata_)
    facts = roles.parts()
    if roles.drop:
        facts["dropped"] = _listed(list(roles.drop))
    if hasattr(model, "classes_"):
        facts["classes"] = _listed([repr(label) for label in model.classes_.tolist()])
    return facts


def _predictor_facts(predictor: "Predictor") -> dict[str, str]:
    from sapwood.model.predictor import PredictorHandle

    kind = f"a predictor of a {PredictorHandle(predictor).origin}, without rows"
    size = counted(predictor.n_features_in_, "column")
    return {"model": kind, **_column_facts(predictor), "size": size}


def _facts(model: "Model[Any]") -> dict[str, str]:
    from sapwood.model.interface import Handle

    handle = Handle(model)
    in_force, given = handle.parameters, model.get_params(deep=False)
    if waiting := [name for name in in_force if repr(in_force[name]) != repr(given[name])]:
        say(f"note: a later change to {', '.join(waiting)} takes effect only at the next fit")
    facts = {"model": " ".join(repr(type(model)(**in_force)).split()), **_column_facts(model)}
    size = [counted(model.n_features_in_, "column"), counted(handle.count_nodes(), "node")]
    if hasattr(model, "n_rows_"):
        size.insert(0, counted(model.n_rows_, "row"))
    facts["size"] = ", ".join(size)
    names = getattr(model, "feature_names_in_", [f"x[{i}]" for i in range(model.n_features_in_)])
    shares = sorted(zip(model.feature_importances_, names, strict=True), key=lambda s: -s[0])
    if used := [f"{name} {share:.1%}" for share, name in shares if share > 0]:
        facts["importance"] = _listed(used)
    facts["parameters"] = ", ".join(f"{name}={value!r}" for name, value in in_force.items())
    return facts
