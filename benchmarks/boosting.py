"""Dynamic boosting beside LightGBM: `python -m benchmarks.boosting [part ...]`.

The parts are speed, predicting, accuracy, streams, threads and memory. All use the defaults and one
thread, from Python. L is one default LightGBM fit on Adult's first 32,561 rows in the same run.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

import sapwood

TRAINING_ROWS = 32_561


def table(name, shuffled=False):
    """Text columns become pandas categories, which is how LightGBM takes them."""
    frame = pd.read_parquet(Path(os.environ["SAPWOOD_DATA"]) / f"{name}.parquet")
    if shuffled:
        frame = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    y = frame.pop("target").to_numpy()
    text = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]
    return frame.astype(dict.fromkeys(text, "category")), y


def peer(classifies=True, **parameters):
    kind = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
    return kind(n_jobs=1, verbose=-1, **parameters)


def least_seconds(calls, repeats, clock=time.process_time):
    """The calls take turns, so that a busy spell of the machine slows them all."""
    times = np.empty((repeats, len(calls)))
    for repeat in range(repeats):
        for at, call in enumerate(calls):
            start = clock()
            call()
            times[repeat, at] = clock() - start
    return times.min(axis=0)


def report(what, figure, target=""):
    print(f"| {what} | {figure} | {target} |", flush=True)


def replace_rows(model, rows, y, count):
    """Delete the oldest row and insert the next, `count` times. Gives each call's seconds."""
    seconds, clock = [], time.perf_counter
    for at in range(count):
        row, label = rows[at], y[at]
        start = clock()
        model.delete_one(at)
        middle = clock()
        model.learn_one(row, label)
        seconds += middle - start, clock() - middle
    return seconds


def speed():
    X, y = table("adult")
    train, labels = X[:TRAINING_ROWS], y[:TRAINING_ROWS]
    model = sapwood.DynamicBoostingClassifier()
    fit, unit = least_seconds(
        [lambda: model.fit(train, labels), lambda: peer().fit(train, labels)], 7
    )
    report("L, one LightGBM fit on Adult", f"{unit * 1e3:.0f} ms")
    report("`fit`", f"{fit * 1e3:.0f} ms, L/{unit / fit:.2f}", "L/2")
    count = int(0.3 * TRAINING_ROWS)
    rows = X[TRAINING_ROWS:][:count].to_dict("records")
    # The rows that come in are the first of Adult's test rows, so the others are scored.
    rest, truth = X[TRAINING_ROWS + count :], y[TRAINING_ROWS + count :]

    def auc(fitted, test=rest, truth=truth):
        return f"{roc_auc_score(truth, fitted.predict_proba(test)[:, 1]):.4f}"

    whole = X[TRAINING_ROWS:], y[TRAINING_ROWS:]
    theirs = peer().fit(train, labels)
    report("test AUC, fresh", f"{auc(model, *whole)} (LightGBM {auc(theirs, *whole)})", "0.926")
    for schedule in ("worst-case", "amortized"):
        model.set_params(schedule=schedule)
        runs = [
            replace_rows(model.fit(train, labels), rows, y[TRAINING_ROWS:], count) for _ in range(3)
        ]
        mean, slowest = np.mean(runs, axis=1).min(), np.min(runs, axis=0).max()
        report(
            f"insert or delete, {schedule}, mean",
            f"{mean * 1e6:.1f} µs, L/{unit / mean:,.0f}",
            "L/8,000",
        )
        target = "L/500" if schedule == "worst-case" else ""
        figure = f"{slowest * 1e6:,.0f} µs, L/{unit / slowest:,.0f}"
        report(f"insert or delete, {schedule}, slowest", figure, target)
    held = slice(count, TRAINING_ROWS + count)
    model.set_params(schedule="worst-case").fit(train, labels)
    replace_rows(model, rows, y[TRAINING_ROWS:], count)
    refitted = auc(peer().fit(X[held], y[held]))
    report(
        "AUC after replacing 30% by test rows, on the other test rows",
        f"{auc(model)} (LightGBM {refitted})",
    )

    # The same on all the test rows: fit on 70% of the training rows, and bring in the rest.
    first = int(TRAINING_ROWS / 1.3)
    rows = X[first:TRAINING_ROWS].to_dict("records")
    replace_rows(model.fit(X[:first], y[:first]), rows, y[first:], len(rows))
    refitted = auc(peer().fit(train[len(rows) :], labels[len(rows) :]), *whole)
    figure = f"{auc(model, *whole)} (LightGBM {refitted})"
    report(f"test AUC after replacing 30% of {first:,} training rows", figure, "0.926")


