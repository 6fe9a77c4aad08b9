"""No ordinary history takes boosting far from a fresh fit, and no unit decides the model."""

import copy
import itertools

import numpy as np
import pytest
from sklearn.base import clone

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor
from sapwood.boosting import booster
from tests.boosting.histories import (
    CLASS_LOSSES,
    LOSSES,
    ODDITIES,
    PLOTS,
    history,
    losses_of,
    made_up,
    model_for,
)

SCHEDULES = ["worst-case", "amortized"]
# Each loss meets each plot and each oddity. `benchmarks/boosting_histories.py` has all their mixes.
HISTORIES = [
    (loss, ODDITIES[at % len(ODDITIES)], plot)
    for at, (loss, plot) in enumerate(itertools.product(LOSSES, PLOTS))
]


def learn_each(model, X, y):
    for x, target in zip(X, y, strict=True):
        model.learn_one(x, target)


def refitted(model):
    return copy.deepcopy(model).refresh()


@pytest.mark.parametrize(("loss", "oddity", "plot"), HISTORIES)
def test_the_held_out_loss_stays_near_a_refits(loss, oddity, plot):
    seed = HISTORIES.index((loss, oddity, plot))
    rng = np.random.default_rng(seed)
    X, y = made_up(loss, 7000, rng, noise=rng.choice([0.1, 0.5]))
    story = history(X, y, loss, oddity, 2000, rng, schedule=rng.choice(SCHEDULES))
    assert max(story.ratios(plot, looks=6)) <= 1.2
    assert story.model.audit().ok


@pytest.mark.parametrize("loss", LOSSES)
def test_ordinary_updates_do_not_stall(loss):
    X, y = made_up(loss, 6000, np.random.default_rng(0), noise=0.5)
    model = model_for(loss, n_estimators=30).fit(X[:5000], y[:5000])
    work = [model.work_]
    for at in range(5000, 6000):
        model.learn_one(X[at], y[at])
        work.append(model.work_)
        model.delete_one(at - 5000)
        work.append(model.work_)
    assert np.diff(work).max() < work[0] / 50


def test_a_burst_of_positives_and_its_correction():
    X, y = made_up("rare", 10_000, np.random.default_rng(0), noise=2)
    model = DynamicBoostingClassifier(window=20_000).fit(X, y)
    for labels in np.ones_like(y), y:
        for key in range(600):
            model.upsert(X[[key]], labels[[key]], keys=[key])
        found, right = (each.predict_proba(X)[:, 1].mean() for each in (model, refitted(model)))
        assert found == pytest.approx(right, rel=0.25)


def test_a_window_takes_a_burst_of_one_class_as_a_refit_does(real_data):
    X, y = real_data("adult")
    burst = 10_000 + np.flatnonzero(y[10_000:] == max(y))[:500]
    model = DynamicBoostingClassifier(window=100_000).fit(X[:10_000], y[:10_000])
    learn_each(model, X.take(burst).to_pylist(), y[burst])
    test = X[40_000:], y[40_000:]
    assert model.score(*test) > refitted(model).score(*test) - 0.01


def test_positives_that_are_confirmed_days_before_the_negatives():
    X, y = made_up("rare", 9000, np.random.default_rng(0), noise=2)
    model = DynamicBoostingClassifier(30, window=20_000).fit(X[:5000], y[:5000])
    day = np.arange(4000) // 200 + 5 * (1 - y[5000:])
    order = 5000 + np.argsort(day, kind="stable")
    for rows in np.split(order, 40):
        learn_each(model, X[rows], y[rows])
        assert model.predict_proba(X[:1000])[:, 1].mean() < 0.032


@pytest.mark.parametrize("responsiveness", [0, 1, 20, 1000])
def test_counts_that_grow_tenfold(responsiveness):
    rng = np.random.default_rng(0)
    X = rng.random((2170, 3))
    y = rng.poisson(np.where(np.arange(2170) < 2000, 100, 1000))
    model = DynamicBoostingRegressor(loss="poisson", window=2000, responsiveness=responsiveness)
    model.fit(X[:2000], y[:2000])
    for at in range(2000, 2170):
        model.learn_one(X[at], y[at])
        assert model.predict(X[:200]).max() < 2000


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_constant_target_that_moves(schedule, unit):
    X = np.random.default_rng(0).random((1150, 2))
    model = DynamicBoostingRegressor(30, schedule=schedule).fit(X[:1000], np.zeros(1000))
    learn_each(model, X[1000:], np.full(150, 5 * unit))
    assert model.predict(X).mean() / unit == pytest.approx(5 * 150 / 1150, rel=0.1)


@pytest.mark.parametrize("responsiveness", [1, 20])
@pytest.mark.parametrize("corrects", [False, True])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "tweedie"])
def test_a_wild_target_that_a_fit_has_seen_goes_at_once(loss, corrects, responsiveness):
    X, y = made_up("poisson", 1000, np.random.default_rng(0), noise=0.1)
    model = DynamicBoostingRegressor(30, loss=loss, responsiveness=responsiveness)
    model.fit(X, [1e7, *y[1:]])
    model.upsert(X[:1], y[:1], keys=[0]) if corrects else model.delete_one(0)
    assert np.array_equal(model.predict(X), refitted(model).predict(X))


@pytest.mark.parametrize("price", [100_000, 200_000])
def test_a_wild_count_that_the_trees_have_reached_goes_at_once(real_data, price):
    X, y = real_data("diamonds")
    rows = np.random.default_rng(0).permutation(len(y))[:3000]
    model = DynamicBoostingRegressor(loss="poisson").fit(X.take(rows), [price, *y[rows[1:]]])
    model.delete_one(0)
    assert model.audit().max_staleness == 0


