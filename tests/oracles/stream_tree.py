"""The stream trees, slow and obvious: nodes keep their rows, and branches are lists.

A row is a list of floats, strings and None. A test is ("<=", column, t), ("==", column, v) or
("in", column, None); its outcomes are 0 and 1, or for "in" the categories.
"""

import copy
import math
from collections import Counter

TIE = 1e-12


class Adwin:
    def __init__(self, confidence):
        self.confidence, self.buckets, self.inputs = confidence, [], 0  # (size, ones), oldest first

    @property
    def width(self):
        return sum(size for size, _ in self.buckets)

    @property
    def mean(self):
        return sum(ones for _, ones in self.buckets) / self.width

    def has_cut(self):
        n, mean, n0, ones0 = self.width, self.mean, 0, 0
        for size, ones in self.buckets:
            n0, ones0 = n0 + size, ones0 + ones
            if min(n0, n - n0) >= 5:
                d, m = math.log(2 * math.log(n) / self.confidence), 1 / (n0 - 4) + 1 / (n - n0 - 4)
                gap = abs(ones0 / n0 - (mean * n - ones0) / (n - n0))
                if gap > math.sqrt(2 * m * mean * (1 - mean) * d) + 2 / 3 * d * m:
                    return True
        return False

    def add(self, error):
        self.inputs += 1
        before = self.mean if self.inputs % 32 == 0 else None
        self.buckets.append((1, int(error)))
        size = 1
        while len(same := [i for i, bucket in enumerate(self.buckets) if bucket[0] == size]) > 5:
            i, size = same[0], 2 * size
            self.buckets[i : i + 2] = [(size, self.buckets[i][1] + self.buckets[i + 1][1])]
        cut = False
        while before is not None and self.has_cut():
            del self.buckets[0]
            cut = True
        return cut and self.mean > before


def entropy(counts):
    total = sum(counts.values())
    return -sum(w / total * math.log2(w / total) for w in counts.values() if w / total > 0)


def majority(counts):
    return min(counts, key=lambda label: (-counts[label], label), default=None)


def outcome(test, x):
    form, column, value = test
    if x[column] is None or form == "in":
        return x[column]
    return int(x[column] > value if form == "<=" else x[column] != value)


def summary(pairs):
    """Weight, mean, sample deviation, minimum and maximum."""
    weight = sum(w for _, w in pairs)
    mean = sum(v * w for v, w in pairs) / weight
    squares = sum(w * (v - mean) ** 2 for v, w in pairs)
    deviation = math.sqrt(squares / (weight - 1)) if weight > 1 else 0
    return weight, mean, deviation, min(pairs)[0], max(pairs)[0]


class Node:
    def __init__(self, counts=None, detector=None):
        self.counts, self.detector = dict(counts or {}), copy.deepcopy(detector)
        self.test, self.children, self.challenger, self.alarmed = None, {}, None, False
        self.seen, self.labels = {}, set()  # column: label: [(value, weight)]
        self.clock = self.n = self.bayes_lead = 0
        self.summaries = {}

    def observe(self, x, y, weight):
        self.counts[y] = self.counts.get(y, 0) + weight
        self.labels.add(y)
        self.summaries = {}
        for column, value in enumerate(x):
            if value is not None:
                self.seen.setdefault(column, {}).setdefault(y, []).append((value, weight))
        self.clock += weight
        self.n += weight

    def values(self, column):
        return sorted({v for pairs in self.seen.get(column, {}).values() for v, _ in pairs})

    def gaussians(self, column):
        if column not in self.summaries:
            self.summaries[column] = {y: summary(p) for y, p in self.seen.get(column, {}).items()}
        return self.summaries[column]

    def shares(self, test):
        """Each outcome's estimated class counts."""
        form, column, t = test
        parts = {} if form == "in" else {0: {}, 1: {}}
        if form == "<=":
            for y, (weight, mean, sd, low, high) in self.gaussians(column).items():
                if t < low or t >= high or sd == 0:
                    left = weight * (t >= high or (t >= low and t > mean))
                else:
                    left = weight * 0.5 * math.erfc((mean - t) / sd * math.sqrt(0.5))
                parts[0][y], parts[1][y] = left, weight - left
        else:
            for y, pairs in self.seen.get(column, {}).items():
                for value, weight in pairs:
                    part = parts.setdefault(outcome(test, {column: value}), {})
                    part[y] = part.get(y, 0) + weight
        return {o: {y: w for y, w in part.items() if w > 0} for o, part in parts.items()}

    def gain(self, test):
        """None if the test is not valid."""
        parts = [(sum(part.values()), part) for part in self.shares(test).values()]
        total = sum(weight for weight, _ in parts)
        if sum(weight > 0.01 * total for weight, _ in parts) < 2:
            return None
        return entropy(self.counts) - sum(w / total * entropy(part) for w, part in parts)

    def bayes(self, x):
        scores = {y: math.log(self.counts[y]) for y in self.labels if y in self.counts}
        for column, by_label in self.seen.items():
            values, value = self.values(column), x[column]
            for y in scores:
                pairs = by_label.get(y, [])
                if isinstance(value, str) and value in values:
                    same = sum(w for v, w in pairs if v == value)
                    scores[y] += math.log((same + 1) / (sum(w for _, w in pairs) + len(values)))
                elif isinstance(value, float) and len(values) > 1:
                    span, middle = values[-1] - values[0], (values[-1] + values[0]) / 2
                    weight, mean, sd, *_ = summary(pairs) if pairs else (0, middle, 0)
                    sd = max(sd, span / (weight + 1))
                    scores[y] -= math.log(sd) + ((value - mean) / sd) ** 2 / 2
        return {y: math.exp(score - max(scores.values())) for y, score in scores.items()}

    def leaves(self):
        return [n for c in self.children.values() for n in c.leaves()] if self.test else [self]


