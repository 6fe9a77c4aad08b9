"""The guarantees, measured: stalls under hostile workloads, scaling, epsilon's price, and memory.

    python -m benchmarks.guarantees --plots docs/images  # all but memory
    python -m benchmarks.guarantees memory

F is one fit of scikit-learn's tree of depth 10 on the sliding-window workload's rows. An update's
time is its least CPU time over three identical runs.
"""

import argparse
import gc
import json
import time
from pathlib import Path

import numpy as np

from benchmarks import hostile
from benchmarks.hostile import REFRESH, RELOAD, WORKLOADS, Scene
from benchmarks.measuring import cpu_seconds, resident_megabytes
from benchmarks.page import duration
from benchmarks.trees import window
from sapwood import DynamicTreeClassifier

SCHEDULES = ("worst-case", "amortized")
EPSILONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def run(workload, **parameters):
    """Each update's CPU time and work."""
    model = workload.start(DynamicTreeClassifier(**workload.parameters, **parameters))
    clock, seconds, work = time.thread_time, [], []
    before = getattr(model, "work_", 0)
    gc.disable()
    for update in workload.updates:
        start = clock()
        model = hostile.apply(model, update)
        took = clock() - start
        if update not in (RELOAD, REFRESH):
            seconds.append(took)
            work.append(model._core.work - before)
        before = model._core.work
    gc.enable()
    return np.array(seconds), np.array(work)


def measure(workload, repeats=3, **parameters):
    parameters["min_gain"] = workload.min_gains.get("gini", 0.0)
    runs = [run(workload, **parameters) for _ in range(repeats)]
    seconds, work = np.min([seconds for seconds, _ in runs], axis=0), runs[0][1]
    return {
        "updates": len(work),
        "mean": seconds.mean(),
        "slowest": seconds.max(),
        "mean work": work.mean(),
        "most work": int(work.max()),
    }


def refit_seconds(rows):
    from sklearn.tree import DecisionTreeClassifier

    X, y = window.workload(rows)
    return cpu_seconds(lambda: DecisionTreeClassifier(max_depth=10).fit(X[:rows], y[:rows]), 3)


def stalls(rows):
    """Every workload with unit weights, under the worst-case schedule."""
    names = [name for name in WORKLOADS if name != "skewed"]
    found = {name: measure(WORKLOADS[name](Scene(rows))) for name in names}
    return {"rows": rows, "F": refit_seconds(rows), "workloads": found}


def scaling(rows):
    """The sliding window from a tenth of the rows to ten times them; two attacks at either end."""
    sizes = [rows // 10, rows * 3 // 10, rows, rows * 3, rows * 10]
    found = {"sizes": sizes, **{schedule: [] for schedule in SCHEDULES}}
    for size in sizes:
        workload = hostile.sliding(Scene(size))
        for schedule in SCHEDULES:
            found[schedule].append(measure(workload, schedule=schedule))
    for attack in (hostile.corner, hostile.tipped):
        found[attack.__name__] = [measure(attack(Scene(size)), 1) for size in sizes[::4]]
    return found


def price(rows):
    """Cost and real regret against epsilon, on a friendly window and while labels flip."""
    size, depth = rows // 10, 6
    found = {"rows": size, "depth": depth, "epsilons": EPSILONS}
    found["bounds"] = [2 * epsilon / (1 - epsilon) for epsilon in EPSILONS]
    for kind in (hostile.sliding, hostile.flipping):
        found[kind.__name__] = []
        for epsilon in EPSILONS:
            workload = kind(Scene(size, max(epsilon, 0.1)))
            chosen = {"epsilon": epsilon, "max_depth": depth}
            found[kind.__name__].append(
                {**measure(workload, **chosen), **regrets(workload, **chosen)}
            )
    return found


def regrets(workload, audits=8, **parameters):
    """The largest regret of any node, and of those with a twentieth of the rows or more."""
    model, tables = workload.start(DynamicTreeClassifier(**parameters)), []
    moments = set(np.random.default_rng(0).choice(len(workload.updates), audits).tolist())
    for step, update in enumerate(workload.updates):
        hostile.apply(model, update)
        if step in moments:
            audit = model.audit()
            assert audit.ok
            tables += audit.nodes.select(["rows", "regret"]).to_pylist()
    large = [node for node in tables if node["rows"] >= len(workload.y) / 20]
    return {
        "regret": max(node["regret"] for node in tables),
        "regret of large nodes": max(node["regret"] for node in large),
    }


def memory(rows, updates=20_000_000):
    """Ever-new string keys, categories and classes through a fixed window. An expiry counts."""
    size = rows // 10
    X, y = Scene(size).rows(10 * size)
    X, y = X.tolist(), y.tolist()
    model = DynamicTreeClassifier(window=size, max_depth=6)
    before, readings = resident_megabytes(), []
    for row in range(updates // 2):
        x = [f"category {row // 20}", *X[row % len(X)][1:]]
        model.learn_one(x, y[row % len(y)] + 2 * (row // size), key=f"customer-{row:012}")
        if (row + 1) % (updates // 20) == 0:
            readings.append(resident_megabytes() - before)
    return {"rows": size, "updates": updates, "megabytes": readings}


def report(found):
    if part := found.get("stalls"):
        print(f"n = {part['rows']:,}, a refit takes {duration(part['F'])}")
        print(f"{'workload':14}{'updates':>9}{'mean':>11}{'slowest':>10}{'most work':>11}")
        for name, one in part["workloads"].items():
            mean, slowest = (duration(one[key]) for key in ("mean", "slowest"))
            print(f"{name:14}{one['updates']:9,}{mean:>11}{slowest:>10}{one['most work']:11,}")
    if part := found.get("scaling"):
        print(f"\nThe most work in one update, n = {part['sizes'][0]:,} to {part['sizes'][-1]:,}")
        for name in (*SCHEDULES, "corner", "tipped"):
            first, last = (part[name][at]["most work"] for at in (0, -1))
            print(f"{name:14}{first:13,}{last:13,}{last / first:8.2f} times")
    if part := found.get("price"):
        print(f"\nn = {part['rows']:,}\nepsilon  mean µs  regret: sliding  flipping   bound")
        for epsilon, calm, flipping, bound in zip(
            *(part[key] for key in ("epsilons", "sliding", "flipping", "bounds")), strict=True
        ):
            print(
                f"{epsilon:7}{calm['mean'] * 1e6:9.1f}{calm['regret']:17.4f}"
                f"{flipping['regret']:10.4f}{bound:8.4f}"
            )
    if part := found.get("memory"):
        print(f"MB added after each tenth of {part['updates']:,} updates, n = {part['rows']:,}:")
        print(*(f"{megabytes:.1f}" for megabytes in part["megabytes"]))


PARTS = {"stalls": stalls, "scaling": scaling, "price": price, "memory": memory}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="write the SVG plots here")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    for unknown in set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown!r}")
    names = options.parts or ["stalls", "scaling", "price"]
    found = {name: PARTS[name](options.rows) for name in names}
    if options.json:
        print(json.dumps(found))
    else:
        report(found)
    if options.plots:
        from benchmarks.plots import draw

        draw(found, options.plots)


if __name__ == "__main__":
    main()
