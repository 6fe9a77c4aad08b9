"""Accuracy against CPU time: a dynamic tree, or refitting scikit-learn or LightGBM on a timer.

Every model holds a window of rows, predicts each row before it learns it, and has one thread. The
peers predict all the rows between two refits in one call, which favours them.
"""

import json
import time

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier

import sapwood
from benchmarks.real_tables import as_numbers, read

STREAMS = ("electricity", "covertype", "rialto")
WINDOW, ROWS = 2_000, 20_000
PEERS = {
    "scikit-learn": (
        lambda: DecisionTreeClassifier(max_depth=10, random_state=0),
        (2000, 500, 100, 25),
    ),
    "LightGBM": (lambda: LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1), (2000, 500, 200)),
}
EPSILONS = (0.5, 0.2, 0.1, 0.05)


def refit(make, period, X, y):
    right, start = 0, time.process_time()
    for at in range(WINDOW, len(y), period):
        model = make().fit(X[at - WINDOW : at], y[at - WINDOW : at])
        right += int(np.sum(model.predict(X[at : at + period]) == y[at : at + period]))
    return {"setting": period, "accuracy": right / ROWS, "seconds": time.process_time() - start}


def follow(schedule, epsilon, X, y):
    start = time.process_time()
    model = sapwood.DynamicTreeClassifier(schedule=schedule, epsilon=epsilon, window=WINDOW)
    model.fit(X[:WINDOW], y[:WINDOW])
    scores = sapwood.evaluate(model, X[WINDOW:], y[WINDOW:], probabilities=False).scores
    return {
        "setting": epsilon,
        "accuracy": scores["accuracy"],
        "seconds": time.process_time() - start,
    }


def measure(name):
    X, y = (part[-(WINDOW + ROWS) :] for part in read(name))
    X, y = as_numbers(X), np.unique(y, return_inverse=True)[1]
    follow("amortized", 0.9, X, y)  # imports are not part of the time
    return {
        "FuDyADT": [follow("amortized", epsilon, X, y) for epsilon in EPSILONS],
        "FuDy-WC": [follow("worst-case", epsilon, X, y) for epsilon in EPSILONS],
        **{
            peer: [refit(make, period, X, y) for period in periods]
            for peer, (make, periods) in PEERS.items()
        },
        "previous label": float(np.mean(y[WINDOW:] == y[WINDOW - 1 : -1])),
    }


if __name__ == "__main__":
    print(json.dumps({name: measure(name) for name in STREAMS}, indent=1))
