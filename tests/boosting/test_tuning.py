"""A model that tunes itself: against plain models that do the same by hand, and its promises."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import clone

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor
from sapwood.boosting import booster, plans
from tests.boosting.histories import LOSSES, losses_of, made_up, model_for


def table(loss, count, seed=0):
    return made_up(loss, count, np.random.default_rng(seed), noise=0.5)


def raw(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.fixture
def shapes(monkeypatch):
    """Sets the shapes to choose among. These draw nothing, so plain boosting can repeat them."""

    def choose(*leaves, **effort):
        chosen = tuple(plans.Plan(count, 10, 1.0, 1.0) for count in leaves)
        usual = plans.EFFORTS["normal"][0]
        monkeypatch.setitem(plans.EFFORTS, "normal", (replace(usual, **effort), chosen))

    return choose


def plain(model, member, **changes):
    names = ["learning_rate", "max_leaf_nodes", "min_samples_leaf"]
    settings = {name: member[name] for name in names} | {"n_estimators": member["rounds"]}
    return clone(model).set_params(l2_regularization=4, **settings | changes)


@pytest.mark.parametrize("loss", ["two", "many", "squared_error"])
def test_the_raw_score_is_the_mean_of_plain_members(shapes, loss):
    shapes(2, 5, 40, picks=6)
    X, y = table(loss, 1500)
    model = model_for(loss, n_estimators="auto").fit(X, y)
    assert len(model.plan_) > 1
    assert sum(member["share"] for member in model.plan_) == pytest.approx(1)
    parts = [each["share"] * raw(plain(model, each).fit(X, y), X) for each in model.plan_]
    assert raw(model, X) == pytest.approx(sum(parts), abs=1e-9)


@pytest.mark.parametrize("loss", ["two", "squared_error"])
def test_a_probe_stops_where_a_plain_fit_does_best_on_ten_runs(shapes, loss):
    shapes(6, evidence=1, least_rounds=1, stretch=1.0)
    X, y = table(loss, 2000)
    X = X.round(1)  # both fits then have the same bins
    held = np.isin(np.arange(2000) // 40, [0, 6, 12, 18, 24, 25, 31, 37, 43, 49])
    model = model_for(loss, n_estimators="auto", learning_rate=0.3).fit(X, y)
    (member,) = model.plan_
    by_rounds = [
        losses_of(plain(model, member, n_estimators=n).fit(X[~held], y[~held]), X[held], y[held])
        for n in range(1, member["rounds"] + 7)
    ]
    # A probe starts from the base score of all the rows, so it differs a little.
    assert by_rounds[member["rounds"] - 1] < 1.003 * min(by_rounds)
    found = model.validation_
    assert found["rows"] == 400
    held_out_loss = found["log_loss"] if loss == "two" else found["rmse"] ** 2
    assert held_out_loss == pytest.approx(min(by_rounds), rel=0.01)


def test_the_held_out_scores_are_near_those_of_new_rows():
    X, y = table("two", 12_000)
    model = DynamicBoostingClassifier().fit(X[:3000], y[:3000])
    truth, found = y[3000:], model.predict_proba(X[3000:])[:, 1]
    expected = {
        "accuracy": metrics.accuracy_score(truth, found > 0.5),
        "log_loss": metrics.log_loss(truth, found),
        "roc_auc": metrics.roc_auc_score(truth, found),
        "average_precision": metrics.average_precision_score(truth, found),
        "baseline": np.log(2),
    }
    assert {name: model.validation_[name] for name in expected} == pytest.approx(expected, abs=0.03)
    assert DynamicBoostingClassifier(5).fit(X, y).validation_ is None


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_is_tuned_and_keeps_the_promises(loss):
    X, y = table(loss, 2540)
    weights = np.random.default_rng(0).uniform(0.5, 2, 540)
    model, fixed = model_for(loss, n_estimators="auto"), model_for(loss)
    for each in model, fixed:
        each.fit(X[:500], y[:500], weights[:500])
    assert losses_of(model, X[540:], y[540:]) < losses_of(fixed, X[540:], y[540:])
    before = raw(model, X)
    keys = model.insert(X[500:503], y[500:503], weights[500:503])
    assert not np.array_equal(raw(model, X), before)
    assert model.audit().ok
    model = pickle.loads(pickle.dumps(model))
    model.delete(keys)
    assert np.array_equal(raw(model, X), before)


def test_what_is_set_is_kept():
    given = {"learning_rate": 0.07, "max_leaf_nodes": 5, "min_samples_leaf": 7}
    given |= {"max_features": 0.6, "subsample": 0.9}
    model = DynamicBoostingRegressor(effort="high", **given).fit(*table("squared_error", 90))
    assert model.plan_
    assert all(given.items() <= member.items() for member in model.plan_)


def test_a_number_of_rounds_gives_plain_boosting():
    (member,) = DynamicBoostingRegressor(7).fit(*table("squared_error", 200)).plan_
    assert list(member.values()) == [1, 7, 0.1, 31, 20, 1, 1, "best"]


@pytest.mark.parametrize("by", ["numbers", "text", "times"])
def test_only_the_rows_with_their_keys_and_times_decide(by):
    X, y = table("two", 9000 if by == "numbers" else 400)
    rows = [{"x": a, "z": b, "shop": f"s{int(9 * c)}"} for a, b, c, _ in X]
    order = np.random.default_rng(0).permutation(len(y))
    places = {
        "numbers": {"keys": order},
        "text": {"keys": [f"order-{at}" for at in order]},
        "times": {"times": np.datetime64("2020-01-01") + order.astype("m8[h]")},
    }[by]
    expected = DynamicBoostingClassifier().fit(rows, y)
    model = DynamicBoostingClassifier(n_jobs=2).fit([rows[at] for at in order], y[order], **places)
    assert np.array_equal(raw(model, rows), raw(expected, rows))
    assert model.validation_ == expected.validation_


def test_a_shadow_equals_a_fit_on_its_witness_though_its_rows_go():
    X, y = table("squared_error", 1200)
    keys = [f"key {at}" for at in range(1200)]
    model = DynamicBoostingRegressor(responsiveness=0, window=1000)
    fit, slowest, at = model.fit(X[:1000], y[:1000], keys=keys[:1000]).work_, 0, 1000
    while booster.read_ensemble(model._core)["stale_rows"] == 2 * (at - 1000):
        before = model.work_
        model.learn_one(X[at], y[at], key=keys[at])
        slowest, at = max(slowest, model.work_ - before), at + 1
    changes = 2 * (at - 1000) - booster.read_ensemble(model._core)["stale_rows"]
    witness = slice(changes // 2, 1000 + (changes + 1) // 2)
    fresh = clone(model).set_params(window=None).fit(X[witness], y[witness])
    assert np.array_equal(model.predict(X), fresh.predict(X))
    assert slowest < fit / 5


def test_noise_is_not_learned():
    rng = np.random.default_rng(0)
    X, y = rng.random((3000, 5)), rng.random(3000) < 0.3
    assert losses_of(DynamicBoostingClassifier().fit(X[:1000], y[:1000]), X[1000:], y[1000:]) < 0.62


def test_alike_neighbours_are_not_memorised():
    """Each customer has 20 rows in a row, and a label that says nothing of the next customers'."""
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.random((500, 3)), 20, axis=0), np.repeat(rng.random(500) < 0.5, 20)
    assert losses_of(DynamicBoostingClassifier().fit(X[:2000], y[:2000]), X[2000:], y[2000:]) < 0.72


