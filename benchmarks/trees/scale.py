"""Time and memory on a long table and on a wide one, beside one binned tree of LightGBM's."""

from benchmarks.measuring import cpu_seconds, forget_peak, in_new_process, peak_megabytes
from benchmarks.page import duration, heading, megabytes, report
from benchmarks.trees.window import lightgbm_tree, slide, workload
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
    return f"{rows:,} × {columns:,}", *map(duration, (fit, peer, update)), megabytes(memory)


if __name__ == "__main__":
    peer = "One binned tree of LightGBM's"
    heading("Rows × columns", "`fit`", peer, "Mean update", "Peak memory added")
    for shape in SHAPES:
        report(*in_new_process(measure, *shape))
