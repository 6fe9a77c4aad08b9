"""Every real model's evaluation against a plain loop of its one-row calls."""

import datetime as dt
from copy import deepcopy

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone

import sapwood
from sapwood import catalog
from sapwood.evaluation.baselines import baseline
from tests.oracles.scores import class_scores, value_scores

SMALL = {
    "grace_period": 20,
    "reevaluation_period": 20,
    "leaf_prediction": "naive-bayes",
    "window": 150,
    "n_estimators": 3,
    "random_state": 0,
}


def small(name, classifies=True):
    model = catalog.make(name, classifies)
    return model.set_params(**{n: v for n, v in SMALL.items() if n in model.get_params()})


def stream(late_label):
    """A category and, if given, a label that first appear in the middle of a batch."""
    rng = np.random.default_rng(0)
    rows = []
    for i in range(500):
        x, colour = rng.random(), str(rng.choice(["red", "green", "blue"][: 2 + (i > 270)]))
        y = "z" if (x > 0.5) ^ (colour == "red" and rng.random() < 0.7) else "m"
        y = late_label if late_label and i > 330 and x < 0.3 else y
        rows.append(({"colour": colour, "x": None if i % 17 == 5 else x}, y))
    return [x for x, _ in rows], [y for _, y in rows]


def by_hand(model, X, y, delay, classifies=True, times=None):
    def learn(row):
        model.learn_one(X[row], y[row], **({} if times is None else {"time": times[row]}))

    guesses, probabilities = [], []
    for row, x in enumerate(X):
        guesses.append(model.predict_one(x))
        probabilities.append(model.predict_proba_one(x) if classifies else None)
        if row >= delay:
            learn(row - delay)
    for row in range(len(X) - delay, len(X)):
        learn(row)
    return guesses, probabilities


@pytest.mark.parametrize(("late_label", "delay"), [(None, 0), ("a", 0), ("a", 60)])
@pytest.mark.parametrize("name", catalog.MODELS)
def test_classifiers(name, late_label, delay):
    X, y = stream(late_label)
    looped = small(name)
    guesses, probabilities = by_hand(looped, X, y, delay)
    expected = class_scores(y, guesses, probabilities, 0, len(y), delay)
    table = pa.Table.from_pylist(X).append_column("y", pa.array(y))
    for size in (7, 500):
        model = small(name)
        result = sapwood.evaluate(model, table.to_batches(size), delay=delay)
        assert result.scores == pytest.approx(expected, nan_ok=True, rel=1e-9)
        described = model.to_dict()
        assert described == looped.to_dict()
        assert result.nodes == sum(len(t["nodes"]) for t in described.get("trees", [described]))
        assert result.seconds >= result.history["slowest"][0].as_py() > 0


@pytest.mark.parametrize("name", [n for n, entry in catalog.MODELS.items() if entry.regressor])
def test_regressors(name):
    X, labels = stream(None)
    y = [(x["x"] or 0) + (label == "z") for x, label in zip(X, labels, strict=True)]
    guesses, _ = by_hand(small(name, False), X, y, 3, classifies=False)
    result = sapwood.evaluate(small(name, False), X, y, delay=3, every=64)
    assert result.scores == pytest.approx(value_scores(y, guesses))


def test_a_fitted_model_goes_on():
    X, y = stream(None)
    model = small("fudyadt").fit(X[:100], y[:100])
    guesses, probabilities = by_hand(clone(model).fit(X[:100], y[:100]), X[100:], y[100:], 0)
    expected = class_scores(y[100:], guesses, probabilities, 0, 400)
    assert sapwood.evaluate(model, X[100:], y[100:], every=30).scores == pytest.approx(expected)


