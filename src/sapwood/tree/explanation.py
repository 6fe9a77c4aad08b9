"""One prediction as a sum: each split's change of the answer goes to the column it tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from sapwood.tree.structure import Tree, shares
from sapwood.tree.text import column_name, condition, shown_name

NAIVE_BAYES = "(naive Bayes)"


@dataclass(frozen=True, repr=False)
class Explanation:
    """`base + sum(contributions.values())` is `prediction`."""

    label: Any  # the class whose probability is explained; None for a regressor
    prediction: float
    base: float  # the answer before any question is asked
    contributions: dict[str | int, float]  # by column, the largest first
    path: list[str] | list[list[str]]  # the rules that the row meets; for a forest, by tree
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text


def explain(
    trees: Sequence[Tree], row: Sequence[float], prediction: Any, label: Any, forest: bool
) -> Explanation:
    """`prediction` is the model's own for the encoded row: a number, or `{label: probability}`."""
    classes, output = trees[0].classes, 0
    if classes is not None:
        if label is None:
            return Explanation(None, 0.0, 0.0, {}, [], "the model has no classes")
        if label not in classes:
            raise ValueError(f"unknown label {label!r}; the classes are {classes!r:.200}")
        output = classes.index(label)
        label, prediction = classes[output], prediction[classes[output]]
    base, by_column, paths = 0.0, dict[int, float](), []
    for tree, share in zip(trees, shares(trees), strict=True):
        base += share * tree.answer(0)[output]
        steps = _steps(tree, row, output)
        for column, _, change in steps:
            by_column[column] = by_column.get(column, 0.0) + share * change
        paths.append([rule for _, rule, _ in steps])
    ranked = sorted(by_column.items(), key=lambda item: -abs(item[1]))
    contributions = {trees[0].columns[column]: change for column, change in ranked}
    if forest:
        lines = [(column_name(trees[0], column), change) for column, change in ranked]
    else:
        lines = [(rule, change) for _, rule, change in steps]
    if any(tree.naive_bayes for tree in trees):
        rest = prediction - math.fsum([base, *by_column.values()])
        contributions[NAIVE_BAYES] = contributions.get(NAIVE_BAYES, 0.0) + rest
        lines.append((NAIVE_BAYES, rest))
    text = _table(label, prediction, base, lines)
    return Explanation(label, prediction, base, contributions, paths if forest else paths[0], text)


def mean_explanation(label: Any, parts: Sequence[tuple[int, Explanation | None]]) -> Explanation:
    """The weighted mean of ensembles' explanations. None is one that gives the label no chance."""
    total, base, prediction = sum(weight for weight, _ in parts), 0.0, 0.0
    by_column: dict[str | int, float] = {}
    paths: list[Any] = []
    for weight, part in parts:
        if part is not None:
            base, prediction = base + weight * part.base, prediction + weight * part.prediction
            paths += part.path
            for name, change in part.contributions.items():
                by_column[name] = by_column.get(name, 0.0) + weight * change / total
    ranked = sorted(by_column.items(), key=lambda item: -abs(item[1]))
    lines = [(shown_name(name), change) for name, change in ranked]
    text = _table(label, prediction / total, base / total, lines)
    return Explanation(label, prediction / total, base / total, dict(ranked), paths, text)


def _steps(tree: Tree, row: Sequence[float], output: int) -> list[tuple[int, str, float]]:
    """The column, the rule and the change of the answer, for each test that the row meets."""
    path, steps = tree.path(row), []
    for parent, child in pairwise(path):
        test = tree.nodes[parent].test
        assert test is not None
        if math.isnan(row[test.column]):
            rule = f"{column_name(tree, test.column)} is missing"
        else:
            rule = condition(tree, test, tree.nodes[parent].children.index(child))
            rule = rule.removesuffix(" or missing")
        steps.append((test.column, rule, tree.answer(child)[output] - tree.answer(parent)[output]))
    if (test := tree.nodes[path[-1]].test) is not None:
        why = "is missing" if math.isnan(row[test.column]) else "has no branch for its value"
        steps.append((test.column, f"{column_name(tree, test.column)} {why}", 0.0))
    return steps


def _table(label: Any, prediction: float, base: float, lines: list[tuple[str, float]]) -> str:
    style = "z.6g" if label is None else "z.3f"
    total = "prediction" if label is None else f"probability of {label!r}"
    rows = [(f"{base:{style}}", "base"), *((f"{change:+{style}}", rule) for rule, change in lines)]
    rows.append((f"= {prediction:{style}}", total))
    width = max(len(number) for number, _ in rows)
    return "\n".join(f"{number:>{width}}  {text}" for number, text in rows)
