"""Fitting a new learner, whose parameters may be different, on the rows that another holds."""

from typing import Any

import numpy as np

from sapwood.store.checks.inputs import NO_TIME
from sapwood.store.keyed import KeyedLearner
from sapwood.store.rows import Keys
from sapwood.table.batch import Batch, Floats
from sapwood.table.cells import Kind, kind_of, to_number
from sapwood.table.forms import as_arrow, form_of


class HeldRows:
    """A copy of a learner's rows, which shares nothing with it. It can be fitted once."""

    def __init__(self, learner: KeyedLearner) -> None:
        store, schema = learner.rows, learner.schema
        keys, values, targets, weights, times = store.read(given_weights=True)
        # The new learner derives its own parts of dates, as its parameters may want others.
        values = values.take(schema.sources, axis=1) if schema.parts else values
        self._columns = keys, values, targets, weights, times
        self._schema = schema.state(with_parts=False)
        self._categorical = [schema.is_declared(name, at) for name, at in schema.positions.items()]
        self._declared, self._unused_index = set(store.declared), store.unused_index
        self._keys_given = store.keys_given
        counters = store.counters()
        self.latest, self._next_key = counters["latest"], counters["next_key"]

    def fit(self, new: KeyedLearner, trusted: int = NO_TIME) -> None:
        """Fit an empty learner. Columns keep their order, and categories their codes."""
        (keys, values, targets, weights, times), state = self._columns, self._schema
        if state["labels"] is not None:
            state["labels"] = _used(state["labels"], np.append(targets, list(self._declared)))
        for column, name in enumerate(state["names"]):
            if state["categories"][column] is not None:
                state["categories"][column] = _used(state["categories"][column], values[:, column])
            if new.schema.is_declared(name, column):
                _as_categories(state, column, values[:, column])
            elif self._categorical[column]:
                _as_numbers(state, column, values[:, column])
        new.schema.restore({**state, "missing": []})
        new.schema.note_missing(values)
        new.rows.declare(self._declared)
        if new.rows.settings.window_micros and (untimed := times == NO_TIME).any():
            raise ValueError(
                f"the window is a duration, but {untimed.sum():,} of the rows held have no time"
            )
        new.fit(Batch(new.schema, values, targets, weights), Keys(keys), times, trusted)
        new.rows.restore_counters(new.rows.counters()["latest"], self._next_key)
        new.rows.unused_index, new.rows.keys_given = self._unused_index, self._keys_given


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
