"""Each regression loss against its definition, and against scikit-learn or LightGBM."""

import pickle

import lightgbm
import numpy as np
import onnxruntime
import pytest
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.metrics import mean_tweedie_deviance

from sapwood import DynamicBoostingRegressor
from sapwood.boosting import booster
from tests.boosting.histories import losses_of, made_up

DEVIANCES = [("poisson", 1), ("tweedie", 1), ("tweedie", 1.3), ("tweedie", 1.9), ("gamma", 2)]


def regressor(loss, power=1.5, **parameters):
    return DynamicBoostingRegressor(
        loss=loss, power=power if loss == "tweedie" else 1.5, **parameters
    )


@pytest.mark.parametrize(("loss", "power"), DEVIANCES)
def test_slopes_are_the_deviances_derivatives_but_for_one_factor(loss, power):
    X, y = made_up("gamma", 20, np.random.default_rng(0), noise=0.5)
    model = regressor(loss, power, n_estimators=1).fit(X, y)
    scores, step = np.log(y.mean()) + np.linspace(-0.5, 0.5, 20), 1e-3

    def deviances(scores):
        pairs = zip(y, np.exp(scores), strict=True)
        return np.array([mean_tweedie_deviance([a], [b], power=power) for a, b in pairs])

    below, at, above = (deviances(scores + shift) for shift in (-step, 0, step))
    g, h = booster.find_slopes(model._core, scores[:, None].copy(), y)
    factors = np.r_[
        g[:, 0] / (above - below) * 2 * step, h[:, 0] / (above - 2 * at + below) * step**2
    ]
    assert factors == pytest.approx(factors[0], rel=1e-3)
    assert factors[0] > 0


@pytest.mark.parametrize("noise", [0.2, 1])
@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        ("gamma", HistGradientBoostingRegressor(loss="gamma", l2_regularization=1)),
        ("tweedie", lightgbm.LGBMRegressor(objective="tweedie", n_jobs=1, verbose=-1)),
    ],
)
def test_a_deviance_is_as_low_as_a_peers(loss, peer, noise):
    X, y = made_up(loss, 8000, np.random.default_rng(0), noise)
    theirs = peer.fit(X[:4000], y[:4000]).predict(X[4000:])
    theirs = mean_tweedie_deviance(y[4000:], theirs, power=2 if loss == "gamma" else 1.5)
    assert losses_of(regressor(loss).fit(X[:4000], y[:4000]), X[4000:], y[4000:]) < 1.02 * theirs


@pytest.mark.parametrize("wild", [0, 100, 1e12])
def test_huber_ignores_wild_targets_as_scikit_learns_does(wild):
    X, y = made_up("huber", 4000, np.random.default_rng(0), noise=0.3)
    spoiled = y[:2000] + wild * (np.arange(2000) % 25 == 0)
    peer = GradientBoostingRegressor(
        loss="huber", max_leaf_nodes=31, max_depth=None, min_samples_leaf=20
    )
    ours, theirs = (
        np.mean((model.fit(X[:2000], spoiled).predict(X[2000:]) - y[2000:]) ** 2)
        for model in (regressor("huber"), peer)
    )
    assert ours < min(1.05 * theirs, 1.4 * 0.3**2)


def test_huber_learns_where_most_targets_are_equal():
    X = np.random.default_rng(0).random((1000, 1))
    y = 50.0 * (X[:, 0] > 0.9)
    assert abs(regressor("huber").fit(X, y).predict(X) - y).mean() < 0.5
    assert regressor("huber").fit(X, np.full(1000, 7.0)).predict_one([0]) == 7


@pytest.mark.parametrize("loss", ["huber", "gamma", "tweedie"])
def test_updates_saving_and_exports(loss):
    X, y = made_up(loss, 1020, np.random.default_rng(0), noise=0.5)
    model = regressor(loss, 1.2, n_estimators=10).fit(X[:1000], y[:1000])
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


@pytest.mark.parametrize("loss", ["poisson", "huber", "gamma", "tweedie"])
@pytest.mark.parametrize("wild", [1e-300, 1e300])
def test_a_later_target_of_any_size_keeps_the_sums_right(loss, wild):
    X, y = made_up("gamma", 500, np.random.default_rng(0), noise=0.5)
    model = regressor(loss, n_estimators=10).fit(X, y)
    before = model.predict(X)
    model.learn_one(X[0], wild)
    assert model.audit().ok
    assert pickle.loads(pickle.dumps(model)).predict(X) == pytest.approx(before, rel=1)


@pytest.mark.parametrize(
    ("loss", "target", "message"),
    [("gamma", 0, "gamma loss needs a target above 0"), ("tweedie", -1, "0 or more, got -1")],
)
def test_a_target_outside_the_loss_is_refused(loss, target, message):
    model = regressor(loss).fit([[0], [1]], [1, 2])
    for call in lambda: model.learn_one([0], target), lambda: model.fit([[0], [1]], [1, target]):
        with pytest.raises(ValueError, match=message):
            call()
    assert model.n_rows_ == 2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"power": 1.2}, r"power=1\.2 needs loss='tweedie'"),
        ({"loss": "tweedie", "power": 2}, r"power must be a number in \[1, 2\)"),
        ({"loss": "tweedie", "power": None}, "needs the power"),
    ],
)
def test_a_wrong_power_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        DynamicBoostingRegressor(**parameters).fit([[0], [1]], [1, 2])
