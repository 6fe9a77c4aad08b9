"""Dynamic boosting in plain floats: no histograms, no integers, and every split tried on the rows.

A row is `(x, y, weight)`, where `x` is a list of numbers, strings and None.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import geometric_mean

import numpy as np

BETTER = 1 + 1e-7


def power_of_two_above(value):
    return 2.0 ** math.frexp(value)[1]


def weighted_quantile(values, weights, share):
    order = np.argsort(values)
    passed = np.cumsum(weights[order])
    return values[order][np.argmax(passed >= share * passed[-1])]


def wide_gaps(counts, most, fewest):
    """The places of the values after which there is a wide gap, or of the widest of too many."""
    if len(counts) <= most:
        return set()
    middle = counts[len(counts) // 4 : len(counts) - len(counts) // 4]
    wide = 32 * ((middle[-1][0] - middle[0][0]) / (len(middle) - 1))
    bits = {}
    for at, ((below, left), (above, right)) in enumerate(pairwise(counts)):
        sides = sum(n for _, n in counts[: at + 1]), sum(n for _, n in counts[at + 1 :])
        if (above - below) * min(max(left, right), 4) >= wide and min(sides) >= fewest:
            bits[at] = int((above - below) / wide * min(max(left, right), 64)).bit_length()
    rivals = {at: sum(other >= own for other in bits.values()) for at, own in bits.items()}
    return {at for at in bits if rivals[at] <= math.ceil(most / 16)}


def bin_edges(values, most, fewest):
    """A value that fills a bin has its own, a wide gap has an edge, and other bins fill evenly."""
    counts = sorted(Counter(values).items())
    heavy = [count * most >= len(values) for _, count in counts]
    wide = wide_gaps(counts, most, fewest)
    edges, filled = [], 0
    light = sum(count for (_, count), full in zip(counts, heavy, strict=True) if not full)
    for at, ((below, count), (above, _)) in enumerate(pairwise(counts)):
        room = most - len(edges)
        filled += 0 if heavy[at] else count
        reserved = sum(heavy[at + 1 :]) + sum(gap > at for gap in wide)
        is_full = filled * (room - reserved) * (1 + heavy[at + 1]) >= light
        if room > 1 and (len(counts) - at <= room or heavy[at] or at in wide or is_full):
            edges.append((below + above) / 2)
            light, filled = light - filled, 0
    return edges


@dataclass
class Split:
    column: int
    test: object  # a threshold, a set of categories, or None for "is missing"
    missing_left: bool = False

    def goes_left(self, x):
        value = x[self.column]
        if value is None:
            return self.missing_left
        if isinstance(self.test, set):
            return value in self.test
        return self.test is None or value <= self.test


@dataclass
class Node:
    rows: np.ndarray
    depth: int = 0
    low: float = -math.inf
    high: float = math.inf
    split: Split = None
    children: list = field(default_factory=list)

    def leaf(self, x):
        return self.children[not self.split.goes_left(x)].leaf(x) if self.children else self


class Ensemble:
    """A fresh fit on `rows`, a dict by key, which `insert` and `delete` then keep current."""

    def __init__(self, rows, parameters):
        self.p = p = parameters
        self.loss = "quantile" if p["loss"] == "absolute_error" else p["loss"]
        self.quantile = p["quantile"] if p["loss"] == "quantile" else 0.5
        self.responsiveness = p["responsiveness"]
        self.directions = p["monotonic_cst"] or {}
        self.rows, self.leads, self.late, self.trees, self.base = dict(rows), {}, Counter(), [], []
        self.X = [x for x, _, _ in rows.values()]
        y = [y for _, y, _ in rows.values()]
        self.w = np.array([w for _, _, w in rows.values()], dtype=float)
        self.classes = sorted(set(y)) if self.loss == "log_loss" else None
        if rows:
            self.find_base(np.array(y))
        if self.base:
            self.fit(y)

    def find_base(self, y):
        w, self.radius, self.row_h = self.w, 1, float(self.w.mean())
        sizes = (w * y)[y > 0] if self.loss == "poisson" else w
        unit = max(sizes.min(), geometric_mean(sizes) / 4) if len(sizes) else 1
        self.ridge = self.p["l2_regularization"] * float(unit)
        if self.classes:
            logs = [math.log(w[y == label].sum() / w.sum()) for label in self.classes]
            self.base = logs if len(logs) > 2 else [logs[1] - logs[0]] if len(logs) == 2 else []
        elif self.loss == "poisson":
            self.radius = power_of_two_above(2 * y.max())
            self.base = [math.log(max(np.average(y, weights=w), self.radius * 1e-15))]
            self.row_h *= math.exp(self.base[0])
        else:
            self.radius = power_of_two_above(np.ptp(y))
            quantile = weighted_quantile(y, w, self.quantile)
            self.base = [quantile if self.loss == "quantile" else np.average(y, weights=w)]

    def slopes(self, scores, y):
        """One row's gradient and hessian for each output."""
        s = np.asarray(scores, dtype=float)
        if self.loss == "squared_error":
            return np.clip(s - y, -self.radius, self.radius), np.ones(1)
        if self.loss == "quantile":
            return (s > y) * (1 - self.quantile) - (s < y) * self.quantile, np.ones(1)
        if self.loss == "poisson":
            mean, top = np.exp(s), max(math.exp(s[0]), y)
            if top > self.radius:
                return (mean - y) / top * self.radius, np.full(1, self.radius)
            return mean - y, mean
        if len(s) == 1:
            p, counts = 1 / (1 + np.exp(-s)), y in self.classes
            return (p - (y == self.classes[1])) * counts, p * (1 - p) * counts
        p = np.exp(s - s.max()) / np.exp(s - s.max()).sum()
        return p - [y == label for label in self.classes], p * (1 - p) * len(s) / (len(s) - 1)

    def curvature(self, h, floor=0.001):
        least = self.row_h * floor if self.loss in ("log_loss", "poisson") else 1e-12
        return max(h + self.ridge, least)

    def newton(self, g, h, floor=1):
        most = {"log_loss": 10, "poisson": 5, "quantile": 1}.get(self.loss, self.radius)
        return min(max(-g / self.curvature(h, floor), -most), most)

    # The fit

    def fit(self, y):
        self.columns = [list(column) for column in zip(*self.X, strict=True)]
        self.edges = {}
        scores = np.tile(np.array(self.base, dtype=float), (len(y), 1))
        for _ in range(self.p["n_estimators"]):
            slopes = np.array([self.slopes(*pair) for pair in zip(scores, y, strict=True)])
            for output in range(len(self.base)):
                self.g, self.h = slopes[:, 0, output] * self.w, slopes[:, 1, output] * self.w
                self.noise = (self.g**2 / self.w).sum() * self.w.mean() / self.h.sum()
                nodes = self.grow()
                residuals = None if self.classes else np.array(y) - scores[:, 0]
                for node in reversed(nodes):
                    self.give_value(node, residuals)
                self.confine(nodes[0], -math.inf, math.inf)
                for leaf in (node for node in nodes if not node.children):
                    scores[leaf.rows, output] += leaf.value
                self.trees.append(nodes)

    def step(self, node, rows):
        """The best step for these rows within the node's bounds, and its merit."""
        g, h = math.fsum(self.g[rows].tolist()), math.fsum(self.h[rows].tolist())
        curvature = self.curvature(h)
        step = min(max(-g / curvature, node.low), node.high)
        return step, -step * (2 * g + step * curvature)

    def grow(self):
        """The nodes, in order of growth."""
        nodes = [Node(np.arange(len(self.X)))]
        found = {0: self.best_split(nodes[0])}
        units = {"squared_error": self.radius**2, "poisson": self.radius}.get(self.loss, 1)
        units *= power_of_two_above(self.w.sum())
        while len(nodes) < 2 * (self.p["max_leaf_nodes"] or math.inf) - 1:
            at = max(found, key=lambda at: (np.float32(found[at][0] / units), -at))
            gain, split = found.pop(at)
            if gain / units <= 1e-18:
                break
            node = nodes[at]
            sides, node.split = self.sides(node, split), split
            middle = sum(self.step(node, rows)[0] for rows in sides) / 2
            for rows, bounds in zip(sides, self.part(node, middle), strict=True):
                node.children.append(Node(rows, node.depth + 1, *bounds))
                found[len(nodes)] = self.best_split(node.children[-1])
                nodes.append(node.children[-1])
        return nodes

    def direction(self, split):
        return self.directions.get(split.column, 0) if isinstance(split.test, float) else 0

    def part(self, node, middle):
        halves = [(node.low, middle), (middle, node.high)]
        direction = self.direction(node.split)
        return halves[::direction] if direction else [(node.low, node.high)] * 2

    def sides(self, node, split):
        left = np.array([split.goes_left(self.X[row]) for row in node.rows.tolist()])
        return node.rows[left], node.rows[~left]

    def best_split(self, node):
        best, parent = (0, None), self.step(node, node.rows)[1]
        for column, values in enumerate(self.columns if node.depth != self.p["max_depth"] else []):
            is_text = any(isinstance(value, str) for value in values)
            splits, trust = (self.subsets if is_text else self.thresholds)(node, column)
            merit, split = self.first_best(node, splits, parent, None)
            merit = parent + (merit - parent) * trust
            if any(values[row] is None for row in node.rows):
                merit, split = self.first_best(node, [self.presence(column)], merit, split)
            if merit - parent > best[0] * BETTER:
                best = merit - parent, split
        return best

    def presence(self, column):
        """Where nearly all rows have one of a few categories, the others count as missing."""
        counts = Counter(value for value in self.columns[column] if isinstance(value, str))
        common = {value for value in counts if counts[value] >= min(self.p["min_samples_leaf"], 4)}
        is_closed = 0 < len(common) < 256 and sum(map(counts.get, common)) >= 0.99 * counts.total()
        return Split(column, common if is_closed else None)

    def first_best(self, node, splits, merit, best):
        for split in splits:
            left, right = self.sides(node, split)
            if min(len(left), len(right)) < self.p["min_samples_leaf"]:
                continue
            (left_step, left_merit), (right_step, right_merit) = (
                self.step(node, rows) for rows in (left, right)
            )
            if self.direction(split) * (right_step - left_step) < 0:
                continue
            own = left_merit + right_merit
            if own > max(merit * BETTER, merit / BETTER):
                merit, best = own, split
        return merit, best

    def thresholds(self, node, column):
        if column not in self.edges:
            everywhere = [value for value in self.columns[column] if value is not None]
            self.edges[column] = bin_edges(
                everywhere, self.p["max_bins"], self.p["min_samples_leaf"]
            )
        edges = self.edges[column]
        values = [self.X[row][column] for row in node.rows]
        present = [value for value in values if value is not None]
        bins = sorted(set(np.searchsorted(edges, present).tolist()))
        cuts = [edges[(below + above - 1) // 2] for below, above in pairwise(bins)]
        if None in values:
            return [Split(column, cut, side) for side in (False, True) for cut in cuts], 1
        return [Split(column, c, 2 * sum(v <= c for v in values) > len(values)) for c in cuts], 1

    def subsets(self, node, column):
        sums = {}
        for value in {self.X[row][column] for row in node.rows} - {None}:
            rows = [row for row in node.rows if self.X[row][column] == value]
            if len(rows) >= min(self.p["min_samples_leaf"], 4):
                sums[value] = self.g[rows].sum(), self.h[rows].sum()
        ranked = sorted(
            sums, key=lambda v: (round(sums[v][0] / (sums[v][1] + 10 * self.row_h), 11), v)
        )
        sizes = range(1, min(len(ranked), max(32, len(ranked) // 4)) + 1)
        sets = [[v] for v in ranked] + [ranked[:n] for n in sizes] + [ranked[-n:] for n in sizes]
        mean = self.g[node.rows].sum() / self.h[node.rows].sum()
        differences = sum((g - mean * h) ** 2 / self.curvature(h) for g, h in sums.values())
        noise = max(sum(h / self.curvature(h) for _, h in sums.values()) - 4, 0) * self.noise
        trust = max(1 - noise / max(differences, 1e-300), 0) if noise else 1
        return [Split(column, set(chosen)) for chosen in sets], trust

    def give_value(self, node, residuals):
        if node.children:
            node.fitted = sum(c.fitted * len(c.rows) for c in node.children) / len(node.rows)
            return
        node.g, node.h = self.g[node.rows].sum(), self.h[node.rows].sum()
        node.newton, node.reach = self.newton(node.g, node.h), self.p["learning_rate"]
        node.fitted = node.reach * self.newton(node.g, node.h, 0.001)
        if self.loss == "quantile":
            margin = min(self.quantile, 1 - self.quantile) / 2
            below, own, above = (
                weighted_quantile(residuals[node.rows], self.w[node.rows], self.quantile + shift)
                for shift in (-margin, 0, margin)
            )
            node.fitted, node.reach = node.reach * own, node.reach * (above - below) / (2 * margin)

    def confine(self, node, low, high):
        node.low, node.high = low, high
        node.fitted = node.value = min(max(node.fitted, low), high)
        if self.loss == "poisson" and not node.children:
            leeway = 0.7 / self.p["n_estimators"]
            node.low, node.high = max(low, node.fitted - leeway), min(high, node.fitted + leeway)
        if node.children:
            middle = sum(min(max(child.fitted, low), high) for child in node.children) / 2
            for child, bounds in zip(node.children, self.part(node, middle), strict=True):
                self.confine(child, *bounds)

    # Updates

    def insert(self, key, row):
        """The row's lead is its score now, less the score that the fit gave it."""
        lead = np.zeros(len(self.base))
        for at, tree in enumerate(self.trees):
            leaf = tree[0].leaf(row[0])
            lead[at % len(lead)] += leaf.value - leaf.fitted
        self.rows[key], self.leads[key] = row, lead
        self.count(row, 1, lead)

    def delete(self, key):
        self.count(self.rows.pop(key), -1, self.leads.pop(key, 0))

    def move(self, leaf):
        damping = self.responsiveness / max(1, self.p["n_estimators"] * self.p["learning_rate"])
        change = (self.newton(leaf.g, leaf.h) - leaf.newton) * damping * leaf.reach
        leaf.value = min(max(leaf.fitted + change, leaf.low), leaf.high)

    def count(self, row, sign, lead):
        (x, y, w), outputs = row, len(self.base)
        if self.classes and y not in self.classes:
            self.late[y] += sign * w
        scores = list(self.base)
        for turn in range(self.p["n_estimators"] if outputs else 0):
            g, h = self.slopes(np.array(scores) + lead, y)
            for output in range(outputs):
                leaf = self.trees[turn * outputs + output][0].leaf(x)
                leaf.g, leaf.h = leaf.g + sign * w * g[output], leaf.h + sign * w * h[output]
                self.move(leaf)
                scores[output] += leaf.fitted

    def predict(self, x):
        """A number, or `{label: probability}` for the classes that have any."""
        scores = list(self.base)
        for at, tree in enumerate(self.trees):
            scores[at % len(scores)] += tree[0].leaf(x).value
        if not self.classes:
            return math.exp(scores[0]) if self.loss == "poisson" else scores[0]
        first = [0] * (len(self.classes) - len(scores))
        odds = dict(zip(self.classes, np.exp(first + scores), strict=True))
        prior = np.exp(first + self.base).sum() * self.responsiveness / self.w.sum()
        odds.update({label: weight * prior for label, weight in self.late.items()})
        return {label: value / sum(odds.values()) for label, value in odds.items()}
