"""Fitting a new learner, whose parameters may be different, on the rows that another holds."""

from typing import Any

import numpy as np

from sapwood.store.inputs import NO_TIME
from sapwood.store.keyed import KeyedLearner
from sapwood.store.keys import Keys
from sapwood.table.batch import Batch, Floats
from sapwood.table.cells import Kind, kind_of, to_number
from sapwood.table.forms import as_arrow, form_of


def refit(old: KeyedLearner, new: KeyedLearner) -> None:
    """Fit the empty learner `new`. Columns keep their order, and categories their codes."""
    keys, values, targets, weights, times = old.rows.read(given_weights=True)
    state = old.schema.state()
    if state["labels"] is not None:
        state["labels"] = _used(state["labels"], np.append(targets, list(old.rows.declared)))
    for column, name in enumerate(old.schema.names):
        if state["categories"][column] is not None:
            state["categories"][column] = _used(state["categories"][column], values[:, column])
        if new.schema.is_declared(name, column):
            _as_categories(state, column, values[:, column])
        elif old.schema.is_declared(name, column):
            _as_numbers(state, column, values[:, column])
    new.schema.restore(state)
    new.rows.declare(old.rows.declared)
    if new.rows.settings.window_micros and (untimed := times == NO_TIME).any():
        raise ValueError(
            f"the window is a duration, but {untimed.sum():,} of the rows held have no time"
        )
    counters = old.rows.counters()
    new.fit(Batch(new.schema, values, targets, weights), Keys(keys), times, counters["latest"])
    new.rows.restore_counters(new.rows.counters()["latest"], counters["next_key"])
    new.rows.unused_index = old.rows.unused_index


def _used(levels: list[Any], codes: Floats) -> list[Any]:
    """A vocabulary's values, with None in place of those that no row has."""
    used = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(levels))
    return [level if uses else None for level, uses in zip(levels, used, strict=True)]


def _as_categories(state: dict[str, Any], column: int, values: Floats) -> None:
    """Recode, in place, a column that `categorical_features` now lists."""
    if state["kinds"][column] == Kind.CATEGORY:
        return
    present = ~np.isnan(values)
    numbers, values[present] = np.unique(values[present], return_inverse=True)
    state["categories"][column] = [
        int(level) if isinstance(level, float) and level.is_integer() else level
        for level in as_arrow(numbers, state["forms"][column]).to_pylist()
    ]
    state["kinds"][column], state["forms"][column] = int(Kind.CATEGORY), None


def _as_numbers(state: dict[str, Any], column: int, values: Floats) -> None:
    """Recode, in place, a column that it lists no longer, unless the values are not numbers."""
    levels = state["categories"][column]
    used = [level for level in levels if level is not None]
    if any(kind_of(level) != Kind.NUMBER for level in used):
        return
    present = ~np.isnan(values)
    numbers = np.array([np.nan if level is None else to_number(level) for level in levels])
    values[present] = numbers[values[present].astype(np.intp)]
    state["kinds"][column] = int(Kind.NUMBER if used else Kind.UNTYPED)
    state["categories"][column], state["forms"][column] = None, form_of(used[0]) if used else None
