"""Trees as `shap.TreeExplainer` takes them: binary, with only `x <= t` tests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.tree.exports import Step, check_exportable, with_thresholds
from sapwood.tree.structure import TreeView, shares
from sapwood.tree.views import TreeViews

_MOST_COPIES, _MOST_COPIES_IN_ALL = 1_000_000, 30_000_000  # nodes, for a tree and for a forest
# The rounding errors of SHAP's algorithm grow with a path's tests and with its distinct columns.
# Within either of these limits they stay near a millionth of the values; at 60 columns, a tenth.
_FEW_COLUMNS = 12
_LONGEST = 40 * 40  # tests times columns


def to_shap(trees: TreeViews) -> dict[str, Any]:
    check_exportable(trees, "SHAP")
    copies = min(_MOST_COPIES, _MOST_COPIES_IN_ALL // len(trees))
    model: dict[str, Any] = {"input_dtype": np.float64, "internal_dtype": np.float64}
    if trees.is_summed:
        places, base = trees.raw_scores()
        # Each tree's number is spread over the scores by a row of zeros and a one.
        rows = np.eye(len(base))
        factors = [0 * rows[0] if t.output is None else rows[places[t.output]] for t in trees]
        model["base_offset"] = np.array(base) if len(base) > 1 else base[0]
        model.update(tree_output="raw_value", objective=None)
    else:
        factors = list(np.array(shares(trees)))
        model["tree_output"] = "raw_value" if trees.classes is None else "probability"
        model["objective"] = "squared_error" if trees.classes is None else None
    model["trees"] = [
        _binary(tree, factor * np.array([*map(tree.answer, range(len(tree.nodes)))]), copies)
        for tree, factor in zip(trees, factors, strict=True)
    ]
    return model


def _binary(tree: TreeView, answers: NDArray[np.float64], copies: int) -> dict[str, NDArray[Any]]:
    steps = with_thresholds(tree, limit := copies + 8 * len(tree.nodes))
    if steps is None:
        raise ValueError(
            "SHAP has no test for one category, and writing this tree without it takes "
            f"over {limit:,} nodes; lower max_depth, or use shap_values()"
        )
    _check_paths(steps)
    columns = np.array(steps).T
    if columns[5].min() < 1e-300:
        raise ValueError("SHAP cannot express this tree: its weights span over 300 powers of ten")
    links = ("children_left", "children_right", "children_default", "features")
    return {
        **dict(zip(links, columns[:4].astype(np.int32, order="C"), strict=True)),
        "thresholds": columns[4].copy(),
        "node_sample_weight": columns[5].copy(),
        "values": answers[columns[6].astype(np.intp)],
    }


def _check_paths(steps: list[Step]) -> None:
    paths = {0: (0, 0)}  # by node, how many tests lie above it, and their columns as bits
    for place, step in enumerate(steps):
        tests, bits = paths.pop(place)
        if step.left >= 0:
            paths[step.left] = paths[step.right] = tests + 1, bits | 1 << step.column
        elif (columns := bits.bit_count()) > _FEW_COLUMNS and tests * columns > _LONGEST:
            raise ValueError(
                f"a path has {tests} tests of {columns} columns, on which SHAP's algorithm would "
                "give wrong values; lower max_depth, or use shap_values()"
            )
