"""Shapley values, against trying every set of columns, exact fractions, and LightGBM's."""

import math
import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.base import is_classifier

import sapwood
from sapwood.model.explaining.shapley import shap_values
from sapwood.model.predictor import PredictorHandle, average_predictors
from sapwood.tree.structure import NodeView, SplitView, TreeView
from tests.model import zoo
from tests.oracles.shapley import expectation, shapley_values
from tests.tree.snapshots import chain, fan, random_rows, random_tree, views


def values_of(trees, X):
    return shap_values(views(trees), np.array(X, float), trees[0].classes or [None], 1)


def explained_answers(model, X):
    """What the values should add up to."""
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    answers = zoo.answers(model, X)
    return answers[:, 1] if answers.shape[1:] == (2,) else answers


@pytest.mark.parametrize("shape", [{}, {"stream": True}, {"classes": None}])
def test_they_are_those_of_trying_every_set_of_columns(shape):
    for seed in range(3):
        trees = [replace(random_tree(seed + 9 * n, 5, **shape), weight=n + 1) for n in range(2)]
        trees, X = [tree for tree in trees if tree.nodes[0].weight], random_rows(seed, 5)
        exact = [
            [[*shapley_values(tree, x), expectation(tree, x, ())] for x in X.tolist()]
            for tree in trees
        ]
        mean = np.average(exact, axis=0, weights=[tree.weight for tree in trees])
        np.testing.assert_allclose(values_of(trees, X), mean, atol=1e-13)


@zoo.every()
def test_a_model_and_its_predictor_give_values_that_add_up(kind):
    model = zoo.trained(kind, 300)
    X, predictor = zoo.questions(model, 30), model.freeze()
    values = model.shap_values(X)
    assert values.shape == (32, 5, 3)[: 2 + is_classifier(model)]
    np.testing.assert_allclose(values.sum(axis=1), explained_answers(model, X), atol=1e-12)
    np.testing.assert_array_equal(predictor.shap_values(X), values)
    np.testing.assert_array_equal(model.shap_values(X[-1:]), values[-1:])
    if PredictorHandle(predictor).is_ensemble:
        why = model.explain(X[-2], label="low" if is_classifier(model) else None)
        parts = [why.contributions.get(name, 0) for name in model.feature_names_in_]
        assert [*parts, why.base] == (values[-2, :, 1] if why.label else values[-2]).tolist()


