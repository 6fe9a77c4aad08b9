"""Boosting's speed and memory beside its peers: `python -m benchmarks.boosting PART [ARGUMENT]`.

Each part prints one table. `speed adult` times that table alone, and `long 100000` that many rows.
Models have 100 rounds of 31 leaves and one thread, unless it is said otherwise.
"""

import os
import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

import sapwood
from benchmarks.measuring import (
    TRAINING_ROWS,
    call_named,
    cpu_seconds,
    forget_peak,
    in_new_process,
    least_seconds,
    peak_megabytes,
)
from benchmarks.page import duration, figure, heading, megabytes, report

KINDS = {"self-tuned": "auto", "plain": 100}  # by `n_estimators`


def table(name, shuffled=False):
    """Text columns become pandas categories, which is how LightGBM takes them."""
    frame = pd.read_parquet(Path(os.environ["SAPWOOD_DATA"]) / f"{name}.parquet")
    if shuffled:
        frame = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    y = frame.pop("target").to_numpy()
    text = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]
    return frame.astype(dict.fromkeys(text, "category")), y


def made_up(rows, columns, classes=2, dtype=np.float32):
    """Standard normal columns, and equally common classes that are cut from a noisy score."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), dtype=dtype)
    score = X @ rng.standard_normal(columns, dtype=np.float32) / np.sqrt(columns)
    score += X[:, 0] * X[:, 1] + 0.5 * rng.standard_normal(rows)
    return X, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def ours(classifies=True, **parameters):
    kind = sapwood.DynamicBoostingClassifier if classifies else sapwood.DynamicBoostingRegressor
    return kind(**{"n_estimators": 100, **parameters})


def peer(classifies=True, **parameters):
    kind = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
    return kind(**{"n_jobs": 1, "verbose": -1, **parameters})


def xgboost_peer():
    import xgboost

    return xgboost.XGBClassifier(
        n_estimators=100,
        learning_rate=0.1,
        grow_policy="lossguide",
        max_leaves=31,
        max_depth=0,
        enable_categorical=True,
        n_jobs=1,
    )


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


def timed_table(name):
    if name == "adult":
        X, y = (part[:TRAINING_ROWS] for part in table(name))
    elif name == "covertype":
        X, y = (part[:100_000] for part in table(name, shuffled=True))
    else:
        X, y = made_up(*map(int, name.split("x")))
    return X, np.unique(y, return_inverse=True)[1]  # XGBoost takes no other labels


def speed(*names):
    heading("", "sapwood", "LightGBM", "quantized", "XGBoost", "Times the fastest")
    for name in names or ("adult", "covertype", "2000x10", "50000x300", "1000000x28"):
        X, y = timed_table(name)
        models = ours(), peer(), peer(use_quantized_grad=True), xgboost_peer()
        title = "{:,} × {}".format(*X.shape) + f" ({name})" * name.isalpha()
        for method, arguments, repeats in [
            ("fit", (X, y), 5 if X.size < 10**6 else 2),
            ("predict_proba", (X,), 3 if X.size < 10**6 else 2),
        ]:
            calls = [partial(getattr(model, method), *arguments) for model in models]
            seconds = least_seconds(calls, repeats)
            lead = f"{seconds[1:].min() / seconds[0]:.1f}"
            report(f"`{method}`, {title}", *map(duration, seconds), lead)


def updates():
    X, y = table("adult")
    train, labels = X[:TRAINING_ROWS], y[:TRAINING_ROWS]
    count = int(0.3 * TRAINING_ROWS)
    rows = X[TRAINING_ROWS:][:count].to_dict("records")
    models = {
        "self-tuned": ours(n_estimators="auto"),
        "plain": ours(),
        'plain, `schedule="amortized"`': ours(schedule="amortized"),
    }
    runs, refit = {name: [] for name in models}, np.inf
    for _ in range(3):
        for name, model in models.items():
            model.fit(train, labels)
            runs[name].append(replace_rows(model, rows, y[TRAINING_ROWS:], count))
            refit = min(refit, cpu_seconds(lambda: peer().fit(train, labels)))
    heading("", "Mean update", "Slowest update", "Updates in the time of a refit")
    for name, seconds in runs.items():
        mean, slowest = np.mean(seconds, axis=1).min(), np.min(seconds, axis=0).max()
        report(name, duration(mean), duration(slowest), figure(refit / mean))
    report("LightGBM, refitted", duration(refit), "", "1")


def seconds_a_row(model, X):
    """Of our `predict_proba_one` on dicts, and of ONNX Runtime on rows that are already encoded."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString(), options)
    rows, feeds = X.to_dict("records"), [{"X": row[None]} for row in model.encode(X)]
    calls = [
        lambda: [model.predict_proba_one(row) for row in rows],
        lambda: [session.run(None, feed) for feed in feeds],
    ]
    return least_seconds(calls, 5) / len(rows)


def one_row():
    X, y = table("adult")
    heading("One row of Adult", "sapwood", "ONNX Runtime")
    for name, rounds in KINDS.items():
        model = ours(n_estimators=rounds).fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
        report(name, *map(duration, seconds_a_row(model, X[TRAINING_ROWS:][:3000])))


