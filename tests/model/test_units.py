"""The unit of the weights, or of the targets, does not decide a tree or a forest."""

import pickle

import numpy as np
import pytest
from sklearn.base import is_classifier

import sapwood
from tests.model import zoo

RNG = np.random.default_rng(0)
X = RNG.random((1500, 3))
VALUES = X[:, 0] + X[:, 1] + 0.2 * RNG.standard_normal(1500)
LABELS = VALUES > 1.2


def has_trees(model):
    return "shrinkage" in model.get_params()


streams = zoo.every(lambda model: not zoo.forgets(model))


@zoo.every(has_trees)
@pytest.mark.parametrize("weight", [1 / 2000, 1e7])
def test_equal_weights_of_any_size_are_as_none(kind, weight):
    y = LABELS if is_classifier(zoo.make(kind)) else VALUES
    plain = zoo.make(kind).fit(X[:1000], y[:1000])
    model = zoo.make(kind).fit(X[:1000], y[:1000], np.full(1000, weight))
    np.testing.assert_allclose(zoo.answers(model, X), zoo.answers(plain, X), atol=1e-9)


@zoo.every(lambda model: has_trees(model) and not is_classifier(model))
@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e12, 1e100])
def test_targets_of_any_size(kind, unit):
    plain, model = (zoo.make(kind).fit(X[:500], VALUES[:500] * u) for u in (1, unit))
    np.testing.assert_allclose(model.predict(X) / unit, plain.predict(X), atol=1e-9)


@streams
@pytest.mark.parametrize("first", [1e-9, 1, 1e3])
def test_a_stream_follows_its_weights_whatever_the_first_was(kind, first):
    weights = 1e-6 * np.random.default_rng(1).uniform(0.5, 1.5, 1500)
    weights[0] = 1e-6 * first
    model = zoo.make(kind, grace_period=100).fit(X, LABELS, weights)
    assert model.score(X, LABELS) > 0.72 > 1 - LABELS.mean()
    single = zoo.make(kind, grace_period=100)
    for row, (x, y, weight) in enumerate(zip(X, LABELS, weights, strict=True)):
        single.learn_one(x, y, weight=weight)
        single = pickle.loads(pickle.dumps(single)) if row in (0, 700) else single
    assert single.to_dict() == model.to_dict()
    np.testing.assert_array_equal(model.freeze().predict_proba(X), model.predict_proba(X))


def test_a_stream_tree_keeps_the_weights_as_they_were_given():
    model = sapwood.PlasticClassifier().fit([[0]] * 3, ["a", "b", "a"], [1e-3, 500, 1e5])
    assert model.to_dict()["nodes"][0]["value"] == pytest.approx({"a": 1e5 + 1e-3, "b": 500})


@pytest.mark.parametrize("odd", [1e-12, 1e9])
def test_some_odd_weights_do_not_change_what_counts_as_a_row(odd):
    model = sapwood.PlasticClassifier(grace_period=1e300)
    model.fit(X, LABELS, np.where(np.arange(1500) % 100 == 99, odd, 1))
    assert model._core.state()["units"][0] == 1


@streams
def test_a_stream_model_that_was_stored_without_units_keeps_counting_weight(kind):
    state = zoo.make(kind).fit(X[:1], LABELS[:1]).__getstate__()
    core = state["_core"]["core"]
    for holder in core.get("members", [core]):
        del holder["units"]
    stored = zoo.make(kind)
    stored.__setstate__(state)
    stored = pickle.loads(pickle.dumps(stored)).partial_fit(X, LABELS, None, np.full(1500, 1e-6))
    assert "<=" not in stored.export_text()


@pytest.mark.parametrize("n_thresholds", [None, 8])
def test_a_forest_that_counts_rows_passes_its_audit_with_heavy_ones(n_thresholds):
    model = sapwood.DynamicForestRegressor(2, n_thresholds=n_thresholds, random_state=0)
    model.fit(X[:150], VALUES[:150], np.full(150, 1e7))
    for key in range(20):
        model.delete_one(key)
        model.learn_one(X[-key - 1], VALUES[-key - 1], weight=1e7)
    assert model.audit().ok
    nodes = model.refresh().to_dict()["trees"][0]["nodes"]
    assert min(node["weight"] for node in nodes if "children" in node) == 5e7