@pytest.mark.parametrize("name", ["DynamicForestClassifier", "DynamicBoostingClassifier"])
@pytest.mark.parametrize("labels", [["b", "a"], ["a"]])
def test_few_classes_have_no_axis_of_their_own(name, labels):
    X, y = np.arange(60.0)[:, None], np.repeat(labels, 60 // len(labels))
    model = getattr(sapwood, name)(3, random_state=0, n_jobs=2).fit(X, y)
    values = model.shap_values(np.tile(X, (40, 1)))
    assert (values.shape, model.shap_values(X[:0]).shape) == ((2400, 2), (0, 2))
    expected = np.tile(explained_answers(model, X).ravel(), 40)
    np.testing.assert_allclose(values.sum(axis=1), expected, atol=1e-12)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_they_are_lightgbm_s_with_sets_missing_values_and_unseen_categories(classes):
    rng = np.random.default_rng(classes)
    X = pd.DataFrame(rng.normal(size=(900, 6))).add_prefix("x").mask(rng.random((900, 6)) < 0.1)
    X["shop"] = (shop := rng.integers(12, size=900)).astype(str)
    y = X.iloc[:, :6].fillna(1).prod(axis=1) + shop % 3
    kind = sapwood.DynamicBoostingClassifier if classes else sapwood.DynamicBoostingRegressor
    model = kind(8, min_samples_leaf=5).fit(X, y.rank() * classes // 901 if classes else y)
    X.loc[:9, "shop"], X.loc[10:19, "shop"] = "new", None
    assert any("subset" in node for tree in model.to_dict()["trees"] for node in tree["nodes"])
    peer = lightgbm.Booster(model_str=model.to_lightgbm())
    theirs = peer.predict(model.encode(X[:50]), pred_contrib=True, num_threads=1)
    theirs = theirs.reshape(50, -1, 8).transpose(0, 2, 1).squeeze()
    np.testing.assert_allclose(model.shap_values(X[:50]), theirs, atol=1e-10)


@pytest.mark.parametrize(("columns", "failed"), [(30, 0), (30, 11), (700, 0), (700, 1), (700, 9)])
def test_a_path_through_very_many_columns(columns, failed):
    """The one leaf with a value needs every column's test, of which the row fails the last few."""
    share, nodes = Fraction(63, 64), []
    for column in range(columns):
        weight, test = float(share**column), SplitView(column, 1, threshold=0.0)
        nodes.append(NodeView(weight, 0.0, test, (2 * column + 1, 2 * column + 2)))
        nodes.append(NodeView(weight / 64, 0.0))
    nodes.append(NodeView(float(share**columns), 1.0))
    tree = TreeView(nodes, list(range(columns)), None, "squared_error")

    def mean_worth(passed):
        """Of the other columns, over Shapley's sets: none of those that fail may be known."""
        return sum(
            Fraction(math.comb(passed, known), columns * math.comb(columns - 1, known))
            * share ** (columns - 1 - known)
            for known in range(passed + 1)
        )

    passed = columns - failed
    exact = [float((1 - share) * mean_worth(passed - 1))] * passed
    exact += [float(-share * mean_worth(passed))] * failed if failed else []
    found = values_of([tree], [[1] * passed + [-1] * failed])[0, :-1, 0]
    np.testing.assert_allclose(found, exact, rtol=1e-10)


@pytest.mark.parametrize("tree", [chain(5000), fan(300)], ids=["deep", "wide"])
def test_a_lone_column_gets_all_of_the_change(tree):
    X = [[-1], [0], [7], [299], [4999], [math.nan]]
    answers = [tree.answer(tree.path(x)[-1]) for x in X]
    expected = [[np.subtract(answer, tree.answer(0)), tree.answer(0)] for answer in answers]
    np.testing.assert_allclose(values_of([tree], X), expected, atol=1e-12)


def test_the_parts_of_a_date_count_for_their_column():
    X = pd.DataFrame({"paid": pd.date_range("2024-01-01", periods=500, freq="5h"), "other": 1.0})
    model = sapwood.DynamicBoostingRegressor(20, date_parts=True).fit(X, X.paid.dt.hour)
    values = model.shap_values(X)
    np.testing.assert_allclose(values[:, 0] + values[:, 2], model.predict(X))
    assert list(model.explain(X.iloc[0]).contributions) == ["paid"]


def test_shards_with_their_own_classes_and_columns():
    def fitted(X, y):
        return sapwood.DynamicForestClassifier(3, unknown_features="add", random_state=0).fit(X, y)

    X = [{"a": n % 7, "b": n % 3} for n in range(90)]
    whole = fitted(X, [x["b"] for x in X]).freeze()
    part = fitted([{"a": x["a"]} for x in X], [x["a"] % 2 for x in X]).freeze()
    mean = average_predictors(PredictorHandle(whole).schema, [(3, whole), (1, part)], "Shards", {})
    values = mean.shap_values(X)
    np.testing.assert_allclose(values.sum(axis=1), mean.predict_proba(X), atol=1e-12)
    np.testing.assert_allclose(values[:, 1], 0.75 * whole.shap_values(X)[:, 1])


def test_naive_bayes_leaves_and_empty_models_are_refused():
    with pytest.raises(ValueError, match=r"naive-Bayes leaves.*majority"):
        sapwood.EFDTClassifier(leaf_prediction="naive-bayes").fit([[0], [1]], [0, 1]).shap_values(
            [[0]]
        )
    model = sapwood.DynamicTreeRegressor().fit([[0]], [1.0])
    assert model.shap_values([[3]]).tolist() == [[0, 1]]
    model.delete([0])
    with pytest.raises(ValueError, match="has no answer"):
        model.shap_values([[3]])


def test_the_documented_way_to_shap_s_plots_works_where_the_export_does_not():
    pyplot.switch_backend("agg")
    pytest.importorskip("shap")
    X = pd.DataFrame(np.eye(141, 70)).add_prefix("x").assign(plan=["a", "b", None] * 47)
    model = sapwood.DynamicTreeClassifier(max_depth=60).fit(X, np.arange(141) < 70)
    with pytest.raises(ValueError, match="use shap_values"):
        model.to_shap()
    page = (Path(__file__).parents[2] / "docs" / "ecosystem.md").read_text()
    exec(
        re.search(r"## SHAP.*?```python\n(.*?)```", page, re.S)[1],
        found := {"X": X, "model": model},
    )
    shown = found["explanation"]
    np.testing.assert_allclose(
        shown.base_values + shown.values.sum(1), model.predict_proba(X)[:, 1]
    )
    assert pyplot.gcf().axes
    pyplot.close("all")
