"""Promise 3, by the count of work: an update costs a walk, and 1 / (epsilon * n) of a fit."""

import pickle

import numpy as np
import pytest

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor
from sapwood.boosting import booster

EPSILON = 0.02  # so that a million rows see a landing within a few thousand updates


def rows(count):
    rng = np.random.default_rng(0)
    X = rng.random((count, 3))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + 0.15 * rng.standard_normal(count)


def works(model, X, y, start, stop):
    """The work of each update, as the rows from `start` come and the oldest go."""
    found, core = [model.work_], model._core
    for at in range(start, stop):
        model.learn_one(X[at], y[at])
        found.append(core.work)
        model.delete_one(at - start)
        found.append(core.work)
    return np.diff(found)


def run(model, count):
    """The most work in one update, as a multiple of 1 / (epsilon * n) of the fit's."""
    changes = int(model.epsilon * count)
    X, y = rows(count + changes)
    y = y > 0.75 if isinstance(model, DynamicBoostingClassifier) else y
    fit = model.fit(X[:count], y[:count]).work_
    found = works(model, X, y, count, count + changes)
    assert booster.read_ensemble(model._core)["stale_rows"] <= changes
    return found.max(), found.max() / fit * changes


def test_the_slowest_update_does_not_grow_with_the_rows():
    model = DynamicBoostingClassifier(4, epsilon=EPSILON)
    most, shares = zip(*(run(model, 10**power) for power in (4, 5, 6)), strict=True)
    assert max(shares) < 10
    assert max(most) < 1.5 * most[0]


@pytest.mark.parametrize(
    "parameters",
    [{"loss": "absolute_error"}, {"max_leaf_nodes": None, "min_samples_leaf": 5}, {"epsilon": 0.9}],
)
def test_other_kinds_of_fit_are_sliced_too(parameters):
    assert run(DynamicBoostingRegressor(**{"n_estimators": 4, **parameters}), 10_000)[1] < 25


def test_labels_that_have_gone_do_not_speed_the_shadow_up():
    X, y = rows(4500)
    y = (y > 0.75).astype(int)
    model = DynamicBoostingClassifier(4).fit(X[:4000], np.arange(4000) % 200)
    model.upsert(X[:4000], y[:4000], keys=range(4000))
    fresh = DynamicBoostingClassifier(4).fit(X[:4000], y[:4000])
    assert works(model, X, y, 4000, 4500).max() < 1.5 * works(fresh, X, y, 4000, 4500).max()


def test_labels_and_categories_without_rows_do_not_move_a_landing():
    X, y = rows(1500)
    X = [{"x": x, "shop": f"s{int(z * 30 + at / 50)}"} for at, (x, z, _) in enumerate(X)]
    y = [int(value > 0.75) if at < 900 or at % 3 else 2 for at, value in enumerate(y)]
    plain, ahead = (DynamicBoostingClassifier(4).fit(X[:500], y[:500]) for _ in range(2))
    unused = [{"x": 0, "shop": f"unused {at}"} for at in range(200)]
    ahead.insert(unused, [at % 9 for at in range(200)], np.zeros(200))
    for x, label in zip(X[500:], y[500:], strict=True):
        for model in plain, ahead:
            model.learn_one(x, label)
        assert plain.predict_proba_one(x)[1] == ahead.predict_proba_one(x)[1]


def test_a_class_that_comes_during_a_shadow_leaves_the_next_one_a_whole_span():
    X, y = rows(2400)
    model = DynamicBoostingClassifier(4).fit(X[:2000], (y[:2000] > 0.75).astype(int))
    for at in range(2000, 2400):
        model.learn_one(X[at], 2 if at > 2301 else int(y[at] > 0.75))
        facts = booster.read_ensemble(model._core)
        if facts["witness_rows"] > 2000:
            break
    assert facts["limit"] == pytest.approx(model.audit().max_staleness + model.epsilon / 4)


def test_the_amortized_schedule_does_stall():
    model = DynamicBoostingClassifier(4, epsilon=EPSILON, schedule="amortized")
    assert run(model, 10_000)[1] > 100


def test_a_loaded_model_does_not_stall():
    X, y = rows(11_000)
    model = DynamicBoostingRegressor(4).fit(X[:10_000], y[:10_000])
    most = works(model, X, y, 10_000, 10_780).max()
    assert booster.has_shadow(model._core)
    model = pickle.loads(pickle.dumps(model))
    for at in range(10_780, 11_000):
        before = model.work_
        model.learn_one(X[at], y[at])
        assert model.work_ - before < 1.5 * most
    assert model.audit().max_staleness < 0.05
