"""Explanations, pictures and exports of real models."""

import math
import pickle
import sys

import numpy as np
import pytest
import sklearn
from matplotlib.figure import Figure
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from sapwood.model.interface import Handle
from tests.model import zoo


def axes():
    return Figure().add_subplot()


def explained(model, X):
    """What explanations add up to, a column for each class: raw scores where trees are summed."""
    if not hasattr(model, "decision_function"):
        return zoo.answers(model, X).reshape(len(X), -1)
    scores = model.decision_function(X)
    return np.c_[-scores, scores] if scores.ndim == 1 else scores


def has_one_score(model):
    return hasattr(model, "decision_function") and len(model.classes_) == 2


def check_explanations(model, X):
    for x, answers in zip(X, explained(model, X), strict=True):
        why, place = model.explain(x), 0
        if is_classifier(model):
            assert why.label == (
                model.classes_[1] if has_one_score(model) else model.predict_one(x)
            )
            place = model.classes_.tolist().index(why.label)
        assert why.prediction == answers[place]
        total = why.base + math.fsum(why.contributions.values())
        assert total == pytest.approx(why.prediction, abs=1e-9)


def check_onnx(model, X):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    (answers,) = session.run(None, {"X": model.encode(X)})
    np.testing.assert_allclose(answers, zoo.answers(model, X), atol=1e-12, strict=True)


def check_shap(model, X):
    explainer = pytest.importorskip("shap").TreeExplainer(model.to_shap())
    total = explainer.expected_value + explainer.shap_values(model.encode(X)).sum(axis=1)
    expected = explained(model, X)[:, has_one_score(model) * 1 :]
    np.testing.assert_allclose(total.ravel(), expected.ravel(), atol=1e-9)


def check_pictures(model, X):
    assert model.plot(axes()).texts[0].get_text() == "all rows"
    assert "all rows" in model._repr_html_()


every_view = pytest.mark.parametrize(
    "check", [check_explanations, check_onnx, check_shap, check_pictures]
)


@zoo.every()
@every_view
def test_a_view_matches_the_model_and_leaves_it_alone(kind, check):
    model = zoo.trained(kind, leaf_prediction="majority")
    before = pickle.dumps(model)
    check(model, zoo.questions(model))
    assert pickle.dumps(model) == before


@zoo.every()
@every_view
def test_degenerate_models(kind, check):
    model = zoo.make(kind, leaf_prediction="majority")
    X, y = zoo.examples(model, 60)
    check(model.fit(X[:1], y[:1]), X[:5])
    check(model.fit(X, y[:1] * 60), X[:5])
    if zoo.forgets(model):
        model.fit(X, y).delete(range(60))
        model.insert(X[:4], y[:4])
        check(model, X[:5])


@zoo.every(zoo.forgets)
@every_view
@pytest.mark.filterwarnings("ignore:a tree has depth")
def test_a_very_deep_tree(kind, check):
    model, X = zoo.make(kind, max_depth=None, n_estimators=1), np.arange(2000.0)[:, None]
    check(model.fit(X, zoo.as_targets(model, np.arange(2000) % 2)), X[[0, 1999]])


@zoo.every()
def test_a_row_without_the_split_column_is_explained_as_it_is_predicted(kind):
    model = zoo.make(kind, max_features=1.0)
    X = [{"a": float(n % 2), "b": 0} for n in range(400)]
    model.fit(X, zoo.as_targets(model, [n % 2 for n in range(400)]))
    model.learn_one({"b": 1}, zoo.as_targets(model, [1])[0])
    check_explanations(model, [{"b": 1}])
    assert "a is missing" in str(model.explain({"b": 1}).path)


@zoo.every()
def test_explaining_an_unseen_category_does_not_learn_it(kind):
    model = zoo.trained(kind, 200)
    model.explain({"plan": "z"})
    assert model.encode([{"plan": "z"}])[0, 2] == -1
    model.learn_one({"plan": "z"}, zoo.examples(model, 1)[1][0])
    assert model.encode([{"plan": "z"}])[0, 2] == 4


@zoo.every(lambda model: "leaf_prediction" in model.get_params())
@pytest.mark.parametrize("leaves", ["naive-bayes", "adaptive"])
def test_naive_bayes_leaves_are_explained_but_not_exported(kind, leaves):
    model = zoo.trained(kind, leaf_prediction=leaves)
    check_explanations(model, zoo.questions(model))
    with pytest.raises(ValueError, match="cannot express naive-Bayes"):
        model.to_shap()


@zoo.every(is_classifier)
def test_any_label_can_be_explained(kind):
    model = zoo.trained(kind, 200)
    x = zoo.questions(model)[0]
    for label, answer in zip(model.classes_, explained(model, [x])[0], strict=True):
        why = model.explain(x, label=label)
        assert why.base + sum(why.contributions.values()) == pytest.approx(answer, abs=1e-9)


@zoo.every()
def test_bad_requests(kind):
    for view in "plot", "to_shap":
        with pytest.raises(NotFittedError):
            getattr(zoo.make(kind), view)()
    with pytest.raises(NotFittedError):
        zoo.make(kind).explain({"age": 3})
    model = zoo.trained(kind, 100)
    with pytest.raises(ValueError, match=r"'aeg'.*nearest known name is 'age'"):
        model.explain({"aeg": 3})
    with pytest.raises(ValueError, match="label"):
        model.explain({"age": 3}, label="other")
    with pytest.raises(ValueError, match="max_depth must be"):
        model.plot(axes(), max_depth=-1)
    with pytest.raises(ValueError, match="tree must be"):
        model.plot(axes(), tree=9)


def test_the_notebook_display_follows_scikit_learns_setting():
    model = zoo.trained("fudyadt", 100)
    assert "all rows" in model._repr_mimebundle_()["text/html"]
    assert "DynamicTreeClassifier" in zoo.make("fudyadt")._repr_mimebundle_()["text/html"]
    with sklearn.config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": repr(model)}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "sapwood.tree.onnx_export", raising=False)
    with pytest.raises(ImportError, match=r"pip install 'sapwood\[onnx\]'"):
        zoo.trained("fudyadt", 20).to_onnx()


@zoo.every()
@pytest.mark.parametrize("check", [check_onnx, check_shap])
def test_exports_on_real_data(kind, check, real_data):
    X, y = real_data("adult", 3000)
    model = zoo.make(kind, max_depth=6, leaf_prediction="majority", grace_period=100)
    model.fit(X, zoo.as_targets(model, y == y[0]))
    if zoo.forgets(model):
        model.delete(range(0, 3000, 40))
    check(model, X.slice(0, 100))


@zoo.every(is_classifier)
def test_log_probabilities(kind):
    model = zoo.trained(kind, 100)
    X = zoo.questions(model)
    for each in model, model.freeze():
        np.testing.assert_allclose(np.exp(each.predict_log_proba(X)), model.predict_proba(X))


def test_the_handle_gives_the_parameters_in_force():
    model = zoo.trained("forest", 50, random_state=None).set_params(max_depth=2, n_jobs=2)
    assert Handle(model).parameters == {**model.get_params(), "max_depth": 5}
