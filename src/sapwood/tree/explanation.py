"""One prediction as a sum: each split's change of the answer goes to the column it tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from sapwood.tree.flat import no_answer
from sapwood.tree.structure import TreeView, shares
from sapwood.tree.text import column_name, condition, shown_name
from sapwood.tree.views import TreeViews

NAIVE_BAYES = "(naive Bayes)"

_Step = tuple[int, str, float]  # a test's column, the rule that the row meets, and the change


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why one row gets its answer: `base + sum(contributions.values())` is `prediction`.

    Attributes
    ----------
    label : label or None
        The class that is explained; None for a regressor.
    prediction : float
        That class's probability, or the predicted value. For boosting it is the raw score.
    base : float
        The answer before any question is asked.
    contributions : dict
        How much each column changes the answer, the largest first.
    path : list
        The rules that the row meets, as text. An ensemble has one such list for each tree.
    """

    label: Any
    prediction: float
    base: float
    contributions: dict[str | int, float]
    path: list[str] | list[list[str]]
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text


def explain(
    trees: Sequence[TreeView], row: Sequence[float], prediction: Any, label: Any, forest: bool
) -> Explanation:
    """`prediction` is the model's own for the encoded row: a number, or `{label: probability}`."""
    if prediction is None or prediction == {}:
        raise no_answer()
    classes, output = trees[0].classes, 0
    if classes is not None:
        output = _place_of(label, classes)
        label, prediction = classes[output], prediction[classes[output]]
    base, contributions, steps = _add_up(list(zip(trees, shares(trees), strict=True)), row, output)
    lines = _by_column(contributions) if forest else [(rule, by) for _, rule, by in steps[0]]
    if any(tree.naive_bayes for tree in trees):
        rest = prediction - math.fsum([base, *contributions.values()])
        contributions[NAIVE_BAYES] = contributions.get(NAIVE_BAYES, 0.0) + rest
        lines.append((NAIVE_BAYES, rest))
    paths, text = _rules(steps), _table(label, prediction, base, lines)
    return Explanation(label, prediction, base, contributions, paths if forest else paths[0], text)


def explain_raw_score(
    trees: TreeViews, row: Sequence[float], predicted: Any, label: Any
) -> Explanation:
    """For summed trees. Two classes have one score, the second's; the first's is its negative."""
    if predicted is None:
        raise no_answer()
    (places, starts), place, sign = trees.raw_scores(), 0, 1.0
    if trees.classes is not None:
        has_one_score = len(starts) < len(trees.classes)
        default = trees.classes[1] if has_one_score else predicted
        place = _place_of(default if label is None else label, trees.classes)
        label = trees.classes[place]
        if has_one_score:
            place, sign = 0, 1.0 if place else -1.0
    own = [tree for tree in trees if tree.output is not None and places[tree.output] == place]
    score = starts[place]
    for tree in own:
        score += tree.answer(tree.path(row)[-1])[0]
    base, contributions, steps = _add_up([(tree, sign) for tree in own], row, 0)
    base, score = base + sign * starts[place], sign * score
    text = _table(label, score, base, _by_column(contributions), is_raw=True)
    return Explanation(label, score, base, contributions, _rules(steps), text)


def _place_of(label: Any, classes: list[Any]) -> int:
    if label not in classes:
        raise ValueError(f"unknown label {label!r}; the classes are {classes!r:.200}")
    return classes.index(label)


def _add_up(
    trees: list[tuple[TreeView, float]], row: Sequence[float], output: int
) -> tuple[float, dict[str | int, float], list[list[_Step]]]:
    """The base and the contributions of trees with these factors, and each tree's steps."""
    base, by_column, steps = 0.0, dict[str | int, float](), []
    for tree, factor in trees:
        base += factor * tree.answer(0)[output]
        steps.append(_steps(tree, row, output))
        for column, _, change in steps[-1]:
            name = tree.columns[column]
            by_column[name] = by_column.get(name, 0.0) + factor * change
    return base, _ranked(by_column), steps


def _ranked(contributions: dict[str | int, float]) -> dict[str | int, float]:
    return dict(sorted(contributions.items(), key=lambda item: -abs(item[1])))


def _by_column(contributions: dict[str | int, float]) -> list[tuple[str, float]]:
    return [(shown_name(name), change) for name, change in contributions.items()]


def _rules(steps: list[list[_Step]]) -> list[list[str]]:
    return [[rule for _, rule, _ in own] for own in steps]


def mean_explanation(
    label: Any, parts: Sequence[tuple[float, Explanation | None]], is_raw: bool
) -> Explanation:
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
    ranked, base, prediction = _ranked(by_column), base / total, prediction / total
    text = _table(label, prediction, base, _by_column(ranked), is_raw)
    return Explanation(label, prediction, base, ranked, paths, text)


def _steps(tree: TreeView, row: Sequence[float], output: int) -> list[_Step]:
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


def _table(
    label: Any, prediction: float, base: float, lines: list[tuple[str, float]], is_raw: bool = False
) -> str:
    style = "z.6g" if label is None else "z.3f"
    kind = "raw score" if is_raw else "prediction" if label is None else "probability"
    total = kind if label is None else f"{kind} of {label!r}"
    rows = [(f"{base:{style}}", "base"), *((f"{change:+{style}}", rule) for rule, change in lines)]
    rows.append((f"= {prediction:{style}}", total))
    width = max(len(number) for number, _ in rows)
    return "\n".join(f"{number:>{width}}  {text}" for number, text in rows)
