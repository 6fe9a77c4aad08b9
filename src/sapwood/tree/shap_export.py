"""Trees as `shap.TreeExplainer` takes them: binary, with only `x <= t` tests.

A test of categories becomes several tests of their codes. "Any other category" lies on both sides
of a code, so its subtree is copied, and the copies share its weight. That leaves the Shapley values
those of the original tree.
"""

import math
import warnings
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood.tree.exports import check_exportable
from sapwood.tree.structure import TreeView, shares
from sapwood.tree.views import TreeViews

_LEAST_SHARE = 1e-12  # of its parent's weight for an empty branch, by which SHAP divides
_MOST_COPIES, _MOST_COPIES_IN_ALL = 1_000_000, 30_000_000  # nodes, for a tree and for a forest
_TRUSTED_DEPTH = 40  # SHAP's algorithm loses its precision on long paths
_STOP = -1  # the branch of rows that stop at a node
_ALL_CODES = (-1, math.inf)  # an unseen category is -1

_Ranges = dict[int, tuple[float, float]]  # by column, the codes that can reach a place


class _Span(NamedTuple):
    """Neighbouring values of a column that take the same branch."""

    low: float
    high: float
    branch: int
    share: float = 0.0  # of the node's weight


class _Fork(NamedTuple):
    """A test `x <= threshold` between a node's spans."""

    threshold: float
    missing: int  # the side that takes missing values
    sides: "tuple[_Fork | _Span, _Fork | _Span]"
    shares: tuple[float, float]


def to_shap(trees: TreeViews) -> dict[str, Any]:
    check_exportable(trees, "SHAP")
    depth = max(max(tree.depths) for tree in trees)
    if depth > _TRUSTED_DEPTH:
        warnings.warn(
            f"a tree has depth {depth}, and past about {_TRUSTED_DEPTH} SHAP's values can be far "
            "off; lower max_depth, or use explain()",
            stacklevel=3,
        )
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


def _spans(tree: TreeView, index: int, low: float, high: float) -> list[_Span]:
    """A node's branches in the order of their values, for rows with codes from `low` to `high`."""
    node, test = tree.nodes[index], tree.nodes[index].test
    assert test is not None
    if test.threshold is not None:
        spans = [_Span(low, test.threshold, 0), _Span(low, math.inf, 1)]
    else:
        other = _STOP if test.multiway else 1 if test.codes else int(test.missing == 0)
        spans = []
        for code, branch in sorted((c, at * test.multiway) for at, c in enumerate(test.codes)):
            if low <= code <= high:
                joins = bool(spans) and low == code and spans[-1].branch == branch
                spans += [_Span(low, code - 1, other)] * (low < code)
                spans.append(_Span(spans.pop().low if joins else code, code, branch))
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


def _fork(spans: list[_Span], missing: int | None) -> _Fork | _Span:
    if len(spans) == 1:
        return spans[0]
    left, right = spans[: len(spans) // 2], spans[len(spans) // 2 :]
    parts = [sum(span.share for span in half) for half in (left, right)]
    return _Fork(
        math.inf if right[0].low == math.inf else left[-1].high,
        all(span.branch != (_STOP if missing is None else missing) for span in left),
        (_fork(left, missing), _fork(right, missing)),
        (parts[0] / sum(parts), parts[1] / sum(parts)),
    )


def _binary(tree: TreeView, answers: NDArray[np.float64], copies: int) -> dict[str, NDArray[Any]]:
    @cache  # a node's copies mostly repeat
    def fork_at(index: int, missing: int | None, codes: tuple[float, float]) -> _Fork | _Span:
        return _fork(_spans(tree, index, *codes), missing)

    # A node's left, right and default child and its column; its threshold, weight and origin.
    made: list[Any] = [None]
    pending: list[tuple[int, int, _Fork | _Span | None, float, _Ranges]] = [(0, 0, None, 1.0, {})]
    limit = copies + 8 * len(tree.nodes)
    while pending:
        place, index, step, weight, ranges = pending.pop()
        node, test = tree.nodes[index], tree.nodes[index].test
        if test is not None and step is None:
            step = fork_at(index, test.missing, ranges.get(test.column, _ALL_CODES))
        if test is not None and isinstance(step, _Fork):
            left = len(made)
            if left > limit:
                raise ValueError(
                    "SHAP has no test for one category, and writing this tree without it takes "
                    f"over {limit:,} nodes; lower max_depth, or use explain()"
                )
            made += None, None
            default = left + step.missing
            made[place] = (left, left + 1, default, test.column, step.threshold, weight, index)
            pending.append((left, index, step.sides[0], weight * step.shares[0], ranges))
            pending.append((left + 1, index, step.sides[1], weight * step.shares[1], ranges))
        elif test is not None and isinstance(step, _Span) and step.branch != _STOP:
            if test.codes:
                ranges = {**ranges, test.column: step[:2]}
            pending.append((place, node.children[step.branch], None, weight, ranges))
        else:
            made[place] = (-1, -1, -1, -1, 0.0, weight, index)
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
