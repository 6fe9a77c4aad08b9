"""Failed allocations, Ctrl-C and threads leave a model that keeps its promises."""

import contextlib
import itertools
import pickle
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

from tests.allocations import memory_for
from tests.dynamic.checks import SCHEDULES, make, noisy_rows, shadows_of

both_schedules = pytest.mark.parametrize("schedule", SCHEDULES)


def held(model):
    return {row.pop("key"): row for row in model.rows().to_pylist()}


def assert_sound(model):
    """It passes its audit, takes more updates, and refreshes to the tree of its rows."""
    assert model.audit().ok
    rows = model.rows()
    X = rows.drop_columns(["key", "target", "weight"]).to_pylist()
    X = X if hasattr(model, "feature_names_in_") else [list(x.values()) for x in X]
    y, weights = rows["target"].to_pylist(), rows["weight"].to_pylist()
    for key, x, label in zip(rows["key"].to_pylist()[:5], X, y, strict=False):
        model.upsert([x], [label], [2.0], keys=[key])
    weights[:5] = [2.0] * len(weights[:5])
    if X:
        assert model.refresh().to_dict() == clone(model).fit(X, y, weights).to_dict()


# Memory


def wild_rows(count, start=0):
    """New categories and classes, and weights so far apart that exact sums need more room."""
    rng = np.random.default_rng(start)
    X = [{"a": rng.random(), "b": f"c{at // 9}"} for at in range(start, start + count)]
    y = [int(x["a"] > 0.5) + at // 40 for at, x in enumerate(X, start)]
    weights = rng.choice([1.0, 1.0, 0.3, 1e-20, 1e-45], count).tolist()
    return X, y, weights, [f"key {at}" for at in range(start, start + count)]


def new_rows(count):
    X, y, weights, keys = wild_rows(count, 200)
    return {"X": X, "y": y, "sample_weight": weights, "keys": keys}


def compacted(model):
    keys = [f"idle {at}" for at in range(1100)]
    model.insert([{"a": 0.0}] * 1100, [0] * 1100, np.zeros(1100), keys=keys)
    model.delete(keys)
    return model.refresh


CALLS = {
    "fit": lambda model: lambda: model.fit(**new_rows(20)),
    "a small insert": lambda model: lambda: model.insert(**new_rows(12)),
    "a large insert": lambda model: lambda: model.insert(**new_rows(60)),
    "upsert": lambda model: lambda: model.upsert(**{**new_rows(9), "keys": wild_rows(9)[3]}),
    "delete": lambda model: lambda: model.delete(wild_rows(15)[3]),
    "clear": lambda model: model.clear,
    "refresh": lambda model: model.refresh,
    "compaction": compacted,
    "unpickling": lambda model: lambda: pickle.loads(pickle.dumps(model)),
}


@pytest.mark.parametrize(
    ("schedule", "criterion"), [("worst-case", "entropy"), ("amortized", "squared_error")]
)
@pytest.mark.parametrize("call", CALLS)
def test_a_call_survives_running_out_of_memory(call, schedule, criterion):
    X, y, weights, keys = wild_rows(120)

    def prepared():
        model = make(criterion, epsilon=0.4, schedule=schedule, max_depth=2)
        model.fit(X[:95], y[:95], weights[:95], keys=keys[:95])
        for row in range(95, 120):
            model.learn_one(X[row], y[row], weight=weights[row], key=keys[row])
        return model, CALLS[call](model)

    model, action = prepared()
    before = held(model)
    action()
    after = held(model)
    allowed = 0
    while True:
        model, action = prepared()
        with memory_for(allowed) as outcome:
            action()
        if outcome.ran_out:
            now = held(model)
            for key in before.keys() | after.keys() | now.keys():  # each row is whole, or absent
                assert now.get(key) in (before.get(key), after.get(key))
            assert_sound(model)
        else:
            break
        allowed += 1 + allowed // 4
    assert allowed > 0
    assert held(model) == after


@both_schedules
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_single_updates_survive_running_out_of_memory(schedule, criterion):
    X, y, weights, keys = wild_rows(1500)
    model = make(criterion, epsilon=0.4, schedule=schedule, max_depth=3, window=150)
    model.fit(X[:150], y[:150], weights[:150], keys=keys[:150])
    rng, failures, rounds = np.random.default_rng(0), 0, set()
    for row in range(150, 1500):
        shadows = shadows_of(model)
        with memory_for(rng.integers(4) if rng.random() < 0.08 else None) as outcome:
            model.learn_one(X[row], y[row], weight=weights[row], key=keys[row])
        if outcome.ran_out:
            failures += 1
            rounds.update(number for _, number in shadows)
            assert model.audit().ok
            assert model.n_rows_ == 150
    assert failures > 10
    assert schedule == "amortized" or (0 in rounds and len(rounds) >= 3)
    assert_sound(model)


def test_reading_while_memory_is_still_short_raises_and_recovers():
    X, y = noisy_rows(200)
    model = make("gini", epsilon=0).fit(X, y)
    with memory_for(0):
        with pytest.raises(MemoryError):
            model.delete_one(0)
        with pytest.raises(MemoryError):  # rather than answer from a tree that breaks its promise
            model.predict_one(X[0])
    assert model.to_dict() == make("gini").fit(X[1:], y[1:]).to_dict()


# Ctrl-C


@contextlib.contextmanager
def interrupted_after(work):
    """Raise as Ctrl-C does, from a signal handler, once the running call has done so much work."""

    def handler(_, frame):
        cores = (above.f_locals.get("core") for above, _ in traceback.walk_stack(frame))
        if any(getattr(core, "work", 0) > work for core in cores):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.002, 0.002)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def comb(count):
    """Alternating labels make a tree as deep as it has rows, and so a very long build."""
    return np.arange(count, dtype=float)[:, None], np.arange(count) % 2


