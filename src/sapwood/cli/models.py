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
from sapwood.model.predictor import Predictor, PredictorHandle
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.types import holds_classes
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
        elif name in ("class_weight", "monotonic_cst") and ":" in text:
            settings[name] = _parse_pairs(text)
        else:
            settings[name] = parse_value(text)
    return settings


def _parse_pairs(text: str) -> dict[Any, Any]:
    """From yes:5,no:1, or the same as a dict is written. A name in quotes is always text."""
    pairs = {}
    for pair in text.removeprefix("{").removesuffix("}").split(","):
        name, _, value = (part.strip() for part in pair.rpartition(":"))
        quoted = len(name) > 1 and name[0] == name[-1] and name[0] in "'\""
        pairs[name[1:-1] if quoted else parse_value(name)] = parse_value(value)
    return pairs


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
    _check_parameters(settings, every, " or ".join(names))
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


def make_model(
    name: str, classifies: bool, settings: dict[str, Any], window: Any = None
) -> Model[Any]:
    return make_models([name], classifies, settings, window)[name]


def set_parameters(model: Model[Any], settings: dict[str, Any]) -> None:
    """Give a saved model the parameters of `--set`, checked."""
    _check_parameters(settings, sorted(model.get_params()), type(model).__name__)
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
