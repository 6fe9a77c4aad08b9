"""Regression losses against their definitions, and against scikit-learn."""

import pickle

import lightgbm
import numpy as np
import onnxruntime
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import mean_poisson_deviance

from sapwood import DynamicBoostingRegressor
from sapwood.boosting import arrays
from tests.boosting.histories import made_up


def huber(rounds=100):
    return DynamicBoostingRegressor(rounds, loss="huber")


def test_poisson_slopes_are_the_deviances_derivatives_but_for_one_factor():
    X, y = made_up("poisson", 20, np.random.default_rng(0), noise=0.5)
    model = DynamicBoostingRegressor(1, loss="poisson").fit(X, y)
    scores, step = np.log(y.mean()) + np.linspace(-0.5, 0.5, 20), 1e-3

    def deviances(scores):
        pairs = zip(y, np.exp(scores), strict=True)
        return np.array([mean_poisson_deviance([a], [b]) for a, b in pairs])

    below, at, above = (deviances(scores + shift) for shift in (-step, 0, step))
    g, h = arrays.find_slopes(model._core, scores[:, None].copy(), y)
    first, second = (above - below) / (2 * step), (above - 2 * at + below) / step**2
    factors = np.r_[g[:, 0] / first, h[:, 0] / second]
    assert factors == pytest.approx(factors[0], rel=1e-3)
    assert factors[0] > 0


@pytest.mark.parametrize("wild", [0, 1e12])
def test_huber_ignores_wild_targets_as_scikit_learns_does(wild):
    X, y = made_up("huber", 4000, np.random.default_rng(0), noise=0.3)
    spoiled = y[:2000] + wild * (np.arange(2000) % 25 == 0)
    peer = GradientBoostingRegressor(
        loss="huber", max_leaf_nodes=31, max_depth=None, min_samples_leaf=20
    )
    ours, theirs = (
        np.mean((model.fit(X[:2000], spoiled).predict(X[2000:]) - y[2000:]) ** 2)
        for model in (huber(), peer)
    )
    assert ours < min(1.05 * theirs, 1.4 * 0.3**2)


def test_huber_learns_where_most_targets_are_equal():
    X = np.random.default_rng(0).random((1000, 1))
    y = 50.0 * (X[:, 0] > 0.9)
    assert abs(huber().fit(X, y).predict(X) - y).mean() < 0.5
    assert huber().fit(X, np.full(1000, 7.0)).predict_one([0]) == 7


def test_hubers_updates_saving_and_exports():
    X, y = made_up("huber", 1020, np.random.default_rng(0), noise=0.5)
    model = huber(10).fit(X[:1000], y[:1000])
    before = model.predict(X)
    keys = model.insert(X[1000:], y[1000:])
    after = model.predict(X)
    assert model.audit().ok
    assert not np.array_equal(after, before)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), after)
    assert np.array_equal(model.freeze().predict(X), after)
    assert lightgbm.Booster(model_str=model.to_lightgbm()).predict(X) == pytest.approx(after)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert session.run(None, {"X": X})[0].ravel() == pytest.approx(after)
    model.delete(keys)
    assert np.array_equal(model.predict(X), before)


@pytest.mark.parametrize("loss", ["poisson", "huber"])
@pytest.mark.parametrize("wild", [1e-300, 1e300])
def test_a_later_target_of_any_size_keeps_the_sums_right(loss, wild):
    X, y = made_up("poisson", 500, np.random.default_rng(0), noise=0.5)
    model = DynamicBoostingRegressor(10, loss=loss).fit(X, y)
    before = model.predict(X)
    model.learn_one(X[0], wild)
    assert model.audit().ok
    assert pickle.loads(pickle.dumps(model)).predict(X) == pytest.approx(before, rel=0.5)
