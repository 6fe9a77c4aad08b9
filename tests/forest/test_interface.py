"""What every forest shares with the other models."""

from functools import partial

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from sapwood import DynamicForestClassifier, DynamicForestRegressor, PlasticForestClassifier

KINDS = [DynamicForestClassifier, DynamicForestRegressor, PlasticForestClassifier]
EXACT = [kind(5, n_thresholds=8) for kind in KINDS[:2]]
every_forest = pytest.mark.parametrize("kind", KINDS)


def exemptions(model):
    reason = "a row's trees are drawn once for each row, so a weight of 2 is not two rows"
    exempt = {"check_sample_weight_equivalence_on_dense_data": reason}
    if isinstance(model, DynamicForestClassifier):
        exempt["check_class_weight_classifiers"] = "weights cannot change a pure leaf's answer"
    return exempt


@parametrize_with_checks([*(kind(5) for kind in KINDS), *EXACT], expected_failed_checks=exemptions)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module", params=[*KINDS, partial(DynamicForestClassifier, n_thresholds=8)])
def fitted(request):
    rng = np.random.default_rng(0)
    X = {"size": rng.random(600), "age": rng.random(600), "plan": rng.choice(list("abc"), 600)}
    y = ((X["size"] > 0.5) ^ (X["plan"] == "a") ^ (rng.random(600) < 0.1)).astype(int)
    model = request.param(4, max_depth=4, random_state=0).fit(X, y)
    return model, X, model.predict_proba(X)[:, 1] if model._classifies else model.predict(X)


def test_an_explanation_adds_up(fitted):
    model, X, expected = fitted
    label = {"label": 1} if model._classifies else {}
    for row in range(5):
        why = model.explain({name: column[row] for name, column in X.items()}, **label)
        assert why.base + sum(why.contributions.values()) == pytest.approx(expected[row])
        assert len(why.path) == 4


def test_text_and_plot(fitted):
    model, _, _ = fitted
    assert "tree 3\n" in model.export_text()
    assert model.plot(tree=3, max_depth=1).texts
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_onnx_predicts_the_same(fitted):
    runtime = pytest.importorskip("onnxruntime")
    model, X, expected = fitted
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    outputs = session.run(None, {session.get_inputs()[0].name: model.encode(X)})
    assert outputs[-1].reshape(600, -1)[:, -1] == pytest.approx(expected)


def test_shap_values_add_up(fitted):
    shap = pytest.importorskip("shap")
    model, X, expected = fitted
    explainer = shap.TreeExplainer(model.to_shap())
    totals = explainer.shap_values(model.encode(X)).sum(axis=1) + explainer.expected_value
    assert totals.reshape(600, -1)[:, -1] == pytest.approx(expected)


@every_forest
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("n_estimators", 10_001),
        ("max_features", 0),
        ("max_features", 1.5),
        ("max_features", True),
        ("max_features", "auto"),
        ("random_state", -1),
        ("random_state", "seed"),
        ("n_jobs", 0),
        ("n_jobs", 1.5),
    ],
)
def test_a_bad_parameter_is_named(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value}).fit([[0], [1]], [0, 1])


@every_forest
@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_the_seed(kind, generator):
    X = np.arange(40).reshape(20, 2)
    first, again, other = (
        kind(3, random_state=generator(seed)).fit(X, X[:, 0] % 3).to_dict() for seed in (1, 1, 2)
    )
    assert first == again != other


@every_forest
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_long_batch_gets_the_answers_of_its_rows(kind, n_jobs):
    """Long enough, and with classes enough, to be cut into strides, shares, blocks and ballots."""
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    model = kind(3, random_state=0, n_jobs=n_jobs).fit(X, (40 * X[:, 0]).astype(int))
    picks = rng.integers(0, 500, 60_001)
    assert np.array_equal(
        model.predict(X[picks]), np.array([model.predict_one(x) for x in X[:500]])[picks]
    )
