"""The splits that a forest with `n_thresholds` draws, and its trees by the plain rule in `greedy`.

Nothing is counted or kept here: every candidate divides the rows anew.
"""

import math
import struct
from dataclasses import dataclass, replace
from fractions import Fraction

import pytest

from tests.oracles.forest import WORD, hash_key, mix, root_path, share_of
from tests.oracles.greedy import (
    Rule,
    candidates,
    divide,
    holds_categories,
    set_candidates,
    value_of,
    weight_of,
)


def lot(category, salt):
    if isinstance(category, str):
        return hash_key(category, mix(salt + len(category.encode())))
    return mix(mix(int.from_bytes(struct.pack(">d", category)) ^ salt))


def grid(stretched, wanted):
    """The widest step with enough cuts among the values, or the finest that doubles can tell."""
    low, high = Fraction(min(stretched)), Fraction(max(stretched))
    widest = min(max(math.frexp(max(-low, high))[1], -1022), 1022)
    for exponent in range(widest, -1023, -1):
        step = Fraction(2) ** exponent
        first, last = math.ceil(low / step), math.ceil(high / step)
        if last - first >= max(wanted, 2) or max(-first, last) >= 2**52:
            break
    return step, range(first, last)


def thresholds(values, wanted, salt):
    """The even cuts and then the lowest odd ones, each moved to the middle of its gap."""
    stretch = 1 - (salt >> 32) / 2**33
    stretched = {value * stretch for value in values}
    if len(stretched) < 2:
        return None
    step, cuts = grid(stretched, wanted)
    cells = {math.ceil(Fraction(value) / step) for value in stretched}
    found = []
    for cut in sorted([*(c for c in cuts if c % 2 == 0), *(c for c in cuts if c % 2)][:wanted]):
        low, high = max(c for c in cells if c <= cut), min(c for c in cells if c > cut) - 1
        middle = float(Fraction(low + high, 2) * step)
        threshold = middle / stretch
        while threshold * stretch > middle:
            threshold = math.nextafter(threshold, -math.inf)
        while math.nextafter(threshold, math.inf) * stretch <= middle:
            threshold = math.nextafter(threshold, math.inf)
        found.append(threshold)
    return found if cuts else None


def number_tests(rows, column, wanted, salt):
    """In the order of ties; None if the column is constant."""
    values = [x[column] for x, _, _ in rows if column in x]
    has_missing, drawn = len(values) < len(rows), thresholds(values, wanted, salt)
    if not values or (drawn is None and not has_missing):
        return None
    tests = []
    for threshold in drawn or ():
        test = {"feature": column, "threshold": threshold, "missing": 1}
        left, right = divide(test, rows)
        sides = (1, 0) if has_missing else (int(weight_of(right) > weight_of(left)),)
        tests += [{**test, "missing": side} for side in sides]
    return tests + [{"feature": column, "missing": 1}] * has_missing


@dataclass(frozen=True)
class DrawnRule(Rule):
    n_thresholds: int = 1
    max_features: int = 1
    path: int = 0

    def tests_in(self, rows, column):
        salt = mix(mix(self.path - 1 + WORD) + self.columns.index(column))
        values = {x.get(column) for x, _, _ in rows}
        if not holds_categories(rows, column):
            return number_tests(rows, column, self.n_thresholds, salt)
        if len(values) < 2:
            return None
        if self.categorical_splits == "subset":
            return list(set_candidates(rows, column, self.criterion))
        drawn = sorted(values - {None}, key=lambda value: lot(value, salt))[: self.n_thresholds]
        every = candidates(rows, [column])
        return [test for test in every if "category" not in test or test["category"] in drawn]

    def tests(self, rows):
        order = list(self.columns)
        for at in range(len(order)):
            other = at + mix(self.path + 2 + at) % (len(order) - at)
            order[at], order[other] = order[other], order[at]
        by_column = {column: self.tests_in(rows, column) for column in order}
        tried = [column for column in order if by_column[column] is not None][: self.max_features]
        return [test for column in self.columns if column in tried for test in by_column[column]]


def drawn_trees(model, columns, rows):
    """What `to_dict()["trees"]` should equal, for a model whose `max_features` is a count."""
    names = DrawnRule.__dataclass_fields__.keys() - {"columns", "path", "min_rows"}
    rule = DrawnRule(columns, **{name: getattr(model, name) for name in names})
    if model.min_samples_split == "auto":
        rule = replace(rule, min_samples_split=2, min_rows=5)

    def grow(nodes, rows, depth, path):
        empty = 0.0 if rule.criterion == "squared_error" else {}
        value = pytest.approx(value_of(rows, rule.criterion)) if rows else empty
        nodes.append(node := {"weight": weight_of(rows), "value": value})
        if test := replace(rule, path=path).decide(rows, depth):
            node.update(test, children=[])
            for side, part in enumerate(divide(test, rows)):
                node["children"].append(len(nodes))
                grow(nodes, part, depth + 1, mix(path + side))
        return nodes

    trees = []
    for tree in range(model.n_estimators):
        own = [row for row in share_of(model, tree, rows).values() if row[2] > 0]
        trees.append({"nodes": grow([], own, 0, root_path(model.random_state, tree))})
    return trees