def predicting():
    import onnxruntime

    X, y = table("adult")
    train, labels, test = X[:TRAINING_ROWS], y[:TRAINING_ROWS], X[TRAINING_ROWS:]
    model = sapwood.DynamicBoostingClassifier().fit(train, labels)
    theirs = peer().fit(train, labels)
    ours, lights = least_seconds(
        [lambda: model.predict_proba(test), lambda: theirs.predict_proba(test)], 9
    )
    figure = f"{len(test) / ours:,.0f} rows/s, {lights / ours:.1f} times"
    report("batch `predict_proba`, beside LightGBM", figure, "6 times")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString(), options)
    rows = test[:3000].to_dict("records")
    feeds = [{"X": row[None]} for row in model.encode(test[:3000])]
    ours, onnx = least_seconds(
        [
            lambda: [model.predict_proba_one(row) for row in rows],
            lambda: [session.run(None, feed) for feed in feeds],
        ],
        9,
    )
    figure = f"{ours / len(rows) * 1e6:.2f} µs, {onnx / ours:.1f} times"
    report("`predict_proba_one` on a dict, beside ONNX Runtime", figure, "3 times")


def accuracy():
    """Four fifths of the shuffled rows are for training, and LightGBM gets the same L2 term."""
    for name in ("adult", "bank_marketing", "airlines", "covertype", "diamonds"):
        X, y = table(name, shuffled=True)
        cut, classifies = len(y) * 4 // 5, name != "diamonds"
        kind = sapwood.DynamicBoostingClassifier if classifies else sapwood.DynamicBoostingRegressor
        losses, seconds = [], []
        for model in kind(), peer(classifies, reg_lambda=1.0):
            start = time.process_time()
            model.fit(X[:cut], y[:cut])
            seconds.append(time.process_time() - start)
            if classifies:
                losses.append(log_loss(y[cut:], model.predict_proba(X[cut:])))
            else:
                losses.append(mean_squared_error(y[cut:], model.predict(X[cut:])))
        speedup = seconds[1] / seconds[0]
        figure = f"{losses[0]:.6g}, {losses[0] / losses[1]:.3f} of LightGBM's"
        report(
            f"test loss on shuffled {name}", f"{figure}; fit {speedup:.1f} times as fast", "1.02"
        )


def streams():
    """Test-then-train. On covertype the window is first filled with the rows before."""
    for name, window, scored, target in [
        ("electricity", 2000, None, "91.5%"),
        ("covertype", 2000, 20_000, "96%"),
        ("bike_hourly", 4000, None, "29.6"),
    ]:
        X, y = table(name)
        classifies = name != "bike_hourly"
        kind = sapwood.DynamicBoostingClassifier if classifies else sapwood.DynamicBoostingRegressor
        start, figures = len(y) - (scored or len(y)), []
        for responsiveness in (20, 1):
            model = kind(window=window, responsiveness=responsiveness)
            if scored:
                model.fit(X[start - window : start], y[start - window : start])
            result = sapwood.evaluate(model, X[start:], y[start:])
            scores, micros = result.scores, result.seconds / (len(y) - start) * 1e6
            score = f"{scores['accuracy']:.2%}" if classifies else f"{scores['mae']:.2f}"
            figures.append(f"{score}, {micros:.0f} µs a row")
        what = f"{name}, test-then-train, window {window:,}, `responsiveness=20`"
        report(what, "{} (at the default: {})".format(*figures), target)


def threads():
    X, y = table("airlines", shuffled=True)
    X, y = X[:200_000], y[:200_000]
    models = [sapwood.DynamicBoostingClassifier(n_jobs=jobs) for jobs in (1, 2)]
    for what, calls in [
        ("fit", [lambda model=model: model.fit(X, y) for model in models]),
        ("predict_proba", [lambda model=model: model.predict_proba(X) for model in models]),
    ]:
        one, two = least_seconds(calls, 5, time.perf_counter)
        report(
            f"two threads, `{what}` on 200,000 rows of airlines", f"{one / two:.2f} times", "1.6"
        )


def resident(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def memory_of(name):
    """The peak above the start, over a fit and enough updates for a shadow to land."""
    if name == "adult":
        X, y = table("adult")
        rows, coming = TRAINING_ROWS, X[TRAINING_ROWS:].to_dict("records")
    else:
        rng = np.random.default_rng(0)
        rows, X = 1_000_000, rng.random((1_210_000, 10))
        y = X[:, 0] + X[:, 1] * X[:, 2] + 0.15 * rng.standard_normal(len(X)) > 0.75
        coming = X[rows:]
    train, labels = X[:rows], y[:rows]
    sapwood.DynamicBoostingClassifier().fit(train[:100], labels[:100])  # so that all is imported
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before = resident("VmRSS")
    model = sapwood.DynamicBoostingClassifier().fit(train, labels)
    for at in range(int(0.21 * rows)):  # inserts cost memory, and deletes do not
        model.learn_one(coming[at], y[rows + at])
    target = "40 MB" if name == "adult" else "600 MB"
    report(f"memory added, {name}", f"{resident('VmHWM') - before:.0f} MB", target)


def memory():
    for name in ("adult", "a million rows"):
        code = f"from benchmarks.boosting import memory_of; memory_of({name!r})"
        subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    parts = {f.__name__: f for f in (speed, predicting, accuracy, streams, threads, memory)}
    print("| | Measured | Target |\n|---|---|---|")
    for name in sys.argv[1:] or parts:
        parts[name]()
