"""Rows that come as Dask collections."""

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pytest

import sapwood
from sapwood import (
    DynamicForestRegressor,
    ShardedForest,
)
from tests.sharded.customers import FEATURES, FOREST, InOneProcess, arguments, customers


def test_a_dask_frame_is_read_only_on_the_workers(client):
    forest = DynamicForestRegressor(4, max_depth=4, random_state=0)

    def partition(number):
        distributed.get_worker()  # raises in the client
        frame = customers(0 if number == 1 else 200, first=1000 * number, seed=number)
        return frame.assign(
            id=frame["id"].map("c{}".format), plan=frame["plan"] if number else None
        )

    lazy = dd.from_map(partition, range(4), meta=customers(3).astype({"id": str}).head(0))
    rows, local = client.compute(lazy).result(), InOneProcess(forest, 2)
    local.upsert(**arguments(rows, "value"))
    with ShardedForest(forest, client=client) as model:
        model.fit(**arguments(lazy, "value"))
        assert model.predict(lazy[FEATURES]) == pytest.approx(local.answers(rows[FEATURES]))
        assert model.score(rows[FEATURES], rows["value"]) > 0.3


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        lambda table: table.repartition(partition_size="20kB"),
        lambda table: table.shuffle("age", shuffle_method="disk"),
        lambda table: table.map_partitions(lambda part: part.sample(frac=1)),
    ],
)
def test_a_row_keeps_its_label_and_key_however_dask_reads_it(client, tmp_path, change):
    rows = customers(400)
    with client.as_current(), dask.config.set(scheduler=client):
        dd.from_pandas(rows, npartitions=4).to_parquet(tmp_path / "table")
        table = change(dd.read_parquet(tmp_path / "table"))
        with ShardedForest(FOREST, n_shards=1, client=client, directory=tmp_path / "m") as model:
            model.fit(**arguments(table))
    (checkpoint,) = tmp_path.rglob("checkpoint-*")
    held = sapwood.load(checkpoint).rows().sort_by("key")
    for ours, theirs in [("key", "id"), ("age", "age"), ("target", "label")]:
        assert held[ours].to_pylist() == rows[theirs].tolist()


def test_default_keys_count_through_the_partitions(client):
    X = np.random.default_rng(0).random((90, 4))
    y = (X[:, 0] > 0.5).astype(np.int8)
    with ShardedForest(FOREST, client=client) as model:
        expected = model.fit(X, y).predict_proba(X)
        model.fit(da.from_array(X, chunks=(40, 2)), da.from_array(y, chunks=40))
        assert np.array_equal(model.predict_proba(X), expected)
        assert model.predict(X).dtype == np.int8
        assert model.insert(X[:2], y[:2]).tolist() == [90, 91]


def test_a_score_keeps_each_row_with_its_label(client):
    rows = customers(400).assign(label=lambda rows: rows["age"] > 40)
    lazy = dd.from_pandas(rows, npartitions=4)
    with ShardedForest(FOREST, client=client) as model:
        expected = model.fit(**arguments(rows)).score(rows[FEATURES], rows["label"], rows["age"])
        assert expected > 0.9
        for table in (lazy.sample(frac=1), lazy.map_partitions(lambda part: part.sample(frac=1))):
            found = model.score(table[FEATURES], table["label"], table["age"])
            assert found == pytest.approx(expected)
        with pytest.raises(ValueError, match="another order"):
            model.score(table[FEATURES], rows["label"])
        apart = lazy["label"].repartition(npartitions=2)
        for X, y in [(lazy, apart), (lazy, rows["label"].to_numpy()), (rows, apart)]:
            assert model.score(X[FEATURES], y, rows["age"]) == pytest.approx(expected)
