"""What is saved of a dynamic model, and the checks that it passes on its way back.

The rows held and each node's test and clocks are saved. Totals are counted again on loading, and
shadows, which may still see deleted rows, are left out.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sapwood.dynamic import limits, snapshot
from sapwood.dynamic.inputs import NO_TIME
from sapwood.dynamic.keys import Keys
from sapwood.table.batch import Floats
from sapwood.table.cells import Kind, find_infinity
from sapwood.table.schema import MAX_MAGNITUDE, Schema
from sapwood.table.vocabulary import Vocabulary

if TYPE_CHECKING:
    from sapwood.dynamic.engine import Engine

_FIELDS: tuple[str, ...] = snapshot.NODE_FIELDS.names or ()


def save_state(engine: "Engine") -> dict[str, Any]:
    keys, values, targets, weights, times = snapshot.read_rows(engine)
    trees = [snapshot.read_nodes(engine, index) for index in range(engine.settings.tree_count)]
    nodes = np.concatenate(trees)
    _blur_witnesses(nodes, engine.schema.labels is None)
    return {
        **snapshot.read_counters(engine),
        "work": engine.work,
        "keys": keys,
        "values": values,
        "targets": targets,
        "weights": None if (weights == 1).all() else weights,
        "times": None if (times == NO_TIME).all() else times,
        "tree_sizes": [len(tree) for tree in trees],
        "nodes": {name: np.ascontiguousarray(nodes[name]) for name in _FIELDS},
    }


def _blur_witnesses(nodes: NDArray[np.void], regresses: bool) -> None:
    """A stale witness's extremes may be a deleted row's. Keep only what the regret bound needs."""
    low, high = nodes["witness_low"], nodes["witness_high"]
    stale = nodes["stale_rows"] > 0
    if regresses:  # the targets' range, rounded up, but not where it lies
        fraction, exponent = np.frexp(np.where(np.isnan(low), high, high - low)[stale])
        low[stale], high[stale] = np.nan, np.ldexp(np.ceil(fraction * 8) / 8, exponent)
    else:  # the lightest weight, rounded down
        low[stale] = high[stale] = np.ldexp(0.5, np.frexp(low[stale])[1])


def restore_state(engine: "Engine", saved: dict[str, Any]) -> None:
    schema, settings = engine.schema, engine.settings
    rows = len(saved["keys"])
    keys = saved["keys"]
    keys = Keys(keys if isinstance(keys, list) else _array(keys, np.int64, rows))
    keys.check_distinct(ValueError)
    values = _array(saved["values"], np.float64, rows, len(schema.names))
    targets = _array(saved["targets"], np.float64, rows)
    weights = np.ones(rows) if saved["weights"] is None else saved["weights"]
    weights = _array(weights, np.float64, rows)
    times = None if saved["times"] is None else _array(saved["times"], np.int64, rows)
    _check_rows(schema, values, targets, weights)
    if settings.window_micros and rows:
        _require(times is not None and (times != NO_TIME).all(), "a row has no time")
    sizes = saved["tree_sizes"]
    _require(len(sizes) == settings.tree_count, "the number of trees is wrong")
    _require(all(type(size) is int and size > 0 for size in sizes), "a tree has no nodes")
    fields = {
        name: _array(saved["nodes"][name], snapshot.NODE_FIELDS[name], sum(sizes))
        for name in _FIELDS
    }
    nodes = np.empty(sum(sizes), snapshot.NODE_FIELDS)
    for name, field in fields.items():
        nodes[name] = field
    _check_nodes(schema, nodes)
    _require(0 <= saved["work"] < 2**62, "the count of work is out of range")
    _require(not 0 < settings.window_rows < rows, "there are more rows than the window holds")
    if settings.window_micros and times is not None and rows:
        _require(saved["latest"] - int(times.min()) <= settings.window_micros, "a row has expired")
        _require(saved["latest"] >= int(times.max()), "a row is later than the latest time")
    limits.check_rows(engine, targets, weights, times=times)

    engine.write(values, targets, weights, keys, times, False)
    for index, tree in enumerate(np.split(nodes, np.cumsum(sizes)[:-1])):
        snapshot.plant(engine, index, tree)
    snapshot.finish_loading(engine, saved["latest"], saved["next_key"], saved["work"])


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _array(array: Any, dtype: Any, *shape: int) -> NDArray[Any]:
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape
    _require(fits, "an array has the wrong type or shape")
    return np.asarray(np.require(array, requirements=["C", "A"]))


def _check_codes(codes: Floats, vocabulary: Vocabulary | None) -> None:
    assert vocabulary is not None
    _require(np.isin(codes, vocabulary.codes()).all(), "a category or label is unknown")


def _check_rows(schema: Schema, values: Floats, targets: Floats, weights: Floats) -> None:
    _require(find_infinity(values) is None, "a value is infinite")
    _require(((weights >= 0) & (weights <= MAX_MAGNITUDE)).all(), "a weight is out of range")
    for index, column in enumerate(values.T):
        if schema.kind(index) == Kind.CATEGORY:
            _check_codes(column[~np.isnan(column)], schema.vocabularies[index])
        elif schema.kind(index) == Kind.UNTYPED:
            _require(np.isnan(column).all(), "a column without a type has values")
    if schema.labels is None:
        within = np.abs(targets) <= MAX_MAGNITUDE / np.maximum(weights, 1)
        _require(within.all(), "a target is out of range")
    else:
        _check_codes(targets, schema.labels)


def _check_nodes(schema: Schema, nodes: NDArray[np.void]) -> None:
    for name in ("witness_rows", "stale_rows"):
        _require(((nodes[name] >= 0) & (nodes[name] < 2**31)).all(), "a clock is out of range")
    for name in ("witness_weight", "stale_weight"):
        _require((nodes[name] >= 0).all(), "a clock is out of range")
    inner = nodes[nodes["column"] >= 0]
    _require(np.isin(inner["missing"], (0, 1)).all(), "a test has no side for missing values")
    inner = inner[(inner["low"] != -np.inf) | (inner["high"] != np.inf) | (inner["missing"] == 0)]
    _require(nodes["column"].max() < len(schema.names), "a test names no column")
    for column in np.unique(inner["column"]):
        tests = inner[inner["column"] == column]
        if schema.kind(column) == Kind.CATEGORY:
            _require((tests["low"] == tests["high"]).all(), "a test does not suit its column")
            _check_codes(tests["low"], schema.vocabularies[column])
        else:
            is_threshold = (tests["low"] == -np.inf) & np.isfinite(tests["high"])
            _require(is_threshold.all(), "a test does not suit its column")
            _require(schema.kind(column) == Kind.NUMBER, "a test does not suit its column")