@both_schedules
@pytest.mark.parametrize("call", ["fit", "insert"])
def test_ctrl_c_stops_a_long_build(schedule, call):
    X, y = comb(5_000)
    model = make("gini", schedule=schedule, max_depth=None).fit(X[:10], y[:10])
    with pytest.raises(KeyboardInterrupt), interrupted_after(1_000_000):
        getattr(model, call)(X[10:], y[10:])
    if call == "insert":
        stopped = model._core.work
        np.testing.assert_array_equal(model.predict(X[::97]), y[::97])
        assert stopped < model.work_ / 3  # the next call did the whole build
        model.delete(range(10, 5_000))
    assert model.n_rows_ == 10
    assert_sound(model)


@both_schedules
def test_ctrl_c_stops_a_long_batch_at_a_whole_row(schedule):
    X, y = noisy_rows(1_000_000, width=3)
    model = make("gini", schedule=schedule, max_depth=2, window=300).fit(X[:300], y[:300])
    with pytest.raises(KeyboardInterrupt), interrupted_after(1_000_000):
        model.insert(X[300:], y[300:])
    rows = model.rows()
    keys = rows["key"].to_numpy()
    assert 300 < keys[-1] < len(y) - 1
    np.testing.assert_array_equal(keys, np.arange(keys[-1] - 299, keys[-1] + 1))
    np.testing.assert_array_equal(rows["x2"], X[keys, 2])
    assert_sound(model)


# Threads


@both_schedules
def test_threads_never_see_a_broken_tree(schedule):
    X, y = noisy_rows(2400)
    model = make("gini", schedule=schedule, max_depth=4).fit(X[:600], y[:600])
    writing, reads = threading.Event(), itertools.count()

    def write(lane):
        for row in range(600 + lane * 30, 2400, 90):
            if lane == 0:
                for one in range(row, row + 30):
                    model.learn_one(X[one], y[one], key=one)
                    model.delete_one(one - 600 if one < 690 else one - 90)
            else:
                model.upsert(X[row : row + 30], y[row : row + 30], keys=range(row, row + 30))
                model.delete(range(row, row + 20))
            if lane == 2 and row % 4 == 0:
                model.refresh()

    def read(lane):
        while True:
            nodes = (pickle.loads(pickle.dumps(model)) if lane else model).to_dict()["nodes"]
            for node in nodes:
                below = [nodes[child]["weight"] for child in node.get("children", ())]
                assert (
                    node["weight"] == sum(node["value"].values()) == sum(below or [node["weight"]])
                )
            np.testing.assert_allclose(model.predict_proba(X[:300]).sum(axis=1), 1)
            assert model.predict_one(X[0]) in (0, 1)
            assert next(reads) % 16 or model.audit().ok
            if not writing.is_set():
                return

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    writing.set()
    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(read, lane) for lane in range(2)]
        try:
            list(pool.map(write, range(3)))
        finally:
            writing.clear()
            sys.setswitchinterval(interval)
    for reader in readers:
        reader.result()
    assert model.n_rows_ == 600 + 2 * 20 * 10
    assert_sound(model)
