"""Predictors: readers' waits, a cold start, file size and ONNX.

    SAPWOOD_DATA=folder python -m benchmarks.predictors [--rows N]

All use default models and Adult's first 32,561 rows.
Waits and the cold start are timed by the clock, so they need two idle cores; the rest is CPU time.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import sapwood
from benchmarks.measuring import TRAINING_ROWS, read
from benchmarks.page import duration, figure, heading, report


def timed(call, clock=time.perf_counter):
    start = clock()
    call()
    return clock() - start


def longest_wait(model, row, write):
    """The write's duration, and the longest of another thread's predictions meanwhile."""
    done, waits = threading.Event(), []

    def predict():
        while not done.is_set():  # the sleep is timed too, so that a wait for the GIL counts
            waits.append(timed(lambda: (time.sleep(0.001), model.predict_proba_one(row))) - 0.001)

    (reader := threading.Thread(target=predict)).start()
    time.sleep(0.01)
    took = timed(write)
    done.set()
    reader.join()
    return took, max(waits)


def waits(options):
    (X, y), rows = read("adult"), options.rows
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
            title = f"a reader's longest wait while the forest takes {name}"
            report(title, duration(wait), f"the write, {duration(took)}")


def start(options):
    X, y = read("adult")
    model = sapwood.DynamicBoostingClassifier().fit(X[: options.rows], y[: options.rows])
    with tempfile.TemporaryDirectory() as folder:
        model.freeze().save(path := Path(folder, "predictor"))
        size = f"{figure(path.stat().st_size / 1e3)} KB"
        report("the file of self-tuned boosting's predictor", size, "")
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
            for _ in range(3)
        ]
    ours, theirs = np.min(runs, axis=0)
    title = "a new process loads it and predicts a dict"
    report(title, duration(ours), f"`import sklearn.tree`, {duration(theirs)}")


def onnx(options):
    X, y = read("adult")
    model = sapwood.DynamicForestClassifier(random_state=0)
    fit = timed(lambda: model.fit(X[: options.rows], y[: options.rows]), time.process_time)
    export = min(timed(model.to_onnx, time.process_time) for _ in range(3))
    report("`to_onnx()` of the forest", duration(export), f"its `fit`, {duration(fit)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=TRAINING_ROWS)
    options = parser.parse_args()
    heading("", "Measured", "Beside")
    for part in waits, start, onnx:
        part(options)


if __name__ == "__main__":
    main()
