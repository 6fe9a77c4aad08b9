"""The construction rule and the greedy tree, as slowly and plainly as they can be written.

A row is `(x, y, weight)`, where `x` is a dict without its missing values. A test is a dict with the
keys that `to_dict()` gives it. Text and booleans are categories.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

TOLERANCE = 1e-10
TEST_KEYS = ("feature", "missing", "threshold", "category")


def weight_of(rows):
    return math.fsum(weight for _, _, weight in rows)


def size_of(rows):
    return math.fsum(max(1, weight) for _, _, weight in rows)


def value_of(rows, criterion):
    """A node's `value`: the mean, or each class's weight."""
    if criterion == "squared_error":
        return math.fsum(y * weight for _, y, weight in rows) / weight_of(rows)
    labels = {y for _, y, _ in rows}
    return {label: math.fsum(w for _, y, w in rows if y == label) for label in labels}


def loss_of(rows, criterion):
    """Weight times impurity."""
    total = weight_of(rows)
    if not rows:
        return 0.0
    if criterion == "squared_error":
        origin = max(rows, key=lambda row: row[2])[1]
        mean = math.fsum((y - origin) * weight for _, y, weight in rows) / total
        return math.fsum(weight * (y - origin - mean) ** 2 for _, y, weight in rows)
    classes = list(value_of(rows, criterion).values())
    others = [math.fsum([*classes, -weight]) for weight in classes]
    if criterion == "gini":
        return math.fsum(w * rest / total for w, rest in zip(classes, others, strict=True))
    return math.fsum(
        w * math.log1p(rest / w) / math.log(2) for w, rest in zip(classes, others, strict=True)
    )


def branch(test, x):
    value = x.get(test["feature"])
    if value is None:
        return test["missing"]
    if "threshold" in test:
        return int(value > test["threshold"])
    return int(value != test["category"]) if "category" in test else 1 - test["missing"]


def divide(test, rows):
    return tuple([row for row in rows if branch(test, row[0]) == side] for side in (0, 1))


def gain_of(test, rows, criterion):
    sides = sum(loss_of(side, criterion) for side in divide(test, rows))
    return (loss_of(rows, criterion) - sides) / weight_of(rows)


def midpoint(low, high):
    middle = float((Fraction(low) + Fraction(high)) / 2)
    return middle if middle < high else low


def candidates(rows, columns):
    """Every test that divides the rows, in the order in which ties are broken."""
    for column in columns:
        values = sorted({x[column] for x, _, _ in rows if column in x})
        has_missing = any(column not in x for x, _, _ in rows)
        if values and isinstance(values[0], str | bool):
            tests = [{"category": value} for value in values]
        else:
            tests = [{"threshold": midpoint(a, b)} for a, b in pairwise(values)]
        for test in tests:
            for missing in (1, 0) if has_missing else (None,):
                full = {"feature": column, "missing": missing, **test}
                left, right = divide(full, rows)
                if not has_missing:
                    full["missing"] = int(weight_of(right) > weight_of(left))
                if left and right:
                    yield full
        if has_missing and values:
            yield {"feature": column, "missing": 1}


@dataclass(frozen=True)
class Rule:
    columns: tuple
    criterion: str = "gini"
    max_depth: int | None = 10
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_gain: float = 0.0

    def gains(self, rows):
        return [
            (gain_of(test, rows, self.criterion), test)
            for test in candidates(rows, self.columns)
            if min(map(size_of, divide(test, rows))) >= self.min_samples_leaf
        ]

    def decide(self, rows, depth):
        """The test for these rows, or None for a leaf."""
        rows = [row for row in rows if row[2] > 0]
        if depth == self.max_depth or size_of(rows) < self.min_samples_split:
            return None
        if len({y for _, y, _ in rows}) == 1:
            return None
        gains = self.gains(rows)
        tolerance = TOLERANCE * loss_of(rows, self.criterion) / weight_of(rows)
        best = max((gain for gain, _ in gains), default=0)
        if best <= tolerance or best + tolerance < self.min_gain:
            return None
        return next(test for gain, test in gains if gain >= best - tolerance)

    def tree(self, rows):
        """What `to_dict()` should give."""
        nodes, waiting = [], [([row for row in rows if row[2] > 0], 0, None)]
        while waiting:
            rows, depth, parent = waiting.pop()
            if parent is not None:
                parent["children"].append(len(nodes))
            empty = 0.0 if self.criterion == "squared_error" else {}
            node = {
                "weight": weight_of(rows),
                "value": value_of(rows, self.criterion) if rows else empty,
            }
            nodes.append(node)
            if test := self.decide(rows, depth):
                node.update(test, children=[])
                waiting += [(side, depth + 1, node) for side in reversed(divide(test, rows))]
        return {"nodes": nodes}


def decision_of(node):
    """A `to_dict()` node's test, or None for a leaf."""
    return {key: node[key] for key in TEST_KEYS if key in node} or None
