"""The sliding-window workload: fit n rows, then n/4 times delete the oldest and insert the next.

Every figure is a ratio to F, one fit of scikit-learn's tree of depth 10 on the same rows.

    python -m benchmarks.window --rows 100000
"""

import argparse
import gc
import json
import subprocess
import sys
import time

import numpy as np

from sapwood import DynamicTreeClassifier

SCHEDULES = ("worst-case", "amortized")


def workload(rows, columns=10, later=None):
    """`rows` to fit, and by default as many again to insert later."""
    rows += rows if later is None else later
    rng = np.random.default_rng(0)
    X = rng.random((rows, columns))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * np.sin(6 * X[:, 3])
    return X, signal + 0.15 * rng.standard_normal(rows) > 0.75


def cpu_seconds(action, repeats=1):
    """The least CPU time of a few runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = action()
        times.append(time.process_time() - start)
        del result
    return min(times)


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


def peak_megabytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024e-6


def forget_peak():
    """Start the peak again from the memory in use now, and give that."""
    with open("/proc/self/clear_refs", "w") as refs:
        refs.write("5")
    return peak_megabytes()


def memory_here(schedule, rows):
    X, y = workload(rows)
    before = forget_peak()
    model = DynamicTreeClassifier(schedule=schedule).fit(X[:rows], y[:rows])
    for step in range(rows // 4):
        model.delete_one(step)
        model.learn_one(X[rows + step], y[rows + step])
    return peak_megabytes() - before


def memory_added(schedule, rows):
    """The peak, in MB, in a process of its own."""
    code = f"from benchmarks.window import memory_here; print(memory_here({schedule!r}, {rows}))"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def lightgbm_tree():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=1, max_depth=10, num_leaves=1024, n_jobs=1, verbose=-1)


def measure(rows):
    from sklearn.tree import DecisionTreeClassifier

    X, y = workload(rows)
    repeats = 7 if rows <= 100_000 else 2
    peer, model = DecisionTreeClassifier(max_depth=10), DynamicTreeClassifier()
    jobs = {
        "F": (lambda: peer.fit(X[:rows], y[:rows]), 1),
        "fit": (lambda: model.fit(X[:rows], y[:rows]), 3),
        "LightGBM": (lambda: lightgbm_tree().fit(X[:rows], y[:rows]), 1),
        "peer predict": (lambda: peer.predict(X[rows:]), 3),
        "predict": (lambda: model.predict(X[rows:]), 3),
    }
    # In turns, so that a busy spell of the machine falls on all of them.
    turns = [[cpu_seconds(*job) for job in jobs.values()] for _ in range(repeats)]
    return {
        "rows": rows,
        **dict(zip(jobs, np.min(turns, axis=0), strict=True)),
        **{schedule: measure_updates(schedule, X, y, rows) for schedule in SCHEDULES},
        "memory": memory_added("worst-case", rows),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    found = measure(options.rows)
    if options.json:
        print(json.dumps(found))
        return
    F = found["F"]
    print(f"n = {options.rows:,}, F = {F:.2f} s\nfit: F/{F / found['fit']:.1f}")
    print(f"LightGBM's binned tree: F/{F / found['LightGBM']:.1f}")
    for schedule in SCHEDULES:
        for name, seconds in found[schedule].items():
            print(f"{name} update, {schedule}: F/{F / seconds:,.0f} ({seconds * 1e6:,.1f} µs)")
    print(f"predict: {found['peer predict'] / found['predict']:.2f} times scikit-learn's speed")
    print("targets at 100,000 rows: fit F/30; worst-case updates F/120,000 and at most F/4,000")
    print(f"memory added, worst-case: {found['memory']:,.0f} MB")


if __name__ == "__main__":
    main()
