"""What is saved of a dynamic model, and the checks that it passes on its way back.

The rows held and each node's test and clocks are saved. Totals are counted again on loading, and
shadows, which may still see deleted rows, are left out.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.persistence.declared import Array, Records, as_columns, checked, require
from sapwood.persistence.splits import NO_SET, check_splits
from sapwood.table.schema import Schema

Nodes = NDArray[np.void]
Codes = NDArray[np.int32]
NODE_FIELDS = np.dtype(
    [("low", "f8"), ("high", "f8"), ("column", "i4"), ("missing", "i4")]
    + [(name, "i8") for name in ("witness_rows", "stale_rows")]
    + [(name, "f8") for name in ("witness_weight", "stale_weight", "witness_low", "witness_high")]
)
_NODES = Records(
    NODE_FIELDS,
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


def save_trees(trees: list[Nodes], subsets: list[Codes], regresses: bool) -> dict[str, Any]:
    nodes = np.concatenate(trees)
    _blur_witnesses(nodes, regresses)
    return {
        "tree_sizes": [len(tree) for tree in trees],
        "nodes": as_columns(nodes),
        "subsets": {
            "sizes": np.array([len(codes) for codes in subsets], dtype=np.int32),
            "codes": np.concatenate([_NO_CODES, *subsets]),
        },
    }


def _blur_witnesses(nodes: Nodes, regresses: bool) -> None:
    """A stale witness's extremes may be a deleted row's. Keep only what the regret bound needs."""
    low, high = nodes["witness_low"], nodes["witness_high"]
    stale = nodes["stale_rows"] > 0
    if regresses:  # the targets' range, rounded up, but not where it lies
        fraction, exponent = np.frexp(np.where(np.isnan(low), high, high - low)[stale])
        low[stale], high[stale] = np.nan, np.ldexp(np.ceil(fraction * 8) / 8, exponent)
    else:  # the lightest weight, rounded down
        low[stale] = high[stale] = np.ldexp(0.5, np.frexp(low[stale])[1])


def check_trees(
    saved: dict[str, Any], schema: Schema, count: int
) -> tuple[list[Nodes], Iterator[Codes]]:
    """Each tree's nodes, and the sets of categories in the order of their nodes."""
    sizes = saved["tree_sizes"]
    require(len(sizes) == count, "the number of trees is wrong")
    require([type(size) is int and size > 0 for size in sizes], "a tree has no nodes")
    nodes = checked(saved, {"nodes": _NODES}, nodes=sum(sizes))["nodes"]
    splits = nodes[nodes["column"] >= 0]
    has_set, is_unbounded = splits["high"] == -np.inf, splits["high"] == np.inf
    sets = saved.get("subsets", dict.fromkeys(_SUBSETS, _NO_CODES))  # version 1 has none
    sets = checked(sets, _SUBSETS, sets=int(has_set.sum()))
    set_sizes = np.full(len(splits), NO_SET)
    set_sizes[has_set] = sets["sizes"]
    check_splits(schema, splits, set_sizes, sets["codes"])
    require(splits["low"][has_set] == -np.inf, "a split has both a set and a category")
    require(splits["missing"][is_unbounded] == 1, "a split sends every row one way")
    subsets = np.split(sets["codes"], np.cumsum(sets["sizes"], dtype=np.int64))
    return np.split(nodes, np.cumsum(sizes)[:-1]), iter(subsets)
