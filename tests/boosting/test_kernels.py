"""What only some tables bring into play: bundled columns and packed gradients."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor
from sapwood.boosting import booster
from tests.boosting.test_promises import splits_of
from tests.oracles.boosting import Ensemble

ROWS = 20_000  # more than one packed word can count


def long_table(columns=12):
    """Each column has few values, but no two fit in one bundle."""
    rng = np.random.default_rng(0)
    return rng.integers(40, size=(ROWS, columns)).astype(float), rng


def test_bundled_columns_split_as_they_would_alone():
    rng = np.random.default_rng(0)
    shop, size = rng.integers(7, size=150), rng.integers(3, size=150)
    numbers = np.c_[np.eye(7)[shop], size, rng.random(150) < 0.3]
    X = [[*row, "pq"[at % 2] if at % 5 else None] for at, row in enumerate(numbers.tolist())]
    y = shop % 3 + size + np.arange(150) % 2 + rng.standard_normal(150)
    model = DynamicBoostingRegressor(n_estimators=2, max_leaf_nodes=8, min_samples_leaf=3)
    rows = {key: (x, target, 1.0) for key, (x, target) in enumerate(zip(X, y, strict=True))}
    oracle = Ensemble(rows, model.set_params(learning_rate=0.1, l2_regularization=1).get_params())
    assert splits_of(model.fit(X, y)) == [
        node.split and (node.split.column, node.split.test, node.split.missing_left)
        for tree in oracle.trees
        for node in tree
    ]


@pytest.mark.parametrize("columns", [12, 37])
def test_packed_gradients_find_the_best_split_and_leave_exact_leaves(columns):
    X, rng = long_table(columns)
    X[:18_000, 1] = 0  # so that one bin overflows unless it is unpacked in time
    y = (X[:, -1] > 22) + rng.random(ROWS)
    model = DynamicBoostingRegressor(1, learning_rate=1, max_leaf_nodes=2, l2_regularization=0)
    assert splits_of(model.fit(X, y))[0][:2] == (columns - 1, 22.5)
    means = pd.Series(y).groupby(X[:, -1] > 22).transform("mean")
    assert model.predict(X) == pytest.approx(means, rel=1e-9)
    assert model.audit().ok


@pytest.mark.parametrize("subsample", [1.0, 0.7])
def test_packed_gradients_do_not_depend_on_order_or_threads(subsample):
    X, rng = long_table()
    X = pd.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X)).add_prefix("x")
    X["shop"], X["plan"] = rng.integers(400, size=ROWS).astype(str), rng.choice(list("abc"), ROWS)
    y = (X.x0 > 9) + X.shop.astype(int) % 2 + (X.plan == "b") + 4 * rng.random(ROWS) > 3.5
    model = DynamicBoostingClassifier(4, max_leaf_nodes=24, subsample=subsample, random_state=0)
    order = rng.permutation(ROWS)
    other = clone(model).set_params(n_jobs=3).fit(X.iloc[order], y[order])
    assert np.array_equal(model.fit(X, y).predict_proba(X), other.predict_proba(X))
    assert model.audit().ok


@pytest.mark.parametrize("trouble", ["wild targets", "heavy rows"])
def test_a_few_large_gradients_do_not_round_the_others_away(trouble):
    X, _ = long_table()
    X[:, 0], weights = np.arange(ROWS) < 50, np.ones(ROWS)
    y = (X[:, 5] > 30) / 100
    if trouble == "wild targets":
        y[:50] = 1e6 * (-1) ** np.arange(50)
    else:
        y[:50], weights[:50] = 0.01 * (-1) ** np.arange(50), 1e6
    X[:50, 1:] = 0
    model = DynamicBoostingRegressor(1, max_leaf_nodes=3).fit(X, y, weights)
    assert (5, 30.5, True) in splits_of(model)


def test_equal_rows_do_not_add_up_their_rounding():
    """Half of the rows are alike, and their gradient is a third of a step."""
    X, _ = long_table()
    X[::2] = -1
    y = np.zeros(ROWS)
    y[1::2] = (-1) ** np.arange(ROWS // 2) + 1 / 750
    X[1::2] = np.repeat(X[1::4], 2, axis=0)  # pairs whose targets cancel, so no other split gains
    model = DynamicBoostingRegressor(1, max_leaf_nodes=2)
    wide, narrow = (booster.read_ensemble(model.fit(x, y)._core)["nodes"] for x in (X, X[:, :1]))
    assert wide["gain"][0] == pytest.approx(narrow["gain"][0], rel=1e-6, abs=0)
