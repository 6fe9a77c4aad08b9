"""Default probabilities are never certain, beat a constant, and change no tree's prediction."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import sapwood
from tests.model import zoo

smoothing = zoo.every(lambda model: is_classifier(model) and "shrinkage" in model.get_params())
TREES = [k for k in zoo.kinds(is_classifier) if "n_estimators" not in zoo.make(k).get_params()]


@pytest.fixture(scope="module")
def noisy():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 4))
    return X, np.digitize(X[:, 0] + 0.3 * rng.standard_normal(3000), [0.6, 1.1])


def losses(model, y, X_test, y_test):
    """The model's log loss, and that of the classes' shares in `y`."""
    known = np.isin(y_test, model.classes_)
    places = np.searchsorted(model.classes_, y_test[known])
    proba = model.predict_proba(X_test)[known, places]
    shares = np.unique(y, return_counts=True)[1] / len(y)
    assert proba.min() > 0
    return -np.log(proba).mean(), -np.log(shares[places]).mean()


@pytest.mark.parametrize("rows", [500, 3000])
@pytest.mark.parametrize("name", ["bank_marketing", "electricity", "outdoor"])
@pytest.mark.parametrize("kind", ["fudy-wc", "bounded-error", "forest", "plastic-forest", "efdt"])
def test_they_beat_a_constant_on_real_tables(real_data, kind, name, rows):
    X, y = real_data(name)
    order, y = np.random.default_rng(0).permutation(len(y)), np.asarray(y)
    train, test = order[:rows], order[-1000:]
    model = sapwood.catalog.make(kind, True)
    if "forest" in kind:
        model.set_params(n_estimators=10, random_state=0)
    own, constant = losses(model.fit(X.take(train), y[train]), y[train], X.take(test), y[test])
    assert own < constant


@smoothing
def test_no_answer_is_certain_and_every_way_to_ask_agrees(kind, noisy):
    X, y = noisy
    model = zoo.make(kind).fit(X[:1000], y[:1000])
    proba = model.predict_proba(X)
    assert 0 < proba.min() <= proba.max() < 1
    assert proba.sum(axis=1) == pytest.approx(1)
    np.testing.assert_array_equal(proba.argmax(axis=1), model.predict(X))
    np.testing.assert_array_equal(model.freeze().predict_proba(X), proba)
    np.testing.assert_array_equal(model.predict_proba(np.tile(X, (7, 1)))[-3000:], proba)
    assert list(model.predict_proba_one(X[-1]).values()) == proba[-1].tolist()
    why = model.explain(X[-1])
    assert why.base + sum(why.contributions.values()) == pytest.approx(proba[-1].max())


@pytest.mark.parametrize("kind", TREES)
def test_a_tree_predicts_its_leafs_majority_and_0_gives_the_raw_shares(kind, noisy):
    X, y = noisy
    smooth, raw = (zoo.make(kind, shrinkage=s).fit(X[:1000], y[:1000]) for s in ("auto", 0))
    nodes = raw.to_dict()["nodes"]
    assert smooth.to_dict()["nodes"] == nodes
    for x in X[-100:]:
        node = nodes[0]
        while "children" in node:
            node = nodes[node["children"][int(x[node["feature"]] > node["threshold"])]]
        shares = [node["value"].get(label, 0) / node["weight"] for label in range(3)]
        assert list(raw.predict_proba_one(x).values()) == pytest.approx(shares)
        assert smooth.predict_one(x) == smooth.freeze().predict_one(x) == np.argmax(shares)


def test_a_step_is_trusted_by_its_rows_and_its_clarity():
    model = sapwood.DynamicTreeClassifier().fit([[0]] * 40 + [[1]] * 10, ["a"] * 40 + ["b"] * 10)
    # The split is perfect, so its squared z-score is the 50 rows. The leaf has 10.
    trust = 50**2 / (50**2 + 25**2) * 10 / (10 + 10)
    assert model.predict_proba_one([1])["b"] == pytest.approx(0.2 + 0.8 * trust * (1 - 1 / 110))


def test_a_forest_gives_the_overall_shares_one_vote(noisy):
    X, y = noisy
    settings = {"n_estimators": 9, "max_samples": 1, "random_state": 0}
    smooth = sapwood.DynamicForestClassifier(**settings).fit(X[:300], y[:300])
    raw = sapwood.DynamicForestClassifier(**settings, shrinkage=0).fit(X[:300], y[:300])
    expected = 0.9 * raw.predict_proba(X) + 0.1 * np.bincount(y[:300]) / 300
    np.testing.assert_allclose(smooth.predict_proba(X), expected)


@pytest.mark.parametrize("kind", ["fudy-wc", "plastic"])
def test_many_classes(kind):
    y = np.arange(2000) * 7 % 100
    model = zoo.make(kind).fit(y[:, None], y)
    proba = model.predict_proba(y[:100, None])
    assert proba.min() > 0
    np.testing.assert_array_equal(model.freeze().predict_proba(y[:100, None]), proba)


@pytest.mark.parametrize(
    "model",
    [
        sapwood.BoundedErrorTreeClassifier(shrinkage=5),
        sapwood.PlasticForestClassifier(shrinkage=5),
        sapwood.DynamicTreeRegressor(shrinkage="auto"),
    ],
    ids=repr,
)
def test_a_shrinkage_that_the_model_cannot_apply_is_refused(model):
    with pytest.raises(ValueError, match="shrinkage"):
        model.fit([[0]], [0])
