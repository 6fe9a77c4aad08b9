"""Small inputs with known answers, and the corners of the rule that moves the leaves."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor

SCHEDULES = pytest.mark.parametrize("schedule", ["worst-case", "amortized"])
QUANTILE = {"loss": "quantile", "quantile": 0.9}


def line(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((count, 2))
    return X, X[:, 0] + 0.1 * rng.standard_normal(count)


def learn_each(model, X, y):
    for x, target in zip(X, y, strict=True):
        model.learn_one(x, target)


@pytest.mark.parametrize("loss", [{}, QUANTILE])
def test_shifted_targets_shift_the_predictions(loss):
    X = np.linspace(0, 1, 500)[:, None]
    model = DynamicBoostingRegressor(100, **loss).fit(X, 1000 + X[:, 0])
    before = model.predict(X)
    assert abs(before - 1000 - X[:, 0])[250:].max() < 0.06
    assert np.array_equal(model.refresh().predict(X), before)
    model.upsert(X, 1500 + X[:, 0], keys=range(500))
    assert model.predict(X) == pytest.approx(before + 500, abs=1e-6)


def test_a_constant_column_gives_the_base_rate():
    X, y = np.ones((1000, 1)), np.arange(1000) < 10
    assert DynamicBoostingClassifier().fit(X, y).predict_proba([[1]])[0, 1] == pytest.approx(0.01)
    weighted = DynamicBoostingClassifier(class_weight={True: 99}).fit(X, y)
    assert weighted.predict_proba([[1]])[0, 1] == pytest.approx(0.5)


def test_class_weights_are_sample_weights():
    X, y = line(600)
    y = y > 0.8
    by_class = DynamicBoostingClassifier(20, class_weight={True: 99}).fit(X, y)
    by_row = DynamicBoostingClassifier(20).fit(X, y, np.where(y, 99, 1))
    assert np.array_equal(by_class.predict_proba(X), by_row.predict_proba(X))


@pytest.mark.parametrize("loss", [{}, QUANTILE, {"loss": "poisson"}])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_constraint_holds_in_every_category_and_after_updates(loss, direction):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.choice(list("abc"), 1300), "x": rng.random(1300)})
    y = 3 + direction * (X.x - (abs(X.x - 0.5) < 0.1)) + (X.shop == "b") + rng.random(1300) / 5
    model = DynamicBoostingRegressor(monotonic_cst={"x": direction}, responsiveness=20, **loss)
    model.fit(X[:1000], y[:1000])
    for start in range(1000, 1301, 100):
        for shop in "abcd":
            found = model.predict({"shop": [shop] * 200, "x": np.linspace(0, 1, 200)})
            assert (direction * np.diff(found) >= 0).all()
            assert direction * (found[-1] - found[0]) > 0.3
        learn_each(model, X[start : start + 100].to_dict("records"), y[start : start + 100])


def test_a_category_with_thousands_of_values():
    rng = np.random.default_rng(0)
    codes = rng.integers(2000, size=25_000)
    X = {"customer": [f"c{code}" for code in codes]}
    train, test = ({"customer": part} for part in (X["customer"][:20_000], X["customer"][20_000:]))
    decided, noise = rng.integers(2, size=2000)[codes], rng.integers(2, size=25_000)
    model = DynamicBoostingClassifier(20)
    assert model.fit(train, decided[:20_000]).score(test, decided[20_000:]) > 0.98
    model = DynamicBoostingClassifier().fit(train, noise[:20_000])
    assert log_loss(noise[20_000:], model.predict_proba(test)) < np.log(2) + 0.005


@pytest.mark.parametrize("values", [9000, 65_000])
def test_many_equally_common_categories_all_get_a_bin(values):
    codes = np.repeat(np.arange(values), 4)
    X, y = np.r_[codes, np.nan][:, None], np.r_[codes % 7 == 0, False]
    model = DynamicBoostingClassifier(1, learning_rate=1, categorical_features=[0]).fit(X, y)
    assert model.score(X, y) == 1


def test_more_bins_than_sixteen_bits_count():
    rng = np.random.default_rng(0)
    X = rng.random((400, 270))
    model = DynamicBoostingRegressor(4, learning_rate=0.5).fit(X, X[:, -1])
    assert model.feature_importances_[-1] > 0.99
    learn_each(model, X[:5], X[:5, -1])
    assert model.audit().ok


@SCHEDULES
@pytest.mark.parametrize("classes", [1, 2, 3])
def test_a_late_class_is_soon_predicted(schedule, classes):
    X, _ = line(1000)
    model = DynamicBoostingClassifier("auto" if classes == 2 else 100, schedule=schedule)
    model.fit(X, (X[:, 0] * classes).astype(int))
    before = model.predict_proba(X)
    model.learn_one([2, 2], 9, key="late")
    assert model.predict_proba_one([2, 2])[9] > 0
    model.delete_one("late")
    assert np.array_equal(model.predict_proba(X), np.c_[before, np.zeros(1000)])
    learn_each(model, 2 + X[:100], [9] * 100)
    assert model.predict_one([2.5, 2.5]) == 9
    assert model.audit().ok


@SCHEDULES
def test_starting_from_empty_with_late_columns(schedule):
    model = DynamicBoostingClassifier(10, schedule=schedule, unknown_features="add")
    assert model.predict_one({"a": 1}) is None
    for at in range(300):
        late = {"plan": "xy"[at % 2]} if at > 50 else {}
        model.learn_one({"a": at % 7, **late}, at % 2)
    assert [model.predict_one({"plan": plan}) for plan in "xy"] == [0, 1]
    assert model.clear().predict_proba_one({"a": 1}) == {}
    model.learn_one({"a": 1}, 1)
    assert model.predict_proba_one({"a": 1}) == {0: 0, 1: 1}


@pytest.mark.parametrize("labels", [2, 3])
def test_vanishing_hessians_without_regularization(labels):
    X, _ = line(400)
    y = (X[:, 0] * labels).astype(int)
    model = DynamicBoostingClassifier(300, learning_rate=1, l2_regularization=0)
    learn_each(model.fit(X, y), X[:10], (y[:10] + 1) % labels)
    assert np.isfinite(model.decision_function(X)).all()
    assert model.score(X, y) > 0.9
    assert model.audit().ok


@SCHEDULES
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "absolute_error"])
def test_a_wild_target_does_little_harm_and_leaves_with_its_row(schedule, loss):
    X, y = line(2100)
    y = y + 1
    model = DynamicBoostingRegressor(loss=loss, responsiveness=20, schedule=schedule)
    calm = clone(model).fit(X[:2000], y[:2000])
    model.fit(X[:2000], y[:2000]).learn_one(X[0], 1e12, key="wild")
    for each in model, calm:
        learn_each(each, X[2000:], y[2000:])
    assert abs(model.predict(X) - calm.predict(X)).max() < 3
    model.delete_one("wild")
    assert abs(model.predict(X) - calm.predict(X)).mean() < 0.05  # half of the noise


def test_a_loaded_model_may_reuse_the_code_of_a_late_class_that_has_gone():
    X, y = line(600)
    model = DynamicBoostingClassifier(3).fit(X, np.where(y > 0.5, "b", "d"))
    model.delete_one(model.learn_one(X[0], "c"))
    model = copy.deepcopy(model)
    for label in ["c", *(f"z{number}" for number in range(300))]:
        model.delete_one(model.learn_one(X[0], label, weight=0))
    assert "c" not in model.classes_
    for each in model.freeze(forget=False), copy.deepcopy(model):
        assert np.array_equal(each.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "huber", "tweedie"])
@pytest.mark.parametrize(("target", "weight"), [(1e300, 1), (1e-300, 1), (1, 1e299), (1, 1e-310)])
def test_extreme_magnitudes(loss, target, weight):
    X, _ = line(100)
    y, weights = X[:, 0] * target, np.full(100, weight)
    model = DynamicBoostingRegressor(30, loss=loss, l2_regularization=0, min_samples_leaf=5)
    model.fit(X[:95], y[:95], weights[:95]).insert(X[95:], y[95:], weights[95:])
    assert abs(model.predict(X) / target - X[:, 0]).mean() < 0.1
    assert model.audit().ok


@pytest.mark.parametrize("kind", ["two", "many", "quantile"])
def test_insert_then_delete_restores_every_bit(kind):
    X, y = line(1000)
    model = DynamicBoostingRegressor(30, **QUANTILE)
    if kind != "quantile":
        model, y = (
            DynamicBoostingClassifier(30),
            np.digitize(y, [0.5] if kind == "two" else [0.3, 0.6]),
        )
    model.set_params(epsilon=0.9)  # so that no new fit takes over
    answer = getattr(model, "predict_proba", model.predict)
    learn_each(model.fit(X[:900], y[:900]), X[900:930], y[900:930])
    before = answer(X)
    keys = model.insert(X[930:960], np.r_[y[930:957], y[:3]], np.linspace(2, 0.1, 30))
    assert not np.array_equal(answer(X), before)
    model.delete(keys)
    assert np.array_equal(answer(X), before)


def test_responsiveness_is_1_unless_it_is_set():
    X, y = line(1020)

    def moved(**parameters):
        model = DynamicBoostingRegressor(**parameters).fit(X[:1000], y[:1000])
        before = model.predict(X)
        model.insert(X[1000:], y[1000:] + 0.03)
        return model.predict(X) - before

    assert not moved(responsiveness=0).any()
    assert np.array_equal(moved(), moved(responsiveness=1))
    assert np.array_equal(moved(window=5000), moved(responsiveness=1))
    assert np.array_equal(moved(responsiveness="auto"), moved(responsiveness=1))
    assert np.array_equal(moved(responsiveness="auto", window=5000), moved(responsiveness=20))
    assert moved(responsiveness=20).mean() > 5 * moved().mean() > 0


@pytest.mark.parametrize("kind", ["two", "many", "quantile"])
def test_threads_order_and_history_change_nothing(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((13_000, 3)), columns=list("abc"))
    X["city"], X["rare"] = rng.integers(80, size=13_000).astype(str), rng.random(13_000) < 0.1
    X.loc[::7, "a"] = np.nan
    y = X.b + X.city.astype(int) % 3 + X.rare + rng.random(13_000)
    model = DynamicBoostingRegressor(5, **QUANTILE)
    if kind != "quantile":
        model, y = DynamicBoostingClassifier(5), y > 2 if kind == "two" else y.astype(int)
    model.set_params(max_features=0.6, random_state=1)
    other, order = clone(model).set_params(n_jobs=3), rng.permutation(13_000)
    other.fit(X.iloc[order[:6000]], y[:6000], keys=order[:6000])
    other.insert(X[:9000], y[:9000], keys=range(20_000, 29_000))
    other.upsert(X.iloc[order], y[order], keys=order)
    other.delete(range(20_000, 29_000))
    method = "predict" if kind == "quantile" else "predict_proba"
    expected = getattr(model.fit(X, y), method)(X)
    assert np.array_equal(getattr(other.refresh(), method)(X), expected)
    assert not np.array_equal(
        getattr(model.set_params(random_state=2).fit(X, y), method)(X), expected
    )


def test_a_large_batch_is_never_answered_by_older_trees():
    X, y = line(800)
    model = DynamicBoostingRegressor(3).fit(X[:500], y[:500])

    def check():
        assert model.predict(X)[:3].tolist() == [model.predict_one(x) for x in X[:3]]

    for at in range(500, 620):  # past a landing
        model.learn_one(X[at], y[at])
        check()
    for change in model.refresh, lambda: model.delete_one(0), model.refit:
        change()
        check()


def test_decision_function_gives_the_raw_scores():
    X, y = line(300)
    model = DynamicBoostingClassifier(10).fit(X, y > 0.5)
    assert 1 / (1 + np.exp(-model.decision_function(X))) == pytest.approx(
        model.predict_proba(X)[:, 1]
    )
    odds = np.exp(model.fit(X, np.digitize(y, [0.3, 0.6])).decision_function(X))
    assert odds / odds.sum(axis=1, keepdims=True) == pytest.approx(model.predict_proba(X))
