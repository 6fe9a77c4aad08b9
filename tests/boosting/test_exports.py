"""Other libraries, given our export, predict what the model does."""

from datetime import date

import lightgbm
import numpy as np
import pandas as pd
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


def test_lightgbm_takes_a_frame_of_categories(model):
    X = pd.DataFrame(table(300, 3)[0]).astype({"shop": "category", "plan": "category"})
    X = X[model.feature_names_in_]
    booster = lightgbm.Booster(model_str=model.to_lightgbm())
    assert np.array_equal(booster.predict(X), booster.predict(model.encode(X)))


def test_each_column_s_tests_are_of_the_kind_that_feature_infos_gives(model):
    """lleaves compiles a column as an integer or as a double by this."""
    dump = lightgbm.Booster(model_str=model.to_lightgbm()).dump_model()
    pending = [tree["tree_structure"] for tree in dump["tree_info"]]
    for node in pending:
        if "split_feature" in node:
            info = dump["feature_infos"][dump["feature_names"][node["split_feature"]]]
            assert (node["decision_type"] == "==") == bool(info["values"])
            assert node["threshold"] != 0
            pending += node["left_child"], node["right_child"]


def test_lightgbm_s_contributions_are_those_of_shap(model, questions):
    X = model.encode(questions)[:20]
    found = lightgbm.Booster(model_str=model.to_lightgbm()).predict(X, pred_contrib=True)
    values = pytest.importorskip("shap").TreeExplainer(model.to_shap()).shap_values(X)
    expected = values.reshape(20, 3, -1).transpose(0, 2, 1)
    assert found.reshape(20, -1, 4)[:, :, :3] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("weight", [1e-9, 0.3, 1, 1e7])
def test_lightgbm_s_base_is_the_mean_prediction_at_any_scale_of_weights(weight):
    X = np.random.default_rng(0).random((1000, 2))
    weights = weight * (1 + (X[:, 1] > 0.5))
    model = DynamicBoostingRegressor(5).fit(X, 100 * (X[:, 0] > 0.9) + X[:, 1], weights)
    base = lightgbm.Booster(model_str=model.to_lightgbm()).predict(X[:1], pred_contrib=True)[0, -1]
    assert base == pytest.approx(np.average(model.predict(X), weights=weights), 1e-4)


@pytest.mark.parametrize("levels", [["b", "_0", "a"], [30, 10, 20], [True, False], [2.5, 0.5]])
def test_a_frame_s_categories_may_be_of_any_plain_type_and_only_tested_ones_are_named(levels):
    X = pd.DataFrame({"email": [f"u{n}@example.org" for n in range(300)]}, dtype="category")
    X["kind"] = pd.Categorical(levels * (300 // len(levels)))
    model = DynamicBoostingRegressor(3, categorical_features=["kind"]).fit(X, X["kind"].cat.codes)
    assert "example.org" not in (text := model.to_lightgbm())
    assert lightgbm.Booster(model_str=text).predict(X) == pytest.approx(model.predict(X))


def test_ids_are_not_named_even_where_their_presence_is_tested():
    X = {"email": [f"u{n}@example.org" if n % 2 else None for n in range(300)]}
    model = DynamicBoostingRegressor(3).fit(X, np.arange(300) % 2)
    assert "example.org" not in (text := model.to_lightgbm())
    assert lightgbm.Booster(model_str=text).predict(model.encode(X)) == pytest.approx(
        model.predict(X)
    )


def test_lightgbm_refuses_a_frame_whose_categories_are_dates():
    X = pd.DataFrame({"day": pd.Categorical([date(2024, 1, 1), date(2024, 1, 2)] * 50)})
    model = DynamicBoostingRegressor(3, categorical_features=["day"]).fit(X, [0, 1] * 50)
    booster = lightgbm.Booster(model_str=model.to_lightgbm())
    assert booster.predict(model.encode(X)) == pytest.approx(model.predict(X))
    with pytest.raises(ValueError, match="do not match"):
        booster.predict(X)


def test_numbers_that_lightgbm_reads_as_zero_are_refused():
    model = DynamicBoostingRegressor(1).fit({"p": [1e-60, 1e-50] * 50}, [0, 1] * 50)
    with pytest.raises(ValueError, match="column 'p' as 0"):
        model.to_lightgbm()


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


def test_the_lightgbm_export_of_a_real_table_keeps_the_size_of_its_trees(real_data):
    X, y = real_data("adult")
    model = DynamicBoostingClassifier(100).fit(X[:32_561], y[:32_561])
    trees = lightgbm.Booster(model_str=model.to_lightgbm()).dump_model()["tree_info"]
    assert max(tree["num_leaves"] for tree in trees) == 31
