import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.utils.estimator_checks import check_estimator

import sapwood
from sapwood.streams import read
from tests.incremental.samples import (
    KINDS,
    depth_of,
    make,
    numbers_of,
    restless,
    shifting,
    train,
)

each_kind = pytest.mark.parametrize("kind", KINDS)
ROW_ORDER = {
    "check_sample_weight_equivalence_on_dense_data": "it shuffles the rows, and a stream learner's "
    "result depends on their order"
}


@each_kind
def test_scikit_learns_checks_pass_at_the_defaults(kind):
    results = check_estimator(make(kind), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_scikit_learns_checks_pass_on_a_tree_that_splits():
    model = restless("plastic", grace_period=3, leaf_prediction="adaptive")
    results = check_estimator(model, on_skip=None, expected_failed_checks=ROW_ORDER)
    assert {r["check_name"] for r in results if r["status"] == "xfail"} == set(ROW_ORDER)


@each_kind
@pytest.mark.parametrize("cap", [None, 0.02])
def test_a_batch_is_its_rows_one_at_a_time(kind, cap):
    rows = list(shifting(3, weighted=True))
    for x, _, _ in rows[:300]:
        x[0] = x[4] = None
    X, y, weights = map(list, zip(*rows, strict=True))
    settings = {"leaf_prediction": "adaptive", "max_memory_mb": cap}
    single = train(restless(kind, **settings), rows)
    assert numbers_of(restless(kind, **settings).fit(X, y, weights)) == numbers_of(single)
    assert single.predict(X).tolist() == [single.predict_one(x) for x in X]
    assert single.predict_proba(X).tolist() == [[*single.predict_proba_one(x).values()] for x in X]


@each_kind
def test_codes_do_not_matter(kind):
    rows = list(shifting(4))
    # Rows without weight do nothing but number the labels and categories.
    other = train(restless(kind), [(x, y, 0) for x, y, _ in reversed(rows)])
    model = train(restless(kind), rows)
    assert model._core.schema.state() != other._core.schema.state()
    assert train(other, rows).to_dict() == model.to_dict()


def test_the_hash_seed_and_the_order_of_keys_do_not_matter():
    script = """if True:
        import sapwood
        model = sapwood.PlasticClassifier(max_multiway=2)
        for i in range(900):
            model.learn_one({name: "zyx"[i % 3] for name in {"b", "a", "c"}}, "rqp"[i % 3])
        print(model.export_text())"""
    env = os.environ
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", script], env=env | {"PYTHONHASHSEED": s}, stdout=subprocess.PIPE
        )
        for s in "12"
    ]
    first, second = (run.communicate()[0] for run in runs)
    assert first == second
    assert first.startswith(b"a == 'y' -> 'q'")


@each_kind
def test_ties_go_to_the_lowest_label(kind):
    model = train(make(kind), [([0], label, 1) for label in "cbd"])
    assert model.predict_one([0]) == "b"


@each_kind
def test_a_column_with_no_values_yet(kind):
    trees = []
    for blank in ({"a": np.nan}, {"a": None}, {"a": pd.NA}, {}):
        model = make(kind, unknown_features="add")
        train(model, [(blank | {"b": i % 2, "c": "x"}, i % 2, 1) for i in range(500)])
        trees.append(model.to_dict())
        for values in ([1.5, 7.0], ["u", "v"]):
            later = pickle.loads(pickle.dumps(model))
            train(later, [({"a": values[i % 2], "b": 0}, 2 + i % 2, 1) for i in range(4000)])
            assert [later.predict_one({"a": a, "b": 0}) for a in values] == [2, 3]
    assert trees[0]["nodes"][0]["feature"] == "b"
    assert all(tree == trees[0] for tree in trees)


@each_kind
@pytest.mark.parametrize("values", [[0.0, 1.0], ["x", "y"]])
def test_a_row_without_the_tested_column_stops_there(kind, values):
    model = train(make(kind), [({"a": values[i % 2], "b": 1}, i % 2, 1) for i in range(300)])
    before = model.to_dict()["nodes"]
    model.learn_one({"b": 1}, 1, weight=20)
    after = model.to_dict()["nodes"]
    assert (after[0]["value"], after[0]["missing"]) == ({0: 150, 1: 170}, None)
    assert after[1:] == before[1:]
    assert model.predict_proba_one({"b": 1}) == {0: 150 / 320, 1: 170 / 320}
    assert model.explain({"b": 1}).base == 170 / 320


