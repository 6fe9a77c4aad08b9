"""Boosting that tunes itself, beside the tuned peers: `python -m benchmarks.tuning PART`.

Each of eleven tables is shuffled and cut to 50,000 rows, and a fifth of it is kept to test. Those
under 5,000 rows are shuffled five times. A loss is the log loss or the squared error, and a time is
CPU time on one thread.

The peers take many minutes, so `tables normal high` measures only those methods, and takes the
others from tuning.json. LightGBM is in every run, to show how the machine's speed differed.
"""

import json
import os
import sys
import time
from datetime import date
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import datasets
from sklearn.metrics import log_loss, mean_squared_error

import sapwood
from benchmarks import boosting
from benchmarks.boosting import peer, table
from benchmarks.measuring import call_named, in_new_process
from benchmarks.page import duration, figure, heading, megabytes, report
from benchmarks.plots import loss_against_time

PARQUET = ["adult", "bank_marketing", "airlines", "covertype", "electricity", "diamonds"]
PARQUET += ["bike_hourly"]
TABLES = [*PARQUET, "abalone", "credit-g", "breast_cancer", "diabetes"]
REGRESSIONS = {"diamonds", "bike_hourly", "abalone", "diabetes"}
MOST_ROWS = 50_000
RUNS = Path(__file__).with_suffix(".json")


def read(name):
    """In its published order, with text as pandas categories and classes as numbers from 0."""
    folder = Path(os.environ["SAPWOOD_DATA"], "formats")
    if name in PARQUET:
        X, y = table(name)
    elif name == "abalone":
        X = pd.read_csv(folder / "abalone.data", header=None).add_prefix("x")
        y = X.pop("x8")
    elif name == "credit-g":
        from scipy.io import arff

        X = pd.DataFrame(arff.loadarff(folder / "credit-g.arff")[0])
        X = X.map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell)
        y = X.pop("class")
    else:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    text = [column for column, dtype in X.dtypes.items() if dtype.kind not in "iuf"]
    X = X.astype(dict.fromkeys(text, "category"))
    return X, np.asarray(y, float) if name in REGRESSIONS else np.unique(y, return_inverse=True)[1]


