"""Time and memory on a long table and on a wide one, beside one binned tree of LightGBM's."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from benchmarks.window import (
    cpu_seconds,
    forget_peak,
    lightgbm_tree,
    peak_megabytes,
    slide,
    workload,
)
from sapwood import DynamicTreeClassifier

SHAPES = ((10_000_000, 10), (20_000, 1_000))


def measure(rows, columns):
    steps = rows // 20  # twice as many updates as epsilon allows the root
    X, y = workload(rows, columns, steps)
    model, before = DynamicTreeClassifier(), forget_peak()
    fit = cpu_seconds(lambda: model.fit(X[:rows], y[:rows]))
    update = slide(model, X, y, rows, steps)[1] / (2 * steps)
    memory = peak_megabytes() - before
    peer = cpu_seconds(lambda: lightgbm_tree().fit(X[:rows], y[:rows]))
    return {
        "rows": rows,
        "columns": columns,
        "fit": fit,
        "update": update,
        "memory": memory,
        "LightGBM": peer,
    }


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        print(json.dumps(list(pool.map(measure, *zip(*SHAPES, strict=True))), indent=1))
