import os
from typing import TYPE_CHECKING, Annotated, Any

import sapwood
from sapwood.cli import options
from sapwood.cli.console import counted, print_facts, printable, say
from sapwood.cli.files import check_output, writing

if TYPE_CHECKING:
    from sapwood.model.base import Model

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
    ending = os.path.splitext(plot or "")[1][1:].lower()
    if plot is not None:
        check_output(plot, model_file)
        if ending not in _PICTURES:
            raise ValueError(f"--plot: the name {plot} must end in .svg, .png or .pdf")
    model = sapwood.load(model_file)
    if not model.__sklearn_is_fitted__():
        raise ValueError(f"{model_file} has not learned any rows yet")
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


def _facts(model: "Model[Any]") -> dict[str, str]:
    from sapwood.model.interface import Handle
    from sapwood.table.roles import Roles

    handle, columns = Handle(model), Roles.saved(model.metadata_)
    facts = {"model": " ".join(repr(model).split()), **columns.parts()}
    if columns.drop:
        facts["dropped"] = _listed(list(columns.drop))
    if handle.classifies:
        facts["classes"] = _listed([repr(label) for label in model.classes_.tolist()])
    size = [counted(model.n_features_in_, "column"), counted(handle.count_nodes(), "node")]
    if hasattr(model, "n_rows_"):
        size.insert(0, counted(model.n_rows_, "row"))
    facts["size"] = ", ".join(size)
    names = getattr(model, "feature_names_in_", [f"x[{i}]" for i in range(model.n_features_in_)])
    shares = sorted(zip(model.feature_importances_, names, strict=True), key=lambda s: -s[0])
    if used := [f"{name} {share:.1%}" for share, name in shares if share > 0]:
        facts["importance"] = _listed(used)
    return facts
