"""`class_weight="balanced"` follows the rows held."""

import numpy as np
import pytest

import sapwood
from sapwood.store.interface import KeyedHandle
from tests.store.models import assert_same, every_classifier, make, reloaded, table

TREE = "DynamicTreeClassifier"


def shares(model):
    """Each class's weight, as the learner sees it, over an equal share of the weight given."""
    with KeyedHandle(model).locked() as learner:
        _, _, codes, weights, _ = learner.rows.read()
    totals = np.bincount(codes.astype(int), weights)
    totals = totals[totals > 0]
    return totals * len(totals) / model.rows()["weight"].to_numpy().sum()


def assert_balanced(model):
    assert np.abs(np.log(shares(model))).max() <= np.log(1.2) + 1e-9


@every_classifier
@pytest.mark.parametrize("learn", ["insert", "partial_fit"])
def test_a_first_batch_is_balanced_as_a_fit_is(kind, learn):
    X, y = table(kind)
    getattr(model := make(kind, class_weight="balanced"), learn)(X, y)
    assert_same(model, make(kind, class_weight="balanced").fit(X, y), X)


@every_classifier
def test_every_kind_of_update_keeps_the_balance(kind):
    X, y = table(kind, 400)
    weights = np.random.RandomState(0).choice([0, 0.5, 1, 2], 400)
    handle = KeyedHandle(model := make(kind, class_weight="balanced", window="1000s"))
    model.learn_one(X[0], "low", time=0)
    for row in range(1, 200):
        model.learn_one(X[row], y[row], weight=weights[row], time=row)
        assert_balanced(model)
    rare = np.flatnonzero(y[:200] == "rare")
    for change in (
        lambda: model.insert(X[200:300], ["rare"] * 100, times=range(200, 300)),
        lambda: model.upsert(X[200:250], ["new"] * 50, keys=range(200, 250)),
        lambda: model.delete(range(250, 300)),
        *(lambda key=key: model.delete_one(key) for key in rare[:8]),
        *(lambda key=key: handle.upsert_one(X[key], "mid", key) for key in range(200, 225)),
        lambda: model.expire(1150),
    ):
        change()
        assert_balanced(model)
    assert handle.shows_deleted
    assert model.audit().ok or kind.startswith("Bounded")  # whose promise needs more depth


@every_classifier
def test_an_evaluation_keeps_it_too(kind):
    X, y = table(kind, 300)
    sapwood.evaluate(model := make(kind, class_weight="balanced", window=200), X, y)
    assert_balanced(model)


def test_a_steady_window_is_seldom_fitted_again():
    rng = np.random.RandomState(0)
    X, y = rng.rand(6000, 2), rng.rand(6000) < 0.005
    handle = KeyedHandle(make(TREE, class_weight="balanced", window=1000).fit(X[:1000], y[:1000]))
    stores = set()
    for row in range(1000, 6000):
        handle.model.learn_one(X[row], y[row])
        stores.add(handle.version[0])
    assert 5 < len(stores) <= 2 * y.sum()


def test_fits_are_rationed_and_the_ration_is_saved(tmp_path):
    X, y = table(TREE, 1000)
    model = make(TREE, class_weight="balanced", schedule="amortized").fit(X, y)
    models, stores = [model], set()
    for turn in range(300):
        for each in models:
            each.delete_one(each.learn_one(X[0], "tiny"))
        stores.add(KeyedHandle(model).version[0])
        if turn == 100:
            models.append(reloaded(model, tmp_path, forget=False))
    assert len(stores) <= 1 + 16 + 600 // 100
    assert_same(*models, X)
    model.insert(X[:100], ["tiny"] * 100)  # a tenth of the rows earns the next fit
    assert_balanced(model)


def test_a_burst_of_a_new_class_is_balanced_beyond_the_ration():
    model = make(TREE, class_weight="balanced").fit(np.zeros((5000, 1)), [0] * 5000)
    stores = set()
    for count in range(1, 401):
        model.learn_one([1], 1)
        stores.add(KeyedHandle(model).version[0])
        if count % 20 == 0:
            first, second = model.to_dict()["nodes"][0]["value"].values()
            assert 1 / 1.44 <= first / second <= 1.44
    assert len(stores) < 30


def test_extreme_weights_stay_within_their_limit(tmp_path):
    model = make(TREE, class_weight="balanced")
    model.insert([[0]] * 9, [0] * 8 + [1], [1e300] * 8 + [1e299])
    assert reloaded(model, tmp_path).predict_proba([[0]]).sum() == pytest.approx(1)
