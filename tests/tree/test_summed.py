"""Views and exports of summed trees, against a sum in Python and the libraries that load them."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from sapwood.model.explaining.explanation import explain_row
from sapwood.model.learner import FrozenLearner
from sapwood.tree.display.text import ensemble_text
from sapwood.tree.importance import feature_importances
from sapwood.tree.lightgbm_export import to_lightgbm
from sapwood.tree.shap_export import to_shap
from sapwood.tree.structure import NodeView, SplitView, TreeView
from tests.tree.snapshots import flattened, random_rows, random_tree, views

LINKS = {
    "mean": {"link": "identity", "base": [0.5]},
    "count": {"link": "exp", "base": [0.5]},
    "two classes": {"link": "logistic", "base": [0.5], "labels": [0, 1], "classes": [*"ab"]},
    "a late class": {"link": "logistic", "base": [0.5], "labels": [2, 0], "classes": [*"abc"]},
    "classes": {"link": "softmax", "base": [0.5, 1, 2], "labels": [0, 1, 3], "classes": [*"abcd"]},
}


def as_boosted(node):
    """Every node of a boosted tree has an answer, and missing categories take child 1."""
    test = replace(node.test, missing=1) if node.test and node.test.codes else node.test
    return replace(node, test=test, answer=node.value)


TREES = [random_tree(n, n % 6, classes=None) for n in range(13)]
TREES = [replace(tree, nodes=list(map(as_boosted, tree.nodes))) for tree in TREES]
X = random_rows(0)


class Case:
    def __init__(self, given):
        # With three outputs, the first has more trees than the second, and the last has none.
        outputs = [n % 2 * (len(given["base"]) > 1) for n in range(len(TREES))]
        flat, schema = flattened(TREES, outputs, **given, criterion="gain")
        self.learner, self.classes = FrozenLearner(schema, flat), given.get("classes")
        self.trees, raw = self.learner.trees(), np.tile(np.array(given["base"], float), (len(X), 1))
        for tree, output in zip(TREES, outputs, strict=True):
            raw[:, output] += [tree.answer(tree.path(row)[-1])[0] for row in X.tolist()]
        self.raw = raw
        self.expected = np.exp(raw[:, 0]) if given["link"] == "exp" else raw[:, 0]
        if self.classes:
            scores = np.full((len(X), len(self.classes)), -1e6)
            scores[:, given["labels"]] = np.c_[np.zeros(len(X)), raw][:, -len(given["labels"]) :]
            self.expected = softmax(scores, axis=1)
            self.raw = raw if len(self.classes) == 2 else scores


@pytest.fixture(params=LINKS, scope="module")
def case(request):
    return Case(LINKS[request.param])


def test_lightgbm_predicts_the_same(case):
    booster = pytest.importorskip("lightgbm").Booster(model_str=to_lightgbm(case.trees))
    expected = case.expected[:, 1] if case.classes == [*"ab"] else case.expected
    rows = np.where(abs(X) < 1e-35, 0, X)  # LightGBM takes these for zero
    same = (rows == X) | np.isnan(X)
    np.testing.assert_allclose(booster.predict(X)[same.all(1)], expected[same.all(1)], atol=1e-14)
    assert booster.feature_name() == ["tenure", "plan", "spend", "country"]
    assert len(booster.dump_model()["tree_info"]) >= len(TREES)


def test_names_and_large_codes_survive_in_lightgbm():
    test = SplitView(1, 1, categories=(0, 31, 32, 900), codes=(0, 31, 32, 900), subset=True)
    nodes = [NodeView(2, 0.0, test, (1, 2)), NodeView(1, 1.0), NodeView(1, 2.0)]
    tree = TreeView(nodes, ["a b", "a_b", 'é"\n=', 7], None, "gain")
    text = to_lightgbm(views([tree], outputs=[0], link="identity", base=[0]))
    booster = pytest.importorskip("lightgbm").Booster(model_str=text)
    assert booster.feature_name() == ["a_b_0", "a_b_1", "é____2", "Column_7_3"]
    rows = np.repeat(np.append(np.arange(-1.0, 1000), math.nan)[:, None], 4, axis=1)
    assert rows[booster.predict(rows) == 1, 1].tolist() == [0, 31, 32, 900]


def test_onnx_predicts_the_same(case):
    runtime, onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
    from sapwood.tree.onnx_export import to_onnx

    onnx.checker.check_model(graph := to_onnx(case.trees), full_check=True)
    (found,) = runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})
    np.testing.assert_allclose(found, case.expected, atol=1e-12)


def test_shap_values_add_up_to_the_raw_scores(case):
    explainer = pytest.importorskip("shap").TreeExplainer(to_shap(case.trees))
    values = explainer.shap_values(X).reshape(*X.shape, -1)
    np.testing.assert_allclose(explainer.expected_value + values.sum(axis=1), case.raw, atol=1e-8)


def test_explanations_add_up_to_the_raw_scores(case):
    levels = case.learner.schema.vocabularies
    for row, raw in zip(X[:15].tolist(), case.raw, strict=False):
        x = [
            value if each is None or math.isnan(value) else each.value(int(value)) or "unseen"
            for value, each in zip(row, levels, strict=True)
        ]
        scores = [-raw[0], raw[0]] if case.classes == [*"ab"] else raw
        for label, score in zip(case.classes or [None], scores, strict=True):
            why = explain_row(case.learner, x, label, True)
            assert (why.label, why.prediction) == (label, score)
            assert why.base + sum(why.contributions.values()) == pytest.approx(score)
            assert "raw score" in str(why)
        if case.classes:
            default = "b" if len(case.classes) == 2 else case.learner.predict_one(x)
            assert explain_row(case.learner, x, None, True).label == default


def test_text_dict_and_importances():
    def stump(test, gain):
        nodes = [NodeView(4, 0.0, test, (1, 2), gain=gain), NodeView(1, -0.75), NodeView(3, 0.25)]
        return TreeView(nodes, ["age", "city"], None, "gain")

    cities = SplitView(1, 1, None, tuple("abcdefghi"), tuple(range(9)), subset=True)
    stumps = [stump(SplitView(0, 0, 3.5), 6), stump(cities, 2)]
    trees = views(stumps, outputs=[0, 0], criterion="gain", **LINKS["two classes"])
    assert ensemble_text(trees).splitlines() == [
        "the raw score for 'b' starts at 0.5",
        "",
        "tree 0 for 'b'",
        "age <= 3.5 or missing -> -0.75 (weight 1)",
        "age > 3.5 -> 0.25 (weight 3)",
        "",
        "tree 1 for 'b'",
        "city in {'a', 'b', 'c', 'd', 'e', 'f', and 3 more} -> -0.75 (weight 1)",
        "city not in {'a', 'b', 'c', 'd', 'e', 'f', and 3 more} or missing -> 0.25 (weight 3)",
    ]
    described = trees.to_dict()
    assert (described["base"], described["link"]) == ([0.5], "logistic")
    assert described["trees"][1]["output"] == 0
    assert described["trees"][1]["nodes"][0] == {
        **{"weight": 4, "value": 0, "feature": "city", "children": [1, 2], "missing": 1},
        **{"gain": 2, "subset": [*"abcdefghi"]},
    }
    assert feature_importances(trees).tolist() == [0.75, 0.25]
