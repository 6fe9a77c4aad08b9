"""What is refused changes no shard."""

import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from sapwood import (
    DynamicBoostingClassifier,
    DynamicBoostingRegressor,
    DynamicForestClassifier,
    DynamicTreeClassifier,
    ShardedForest,
)
from sapwood.sharded import cluster
from tests.sharded.customers import FEATURES, FOREST, arguments, customers, files_with


def test_what_only_boosting_refuses_is_never_committed(client):
    rows = customers(100)
    with ShardedForest(DynamicBoostingRegressor(2, loss="poisson"), client=client) as model:
        model.fit(**arguments(rows, "value"))
        with pytest.raises(ValueError, match="y, row 1: the Poisson loss"):
            model.insert(rows[FEATURES][:2], [1, -1])
        assert model.n_rows_ == 100
    rising = DynamicBoostingClassifier(2, monotonic_cst={"age": 1})
    with ShardedForest(rising, client=client) as model:
        model.fit(**arguments(rows))
        with pytest.raises(ValueError, match="two classes"):
            model.insert(rows[FEATURES][:1], ["a third"])
        assert model.n_rows_ == 100


def test_a_refused_call_changes_no_shard(client, tmp_path):
    rows, more = customers(100), customers(30, first=200)
    with ShardedForest(FOREST, client=client, directory=tmp_path) as model:
        model.fit(**arguments(rows))
        before = sorted(tmp_path.rglob("*")), model.predict_proba(rows[FEATURES]).tolist()
        with pytest.raises(ValueError, match="the key 7 is already held"):
            model.insert(**arguments(pd.concat([more, rows[7:8]])))
        with pytest.raises(ValueError, match="'size', row 29: infinity"):
            model.upsert(**arguments(more.assign(size=[1] * 29 + [np.inf])))
        with pytest.raises(ValueError, match="labels mix text"):
            model.upsert(**arguments(more, "age"))
        with pytest.raises(KeyError, match="the key 500 is not held"):
            model.delete([1, 2, 3, 500])
        with pytest.raises(ValueError, match="the key 0 is given twice"):
            model.fit(**arguments(pd.concat([more, rows, rows[:1]])))
        lazy = dd.from_pandas(rows.assign(size=[1] * 99 + [np.inf]), npartitions=2)
        with pytest.raises(ValueError, match=r"partition 1.*'size', row 49"):
            model.fit(**arguments(lazy))
        with pytest.raises(TypeError, match="y must be one too"):
            model.fit(lazy[FEATURES], rows["label"])
        with pytest.raises(ValueError, match="unknown column 'id'"):
            model.predict(rows[["id", *FEATURES]])
        assert before == (sorted(tmp_path.rglob("*")), model.predict_proba(rows[FEATURES]).tolist())
        assert model.delete([1, 1, 500], missing_ok=True) == 1


def test_what_one_model_refuses_is_refused_before_the_commit(client, tmp_path):
    rows = customers(40)
    X, y, ids = rows[FEATURES], rows["label"], rows["id"]
    whole = {"size": 1, "age": 2, "plan": "07"}
    with ShardedForest(FOREST, n_shards=3, client=client, directory=tmp_path) as model:
        model.fit(X, y, 1 + (ids == 9), keys=ids)
        model.upsert([whole, whole | {"plan": "007"}], y[:2].tolist(), keys=[1, 1])
        before = {path: path.read_bytes() for path in files_with(tmp_path, b"")}
        for cause, call in {
            "'8' is text": lambda: model.upsert(X[:1], y[:1], keys=["8"]),
            "'99' is text": lambda: model.insert(X[:1], y[:1], keys=["99"]),
            "'7' is text": lambda: model.delete(["7"], missing_ok=True),
            "'age', row 2: it is left out": lambda: model.upsert(
                [whole, whole, {"size": 1, "plan": None}], y[:3].tolist(), keys=[90, 91, 5]
            ),
            "row 9: .* weighs 2": lambda: model.upsert(X, y, keys=ids),
            "y: .* another order": lambda: model.insert(X, y[::-1]),
            "keys: .* another order": lambda: model.fit(X, y, keys=ids[::-1]),
            "sample_weight: .* another order": lambda: model.score(X, y, ids[::-1]),
            "fits the known codes": lambda: model.upsert([whole | {"plan": 7}], ["low"], keys=[1]),
            "weighs zero": lambda: model.fit(X, y, 0),
        }.items():
            with pytest.raises(ValueError, match=cause):
                call()
        assert before == {path: path.read_bytes() for path in files_with(tmp_path, b"")}
        model.upsert([whole | {"age": None}], ["low"], keys=[5])
        for shuffled in (rows[::-1], dd.from_pandas(rows[::-1], npartitions=2, sort=False)):
            model.fit(shuffled[FEATURES], shuffled["label"])
            with pytest.raises(ValueError, match=r"keys=X\.index"):
                model.delete([7])
    for factors, cause in [({1: 2}, "labels are such as"), ({"hgih": 2}, "which no row has")]:
        weighted = clone(FOREST).set_params(class_weight=factors)
        with (
            ShardedForest(weighted, client=client) as model,
            pytest.raises(ValueError, match=cause),
        ):
            model.fit(X, y)


def test_keys_of_both_types_are_judged_over_all_shards(client):
    with ShardedForest(FOREST, n_shards=4, client=client) as model:
        model.fit([[1], [2]], ["a", "b"], keys=["ann", 7])
        model.upsert([[3]] * 12, ["a"] * 12, keys=[*range(10, 16), *map(str, range(20, 26))])
        with pytest.raises(ValueError, match="the key 7 is held"):
            model.delete(["7"], missing_ok=True)
        assert model.delete([10, "20"]) == 2


def test_classes_are_counted_over_all_shards(client):
    X = np.zeros((1000, 1))
    with ShardedForest(DynamicBoostingClassifier(1), client=client) as model:
        model.fit(X[:600], np.arange(600)).insert(X[600:], np.arange(600, 1000))
        with pytest.raises(ValueError, match="1,001 classes"):
            model.insert(X[:1], [1000])
        assert model.classes_.tolist() == [*range(1000)]
        assert model.predict_proba(X[:1]).sum() == pytest.approx(1)


def test_what_cannot_be_sharded_is_refused(monkeypatch):
    with pytest.raises(TypeError, match="DynamicForestClassifier"):
        ShardedForest(DynamicTreeClassifier())
    with pytest.raises(ValueError, match="window"):
        ShardedForest(DynamicForestClassifier(window=10))
    with pytest.raises(ValueError, match="n_shards"):
        ShardedForest(FOREST, n_shards=0)
    monkeypatch.setitem(sys.modules, "dask", None)
    monkeypatch.delitem(sys.modules, cluster.__name__)
    monkeypatch.delattr("sapwood.sharded.cluster")
    with pytest.raises(ModuleNotFoundError, match=r"sapwood\[dask\]"):
        ShardedForest(FOREST)
