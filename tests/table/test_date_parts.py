"""Boosting learns from the parts of dates, while its user sees only the columns that were given."""

import datetime as dt
import pickle

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import sapwood
from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor
from sapwood.table.schema import Schema

PARTS = {"hour": "hour", "weekday": "day_of_week", "day_of_year": "day_of_year"}  # and in pandas


def payments(rows, seed=0):
    """Fraud is likelier at night, at the weekend, and on an account that is under a month old."""
    rng = np.random.default_rng(seed)
    paid = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365 * 86400, rows), "s")
    age = pd.to_timedelta(rng.integers(0, 200 * 86400, rows), "s")
    X = pd.DataFrame({"amount": rng.exponential(50, rows), "opened": paid - age, "paid": paid})
    X["shop"] = rng.choice(["a", "b", "c"], rows)
    score = X.amount / 100 + 2 * (paid.hour < 5) + (paid.day_of_week > 4) + 2 * (age.days < 30) - 3
    y = (rng.random(rows) < 1 / (1 + np.exp(-score))).to_numpy()
    X.loc[rng.random(rows) < 0.05, "opened"] = pd.NaT
    return X, y


def by_pandas(X):
    parts = {f"{p}({n})": getattr(X[n].dt, PARTS[p]) for n in ("opened", "paid") for p in PARTS}
    return pd.DataFrame(parts | {"paid - opened": (X.paid - X.opened).dt.total_seconds()})


def boosting(**parameters):
    defaults = {"n_estimators": 8, "date_parts": True, "random_state": 0}
    return DynamicBoostingClassifier(**defaults | parameters)


X, y = payments(400)
ROWS = X.to_dict("records")


@pytest.fixture(scope="module")
def model():
    return boosting().fit(X, y)


def test_the_parts_help():
    (train, labels), (test, truth) = payments(3000, 1), payments(3000, 2)
    without, with_parts = (
        roc_auc_score(truth, each.fit(train, labels).decision_function(test))
        for each in (boosting(n_estimators=30, date_parts=False), boosting(n_estimators=30))
    )
    assert with_parts > without + 0.08


def test_the_parts_are_those_of_the_calendar(model):
    rng = np.random.default_rng(0)
    seconds = rng.integers(-60_000_000_000, 250_000_000_000, (3000, 2)).astype("datetime64[s]")
    edges = ["1900-12-31", "1969-12-31T23:59:59", "1970-01-01", "2000-12-31", "2001-01-01", "NaT"]
    seconds[: len(edges), 1] = edges
    wide = pd.DataFrame(
        {"amount": 1.0, "opened": seconds[:, 0], "paid": seconds[:, 1], "shop": "a"}
    )
    np.testing.assert_array_equal(model.encode(wide)[:, 4:], by_pandas(wide))


def test_the_model_is_that_of_a_table_with_the_parts_added(model):
    whole = X.join(by_pandas(X))
    plain = boosting(date_parts=False).fit(whole, y)
    np.testing.assert_array_equal(model.predict_proba(X), plain.predict_proba(whole))
    shares = dict(zip(whole, plain.feature_importances_, strict=True))
    for name in ("opened", "paid"):
        shares[name] += sum(shares[f"{p}({name})"] for p in PARTS) + shares["paid - opened"] / 2
    np.testing.assert_allclose(model.feature_importances_, [shares[name] for name in X])


def test_contributions_go_to_the_dates_and_add_up(model):
    exported = lightgbm.Booster(model_str=model.to_lightgbm())
    names = [*X, *by_pandas(X), "base"]
    peer = pd.DataFrame(exported.predict(model.encode(X), pred_contrib=True), columns=names)
    for name in ("opened", "paid"):
        peer[name] += sum(peer[f"{p}({name})"] for p in PARTS) + peer["paid - opened"] / 2
    for each in (model, model.freeze()):
        values = each.shap_values(X)
        np.testing.assert_allclose(values, peer[[*X, "base"]], atol=1e-9)
        np.testing.assert_allclose(values.sum(axis=1), model.decision_function(X))
        contributions = each.explain(ROWS[0]).contributions
        assert contributions == pytest.approx(dict(zip(X, values[0], strict=False)))


def test_only_the_rules_show_the_parts(model):
    assert model.n_features_in_ == model.freeze().n_features_in_ == 4
    assert list(model.feature_names_in_) == list(model.freeze().feature_names_in_) == list(X)
    assert model.rows().column_names == ["key", *X, "target", "weight"]
    rules = model.export_text()
    assert "hour(paid) <= 4.5" in rules
    assert "paid - opened <= " in rules
    with pytest.raises(ValueError, match=r"unknown column 'hour\(paid\)'"):
        model.predict_one(ROWS[0] | {"hour(paid)": 3})


