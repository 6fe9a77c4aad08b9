"""What the exports share: their refusals, and trees rewritten for formats that lack some tests.

A test of categories can become several tests of their codes. "Any other category" lies on both
sides of a code, so its subtree is copied, and the copies share its weight. That leaves the Shapley
values those of the original tree.
"""

import math
from collections import Counter
from collections.abc import Container
from functools import cache
from typing import Any, NamedTuple

from sapwood.tree.flat import no_answer
from sapwood.tree.structure import TreeView
from sapwood.tree.views import TreeViews

_LEAST_SHARE = 1e-12  # of its parent's weight for an empty branch, by which SHAP divides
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


class Step(NamedTuple):
    """A node of a rewritten tree, which comes after its parent. A leaf has -1 for four fields."""

    left: int
    right: int
    default: int  # the child that takes missing values
    column: int
    threshold: float  # NaN where the original test of categories is kept
    share: float  # of the root's weight
    origin: int  # the node that it is a part or a copy of


def check_exportable(trees: TreeViews, target: str) -> None:
    if trees.flat.naive_bayes:
        raise ValueError(
            f"{target} cannot express naive-Bayes leaves, whose answer depends on the whole row; "
            'use leaf_prediction="majority"'
        )
    if not trees.flat.has_answer:
        raise no_answer()
    if not trees.columns:
        raise ValueError(f"{target} cannot express a model that has no columns")


def with_thresholds(tree: TreeView, limit: int, kept: Container[int] = ()) -> list[Step] | None:
    """The tree with only `x <= t` tests, except in the `kept` columns; None past `limit` nodes."""

    @cache  # a node's copies mostly repeat
    def fork_at(index: int, missing: int | None, codes: tuple[float, float]) -> _Fork | _Span:
        return _fork(_spans(tree, index, *codes, kept), missing)

    made: list[Any] = [None]
    pending: list[tuple[int, int, _Fork | _Span | None, float, _Ranges]] = [(0, 0, None, 1.0, {})]
    while pending:
        place, index, step, share, ranges = pending.pop()
        node, test = tree.nodes[index], tree.nodes[index].test
        if test is not None and step is None:
            step = fork_at(index, test.missing, ranges.get(test.column, _ALL_CODES))
        if test is not None and isinstance(step, _Fork):
            if (left := len(made)) > limit:
                return None
            made += None, None
            default = left + step.missing
            made[place] = Step(left, left + 1, default, test.column, step.threshold, share, index)
            pending.append((left, index, step.sides[0], share * step.shares[0], ranges))
            pending.append((left + 1, index, step.sides[1], share * step.shares[1], ranges))
        elif test is not None and isinstance(step, _Span) and step.branch != _STOP:
            if test.codes and test.column not in kept:
                ranges = {**ranges, test.column: step[:2]}
            pending.append((place, node.children[step.branch], None, share, ranges))
        else:
            made[place] = Step(-1, -1, -1, -1, 0.0, share, index)
    return made


def _spans(
    tree: TreeView, index: int, low: float, high: float, kept: Container[int]
) -> list[_Span]:
    """A node's branches in the order of their values, for rows with codes from `low` to `high`."""
    node, test = tree.nodes[index], tree.nodes[index].test
    assert test is not None
    if test.threshold is not None:
        spans = [_Span(low, test.threshold, 0), _Span(low, math.inf, 1)]
    elif test.codes and test.column in kept:
        spans = [_Span(low, math.nan, 0), _Span(low, math.inf, 1)]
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
