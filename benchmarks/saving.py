"""Time of saving and loading, against `fit`; and a load's peak memory, against the model's.

Times are CPU seconds. Memory is resident, in a new process, and needs Linux. Boosting is plain.
"""

import argparse
import ctypes
import tempfile
from pathlib import Path

import numpy as np

import sapwood
from benchmarks.measuring import (
    cpu_seconds,
    forget_peak,
    in_new_process,
    peak_megabytes,
    resident_megabytes,
)
from benchmarks.page import duration, figure, heading, megabytes, report
from sapwood import catalog

CASES = {
    "fudy-wc": 1_000_000,
    "fudyadt": 1_000_000,
    "plastic": 1_000_000,
    "forest": 100_000,
    "boosting": 100_000,
}
COLUMNS = 20


def make(name):
    model = catalog.make(name, classifies=True)
    return model.set_params(n_estimators=100) if name == "boosting" else model


def fit_and_save(name, rows, path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, COLUMNS))
    y = X[:, :5].sum(axis=1) + X[:, 5] * X[:, 6] + rng.normal(size=rows) > 0
    model = make(name)
    return cpu_seconds(lambda: model.fit(X, y)), cpu_seconds(lambda: model.save(path))


def load(name, path):
    """Its seconds, and its peak memory over that of the model."""
    make(name)  # imports are not part of loading
    kept, before = [], forget_peak()
    seconds = cpu_seconds(lambda: kept.append(sapwood.load(path)))
    peak = peak_megabytes() - before
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # freed memory is not the model's
    return seconds, peak / max(resident_megabytes() - before, 0.01)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), help="names, as in --model")
    parser.add_argument("--rows", type=int, help="instead of each model's usual number")
    options = parser.parse_args()
    memory = "A load's peak memory, over the model's"
    heading("Model", "Rows", "`fit`", "`save`", "`load`", "File", memory)
    for name in options.models:
        rows = options.rows or CASES.get(name, 100_000)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.sapwood")
            fit, save = in_new_process(fit_and_save, name, rows, path)
            loading, peak = in_new_process(load, name, path)
            size = megabytes(path.stat().st_size / 1e6)
        report(f"`{name}`", f"{rows:,}", *map(duration, (fit, save, loading)), size, figure(peak))


if __name__ == "__main__":
    main()
