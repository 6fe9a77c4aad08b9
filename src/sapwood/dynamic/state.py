"""What is saved of a dynamic model, and the checks that it passes on its way back.

The rows held and each node's test and clocks are saved. Totals are counted again on loading, and
shadows, which may still see deleted rows, are left out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.dynamic import snapshot
from sapwood.dynamic.voting import VotingTrees
from sapwood.store.state import check_codes, require, restore_rows, save_rows, saved_array
from sapwood.table.cells import Kind
from sapwood.table.schema import Schema

_FIELDS: tuple[str, ...] = snapshot.NODE_FIELDS.names or ()
_NO_CODES = np.empty(0, dtype=np.int32)


def save_state(learner: VotingTrees) -> dict[str, Any]:
    indexes = range(learner.settings.tree_count)
    trees = [snapshot.read_nodes(learner, index) for index in indexes]
    subsets = [codes for index in indexes for codes in snapshot.read_subsets(learner, index)]
    nodes = np.concatenate(trees)
    _blur_witnesses(nodes, learner.schema.labels is None)
    return {
        **save_rows(learner.rows),
        "work": learner.work,
        "tree_sizes": [len(tree) for tree in trees],
        "nodes": {name: np.ascontiguousarray(nodes[name]) for name in _FIELDS},
        "subsets": {
            "sizes": np.array([len(codes) for codes in subsets], dtype=np.int32),
            "codes": np.concatenate([_NO_CODES, *subsets]),
        },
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


def restore_state(learner: VotingTrees, saved: dict[str, Any]) -> None:
    schema, settings = learner.schema, learner.settings
    sizes = saved["tree_sizes"]
    require(len(sizes) == settings.tree_count, "the number of trees is wrong")
    require(all(type(size) is int and size > 0 for size in sizes), "a tree has no nodes")
    fields = {
        name: saved_array(saved["nodes"][name], snapshot.NODE_FIELDS[name], sum(sizes))
        for name in _FIELDS
    }
    nodes = np.empty(sum(sizes), snapshot.NODE_FIELDS)
    for name, field in fields.items():
        nodes[name] = field
    _check_nodes(schema, nodes)
    # Files of version 1 have no sets.
    subsets = iter(_read_subsets(schema, nodes, **saved.get("subsets", {})))
    require(0 <= saved["work"] < 2**62, "the count of work is out of range")
    restore_rows(learner, saved)
    for index, tree in enumerate(np.split(nodes, np.cumsum(sizes)[:-1])):
        snapshot.plant(learner, index, tree, subsets)
    snapshot.finish_loading(learner, saved["work"])


def _check_nodes(schema: Schema, nodes: NDArray[np.void]) -> None:
    for name in ("witness_rows", "stale_rows"):
        require(((nodes[name] >= 0) & (nodes[name] < 2**31)).all(), "a clock is out of range")
    for name in ("witness_weight", "stale_weight"):
        require((nodes[name] >= 0).all(), "a clock is out of range")
    inner = nodes[nodes["column"] >= 0]
    require(np.isin(inner["missing"], (0, 1)).all(), "a test has no side for missing values")
    inner = inner[(inner["low"] != -np.inf) | (inner["high"] != np.inf) | (inner["missing"] == 0)]
    require(nodes["column"].max() < len(schema.names), "a test names no column")
    for column in np.unique(inner["column"]):
        tests = inner[inner["column"] == column]
        if schema.kind(column) == Kind.CATEGORY:
            require((tests["low"] == tests["high"]).all(), "a test does not suit its column")
            check_codes(tests["low"][tests["low"] != -np.inf], schema.vocabularies[column])
        else:
            is_threshold = (tests["low"] == -np.inf) & np.isfinite(tests["high"])
            require(is_threshold.all(), "a test does not suit its column")
            require(schema.kind(column) == Kind.NUMBER, "a test does not suit its column")


def _read_subsets(
    schema: Schema, nodes: NDArray[np.void], sizes: Any = _NO_CODES, codes: Any = _NO_CODES
) -> list[NDArray[np.int32]]:
    """The checked codes of each node that tests a set of categories."""
    columns = nodes["column"][(nodes["column"] >= 0) & (nodes["high"] == -np.inf)]
    sizes = saved_array(sizes, np.int32, len(columns))
    require((sizes > 1).all(), "a set has too few categories")
    codes = saved_array(codes, np.int32, int(sizes.sum(dtype=np.int64)))
    owners = np.repeat(np.arange(len(sizes)), sizes)
    require(((codes[1:] > codes[:-1]) | (np.diff(owners) > 0)).all(), "a set is out of order")
    for column in np.unique(columns):
        check_codes(codes[columns[owners] == column], schema.vocabularies[column])
    return np.split(codes, np.cumsum(sizes[:-1], dtype=np.int64))
