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
    report: Annotated[
        str | None, options.flag("--report", "FILE", "Write an HTML page instead of the rules.")
    ] = None,
) -> None:
    """Describe a saved model and print its rules.

    \b
    Examples:
      sapwood show churn.sapwood | less
      sapwood show churn.sapwood --plot tree.svg
      sapwood show live.sapwood --report page.html
    """
    from sapwood.cli.steps import describing
    from sapwood.evaluation.headline import describe_live, live_in
    from sapwood.model.interface import Handle
    from sapwood.model.predictor import PredictorHandle

    ending = os.path.splitext(plot or "")[1][1:].lower()
    if plot is not None:
        check_output(plot, model_file)
        if ending not in _PICTURES:
            raise ValueError(f"--plot: the name {plot} must end in .svg, .png or .pdf")
    if report is not None:
        check_output(report, model_file)
        if not report.lower().endswith((".html", ".htm")):
            raise ValueError(f"--report: the name {report} must end in .html")
    model = sapwood.load(model_file)
    if is_predictor := isinstance(model, sapwood.Predictor):
        if plot is not None:
            raise ValueError(f"{model_file} is a predictor; --plot needs the model's file")
        handle = PredictorHandle(model)
        facts, plan, shares = _predictor_facts(model), handle.plan, handle.importances()
    else:
        if not model.__sklearn_is_fitted__():
            raise ValueError(f"{model_file} has not learned any rows yet")
        Handle(model).forget()
        facts, plan = _facts(model), getattr(model, "plan_", [])
        shares = model.feature_importances_.tolist()
    held_out, live = describing.held_out(model), live_in(model.metadata_)
    importances = _ranked(model, shares)

    if plot is not None:  # files come before the rules, whose reader may stop early
        from sapwood.evaluation.report import tree_picture

        _write(plot, tree_picture(model, ending))
    if report is not None:
        from sapwood.evaluation.model_report import Findings, render

        classes = model.classes_.tolist() if hasattr(model, "classes_") else None
        bins = (live and live["calibration"]) or _held_out_calibration(model)
        members = describing.members(plan)
        found = Findings(facts, classes, importances, members, live, held_out, bins)
        page = render(os.path.basename(model_file), found)
        _write(report, page.encode(errors="backslashreplace"))

    parameters = {name: facts.pop(name) for name in facts.keys() & {"parameters"}}
    if importances:
        facts["importance"] = _listed([f"{name} {share:.1%}" for name, share in importances])
    if live is not None:
        facts["live"] = describe_live(live)
    print_facts(facts | describing.tuning_facts(held_out, plan) | parameters)
    if not is_predictor and report is None:
        print()
        for line in model.export_text().split("\n")[:-1]:
            print(printable(line))


def _write(path: str, contents: bytes) -> None:
    with writing(path) as file:
        file.write(contents)
    say(f"wrote {path}")


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more


def _ranked(model: "Model[Any] | Predictor", shares: list[float]) -> list[tuple[str, float]]:
    names = getattr(model, "feature_names_in_", [f"x[{i}]" for i in range(model.n_features_in_)])
    used = [(str(name), share) for name, share in zip(names, shares, strict=True) if share > 0]
    return sorted(used, key=lambda each: -each[1])


def _held_out_calibration(model: "Model[Any] | Predictor") -> list[dict[str, Any]]:
    from sapwood.boosting.validation import held_out_answers
    from sapwood.feeds.scores.figures import calibration
    from sapwood.model.interface import Handle

    if isinstance(model, sapwood.Predictor) or not hasattr(model, "validation_"):
        return []
    with Handle(model).locked() as learner:
        return calibration(*held_out_answers(learner))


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
    facts["parameters"] = ", ".join(f"{name}={value!r}" for name, value in in_force.items())
    return facts