def splits(name):
    X, y = read(name)
    for seed in range(5 if len(y) < 5000 else 1):
        rows = np.random.default_rng(seed).permutation(len(y))[:MOST_ROWS]
        learned, tested = np.split(rows, [len(rows) * 4 // 5])
        yield X.iloc[learned], y[learned], X.iloc[tested], y[tested]


def loss_of(model, X, y):
    if y.dtype.kind == "f":
        return mean_squared_error(y, model.predict(X))
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


# Each method fits a model, and gives it with the test rows in the form that it takes.


def ours(**parameters):
    def fit(X, y, tested):
        is_number = y.dtype.kind == "f"
        kind = sapwood.DynamicBoostingRegressor if is_number else sapwood.DynamicBoostingClassifier
        return kind(**parameters).fit(X, y), tested

    return fit


def default_lightgbm(X, y, tested):
    return peer(y.dtype.kind != "f").fit(X, y), tested


def default_catboost(X, y, tested):
    import catboost

    text = list(X.select_dtypes("category"))
    X, tested = (
        rows.assign(**{name: rows[name].cat.codes for name in text}) for rows in (X, tested)
    )
    kind = catboost.CatBoostRegressor if y.dtype.kind == "f" else catboost.CatBoostClassifier
    model = kind(thread_count=1, verbose=False, allow_writing_files=False, cat_features=text)
    return model.fit(X, y), tested


def default_perpetual(X, y, tested):
    import perpetual

    kind = perpetual.PerpetualRegressor if y.dtype.kind == "f" else perpetual.PerpetualClassifier
    return kind(num_threads=1).fit(X, y), tested


def tuned_lightgbm(X, y, tested):
    """30 trials, each stopped early on a held-out fifth; the best is fitted again on all rows."""
    import lightgbm
    import optuna

    classifies, cut = y.dtype.kind != "f", len(y) * 4 // 5

    def held_out_loss(trial):
        model = peer(
            classifies,
            n_estimators=1000,
            subsample_freq=1,
            learning_rate=trial.suggest_float("learning_rate", 0.02, 0.3, log=True),
            num_leaves=trial.suggest_int("num_leaves", 4, 128, log=True),
            min_child_samples=trial.suggest_int("min_child_samples", 2, 100, log=True),
            colsample_bytree=trial.suggest_float("colsample_bytree", 0.4, 1),
            subsample=trial.suggest_float("subsample", 0.5, 1),
            reg_lambda=trial.suggest_float("reg_lambda", 1e-3, 10, log=True),
        )
        stop = lightgbm.early_stopping(20, verbose=False)
        model.fit(X[:cut], y[:cut], eval_X=X[cut:], eval_y=y[cut:], callbacks=[stop])
        trial.set_user_attr("rounds", model.best_iteration_)
        return next(iter(model.best_score_["valid_0"].values()))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(held_out_loss, n_trials=30)
    rounds = study.best_trial.user_attrs["rounds"]
    model = peer(classifies, n_estimators=rounds, subsample_freq=1, **study.best_params)
    return model.fit(X, y), tested


def sorted_by_label(X, y, tested):
    order = np.argsort(y, kind="stable")
    return ours()(X.iloc[order], y[order], tested)


METHODS = {
    "normal": ours(),
    "high": ours(effort="high"),
    "plain": ours(n_estimators=100),
    "CatBoost": default_catboost,
    "LightGBM": default_lightgbm,
    "Optuna": tuned_lightgbm,
    "Perpetual": default_perpetual,
    "sorted": sorted_by_label,
}
PEERS = ("CatBoost", "LightGBM", "Optuna", "Perpetual")


def measure(fit, parts):
    """The mean test loss, and the mean seconds of a fit."""
    found = []
    for X, y, tested, truth in parts:
        start = time.process_time()
        model, tested = fit(X, y, tested)
        seconds = time.process_time() - start
        found.append((loss_of(model, tested, truth), seconds))
    return np.mean(found, axis=0).tolist()


def add_run(methods):
    """Measure some methods, and give the runs, oldest first, in which each is only once."""
    methods = {*methods, "LightGBM"}
    results = {method: {} for method in METHODS if method in methods}
    for name in TABLES:
        parts = list(splits(name))
        for method, found in results.items():
            found[name] = [float(f"{each:.6g}") for each in measure(METHODS[method], parts)]
    runs = json.loads(RUNS.read_text()) if RUNS.exists() else []
    for run in runs:
        for method in methods - {"LightGBM"}:
            run["results"].pop(method, None)
    runs = [run for run in runs if len(run["results"]) > 1]
    versions = {method: version(method) for method in PEERS if method in methods}
    runs.append({"date": str(date.today()), "versions": versions, "results": results})
    RUNS.write_text(json.dumps(runs) + "\n")
    return runs


def describe(run):
    methods = [f"{name} {run['versions'].get(name, '')}".strip() for name in run["results"]]
    pace = gmean([seconds for _, seconds in run["results"]["LightGBM"].values()])
    return f"{', '.join(methods)} ({run['date']}; LightGBM took {duration(pace)})"


def summarise(runs):
    latest = {method: found for run in runs for method, found in run["results"].items()}
    losses, seconds = (
        {
            method: np.array([latest[method][name][at] for name in TABLES])
            for method in METHODS
            if method in latest
        }
        for at in (0, 1)
    )
    shown = [method for method in losses if method != "sorted"]
    ratios = {method: losses[method] / losses["CatBoost"] for method in shown}
    points = {method: (gmean(seconds[method]), gmean(ratios[method])) for method in shown}
    loss_against_time(points, len(TABLES))

    others = [method for method in shown if method != "CatBoost"]
    heading("Test loss over CatBoost's", *others, "CatBoost's loss")
    for at, name in enumerate(TABLES):
        cells = (f"{ratios[method][at]:.3f}" for method in others)
        report(name, *cells, figure(losses["CatBoost"][at], 4))
    report("**geometric mean**", *(f"**{points[method][1]:.3f}**" for method in others), "")
    print()
    heading("CPU time of a fit", *shown)
    for at, name in enumerate(TABLES):
        report(name, *(duration(seconds[method][at]) for method in shown))
    report("**geometric mean**", *(f"**{duration(mean)}**" for mean, _ in points.values()))
    shares = (figure(mean / points["CatBoost"][0], 2) for mean, _ in points.values())
    report("the same, over CatBoost's", *shares)

    if {"sorted", "normal"} <= losses.keys():
        worse = losses["sorted"] / losses["normal"]
        print(
            f"\nWith its rows sorted by their label, *normal* has {gmean(worse):.3f} times the loss"
        )
        print(
            f"in the geometric mean, and at worst {worse.max():.3f}, on {TABLES[worse.argmax()]}."
        )
    if len(runs) == 1:
        print(f"\nAll are from one run: {describe(runs[0])}.")
    else:
        print(
            "\nThese are from separate runs, so their times compare only roughly. LightGBM's mean"
        )
        print("time shows how fast the machine was in each; the tables have its last.\n")
        print("\n".join(f"- {describe(run)}" for run in runs))


def tables(*methods):
    if unknown := set(methods) - set(METHODS):
        sys.exit(f"there is no method {unknown.pop()!r}; there are {', '.join(METHODS)}")
    summarise(add_run(methods or METHODS))


def next_rows():
    """The first 50,000 rows in their own order: the loss on the last fifth."""
    heading("Loss on the next rows", "Self-tuned", "LightGBM", "Ratio")
    for name in ("electricity", "bank_marketing", "bike_hourly", "airlines"):
        X, y = (part[:MOST_ROWS] for part in read(name))
        cut = len(y) * 4 // 5
        parts = [(X[:cut], y[:cut], X[cut:], y[cut:])]
        own, theirs = (measure(fit, parts)[0] for fit in (ours(), default_lightgbm))
        report(name, figure(own, 4), figure(theirs, 4), f"{own / theirs:.3f}")


def intervals():
    """90% intervals: on shuffled diamonds, and on bike_hourly's later half, a day at a time."""
    ((X, y, tested, truth),) = splits("diamonds")
    model = sapwood.DynamicBoostingRegressor().fit(X, y)
    low, high = model.predict_interval(tested).T
    covered = np.mean((low <= truth) & (truth <= high))
    constant = 2 * np.quantile(abs(truth - model.predict(tested)), covered)
    heading("90% intervals", "Rows covered", "Mean width", "One width that covers as many")
    report("diamonds", f"{covered:.1%}", figure(np.mean(high - low)), figure(constant))

    X, y = read("bike_hourly")
    half, inside = len(y) // 2, []
    model = sapwood.DynamicBoostingRegressor().fit(X[:half], y[:half])
    for start in range(half, len(y), 24):
        day, truth = X[start : start + 24], y[start : start + 24]
        low, high = model.predict_interval(day).T
        inside.extend((low <= truth) & (truth <= high))
        model.insert(day, truth)
    report("bike_hourly", f"{np.mean(inside):.1%}", "", "")


def streams():
    boosting.streams("self-tuned")


def memory(rows=1_000_000):
    rows = int(rows)
    fit, insert, added = in_new_process(boosting.measure_ours, rows, 10, 2, True, "self-tuned")
    print(f"Self-tuned, {rows:,} rows of 10 columns take {duration(fit)} to fit and add")
    print(f"{megabytes(added)}; an insert takes {duration(insert)}.")


if __name__ == "__main__":
    call_named(tables, next_rows, intervals, streams, memory)
