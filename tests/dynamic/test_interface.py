"""Keys, windows and the other calls of a dynamic model."""

import copy
import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from sapwood import DynamicTreeClassifier, DynamicTreeRegressor


def keys_of(model):
    return model.rows()["key"].to_pylist()


def counted(count, **parameters):
    return DynamicTreeRegressor(**parameters).fit(np.arange(count)[:, None], np.arange(count))


def exemptions(model):
    # scikit-learn's own tree passes only because the check gives it a `min_weight_fraction_leaf`.
    return {"check_class_weight_classifiers": "weights cannot change a pure leaf's answer"}


@parametrize_with_checks(
    [DynamicTreeClassifier(), DynamicTreeRegressor(schedule="amortized")],
    expected_failed_checks=exemptions,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_pipeline_and_grid_search():
    X, y = load_breast_cancer(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), DynamicTreeClassifier())
    search = GridSearchCV(pipeline, {"dynamictreeclassifier__max_depth": [1, 4]}).fit(X, y)
    assert search.best_params_ == {"dynamictreeclassifier__max_depth": 4}
    assert search.best_score_ > 0.91


@pytest.mark.parametrize(
    ("model", "peer", "load"),
    [
        (DynamicTreeClassifier(), DecisionTreeClassifier(), load_breast_cancer),
        (
            DynamicTreeClassifier(criterion="entropy"),
            DecisionTreeClassifier(criterion="entropy"),
            load_breast_cancer,
        ),
        (DynamicTreeRegressor(), DecisionTreeRegressor(), load_diabetes),
    ],
)
def test_importances_are_scikit_learns(model, peer, load):
    X, y = load(return_X_y=True)
    found, expected = (
        each.set_params(max_depth=2).fit(X[:, :10], y).feature_importances_
        for each in (model, peer)
    )
    np.testing.assert_allclose(found, expected)


def test_export_text_uses_real_names():
    X = pd.DataFrame({"plan": ["basic", "basic", "gold", "gold"], "age": [1, 3, 1, None]})
    assert DynamicTreeClassifier(shrinkage=0).fit(
        X, ["left", "stayed", "new", "new"]
    ).export_text() == (
        "plan == 'basic' or missing\n"
        "|   age <= 2 or missing -> 'left' (100.0%, weight 1)\n"
        "|   age > 2 -> 'stayed' (100.0%, weight 1)\n"
        "plan != 'basic' -> 'new' (100.0%, weight 2)\n"
    )


def test_before_any_row():
    model = DynamicTreeClassifier()
    assert (model.predict_one([1]), model.predict_proba_one([1])) == (None, {})
    assert model.delete([1], missing_ok=True) == 0
    assert model.insert([], []).tolist() == []
    with pytest.raises(KeyError):
        model.delete_one(1)
    assert not hasattr(model.clear().refresh(), "classes_")


