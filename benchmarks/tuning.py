"""Boosting that tunes itself, beside the tuned peers: `python -m benchmarks.tuning [part ...]`.

The parts are tables, order, next and intervals. Each of eleven tables is shuffled and cut to 50,000
rows, and a fifth of it is kept to test. Those under 5,000 rows are shuffled five times. A loss is
the log loss or the squared error, and a time is CPU time on one thread.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import log_loss, mean_squared_error

import sapwood
from benchmarks.boosting import peer, table

PARQUET = ["adult", "bank_marketing", "airlines", "covertype", "electricity", "diamonds"]
PARQUET += ["bike_hourly"]
TABLES = [*PARQUET, "abalone", "credit-g", "breast_cancer", "diabetes"]
REGRESSIONS = {"diamonds", "bike_hourly", "abalone", "diabetes"}
MOST_ROWS = 50_000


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
        model.fit(X[:cut], y[:cut], eval_set=[(X[cut:], y[cut:])], callbacks=[stop])
        trial.set_user_attr("rounds", model.best_iteration_)
        return next(iter(model.best_score_["valid_0"].values()))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(held_out_loss, n_trials=30)
    rounds = study.best_trial.user_attrs["rounds"]
    model = peer(classifies, n_estimators=rounds, subsample_freq=1, **study.best_params)
    return model.fit(X, y), tested


METHODS = {
    "sapwood": ours(),
    'sapwood, effort="high"': ours(effort="high"),
    "sapwood, plain": ours(n_estimators=100),
    "CatBoost": default_catboost,
    "LightGBM": default_lightgbm,
    "LightGBM after Optuna": tuned_lightgbm,
    "Perpetual": default_perpetual,
}


def measure(fit, parts):
    """The mean test loss, and the mean seconds of a fit."""
    found = []
    for X, y, tested, truth in parts:
        start = time.process_time()
        model, tested = fit(X, y, tested)
        seconds = time.process_time() - start
        found.append((loss_of(model, tested, truth), seconds))
    return np.mean(found, axis=0).tolist()


def on_tables():
    return {
        name: {method: measure(fit, splits(name)) for method, fit in METHODS.items()}
        for name in TABLES
    }


def sorted_by_label():
    """The loss after fitting rows that are sorted by their target, over that after shuffling."""
    found = {}
    for name in TABLES:
        parts = list(splits(name))
        ordered = []
        for X, y, *tested in parts:
            order = np.argsort(y, kind="stable")
            ordered.append((X.iloc[order], y[order], *tested))
        found[name] = measure(ours(), ordered)[0] / measure(ours(), parts)[0]
    return found


def on_next_rows():
    """The first 50,000 rows in their own order: the loss on the last fifth, over LightGBM's."""
    found = {}
    for name in ("electricity", "bank_marketing", "bike_hourly", "airlines"):
        X, y = (part[:MOST_ROWS] for part in read(name))
        cut = len(y) * 4 // 5
        parts = [(X[:cut], y[:cut], X[cut:], y[cut:])]
        found[name] = measure(ours(), parts)[0] / measure(default_lightgbm, parts)[0]
    return found


def of_intervals():
    """90% intervals: on shuffled diamonds, and on bike_hourly's later half, a day at a time."""
    ((X, y, tested, truth),) = splits("diamonds")
    model = sapwood.DynamicBoostingRegressor().fit(X, y)
    low, high = model.predict_interval(tested).T
    covered = np.mean((low <= truth) & (truth <= high))
    constant = 2 * np.quantile(abs(truth - model.predict(tested)), covered)
    found = {"diamonds": covered, "width": np.mean(high - low), "constant": constant}

    X, y = read("bike_hourly")
    half, inside = len(y) // 2, []
    model = sapwood.DynamicBoostingRegressor().fit(X[:half], y[:half])
    for start in range(half, len(y), 24):
        day, truth = X[start : start + 24], y[start : start + 24]
        low, high = model.predict_interval(day).T
        inside.extend((low <= truth) & (truth <= high))
        model.insert(day, truth)
    return found | {"bike_hourly": np.mean(inside)}


PARTS = {
    "tables": on_tables,
    "order": sorted_by_label,
    "next": on_next_rows,
    "intervals": of_intervals,
}

if __name__ == "__main__":
    print(json.dumps({part: PARTS[part]() for part in sys.argv[1:] or PARTS}, indent=1))
