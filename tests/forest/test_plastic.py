import copy
import pickle

import numpy as np
import pytest
from sapwood.kernels.memory import fail_allocations
from scipy import stats
from sklearn.base import clone

import sapwood
from sapwood import PlasticForestClassifier


def drifting(rows=4000, flips=2000):
    """The label is `x0 > 0.5`, and its opposite from row `flips` on."""
    X = np.random.default_rng(0).random((rows, 4))
    return X, ((X[:, 0] > 0.5) ^ (np.arange(rows) >= flips)).astype(int)


def learned(model):
    return pickle.dumps(model._learned()["core"])


def test_each_tree_learns_a_row_a_poisson_number_of_times():
    model = PlasticForestClassifier(2000, poisson_rate=3, random_state=0)
    model.learn_one([1.0], "a", weight=0.5)
    counts = np.array([2 * tree["nodes"][0]["weight"] for tree in model.to_dict()["trees"]])
    seen = np.bincount(np.minimum(counts, 8).astype(int))
    chances = [*stats.poisson.pmf(range(8), 3), stats.poisson.sf(7, 3)]
    assert stats.chisquare(seen, 2000 * np.array(chances)).pvalue > 0.001


@pytest.mark.parametrize(
    ("max_features", "share"), [(1, 0.25), ("sqrt", 0.5), ("sqrt+1", 0.75), (None, 1)]
)
def test_a_node_watches_a_random_subset(max_features, share):
    X, y = drifting(100)
    model = PlasticForestClassifier(200, max_features=max_features, random_state=0).fit(X, y)
    roots = [tree["nodes"][0].get("feature") for tree in model.to_dict()["trees"]]
    assert roots.count(0) / 200 == pytest.approx(share, abs=0.1)


def test_background_trees_take_over_after_a_drift():
    X, y = drifting()
    model = PlasticForestClassifier(max_features=None, random_state=0).fit(X[:2000], y[:2000])
    assert model.events_["swaps"] == 0
    model.partial_fit(X[2000:2200], y[2000:2200])
    assert model.events_["swaps"] == 10
    assert model.score(X[3000:], y[3000:]) > 0.9
    assert all(tree["nodes"][0]["weight"] < 6 * 250 for tree in model.to_dict()["trees"])


def test_a_background_tree_learns_from_the_warning_on():
    X, y = drifting()
    model = PlasticForestClassifier(
        1, max_features=None, drift_confidence=1e-60, reevaluation_period=200, random_state=0
    )
    model.fit(X[:2000], y[:2000])
    for row in range(2000, 2500):
        if not model.events_["warnings"]:
            warned = row + 1
        if not model.events_["swaps"]:
            model.learn_one(X[row], y[row])
            swapped = row + 1
    assert 2000 < warned < swapped < 2500
    root = model.to_dict()["trees"][0]["nodes"][0]
    assert root["weight"] == pytest.approx(6 * (swapped - warned), rel=0.25)


def test_a_trees_vote_is_its_recent_accuracy_squared():
    X, y = drifting(300, flips=290)
    model, accuracies = PlasticForestClassifier(3, shrinkage=0, random_state=0), np.zeros(3)
    for x, label in zip(X, y, strict=True):
        if model.predict_one(x) is not None:
            answers = [(tree, tree.answer(tree.path(x)[-1])) for tree in model._core.trees()]
            right = [t.weight > 0 and t.classes[np.argmax(a)] == label for t, a in answers]
            accuracies += 0.1 * (right - accuracies)
        model.learn_one(x, label)
    assert [tree.weight for tree in model._core.trees()] == pytest.approx(accuracies**2, abs=1e-8)


@pytest.mark.parametrize("leaves", ["majority", "adaptive"])
def test_batches_rows_and_threads_give_one_forest(leaves):
    X, y = drifting(3000)
    rows = [dict(zip("abcd", x, strict=True)) for x in X]
    for row in rows[1500:]:
        row.update(e="late" if row["b"] > 0.5 else "later", f=row["a"])
    model = PlasticForestClassifier(
        4, leaf_prediction=leaves, unknown_features="add", random_state=5
    )
    whole, threaded = clone(model).fit(rows, y), clone(model).set_params(n_jobs=3).fit(rows, y)
    for row, label in zip(rows, y, strict=True):
        model.learn_one(row, label)
    assert learned(model) == learned(whole) == learned(threaded)
    proba = threaded.predict_proba(rows)
    assert np.array_equal(proba, model.predict_proba(rows))
    assert proba[-1].tolist() == list(model.predict_proba_one(rows[-1]).values())
    assert np.array_equal(threaded.predict(rows), proba.argmax(axis=1))


def test_many_classes():
    y = np.arange(900) % 300
    model = PlasticForestClassifier(2, leaf_prediction="naive-bayes", random_state=0)
    proba = model.fit(y[:, None], y).predict_proba(y[:5, None])
    assert proba.sum(axis=1) == pytest.approx(1)
    assert model.predict_one([3]) == proba[3].argmax()


def test_a_saved_forest_continues_exactly(tmp_path):
    X, y = drifting()
    model = PlasticForestClassifier(drift_confidence=1e-60, random_state=2).fit(X[:2060], y[:2060])
    assert any(member["warned"] for member in model._learned()["core"]["members"])
    model.save(tmp_path / "model")
    models = [model, pickle.loads(pickle.dumps(model)), sapwood.load(tmp_path / "model")]
    assert len({learned(each.partial_fit(X[2060:], y[2060:])) for each in models}) == 1
    assert model.events_["swaps"] > 0


@pytest.mark.parametrize(
    "damage",
    [
        {"accuracy": 1.5},
        {"accuracy": float("nan")},
        {"random": -1},
        {"swaps": "3"},
        {"warned": 2},
        {"drift": [99]},
        {"warning": None},
        {"tree": {"numbers": np.ones(3)}},
        {"background": 7},
    ],
    ids=str,
)
def test_a_damaged_state_is_refused(damage):
    state = PlasticForestClassifier(2, random_state=0).fit(*drifting(200))._learned()
    members = state["core"]["members"]
    for broken in ([members[0], {**members[1], **damage}], members[:1], [members[0], {}]):
        with pytest.raises(ValueError, match=r"damaged|must be|match|wrong"):
            PlasticForestClassifier()._relearn({**state, "core": {"members": broken}})


def test_running_out_of_memory_leaves_a_valid_forest():
    X, y = drifting(1500, flips=700)
    for allowed in (0, 1, 5, 20, 80):
        model = PlasticForestClassifier(3, random_state=0).fit(X[:10], y[:10])
        fail_allocations(allowed)
        try:
            with pytest.raises(MemoryError):
                model.partial_fit(X, y)
        finally:
            fail_allocations(None)
        assert copy.deepcopy(model).partial_fit(X, y).score(X[700:], y[700:]) > 0.9


def test_accuracy_on_electricity(real_data):
    X, y = real_data("electricity", limit=10_000)
    model = PlasticForestClassifier(random_state=0)
    core = model._new_core()
    batch = model._read(core, X, y)
    answers, _, _ = core.test_then_train(batch, 0, 0, False)
    assert np.mean(answers == batch.targets) > 0.885
