"""The forests: unlearning on Adult, drifting streams, threads, and the cost of a shard's row.

    SAPWOOD_DATA=folder python -m benchmarks.forests [--only adult,threads] [--json]

R is one fit of scikit-learn's RandomForestClassifier(100) on Adult's one-hot columns. `--only
defaults` gives the accuracies behind the default parameters.
"""

import argparse
import gc
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score

import sapwood
from benchmarks.real_tables import read
from benchmarks.window import cpu_seconds, forget_peak, peak_megabytes, workload
from sapwood import DynamicForestClassifier, DynamicForestRegressor, PlasticForestClassifier

ADULT_TRAIN = 32_561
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


def in_own_process(call):
    code = f"from benchmarks import forests; print(forests.{call})"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def megabytes_added(action):
    before = forget_peak()
    action()
    return peak_megabytes() - before


def doomed_keys():
    return np.random.default_rng(0).permutation(ADULT_TRAIN)[:ADULT_DELETES].tolist()


def adult_memory(model=LIGHT):
    (X, y), keys = read("adult"), doomed_keys()
    return megabytes_added(
        lambda: each_time(clone(model).fit(X[:ADULT_TRAIN], y[:ADULT_TRAIN]).delete_one, keys)
    )


def adult():
    (X, y), keys = read("adult"), doomed_keys()
    train, labels, test = X[:ADULT_TRAIN], y[:ADULT_TRAIN], X[ADULT_TRAIN:]
    numbers, queries = one_hot(train), test[:2000].to_pylist()
    R = cpu_seconds(lambda: RandomForestClassifier(100).fit(numbers, labels), 2)
    fresh = clone(LIGHT)
    fit = cpu_seconds(lambda: fresh.fit(train, labels), 3)
    runs = []
    for _ in range(3):
        used = clone(LIGHT).fit(train, labels)
        runs.append(each_time(used.delete_one, keys))
    for key in keys:  # back to the same rows, so that the two forests are of one size
        used.learn_one(train[key : key + 1].to_pylist()[0], labels[key], key=key)
    asked = [[each_time(m.predict_one, queries).mean() for m in (fresh, used)] for _ in range(7)]
    before, after = np.min(asked, axis=0)
    truth = y[ADULT_TRAIN:]
    return {
        "R, seconds": R,
        "accuracy": fresh.score(test, truth),
        "AUC": roc_auc_score(truth == fresh.classes_[1], fresh.predict_proba(test)[:, 1]),
        "R / fit": R / fit,
        "R / mean delete": R / min(run.mean() for run in runs),
        "R / slowest delete": R / np.min(runs, axis=0).max(),
        "R / delete and refresh": R
        / each_time(lambda key: (fresh.delete_one(key), fresh.refresh()), keys[:200]).mean(),
        **default_refresh(train, labels, keys),
        "predict_one, after updates / before": after / before,
        "peak MB added": in_own_process("adult_memory()"),
    }


def default_refresh(X, y, keys):
    """What `refresh()` costs in the default forest, as a share of its `fit`."""
    model = DynamicForestClassifier(random_state=0)
    fit = each_time(lambda _: model.fit(X, y), range(2)).min()

    def cost(batches):
        return each_time(lambda some: (model.delete(some), model.refresh()), batches).mean() / fit

    return {
        "default forest, refresh after 1 / fit": cost([[key] for key in keys[:20]]),
        "default forest, refresh after 100 / fit": cost([keys[100:200], keys[200:300]]),
    }


