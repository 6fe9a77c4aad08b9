"""Prediction intervals, against the targets that they should hold."""

import pickle

import numpy as np
import pytest

import sapwood
from sapwood.model.intervals import restore_table, tabulate


def rows(count, seed, noise=1.0):
    """The noise grows with the target."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 10, (count, 1))
    return X, X[:, 0] * (10 + noise * rng.normal(size=count))


def covered(bounds, y):
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_they_cover_what_is_asked_and_are_wide_where_errors_are(coverage, tmp_path):
    model, (X, y) = sapwood.DynamicBoostingRegressor().fit(*rows(6000, 0)), rows(5000, 1)
    bounds = model.predict_interval(X, coverage)
    for part in X[:, 0] < 3, X[:, 0] > 8:
        assert covered(bounds[part], y[part]) == pytest.approx(coverage, abs=0.05)
    model.freeze().save(tmp_path / "predictor")
    for predictor in (
        sapwood.load(tmp_path / "predictor"),
        pickle.loads(pickle.dumps(model.freeze())),
    ):
        np.testing.assert_array_equal(predictor.predict_interval(X, coverage), bounds)


def test_they_follow_new_rows_and_forget_deleted_ones():
    model = sapwood.DynamicBoostingRegressor(30, epsilon=0.9).fit(*rows(3000, 0))
    with pytest.raises(ValueError, match=r"0\.9 needs 19 errors.* it has 0; insert more rows"):
        model.predict_interval([[5]])
    model.insert(*rows(300, 1))
    keys, (X, y) = model.insert(*rows(700, 2, noise=5)), rows(2000, 3, noise=5)
    assert covered(model.predict_interval(X), y) > 0.78
    model.delete(keys)
    assert covered(model.predict_interval(X), y) < 0.45


def test_the_fewest_errors_give_their_extremes():
    """A twentieth error is as likely to have any rank, so it lies beyond them 2 times in 20."""
    errors = np.arange(19.0) - 5
    table = tabulate(np.zeros(19), errors, np.ones(19), -np.inf)
    np.testing.assert_allclose(table.bounds(np.array([100.0]), 0.9), [[95, 113]])
    with pytest.raises(ValueError, match="needs 39 errors"):
        table.bounds(np.zeros(1), 0.95)


def test_errors_count_by_their_weights():
    errors, weights = np.linspace(-1, 1, 2000), np.repeat([0, 1, 3, 0], 500) * 1e200
    bounds = tabulate(np.zeros(2000), errors, weights, -np.inf).bounds(np.zeros(1), 0.5)
    np.testing.assert_allclose(bounds, [[0, 1 / 3]], atol=0.005)


def test_no_bound_is_below_what_the_loss_allows_and_a_perfect_model_has_no_width():
    X, counts = rows(500, 0)[0], np.random.default_rng(0).poisson(0.3, 500)
    model = sapwood.DynamicBoostingRegressor(loss="poisson")
    assert model.fit(X, counts).predict_interval(X).min() == 0
    assert model.fit(X, np.ones(500)).predict_interval([[1]]).tolist() == [[1, 1]]


@pytest.mark.parametrize("coverage", [0, 1, 90, 10**400, np.nan, "0.9", True, None], ids=type)
def test_a_coverage_is_a_share(coverage):
    with pytest.raises(ValueError, match="coverage must be above 0"):
        tabulate(*np.ones((3, 50)), 0.0).bounds(np.zeros(1), coverage)


def test_other_predictors_refuse():
    with pytest.raises(TypeError, match="a classifier has no intervals"):
        sapwood.DynamicTreeClassifier().fit([[0]], [1]).freeze().predict_interval([[0]])
    with pytest.raises(ValueError, match="a DynamicTreeRegressor has no intervals"):
        sapwood.DynamicTreeRegressor().fit([[0]], [1]).freeze().predict_interval([[0]])


@pytest.mark.parametrize(
    "damage", [{"scales": np.zeros(1)}, {"quantiles": np.array([1.0, 0])}, {"lowest": np.nan}]
)
def test_a_damaged_table_is_refused(damage):
    with pytest.raises(ValueError, match=r"damaged|out of range"):
        restore_table(vars(tabulate(*np.ones((3, 50)), 0.0)) | damage)