def test_a_new_region_is_learned_as_soon_as_it_fills_a_leaf():
    X, y = made_up("squared_error", 1121, np.random.default_rng(0), noise=0.03)
    X[1000:, -1] += 2
    y[1000:] += 7
    model = DynamicBoostingRegressor(100).fit(X[:1015], y[:1015])
    learn_each(model, X[1015:1020], y[1015:1020])
    found, right = (losses_of(each, X[1021:], y[1021:]) for each in (model, refitted(model)))
    assert found < 1.2 * right


def test_a_shadow_that_has_seen_a_wild_target_does_not_land_after_it_has_gone():
    X, y = made_up("squared_error", 2500, np.random.default_rng(0), noise=0.5)
    model = DynamicBoostingRegressor(10).fit(X[:2000], y[:2000])
    fit, at = model.work_, 2000
    model.learn_one(X[0], 1e9, key="wild")
    while not booster.has_shadow(model._core):
        model.learn_one(X[at], y[at])
        at += 1
    model.delete_one("wild")
    for x, target in zip(X[at:], y[at:], strict=True):
        before = model.work_
        model.learn_one(x, target)
        assert model.work_ - before < fit / 5
        assert abs(model.predict_one(X[0])) < 10


def test_a_surprising_batch_costs_about_one_fit():
    X, y = made_up("rare", 5450, np.random.default_rng(0), noise=2)
    model = DynamicBoostingClassifier(30).fit(X[:5000], y[:5000])
    fit = model.work_
    model.insert(X[5000:], np.ones(450, dtype=int))
    assert model.work_ - fit < 3 * fit
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(550 / 5450, rel=0.1)


def test_a_loaded_model_remembers_its_surprise():
    X, y = made_up("rare", 2020, np.random.default_rng(0), noise=2)
    model = DynamicBoostingClassifier(10, schedule="amortized").fit(X[:2000], y[:2000])
    for x in X[2000:]:
        twin = copy.deepcopy(model)
        for each in model, twin:
            each.learn_one(x, 1)
        assert np.array_equal(model.predict_proba(X), twin.predict_proba(X))
    assert model.audit().max_staleness < 10 / 2000


# Units, small tables and markers


@pytest.mark.parametrize("unit", [1e-200, 1 / 2000, 1e7])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_unit_of_the_weights_changes_nothing(loss, unit):
    rng = np.random.default_rng(0)
    (X, y), weights = made_up(loss, 600, rng, noise=0.3), rng.uniform(0.1, 3, 600)
    answers = []
    for scaled in weights, weights * unit:
        model = model_for(loss, n_estimators=10).fit(X[:580], y[:580], scaled[:580])
        model.insert(X[580:], y[580:], scaled[580:])
        answers.append(getattr(model, "predict_proba", model.predict)(X))
    assert answers[1] == pytest.approx(answers[0], rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("unit", [1e-100, 1e-6, 1e6])
@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss not in CLASS_LOSSES])
def test_the_unit_of_the_targets_changes_nothing(loss, unit):
    X, y = made_up(loss, 600, np.random.default_rng(0), noise=0.3)
    model = model_for(loss, n_estimators=10)
    expected = model.fit(X, y).predict(X)
    assert model.fit(X, y * unit).predict(X) / unit == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_tiny_weights_find_a_rare_class_and_one_huge_weight_does_not_hide_it():
    X = np.random.default_rng(0).random((2000, 1))
    y = X[:, 0] > 0.95
    for weights in np.full(2000, 1 / 2000), np.r_[1e5, np.ones(1999)]:
        assert DynamicBoostingClassifier().fit(X, y, weights).predict(X)[y].mean() > 0.95


@pytest.mark.parametrize(("rows", "positives"), [(4, 2), (36, 18), (36, 6), (60, 10)])
def test_a_small_separable_table_is_learned(rows, positives):
    X, y = np.arange(rows)[:, None], np.arange(rows) < positives
    assert DynamicBoostingClassifier().fit(X, y).score(X, y) == 1
    grown = DynamicBoostingClassifier()
    learn_each(grown, X, y)
    assert grown.score(X, y) == 1


def test_a_least_leaf_that_is_set_is_kept():
    X, y = np.arange(36)[:, None], np.arange(36) < 18
    assert np.ptp(DynamicBoostingClassifier(min_samples_leaf=20).fit(X, y).predict_proba(X)) == 0


@pytest.mark.parametrize(
    ("kind", "markers"),
    [
        ("even", [-999]),
        ("even", [9999]),
        ("even", [-3, -2, -1, 999]),
        ("whole", [-999, 99_999]),
        ("skewed", [-1, -999]),
        ("parted", [0]),
    ],
)
def test_a_marker_has_its_own_bin(kind, markers):
    rng = np.random.default_rng(0)
    x = {
        "even": rng.uniform(0, 100, 20_000),
        "whole": rng.integers(1000, size=20_000),
        "skewed": rng.lognormal(10, 1, 20_000).round(),
        "parted": rng.uniform(10, 100, 20_000) * rng.choice([-1, 1], 20_000),
    }[kind]
    X = np.r_[x, np.repeat(markers, 25)][:, None]
    for marker in markers:
        y = X[:, 0] == marker
        model = DynamicBoostingRegressor(1, learning_rate=1).fit(X, y)
        assert np.array_equal(model.predict(X) > 0.5, y)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
def test_a_quantile_without_its_loss_is_refused(loss):
    with pytest.raises(ValueError, match=r"quantile=0\.9 needs loss='quantile'"):
        clone(DynamicBoostingRegressor(loss=loss, quantile=0.9)).fit([[0], [1]], [0, 1])
