"""One prediction as a sum of its columns' parts.

In an ensemble these are the Shapley values. In a single tree, each split's change of the answer
goes to the column that it tests.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from sapwood.model.explaining.shapley import terms_of, values_of
from sapwood.model.learner import Learner
from sapwood.table.schema import Schema
from sapwood.tree.display.text import column_name, condition, shown_name
from sapwood.tree.flat import no_answer
from sapwood.tree.shapley import sum_of_leaves
from sapwood.tree.structure import TreeView
from sapwood.tree.views import TreeViews

NAIVE_BAYES = "(naive Bayes)"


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
        How much each column changes the answer, the largest first. In an ensemble these are the
        Shapley values that are not 0.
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


def explain_row(
    learner: Learner, x: Any, label: Any, is_ensemble: bool, with_paths: bool = True
) -> Explanation:
    """An ensemble's paths take longer than its Shapley values, so a caller may do without them."""
    label, row = checked_label(learner.schema, label), learner.encode_row(x)
    if (prediction := learner.answer_one(x, False)) is None:
        raise no_answer()
    trees = TreeViews(learner.flatten(None if is_ensemble else row), learner.schema, row)
    if trees.classes is not None:
        probabilities = learner.answer_one(x, True)
        if label is None:
            label = default_label(trees.classes, prediction, trees.is_summed)
        prediction = probabilities[label]
    if not is_ensemble:
        return explain_path(trees[0], row, prediction, label)

    terms = terms_of(trees, label)
    *parts, base = values_of(trees, np.array([row]), terms)[0].tolist()
    contributions = _ranked(dict(zip(learner.schema.features, parts, strict=True)))
    if trees.is_summed:
        prediction = sum_of_leaves(trees.flat, terms.values, terms.factors, row, terms.start)
    if trees.flat.naive_bayes:
        _add_naive_bayes(contributions, base, prediction)
    paths = [_rules(trees[index], row) for index in _scoring(trees, label)] if with_paths else []
    text = _table(label, prediction, base, _by_column(contributions), trees.is_summed)
    return Explanation(label, prediction, base, contributions, paths, text)


def explain_path(
    tree: TreeView, row: Sequence[float], prediction: float, label: Any
) -> Explanation:
    """`prediction` is the model's own for the encoded row: a value, or the label's probability."""
    output = 0 if tree.classes is None else tree.classes.index(label)
    path, rules = tree.path(row), _rules(tree, row)
    answers = [tree.answer(index)[output] for index in [*path, path[-1]]]
    lines, contributions = [], dict[str | int, float]()
    for index, rule, (before, after) in zip(path, rules, pairwise(answers), strict=False):
        test = tree.nodes[index].test
        assert test is not None
        name = tree.columns[test.column]
        contributions[name] = contributions.get(name, 0.0) + (after - before)
        lines.append((rule, after - before))
    contributions = dict(sorted(contributions.items(), key=lambda item: -abs(item[1])))
    if tree.naive_bayes:
        lines.append((NAIVE_BAYES, _add_naive_bayes(contributions, answers[0], prediction)))
    text = _table(label, prediction, answers[0], lines)
    return Explanation(label, prediction, answers[0], contributions, rules, text)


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


def checked_label(schema: Schema, label: Any) -> Any:
    """The label as the model spells it."""
    if label is None:
        return None
    if schema.labels is None:
        raise ValueError("a regressor has no labels to explain")
    classes = [schema.labels.value(code) for code in schema.labels.codes()]
    if label not in classes:
        raise ValueError(f"unknown label {label!r}; the classes are {classes!r:.200}")
    return classes[classes.index(label)]


def default_label(classes: list[Any], predicted: Any, is_summed: bool) -> Any:
    """Summed trees have one raw score for two classes, which is the second's."""
    return classes[1] if is_summed and len(classes) == 2 else predicted


def _scoring(trees: TreeViews, label: Any) -> Sequence[int]:
    """The trees that bear on this label's answer."""
    if not trees.is_summed or trees.classes is None or len(trees.classes) <= 2:
        return range(len(trees))
    (places, _), place = trees.raw_scores(), trees.classes.index(label)
    outputs = enumerate(trees.flat.outputs().tolist())
    return [index for index, output in outputs if output >= 0 and places[output] == place]


def _add_naive_bayes(
    contributions: dict[str | int, float], base: float, prediction: float
) -> float:
    rest = prediction - math.fsum([base, *contributions.values()])
    contributions[NAIVE_BAYES] = contributions.get(NAIVE_BAYES, 0.0) + rest
    return rest


def _ranked(contributions: dict[str | int, float]) -> dict[str | int, float]:
    nonzero = [item for item in contributions.items() if item[1]]
    return dict(sorted(nonzero, key=lambda item: -abs(item[1])))


def _by_column(contributions: dict[str | int, float]) -> list[tuple[str, float]]:
    return [(shown_name(name), change) for name, change in contributions.items()]


def _rules(tree: TreeView, row: Sequence[float]) -> list[str]:
    """What each test on the row's path finds."""
    path, rules = tree.path(row), []
    for index, child in zip_longest(path, path[1:]):
        node = tree.nodes[index]
        if (test := node.test) is None:
            break
        if math.isnan(row[test.column]):
            rules.append(f"{column_name(tree, test.column)} is missing")
        elif child is None:
            rules.append(f"{column_name(tree, test.column)} has no branch for its value")
        else:
            rule = condition(tree, test, node.children.index(child))
            rules.append(rule.removesuffix(" or missing"))
    return rules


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
