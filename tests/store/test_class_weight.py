"""`class_weight` gives exactly the model that the same sample weights give."""

import pickle

import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

import sapwood
from tests.store.models import assert_same, every_classifier, make, reloaded, table

FACTORS = {"rare": 7.3, "low": 0.1}


def factors(y, by_label=FACTORS):
    return np.array([by_label.get(label, 1.0) for label in y])


@every_classifier
@pytest.mark.parametrize("by_label", [FACTORS, {"mid": 0}])
def test_a_dict_equals_sample_weights_through_every_update(kind, by_label):
    X, y = table(kind, 300)
    given = np.random.RandomState(0).choice([0, 0.3, 1, 2], 300)
    models = make(kind, class_weight=by_label), make(kind)
    for model, weights in zip(models, (given, given * factors(y, by_label)), strict=True):
        model.fit(X[:200], y[:200], weights[:200])
        for row in range(200, 260):
            model.learn_one(X[row], y[row], weight=weights[row])
            model.delete_one(row - 200)
        model.upsert(X[260:263], y[260:263], weights[260:263], keys=[100, 101, "new"])
    assert_same(*models, X)
    assert_same(*(model.refresh() for model in models), X)
    assert models[0].rows(range(60, 100))["weight"].to_pylist() == given[60:100].tolist()


@every_classifier
def test_a_label_that_comes_late_and_a_saved_model_get_their_weights(kind, tmp_path):
    X, y = table(kind)
    model = make(kind, class_weight={"low": 2, "mid": 1, "rare": 5})
    model.fit([x for x, label in zip(X, y, strict=True) if label != "rare"], y[y != "rare"])
    for copy in (reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)), model):
        copy.learn_one(X[0], "rare", weight=3)
        sapwood.evaluate(copy, X[1:5], ["rare"] * 4)
        rows = copy.rows()
        assert rows["weight"].to_pylist()[-6:] == [1, 3, 1, 1, 1, 1]
        weights = rows["weight"].to_numpy() * factors(
            rows["target"].to_pylist(), model.class_weight
        )
        same = make(kind).fit(rows.select(list(X[0])), rows["target"], weights)
        assert_same(copy.refresh(), same, X)


@every_classifier
def test_balanced_is_scikit_learns(kind):
    X, y = table(kind)
    same = make(kind).fit(X, y, compute_sample_weight("balanced", y))
    assert_same(make(kind, class_weight="balanced").fit(X, y), same, X)


@every_classifier
def test_balanced_counts_weights_and_not_their_order(kind):
    X, y = table(kind)
    weights = np.random.RandomState(0).rand(200)
    model = make(kind, class_weight="balanced").fit(X, y, weights)
    backwards = make(kind, class_weight="balanced")
    assert_same(backwards.fit(X[::-1], y[::-1], weights[::-1], keys=range(199, -1, -1)), model, X)
    if kind == "DynamicTreeClassifier":
        totals = model.to_dict()["nodes"][0]["value"]
        assert list(totals.values()) == pytest.approx([weights.sum() / 3] * 3)


@every_classifier
def test_balanced_weights_hold_while_they_are_near_and_are_saved(kind, tmp_path):
    X, y = table(kind, 200)
    X, y = X + X[:60], np.append(y, y[:60])
    classes = np.unique(y)
    at_fit = compute_class_weight("balanced", classes=classes, y=y[:200])
    fixed = make(kind, class_weight=dict(zip(classes, at_fit, strict=True)))
    models = []
    for model in (make(kind, class_weight="balanced"), fixed):
        model.fit(X[:200], y[:200]).delete(range(5))
        models.append(reloaded(model, tmp_path, forget=False))
        models[-1].insert(X[200:], y[200:])
    assert_same(*models, X)
    model, work = models[0], models[0].work_
    model.delete([259])
    fresh = make(kind, class_weight="balanced").fit(X[5:259], y[5:259], keys=range(5, 259))
    assert_same(model.set_params(max_depth=1).refresh(), fresh, X)
    assert set(model.rows()["weight"].to_pylist()) == {1}
    assert model.work_ > work
    assert model.learn_one(X[0], y[0]) == 260


@every_classifier
@pytest.mark.parametrize("window", [50, "49s"])
def test_balanced_is_of_the_rows_that_the_window_keeps(kind, window):
    X, y = table(kind)
    model = make(kind, class_weight="balanced", window=window).fit(X, y, times=range(200))
    weights = compute_sample_weight("balanced", y[150:])
    assert_same(model, make(kind).fit(X[150:], y[150:], weights, keys=range(150, 200)), X)


