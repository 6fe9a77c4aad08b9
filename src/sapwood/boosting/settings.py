"""A boosted model's parameters, checked and in the form that its learner takes."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

from sapwood.boosting.losses import LOSSES, LossKind
from sapwood.boosting.plans import EFFORTS, PLAIN, UNLIMITED, Effort, Plan
from sapwood.model import parameters
from sapwood.store.settings import StoreSettings, read_class_weight, read_window
from sapwood.table.alignment import names_in_row
from sapwood.table.cells import plain

# The parameters that only some losses take: the value of each when it is not set, and its range.
_LOSS_PARAMETERS = {"quantile": (None, "(0, 1)"), "power": (1.5, "[1, 2)")}
_MAX_ROUNDS = 10_000
_STREAM_RESPONSIVENESS = 20.0


@dataclass(frozen=True)
class BoostingSettings(StoreSettings):
    loss: LossKind
    loss_parameter: float
    plain: Plan
    shapes: tuple[Plan, ...]  # none in plain boosting
    effort: Effort
    auto_rate: bool
    auto_leaf: bool
    max_depth: int
    l2_regularization: float
    max_bins: int
    seed: int
    monotonic: dict[str | int, int]
    monotonic_length: int | None  # if the constraints came as a list
    monotonic_index: list[str]  # if that list was a pandas Series with names, those names
    date_parts: bool
    epsilon: float
    responsiveness: float
    schedule: str


def read_settings(given: Mapping[str, Any], classifies: bool) -> BoostingSettings:
    """From an estimator's `get_params()`, once its seed is drawn."""

    def whole(name: str, low: int, high: int = UNLIMITED) -> int:
        return parameters.whole(name, given[name], low, high)

    def limit(name: str, low: int) -> int:
        return UNLIMITED if given[name] is None else whole(name, low)

    def number(name: str, interval: str) -> float:
        return parameters.number(name, given[name], interval)

    def is_auto(name: str) -> bool:
        if isinstance(given[name], str) and given[name] != "auto":
            raise ValueError(f"{name} must be 'auto' or a number, got {given[name]!r:.60}")
        return isinstance(given[name], str)

    rows, micros = read_window(given["window"])
    loss, loss_parameter = _read_loss(given, classifies)
    if is_auto("responsiveness"):
        responsiveness = _STREAM_RESPONSIVENESS if rows or micros else 1.0
    else:
        responsiveness = number("responsiveness", "[0, 1e6]")
    readers: dict[str, tuple[str, Callable[[str], float]]] = {
        "n_estimators": ("rounds", lambda name: whole(name, 1, _MAX_ROUNDS)),
        "learning_rate": ("learning_rate", lambda name: number(name, "(0, 1000]")),
        "max_leaf_nodes": ("max_leaves", lambda name: limit(name, 2)),
        "min_samples_leaf": ("min_samples_leaf", lambda name: whole(name, 1)),
        "max_features": ("max_features", lambda name: number(name, "(0, 1]")),
        "subsample": ("subsample", lambda name: number(name, "(0, 1]")),
    }
    chosen: dict[str, Any] = {
        field: read(name) for name, (field, read) in readers.items() if not is_auto(name)
    }
    effort, shapes = EFFORTS[parameters.choice("effort", given["effort"], list(EFFORTS))]
    l2 = 1.0
    if not is_auto("l2_regularization"):
        l2 = number("l2_regularization", "[0, inf)")
        effort = replace(effort, l2_regularization=l2)
    shapes = tuple(dict.fromkeys(replace(shape, **chosen) for shape in shapes))
    monotonic, length = _read_constraints(given["monotonic_cst"])
    return BoostingSettings(
        loss=loss,
        loss_parameter=loss_parameter,
        plain=replace(PLAIN, **chosen),
        shapes=() if "rounds" in chosen else shapes,
        effort=effort,
        auto_rate="learning_rate" not in chosen,
        auto_leaf="min_samples_leaf" not in chosen,
        max_depth=limit("max_depth", 1),
        l2_regularization=l2,
        max_bins=whole("max_bins", 2, 255),
        seed=given["random_state"],
        monotonic=monotonic,
        monotonic_length=length,
        monotonic_index=list(names_in_row(given["monotonic_cst"]) or ()),
        date_parts=_read_date_parts(given),
        epsilon=number("epsilon", "[0, 1)"),
        responsiveness=responsiveness,
        schedule=parameters.choice("schedule", given["schedule"], ("worst-case", "amortized")),
        window_rows=rows,
        window_micros=micros,
        class_weight=read_class_weight(given.get("class_weight")),
    )


def _read_loss(given: Mapping[str, Any], classifies: bool) -> tuple[LossKind, float]:
    """The loss, and the value of its parameter."""
    names = [name for name, kind in LOSSES.items() if kind.classifies == classifies]
    name = parameters.choice("loss", given["loss"], names)
    own = 0.0
    for parameter, (unset, interval) in _LOSS_PARAMETERS.items():
        value, is_own = given.get(parameter, unset), parameter == LOSSES[name].parameter
        if is_own and value is None:
            raise ValueError(f"loss={name!r} needs the {parameter}, a number in {interval}")
        if value is not None:
            value = parameters.number(parameter, value, interval)
        if is_own:
            own = value
        elif value != unset:
            owner = next(each for each in LOSSES if LOSSES[each].parameter == parameter)
            raise ValueError(
                f"{parameter}={value} needs loss={owner!r}, and the loss is {name!r}: set that "
                f"too, or leave the {parameter} out"
            )
    return LOSSES[name], own


def _read_date_parts(given: Mapping[str, Any]) -> bool:
    wanted = plain(given["date_parts"])
    if isinstance(wanted, str) and wanted == "auto":
        return isinstance(given["n_estimators"], str)
    if not isinstance(wanted, bool):
        raise ValueError(f"date_parts must be 'auto', True or False, got {wanted!r:.60}")
    return wanted


def _read_constraints(given: Any) -> tuple[dict[str | int, int], int | None]:
    """The direction by column, and the length of a list."""
    if given is None:
        return {}, None
    if isinstance(given, str | bytes | Set) or not isinstance(given, Iterable):
        raise ValueError(
            f"monotonic_cst must be a dict such as {{'age': 1}}, or a list; got {given!r:.60}"
        )
    pairs = list(given.items() if isinstance(given, Mapping) else enumerate(given))
    for name, direction in pairs:
        if not isinstance(plain(name), str | int):
            raise ValueError(f"monotonic_cst: {name!r:.60} is not a column's name or index")
        if type(plain(direction)) not in (int, float) or direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst: the direction for column {name!r} must be 1, -1 or 0, "
                f"got {direction!r:.60}"
            )
    directions = {plain(name): int(direction) for name, direction in pairs}
    return directions, None if isinstance(given, Mapping) else len(pairs)
