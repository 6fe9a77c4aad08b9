"""The directory and the cluster: erasure, commits, lost workers and reopening."""

import errno
import fcntl
import os
import pickle
import signal
import threading
import time

import dask
import distributed
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sapwood import (
    DynamicBoostingClassifier,
    DynamicForestClassifier,
    ShardedForest,
)
from sapwood.sharded import cluster, shard
from tests.sharded.customers import FEATURES, FOREST, InOneProcess, arguments, customers, files_with


@pytest.mark.parametrize("call", ["refresh", "freeze", "close"])
@pytest.mark.parametrize("estimator", [FOREST, DynamicBoostingClassifier(2)])
def test_a_deleted_row_leaves_every_file(client, tmp_path, estimator, call):
    secret = customers(1).assign(id="secret key", plan="secret plan", label="secret label", age=7e6)
    rows = pd.concat([customers(50), secret], ignore_index=True)
    with ShardedForest(estimator, client=client, directory=tmp_path) as model:
        model.fit(**arguments(rows)).upsert(**arguments(secret.assign(size=2)))
        (home,) = {path.parent for path in files_with(tmp_path, b"secret key")}
        for killed in (tmp_path / f"shards-{32 * '0'}", home / ".checkpoint-1.abc.saving"):
            killed.mkdir()
            (killed / "draft").write_text("secret")
        assert files_with(tmp_path, np.float64(7e6).tobytes())
        model.delete(["secret key"])
        assert "secret label" in model.freeze(forget=False).classes_
        if (result := getattr(model, call)()) is not None:
            assert result.classes_.tolist() == ["high", "low"]
        assert not files_with(tmp_path, b"secret")
        assert not files_with(tmp_path, np.float64(7e6).tobytes())


def test_what_a_client_could_not_forget_is_left_to_the_next(client, tmp_path):
    own = distributed.Client(client.scheduler.address, set_as_default=False)
    model = ShardedForest(FOREST, n_shards=1, client=own, directory=tmp_path)
    model.fit([[1], [2]], ["a", "b"], keys=["kept", "secret"]).delete("secret")
    own.close()
    with pytest.raises(Exception, match="Deleted rows are still in"):
        model.close()
    ShardedForest.open(tmp_path, client=client).close()
    assert not files_with(tmp_path, b"secret")


def test_the_directory_is_private(client, tmp_path):
    with ShardedForest(FOREST, client=client, directory=tmp_path / "m") as model:
        model.fit(**arguments(customers(20))).delete([1, 2, 3])
        assert {path.stat().st_mode & 0o77 for path in tmp_path.rglob("*")} == {0}


def test_an_update_that_was_committed_under_older_rules_is_applied(client, tmp_path, monkeypatch):
    weighted = clone(FOREST).set_params(class_weight={"1": 10})
    with ShardedForest(weighted, n_shards=1, client=client, directory=tmp_path) as model:
        monkeypatch.setattr("sapwood.sharded.rows.check_new_labels", lambda *_: None)
        for check in ("check_keys", "check_rows"):
            monkeypatch.setattr(model._shards, check, lambda *_, **__: None)
        model.insert([[1]], [0], keys=[8])
        model.insert([[2]], [1], keys=["8"])
    with ShardedForest.open(tmp_path, client=client) as model:
        assert (model.n_rows_, model.classes_.tolist()) == (2, [0, 1])


def test_a_pause_during_a_transfer_leaves_the_client_working(client, monkeypatch):
    async def gather_after_a_pause(*arguments, **options):
        time.sleep(0.3)
        return await gather(*arguments, **options)

    gather = client._gather_remote
    with monkeypatch.context() as patch:
        patch.setattr(client, "_gather_remote", gather_after_a_pause)
        assert cluster.Crew(client, 1).run({0: lambda: 5}) == {0: 5}
    assert client.submit(abs, -2).result() == 2


def test_a_local_cluster_has_a_worker_for_each_allowed_core(monkeypatch):
    def local_cluster(workers):
        raise LookupError(workers)

    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(dask.system, "CPU_COUNT", 2)
    monkeypatch.setattr(cluster, "local_cluster", local_cluster)
    with pytest.raises(LookupError, match=r"^2$"):
        cluster.Crew(None, 64)


def test_without_locks_a_second_client_still_loses_no_update(client, tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with ShardedForest(FOREST, n_shards=1, client=client, directory=tmp_path) as first:
        first.fit([[1], [2]], ["a", "b"])
        with ShardedForest.open(tmp_path, client=client) as second:
            second.insert([[3]], ["a"])
        with pytest.raises(ValueError, match="another ShardedForest has changed"):
            first.insert([[4]], ["b"])


def test_a_killed_worker_loses_nothing(client, tmp_path):
    rows, local = customers(600), InOneProcess(FOREST, 2)
    local.upsert(**arguments(rows))
    client.run(lambda: setattr(shard, "MOST_UPDATES", 7))
    victim = min(client.run(os.getpid).values())
    killer = threading.Timer(0.005, os.kill, (victim, signal.SIGKILL))
    with ShardedForest(FOREST, client=client, directory=tmp_path) as model:
        model.fit(**arguments(rows))
        for step in range(12):
            if step == 9:
                assert len(list(tmp_path.rglob("checkpoint-14"))) == 2
                assert len(list(tmp_path.rglob("update-*"))) == 2 * 4
                killer.start()
            for each in (model, local):
                each.upsert(**arguments(customers(20, first=590 + 15 * step, seed=step)))
                each.delete(range(15 * step, 15 * step + 15))
        assert victim not in client.run(os.getpid).values()
        assert model.n_rows_ == sum(each.n_rows_ for each in local.shards) == 595
        for each in (model, *local.shards):
            each.refresh()
        X = rows[FEATURES]
        assert model.predict_proba(X) == pytest.approx(local.answers(X), abs=1e-12)


def test_an_update_is_committed_on_all_shards_or_none(client, tmp_path, monkeypatch):
    def full_disk(manifest):
        raise OSError("no space left")

    with ShardedForest(FOREST, client=client, directory=tmp_path) as model:
        model.fit(**arguments(customers(40)))
        with monkeypatch.context() as patch:
            patch.setattr(model._shards.ledger, "commit", full_disk)
            with pytest.raises(OSError, match="no space"):
                model.delete(range(30))
        assert model.n_rows_ == 40
        assert model.delete(range(20)) == model.n_rows_ == 20


def test_a_directory_is_reopened_on_a_cluster_of_its_own(client, tmp_path, sockets):
    rows = customers(200)
    with ShardedForest(
        DynamicForestClassifier(3), n_shards=1, client=client, directory=tmp_path
    ) as model:
        model.fit(**arguments(rows)).delete(range(5))
        expected = model.freeze().predict_proba(rows[FEATURES])
        with pytest.raises(ValueError, match="another ShardedForest"):
            ShardedForest.open(tmp_path, client=client)
        with pytest.raises(TypeError, match="open"):
            pickle.dumps(model)
    unopened = ShardedForest(FOREST, client=client, directory=tmp_path)
    with unopened, pytest.raises(NotFittedError, match="open"):
        unopened.insert(**arguments(rows))
    with ShardedForest.open(tmp_path) as model:
        assert np.array_equal(model.predict_proba(rows[FEATURES]), expected)
        own = model._shards.crew.client
        (worker,) = own.run(os.getpid).values()
    assert own.status == "closed"
    assert f"{worker} 127.0.0.1" in sockets.read_text()
