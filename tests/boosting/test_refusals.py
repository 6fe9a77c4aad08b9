"""Bad parameters and rows get a clear error, and neither they nor a failure spoil the model."""

import pickle

import numpy as np
import pandas as pd
import pytest

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor
from sapwood.boosting import audit, booster
from tests.allocations import memory_for

ROWS = [{"age": age, "plan": "ab"[age % 2]} for age in range(100)]
COUNTS = [float(age // 10) for age in range(100)]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_estimators": 0}, "n_estimators must be"),
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"max_leaf_nodes": 1}, "max_leaf_nodes must be"),
        ({"max_depth": 0}, "max_depth must be"),
        ({"min_samples_leaf": 0}, "min_samples_leaf must be"),
        ({"l2_regularization": -1}, "l2_regularization must be"),
        ({"max_bins": 256}, "max_bins must be"),
        ({"max_features": 0}, "max_features must be"),
        ({"loss": "log_loss"}, "loss must be one of"),
        ({"loss": "quantile"}, "needs the quantile"),
        ({"loss": "quantile", "quantile": 1}, "quantile must be"),
        ({"epsilon": 1}, "epsilon must be"),
        ({"responsiveness": "high"}, "responsiveness must be"),
        ({"responsiveness": np.nan}, "responsiveness must be"),
        ({"schedule": "lazy"}, "schedule must be"),
        ({"monotonic_cst": "age"}, "must be a dict"),
        ({"monotonic_cst": {"age": 2}}, "must be 1, -1 or 0"),
        ({"monotonic_cst": {"agee": 1}}, "nearest known name is 'age'"),
        ({"monotonic_cst": [1]}, "lists 1 columns, but there are 2"),
        ({"monotonic_cst": {"plan": 1}}, "'plan' holds categories"),
        ({"monotonic_cst": [0, -1]}, "'plan' holds categories"),
        ({"monotonic_cst": {"age": 1}, "categorical_features": ["age"]}, "'age' holds categories"),
    ],
)
def test_a_bad_parameter(parameters, message):
    model = DynamicBoostingRegressor(5).fit(ROWS, COUNTS)
    before = model.predict(ROWS)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(ROWS, COUNTS[::-1])
    assert np.array_equal(model.predict(ROWS), before)
    with pytest.raises(ValueError, match=message):
        DynamicBoostingRegressor(**parameters).learn_one(ROWS[0], 1)


def refuses(model, message, x, y):
    before = pickle.dumps(model)
    for call in (
        lambda: model.learn_one(x, y),
        lambda: model.insert([ROWS[0], x], [0, y]),
        lambda: model.upsert([x], [y], keys=[0]),
    ):
        with pytest.raises(ValueError, match=message):
            call()
        assert pickle.dumps(model) == before


def test_a_negative_count():
    model = DynamicBoostingRegressor(5, loss="poisson").fit(ROWS, COUNTS)
    refuses(model, "needs a count of 0 or more, got -1", {"age": 1, "plan": "new"}, -1)


def test_a_constraint_on_a_late_column():
    model = DynamicBoostingRegressor(5, monotonic_cst={"late": -1}, unknown_features="add")
    refuses(model.fit(ROWS, COUNTS), "'late' holds categories", ROWS[1] | {"late": "text"}, 1)
    for at in range(200):
        model.learn_one({"late": at}, at)
    assert model.predict_one({"late": 0}) >= model.predict_one({"late": 199})


def test_a_constraint_with_a_third_class():
    model = DynamicBoostingClassifier(5, monotonic_cst={"age": 1}).fit(ROWS, np.arange(100) // 50)
    refuses(model, "is for two classes", ROWS[1], 2)


def test_too_many_classes():
    model = DynamicBoostingClassifier(1).fit([ROWS[0]] * 1000, range(1000))
    refuses(model, "1,001 classes; the limit for boosting is 1,000", ROWS[1], 1000)


def test_a_window_may_pass_over_any_number_of_classes():
    model = DynamicBoostingClassifier(1, window=20)
    for label in range(1500):
        model.learn_one({"tag": f"t{label}"}, label)
    assert len(model.classes_) < 400
    assert model.audit().ok


def test_constraints_never_reach_the_wrong_column():
    X = pd.DataFrame({"a": np.arange(100), "b": 0})

    def predictions(constraints):
        return DynamicBoostingRegressor(3, monotonic_cst=constraints).fit(X, X["a"]).predict(X)

    assert np.ptp(predictions(pd.Series({"a": -1, "b": 0}))) == 0
    with pytest.raises(ValueError, match=r"'b' in another place than X has; pass its to_dict\(\)"):
        predictions(pd.Series({"b": 0, "a": -1}))
    with pytest.raises(ValueError, match="monotonic_cst must be a dict"):
        predictions({-1, 0})


@pytest.mark.parametrize("schedule", ["worst-case", "amortized"])
def test_running_out_of_memory_anywhere(schedule):
    failures = 0
    for allowed in range(40):
        model = DynamicBoostingRegressor(3, min_samples_leaf=2, schedule=schedule).fit(ROWS, COUNTS)
        with memory_for(allowed) as attempt:
            for age in range(60):
                model.learn_one({"age": age, "plan": "cdefg"[age % 5]}, age % 5 * 7)
            model.refresh()
        failures += attempt.ran_out
        assert model.audit().ok
    assert failures > 15


@pytest.mark.parametrize("spoiled", ["g", "h", "weight", "value"])
def test_the_audit_notices_a_wrong_leaf(monkeypatch, spoiled):
    model = DynamicBoostingClassifier(5).fit(ROWS, np.arange(100) // 50)
    ensemble, values = booster.read_ensemble(model._core), booster.read_values(model._core)
    column = values if spoiled == "value" else ensemble["nodes"][spoiled]
    column[-1] *= 1.001
    monkeypatch.setattr(audit.booster, "read_ensemble", lambda _: ensemble)
    monkeypatch.setattr(audit.booster, "read_values", lambda _: values)
    found = model.audit()
    assert not found.ok
    assert found.nodes["ok"].to_pylist().count(False) == 1