@each_kind
def test_reading_changes_nothing(kind):
    model = make(kind, leaf_prediction="adaptive")
    train(model, [({"c": "xy"[i % 2]}, i % 2, 1) for i in range(300)])
    before = pickle.dumps(model)
    assert model.predict_proba_one({"c": "z"}) == {0: 0.5, 1: 0.5}
    model.predict([{"c": "z"}, {"c": "x"}])
    assert pickle.dumps(model) == before
    model.learn_one({"c": "z"}, 2)
    assert model.predict_one({"c": "z"}) == 2


def test_a_very_deep_tree(tmp_path):
    model = make("ht", max_depth=None, grace_period=2, tie_threshold=100)
    X, y = np.arange(4000.0)[:, None], np.arange(4000) % 2
    model.fit(X, y).save(tmp_path / "deep")
    assert depth_of(model) > 1500
    for copy in (sapwood.load(tmp_path / "deep"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict(X) == model.predict(X)).all()
        assert copy.export_text() == model.export_text()


@each_kind
def test_one_class_never_splits(kind):
    X = np.random.default_rng(0).random((5000, 3))
    assert make(kind).fit(X, np.zeros(5000, int)).to_dict() == {
        "nodes": [{"weight": 5000, "value": {0: 5000}}]
    }


@each_kind
def test_a_tree_of_one_row(kind):
    model = make(kind)
    for weight in (0, 1):
        assert (model.predict_one([1]), model.predict_proba_one([1])) == (None, {})
        model.learn_one([1], "a", weight=weight)
    assert (model.predict_one([2]), model.predict_proba_one([2])) == ("a", {"a": 1})
    assert model.explain([2]).base == 1
    assert model.export_text().startswith("->")
    assert model.plot(Figure().subplots()).texts
    assert train(model, [([i % 2], "ab"[i % 2], 1) for i in range(300)]).predict_one([1]) == "b"


@each_kind
def test_constant_columns_and_a_lone_useless_one_do_not_split(kind):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    for X in (np.ones((1000, 2)), np.c_[np.ones(1000), rng.random(1000)]):
        assert make(kind).fit(X, y).events_["splits"] == 0


@each_kind
def test_probabilities_follow_the_classes(kind):
    assert make(kind).fit([[0]] * 4, [7, 0, 2, 7]).predict_proba([[0]]).tolist() == [
        [0.25, 0.25, 0.5]
    ]
    model = make(kind)
    widths = [
        model.partial_fit([[0]] * len(y), list(y)).predict_proba([[0]]).shape[1]
        for y in ("abc", "b", "d")
    ]
    assert widths == [3, 3, 4]


@each_kind
def test_categories_are_not_indexes(kind):
    model = make(kind, categorical_features=[0])
    train(model, [([[900, -7, 0][i % 3]], i % 3, 1) for i in range(300)] + [([41], 3, 1)] * 5)
    root, *leaves = model.to_dict()["nodes"]
    assert root["categories"] == [-7, 0, 41, 900]
    assert [leaf["value"] for leaf in leaves] == [{1: 101}, {2: 100}, {3: 5}, {0: 100}]


@each_kind
def test_a_categoricals_levels_may_shift(kind, tmp_path):
    first, second = list("xy" * 150), list("zyx" * 100)
    make(kind).fit(pd.DataFrame({"c": pd.Categorical(first)}), first).save(tmp_path / "model")
    model = sapwood.load(tmp_path / "model")
    model.partial_fit(pd.DataFrame({"c": pd.Categorical(second, list("yxz"))}), second)
    assert model.to_dict() == make(kind).fit({"c": first + second}, first + second).to_dict()


@each_kind
def test_weights_count(kind):
    model = train(make(kind, shrinkage=0), [([0], "a", 1)] * 50 + [([1], "b", 0)])
    assert model.predict_proba_one([1]) == {"a": 1, "b": 0}
    model.learn_one([1], "b", weight=100)
    assert model.predict_proba_one([0]) == {"a": 1 / 3, "b": 2 / 3}
    model.learn_one([1], "b", weight=50)  # the grace period is a weight too
    assert model.predict_proba_one([0]) == {"a": 1, "b": 0}


@each_kind
@pytest.mark.parametrize("leaves", ["majority", "naive-bayes"])
@pytest.mark.parametrize(("scale", "weight"), [(1.7e308, 1), (1e-310, 1), (1, 1e300), (1, 1e-300)])
def test_extreme_numbers(kind, leaves, scale, weight):
    y = np.random.default_rng(0).integers(2, size=400)
    X = (2 * y[:, None] - 1) * scale * np.random.default_rng(1).uniform(0.5, 1, (400, 2))
    model = restless(kind, leaf_prediction=leaves, grace_period=20, tie_threshold=1e200)
    model = pickle.loads(pickle.dumps(model.fit(X, y, np.full(400, weight))))
    assert model.score(X, y) == 1
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)


