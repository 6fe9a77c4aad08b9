"""Sequences of updates meant to stall a dynamic tree or to spoil it. Tests replay them too.

Each workload takes a `Scene` and gives a `Workload`. Labels are small integers unless a workload
says otherwise, so they also serve as a regressor's targets.
"""

import copy
import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from sapwood.dynamic.tree_learner import SHARES

# An update is (key, x, y, weight) to insert, (key,) to delete, or one of these. They cost O(n) by
# design, and are never timed.
RELOAD, REFRESH = "reload", "refresh"


@dataclass
class Scene:
    """A size and a source of rows. With `levels`, a column has only so many values."""

    n: int
    epsilon: float = 0.1
    width: int = 10
    levels: int | None = None
    seed: int = 0

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.turn = math.ceil(self.epsilon * self.n)  # the updates that make the root stale

    def rows(self, count, scale=1.0):
        X = self.rng.random((count, self.width)) * scale
        if self.levels:
            X = np.floor(X * self.levels) / self.levels
        a, b, c, d = (X[:, column % self.width] for column in range(4))
        y = a + b * c + 0.3 * np.sin(6 * d) + 0.15 * self.rng.standard_normal(count) > 0.75
        return X, y.astype(np.int64)

    def flipped(self, y, share):
        return y ^ (self.rng.random(len(y)) < share)


@dataclass
class Workload:
    X: np.ndarray
    y: np.ndarray
    updates: list
    weights: np.ndarray | None = None
    keys: list | None = None  # by default 0, 1, 2, ...
    parameters: dict = field(default_factory=dict)
    min_gains: dict = field(default_factory=dict)  # by criterion

    def start(self, model):
        if len(self.X):
            model.fit(self.X, self.y, self.weights, keys=self.keys)
        return model


def apply(model, update):
    """Gives the model, which is a new one after RELOAD."""
    if update == RELOAD:
        return copy.deepcopy(model)  # as saved and loaded, but without forgetting
    if update == REFRESH:
        model.refresh()
    elif len(update) == 1:
        model.delete_one(update[0])
    else:
        model.learn_one(update[1], update[2], weight=update[3], key=update[0])
    return model


def inserts(first_key, X, y, weights=None):
    weights = [1.0] * len(y) if weights is None else weights.tolist()
    keys = range(first_key, first_key + len(y))
    return list(zip(keys, X.tolist(), y.tolist(), weights, strict=True))


def in_and_out(added):
    return added + [update[:1] for update in added]


def slide(n, X, y, weights=None, name=int):
    """Start with n rows; then for each further row, delete the oldest and insert it."""
    updates = []
    for key, *row in inserts(n, X[n:], y[n:], None if weights is None else weights[n:]):
        updates += [(name(key - n),), (name(key), *row)]
    keys = None if name is int else [name(key) for key in range(n)]
    return Workload(X[:n], y[:n], updates, None if weights is None else weights[:n], keys)


def sliding(scene):
    """The friendly case, for comparison."""
    return slide(scene.n, *scene.rows(scene.n + scene.turn))


def growth(scene):
    X, y = scene.rows(scene.n)
    return Workload(X[:0], y[:0], inserts(0, X, y))


def drain(scene):
    return Workload(*scene.rows(scene.n), [(int(key),) for key in scene.rng.permutation(scene.n)])


def sorted_order(scene):
    """The first column rises, so rows leave at one end of the tree and arrive at the other."""
    X, y = scene.rows(scene.n + scene.turn)
    order = np.argsort(X[:, 0], kind="stable")
    return slide(scene.n, X[order], y[order])


def corner(scene):
    """Rows with random labels pile up in what was one small leaf, and leave again."""
    X, y = scene.rows(scene.turn, scale=0.01)
    added = inserts(scene.n, X, scene.flipped(y, 0.5))
    return Workload(*scene.rows(scene.n), in_and_out(added))


def flipping(scene):
    """Row after row takes the other label, starting where the labels are surest."""
    X, y = scene.rows(scene.n)
    updates = []
    for key in np.argsort(-X[:, 0], kind="stable")[: scene.turn].tolist():
        updates += [(key,), (key, X[key].tolist(), 1 - int(y[key]), 1.0)]
    return Workload(X, y, updates)