def exact():
    """With `n_thresholds`, on Adult. The forest must end as a fresh fit on the rows left."""
    (X, y), keys = read("adult"), doomed_keys()
    train, labels, test, truth = X[:ADULT_TRAIN], y[:ADULT_TRAIN], X[ADULT_TRAIN:], y[ADULT_TRAIN:]
    numbers, fresh = one_hot(train), clone(EXACT)
    R = cpu_seconds(lambda: RandomForestClassifier(100).fit(numbers, labels), 2)
    fit = cpu_seconds(lambda: fresh.fit(train, labels), 3)
    runs = []
    for _ in range(3):
        used = clone(EXACT).fit(train, labels)
        runs.append(each_time(used.delete_one, keys))
    left = np.setdiff1d(np.arange(ADULT_TRAIN), keys)
    if used.to_dict() != clone(EXACT).fit(train.take(left), labels[left], keys=left).to_dict():
        raise AssertionError("after the deletes, the forest differs from a fresh fit")
    rows = zip(train.take(keys).to_pylist(), labels[keys].tolist(), keys, strict=True)
    inserts = each_time(lambda row: used.learn_one(row[0], row[1], key=row[2]), list(rows))
    return {
        "R, seconds": R,
        "accuracy": fresh.score(test, truth),
        "AUC": roc_auc_score(truth == fresh.classes_[1], fresh.predict_proba(test)[:, 1]),
        "R / fit": R / fit,
        "R / mean delete": R / min(run.mean() for run in runs),
        "R / slowest delete": R / np.min(runs, axis=0).max(),
        "R / mean insert": R / inserts.mean(),
        "peak MB added": in_own_process("adult_memory(forests.EXACT)"),
    }


def race(X, y):
    """River's time over ours, both through `predict_one` and `learn_one` on dicts."""
    from river.forest import ARFClassifier

    rows = list(zip(X[:RACE_ROWS].to_pylist(), y[:RACE_ROWS].tolist(), strict=True))

    def seconds(model):
        return each_time(lambda row: (model.predict_one(row[0]), model.learn_one(*row)), rows).sum()

    nominal = [name for name, value in rows[0][0].items() if isinstance(value, str)]
    peer = ARFClassifier(10, nominal_attributes=nominal, seed=0)
    theirs, ours = np.min([[seconds(peer.clone()), seconds(clone(PLASTIC))] for _ in range(3)], 0)
    return theirs / ours


def streams():
    """Test-then-train accuracy of the PLASTIC forest on each whole stream."""
    return {name: accuracy(PLASTIC, *read(name)) for name in STREAMS}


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
    return found


def races():
    return {f"{name}: river's time / plastic's": race(*read(name)) for name in STREAMS}


def threads():
    """Wall time, which needs two idle cores; and the share of CPU time outside the main thread."""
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
    clocks, found = (time.perf_counter, time.process_time, time.thread_time), {}
    for name, (model, job) in jobs.items():
        runs = {1: [], 2: []}
        for n_jobs in (1, 2) * 7:
            model.set_params(n_jobs=n_jobs)
            if job is churn:  # its cost depends on how stale the trees are
                model.fit(X[:40_000], y[:40_000])
            start = np.array([clock() for clock in clocks])
            result = job(model)
            runs[n_jobs].append([clock() for clock in clocks] - start)
            del result
        (wall_1, cpu_1, _), (wall_2, cpu_2, main) = (np.min(runs[n], axis=0) for n in (1, 2))
        found[f"{name}: speed-up"] = wall_1 / wall_2
        found[f"{name}: parallel share"] = 1 - main / cpu_2
        found[f"{name}: CPU time, two threads / one"] = cpu_2 / cpu_1
    return found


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
    return {
        **{f"{name}, µs per row": each * 1e6 for name, each in seconds.items()},
        "checkpoint, bytes per row": size / rows,
        "peak memory, bytes per row": in_own_process(f"shard_bytes({rows})"),
    }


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
    return found


PARTS = {
    part.__name__: part
    for part in (adult, exact, streams, rivals, races, threads, sizing, defaults)
}
TARGETS = {
    ("exact", "AUC"): "at least 0.910",
    ("exact", "R / mean delete"): "at least 15,000",
    ("exact", "R / slowest delete"): "at least 300",
    ("exact", "peak MB added"): "under 190",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(list(PARTS)[:-1]), help=", ".join(PARTS))
    parser.add_argument("--json", action="store_true")
    options, found = parser.parse_args(), {}
    for name in options.only.split(","):
        found[name] = PARTS[name]()
        for figure, value in () if options.json else found[name].items():
            target = f" (target: {TARGETS[name, figure]})" if (name, figure) in TARGETS else ""
            print(f"{name}, {figure}: {value:,.{4 if value < 10 else 1}f}{target}", flush=True)
    if options.json:
        print(json.dumps(found))


if __name__ == "__main__":
    main()