def first_best(scored):
    best = None
    for gain, test in scored:
        if gain is not None and (best is None or gain > best[0] + TIE):
            best = gain, test
    return best


class StreamTree:
    """`kind` is a name on the command line; the parameters are an estimator's."""

    def __init__(self, kind, **parameters):
        self.kind = kind
        self.__dict__.update(parameters)
        self.root = Node(detector=self.new_detector())
        self.categories = {}
        self.events = Counter(splits=0, revisions=0, restructurings=0, swaps=0)
        self.cases = Counter()  # which rules have been used

    def new_detector(self):
        return Adwin(self.drift_confidence) if self.kind in ("efhat", "plastic-a") else None

    def odds(self, x, node=None):
        node = node or self.root
        counts = node.counts
        while node.test:
            node = node.children.get(outcome(node.test, x))
            if node is None:
                return counts
            counts = node.counts or counts
        if self.leaf_prediction == "naive-bayes" or node.bayes_lead > 0:
            return node.bayes(x) or counts
        return counts

    def errs(self, node, x, y):
        return majority(self.odds(x, node)) != y

    def learn(self, x, y, weight=1.0):
        if weight == 0:
            return
        for column, value in enumerate(x):
            if isinstance(value, str):
                self.categories.setdefault(column, set()).add(value)
        root = self.root
        if self.kind == "plastic-a":
            alarm = root.detector.add(self.errs(root, x, y))
            if root.challenger:
                alarm = root.challenger.detector.add(self.errs(root.challenger, x, y))
            if alarm:
                self.cases["restart" if root.challenger else "background"] += 1
                root.challenger = Node(detector=self.new_detector())
            elif root.challenger:
                self.compare(root, self.events)
        self.descend(root, 0, x, y, weight, self.events)

    def compare(self, node, events):
        ours, theirs = node.detector, node.challenger.detector
        if min(ours.width, theirs.width) > self.min_window:
            e, m = ours.mean, 1 / ours.width + 1 / theirs.width
            bound = math.sqrt(2 * e * (1 - e) * math.log(2 / self.swap_confidence) * m)
            if e - theirs.mean > bound:
                node.__dict__.update(node.challenger.__dict__, detector=ours)
                events["swaps"] += 1
                return True
            if theirs.mean - e > bound:
                self.cases["discard"] += 1
                node.challenger = None
        return False

    def new_leaf(self, parent, counts=None):
        return Node(counts, parent.detector if self.kind == "efhat" else None)

    def descend(self, node, depth, x, y, weight, events, error=None):
        if self.kind == "efhat":
            error = self.errs(node, x, y) if error is None else error
            node.alarmed |= node.detector.add(error)
            if node.test and node.alarmed:
                node.alarmed, node.challenger = False, self.new_leaf(node)
            elif node.challenger and self.compare(node, events):
                error = self.errs(node, x, y)
        if node.challenger:
            self.descend(node.challenger, depth, x, y, weight, Counter())
        if not node.test and self.leaf_prediction == "adaptive" and (odds := node.bayes(x)):
            node.bayes_lead += weight * ((majority(odds) == y) - (majority(node.counts) == y))
        node.observe(x, y, weight)
        if not node.test and node.clock >= self.grace_period:
            node.clock = 0
            self.grow(node, depth, events)
        elif node.test and node.clock >= getattr(self, "reevaluation_period", math.inf):
            node.clock = 0
            self.revise(node, depth, events)
        if node.test and (key := outcome(node.test, x)) is not None:
            if key not in node.children:
                node.children[key] = self.new_leaf(node)
            self.descend(node.children[key], depth + 1, x, y, weight, events, error)

    def proposals(self, node):
        """The best valid (gain, test) of each column."""
        found = []
        for column in sorted(node.seen):
            values = node.values(column)
            if column in self.categories:
                tests = [("==", column, value) for value in values]
                limit = self.max_multiway or math.inf
                if limit > 2 and len(self.categories[column]) <= limit:
                    tests.insert(0, ("in", column, None))
            else:
                step = (values[-1] - values[0]) / 11
                tests = [("<=", column, values[0] + step * i) for i in range(1, 11)]
            found.append(first_best((node.gain(test), test) for test in tests))
        return [each for each in found if each]

    def bound(self, node):
        span = math.log2(max(2, len(node.counts)))
        return span * math.sqrt(math.log(1 / self.split_confidence) / (2 * node.n))

    def split(self, node, test):
        node.test = test
        node.children = {o: self.new_leaf(node, part) for o, part in node.shares(test).items()}

    def grow(self, node, depth, events):
        if len(node.counts) < 2 or depth >= self.max_depth or not (found := self.proposals(node)):
            return
        gain, test = first_best(found)
        second = max((g for g, other in found if other != test), default=0)
        lead, bound = gain - second if self.kind == "ht" else gain, self.bound(node)
        if gain >= 1e-10 and (lead > bound or bound < self.tie_threshold):
            self.split(node, test)
            node.bayes_lead = 0
            events["splits"] += 1

    def revise(self, node, depth, events):
        if self.kind != "efdt" and len(node.counts) < 2:
            return
        gain, test = first_best(self.proposals(node)) or (-math.inf, None)
        lead, bound = gain - (node.gain(node.test) or 0), self.bound(node)
        tie = self.revision_tie_threshold
        if not (lead > bound or (bound < tie and lead > self.revision_margin * tie)):
            return
        node.n = 0
        events["revisions"] += 1
        only_threshold = test[:2] == node.test[:2] == ("<=", test[1])
        if self.kind != "efdt" and self.max_branch_length > 1:
            events["restructurings"] += not only_threshold
            self.restructure(node, depth, test, only_threshold)
        elif self.kind == "efdt" and only_threshold and self.keeps_a_majority(node, test):
            self.cases["exception"] += 1
            node.test = test
        else:
            self.split(node, test)

    def keeps_a_majority(self, node, test):
        shares = node.shares(test)
        return any(majority(shares[o]) == majority(c.counts) for o, c in node.children.items())

    # PLASTIC

    def restructure(self, node, depth, test, only_threshold):
        if only_threshold:
            self.cases["own threshold"] += 1
            self.move_threshold(node, test)
        else:
            branches = list(self.decouple(node, test, []))
            node.test, node.children = test, {}
            for conditions, carried in branches:
                *upper, last = [conditions[-1], *conditions[:-1]]
                at = node
                for asked, key in upper:
                    at.test = asked
                    at = at.children.setdefault(key, Node())
                at.test, at.children[last[1]] = last[0], carried
            for key, part in node.shares(test).items():
                child = node.children.setdefault(key, Node())
                child.counts = child.counts or part
            node.test = test if node.children else None
        for child in node.children.values():
            self.tidy(child, depth + 1)

    def decouple(self, node, test, above):
        """Each branch as its conditions, which end with the new test's, and its carried subtree."""
        if node.test and node.test[1] != test[1] and len(above) + 1 < self.max_branch_length:
            for key, child in node.children.items():
                yield from self.decouple(child, test, [*above, (node.test, key)])
        else:
            self.convert(node, test)
            for key, child in node.children.items():
                yield [*above, (test, key)], child

    def convert(self, end, test):
        old, children = end.test, end.children
        if old is None or old[1] != test[1]:
            case = "leaf" if old is None else "limit"
        elif old == test:
            case = "same"
        elif old[0] == "<=":
            case = "threshold" if len(children) == 2 else "one child"
        else:
            case = f"{old[0]} to {test[0]}"
        self.cases[case] += 1
        if case == "threshold":
            self.move_threshold(end, test)
        elif case == "== to in":
            self.split(end, test)
            if 0 in children:
                end.children[old[2]] = children[0]
        elif case != "same":
            self.split(end, test)
            scale = max(sum(end.counts.values()), 1)
            for leaf in end.children.values():
                self.cases["fall back"] += not leaf.counts
                leaf.counts = leaf.counts or {y: w * (1 / scale) for y, w in end.counts.items()}
            if case in ("in to ==", "== to =="):
                end.children[1].test, end.children[1].children = old, children

    def move_threshold(self, node, test):
        def cut(below, side):
            if below.test and below.test[1] == test[1]:
                beyond = below.test[2] <= test[2] if side else below.test[2] >= test[2]
                if beyond and below.children.pop(1 - side, None):
                    self.cases["unreachable"] += 1
            for child in below.children.values():
                cut(child, side)

        node.test = test
        for side, child in node.children.items():
            cut(child, side)

    def tidy(self, node, depth):
        for child in node.children.values():
            self.tidy(child, depth + 1)
        if not node.test:
            return
        children = node.children.values()
        labels = {majority(leaf.counts) for leaf in node.leaves()} - {None}
        agreed = len(labels) == 1 and all(set(child.counts) == labels for child in children)
        if not children or agreed or depth >= self.max_depth:
            self.cases["childless" if not children else "agreed" if agreed else "too deep"] += 1
            summed = sum((Counter(child.counts) for child in children), Counter())
            node.test, node.children, node.counts = None, {}, dict(summed) or node.counts

    def nodes(self, node):
        """In preorder, each as its test and counts. A binary test's absent child is empty."""
        node = node or Node()
        multiway = node.test and node.test[0] == "in"
        keys = sorted(node.children) if multiway else [0, 1] if node.test else []
        yield (*node.test[:2], keys) if multiway else node.test, node.counts
        for key in keys:
            yield from self.nodes(node.children.get(key))