def test_a_model_that_reuses_its_label_codes():
    y = [row // 3 for row in range(2400)]
    X = [[label] for label in y]
    guesses, _ = by_hand(sapwood.DynamicTreeClassifier(window=6), X, y, 1)
    result = sapwood.evaluate(sapwood.DynamicTreeClassifier(window=6), X, y, delay=1, every=100)
    assert result.scores["accuracy"] == np.mean([g == t for g, t in zip(guesses, y, strict=True)])
    assert result.scores["accuracy"] > 0.3
    assert result.scores["balanced_accuracy"] == pytest.approx(result.scores["accuracy"])


@pytest.mark.parametrize("delay", [0, 9])
def test_a_window_that_is_a_duration(delay):
    X, y = stream("a")
    hours = np.random.default_rng(0).integers(-2, 5, len(y)).cumsum()
    times = np.datetime64("2024-01-01T00:00:00") + hours.astype("m8[h]")
    looped = sapwood.DynamicTreeClassifier(window="3d")
    guesses, probabilities = by_hand(looped, X, y, delay, times=times)
    expected = class_scores(y, guesses, probabilities, 0, len(y), delay)
    table = pa.Table.from_pylist(X).append_column("y", [y]).append_column("on", [times])
    for given, when in [((X, y), times), ((table.to_batches(7),), "on")]:
        model = clone(looped)
        result = sapwood.evaluate(model, *given, times=when, delay=delay)
        assert result.scores == pytest.approx(expected, nan_ok=True)
        assert model.rows() == looped.rows()
    with pytest.raises(ValueError, match="need times"):
        sapwood.evaluate(clone(looped), X, y)


@pytest.mark.parametrize(
    "model",
    [
        small("fudy-wc"),
        small("plastic"),
        sapwood.DynamicTreeClassifier(window="3d"),
        baseline("no-change"),
    ],
)
def test_a_delay_that_is_a_duration(model):
    X, y = stream("a")
    hours = np.random.default_rng(0).choice([0, 0, 1, 2, 40], len(y)).cumsum()
    times = np.datetime64("2024-01-01T00:00:00") + hours.astype("m8[h]")
    is_rule = not hasattr(model, "predict_proba_one")
    looped = sapwood.DynamicTreeClassifier(window=1) if is_rule else clone(model)
    guesses, probabilities, repeats, known = [], [], 0, 0
    for row, x in enumerate(X):
        while known < row and hours[known] + 6 <= hours[row]:
            timed = {"time": times[known]} if getattr(model, "window", None) == "3d" else {}
            looped.learn_one(X[known], y[known], **timed)
            known += 1
        guesses.append(looped.predict_one(x))
        probabilities.append(looped.predict_proba_one(x))
        repeats += known > 0 and y[known - 1] == y[row]
    expected = class_scores(y, guesses, probabilities, 0, len(y))
    expected["temporal_kappa"] = (expected["accuracy"] * len(y) - repeats) / (len(y) - repeats)
    table = pa.Table.from_pylist(X).append_column("y", [y]).append_column("on", [times])
    for size, delay in [(500, "6h"), (7, dt.timedelta(hours=6)), (99, np.timedelta64(6, "h"))]:
        result = sapwood.evaluate(deepcopy(model), table.to_batches(size), times="on", delay=delay)
        assert result.scores == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    "delay", [dt.timedelta(0), np.timedelta64(0, "D"), np.timedelta64(0, "ns")]
)
def test_a_duration_of_zero_is_no_delay(delay):
    X, y = [[1]] * 4, list("aaaa")
    assert sapwood.evaluate(small("ht"), X, y, delay=delay).scores["accuracy"] == 0.75


def test_a_time_that_goes_back_between_batches_is_named():
    table = pa.table({"x": range(6), "on": [1, 2, 3, 2, 5, 6], "y": list("ababab")})
    with pytest.raises(ValueError, match="times, row 3: the time is earlier"):
        sapwood.evaluate(small("ht"), table.to_batches(3), times="on", delay="1s")


def days(count):
    return np.datetime64("2024-01-01") + np.arange(count)


@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize("size", [None, 7, 1])
def test_a_wrong_year_is_refused_before_it_empties_the_window(size, delay):
    times = days(30)
    times[20] = np.datetime64("2204-01-21")
    table = pa.table({"x": range(30), "on": times, "y": list("ab" * 15)})
    model = sapwood.DynamicTreeClassifier(window="90d").fit({"x": [0]}, ["a"], times=times[:1])
    given = table if size is None else table.to_batches(size)
    with pytest.raises(ValueError, match=r"times, row 20: 2204-01-21 is over a year past"):
        sapwood.evaluate(model, given, times="on", delay=delay)
    assert 0 in model
    assert size is not None or model.n_rows_ == 1


def test_rows_too_old_for_the_window_are_warned_of():
    times = days(30)
    times[20] -= 1000
    model = sapwood.DynamicTreeClassifier(window="90d")
    with pytest.warns(UserWarning, match="1 row was dropped as too old"):
        sapwood.evaluate(model, [[0]] * 30, list("ab" * 15), times=times)
    assert model.n_rows_ == 29


def test_a_window_of_time_keeps_the_limit_on_rows():
    X, y = [[0]] * 30, list("ab" * 15)
    roomy = sapwood.DynamicTreeClassifier(window="5d", max_rows=10)
    assert sapwood.evaluate(roomy, X, y, times=days(30)).rows == 30
    with pytest.raises(ValueError, match=r"row 10: .* max_rows is 10"):
        sapwood.evaluate(clone(roomy).set_params(window="90d"), X, y, times=days(30))