@pytest.mark.parametrize(
    "parameters",
    [
        {"epsilon": 1},
        {"epsilon": float("nan")},
        {"epsilon": "0.1"},
        {"schedule": "fast"},
        {"criterion": "squared_error"},
        {"max_depth": 0},
        {"max_depth": 2.5},
        {"min_samples_split": 1},
        {"min_samples_leaf": 0},
        {"min_gain": -1},
        {"window": 0},
        {"window": True},
        {"window": "a month"},
        {"window": "30"},
        {"window": dt.timedelta(0)},
        {"window": dt.timedelta.max},
        {"categorical_features": "plan"},
        {"categorical_features": ["plan"]},
        {"unknown_features": "ignore"},
    ],
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        DynamicTreeClassifier(**parameters).fit([[0]], [0])


def test_parameters_wait_for_the_next_fit_even_through_a_copy():
    model = copy.deepcopy(counted(8).set_params(max_depth=1))
    assert model.refresh().predict_one([7]) == 7
    assert model.fit(np.arange(8)[:, None], np.arange(8)).predict_one([7]) == 5.5


# Keys


def test_default_keys_count_on_past_every_integer_key():
    model = counted(3)
    assert model.insert([[0], [0]], [0, 0]).tolist() == [3, 4]
    model.delete([4])
    assert model.learn_one([0], 0) == 5
    assert model.learn_one([0], 0, key=np.int16(40)) == 40
    assert model.learn_one([0], 0, key="k50") == "k50"
    assert model.partial_fit([[0]], [0]).learn_one([0], 0) == 42
    assert keys_of(pickle.loads(pickle.dumps(model))) == [0, 1, 2, 3, 5, 40, "k50", 41, 42]
    model.learn_one([0], 0, key=2**63 - 1)
    with pytest.raises(ValueError, match="give keys"):
        model.learn_one([0], 0)


@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.Series, iter, lambda keys: pd.Series(keys, dtype="category")]
)
@pytest.mark.parametrize("keys", [[-5, 2**62, 0], ["007", "", "é" * 500]])
def test_keys_of_any_container(wrap, keys):
    model = DynamicTreeRegressor().fit([[0], [1], [2]], [0, 1, 2], keys=wrap(keys))
    assert model.upsert([[0]], [9], keys=wrap(keys[:1])).tolist() == keys[:1]
    assert model.delete(wrap(keys[1:])) == 2
    assert model.rows().to_pylist() == [{"key": keys[0], "x0": 0, "target": 9, "weight": 1}]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.insert([[7], [8]], [7, 8], keys=[9, 1]), ValueError, "key 1 is already held"),
        (lambda m: m.insert([[7], [8]], [7, 8], keys=[9, 9]), ValueError, "9 is given twice"),
        (lambda m: m.insert([[7], [8]], [7, 8], keys=["a", "a"]), ValueError, "'a' is given twice"),
        (lambda m: m.insert([[7], [8]], [7, 8], keys=[9]), ValueError, "keys has 1 values"),
        (lambda m: m.upsert([[7], [8]], [7, 8], keys=[1, None]), ValueError, "keys, row 1"),
        (lambda m: m.upsert([[7], [8]], [7, 8], keys=[1, 1.5]), ValueError, "integer or a string"),
        (lambda m: m.upsert([[7]], [7], keys=[2**64]), ValueError, "64 bits"),
        (lambda m: m.upsert([[7]], [7], keys=[1], times=["soon"]), ValueError, "times, row 0"),
        (lambda m: m.fit([[7], [8]], [7, 8], keys=[0, 0]), ValueError, "twice"),
        (lambda m: m.learn_one([7], 7, key=1), ValueError, "already held"),
        (lambda m: m.learn_one([7], 7, key=True), ValueError, "integer or a string"),
        (lambda m: m.learn_one([7], 1e301), ValueError, "beyond"),
        (lambda m: m.learn_one([7, 8], 7), ValueError, "2 values"),
        (lambda m: m.delete([0, 9]), KeyError, "key 9 is not held"),
        (lambda m: m.delete(["0"]), ValueError, "the keys held are integers"),
        (lambda m: m.delete([0, 0]), KeyError, "twice"),
        (lambda m: m.delete_one(9), KeyError, "key 9 is not held"),
        (lambda m: m.delete_rows([[0], [1]], [0, 2]), KeyError, "row 1 is not held"),
        (lambda m: m.delete_rows([[0], [0]], [0, 0]), KeyError, "row 1 is not held"),
        (lambda m: m.expire(5), ValueError, "duration"),
    ],
)
def test_a_refused_call_changes_nothing(call, error, message):
    model = counted(3)
    before = pickle.dumps(model)
    with pytest.raises(error, match=message):
        call(model)
    assert pickle.dumps(model) == before
    assert model.delete_rows([[0], [1], [2]], [0, 1, 2]) == 3


def test_missing_ok_counts_what_was_deleted():
    assert counted(3).delete([0, 0, 9, 2], missing_ok=True) == 2


def test_an_identical_upsert_is_free():
    model = counted(100)
    work = model.work_
    model.upsert(np.arange(100)[:, None], np.arange(100), keys=range(100))
    assert (model.work_, model.audit().max_staleness) == (work, 0)


def test_upserts_apply_in_order():
    model = counted(2)
    model.upsert([[0], [5], [0]], [1, 5, 2], [1, 1, 3], keys=[0, 5, 0])
    assert model.rows().to_pydict() == {
        "key": [0, 1, 5],
        "x0": [0, 1, 5],
        "target": [2, 1, 5],
        "weight": [3, 1, 1],
    }


def test_deleting_by_value_takes_the_oldest_copies():
    rng = np.random.default_rng(0)
    held = dict(enumerate(rng.integers(0, 3, 300).tolist()))
    model = DynamicTreeClassifier().fit([[None, "c"]] * 300, list(held.values()))
    for _ in range(100):
        key, label = int(rng.choice(list(held))), int(rng.integers(3))
        model.upsert([[None, "c"]], [label], keys=[key])
        held[key] = label
        model.delete_rows([[np.nan, "c"]], [label])
        del held[min(key for key in held if held[key] == label)]
    assert keys_of(model) == list(held)


