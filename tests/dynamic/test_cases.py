"""Inputs that other tree libraries got wrong."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from sapwood import DynamicTreeClassifier, DynamicTreeRegressor


@pytest.fixture(params=["worst-case", "amortized"])
def schedule(request):
    return request.param


@pytest.mark.parametrize("empty", [{"a": np.nan}, {"a": None}, {"a": pd.NA}, {}])
@pytest.mark.parametrize(("value", "test"), [(2.5, "threshold"), ("text", "category")])
def test_a_column_with_no_values_yet(empty, value, test):
    model = DynamicTreeClassifier(unknown_features="add")
    for i in range(500):
        model.learn_one({**empty, "b": i % 2, "c": "x"}, i % 2)
    root, *leaves = model.to_dict()["nodes"]
    assert (root["feature"], root["threshold"], len(leaves)) == ("b", 0.5, 2)
    model.insert([{"a": value * (1 + i % 2), "b": 0} for i in range(4000)], [2, 3] * 2000)
    assert model.to_dict()["nodes"][0].keys() >= {test}
    assert model.predict_one({"a": value, "b": 0}) == 2


def test_a_row_that_lacks_the_split_column(schedule):
    X = [{"a": i, "b": 0} for i in range(100)]
    model = DynamicTreeClassifier(schedule=schedule, shrinkage=0).fit(
        X, [i < 30 for i in range(100)]
    )
    before = model.to_dict()
    model.learn_one({"b": 1}, True)
    assert [node["weight"] for node in model.to_dict()["nodes"]] == [101, 30, 71]
    assert model.predict_proba_one({"b": 1})[True] == 1 / 71
    model.delete_rows([{"b": 1}], [True])
    assert model.to_dict() == before


def test_reading_changes_nothing():
    model = DynamicTreeClassifier(epsilon=0).fit([{"c": "x"}, {"c": "y"}], [0, 1])
    before = pickle.dumps(model)
    model.predict_one({"c": "z"})
    model.predict_proba([{"c": "z"}])
    model.explain({"c": "z"})
    model.audit()
    assert pickle.dumps(model) == before
    model.learn_one({"c": "z"}, 2)
    assert model.predict_one({"c": "z"}) == 2


def test_a_very_deep_tree(schedule):
    X, y = np.arange(2000)[:, None], np.arange(2000) % 2
    model = DynamicTreeClassifier(max_depth=None, schedule=schedule).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    assert model.score(X, y) == 1
    assert "[depth 1999]" in model.export_text()
    model.delete_one(1000)
    assert model.audit().ok


def test_useless_splits_go_away(schedule):
    X = np.random.default_rng(0).random((5000, 3))
    model = DynamicTreeClassifier(schedule=schedule).fit(X, np.zeros(5000, int))
    leaf = {"nodes": [{"weight": 5000, "value": {0: 5000}}]}
    assert model.to_dict() == leaf
    model.delete(model.insert(X[:50] + 2, np.ones(50, int)))
    assert model.to_dict() == leaf


@pytest.mark.parametrize("kind", [DynamicTreeClassifier, DynamicTreeRegressor])
def test_one_row_one_class_and_no_rows(kind, schedule):
    model = kind(schedule=schedule).fit([[1]], [4])
    assert (model.predict_one([9]), model.feature_importances_.tolist()) == (4, [0])
    model.delete_one(0)
    assert model.to_dict()["nodes"][0]["weight"] == 0
    assert model.audit().ok
    assert model.export_text().startswith("->")
    model.insert([[1], [2]], [5, 6])
    assert model.predict([[1], [2]]).tolist() == [5, 6]


def test_probabilities_follow_the_classes():
    model = DynamicTreeClassifier(shrinkage=0).fit([[0], [1], [2]], [7, 0, 2])
    assert model.predict_proba([[0]]).tolist() == [[0, 0, 1]]
    model, widths = DynamicTreeClassifier(shrinkage=0), []
    for labels in ("cab", "b", "d"):
        model.partial_fit([[ord(label)] for label in labels], list(labels))
        widths.append(model.predict_proba([[ord("c")]]).shape[1])
    assert widths == [3, 3, 4]
    assert model.partial_fit([[0]], ["a"], classes=["A"]).predict_proba([[ord("c")]]).tolist() == [
        [0, 0, 0, 1, 0]
    ]


def test_categories_are_not_indexes(schedule):
    values = [-7, 0, 900] * 40
    model = DynamicTreeClassifier(categorical_features=[0], schedule=schedule)
    model.fit([[value] for value in values], values).learn_one([41], 41)
    assert sum(node["weight"] for node in model.to_dict()["nodes"] if "children" not in node) == 121
    assert model.delete_rows([[value] for value in [41, *values]], [41, *values]) == 121


def test_category_codes_may_shift():
    def grown(first, second):
        model = DynamicTreeClassifier(epsilon=0).fit(pd.DataFrame({"c": first}), [0, 1])
        model = pickle.loads(pickle.dumps(model))
        return model.partial_fit(pd.DataFrame({"c": second}), [2, 0, 1]).to_dict()

    first, second = ["x", "y"], ["z", "x", "y"]
    coded = grown(pd.Categorical(first, ["x", "y"]), pd.Categorical(second, ["y", "x", "z"]))
    assert coded == grown(first, second)


def test_an_empty_leaf_and_a_row_of_no_weight(schedule):
    model = DynamicTreeClassifier(schedule=schedule, shrinkage=0).fit(
        [[0]] * 60 + [[1]] * 40 + [[2]], [0] * 60 + [1] * 40 + [2]
    )
    model.delete_one(100)
    model.learn_one([2], 2, weight=0)
    assert model.predict_proba_one([2]) == {0: 0, 1: 1, 2: 0}
    assert model.n_rows_ == 101


def test_a_deleted_outlier_leaves_no_residue(schedule):
    y = np.random.default_rng(0).random(200)
    model = DynamicTreeRegressor(schedule=schedule).fit(np.zeros((200, 1)), y)
    before = model.to_dict()
    for target, weight in [(1e300, 1), (-1e17, 1e40), (3, 1e-300)]:
        model.delete_one(model.learn_one([0], target, weight=weight))
    assert model.to_dict() == before


def test_nothing_depends_on_pythons_hashes():
    code = """
from sapwood import DynamicTreeClassifier
model = DynamicTreeClassifier()
for i in range(600):
    model.learn_one({name: "pqr"[i % 3] for name in {"a", "b", "c"}}, "xyz"[i % 3], key=f"k{i}")
print(model.to_dict(), model.work_)
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1
    assert b"'feature': 'a', 'children': [1, 2], 'missing': 1, 'category': 'p'" in outputs.pop()


def test_gini_and_entropy_choose_their_own_roots():
    # Column 0 leaves (10, 3) and (3, 10) of the two classes; column 1 leaves (13, 8) and (0, 5).
    X = [[0, 0]] * 10 + [[1, 0]] * 3 + [[0, 0]] * 3 + [[1, 0]] * 5 + [[1, 1]] * 5
    y = [0] * 13 + [1] * 13
    roots = [
        DynamicTreeClassifier(criterion=name).fit(X, y).to_dict()["nodes"][0]
        for name in ("gini", "entropy")
    ]
    assert [root["feature"] for root in roots] == [0, 1]


def test_weights_move_the_prediction():
    classifier, regressor = DynamicTreeClassifier(), DynamicTreeRegressor()
    for model in (classifier, regressor):
        model.fit([[0]] * 25, [0] * 25).learn_one([0], 1, weight=100)
    assert classifier.predict_proba_one([0])[1] == regressor.predict_one([0]) == 0.8
