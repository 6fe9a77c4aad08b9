"""The sliding-window workload: fit n rows, then n/4 times delete the oldest and insert the next.

    python -m benchmarks.trees.window [ROWS ...]

Without sizes it measures 100,000 rows and a million, and draws the plot.
"""

import gc
import sys
import time

import numpy as np

from benchmarks.measuring import cpu_seconds, forget_peak, in_new_process, peak_megabytes
from benchmarks.page import duration, heading, megabytes, report, show
from sapwood import DynamicTreeClassifier

SCHEDULES = ("worst-case", "amortized")


def workload(rows, columns=10, later=None):
    """`rows` to fit, and by default as many again to insert later."""
    rows += rows if later is None else later
    rng = np.random.default_rng(0)
    X = rng.random((rows, columns))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * np.sin(6 * X[:, 3])
    return X, signal + 0.15 * rng.standard_normal(rows) > 0.75


def slide(model, X, y, rows, steps):
    """Each update's CPU time, and the whole loop's."""
    clock, seconds = time.thread_time, []
    gc.disable()
    began = time.process_time()
    for step in range(steps):
        x, label = X[rows + step], y[rows + step]
        start = clock()
        model.delete_one(step)
        middle = clock()
        model.learn_one(x, label)
        seconds += (middle - start, clock() - middle)
    total = time.process_time() - began
    gc.enable()
    return np.array(seconds), total


def measure_updates(schedule, X, y, rows, **parameters):
    """The mean update, and the slowest once each has its least time over three identical runs."""
    runs = []
    for _ in range(3):
        model = DynamicTreeClassifier(schedule=schedule, **parameters).fit(X[:rows], y[:rows])
        runs.append(slide(model, X, y, rows, rows // 4))
    return {
        "mean": min(total for _, total in runs) / (2 * (rows // 4)),
        "slowest": np.min([seconds for seconds, _ in runs], axis=0).max(),
    }


def memory_added(rows):
    X, y = workload(rows)
    before = forget_peak()
    model = DynamicTreeClassifier().fit(X[:rows], y[:rows])
    for step in range(rows // 4):
        model.delete_one(step)
        model.learn_one(X[rows + step], y[rows + step])
    return peak_megabytes() - before


def lightgbm_tree():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=1, max_depth=10, num_leaves=1024, n_jobs=1, verbose=-1)


def measure(rows):
    from sklearn.tree import DecisionTreeClassifier

    X, y = workload(rows)
    peer, model = DecisionTreeClassifier(max_depth=10), DynamicTreeClassifier()
    jobs = {
        "scikit-learn, refit": (lambda: peer.fit(X[:rows], y[:rows]), 1),
        "LightGBM, refit of one binned tree": (lambda: lightgbm_tree().fit(X[:rows], y[:rows]), 1),
        "sapwood, refit": (lambda: model.fit(X[:rows], y[:rows]), 3),
        "scikit-learn, `predict` on n rows": (lambda: peer.predict(X[rows:]), 3),
        "sapwood, `predict` on n rows": (lambda: model.predict(X[rows:]), 3),
    }
    # In turns, so that a busy spell of the machine falls on all of them.
    turns = [[cpu_seconds(*job) for job in jobs.values()] for _ in range(3 if rows < 10**6 else 1)]
    times = list(zip(jobs, np.min(turns, axis=0), strict=True))
    updates = [
        (f"{kind} update, {schedule}", seconds)
        for schedule in SCHEDULES
        for kind, seconds in measure_updates(schedule, X, y, rows).items()
    ]
    return dict(times[:3] + updates + times[3:])


def plot(times, rows):
    from matplotlib.figure import Figure

    bars = {name: seconds for name, seconds in times.items() if "predict" not in name}
    colours = ["#e08214", "#762a83"] + ["#2166ac"] * 3 + ["#1b7837"] * 2
    drawing = Figure(figsize=(8, 2.8), layout="constrained")
    axes = drawing.subplots()
    drawn = axes.barh(list(bars), list(bars.values()), color=colours, log=True)
    axes.bar_label(drawn, map(duration, bars.values()), padding=3)
    axes.set(
        xlim=(min(bars.values()) / 3, max(bars.values()) * 4),
        xlabel=f"CPU seconds to take in one changed row of {rows:,}",
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    show(drawing, "window", "Time to take in one changed row")


def main():
    sizes = [int(rows) for rows in sys.argv[1:]] or [100_000, 1_000_000]
    runs = [measure(rows) for rows in sizes]
    if not sys.argv[1:]:
        plot(runs[0], sizes[0])
    heading("", *(f"n = {rows:,}" for rows in sizes))
    for name in runs[0]:
        report(name, *(duration(times[name]) for times in runs))
    memory = [megabytes(in_new_process(memory_added, rows)) for rows in sizes]
    report("peak memory added, worst-case", *memory)


if __name__ == "__main__":
    main()
