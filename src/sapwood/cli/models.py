"""From `--model`, `--set` and `--task` to models."""

from collections.abc import Iterable, Sequence
from typing import Any

from sapwood import catalog
from sapwood.cli.console import say
from sapwood.cli.options import Task
from sapwood.cli.settings import parse_value
from sapwood.evaluation.baselines import BASELINES, baseline
from sapwood.model.base import Model
from sapwood.model.interface import Handle
from sapwood.model.predictor import Predictor, PredictorHandle
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.types import holds_classes
from sapwood.table.wording import quote, suggest


def check_names(names: Sequence[str], baselines: bool = False) -> None:
    known = [*catalog.MODELS, *(BASELINES if baselines else ())]
    for name in names or [""]:
        if name in BASELINES and not baselines:
            raise ValueError(f"--model: {name} is a baseline, which only evaluate runs")
        if name not in known:
            raise ValueError(
                f"--model: there is no model {quote(name)}{suggest(name, known)}; "
                f"choose from {', '.join(known)}"
            )


def make_models(
    names: Sequence[str], classifies: bool, settings: dict[str, Any], window: Any = None
) -> dict[str, Model[Any]]:
    """New models with checked parameters. A setting goes to each model that has it."""
    models = {
        name: baseline(name, classifies) if name in BASELINES else catalog.make(name, classifies)
        for name in names
    }
    known = {
        name: model.get_params().keys()
        - (() if name in BASELINES else catalog.MODELS[name].parameters)
        for name, model in models.items()
    }
    every = sorted(set().union(*known.values()))
    _check_parameters(settings, every, " or ".join(names))
    if window is not None:
        if settings.get("window", window) != window:
            raise ValueError("--window and --set window differ; give one of them")
        settings = {"window": window, **settings}
    for name, model in models.items():
        model.set_params(**{n: value for n, value in settings.items() if n in known[name]})
        try:
            Handle(model).new_learner()
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name}: {error}") from None
    return models


def make_model(
    name: str, classifies: bool, settings: dict[str, Any], window: Any = None
) -> Model[Any]:
    return make_models([name], classifies, settings, window)[name]


def set_parameters(model: Model[Any], settings: dict[str, Any]) -> None:
    """Give a saved model the parameters of `--set`, checked."""
    _check_parameters(settings, sorted(model.get_params()), type(model).__name__)
    schema, trends = Handle(model).schema, settings.get("monotonic_cst")
    if schema is not None and not schema.named and isinstance(trends, dict):
        settings = {**settings, "monotonic_cst": {parse_value(c): trends[c] for c in trends}}
    if settings:
        try:
            Handle(model.set_params(**settings)).new_learner()
        except (TypeError, ValueError) as error:
            raise ValueError(f"--set: {error}") from None


def _check_parameters(settings: dict[str, Any], known: list[str], owner: str) -> None:
    for unknown in sorted(settings.keys() - known):
        raise ValueError(
            f"--set: there is no parameter {quote(unknown)}{suggest(unknown, known)} "
            f"for {owner}; choose from {', '.join(known)}"
        )


def expected_by(model: Model[Any] | Predictor, flags: Roles) -> Expected:
    """What a saved model expects of a file. The flags win over the roles that it remembers."""
    if isinstance(model, Predictor):
        schema = PredictorHandle(model).schema
    else:
        schema = Handle(model).schema or Handle(model).new_learner().schema
    return Expected(schema, flags.over(Roles.saved(model.metadata_)), model.metadata_)


def check_times(model: Model[Any], time: str | None) -> None:
    if time is None and isinstance(model, KeyedModel) and KeyedHandle(model).needs_times:
        raise ValueError("the window is a duration, so name the column of times with --time")


def decide_task(
    task: Task | None, target: str, values: Iterable[Any], names: Sequence[str]
) -> bool:
    """Whether to classify, said on standard error. `values` is the target, in Arrow arrays."""
    if task is not None:
        say(f"{task.value} of {quote(target)}")
        return task is Task.CLASSIFICATION
    only_classes = any(n in catalog.MODELS and not catalog.MODELS[n].regressor for n in names)
    classifies, reason = holds_classes(values, only_classes)
    task = Task.CLASSIFICATION if classifies else Task.REGRESSION
    say(f"{task.value} of {quote(target)}, which holds {reason} (--task overrides this)")
    return classifies
