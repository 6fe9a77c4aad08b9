"""Random rows of the kinds that strain an exact forest, and the fresh fit that it must equal."""

import sys

import numpy as np
from sklearn.base import clone

from sapwood import DynamicForestClassifier, DynamicForestRegressor

COLUMNS = ("few", "flag", "kind", "skewed", "smooth", "town")  # a dict's columns are sorted
CRITERIA = ["gini", "entropy", "squared_error"]
EXTREMES = [0.0, 5e-324, 1e-310, 1e-300, 1.0, 1 + 2**-52, 1 + 2**-51, 2.0**53, 2.0**53 + 2, 1e300]
EXTREMES += [sys.float_info.max]


def forest(criterion="gini", n_estimators=3, **parameters):
    kind = DynamicForestRegressor if criterion == "squared_error" else DynamicForestClassifier
    defaults = {"n_thresholds": 4, "epsilon": 0, "max_features": 3, "random_state": 0}
    return kind(n_estimators, criterion=criterion, **{**defaults, **parameters})


def draw_row(rng, criterion, classes=2, weights=(1,), missing=0.1):
    """`(x, y, weight)`, where `x` is without its missing values."""
    x = {
        "smooth": rng.normal(),
        "few": float(rng.integers(-2, 4)),
        "skewed": float(rng.random() < 0.2) * rng.lognormal(3, 2),
        "kind": str(rng.choice(["p", "q", "r"], p=[0.6, 0.37, 0.03])),
        "town": f"town number {int(rng.exponential(5))}",
        "flag": bool(rng.random() < 0.9),
    }
    score = (
        x["smooth"] + (x["kind"] == "q") + len(x["town"] * int(x["town"][-1])) % 3 + rng.normal()
    )
    y = (
        round(4 * score) / 4
        if criterion == "squared_error"
        else "fedcba"[int(abs(score)) % classes]
    )
    x = {name: value for name, value in x.items() if rng.random() >= missing}
    return x, y, float(rng.choice(weights))


def table(rows, columns=COLUMNS):
    """The arguments of `fit` or `upsert`, from `{key: row}`."""
    xs, ys, weights = zip(*rows.values(), strict=True)
    X = {name: [x.get(name) for x in xs] for name in columns}
    return {"X": X, "y": list(ys), "sample_weight": weights, "keys": list(rows)}


def fresh_fit(model, rows, columns=COLUMNS):
    """The rows come in reverse, so that categories and labels get other codes."""
    return clone(model).set_params(window=None).fit(**table(dict(reversed(rows.items())), columns))


def numbers(rows, columns=5):
    rng = np.random.default_rng(0)
    X = rng.random((rows, columns))
    return X, (X[:, 0] + X[:, 1] + 0.2 * rng.standard_normal(rows) > 1).astype(int)
