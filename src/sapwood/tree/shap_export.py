"""Trees as `shap.TreeExplainer` takes them: binary, with only `x <= t` tests.

A test of categories becomes several tests of their codes. "Any other category" lies on both sides
of a code, so its subtree is copied, and the copies share its weight. That leaves the Shapley values
those of the original tree.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood.tree.exports import answer_tables
from sapwood.tree.structure import Tree

_LEAST_SHARE = 1e-12  # of its parent's weight for an empty branch, by which SHAP divides
_MOST_COPIES, _MOST_COPIES_IN_ALL = 500_000, 10_000_000  # nodes, for a tree and for a forest
_STOP = -1  # the branch of rows that stop at a node
_ALL_CODES = (-1, math.inf)  # an unseen category is -1

_Ranges = dict[int, tuple[float, float]]  # by column, the codes that can reach a place


class _Span(NamedTuple):
    """Neighbouring values of a column that take the same branch."""

    low: float
    high: float
    branch: int
    share: float = 0.0  # of the node's weight


def to_shap(trees: Sequence[Tree]) -> dict[str, Any]:
    tables = answer_tables(trees, "SHAP")
    copies = min(_MOST_COPIES, _MOST_COPIES_IN_ALL // len(trees))
    classifies = trees[0].classes is not None
    return {
        "trees": [_binary(tree, table, copies) for tree, table in zip(trees, tables, strict=True)],
        "tree_output": "probability" if classifies else "raw_value",
        "objective": None if classifies else "squared_error",
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }


def _spans(tree: Tree, index: int, low: float, high: float) -> list[_Span]:
    """A node's branches in the order of their values, for rows with codes from `low` to `high`."""
    node, test = tree.nodes[index], tree.nodes[index].test
    assert test is not None
    if test.threshold is not None:
        spans = [_Span(low, test.threshold, 0), _Span(low, math.inf, 1)]
    else:
        other = _STOP if test.multiway else 1 if test.codes else int(test.missing == 0)
        spans = []
        for code, branch in sorted((code, branch) for branch, code in enumerate(test.codes)):
            if low <= code <= high:
                spans += [_Span(low, code - 1, other)] * (low < code) + [_Span(code, code, branch)]
                low = code + 1
        spans += [_Span(low, high, other)] * (low <= high)
    weights = {branch: tree.nodes[child].weight for branch, child in enumerate(node.children)}
    copies = Counter(span.branch for span in spans)
    if test.missing is None or test.multiway:
        weights[_STOP] = max(node.weight - sum(weights.values()), 0.0)
    # A branch that no value reaches from here still has its weight, and may take missing values.
    spans += [_Span(math.inf, -1, branch) for branch in weights if branch not in copies]
    total = sum(weights.values()) or 1.0
    return [
        _Span(
            *span[:3], max(weights[span.branch] / total, _LEAST_SHARE) / (copies[span.branch] or 1)
        )
        for span in spans
    ]


def _binary(tree: Tree, answers: NDArray[np.float64], copies: int) -> dict[str, NDArray[Any]]:
    # A node's left, right and default child and its column; its threshold, weight and origin.
    made: list[Any] = [None]
    pending: list[tuple[int, int, list[_Span] | None, float, _Ranges]] = [(0, 0, None, 1.0, {})]
    spans_at = cache(partial(_spans, tree))  # a node's copies mostly repeat
    while pending:
        place, index, spans, weight, ranges = pending.pop()
        node, test = tree.nodes[index], tree.nodes[index].test
        if test is not None and spans is None:
            spans = spans_at(index, *ranges.get(test.column, _ALL_CODES))
        if test is None or spans is None or (len(spans) == 1 and spans[0].branch == _STOP):
            made[place] = (-1, -1, -1, -1, 0.0, weight, index)
        elif len(spans) == 1:
            if test.codes:
                ranges = {**ranges, test.column: spans[0][:2]}
            pending.append((place, node.children[spans[0].branch], None, weight, ranges))
        else:
            left, right = spans[: len(spans) // 2], spans[len(spans) // 2 :]
            missing = _STOP if test.missing is None else test.missing
            first = len(made)
            default = first + all(span.branch != missing for span in left)
            threshold = math.inf if right[0].low == math.inf else left[-1].high
            made[place] = (first, first + 1, default, test.column, threshold, weight, index)
            total = sum(span.share for span in spans)
            for half in left, right:
                share = sum(span.share for span in half) / total
                pending.append((len(made), index, half, weight * share, ranges))
                made.append(None)
            if len(made) > copies + 8 * len(tree.nodes):
                raise ValueError(
                    "SHAP has no test for one category, and writing this tree without it takes "
                    f"over {len(made) - 2:,} nodes; lower max_depth, or use explain()"
                )
    columns = np.array(made).T
    if columns[5].min() < 1e-300:
        raise ValueError("SHAP cannot express this tree: its weights span over 300 powers of ten")
    links = ("children_left", "children_right", "children_default", "features")
    return {
        **dict(zip(links, columns[:4].astype(np.int32, order="C"), strict=True)),
        "thresholds": columns[4].copy(),
        "node_sample_weight": columns[5].copy(),
        "values": answers[columns[6].astype(np.intp)],
    }
