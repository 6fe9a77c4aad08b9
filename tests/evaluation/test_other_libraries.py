"""Refit and river's models, against plain loops of those libraries' own calls."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from river import compose, datasets, ensemble, evaluate, linear_model, metrics, preprocessing, tree
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import sapwood
from sapwood import Refit
from sapwood.evaluation.baselines import baseline
from tests.oracles.scores import class_scores, value_scores


def customers(rows=400):
    """Text and numbers, both with gaps. The plans that churn are every other one to arrive."""
    rng = np.random.default_rng(0)
    plans = np.r_[np.arange(6), rng.integers(6, size=rows - 6)]
    size = rng.random(rows)
    X = pd.DataFrame(
        {
            "plan": [None if row % 29 == 28 else "abcdef"[plan] for row, plan in enumerate(plans)],
            "size": np.where(rng.random(rows) < 0.1, np.nan, size),
        }
    )
    value = plans % 2 + size + 0.2 * rng.standard_normal(rows)
    return X, np.where(value > 1, "yes", "no"), value


def refitted(estimator, X, y, every, window, delay=0):
    """The guesses and probabilities of the loop that a user would write."""
    guesses, probabilities = [None] * len(y), [{}] * len(y)
    for known in range(every, len(y) - delay, every):
        held = slice(max(known - window, 0), known)
        asked = slice(known + delay, known + delay + every)
        fitted = clone(estimator).fit(X[held], y[held])
        guesses[asked] = fitted.predict(X[asked]).tolist()
        if hasattr(fitted, "predict_proba"):
            rows = fitted.predict_proba(X[asked])
            probabilities[asked] = [dict(zip(fitted.classes_, p, strict=True)) for p in rows]
    return guesses, probabilities


def by_name(text, last):
    columns = (OneHotEncoder(handle_unknown="ignore"), text), (SimpleImputer(), ["size"])
    return make_pipeline(make_column_transformer(*columns), last)


LIGHT = {"n_estimators": 5, "min_child_samples": 3, "min_data_per_group": 3, "verbose": -1}


@pytest.mark.parametrize("delay", [0, 30])
@pytest.mark.parametrize(
    "estimator",
    [
        LGBMClassifier(**LIGHT, class_weight={"yes": 3, "no": 1}, n_jobs=1),
        HistGradientBoostingClassifier(max_iter=5),
        HistGradientBoostingClassifier(max_iter=5, monotonic_cst={"size": 1}),
        by_name(["plan"], LogisticRegression()),
        by_name(make_column_selector(dtype_include="category"), LogisticRegression()),
    ],
)
def test_refit_is_the_user_s_own_loop(estimator, delay):
    X, y, _ = customers()
    X = X.astype({"plan": "category"})
    expected = class_scores(y, *refitted(estimator, X, y, 90, 150, delay), 0, len(y), delay)
    for every in (1000, 47):
        result = sapwood.evaluate(Refit(estimator, 90, 150), X, y, delay=delay, every=every)
        assert result.scores == pytest.approx(expected)
    assert not hasattr(estimator, "classes_")


def test_a_pipeline_gets_text_as_text_even_where_a_batch_has_none():
    X, y, _ = customers(150)
    estimator = by_name(make_column_selector(dtype_exclude="number"), LogisticRegression())
    expected = class_scores(y, *refitted(estimator, X, y, 50, 1000), 0, len(y))
    batches = ((X[row : row + 29], y[row : row + 29]) for row in range(0, 150, 29))
    result = sapwood.evaluate(Refit(estimator, every=50), batches, every=28)
    assert result.scores == pytest.approx(expected)


@pytest.mark.parametrize("estimator", [LinearRegression(), LGBMRegressor(**LIGHT, n_jobs=1)])
def test_numbers_reach_a_regressor_unchanged(estimator):
    X = np.random.default_rng(0).random((200, 3))
    y = X @ [1, 2, 3] + X[:, 0] ** 2
    guesses, _ = refitted(estimator, X, y, 40, 100)
    scores = sapwood.evaluate(Refit(estimator, every=40, window=100), X, y).scores
    assert scores == pytest.approx(value_scores(y, guesses))


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LinearSVC(),
        StackingClassifier([("linear", LogisticRegression())], cv=2),
        RandomForestClassifier(10, random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(SimpleImputer(), LogisticRegression()),
        GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [5]}, cv=2),
        HistGradientBoostingClassifier(max_iter=20, max_bins=16),
        sapwood.DynamicTreeClassifier(min_samples_leaf=5),
    ],
)
def test_any_estimator_learns_from_text_and_gaps(estimator):
    X, y, _ = customers()
    X["empty"], X["many"] = np.nan, [f"shop {row % 40}" for row in range(len(X))]
    result = sapwood.evaluate(Refit(estimator, every=150), X, y, window=100)
    assert result.history["window_accuracy"][-1].as_py() > 0.8
    assert ("log_loss" in result.scores) != isinstance(estimator, LinearSVC)


def test_one_class_is_predicted_without_a_fit():
    y = ["a"] * 6 + ["b"] * 6
    result = sapwood.evaluate(Refit(LogisticRegression(), every=2, window=2), [[0]] * 12, y)
    assert result.scores["accuracy"] == 8 / 12


def test_a_second_evaluation_goes_on():
    X, y, _ = customers(200)
    model = Refit(LogisticRegression(), every=60)
    sapwood.evaluate(model, X[:50], y[:50])
    assert not hasattr(model, "estimator_")
    sapwood.evaluate(model, X[50:], y[50:])
    sapwood.evaluate(whole := clone(model), X, y)
    assert np.array_equal(model.estimator_.coef_, whole.estimator_.coef_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Refit(StandardScaler()), "classifier or regressor"),
        (Refit(LogisticRegression), "an instance"),
        (Refit(LogisticRegression(), every=0), "every must be"),
        (Refit(LogisticRegression(), window="30d"), "window must be"),
        (preprocessing.StandardScaler(), "neither a river classifier nor a regressor"),
    ],
)
def test_refusals(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sapwood.evaluate(model, [[0], [1]], [0, 1])


def test_refit_boosting_is_histogram_boosting_on_a_timer():
    X, y, _ = customers()
    model = baseline("refit-boosting").set_params(every=100, window=150, n_estimators=5)
    history = sapwood.evaluate(model, X, y, window=300, every=100).history.to_pylist()
    peer = HistGradientBoostingClassifier(max_iter=5, l2_regularization=1)
    guesses, proba = refitted(peer, X.astype({"plan": "category"}), y, 100, 150)
    expected = class_scores(y, guesses, proba, 100, 400)
    assert {name: history[-1][f"window_{name}"] for name in expected} == pytest.approx(expected)
    assert history[0]["accuracy"] > 0.4  # it does not wait for the first 100 rows


@pytest.mark.parametrize("delay", [0, 20])
def test_a_river_classifier_gets_the_rows_as_dicts(delay):
    X, y, _ = customers()
    rows = [{n: v for n, v in row.items() if not pd.isna(v)} for row in X.to_dict("records")]
    looped = tree.HoeffdingTreeClassifier(grace_period=20, delta=0.1, nominal_attributes=["plan"])
    model, guesses, probabilities = looped.clone(), [], []
    for row, x in enumerate(rows):
        guesses.append(looped.predict_one(x))
        probabilities.append(looped.predict_proba_one(x))
        if row >= delay:
            looped.learn_one(rows[row - delay], y[row - delay])
    result = sapwood.evaluate(model, X, y, delay=delay, every=77)
    assert result.scores == pytest.approx(class_scores(y, guesses, probabilities, 0, 400, delay))
    assert result.nodes == model.n_nodes > 1


def test_a_river_pipeline_on_river_s_data_scores_as_in_river():
    def features(x):
        return {"month": x["month"].month, "year": x["month"].year}

    def pipeline():
        scaled = compose.FuncTransformer(features) | preprocessing.StandardScaler()
        return scaled | linear_model.LinearRegression()

    rows, delay = list(datasets.AirlinePassengers()), dt.timedelta(days=90)
    theirs = evaluate.progressive_val_score(rows, pipeline(), metrics.MAE(), "month", delay)
    X, y = pd.DataFrame([x for x, _ in rows]), [y for _, y in rows]
    ours = sapwood.evaluate(pipeline(), X, y, times=X["month"], delay=delay)
    assert ours.scores["mae"] == pytest.approx(theirs.get())

    theirs = evaluate.progressive_val_score(rows, pipeline(), metrics.MAE())
    ours = sapwood.evaluate(pipeline(), datasets.AirlinePassengers())
    assert ours.scores["mae"] == pytest.approx(theirs.get())


def test_a_river_classifier_without_probabilities():
    model = ensemble.VotingClassifier([tree.HoeffdingTreeClassifier() for _ in range(2)])
    scores = sapwood.evaluate(model, datasets.Phishing().take(200)).scores
    assert scores["accuracy"] > 0.7
    assert "log_loss" not in scores
