"""Plain boosting beside its peers: `python -m benchmarks.boosting [PART[:ARGUMENT] ...]`.

Each part prints one table. `speed:adult` times that table alone, and `long:100000` that many rows.
All models have 100 rounds of 31 leaves, and one thread unless it is said otherwise.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

import sapwood
from benchmarks.page import duration, figure, share
from benchmarks.window import forget_peak, peak_megabytes

TRAINING_ROWS = 32_561


def table(name, shuffled=False):
    """Text columns become pandas categories, which is how LightGBM takes them."""
    frame = pd.read_parquet(Path(os.environ["SAPWOOD_DATA"]) / f"{name}.parquet")
    if shuffled:
        frame = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    y = frame.pop("target").to_numpy()
    text = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]
    return frame.astype(dict.fromkeys(text, "category")), y


def made_up(rows, columns, classes=2):
    """Standard normal columns, and equally common classes that are cut from a noisy score."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    score = X @ rng.standard_normal(columns, dtype=np.float32) / np.sqrt(columns)
    score += X[:, 0] * X[:, 1] + 0.5 * rng.standard_normal(rows)
    return X, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def ours(classifies=True, **parameters):
    kind = sapwood.DynamicBoostingClassifier if classifies else sapwood.DynamicBoostingRegressor
    return kind(n_estimators=100, **parameters)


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


def least_seconds(calls, repeats, clock=time.process_time):
    """The calls take turns, so that a busy spell of the machine slows them all."""
    times = np.empty((repeats, len(calls)))
    for repeat in range(repeats):
        for at, call in enumerate(calls):
            start = clock()
            call()
            times[repeat, at] = clock() - start
    return times.min(axis=0)


def report(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    report(*cells)
    print("|" + "---|" * len(cells))


def in_new_process(function, *arguments):
    """So that memory which an earlier measurement freed is not used again unseen."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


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
            ("fit", (X, y), 7 if X.size < 10**6 else 2),
            ("predict_proba", (X,), 3),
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
    heading("Schedule", "L", "Mean update", "Slowest update")
    for schedule in ("worst-case", "amortized"):
        runs, units = [], []
        for _ in range(5):
            model = ours(schedule=schedule).fit(train, labels)
            runs.append(replace_rows(model, rows, y[TRAINING_ROWS:], count))
            units += [*least_seconds([lambda: peer().fit(train, labels)], 1)]
        mean, slowest, unit = np.mean(runs, axis=1).min(), np.min(runs, axis=0).max(), min(units)
        report(f"`{schedule}`", duration(unit), share(mean, unit, "L"), share(slowest, unit, "L"))


def one_row():
    import onnxruntime

    X, y = table("adult")
    model = ours().fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString(), options)
    test = X[TRAINING_ROWS:][:3000]
    rows, feeds = test.to_dict("records"), [{"X": row[None]} for row in model.encode(test)]
    calls = [
        lambda: [model.predict_proba_one(row) for row in rows],
        lambda: [session.run(None, feed) for feed in feeds],
    ]
    heading("", "sapwood, from a dict", "ONNX Runtime")
    report("one row of Adult", *map(duration, least_seconds(calls, 9) / len(rows)))


def accuracy():
    """Four fifths of the shuffled rows are for training, and LightGBM gets the same L2 term."""
    heading("", "sapwood", "LightGBM")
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


def streams():
    """Test-then-train. On covertype the window is first filled with the rows before."""
    heading("Stream", "Window", "Score", "`responsiveness=20`", "`responsiveness=1`")
    for name, window, scored in [
        ("electricity", 2000, None),
        ("covertype", 2000, 20_000),
        ("bike_hourly", 4000, None),
    ]:
        X, y = table(name)
        classifies = name != "bike_hourly"
        start, figures = len(y) - (scored or len(y)), []
        for responsiveness in (20, 1):
            model = ours(classifies, window=window, responsiveness=responsiveness)
            if scored:
                model.fit(X[start - window : start], y[start - window : start])
            result = sapwood.evaluate(model, X[start:], y[start:])
            scores, seconds = result.scores, result.seconds / (len(y) - start)
            score = f"{scores['accuracy']:.2%}" if classifies else f"{scores['mae']:.2f}"
            figures.append(f"{score}, {duration(seconds)} a row")
        report(name, f"{window:,}", "accuracy" if classifies else "MAE", *figures)


def threads(rows=1_000_000):
    X, y = made_up(int(rows), 28)
    heading(f"{len(y):,} × 28, wall time", "One thread", "Two threads", "Times as fast")
    models = [ours(n_jobs=jobs) for jobs in (1, 2)]
    for method, arguments in ("fit", (X, y)), ("predict_proba", (X,)):
        calls = [partial(getattr(model, method), *arguments) for model in models]
        one, two = least_seconds(calls, 3, time.perf_counter)
        report(f"`{method}`", duration(one), duration(two), f"{one / two:.2f}")


def measure_ours(rows, columns, classes, updated):
    """The seconds of `fit` and of a mean insert, and the peak MB added."""
    steps = int(0.21 * rows) * updated  # a few more than epsilon allows, so the next fit lands
    X, y = made_up(rows + steps, columns, classes)
    ours().fit(X[:100], y[:100])  # so that all is imported
    model, before = ours(), forget_peak()
    (fit,) = least_seconds([lambda: model.fit(X[:rows], y[:rows])], 1)
    start = time.process_time()
    for at in range(steps):
        model.learn_one(X[rows + at], y[rows + at])
    return fit, (time.process_time() - start) / max(steps, 1), peak_megabytes() - before


def measure_peer(rows, columns, classes):
    X, y = made_up(rows, columns, classes)
    before = forget_peak()
    return *least_seconds([lambda: peer().fit(X, y)], 1), peak_megabytes() - before


def compare_sizes(shapes, updated):
    titles = ["`fit`", "LightGBM's", "Memory added", "LightGBM's"] + ["Mean insert"] * updated
    heading("Rows", "Columns", "Classes", *titles)
    for shape in shapes:
        fit, update, memory = in_new_process(measure_ours, *shape, updated)
        their_fit, their_memory = in_new_process(measure_peer, *shape)
        report(
            *(f"{number:,}" for number in shape),
            *map(duration, (fit, their_fit)),
            *(f"{figure(megabytes)} MB" for megabytes in (memory, their_memory)),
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
    parts = speed, updates, one_row, accuracy, streams, threads, growth, long
    by_name = {part.__name__: part for part in parts}
    for given in sys.argv[1:] or by_name:
        name, *arguments = given.split(":")
        by_name[name](*arguments)
        print()
