"""The forests: unlearning on Adult, drifting streams, threads, and the cost of a shard's row.

    SAPWOOD_DATA=folder python -m benchmarks.forests PART

`defaults` gives the accuracies behind the default parameters.
"""

import gc
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score

import sapwood
from benchmarks.measuring import (
    TRAINING_ROWS,
    call_named,
    cpu_seconds,
    forget_peak,
    in_new_process,
    least_seconds,
    peak_megabytes,
    read,
)
from benchmarks.page import duration, figure, heading, megabytes, report
from benchmarks.trees.window import workload
from sapwood import DynamicForestClassifier, DynamicForestRegressor, PlasticForestClassifier

ADULT_DELETES = 8000  # a quarter of the rows, so that every root is rebuilt several times
STREAMS = ("electricity", "rialto", "covertype", "poker_lsn")
WINDOWED_ROWS = 50_000
RACE_ROWS = 10_000
LIGHT = DynamicForestClassifier(max_samples=0.1, max_depth=20, min_samples_split=10, random_state=0)
EXACT = clone(LIGHT).set_params(n_thresholds=16, epsilon=0)
PLASTIC = PlasticForestClassifier(10, random_state=0)
WINDOWED = DynamicForestClassifier(10, window=500, random_state=0)


def one_hot(table):
    return pd.get_dummies(table.to_pandas()).to_numpy(dtype=np.float32)


def each_time(call, items):
    seconds = []
    gc.disable()
    for item in items:
        start = time.thread_time()
        call(item)
        seconds.append(time.thread_time() - start)
    gc.enable()
    return np.array(seconds)


def megabytes_added(action):
    before = forget_peak()
    action()
    return peak_megabytes() - before


def doomed_keys():
    return np.random.default_rng(0).permutation(TRAINING_ROWS)[:ADULT_DELETES].tolist()


def adult_memory(model):
    (X, y), keys = read("adult"), doomed_keys()
    return megabytes_added(
        lambda: each_time(clone(model).fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]).delete_one, keys)
    )


def unlearning(model, X, y):
    """One forest's figures on Adult. An exact one must end as a fresh fit on the rows left."""
    train, test, keys = X[:TRAINING_ROWS], X[TRAINING_ROWS:], doomed_keys()
    labels, truth, fresh = y[:TRAINING_ROWS], y[TRAINING_ROWS:], clone(model)
    fit, runs = cpu_seconds(lambda: fresh.fit(train, labels), 3), []
    for _ in range(3):
        used = clone(model).fit(train, labels)
        runs.append(each_time(used.delete_one, keys))
    if model is EXACT:
        left = np.setdiff1d(np.arange(TRAINING_ROWS), keys)
        if used.to_dict() != clone(model).fit(train.take(left), labels[left], keys=left).to_dict():
            raise AssertionError("after the deletes, the forest differs from a fresh fit")
    # The rows come back, so that the two forests are of one size when they predict.
    rows = zip(train.take(keys).to_pylist(), labels[keys].tolist(), keys, strict=True)
    inserts = each_time(lambda row: used.learn_one(row[0], row[1], key=row[2]), list(rows))
    queries = test[:2000].to_pylist()
    asked = [[each_time(m.predict_one, queries).mean() for m in (fresh, used)] for _ in range(7)]
    auc = roc_auc_score(truth == fresh.classes_[1], fresh.predict_proba(test)[:, 1])
    return {
        "test accuracy, AUC": f"{fresh.score(test, truth):.3f}, {auc:.3f}",
        "`fit`": duration(fit),
        "`delete_one`, mean": duration(min(run.mean() for run in runs)),
        "`delete_one`, slowest": duration(np.min(runs, axis=0).max()),
        "`delete_one` and `refresh()`": duration(
            each_time(lambda key: (fresh.delete_one(key), fresh.refresh()), keys[:200]).mean()
        ),
        "`learn_one`, mean": duration(inserts.mean()),
        "`predict_one`, before and after the updates": ", ".join(map(duration, np.min(asked, 0))),
        "peak memory added": megabytes(in_new_process(adult_memory, model)),
    }


def adult():
    X, y = read("adult")
    numbers = one_hot(X[:TRAINING_ROWS])
    refit = cpu_seconds(lambda: RandomForestClassifier(100).fit(numbers, y[:TRAINING_ROWS]), 2)
    light, exact = (unlearning(model, X, y) for model in (LIGHT, EXACT))
    heading("", "Dynamic", "Exact", "scikit-learn")
    for name in light:
        report(name, light[name], exact[name], duration(refit) if name == "`fit`" else "")


def refresh():
    (X, y), keys = (part[:TRAINING_ROWS] for part in read("adult")), doomed_keys()
    model = DynamicForestClassifier(random_state=0)
    fit = cpu_seconds(lambda: model.fit(X, y), 2)
    one, hundred = (
        each_time(lambda some: (model.delete(some), model.refresh()), batches).mean()
        for batches in ([[key] for key in keys[:20]], [keys[100:200], keys[200:300]])
    )
    print(f"In the default forest, `refresh()` takes {duration(one)} after a single deletion")
    print(f"and {duration(hundred)} after a hundred, where a `fit` takes {duration(fit)}.")


def race(X, y):
    """Our seconds a row and river's, both through `predict_one` and `learn_one` on dicts."""
    from river.forest import ARFClassifier

    rows = list(zip(X[:RACE_ROWS].to_pylist(), y[:RACE_ROWS].tolist(), strict=True))

    def seconds(model):
        return each_time(lambda row: (model.predict_one(row[0]), model.learn_one(*row)), rows).sum()

    nominal = [name for name, value in rows[0][0].items() if isinstance(value, str)]
    peer = ARFClassifier(10, nominal_attributes=nominal, seed=0)
    turns = [[seconds(clone(PLASTIC)), seconds(peer.clone())] for _ in range(2)]
    return np.min(turns, axis=0) / len(rows)


