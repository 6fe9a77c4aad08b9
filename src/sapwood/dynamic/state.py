"""What is saved of a dynamic model, and the checks that it passes on its way back.

The rows held and each node's test and clocks are saved. Totals are counted again on loading, and
shadows, which may still see deleted rows, are left out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.dynamic import snapshot
from sapwood.dynamic.voting import VotingTrees
from sapwood.persistence.declared import Array, Records, as_columns, checked, require
from sapwood.persistence.splits import NO_SET, check_splits
from sapwood.store.state import restore_rows, save_rows

_NODES = Records(
    snapshot.NODE_FIELDS,
    "nodes",
    low=None,
    high=None,
    missing=(0, 1),
    witness_rows=(0, 2**31 - 1),
    stale_rows=(0, 2**31 - 1),
    witness_weight=(0, np.inf),
    stale_weight=(0, np.inf),
    witness_low=None,
    witness_high=None,
)
_SUBSETS = {"sizes": Array("i4", "sets", within=(2, 2**30)), "codes": Array("i4", "codes")}
_NO_CODES = np.empty(0, dtype=np.int32)


def save_state(learner: VotingTrees) -> dict[str, Any]:
    indexes = range(learner.settings.tree_count)
    trees = [snapshot.read_nodes(learner, index) for index in indexes]
    subsets = [codes for index in indexes for codes in snapshot.read_subsets(learner, index)]
    nodes = np.concatenate(trees)
    _blur_witnesses(nodes, learner.schema.labels is None)
    return {
        **save_rows(learner),
        "tree_sizes": [len(tree) for tree in trees],
        "nodes": as_columns(nodes),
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
    sizes = saved["tree_sizes"]
    require(len(sizes) == learner.settings.tree_count, "the number of trees is wrong")
    require([type(size) is int and size > 0 for size in sizes], "a tree has no nodes")
    nodes = checked(saved, {"nodes": _NODES}, nodes=sum(sizes))["nodes"]
    splits = nodes[nodes["column"] >= 0]
    has_set, is_unbounded = splits["high"] == -np.inf, splits["high"] == np.inf
    sets = saved.get("subsets", dict.fromkeys(_SUBSETS, _NO_CODES))  # version 1 has none
    sets = checked(sets, _SUBSETS, sets=int(has_set.sum()))
    set_sizes = np.full(len(splits), NO_SET)
    set_sizes[has_set] = sets["sizes"]
    check_splits(learner.schema, splits, set_sizes, sets["codes"])
    require(splits["low"][has_set] == -np.inf, "a split has both a set and a category")
    require(splits["missing"][is_unbounded] == 1, "a split sends every row one way")
    restore_rows(learner, saved)
    subsets = iter(np.split(sets["codes"], np.cumsum(sets["sizes"], dtype=np.int64)))
    for index, tree in enumerate(np.split(nodes, np.cumsum(sizes)[:-1])):
        snapshot.plant(learner, index, tree, subsets)
    snapshot.finish_loading(learner, saved["work"])