def test_every_way_in_gives_the_same_answer(model, tmp_path):
    expected = model.predict_proba(X)
    model.save(tmp_path / "model")
    model.freeze().save(tmp_path / "predictor")
    loaded = [sapwood.load(tmp_path / name) for name in ("model", "predictor")]
    in_tokyo = X.assign(paid=X.paid.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for each in (model, pickle.loads(pickle.dumps(model)), *loaded):
        for table in (ROWS, X.to_numpy(), pl.from_pandas(X), X[X.columns[::-1]], in_tokyo):
            np.testing.assert_allclose(each.predict_proba(table), expected)
        for rows in (ROWS, X.to_numpy().tolist(), list(in_tokyo.itertuples(index=False))):
            found = [each.predict_proba_one(row)[True] for row in rows[:40]]
            np.testing.assert_allclose(found, expected[:40, 1])
    exported = lightgbm.Booster(model_str=model.to_lightgbm())
    np.testing.assert_allclose(exported.predict(model.encode(X)), expected[:, 1])


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize("late", ["opened", "paid", "shop"])
def test_a_model_that_meets_a_column_late_becomes_a_fresh_fit(late, in_batches):
    rows = [{n: v for n, v in row.items() if n != late or at > 20} for at, row in enumerate(ROWS)]
    settings = {"max_features": 0.5, "unknown_features": "add"}
    if late != "shop":
        rows = [{late: None} | row for row in rows]
    model = boosting(**settings)
    for start in range(0, 100, 10):
        if in_batches:
            model.insert(rows[start : start + 10], y[start : start + 10])
        for at in () if in_batches else range(start, start + 10):
            model.learn_one(rows[at], y[at])
    copy = pickle.loads(pickle.dumps(model))
    as_lists = [model.predict_proba_one(row)[True] for row in X.to_numpy().tolist()]
    np.testing.assert_allclose(copy.predict_proba(X)[:, 1], as_lists)
    assert model.audit().ok
    assert model.delete_rows(rows[:2], y[:2]) == 2
    fresh = boosting(**settings).fit(rows[2:100], y[2:100], keys=range(2, 100))
    np.testing.assert_array_equal(model.freeze().predict_proba(X), fresh.predict_proba(X))
    assert model.learn_one(ROWS[0], True) == 100


def test_an_upsert_need_not_name_the_parts():
    model = boosting().fit(X, y)
    model.upsert(ROWS[:2], y[:2], keys=[0, 1])
    assert model.audit().exact
    model.upsert([ROWS[0] | {"paid": None}], y[:1], keys=[0])
    with pytest.raises(ValueError, match="column 'paid', row 0: it is left out"):
        model.upsert([{n: v for n, v in ROWS[1].items() if n != "paid"}], y[:1], keys=[1])


@pytest.mark.parametrize("constraint", [{"paid": 1}, {2: 1}, [0, 0, 1, 0]])
def test_a_constrained_date_has_no_parts(constraint):
    model = boosting(monotonic_cst=constraint).fit(X, y)
    model.learn_one(ROWS[0], True)
    later = pd.DataFrame(ROWS[:1] * 500).assign(paid=pd.date_range("2024", freq="17h", periods=500))
    assert model.encode(later).shape[1] == 4 + 3
    assert (np.diff(model.decision_function(later)) >= 0).all()


def test_places_count_only_the_features():
    day = dt.datetime(2024, 1, 1)
    model = DynamicBoostingRegressor(
        5, date_parts=True, unknown_features="add", categorical_features=[1], monotonic_cst={2: 1}
    )
    model.learn_one({"a": day}, 0.0)
    model.insert([{"a": day, "b": i % 2, "c": i} for i in range(200)], -np.arange(200.0))
    np.testing.assert_array_equal(model.encode([[day, 7, 5]]), [[1704067200, 0, 0, 1, -1, 5]])
    assert np.ptp(model.predict([[day, 0, 5], [day, 0, 190]])) == 0


def test_a_refit_follows_the_parameters(model):
    changed = boosting(date_parts="auto").fit(X, y)
    assert changed.encode(X).shape[1] == 4
    assert DynamicBoostingClassifier().fit(X[:30], y[:30]).encode(X).shape[1] == 4 + 7
    changed.set_params(date_parts=True).refit()
    np.testing.assert_array_equal(changed.predict_proba(X), model.predict_proba(X))
    assert changed.set_params(categorical_features=["opened"]).refit().encode(X).shape[1] == 4 + 3
    with pytest.raises(ValueError, match="date_parts must be 'auto', True or False"):
        boosting(date_parts="yes").fit(X, y)


def test_only_a_few_dates_are_compared():
    table = {f"d{at}": X.paid for at in range(6)}
    assert boosting().fit(table, y).encode(table).shape[1] == 6 + 6 * 3 + 6


@pytest.mark.parametrize(
    "part", [[4, 0, 9, 9], [4, 0, 0, 0], [4, 7, 1, 1], [4, 3, 1, 1], [99, 0, 1, 1], [4, 0, -2, -2]]
)
def test_a_damaged_part_is_refused(model, part):
    state = model._core.schema.state()
    with pytest.raises(ValueError, match="a part of a date is damaged"):
        Schema(True).restore(state | {"parts": [part, *state["parts"][1:]]})