@pytest.mark.parametrize("loss", ["many", "squared_error"])
def test_a_table_that_is_sorted_by_its_target_is_tuned_as_well(loss):
    X, y = made_up(loss, 4000, np.random.default_rng(0), noise=0.05)
    found = [
        losses_of(model_for(loss, n_estimators="auto").fit(X[rows], y[rows]), X[800:], y[800:])
        for rows in (np.arange(800), np.argsort(y[:800]))
    ]
    assert found[1] < 1.1 * found[0]


def shops(name_of):
    """Fifty shops of 12 rows, one after the other, and the level that each shop's targets have."""
    rng = np.random.default_rng(0)
    levels = np.repeat(rng.normal(0, 3, 50), 12)
    return [{"shop": name_of(at // 12)} for at in range(600)], levels + rng.normal(size=600), levels


def unsorted_id(shop):
    return 10**8 + shop * 7919 % 101


@pytest.mark.parametrize("name_of", [str, int, unsorted_id])
def test_a_table_that_is_sorted_by_groups_learns_the_groups(name_of):
    X, y, levels = shops(name_of)
    assert DynamicBoostingRegressor().fit(X, y).score(X, levels) > 0.95


@pytest.mark.parametrize("name_of", [int, lambda shop: shop * 7919 % 211])
def test_groups_are_learned_where_another_column_hides_their_jumps(name_of):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.repeat([*map(name_of, range(200))], 15), rng.normal(size=3000)])
    truth = np.repeat(rng.normal(size=200), 15) + X[:, 1]
    model = DynamicBoostingRegressor().fit(X, truth + 0.3 * rng.normal(size=3000))
    assert model.score(X, truth) > 0.9  # without the groups it is about a half


def test_groups_that_come_in_ten_cycles_are_learned():
    X, y, levels = shops(str)
    order = np.arange(600).reshape(50, 12).T[:10].ravel()
    assert DynamicBoostingRegressor().fit([X[at] for at in order], y[order]).score(X, levels) > 0.95


@pytest.mark.parametrize("by", ["times", "dates", "fractions"])
def test_groups_in_time_are_held_out_whole(by):
    hours = np.datetime64("2020-01-01") + np.arange(600).astype("m8[h]")
    names = {"times": str, "dates": lambda shop: hours[12 * shop], "fractions": lambda s: s / 50}
    X, y, _ = shops(names[by])
    model = DynamicBoostingRegressor().fit(X, y, times=hours if by == "times" else None)
    assert model.validation_["r2"] < 0.3


@pytest.mark.parametrize("odd", ["weight", "class"])
def test_one_heavy_row_does_not_make_a_constant_win(odd):
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y, weights = (X[:, 0] > 0).astype(int), np.ones(500)
    if odd == "class":
        y[7] = 2
    else:
        weights[7] = 1e4
    model = DynamicBoostingClassifier(class_weight="balanced" if odd == "class" else None)
    found = model.fit(X[:500], y[:500], weights).predict_proba(X[500:])
    assert found[np.arange(1000), y[500:]].mean() > 0.85


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_one_wild_amount_does_not_make_a_constant_win(loss):
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.exp(X[:, 0])
    y[9] = 1e5
    assert np.median(abs(DynamicBoostingRegressor(loss=loss).fit(X, y).predict(X) - y)) < 0.3


def test_intervals_cover_targets_that_are_often_0():
    below = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.normal(size=(4000, 2))
        y = rng.poisson(np.exp(X[:, 0] - 1)) * rng.gamma(2, size=4000)
        model = DynamicBoostingRegressor(loss="tweedie").fit(X[:1000], y[:1000])
        below.append(y[1000:] < model.predict_interval(X[1000:])[:, 0])
    assert np.mean(below) < 0.065


def test_a_large_load_is_not_judged_by_the_small_model_before_it():
    X, y = table("squared_error", 400)
    model = DynamicBoostingRegressor().fit(X[:10], y[:10])
    model.insert(X[10:], y[10:])
    fresh = DynamicBoostingRegressor().fit(X, y)
    assert np.array_equal(model.predict_interval(X), fresh.predict_interval(X))


def test_a_word_other_than_auto_is_refused():
    with pytest.raises(ValueError, match="max_features must be 'auto' or a number, got 'sqrt'"):
        DynamicBoostingRegressor(max_features="sqrt").fit([[0]], [0])


def test_constraints_hold_in_every_member():
    X, y = table("squared_error", 700)
    model = DynamicBoostingRegressor(monotonic_cst={1: 1}).fit(X[:650], y[:650])
    model.insert(X[650:], y[650:])
    grid = np.repeat(X[:20], 50, axis=0)
    grid[:, 1] = np.tile(np.linspace(0, 1, 50), 20)
    assert np.diff(model.predict(grid).reshape(20, 50)).min() > -1e-12


def test_it_grows_from_nothing():
    X, y = table("two", 1150)
    model = DynamicBoostingClassifier()
    for x, label in zip(X[:150], y[:150], strict=True):
        model.learn_one(x, label)
    assert model.audit().ok
    assert model.validation_["rows"] > 120
    assert model.score(X[150:], y[150:]) > 0.7


def test_many_classes_get_fewer_rounds():
    y = np.arange(400) % 100
    model = DynamicBoostingClassifier(max_leaf_nodes=3).fit(y[:, None] + 0.5, y)
    assert sum(member["rounds"] for member in model.plan_) == 100


def test_a_new_row_keeps_one_number_for_each_class():
    X, y = table("many", 510)
    model = DynamicBoostingClassifier(30).fit(X[:500], y[:500])
    model.insert(X[500:], y[500:])
    assert booster.read_ensemble(model._core)["leads"].shape == (10, 4)


@pytest.mark.parametrize("deletes", [False, True])
def test_saving_finishes_a_shadow_but_changes_no_answer(deletes):
    X, y = table("squared_error", 2500)
    model, at = DynamicBoostingRegressor(20).fit(X[:2000], y[:2000]), 2000
    fit = model.work_
    while at < 2305 or not booster.has_shadow(model._core):
        model.learn_one(X[at], y[at])
        at += 1
    model.delete(range(deletes))
    before = model.predict(X)
    twin = copy.deepcopy(model)
    assert np.array_equal(twin.predict(X), before)
    assert np.array_equal(model.predict(X), before)
    for each in model, twin:
        work = each.work_
        each.learn_one(X[at], y[at])
        assert each.work_ - work < fit / 100
        assert each.audit().ok
        assert each.audit().max_staleness < 0.01
    assert np.array_equal(twin.predict(X), model.predict(X))
