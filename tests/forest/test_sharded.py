import errno
import fcntl
import os
import pickle
import signal
import sys
import threading
import time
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
    DynamicTreeClassifier,
    ShardedForest,
)

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

from sapwood.model.predictor import PredictorHandle  # noqa: E402
from sapwood.sharded import cluster, shard  # noqa: E402
from sapwood.sharded.rows import shard_of  # noqa: E402

FEATURES = ["size", "age", "plan"]
FOREST = DynamicForestClassifier(5, max_depth=5, random_state=11)
NEWER_PARAMETERS = {"class_weight": {"high": 3}, "shrinkage": 10, "categorical_splits": "subset"}

# Run first in every process of the cluster. It notes and stops any socket that leaves loopback.
GUARD = """
import os, sys

def guard(event, arguments):
    log = os.environ.get("SAPWOOD_TEST_SOCKETS")
    if log and event in ("socket.connect", "socket.bind", "socket.sendto"):
        if isinstance(address := arguments[1], tuple):
            with open(log, "a") as file:
                print(os.getpid(), address[0], file=file)
            if address[0] != "127.0.0.1":
                raise PermissionError(f"{address} is not on loopback")

sys.addaudithook(guard)
"""


@pytest.fixture(scope="module", autouse=True)
def sockets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    (folder / "sitecustomize.py").write_text(GUARD)
    log = folder / "log"
    log.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.setenv("SAPWOOD_TEST_SOCKETS", str(log))
        exec(GUARD, {})
        yield log
    assert set(log.read_text().split()[1::2]) <= {"127.0.0.1"}


@pytest.fixture(scope="module")
def client(sockets):
    with cluster.local_cluster(2) as local, distributed.Client(local, set_as_default=False) as own:
        yield own


def customers(count, first=0, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": first + np.arange(count),
            "size": np.where(rng.random(count) < 0.1, np.nan, rng.random(count)),
            "age": rng.integers(80, size=count),
            "plan": rng.choice(np.array(["basic", "gold", None]), count),
        }
    )
    frame["value"] = frame["size"].fillna(0) + (frame["plan"] == "gold") + rng.random(count)
    frame["label"] = np.where(frame["value"] > 1.3, "high", "low")
    return frame


def arguments(frame, target="label"):
    return {"X": frame[FEATURES], "y": frame[target], "keys": frame["id"]}


class InOneProcess:
    """The same shards, as plain forests."""

    def __init__(self, forest, count):
        seeds = range(forest.random_state, forest.random_state + count)
        self.shards = [clone(forest).set_params(random_state=seed) for seed in seeds]

    def upsert(self, X, y, keys):
        homes = shard_of(np.asarray(keys), len(self.shards))
        for index in set(homes):
            own = homes == index
            self.shards[index].upsert(X[own], y[own], keys=keys[own])

    def delete(self, keys):
        for each in self.shards:
            each.delete(keys, missing_ok=True)

    def answers(self, X):
        factors = self.shards[0].get_params().get("class_weight")
        factors = factors if isinstance(factors, dict) else {}
        targets = [each.rows()["target"].to_pylist() for each in self.shards]
        weights = [sum(factors.get(target, 1) for target in own) for own in targets]
        if not self.shards[0]._classifies:
            return np.average([each.predict(X) for each in self.shards], 0, weights)
        frames = [pd.DataFrame(s.predict_proba(X), columns=s.classes_) for s in self.shards]
        classes = sorted(set().union(*frames))
        return np.average([f.reindex(columns=classes, fill_value=0) for f in frames], 0, weights)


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
    import dask.array as da

    X = np.random.default_rng(0).random((90, 4))
    y = (X[:, 0] > 0.5).astype(np.int8)
    with ShardedForest(FOREST, client=client) as model:
        expected = model.fit(X, y).predict_proba(X)
        model.fit(da.from_array(X, chunks=(40, 2)), da.from_array(y, chunks=40))
        assert np.array_equal(model.predict_proba(X), expected)
        assert model.predict(X).dtype == np.int8
        assert model.insert(X[:2], y[:2]).tolist() == [90, 91]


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


def files_with(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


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


def test_classes_are_counted_over_all_shards(client):
    X = np.zeros((1000, 1))
    with ShardedForest(DynamicBoostingClassifier(1), client=client) as model:
        model.fit(X[:600], np.arange(600)).insert(X[600:], np.arange(600, 1000))
        with pytest.raises(ValueError, match="1,001 classes"):
            model.insert(X[:1], [1000])
        assert model.classes_.tolist() == [*range(1000)]
        assert model.predict_proba(X[:1]).sum() == pytest.approx(1)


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
