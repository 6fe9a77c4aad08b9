"""Time of saving and loading, against `fit`; and a load's peak memory, against the model's.

Times are CPU seconds. Memory is resident, in a new process, and needs Linux.
"""

import argparse
import ctypes
import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import sapwood
from sapwood import catalog

CASES = {"fudy-wc": 1_000_000, "fudyadt": 1_000_000, "plastic": 1_000_000, "forest": 100_000}
COLUMNS = 20


def seconds(call: Callable[[], Any]) -> tuple[float, float]:
    """CPU time, and time on the clock, which includes waiting for the disk."""
    cpu, wall = time.process_time(), time.perf_counter()
    _kept = call()
    return time.process_time() - cpu, time.perf_counter() - wall


def megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text().splitlines()
    line = next(line for line in status if line.startswith(field))
    return int(line.split()[1]) / 1024


def fit_and_save(name: str, rows: int, path: Path) -> dict[str, float]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, COLUMNS))
    y = X[:, :5].sum(axis=1) + X[:, 5] * X[:, 6] + rng.normal(size=rows) > 0
    model = catalog.make(name, classifies=True)
    fit, _ = seconds(lambda: model.fit(X, y))
    save, save_wall = seconds(lambda: model.save(path))
    return {"fit_s": fit, "save_s": save, "save_wall_s": save_wall}


def load(name: str, path: Path) -> dict[str, float]:
    catalog.make(name, classifies=True)  # imports are not part of loading
    kept, before = [], megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    cpu, _ = seconds(lambda: kept.append(sapwood.load(path)))
    peak = megabytes("VmHWM") - before
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # freed memory is not the model's
    return {"load_s": cpu, "peak_mb": peak, "model_mb": megabytes("VmRSS") - before}


def in_new_process(function: Callable[..., dict[str, float]], *arguments: Any) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(name: str, rows: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.sapwood")
        result = in_new_process(fit_and_save, name, rows, path) | in_new_process(load, name, path)
        result["file_mb"] = path.stat().st_size / 2**20
    result["time_over_fit"] = (result["save_s"] + result["load_s"]) / result["fit_s"]
    result["peak_over_model"] = result["peak_mb"] / max(result["model_mb"], 0.01)
    return {"rows": rows, **{key: round(value, 3) for key, value in result.items()}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), help="names, as in --model")
    parser.add_argument("--rows", type=int, help="instead of each model's usual number")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results = {
        name: measure(name, options.rows or CASES.get(name, 100_000)) for name in options.models
    }
    if options.json:
        print(json.dumps(results))
        return
    print(" " * 16 + "".join(f"{name:>16}" for name in results))
    for key in next(iter(results.values())):
        print(f"{key:16}" + "".join(f"{result[key]:>16,}" for result in results.values()))


if __name__ == "__main__":
    main()
