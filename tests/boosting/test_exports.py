"""Other libraries, given our export, predict what the model does."""

import lightgbm
import numpy as np
import pytest
from sklearn.base import is_classifier

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor

KINDS = ["two", "many", "late", "squared_error", "poisson", "absolute_error"]


def table(count, seed):
    rng = np.random.default_rng(seed)
    x, shop = rng.normal(size=count).round(1), rng.integers(90, size=count)
    plan = rng.choice(["a", "b", "c"], count)
    gaps = rng.random((3, count)) < 0.1
    signal = x + shop % 3 + (plan == "b") + 2 * gaps[0] - gaps[2] + rng.normal(size=count) / 3
    columns = {"x": x.tolist(), "shop": [f"s{number}" for number in shop], "plan": plan.tolist()}
    for values, missing in zip(columns.values(), gaps, strict=True):
        for row in np.flatnonzero(missing):
            values[row] = None
    return columns, np.maximum(signal, 0)


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    kind = request.param
    cuts = {"two": [1], "late": [1], "many": [1, 2]}.get(kind)
    model = DynamicBoostingClassifier(8) if cuts else DynamicBoostingRegressor(8, loss=kind)
    for call, (X, y) in (model.fit, table(2000, 0)), (model.insert, table(100, 1)):
        call(X, np.digitize(y, cuts) if cuts else y)
    if kind == "late":
        model.learn_one({"x": 0.0}, -1)
    assert model.audit().max_staleness > 0
    return model


@pytest.fixture(scope="module")
def questions():
    X, _ = table(600, 2)
    X["shop"][::10], X["plan"][::7] = ["unseen"] * 60, ["unseen"] * 86
    return X


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def raw_scores(model, X):
    if is_classifier(model):
        return model.decision_function(X)
    return np.log(model.predict(X)) if model.loss == "poisson" else model.predict(X)


def test_lightgbm(model, questions):
    found = lightgbm.Booster(model_str=model.to_lightgbm()).predict(model.encode(questions))
    expected = answers(model, questions)
    assert found == pytest.approx(expected[:, 1] if expected.shape[1:] == (2,) else expected, 1e-10)


def test_onnx(model, questions):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    (found,) = session.run(None, {"X": model.encode(questions)})
    assert found == pytest.approx(answers(model, questions), 1e-10)


def test_shap_adds_up_to_the_raw_score(model, questions):
    explainer = pytest.importorskip("shap").TreeExplainer(model.to_shap())
    values = explainer.shap_values(model.encode(questions)[:30])
    total = values.sum(axis=1) + explainer.expected_value
    assert total == pytest.approx(raw_scores(model, questions)[:30], abs=1e-8)


def test_one_row_a_batch_and_the_predictor_agree_to_the_bit(model, questions):
    rows = [dict(zip(questions, row, strict=True)) for row in zip(*questions.values(), strict=True)]
    expected = answers(model, questions)
    assert np.array_equal(answers(model.freeze(), questions), expected)
    assert np.array_equal(answers(model, rows[:50]), expected[:50])


def test_explain_adds_up_to_the_raw_score(model, questions):
    label = {"label": model.classes_[-1]} if is_classifier(model) else {}
    for at, score in enumerate(raw_scores(model, questions)[:20]):
        found = model.explain({name: values[at] for name, values in questions.items()}, **label)
        assert found.base + sum(found.contributions.values()) == pytest.approx(np.ravel(score)[-1])