def accuracy():
    """Four fifths of the shuffled rows are for training, and LightGBM gets the same L2 term."""
    heading("", "Plain boosting", "LightGBM")
    for name in ("adult", "bank_marketing", "airlines", "covertype", "diamonds"):
        X, y = table(name, shuffled=True)
        cut, classifies, losses = len(y) * 4 // 5, name != "diamonds", []
        for model in ours(classifies), peer(classifies, reg_lambda=1.0):
            model.fit(X[:cut], y[:cut])
            if classifies:
                losses.append(log_loss(y[cut:], model.predict_proba(X[cut:])))
            else:
                losses.append(mean_squared_error(y[cut:], model.predict(X[cut:])))
        report(f"test loss on {name}", *(figure(loss, 4) for loss in losses))

    X, y = table("adult")
    first = int(TRAINING_ROWS / 1.3)
    rows, model = X[first:TRAINING_ROWS].to_dict("records"), ours().fit(X[:first], y[:first])
    replace_rows(model, rows, y[first:], len(rows))
    refitted = peer().fit(X[len(rows) : TRAINING_ROWS], y[len(rows) : TRAINING_ROWS])
    chances = [each.predict_proba(X[TRAINING_ROWS:])[:, 1] for each in (model, refitted)]
    report(
        f"test AUC on Adult once 30% of {first:,} rows are replaced; LightGBM is refitted",
        *(f"{roc_auc_score(y[TRAINING_ROWS:], each):.4f}" for each in chances),
    )


def streams(kind="plain"):
    """Test-then-train. On covertype the window is first filled with the rows before."""
    heading(f"{kind.capitalize()} boosting", "Window", "Score", "Time a row")
    for name, window, scored in [
        ("electricity", 2000, None),
        ("covertype", 2000, 20_000),
        ("bike_hourly", 4000, None),
    ]:
        X, y = table(name)
        classifies, start = name != "bike_hourly", len(y) - (scored or len(y))
        model = ours(classifies, n_estimators=KINDS[kind], window=window, responsiveness=20)
        if scored:
            model.fit(X[start - window : start], y[start - window : start])
        result = sapwood.evaluate(model, X[start:], y[start:])
        score = ("accuracy {accuracy:.2%}" if classifies else "MAE {mae:.2f}").format(
            **result.scores
        )
        report(name, f"{window:,}", score, duration(result.seconds / (len(y) - start)))


def threads(rows=1_000_000):
    X, y = made_up(int(rows), 28)
    heading(f"{len(y):,} × 28, by the clock", "One thread", "Two threads", "Times as fast")
    models = [ours(n_jobs=jobs) for jobs in (1, 2)]
    for method, arguments in ("fit", (X, y)), ("predict_proba", (X,)):
        calls = [partial(getattr(model, method), *arguments) for model in models]
        one, two = least_seconds(calls, 4, time.perf_counter)
        report(f"`{method}`", duration(one), duration(two), f"{one / two:.2f}")


def measure_ours(rows, columns, classes, updated, kind="plain"):
    """The seconds of `fit` and of a mean insert, and the peak MB added."""
    steps = int(0.21 * rows) * updated  # a few more than epsilon allows, so the next fit lands
    X, y = made_up(rows + steps, columns, classes, np.float64)
    ours().fit(X[:100], y[:100])  # so that all is imported
    model, before = ours(n_estimators=KINDS[kind]), forget_peak()
    fit = cpu_seconds(lambda: model.fit(X[:rows], y[:rows]))
    start = time.process_time()
    for at in range(steps):
        model.learn_one(X[rows + at], y[rows + at])
    return fit, (time.process_time() - start) / max(steps, 1), peak_megabytes() - before


def measure_peer(rows, columns, classes):
    X, y = made_up(rows, columns, classes, np.float64)
    before = forget_peak()
    return cpu_seconds(lambda: peer().fit(X, y)), peak_megabytes() - before


def compare_sizes(shapes, updated):
    titles = ["`fit`", "LightGBM's", "Memory added", "LightGBM's"] + ["Mean insert"] * updated
    heading("Rows", "Columns", "Classes", *titles)
    for shape in shapes:
        fit, update, memory = in_new_process(measure_ours, *shape, updated)
        their_fit, their_memory = in_new_process(measure_peer, *shape)
        report(
            *(f"{number:,}" for number in shape),
            *map(duration, (fit, their_fit)),
            *map(megabytes, (memory, their_memory)),
            *[duration(update)] * updated,
        )


def growth(rows=100_000):
    rows = int(rows)
    shapes = [
        (rows // 10, 10, 2),
        (rows, 10, 2),
        (10 * rows, 10, 2),
        (rows, 100, 2),
        (rows, 10, 20),
    ]
    compare_sizes(shapes, updated=True)


def long(rows=10_000_000):
    compare_sizes([(int(rows), 10, 2)], updated=False)


if __name__ == "__main__":
    call_named(speed, updates, one_row, accuracy, streams, threads, growth, long)
