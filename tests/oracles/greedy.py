"""The construction rule and the greedy tree, as slowly and plainly as they can be written.

A row is `(x, y, weight)`, where `x` is a dict without its missing values. A test is a dict with the
keys that `to_dict()` gives it. Text and booleans are categories.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, pairwise
from operator import itemgetter

TOLERANCE = 1e-10
TEST_KEYS = ("feature", "missing", "threshold", "category", "subset")


def weight_of(rows):
    return math.fsum([weight for _, _, weight in rows])


def size_of(rows):
    return math.fsum([weight if weight > 1 else 1 for _, _, weight in rows])


def value_of(rows, criterion):
    """A node's `value`: the mean, or each class's weight."""
    if criterion == "squared_error":
        return math.fsum([y * weight for _, y, weight in rows]) / weight_of(rows)
    classes = defaultdict(list)
    for _, y, weight in rows:
        classes[y].append(weight)
    return {label: math.fsum(weights) for label, weights in classes.items()}


def loss_of(rows, criterion):
    """Weight times impurity."""
    total = weight_of(rows)
    if not rows:
        return 0.0
    if criterion == "squared_error":
        origin = max(rows, key=itemgetter(2))[1]
        mean = math.fsum([(y - origin) * weight for _, y, weight in rows]) / total
        return math.fsum([weight * (y - origin - mean) ** 2 for _, y, weight in rows])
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
    if "subset" in test:
        return int(value not in test["subset"])
    return int(value != test["category"]) if "category" in test else 1 - test["missing"]


def divide(test, rows):
    sides, branches, column = ([], []), {}, test["feature"]
    for row in rows:
        value = row[0].get(column)
        if value not in branches:
            branches[value] = branch(test, row[0])
        sides[branches[value]].append(row)
    return sides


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


def holds_categories(rows, column):
    return any(isinstance(x.get(column), str | bool) for x, _, _ in rows)


def set_test(rows, column, side):
    """The test that parts the values in `side` from the others. None stands for a missing value."""
    values = {x.get(column) for x, _, _ in rows}
    inside = weight_of([row for row in rows if row[0].get(column) in side])
    outside = weight_of([row for row in rows if row[0].get(column) not in side])
    lighter = set(side) if inside <= outside else values - set(side)
    categories = sorted(lighter - {None})
    if not categories:
        return {"feature": column, "missing": 1}
    missing = int(None not in lighter if None in values else inside != outside)
    kind = {"subset": categories} if len(categories) > 1 else {"category": categories[0]}
    return {"feature": column, "missing": missing, **kind}


def prefixes(rows, column, criterion):
    """The sets of a column's values that come first by their mean, or by a class's share."""
    groups = {}
    for row in rows:
        groups.setdefault(row[0].get(column), []).append(row)
    if criterion == "squared_error":
        measures = [lambda y: y]
    else:
        classes = value_of(rows, criterion)
        labels = sorted(classes)[: 1 if len(classes) == 2 else None]
        if len(classes) > 64:
            labels = [label for label in labels if 64 * classes[label] >= weight_of(rows)]
        measures = [lambda y, label=label: int(y == label) for label in labels]
    for measure in measures:
        means = {
            value: sum(Fraction(measure(y)) * Fraction(weight) for _, y, weight in group)
            / sum(Fraction(weight) for _, _, weight in group)
            for value, group in groups.items()
        }
        for limit in sorted(set(means.values()))[:-1]:
            yield {value for value, mean in means.items() if mean <= limit}


def set_candidates(rows, column, criterion):
    """What `categorical_splits="subset"` tries in a column, in the order of ties."""
    for test in candidates(rows, [column]):
        side = {x.get(column) for x, _, _ in divide(test, rows)[0]}
        yield set_test(rows, column, side) if "category" in test else test
    for side in prefixes(rows, column, criterion):
        yield set_test(rows, column, side)


def every_set(rows, column):
    """Brute force: a test for each way to divide the column's values in two."""
    values = list({x.get(column) for x, _, _ in rows})
    for count in range(1, len(values) // 2 + 1):
        for side in combinations(values, count):
            yield set_test(rows, column, side)


@dataclass(frozen=True)
class Rule:
    columns: tuple
    criterion: str = "gini"
    max_depth: int | None = 10
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_gain: float = 0.0
    categorical_splits: str = "one"
    min_rows: int = 0

    def tests(self, rows):
        for column in self.columns:
            if self.categorical_splits == "subset" and holds_categories(rows, column):
                yield from set_candidates(rows, column, self.criterion)
            else:
                yield from candidates(rows, [column])

    def gains(self, rows):
        whole, weight = loss_of(rows, self.criterion), weight_of(rows)
        return [
            ((whole - sum(loss_of(side, self.criterion) for side in sides)) / weight, test)
            for test in self.tests(rows)
            if min(map(size_of, sides := divide(test, rows))) >= self.min_samples_leaf
        ]

    def decide(self, rows, depth):
        """The test for these rows, or None for a leaf."""
        rows = [row for row in rows if row[2] > 0]
        if depth == self.max_depth or size_of(rows) < self.min_samples_split:
            return None
        if len(rows) < self.min_rows or len({y for _, y, _ in rows}) == 1:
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


def shrunk(path, criterion, shrinkage):
    """The answer at the end of a path, given the rows of each node on it (Agarwal et al., 2022)."""

    def own(rows):
        if criterion == "squared_error":
            return {None: value_of(rows, criterion)}
        return {y: weight / weight_of(rows) for y, weight in value_of(rows, criterion).items()}

    answer = own(path[0])
    for parent, child in pairwise(rows for rows in path if rows):
        for y in answer:
            step = own(child).get(y, 0) - own(parent).get(y, 0)
            answer[y] += step / (1 + shrinkage / weight_of(parent))
    return answer.get(None, answer)


def decision_of(node):
    """A `to_dict()` node's test, or None for a leaf."""
    return {key: node[key] for key in TEST_KEYS if key in node} or None