def test_a_misspelt_column_is_named():
    model = train(make("plastic"), [({"tenure": 1, "plan": "a"}, 0, 1)])
    with pytest.raises(ValueError, match=r"'tenur'.*'tenure'"):
        model.predict_one({"tenur": 3})


@each_kind
def test_a_useless_column_of_many_values_costs_little(kind):
    table = read("sea", limit=36_000).read_all()
    noise = np.random.default_rng(0).integers(300, size=36_000).astype(str)
    plain, noisy = (
        sapwood.evaluate(make(kind), rows, every=36_000, probabilities=False)
        for rows in (table, table.add_column(0, "noise", [noise]))
    )
    assert noisy.scores["accuracy"] > plain.scores["accuracy"] - 0.02
    assert noisy.nodes < 300


@pytest.mark.parametrize(
    ("limit", "key"), [(None, "categories"), (5, "categories"), (4, "category")]
)
def test_max_multiway(limit, key):
    model = train(
        make("efdt", max_multiway=limit), [(["edcba"[i % 5]], i % 5, 1) for i in range(200)]
    )
    assert model.to_dict()["nodes"][0][key] == (list("abcde") if key == "categories" else "a")


def test_binary_only_holds_for_two_values_too():
    model = train(make("efdt", max_multiway=2), [(["ba"[i % 2]], i % 2, 1) for i in range(200)])
    assert model.to_dict()["nodes"][0]["category"] == "a"


CHANGES = {
    "class_weight": {"b": 5},
    "grace_period": 40,
    "reevaluation_period": 70,
    "split_confidence": 1e-6,
    "tie_threshold": 0.9,
    "revision_tie_threshold": 0.9,
    "revision_margin": 0.0,
    "drift_confidence": 1e-9,
    "swap_confidence": 1e-9,
    "min_window": 700,
    "max_depth": 1,
    "max_branch_length": 2,
    "max_multiway": 2,
    "leaf_prediction": "naive-bayes",
    "shrinkage": 0,
    "max_memory_mb": 0.005,
}


@each_kind
def test_each_parameter_matters_and_is_checked(kind):
    X, y, _ = map(list, zip(*shifting(1, rows=3000), strict=True))

    def outcome(**change):
        return sapwood.evaluate(restless(kind, **change), X, y, window=3000).scores["log_loss"]

    usual = outcome()
    for name in make(kind).get_params().keys() - {"categorical_features", "unknown_features"}:
        assert outcome(**{name: CHANGES[name]}) != usual, name
        for bad in (-1, "much", float("nan"), True):
            with pytest.raises(ValueError, match=name):
                make(kind, **{name: bad}).learn_one([0], 0)


def test_exports_know_of_naive_bayes_leaves():
    model = train(restless("ht", leaf_prediction="naive-bayes"), shifting(0))
    with pytest.raises(ValueError, match=r"(?i)bayes"):
        model.to_shap()


@each_kind
def test_the_snapshot_answers_as_the_model_does(kind):
    model = train(restless(kind), shifting(2))
    X, tree = [x for x, _, _ in shifting(5, rows=200, missing=0.1)], model._core.trees()[0]
    answers = [tree.answer(tree.path(row)[-1]) for row in model.encode(X)]
    assert answers == model.predict_proba(X).tolist()
    assert model._core.count_nodes() == len(tree.nodes)


def test_the_papers_ranking_on_rialto(real_data):
    X, y = real_data("rialto")
    scores = {
        kind: sapwood.evaluate(make(kind), X, y, every=len(y), probabilities=False).scores[
            "accuracy"
        ]
        for kind in KINDS
    }
    published = {"ht": 0.242, "efdt": 0.378, "efhat": 0.423, "plastic": 0.492, "plastic-a": 0.474}
    assert all(scores[kind] > published[kind] - 0.02 for kind in KINDS)
    assert scores["plastic"] > scores["efdt"] + 0.08
