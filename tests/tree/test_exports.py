import json
from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from sapwood import DynamicTreeClassifier
from sapwood.tree import shap_export
from sapwood.tree.structure import NodeView, SplitView, TreeView
from tests.model import zoo
from tests.oracles.shapley import shapley_values
from tests.tree.snapshots import LEAVES, chain, fan, random_rows, random_tree, views

KINDS = {"classes": {}, "means": {"classes": None}, "stream": {"stream": True}}


def expected(trees, X):
    answers = [[tree.answer(tree.path(row)[-1]) for row in X] for tree in trees]
    return np.average(answers, axis=0, weights=[tree.weight for tree in trees])


def to_shap(trees):
    return shap_export.to_shap(views(trees))


def onnx_graph(trees):
    onnx = pytest.importorskip("onnx")
    from sapwood.tree.onnx_export import to_onnx

    graph = to_onnx(views(trees))
    onnx.checker.check_model(graph, full_check=True)
    return graph


def through_onnx(trees, X):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(onnx_graph(trees).SerializeToString())
    return session.run(None, {"X": X})[0].reshape(len(X), -1)


def explained(trees, X):
    explainer = pytest.importorskip("shap").TreeExplainer(to_shap(trees))
    return explainer.expected_value, explainer.shap_values(X).reshape(*X.shape, -1)


def through_shap(trees, X):
    base, values = explained(trees, X)
    return base + values.sum(axis=1)


@pytest.fixture(params=[through_onnx, through_shap])
def through(request):
    return request.param


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_predicts_as_the_tree_does(through, kind):
    for seed in range(15):
        trees, X = [random_tree(seed, 5, **KINDS[kind])], random_rows(seed)
        np.testing.assert_allclose(through(trees, X), expected(trees, X), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_forest_is_the_weighted_mean_of_its_trees(through, kind):
    trees = [replace(random_tree(n, n % 4, **KINDS[kind]), weight=n % 3) for n in range(9)]
    X = random_rows(0)
    np.testing.assert_allclose(through(trees, X), expected(trees, X), atol=1e-9)


@pytest.mark.parametrize("tree", [chain(2000), fan(300), LEAVES["one class"], LEAVES["one value"]])
def test_deep_wide_and_bare_trees(through, tree):
    X = np.repeat([[np.nan], [-1], [0], [1], [150], [299], [1999], [2000]], len(tree.columns), 1)
    np.testing.assert_allclose(through([tree], X), expected([tree], X), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_shap_values_are_those_of_the_tree_before_it_was_rewritten(kind):
    for seed in range(8):
        tree, X = random_tree(seed, 5, **KINDS[kind]), random_rows(seed, 5)
        exact = [shapley_values(tree, row) for row in X]
        np.testing.assert_allclose(explained([tree], X)[1], exact, atol=1e-9)


def exclusions(columns):
    """Test n asks its column for code 2n, and the other categories go on."""
    nodes = []
    for n, column in enumerate(columns):
        test = SplitView(column, 1, categories=(n,), codes=(2 * n,))
        nodes += [NodeView(len(columns) + 1 - n, 0, test, (2 * n + 1, 2 * n + 2)), NodeView(1, n)]
    return TreeView([*nodes, NodeView(1, -1)], sorted(set(columns)), None, "squared_error")


def test_a_path_on_which_shap_would_be_wrong_is_refused():
    X, y = np.eye(141, 70), np.arange(141) < 70
    with pytest.raises(ValueError, match=r"41 tests of 41 columns.*lower max_depth"):
        DynamicTreeClassifier(max_depth=41).fit(X, y).to_shap()
    model = DynamicTreeClassifier(max_depth=40).fit(X, y)
    explainer = pytest.importorskip("shap").TreeExplainer(model.to_shap())
    total = explainer.expected_value + explainer.shap_values(X).sum(axis=1)
    np.testing.assert_allclose(total, model.predict_proba(X), atol=1e-5)


def test_tests_of_one_column_do_not_multiply_for_shap():
    tree, X = exclusions([0] * 60), np.arange(-1.0, 125)[:, None]
    assert len(to_shap([tree])["trees"][0]["features"]) < 2 * 61**2
    np.testing.assert_allclose(through_shap([tree], X), expected([tree], X), atol=1e-9)


def test_a_tree_that_would_explode_is_refused(monkeypatch):
    monkeypatch.setattr(shap_export, "_MOST_COPIES", 5000)
    with pytest.raises(ValueError, match="lower max_depth"):
        to_shap([exclusions(range(40))])


@pytest.mark.parametrize("export", [to_shap, onnx_graph])
def test_what_cannot_be_expressed_is_refused(export):
    with pytest.raises(ValueError, match="cannot express naive-Bayes"):
        export([replace(random_tree(0), naive_bayes=True)])
    for name in ("no classes", "no rows", "no values"):
        with pytest.raises(ValueError, match="no answer"):
            export([LEAVES[name]])


@zoo.every()
def test_every_model_s_exports_answer_as_it_does(kind):
    runtime, shap = pytest.importorskip("onnxruntime"), pytest.importorskip("shap")
    model = zoo.trained(kind, 200, leaf_prediction="majority")
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    X = model.encode(rows := zoo.questions(model, 20))
    expected = zoo.answers(model, rows)
    np.testing.assert_allclose(session.run(None, {"X": X})[0], expected, atol=1e-9)
    if not hasattr(model, "to_lightgbm"):  # boosting's values add up to its raw scores
        explainer = shap.TreeExplainer(model.to_shap())
        total = explainer.expected_value + explainer.shap_values(X).sum(axis=1)
        np.testing.assert_allclose(total, expected, atol=1e-9)


def test_the_onnx_graph_says_how_to_encode_rows():
    X = [[0, plan, date(1970, 1, 2)] for plan in ("basic", "gone", 7)]
    model = DynamicTreeClassifier(categorical_features=[1, 2]).fit(X, ["yes", "no", "no"])
    model.delete([1])
    graph = model.refresh().to_onnx()
    assert {note.key: json.loads(note.value) for note in graph.metadata_props} == {
        "columns": [0, 1, 2],
        "categories": [None, ["basic", None, 7], [86400.0]],
        "classes": ["no", "yes"],
    }