def threshold(scene):
    """The root's best gain starts at exactly `min_gain`, and is pushed to either side in turn."""
    X, _ = scene.rows(scene.n)
    at = np.arange(scene.n)
    X[:, 0] = at % 2
    y = (at % 2) ^ (at // 2 % 4 == 0)
    updates = []
    for turn, count in enumerate([1, 1, scene.turn // 2, scene.turn // 2]):
        rows = X[:count]
        updates += in_and_out(inserts(scene.n, rows, (at[:count] + turn) % 2))
    gains = {"gini": 1 / 8, "entropy": 0.75 * math.log2(3) - 1, "squared_error": 1 / 16}
    return Workload(X, y, updates, min_gains=gains)


def alternating(scene):
    """Two columns tie at the root, and each in turn is given the lead."""
    X, _ = scene.rows(scene.n)
    at = np.arange(scene.n)
    X[:, 0], X[:, 1] = at % 2, at // 2 % 2
    y = np.where(at // 4 % 2, at % 2, at // 2 % 2)
    contested = X[X[:, 0] != X[:, 1]][: scene.turn // 3]
    updates = []
    for column in (0, 1, 0):
        updates += in_and_out(inserts(scene.n, contested, contested[:, column].astype(np.int64)))
    return Workload(X, y, updates)


def tipped(scene):
    """Within the root's shadow, a large node is held just under each round's mark, and is pushed
    over it in the last round that is long enough.

    The rows whose first column is at least j form a node of n / 2^j rows.
    """
    n, epsilon = scene.n, scene.epsilon
    X, _ = scene.rows(n)
    level = np.minimum(np.log2(np.arange(1, n + 1) & -np.arange(1, n + 1)).astype(np.int64), 8)
    X[:, 0], y = level, scene.flipped(level % 2, 0.05)
    window_share, last_mark, start, first_mark = (epsilon * share for share in SHARES)
    window, updates = int(window_share * n), []
    rounds = window.bit_length()
    for depth in (3, 5, 7)[: 1 if n < 1000 else 3]:
        size = n >> depth
        rise = (last_mark - first_mark) * size / rounds
        last = max(r for r in range(rounds) if r == 0 or window / 2 ** (r + 1) > rise + 3)
        aims = [False] * int(start * n)
        for number in range(rounds):
            length = round(window / 2**number) - round(window / 2 ** (number + 1))
            room = int(first_mark * size + (number + 1) * rise) - sum(aims) - 1
            hits = length if number >= last else min(max(room, 0), length)
            before = (length - hits) // 2
            aims += [False] * before + [True] * hits + [False] * (length - hits - before)
        # Each side's updates put a copy of a row in and take it out, so that no node changes size.
        rows = {True: np.flatnonzero(level == depth), False: np.flatnonzero(level == 0)}
        pending = {True: deque(), False: deque()}
        for step, aim in enumerate([*aims, False, False, False]):
            if not pending[aim]:
                row = rows[aim][step % len(rows[aim])]
                pending[aim] += in_and_out([(n + aim, X[row].tolist(), int(y[row]), 1.0)])
            updates.append(pending[aim].popleft())
        updates += [*pending[True], *pending[False], REFRESH]
    return Workload(X, y, updates)


def ever_new(scene):
    """String keys, categories and classes that never come back."""
    count = scene.n + 2 * scene.turn
    X, y = scene.rows(count)
    X = X.astype(object)
    run = scene.n // scene.levels if scene.levels else 1
    X[:, 0] = [f"category {at // run}" for at in range(count)]
    y = y + 2 * (np.arange(count) // max(run, 50))
    workload = slide(scene.n, X, y, name=lambda key: f"customer-{key:012}")
    workload.parameters = {"categorical_features": [0]}
    return workload


def skewed(scene):
    """Most weights are near 1, and a few are a good part of the whole."""
    X, y = scene.rows(scene.n + scene.turn)
    return slide(scene.n, X, y, 1 + scene.rng.pareto(1.2, len(y)))


def unpickled(scene):
    """The model is pickled and loaded at several points in the life of its shadows."""
    workload = sliding(scene)
    for share in (1.2, 0.7, 0.55):
        workload.updates.insert(int(share * scene.turn), RELOAD)
    return workload


WORKLOADS = {
    workload.__name__: workload
    for workload in (
        sliding,
        growth,
        drain,
        sorted_order,
        corner,
        flipping,
        threshold,
        alternating,
        tipped,
        ever_new,
        skewed,
        unpickled,
    )
}
