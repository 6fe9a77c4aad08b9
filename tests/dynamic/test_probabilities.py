"""Shrinkage and class weights."""

import random

import numpy as np
import pytest
from sklearn.metrics import log_loss

from sapwood import (
    BoundedErrorTreeClassifier,
    DynamicForestClassifier,
    DynamicForestRegressor,
    DynamicTreeClassifier,
    DynamicTreeRegressor,
)
from tests.dynamic.checks import make, noisy_rows
from tests.oracles.greedy import branch, decision_of, shrunk


def test_each_step_is_scaled_by_the_parents_weight():
    X, y = [[0], [1], [2], [3]], [0, 0, 0, 8]
    # The root's mean is 2 and its weight 4, so a step from it is halved.
    assert DynamicTreeRegressor(shrinkage=4).fit(X, y).predict([[0], [3]]).tolist() == [1, 5]
    model = DynamicTreeClassifier(shrinkage=4).fit(X, y)
    assert model.predict_proba([[0], [3]]).tolist() == [[0.875, 0.125], [0.375, 0.625]]
    assert model.set_params(shrinkage=12).fit(X, y).predict([[3]]) == [0]
    assert model.predict_one([3]) == 0


@pytest.mark.parametrize(
    ("criterion", "classes"), [("gini", 2), ("entropy", 40), ("squared_error", 9)]
)
def test_the_answers_are_the_oracles_on_the_rows_held_now(criterion, classes):
    rng = random.Random(0)
    rows = [
        ({0: rng.random(), 1: rng.random()}, rng.randrange(classes), rng.choice([0.5, 1, 3]))
        for _ in range(150)
    ]
    X, y, weights = zip(*[([*x.values()], y, weight) for x, y, weight in rows], strict=True)
    model = make(criterion, shrinkage=7, epsilon=0.9, max_depth=5).fit(X, y, weights)
    for key in range(20):
        model.delete_one(key)
    nodes = model.to_dict()["nodes"]
    for x, _, _ in rows[:40]:
        node, path = nodes[0], [rows[20:]]
        while test := decision_of(node):
            node = nodes[node["children"][branch(test, x)]]
            path.append([row for row in path[-1] if branch(test, row[0]) == branch(test, x)])
        expected = shrunk(path, criterion, 7)
        if criterion == "squared_error":
            assert model.predict_one([*x.values()]) == pytest.approx(expected)
        else:
            found = model.predict_proba_one([*x.values()])
            assert found == pytest.approx(dict.fromkeys(found, 0) | expected)


@pytest.mark.parametrize(
    "model",
    [
        DynamicTreeClassifier(),
        DynamicTreeRegressor(),
        DynamicForestClassifier(5, random_state=0),
        DynamicForestRegressor(5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_way_to_predict_agrees(model):
    X, y = noisy_rows(300)
    y = y + (X[:, 3] > 0.8)
    model.set_params(shrinkage=30).fit(X, y).delete(range(10))
    frozen = model.freeze(forget=False)
    np.testing.assert_array_equal(frozen.predict(X), model.predict(X))
    assert [model.predict_one(x) for x in X] == model.predict(X).tolist()
    if hasattr(model, "classes_"):
        np.testing.assert_array_equal(frozen.predict_proba(X), model.predict_proba(X))
        np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))
        assert 0 < model.predict_proba(X).min() <= model.predict_proba(X).max() < 1


def test_shrinkage_changes_no_split_and_costs_an_update_nothing():
    X, y = noisy_rows(600)
    plain, shrinking = (DynamicTreeClassifier(shrinkage=s, window=400) for s in (0, 100))
    for x, label in zip(X, y, strict=True):
        plain.learn_one(x, label)
        shrinking.learn_one(x, label)
    assert (plain.to_dict(), plain.work_) == (shrinking.to_dict(), shrinking.work_)
    assert shrinking.audit().ok


def test_shrinkage_mends_the_log_loss_on_adult(real_data):
    X, y = real_data("adult")
    losses = [
        log_loss(y[32_561:], model.fit(X[:32_561], y[:32_561]).predict_proba(X[32_561:]))
        for model in (DynamicTreeClassifier(shrinkage=s) for s in (0, 100, "auto"))
    ]
    assert max(losses[1:]) < 0.32 < 0.45 < losses[0]


@pytest.mark.parametrize("shrinkage", [-1, float("nan"), float("inf"), "much"])
def test_a_bad_shrinkage_is_refused(shrinkage):
    with pytest.raises((TypeError, ValueError), match="shrinkage"):
        DynamicTreeClassifier(shrinkage=shrinkage).fit([[0]], [0])


@pytest.mark.parametrize("kind", [DynamicTreeClassifier, BoundedErrorTreeClassifier])
def test_class_weights_are_sample_weights(kind):
    X, y = noisy_rows(400)
    weighted = kind().fit(X[:300], y[:300], np.where(y[:300], 8.0, 1.0))
    by_class = kind(class_weight={1: 8}).fit(X[:300], y[:300])
    for x, label in zip(X[300:], y[300:], strict=True):
        weighted.learn_one(x, label, weight=8.0 if label else 1.0)
        by_class.learn_one(x, label)
    assert by_class.to_dict() == weighted.to_dict()
    assert by_class.audit().ok


def test_the_audit_says_whether_the_model_equals_a_fresh_fit():
    model = DynamicTreeClassifier().fit(*noisy_rows(200))
    assert model.audit().exact
    model.delete_one(0)
    assert not model.audit().exact
    assert model.refresh().audit().exact
