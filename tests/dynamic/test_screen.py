"""Gini with unit weights is screened by bins, and must still give the tree that sorting gives.

Rows that all weigh 0.5 have the same best splits, and their columns are sorted or coded instead.
"""

import numpy as np
import pytest

from sapwood import DynamicForestClassifier, DynamicTreeClassifier
from tests.dynamic.checks import SCHEDULES

NUMBERS = [
    lambda rng, n: rng.random(n),
    lambda rng, n: np.sort(rng.random(n)),
    lambda rng, n: rng.normal(size=n).round(1),
    lambda rng, n: rng.integers(0, 2, n),
    lambda rng, n: rng.integers(0, 70, n),
    lambda rng, n: rng.random(n) < 0.003,  # a value that a sample misses
    lambda rng, n: np.where(rng.random(n) < 0.9, 0, rng.lognormal(0, 9, n)),
    lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-320, 308, n),
    lambda rng, n: rng.choice([-1.79e308, -5e-324, 0, 5e-324, 1.79e308], n),
    lambda rng, n: 1 + rng.integers(0, 900, n) * 2.0**-52,
    lambda rng, n: rng.choice([-1e200, 1, 1e9], n) * (1 + rng.integers(0, 99, n) * 2.0**-50),
    lambda rng, n: np.full(n, 3),
]
LEVELS = [2, 15, 16, 63, 64, 300, 1_100]  # about the limits of a vector of counts, and of bins
# A weighted node exactly at its limit is rebuilt one update sooner. With this epsilon none is.
UNTIED = 0.2345678


def random_table(rng, rows, levels=LEVELS):
    """X, y, and which columns are categories. One column has a twin, with which it ties."""
    columns = [NUMBERS[kind](rng, rows) for kind in rng.integers(0, len(NUMBERS), 4)]
    columns += [rng.integers(0, count, rows) for count in rng.choice(levels, rng.integers(3))]
    categorical = list(range(4, len(columns)))
    X = np.column_stack([*columns, columns[0]]).astype(float)
    X[rng.random(X.shape) < rng.choice([0, 0, 0.01, 0.5], X.shape[1])] = np.nan
    ranks = np.column_stack([np.unique(x, return_inverse=True)[1] for x in X.T])
    signal = np.sin(ranks / (1 + ranks.max(axis=0)) * rng.choice([2, 9, 90], X.shape[1])).sum(1)
    signal += rng.choice([0, 0.3, 30]) * rng.standard_normal(rows)
    shares = np.linspace(0, 1, rng.choice([2, 2, 2, 3, 7, 64]) + 1)[1:-1] ** rng.choice([1, 6])
    return X, np.searchsorted(np.quantile(signal, shares), signal), categorical


def random_options(rng, categorical):
    return {
        "max_depth": [4, 10, 16][rng.integers(3)],
        "min_samples_leaf": int(rng.choice([1, 1, 2, 20])),
        "min_gain": rng.choice([0, 0, 0.002]),
        "categorical_splits": str(rng.choice(["one", "one", "subset"])),
        "categorical_features": categorical,
    }


def splits(tree):
    """The nodes, without what depends on the scale of the weights."""
    scaled = ("weight", "value")
    return [{k: v for k, v in node.items() if k not in scaled} for node in tree["nodes"]]


@pytest.mark.parametrize("seed", range(150))
def test_a_tree_is_the_one_that_sorting_gives(seed):
    rng = np.random.default_rng(seed)
    X, y, categorical = random_table(rng, [47, 48, 49, 65, 300, 3_000][seed % 6])
    model = DynamicTreeClassifier(**random_options(rng, categorical))
    binned = splits(model.fit(X, y).to_dict())
    assert binned == splits(model.fit(X, y, np.full(len(y), 0.5)).to_dict())


@pytest.mark.parametrize("seed", range(8))
def test_so_is_one_whose_rows_are_renumbered(seed):
    rng = np.random.default_rng(seed)
    X, y, categorical = random_table(rng, 300_000 if seed == 0 else 40_000, levels=[5, 20])
    model = DynamicTreeClassifier(max_depth=11, categorical_features=categorical)
    binned = splits(model.fit(X, y).to_dict())
    assert binned == splits(model.fit(X, y, np.full(len(y), 0.5)).to_dict())


@pytest.mark.parametrize("seed", range(20))
def test_so_are_a_forests_trees(seed):
    rng = np.random.default_rng(seed)
    X, y, categorical = random_table(rng, [90, 700, 4_000][seed % 3])
    model = DynamicForestClassifier(3, random_state=seed, **random_options(rng, categorical))

    def trees(weight):
        model.fit(X, y, np.full(len(y), weight)).delete(range(5))
        return [splits(tree) for tree in model.refresh().to_dict()["trees"]]

    assert trees(1) == trees(0.5)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("seed", range(10))
def test_so_are_the_trees_of_builds_that_pause(schedule, seed):
    rng = np.random.default_rng(seed)
    X, y, categorical = random_table(rng, 3_000)
    options = random_options(rng, categorical)

    def trees(weight):
        model = DynamicTreeClassifier(schedule=schedule, epsilon=UNTIED, **options)
        model.fit(X[:2_000], y[:2_000], np.full(2_000, weight))
        for step in range(1_000):
            model.delete_one(step)
            model.learn_one(X[2_000 + step], y[2_000 + step], weight=weight)
            if step % 100 == 99:
                yield splits(model.to_dict())

    assert list(trees(1)) == list(trees(0.5))


@pytest.mark.parametrize("seed", range(12))
def test_the_audit_finds_no_better_split(seed):
    rng = np.random.default_rng(seed)
    X, y, categorical = random_table(rng, 2_000)
    audit = DynamicTreeClassifier(max_depth=6, categorical_features=categorical).fit(X, y).audit()
    assert (audit.ok, audit.max_regret) == (True, 0)


def test_a_weighted_row_counts_while_a_shadow_still_needs_it():
    """Bins hold no weights, so a build must sort for as long as it may read such a row."""
    rng = np.random.default_rng(0)
    X, y = rng.random((3_000, 3)), rng.integers(0, 2, 3_000)

    def trees(scale):
        weights = np.where(np.arange(2_000) == 150, 0.25, 1) * scale
        model = DynamicTreeClassifier(max_depth=5, epsilon=UNTIED).fit(
            X[:2_000], y[:2_000], weights
        )
        for step in range(400):
            model.delete_one(step)
            model.learn_one(X[2_000 + step], y[2_000 + step], weight=scale)
            yield splits(model.to_dict())

    assert list(trees(1)) == list(trees(0.5))
