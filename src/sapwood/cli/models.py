"""From `--model`, `--set` and `--task` to models."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sapwood import catalog
from sapwood.cli.console import counted, say
from sapwood.cli.options import Task, names_in
from sapwood.evaluation.baselines import BASELINES, baseline
from sapwood.streams.stream import quote, suggest

_WORDS = {"none": None, "null": None, "true": True, "false": False}
_MOST_CLASSES = 50  # whole numbers with more values than this are taken for a quantity
_ROWS_LOOKED_AT = 1_000_000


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
) -> dict[str, Any]:
    """New models with checked parameters. A setting goes to each model that has it."""
    models = {
        name: baseline(name, classifies) if name in BASELINES else catalog.make(name, classifies)
        for name in names
    }
    known = {
        name: model.get_params().keys() - (() if name in BASELINES else _settled(name))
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
            model._new_core()
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name}: {error}") from None
    return models


def make_model(name: str, classifies: bool, settings: dict[str, Any]) -> Any:
    return make_models([name], classifies, settings)[name]


def _settled(name: str) -> Iterable[str]:
    return catalog.MODELS[name].parameters


def is_dynamic(model: Any) -> bool:
    return hasattr(model, "upsert")


def check_times(model: Any, time: str | None) -> None:
    if time is None and is_dynamic(model) and model._settings().window_micros:
        raise ValueError("the window is a duration, so name the column of times with --time")


def decide_task(
    task: Task | None, target: str, values: Iterable[Any], names: Sequence[str]
) -> bool:
    """Whether to classify, said on standard error. `values` is the target, in Arrow arrays."""
    if task is not None:
        say(f"{task.value} of {quote(target)}")
        return task is Task.CLASSIFICATION
    only_classes = any(n in catalog.MODELS and not catalog.MODELS[n].regressor for n in names)
    classifies, reason = _infer(values, only_classes)
    task = Task.CLASSIFICATION if classifies else Task.REGRESSION
    say(f"{task.value} of {quote(target)}, which holds {reason} (--task overrides this)")
    return classifies


def _infer(arrays: Iterable[Any], only_classes: bool) -> tuple[bool, str]:
    distinct: set[float] = set()
    rows = 0
    for array in arrays:
        kind = array.type
        if pa.types.is_dictionary(kind):
            return True, "categories"
        if pa.types.is_temporal(kind):
            return False, "times"
        if not (
            pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        ):
            return True, "true and false" if pa.types.is_boolean(kind) else "text"
        numbers = pc.unique(array.cast(pa.float64(), safe=False))
        numbers = numbers.filter(pc.is_finite(numbers))
        if pc.not_equal(pc.floor(numbers), numbers).true_count:
            return False, "fractions"
        distinct.update(numbers.to_pylist())
        rows += len(array)
        if len(distinct) > _MOST_CLASSES:
            return only_classes, f"over {_MOST_CLASSES} different whole numbers"
        if rows >= _ROWS_LOOKED_AT:
            break
    if not distinct:
        return True, "no values"
    repeated = len(distinct) <= max(3, rows / 2)
    return repeated or only_classes, counted(len(distinct), "different whole number")
