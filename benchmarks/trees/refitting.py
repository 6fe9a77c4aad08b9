"""Accuracy against CPU time: a dynamic tree, or refitting scikit-learn or LightGBM on a timer.

Every model holds a window of rows, predicts each row before it learns it, and has one thread. The
peers predict all the rows between two refits in one call, which favours them.
"""

import time

import numpy as np
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure
from sklearn.tree import DecisionTreeClassifier

import sapwood
from benchmarks.measuring import as_numbers, read
from benchmarks.page import duration, figure, heading, report, show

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
COLOURS = {
    "FuDyADT": "#1b7837",
    "FuDy-WC": "#2166ac",
    "scikit-learn": "#e08214",
    "LightGBM": "#762a83",
}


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


def plot(streams):
    drawing = Figure(figsize=(10, 3.6), layout="constrained")
    panels = drawing.subplots(1, len(streams))
    for axes, (stream, found) in zip(panels, streams.items(), strict=True):
        for name, colour in COLOURS.items():
            points = [(run["seconds"], 100 * run["accuracy"]) for run in found[name]]
            axes.semilogx(*zip(*points, strict=True), "o-", color=colour, label=name, markersize=4)
        if (previous := found["previous label"]) > 0.1:
            axes.axhline(100 * previous, color="grey", ls=":", label="previous label")
        axes.set(title=stream, xlabel="CPU seconds")
    panels[0].set_ylabel("accuracy, %")
    labels = panels[0].get_legend_handles_labels()
    drawing.legend(*labels, loc="outside lower center", ncols=5, frameon=False)
    show(drawing, "refitting", "Accuracy against CPU time")


def main():
    streams = {name: measure(name) for name in STREAMS}
    plot(streams)
    peers = (f"{peer} every {periods[-1]} rows" for peer, (_, periods) in PEERS.items())
    heading("Stream", "FuDyADT", "FuDy-WC", *peers, "Previous label", "Break-even")
    for name, found in streams.items():
        ours = [found[model][EPSILONS.index(0.1)] for model in ("FuDyADT", "FuDy-WC")]
        runs, busiest = ours + [found[peer][-1] for peer in PEERS], found["scikit-learn"][-1]
        report(
            name,
            *(f"{run['accuracy']:.1%} in {duration(run['seconds'])}" for run in runs),
            f"{found['previous label']:.1%}",
            f"{figure(busiest['setting'] * busiest['seconds'] / ours[0]['seconds'])} rows",
        )


if __name__ == "__main__":
    main()
