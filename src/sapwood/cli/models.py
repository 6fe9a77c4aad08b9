"""From `--model`, `--set` and `--task` to models."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from sapwood import catalog
from sapwood.cli.console import say
from sapwood.cli.options import Task, names_in
from sapwood.evaluation.baselines import BASELINES, baseline
from sapwood.model.base import Model
from sapwood.model.interface import Handle
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.table.roles import Roles
from sapwood.table.types import Expected, holds_classes
from sapwood.table.wording import quote, suggest

_WORDS = {"none": None, "null": None, "true": True, "false": False}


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


def parse_settings(flags: list[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for flag in flags or []:
        name, equals, text = (part.strip() for part in flag.partition("="))
        if not (name and equals):
            raise ValueError(f"--set takes NAME=VALUE, such as max_depth=6, not {quote(flag)}")
        name = name.replace("-", "_")
        if name == "categorical_features":
            settings[name] = names_in([text.removeprefix("[").removesuffix("]")])
        else:
            settings[name] = parse_value(text)
    return settings


def parse_value(text: str) -> Any:
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return _WORDS.get(text.lower(), text)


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
    for unknown in sorted(settings.keys() - every):
        raise ValueError(
            f"--set: there is no parameter {quote(unknown)}{suggest(unknown, every)} "
            f"for {' or '.join(names)}; choose from {', '.join(every)}"
        )
    if window is not None:
        if "window" not in every:
            say(f"note: --window has no effect on {' or '.join(names)}")
        settings = {"window": window, **settings}
    for name, model in models.items():
        model.set_params(**{n: value for n, value in settings.items() if n in known[name]})
        try:
            Handle(model).new_learner()
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name}: {error}") from None
    return models


def make_model(name: str, classifies: bool, settings: dict[str, Any]) -> Model[Any]:
    return make_models([name], classifies, settings)[name]


def expected_by(model: Model[Any], flags: Roles) -> Expected:
    """What a saved model expects of a file. The flags win over the roles that it remembers."""
    handle, roles = Handle(model), flags.over(Roles.saved(model.metadata_))
    return Expected(handle.schema or handle.new_learner().schema, roles, model.metadata_)


def key_type(model: Model[Any]) -> type | None:
    """int or str, if the model holds keys."""
    if not isinstance(model, KeyedModel):
        return None
    handle = KeyedHandle(model)
    if handle.n_rows and handle.key_type is None:
        raise ValueError(
            "the model has both integers and strings as keys, which a file cannot tell apart; "
            "update it from Python"
        )
    return handle.key_type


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
