"""The dynamic trees' promises, checked against a diary of every update.

Rows and tests are as in `greedy.py`. Nothing here reads a model's state: a tree comes as
`to_dict()` gives it. Each check raises `Broken` naming the promise.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

from tests.oracles import greedy
from tests.oracles.greedy import Rule, branch, decision_of, loss_of, value_of, weight_of

ROUNDING = 1e-9


class Broken(AssertionError):
    pass


def require(condition, message):
    if not condition:
        raise Broken(message)


@dataclass(frozen=True)
class BoostingRule:
    """Theorem 5.2: stop at half the error, else take the best Gini split of balanced classes."""

    columns: tuple
    max_error: float
    max_depth: int | None = None
    criterion = "gini"

    def decide(self, rows, depth):
        rows = [row for row in rows if row[2] > 0]
        if not rows or errors_of(rows) <= self.max_error / 2 * weight_of(rows):
            return None
        classes = value_of(rows, "gini")
        balanced = [(x, y, weight / classes[y]) for x, y, weight in rows]
        test = Rule(self.columns, "gini", self.max_depth).decide(balanced, depth)
        if test and all(test["feature"] in x for x, _, _ in rows):
            left, right = greedy.divide(test, rows)
            test["missing"] = int(weight_of(right) > weight_of(left))
        return test

    tree = Rule.tree


def errors_of(rows):
    return weight_of(rows) - max(value_of(rows, "gini").values(), default=0)


@dataclass
class Diary:
    """The rows that a model should hold, and every insert and delete that led there."""

    window_rows: int | None = None
    window_time: float | None = None
    held: dict = field(default_factory=dict)  # key: row
    ages: dict = field(default_factory=dict)  # key: (time, arrival)
    updates: list = field(default_factory=list)  # (number, row, is_insert)
    latest: float = -math.inf
    arrivals: int = 0

    def put(self, key, row, time=None):
        if key in self.held and time in (None, self.ages[key][0]):
            age = self.ages[key]
            if row == self.held[key]:
                return
        else:
            self.arrivals += 1
            age = (time, self.arrivals)
        if key in self.held:
            self.delete(key)
        if self.window_time is None or age[0] >= self.latest - self.window_time:
            self.held[key], self.ages[key] = (*row,), age
            self._note(self.held[key], True)
            self.expire(age[0])

    def delete(self, key):
        del self.ages[key]
        self._note(self.held.pop(key), False)

    def expire(self, now):
        if self.window_time is not None:
            self.latest = max(self.latest, now)
            for key in sorted(self.ages, key=self.ages.get):
                if self.ages[key][0] < self.latest - self.window_time:
                    self.delete(key)
        while self.window_rows and len(self.held) > self.window_rows:
            self.delete(min(self.ages, key=lambda key: self.ages[key][1]))

    def _note(self, row, is_insert):
        if row[2] > 0:
            self.updates.append((len(self.updates), row, is_insert))

    @property
    def rows(self):
        return [row for row in self.held.values() if row[2] > 0]


@dataclass
class Place:
    """A node, with the rows in its region now and the updates that ever fell in it."""

    index: int
    node: dict
    path: tuple
    rows: list
    updates: list

    @cached_property
    def decision(self):
        return decision_of(self.node)

    @property
    def moment(self):
        """Equal for two places only if they have the same rows for the same reason."""
        return self.path, len(self.updates)

    def rows_before(self, age):
        """The rows here before the last `age` updates."""
        rows = list(self.rows)
        for _, row, is_insert in reversed(self.updates[len(self.updates) - age :]):
            if is_insert:
                rows.remove(row)
            else:
                rows.append(row)
        return rows


class Judge:
    """Checks the trees of one diary. It remembers its sums, for most nodes see no update."""

    def __init__(self, diary, rule, epsilon):
        self.diary, self.rule, self.epsilon = diary, rule, epsilon
        self._regions, self._totals, self._moments, self._gains = {}, {}, {}, {}

    def places(self, tree):
        nodes = tree["nodes"]
        waiting = [Place(0, nodes[0], (), self.diary.rows, self.diary.updates)]
        while waiting:
            place = waiting.pop()
            yield place
            test = place.decision
            for side, index in enumerate(place.node.get("children", ())):
                path = (*place.path, (str(test), side))
                seen, updates, rows = self._regions.get(path, (0, [], []))
                if new := [u for u in place.updates[seen:] if branch(test, u[1][0]) == side]:
                    updates, rows = updates + new, greedy.divide(test, place.rows)[side]
                self._regions[path] = (len(place.updates), updates, rows)
                waiting.append(Place(index, nodes[index], path, rows, updates))

    def check_current(self, places):
        """Promise 2. An empty node's mean is its parent's."""
        criterion, values = self.rule.criterion, {}
        for place in places:
            if not place.rows:
                true = 0, values.get(place.path[:-1], 0.0) if criterion == "squared_error" else {}
            elif not (true := self._totals.get(place.moment)):
                true = weight_of(place.rows), value_of(place.rows, criterion)
                self._totals[place.moment] = true
            values[place.path] = true[1]
            found = (place.node["weight"], place.node["value"])
            require(found == true, f"node {place.index} is not current: {found} for {true}")

    def check_witnesses(self, places, claims=None):
        """Promise 1. Any moment may be a node's witness, or only the one that `claims` names.

        A claim is a number of updates ago. Gives each node's witness, and its stale weight.
        """
        witnesses = {}
        for place in places:
            if len(place.path) == self.rule.max_depth:
                require(place.decision is None, f"node {place.index} splits at the depth limit")
                continue
            oldest = self.epsilon * len(place.rows) / (1 - self.epsilon) + 1
            ages = range(int(oldest) + 1) if claims is None else [claims[place.index]]
            found = next(filter(None, (self._witness(place, age) for age in ages)), None)
            require(found, f"node {place.index} has no witness")
            witnesses[place.index] = found
        return witnesses

    def _witness(self, place, age):
        if age > len(place.updates):
            return None
        moment = (place.path, len(place.updates) - age)
        if moment not in self._moments:
            rows = place.rows_before(age)
            self._moments[moment] = rows, weight_of(rows), self.decide(rows, place)
        rows, weight, decision = self._moments[moment]
        stale = weight_of([row for _, row, _ in place.updates[len(place.updates) - age :]])
        if age > self.epsilon * len(rows) or stale > self.epsilon * weight:
            return None
        return (rows, stale) if decision == place.decision else None

    def decide(self, rows, place):
        return self.rule.decide(rows, len(place.path))

    def gains(self, place):
        """The node's own gain, the best one, and what rounding may hide."""
        key = (place.moment, str(place.decision))
        if key not in self._gains:
            rows, criterion = merged(place.rows), self.rule.criterion
            tests = list(greedy.candidates(rows, self.rule.columns))
            if self.covers_every_set():
                for column in self.rule.columns:
                    if greedy.holds_categories(rows, column):
                        tests += greedy.every_set(rows, column)
            best = max((greedy.gain_of(test, rows, criterion) for test in tests), default=0.0)
            own = greedy.gain_of(place.decision, rows, criterion) if place.decision else 0.0
            self._gains[key] = own, best, ROUNDING * loss_of(rows, criterion) / weight_of(rows)
        return self._gains[key]

    def covers_every_set(self):
        """Among more than two classes, the bound on regret covers only single categories."""
        if getattr(self.rule, "categorical_splits", "one") == "one":
            return False
        labels = {y for _, (_, y, _), _ in self.diary.updates}
        return self.rule.criterion == "squared_error" or len(labels) <= 2

    def deciding(self, places):
        return [p for p in places if p.rows and len(p.path) != self.rule.max_depth]

    def check_regret(self, places, witnesses=None):
        """At most L·ε/(1 − ε), and for a leaf min_gain/(1 − ε) more. Gives the largest."""
        regrets = [0.0]
        for place in self.deciding(places):
            own, best, rounding = self.gains(place)
            witness = witnesses[place.index][0] if witnesses else place.rows
            slack = per_row(self.rule.criterion, witness, place.rows) * self.epsilon
            bound = (slack + (place.decision is None) * self.rule.min_gain) / (1 - self.epsilon)
            require(best - own <= bound + rounding, f"node {place.index} has too much regret")
            regrets.append(best - own)
        return max(regrets)

    def check_feasible(self, places, alpha, beta):
        """Definition 1.1."""
        for place in self.deciding(places):
            own, best, rounding = self.gains(place)
            splits = place.decision is not None
            if best >= alpha:
                require(splits and own >= best - beta, f"node {place.index} is not feasible")
            require(best > rounding or not splits, f"node {place.index} is not feasible")

    def check_error(self, places, max_error):
        """Theorem 5.2, on rows that can be told apart. Gives the training error."""
        errors = sum(errors_of(place.rows) for place in places if place.decision is None)
        total = weight_of(self.diary.rows)
        require(errors <= max_error * total, "the error is beyond its bound")
        return errors / total if total else 0.0


def per_row(criterion, witness, rows):
    """L: the most that a unit of weight can add to a split's loss."""
    if criterion == "gini":
        return 2
    if criterion == "entropy":
        lightest = min(weight for _, _, weight in witness + rows)
        return math.log2(max(weight_of(witness), weight_of(rows)) / lightest * math.e)
    targets = [y for _, y, _ in witness + rows]
    return (max(targets) - min(targets)) ** 2


def merged(rows):
    """Equal rows as one, which changes no gain."""
    groups = {}
    for x, y, weight in rows:
        groups.setdefault((*x.items(), y), [x, y, 0.0])[2] += weight
    return list(groups.values())
