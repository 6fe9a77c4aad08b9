"""Scores against scikit-learn's, from predictions that a plain loop makes."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import sapwood
from sapwood.evaluation.baselines import baseline
from sapwood.streams import read
from tests.oracles.scores import class_scores, value_scores


def table(labels, rows=300, seed=0):
    """The last label first appears two thirds of the way in."""
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    places = np.minimum(
        (x + 0.2 * rng.standard_normal(rows)).clip(0) * len(labels), len(labels) - 1
    )
    places = places.astype(int)
    places[: 2 * rows // 3] = places[: 2 * rows // 3].clip(max=len(labels) - 2)
    colour = rng.choice(["red", "green", None], rows)
    return pa.table({"x": x, "colour": colour.tolist(), "y": [labels[i] for i in places]})


def without_times(result):
    return result.history.drop_columns(["seconds", "slowest"]).to_pandas()


def majority_probabilities(y, delay):
    for row in range(len(y)):
        counts = Counter(y[: max(row - delay, 0)])
        yield {label: counts[label] / counts.total() for label in sorted(counts)}


@pytest.mark.parametrize("delay", [0, 1, 45, 1000])
@pytest.mark.parametrize("labels", [["a", "b"], ["b", "a"], [5, 7, 0], [True, False]])
def test_every_checkpoint_matches_scikit_learn(labels, delay):
    data = table(labels)
    y = data["y"].to_pylist()
    proba = list(majority_probabilities(y, delay))
    guesses = [max(p, key=p.get, default=None) for p in proba]
    result = sapwood.evaluate(baseline("majority"), data, window=110, every=80, delay=delay)

    assert result.history["rows"].to_pylist() == [80, 160, 240, 300]
    for point in result.history.to_pylist():
        stop = point["rows"]
        for prefix, start in [("", 0), ("window_", max(stop - 110, 0))]:
            expected = class_scores(y, guesses, proba, start, stop, delay)
            got = {name: point[prefix + name] for name in expected}
            assert got == pytest.approx(expected, nan_ok=True)
    assert result.scores == pytest.approx(
        class_scores(y, guesses, proba, 0, 300, delay), nan_ok=True
    )


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("name", ["no-change", "majority"])
def test_regression_errors_match_scikit_learn(name, delay):
    y = np.random.default_rng(0).standard_normal(200).cumsum() + 1e9
    known = [y[: max(row - delay, 0)] for row in range(200)]
    guesses = [None if not len(k) else k[-1] if name == "no-change" else k.mean() for k in known]
    result = sapwood.evaluate(baseline(name, False), y[:, None], y, window=50, delay=delay)
    # Means near 1e9 are rounded to about 1e-7, and not alike in NumPy and in the baseline.
    assert result.scores == pytest.approx(value_scores(y, guesses), abs=1e-6)
    last = result.history.to_pylist()[-1]
    expected = value_scores(y[-50:], guesses[-50:])
    assert {name: last[f"window_{name}"] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("delay", [0, 3, 100])
@pytest.mark.parametrize("name", ["no-change", "majority", "refit"])
def test_the_batch_size_changes_no_digit(name, delay):
    data = table(["m", "z"], rows=150)

    def run(size):
        model = baseline(name)
        if name == "refit":
            model.set_params(epsilon=0.9)
        return without_times(sapwood.evaluate(model, data.to_batches(size), window=40, delay=delay))

    for size in (1, 37):
        pd.testing.assert_frame_equal(run(size), run(150), check_exact=True)


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("classifies", [True, False])
def test_refit_is_a_tree_refitted_on_the_window(classifies, delay):
    rng = np.random.default_rng(1)
    X = rng.random((200, 3))
    y = X[:, 0] + 0.2 * rng.random(200)
    y = (y > 0.6) ^ (y[0] > 0.6) if classifies else y
    tree = (DecisionTreeClassifier if classifies else DecisionTreeRegressor)(
        max_depth=10, random_state=0
    )
    guesses, due = [], 1
    for row in range(200):
        guesses.append(tree.predict(X[row : row + 1])[0] if row > delay else None)
        if (known := row - delay + 1) == due:
            tree.fit(X[:known][-60:], y[:known][-60:])
            due += max(1, round(0.5 * min(known, 60) / 2))

    model = baseline("refit", classifies).set_params(window=60, epsilon=0.5)
    scores = sapwood.evaluate(model, X, y, delay=delay, every=33).scores
    if classifies:
        assert scores["accuracy"] == np.mean(np.array(guesses) == y)
    else:
        assert scores["mae"] == pytest.approx(value_scores(y, guesses)["mae"])


def test_the_first_row_counts_as_wrong():
    scores = sapwood.evaluate(baseline("no-change"), [[0]] * 4, ["a"] * 4).scores
    assert scores["accuracy"] == 0.75
    assert scores["temporal_kappa"] == 0


def test_previous_label_on_electricity(data_folder):
    result = sapwood.evaluate(baseline("no-change"), read(data_folder / "electricity.parquet"))
    assert (result.rows, round(result.scores["accuracy"], 3)) == (45_312, 0.853)


def test_every_kind_of_input_gives_the_same_result():
    data = table(["a", "b", "c"], rows=60)
    X, y = data.drop_columns("y"), data["y"].to_pylist()
    inputs = [
        (data,),
        (data.select(["y", "x", "colour"]), "y"),
        (data.to_pandas(),),
        (X.to_pandas(), data.to_pandas()[["y"]].to_numpy()),
        (pl.from_arrow(data), "y"),
        (data.to_pylist(), "y"),
        (data.to_pydict(), "y"),
        (data.to_reader(7),),
        ([batch.to_pydict() for batch in data.to_batches(7)], "y"),
        (((X.slice(i, 20).to_pandas(), y[i : i + 20]) for i in (0, 20, 40)),),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A column-vector")
        first, *others = (
            without_times(sapwood.evaluate(baseline("majority"), *given, window=9, delay=4))
            for given in inputs
        )
    for other in others:
        pd.testing.assert_frame_equal(other, first)


def test_without_probabilities():
    result = sapwood.evaluate(baseline("majority"), table([0, 1]), probabilities=False)
    assert list(result.scores) == ["accuracy", "balanced_accuracy", "kappa", "temporal_kappa"]


@pytest.mark.parametrize("delay", [0, 10])
def test_an_error_names_the_row_in_the_stream(delay):
    data = pa.table({"x": range(100), "y": [None if i == 77 else "a" for i in range(100)]})
    with pytest.raises(ValueError, match="y, row 77: the label is missing"):
        sapwood.evaluate(baseline("majority"), data.to_batches(30), every=25, delay=delay)


def test_a_bad_table_changes_nothing():
    model = baseline("majority")
    with pytest.raises(ValueError, match="row 4999: infinity"):
        sapwood.evaluate(model, np.r_[np.zeros(4999), np.inf][:, None], np.zeros(5000, int))
    assert not model.__sklearn_is_fitted__()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([],), {}, "no rows"),
        ((np.zeros((3, 2)),), {}, "pass y"),
        ((np.zeros((3, 2)), [1, 2]), {}, "y has 2 values"),
        ((table([0, 1]), "Y"), {}, "did you mean 'y'"),
        (("data.csv",), {}, "sapwood.streams.read"),
        ((table([0, 1]),), {"delay": -1}, "delay must be"),
        ((table([0, 1]),), {"delay": "soon"}, "delay must be"),
        ((table([0, 1]),), {"delay": "1d"}, "need times"),
        ((table([0, 1]),), {"delay": "1d", "times": [0, 2, 1] * 100}, "times, row 2: .* sort"),
        ((table([0, 1]),), {"window": 0}, "window must be"),
        ((table([0, 1]),), {"every": 0.5}, "every must be"),
        (([table([0, 1]), table([0, 1]).drop_columns("x")],), {"delay": 2}, "lacks the column"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sapwood.evaluate(baseline("majority"), *arguments, **options)


def test_another_library_s_model_is_refused():
    with pytest.raises(TypeError, match=r"in sapwood\.Refit"):
        sapwood.evaluate(DecisionTreeClassifier(), table([0, 1]))