def test_a_balanced_refresh_keeps_the_clock():
    model = sapwood.DynamicTreeClassifier(class_weight="balanced", window="10s")
    model.insert([[1], [2], [3]], ["a", "a", "b"], times=[5, 6, 7])
    model.expire(12)
    assert model.refresh().to_dict()["nodes"][0]["value"] == {"a": 1.5, "b": 1.5}
    with pytest.warns(UserWarning, match="too old"):
        model.learn_one([0], "a", time=1)


def test_compacting_keeps_both_weights():
    X, y = table("DynamicTreeClassifier", 3000)
    model = sapwood.DynamicTreeClassifier(class_weight=FACTORS).fit(X, y, np.full(3000, 3))
    model.delete(range(100, 3000))
    assert set(model.refresh().rows()["weight"].to_pylist()) == {3}
    assert_same(
        model, sapwood.DynamicTreeClassifier().fit(X[:100], y[:100], 3 * factors(y[:100])), X
    )


def test_an_identical_upsert_is_judged_by_the_given_weight():
    model = sapwood.DynamicTreeClassifier(class_weight={"a": 0, "b": 2}).fit([[1], [2]], ["a", "b"])
    work = model.work_
    model.upsert([[1], [2]], ["a", "b"], keys=[0, 1])
    assert model.work_ == work
    model.upsert([[1]], ["a"], [5], keys=[0])
    assert model.rows(0)["weight"].to_pylist() == [5]


def test_weights_follow_labels_whose_codes_are_reused():
    by_label = {label: 1 + label % 7 for label in range(600)}
    model = sapwood.DynamicTreeClassifier(class_weight=by_label, window=1)
    for label in range(600):
        model.learn_one([0], label)
        assert model.to_dict()["nodes"][0]["value"] == {label: by_label[label]}


@every_classifier
@pytest.mark.parametrize(
    "wrong", ["balance", [1, 2], {"low": -1}, {"low": np.nan}, {None: 1}, {"low": "2"}]
)
def test_a_wrong_parameter_is_named(kind, wrong):
    with pytest.raises(ValueError, match="class_weight"):
        make(kind, class_weight=wrong).fit(*table(kind, 20))


@every_classifier
@pytest.mark.parametrize(("named", "label"), [("1", 1), (1, "1"), ("yes", "Yes "), ("True", True)])
def test_a_label_named_in_another_form_is_refused(kind, named, label):
    for learn in (
        lambda model: model.fit([[0]], [label]),
        lambda model: model.insert([[0]], [label]),
        lambda model: model.upsert([[0]], [label], keys=[1]),
        lambda model: model.partial_fit([[0]], [label]),
        lambda model: model.learn_one([0], label),
        lambda model: sapwood.evaluate(model, [[0]], [label]),
    ):
        with pytest.raises(ValueError, match=f"class_weight names the label {named!r}"):
            learn(model := make(kind, class_weight={named: 10}))
        assert not hasattr(model, "classes_")
    model = make(kind).fit([[0]], [label])
    with pytest.raises(ValueError, match="class_weight names"):
        model.set_params(class_weight={named: 10}).refit()


def test_a_fit_refuses_weights_that_miss_or_cancel_its_labels():
    with pytest.raises(ValueError, match="names the label 'frad', which no row has"):
        sapwood.DynamicTreeClassifier(class_weight={"frad": 9}).fit([[0], [1]], ["ok", "fraud"])
    with pytest.raises(ValueError, match="every row zero"):
        sapwood.DynamicTreeClassifier(class_weight={0: 0}).fit([[0]], [0])
    model = sapwood.DynamicTreeClassifier(class_weight={1: 9}).fit([[0], [1]], [0, 1])
    model.delete([1])
    assert model.refit().classes_.tolist() == [0]


def test_limits_apply_to_the_product():
    model = sapwood.DynamicTreeClassifier(class_weight={0: 1, 1: 1e200}).fit([[0]], [0])
    with pytest.raises(ValueError, match="weight: times its class's weight"):
        model.learn_one([1], 1, weight=1e200)
    with pytest.raises(ValueError, match="row 1: times its class's weight"):
        model.insert([[1], [1]], [0, 1], [1e200, 1e200])
    assert (model.n_rows_, model.classes_.tolist()) == (1, [0])
    model = sapwood.DynamicTreeClassifier(class_weight={0: 1, 1: 10}, max_rows=10).fit([[0]], [0])
    for call in (lambda: model.learn_one([1], 1), lambda: model.insert([[1]], [1])):
        with pytest.raises(ValueError, match="would hold 11 rows"):
            call()
    with pytest.raises(ValueError, match="max_rows needs weights of at least 1"):
        model.set_params(class_weight="balanced").refit()
