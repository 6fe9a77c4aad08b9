"""Shards answer as the same models do in one process."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import sapwood
from sapwood import (
    DynamicBoostingClassifier,
    DynamicBoostingRegressor,
    DynamicForestClassifier,
    DynamicForestRegressor,
    ShardedForest,
)
from sapwood.model.predictor import PredictorHandle
from sapwood.sharded import shard
from sapwood.sharded.rows import shard_of
from tests.sharded.customers import FEATURES, FOREST, InOneProcess, arguments, customers

NEWER_PARAMETERS = {"class_weight": {"high": 3}, "shrinkage": 10, "categorical_splits": "subset"}


def held_by_workers(client):
    return client.run(lambda: sorted(folder.name for folder in shard._held))


def test_keys_are_spread_evenly():
    for keys in (np.arange(0, 80_000, 8), np.array([f"user {i}" for i in range(10_000)], object)):
        assert np.bincount(shard_of(keys, 8)) == pytest.approx(1250, rel=0.1)
    assert shard_of(np.array(["a", -5], object), 97)[1] == shard_of(np.array([-5]), 97)[0]


def test_it_predicts_as_the_same_shards_in_one_process(client):
    rows, local = customers(1200), InOneProcess(FOREST, 3)
    changes = customers(20, first=1190, seed=1)
    changes.loc[3, ["label", "plan"]] = "a new label", "a new plan"
    with ShardedForest(FOREST, n_shards=3, client=client) as model:
        model.fit(**arguments(rows))
        local.upsert(**arguments(rows))
        assert sorted(map(len, held_by_workers(client).values())) == [1, 2]
        for each in (model, local):
            each.upsert(**arguments(changes))
            each.delete(range(0, 90, 3))
        X = pd.concat([rows, changes])[FEATURES]
        expected = local.answers(X)
        assert model.predict_proba(X) == pytest.approx(expected, abs=1e-12)
        assert model.classes_.tolist() == ["a new label", "high", "low"]
        assert model.predict(X).tolist() == model.classes_[expected.argmax(axis=1)].tolist()
        assert model.n_rows_ == 1180
    assert not any(held_by_workers(client).values())


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (DynamicBoostingClassifier(5, class_weight="balanced", random_state=0), "label"),
        (DynamicBoostingRegressor(5, loss="poisson", random_state=0), "value"),
        (clone(FOREST).set_params(**NEWER_PARAMETERS), "label"),
    ],
)
def test_other_estimators_are_sharded_reopened_and_frozen(client, tmp_path, estimator, target):
    rows, local = customers(600), InOneProcess(estimator, 2)
    local.upsert(**arguments(rows, target))
    local.delete(range(40))
    for each in local.shards:
        each.refresh()
    X = rows[FEATURES]
    with ShardedForest(estimator, n_shards=2, client=client, directory=tmp_path / "m") as model:
        model.fit(**arguments(rows, target)).delete(range(40))
    with ShardedForest.open(tmp_path / "m", client=client) as model:
        model.refresh().freeze().save(tmp_path / "frozen")
        ask = "predict_proba" if target == "label" else "predict"
        answers = getattr(model, ask)(X)
        if target == "label":
            assert np.exp(model.predict_log_proba(X)) == pytest.approx(answers)
    assert answers == pytest.approx(local.answers(X), abs=1e-12)
    assert np.array_equal(getattr(sapwood.load(tmp_path / "frozen"), ask)(X), answers)


@pytest.mark.parametrize("labels", [[2023, 2024], [1, 0]])
def test_columns_labelled_with_numbers_are_matched_by_label(client, labels):
    X = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=labels)
    y, turned = X[labels[0]] > 0.5, X[labels[::-1]]
    with ShardedForest(FOREST, n_shards=2, client=client) as model:
        model.fit(X[:100], y[:100]).insert(turned[100:], y[100:])
        assert model.score(X, y) > 0.9
        for each in (model, model.freeze()):
            assert np.array_equal(each.predict_proba(turned), model.predict_proba(X))
        assert [each.predict_one(x) for _, x in turned.iterrows()] == model.predict(X).tolist()


def test_it_starts_empty_and_takes_new_columns(client):
    forest = clone(FOREST).set_params(unknown_features="add")
    with ShardedForest(forest, n_shards=4, client=client) as model:
        with pytest.raises(NotFittedError):
            model.predict([{"a": 1}])
        assert model.insert([{"a": 1}], ["x"]).tolist() == [0]
        assert model.predict([{"a": 2, "b": 3}]).tolist() == ["x"]
        model.upsert([{"b": "p"}, {"a": 2}], ["y", "y"], keys=["k", 5])
        for each in (model, model.freeze()):
            absent, blank = each.predict_proba([{"a": 2}]), each.predict_proba([[2, None]])
            assert np.array_equal(absent, blank)
            assert each.predict([]).tolist() == []
        assert model.delete([0, "k", 5]) == 3
        for each in (model, model.freeze(forget=False), model.refresh()):
            with pytest.raises(NotFittedError, match="no answer"):
                each.predict([{"a": 1}])
    with pytest.raises(ValueError, match="closed"):
        model.insert([{"a": 1}], ["x"])


@pytest.mark.parametrize(
    ("kind", "names"), [(DynamicForestClassifier, "abc"), (DynamicForestRegressor, range(3))]
)
def test_a_column_that_only_one_shard_has_met(client, tmp_path, kind, names):
    X = np.random.default_rng(0).random((60, 3))
    rows = [dict(zip(names, row, strict=True)) for row in X]
    early = [dict(zip(names[:2], row[:2], strict=True)) for row in X]
    forest = kind(3, unknown_features="add", random_state=0)
    with ShardedForest(forest, n_shards=3, client=client) as model:
        model.fit(early, (X[:, 0] > 0.5).astype(int)).insert(rows[:1], [1])
        expected = model.predict(rows).tolist()
        assert model.predict(X).tolist() == expected
        *parts, base = model.shap_values(rows)[0]
        why = model.freeze().explain(rows[0], label=1 if kind is DynamicForestClassifier else None)
        assert parts == pytest.approx([why.contributions.get(name, 0) for name in names])
        assert base + sum(parts) == pytest.approx(why.prediction)
        model.freeze().save(tmp_path / "frozen")
    frozen = sapwood.load(tmp_path / "frozen")
    assert frozen.predict(X).tolist() == frozen.predict(rows).tolist() == expected
    series = [pd.Series(row) for row in rows]
    for each in (X, rows, series):
        assert [frozen.predict_one(x) for x in each] == expected
        assert frozen.explain(each[0]) == frozen.explain(rows[0])
    with pytest.raises(ValueError, match="the row has 4 values, but the model has 3"):
        frozen.predict_one([1, 2, 3, 4])


def test_default_keys_are_never_negative(client):
    with ShardedForest(FOREST, n_shards=1, client=client) as model:
        model.fit([[1], [2]], ["a", "b"], keys=["text", -5])
        assert model.insert([[3]], ["a"]).tolist() == [0]


def test_shards_vote_by_weight(client):
    keys, X = np.arange(40), np.zeros((40, 1))
    homes = shard_of(keys, 4)
    y, weights = 100.0 * (1 + homes), np.array([0.5, 0, 0.125, 0])[homes]
    with ShardedForest(DynamicBoostingRegressor(1), n_shards=4, client=client) as model:
        model.fit(X, y, weights)
        for row, weight in [(0, weights[0]), (1, 3), (2, 1e18), (2, 0.25), (1, 0)]:
            weights[row] = weight
            model.upsert(X[:1], y[[row]], [weight], keys=[row])
            for each in (model, model.freeze()):
                assert each.predict(X[:1]) == pytest.approx(np.average(y, weights=weights))
        model.delete(keys[weights > 0])
        with pytest.raises(NotFittedError, match="no answer"):
            model.predict(X)


def test_shards_read_dates_as_one_model_does(client):
    days = [date(year, 1, 2) for year in (1970, 2024)] * 20
    forest = DynamicForestRegressor(2, max_samples=1.0)
    with ShardedForest(forest, n_shards=2, client=client) as model:
        model.fit({"day": days}, [0, 1] * 20).insert({"day": days[:1]}, [0])
        frozen = model.freeze()
        for each in (model, frozen):
            assert each.predict({"day": [days[0], 20240102, 19700102]}).tolist() == [0, 1, 0]
        assert frozen.predict_one({"day": 20240102}) == 1


def test_the_predictor_knows_where_any_shard_learned_missing_values(client):
    X = [{"a": n, "b": n} for n in range(20)] + [{"a": 1}]
    with ShardedForest(FOREST, client=client) as model:
        frozen = model.fit(X, [0, 1, 1] * 7).freeze()
    assert list(PredictorHandle(frozen).schema.learned_missing) == [1]