def test_rows_keeps_columns_named_like_its_own():
    model = DynamicTreeClassifier().fit({"key": ["k"], "weight": [70]}, ["y"], keys=[3])
    assert model.rows().to_pylist() == [
        {"_key": 3, "key": "k", "weight": 70, "target": "y", "_weight": 1}
    ]


# Windows


def test_a_window_of_rows_keeps_the_last():
    model = counted(40_000, window=3)
    assert keys_of(model) == [39_997, 39_998, 39_999]
    model.upsert([[0]], [0], keys=[39_997])
    model.upsert([[0]], [0], keys=[39_998], times=[1])
    model.insert([[0], [0]], [0, 0])
    assert keys_of(model) == [39_998, 40_000, 40_001]
    with pytest.raises(KeyError):
        model.delete_one(39_997)


@pytest.mark.parametrize(
    "window",
    ["2d", "47h60min", "1d 24h", dt.timedelta(days=2), pd.Timedelta("2D"), np.timedelta64(2, "D")],
)
def test_a_window_of_time(window):
    def day(number):
        return dt.datetime(2024, 1, number)

    model = DynamicTreeRegressor(window=window)
    times = pd.Series([day(4), day(1), day(2), day(3)])
    model.fit([[0]] * 4, [0] * 4, keys=["d", "a", "b", "c"], times=times)
    assert keys_of(model) == ["d", "b", "c"]
    assert model.learn_one([0], 0, key="late", time=day(1)) == "late"
    model.upsert([[1]], [1], keys=["b"])
    model.upsert([[0]], [0], keys=["c"], times=[day(4)])
    assert model.rows()["time"].to_pylist() == [day(4), day(2), day(4)]
    model = pickle.loads(pickle.dumps(model))
    assert (model.expire(day(3)), model.expire(day(6).date()), keys_of(model)) == (0, 1, ["d", "c"])
    model.upsert([[0]], [0], keys=["c"], times=[day(1)])
    assert keys_of(model) == ["d"]


def test_a_window_of_time_needs_times():
    model = DynamicTreeRegressor(window="10s").fit([[0]], [0], times=[1.5])
    for call in (
        lambda: model.learn_one([0], 0),
        lambda: model.partial_fit([[0]], [0]),
        lambda: model.upsert([[1], [1]], [1, 1], keys=[0, 1]),
    ):
        with pytest.raises(ValueError, match="needs a time"):
            call()
    assert (model.predict_one([0]), model.expire(11.5), model.expire(11.6)) == (0, 0, 1)


def test_a_window_over_ever_new_values_stays_bounded():
    model = DynamicTreeClassifier(window=50)
    for step in range(3000):
        model.learn_one({"c": f"c{step}", "n": step % 2}, f"y{step // 2}", key=f"k{step}")
    assert len(model.classes_) <= 300
    assert model.encode([{"c": "c2999"}])[0, 0] < 150
    assert model.audit().ok
    assert model.refresh().classes_.tolist() == [f"y{step}" for step in range(1475, 1500)]


# Emptying and refreshing


def test_clear_keeps_the_classes_until_refresh():
    model = DynamicTreeClassifier().fit([[0], [1], [2]], ["b", "a", "a"]).clear()
    assert (model.n_rows_, model.classes_.tolist()) == (0, ["a", "b"])
    assert model.refresh().classes_.tolist() == []


@pytest.mark.parametrize("deleted", [1, 3, 200, 4000])
def test_refresh_gives_a_fresh_fit(deleted):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.random(5000), "c": [f"c{i // 3 % 700}" for i in range(5000)]})
    y = np.where(np.arange(5000) == 0, 9, X["n"] * 2 + rng.random(5000)).astype(int)
    model = DynamicTreeClassifier().fit(X, y, keys=[f"k{i}" for i in range(5000)])
    for key in range(deleted):
        model.delete_one(f"k{key}")
    fresh = DynamicTreeClassifier().fit(X[deleted:], y[deleted:])
    assert model.refresh().to_dict() == fresh.to_dict()
    np.testing.assert_array_equal(model.predict_proba(X), fresh.predict_proba(X))
    assert model.delete_rows(X[-1:], y[-1:]) == 1
    assert keys_of(model)[0] == f"k{deleted}"


def test_a_smaller_epsilon_costs_more_and_a_schedule_spreads_it():
    def costs(**parameters):
        model, works = counted(4000, **parameters), []
        for key in range(1000):
            works.append(model.work_)
            model.delete_one(key * 3)
        return np.diff(works)

    default, amortized = costs(), costs(schedule="amortized")
    assert costs(epsilon=0.02).sum() > 2 * default.sum() > 2 * amortized.sum()
    assert amortized.max() > 5 * default.max()