def races():
    heading("A row of", "sapwood", "river", "Times its speed")
    for name in STREAMS:
        ours, theirs = race(*read(name))
        report(name, duration(ours), duration(theirs), figure(theirs / ours))


def listed(found):
    for name, value in found.items():
        print(f"{name}: {value:,.{4 if value < 10 else 1}f}")


def streams():
    """Test-then-train accuracy of the PLASTIC forest on each whole stream."""
    listed({name: accuracy(PLASTIC, *read(name)) for name in STREAMS})


def accuracy(model, X, y):
    return sapwood.evaluate(clone(model), X, y).scores["accuracy"]


def rivals():
    """The PLASTIC forest beside a windowed dynamic forest."""
    found = {}
    for name in STREAMS:
        X, y = (part[:WINDOWED_ROWS] for part in read(name))
        seconds = []
        for kind, model in (("plastic", PLASTIC), ("windowed", WINDOWED)):
            start = time.process_time()
            found[f"{name}: {kind} accuracy"] = accuracy(model, X, y)
            seconds.append(time.process_time() - start)
        found[f"{name}: windowed time / plastic's"] = seconds[1] / seconds[0]
    listed(found)


def threads():
    """By the clock, which needs two idle cores."""
    X, y = workload(40_000)
    dynamic = clone(LIGHT).fit(X[:40_000], y[:40_000])
    plastic = clone(PLASTIC).fit(X[:20_000], y[:20_000])

    def churn(model):
        model.insert(X[40_000:41_500], y[40_000:41_500], keys=range(40_000, 41_500))
        model.delete(range(40_000, 41_500))

    jobs = {
        "dynamic fit": (dynamic, lambda model: clone(model).fit(X[:40_000], y[:40_000])),
        "dynamic updates": (dynamic, churn),
        "dynamic predict": (dynamic, lambda model: model.predict_proba(X)),
        "plastic fit": (plastic, lambda model: clone(model).fit(X[:20_000], y[:20_000])),
        "plastic predict": (plastic, lambda model: model.predict_proba(X)),
    }
    heading("By the clock", "One thread", "Two threads", "Times as fast")
    for name, (model, job) in jobs.items():
        runs = {1: [], 2: []}
        for n_jobs in (1, 2) * 5:
            model.set_params(n_jobs=n_jobs)
            if job is churn:  # its cost depends on how stale the trees are
                model.fit(X[:40_000], y[:40_000])
            runs[n_jobs].extend(least_seconds([partial(job, model)], 1, time.perf_counter))
        one, two = map(min, runs.values())
        report(name, duration(one), duration(two), f"{one / two:.2f}")


def slide(model, X, y, rows, steps):
    for start in range(0, steps, 1000):
        model.delete(range(start, start + 1000))
        model.insert(X[rows + start : rows + start + 1000], y[rows + start : rows + start + 1000])


def shard_bytes(rows):
    X, y = workload(rows)

    def live():
        model = clone(LIGHT).fit(X[:rows], y[:rows])
        slide(model, X, y, rows, rows // 20)
        model._learned()  # what a checkpoint copies

    return megabytes_added(live) * 1e6 / rows


def sizing(rows=500_000):
    """One shard's costs per row, on 10 numeric columns."""
    rows = int(rows)
    (X, y), model, steps = workload(rows), clone(LIGHT), rows // 20
    seconds = {
        "fit": cpu_seconds(lambda: model.fit(X[:rows], y[:rows])) / rows,
        "update": cpu_seconds(lambda: slide(model, X, y, rows, steps)) / (2 * steps),
        "predict": cpu_seconds(lambda: model.predict_proba(X[-50_000:])) / 50_000,
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "shard"
        seconds["checkpoint"] = cpu_seconds(lambda: model.save(path)) / rows
        seconds["load"] = cpu_seconds(lambda: sapwood.load(path)) / rows
        size = path.stat().st_size
    found = {
        **{f"{name}, µs per row": each * 1e6 for name, each in seconds.items()},
        "checkpoint, bytes per row": size / rows,
        "peak memory, bytes per row": in_new_process(shard_bytes, rows),
    }
    listed(found)


def defaults():
    """Scores on one random half of at most 10,000 rows, after a fit on the other."""
    found = {}
    for name in ("wine", "digits", "outdoor", "adult", "electricity", "diabetes", "bike_hourly"):
        if bundled := getattr(datasets, f"load_{name}", None):
            X, y = bundled(return_X_y=True, as_frame=True)
        else:
            X, y = read(name)
            X = X.to_pandas()
        y, numbers = np.asarray(y), pd.get_dummies(X)
        order = np.random.default_rng(0).permutation(len(y))[:10_000]
        train, test = order[::2], order[1::2]
        regresses = name in ("diabetes", "bike_hourly")
        kind = DynamicForestRegressor if regresses else DynamicForestClassifier
        models = {f"max_samples={s}": (kind(max_samples=s), X) for s in (0.1, 0.3, 0.5, 0.7)}
        peer = RandomForestRegressor() if regresses else RandomForestClassifier()
        for label, (model, table) in {**models, "scikit-learn": (peer, numbers)}.items():
            model.set_params(random_state=0).fit(table.iloc[train], y[train])
            found[f"{name}: {label}"] = model.score(table.iloc[test], y[test])
    listed(found)


if __name__ == "__main__":
    call_named(adult, refresh, races, threads, streams, rivals, sizing, defaults)
