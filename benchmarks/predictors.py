"""Predictors: readers' waits, a cold start, file size and ONNX.

    SAPWOOD_DATA=folder python -m benchmarks.predictors [--rows N] [part ...]

The parts are waits, start and onnx. All use default models and Adult's first 32,561 rows.
Waits and the cold start are timed by the clock, so they need two idle cores; the rest is CPU time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import sapwood

# It runs in its own process, so that it can also run under an earlier sapwood.


def path_of(name):
    return Path(os.environ["SAPWOOD_DATA"], f"{name}.parquet")


def adult():
    table = pq.read_table(path_of("adult"))
    return table.drop_columns("target"), table["target"].to_numpy()


def report(what, figure, target):
    print(f"| {what} | {figure} | {target} |", flush=True)


def timed(call, clock=time.perf_counter):
    start = clock()
    call()
    return clock() - start


def longest_wait(model, row, write):
    """The write's duration, and the longest of another thread's predictions meanwhile."""
    done, waits = threading.Event(), []

    def read():
        while not done.is_set():  # the sleep is timed too, so that a wait for the GIL counts
            waits.append(timed(lambda: (time.sleep(0.001), model.predict_proba_one(row))) - 0.001)

    (reader := threading.Thread(target=read)).start()
    time.sleep(0.01)
    took = timed(write)
    done.set()
    reader.join()
    return took, max(waits)


def waits(options):
    (X, y), rows = adult(), options.rows
    model, row = sapwood.DynamicForestClassifier(random_state=0), X[:1].to_pylist()[0]
    model.fit(X[:rows], y[:rows])
    with tempfile.TemporaryDirectory() as folder:
        writes = {
            "1,000 rows": lambda: model.insert(X[-1000:], y[-1000:]),
            "5,000 rows": lambda: model.insert(X[-6000:-1000], y[-6000:-1000]),
            "`refresh`": model.refresh,
            "`refit`": model.refit,
            "`save`": lambda: model.save(Path(folder, "model")),
        }
        for name, write in writes.items():
            took, wait = longest_wait(model, row, write)
            figure = f"{wait * 1e3:.1f} ms of {took * 1e3:,.0f} ms, 1/{took / wait:.0f}"
            report(
                f"a reader's longest wait while the forest takes {name}",
                figure,
                "" if name == "`save`" else "1/20",
            )


def start(options):
    X, y = adult()
    model = sapwood.DynamicBoostingClassifier().fit(X[: options.rows], y[: options.rows])
    with tempfile.TemporaryDirectory() as folder:
        model.freeze().save(path := Path(folder, "predictor"))
        report("the boosting predictor's file", f"{path.stat().st_size / 1e3:.0f} KB", "500 KB")
        row = X[:1].to_pylist()[0]
        programs = [
            f"import sapwood; sapwood.load({str(path)!r}).predict_proba_one({row})",
            "import sklearn.tree",
        ]
        runs = [
            [
                timed(lambda c=code: subprocess.check_call([sys.executable, "-c", c]))
                for code in programs
            ]
            for _ in range(5)
        ]
    ours, theirs = np.min(runs, axis=0)
    figure = f"{ours:.2f} s, {ours / theirs:.2f} of `import sklearn.tree`"
    report("a new process loads it and predicts a dict", figure, "0.5")


def onnx(options):
    X, y = adult()
    model = sapwood.DynamicForestClassifier(random_state=0)
    fit = timed(lambda: model.fit(X[: options.rows], y[: options.rows]), time.process_time)
    export = min(timed(model.to_onnx, time.process_time) for _ in range(3))
    report("`to_onnx()` of the forest", f"{export:.2f} s, {export / fit:.2f} of its fit", "0.5")


PARTS = {part.__name__: part for part in (waits, start, onnx)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--rows", type=int, default=32_561)
    options = parser.parse_args()
    for unknown in set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown!r}")
    print("| | Measured | Target |\n|---|---|---|")
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
