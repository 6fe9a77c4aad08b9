"""This build's speed beside that of an earlier release, which takes turns with it in one run.

    SAPWOOD_DATA=folder python -m benchmarks.against_release PYTHON [--only trees,window]

PYTHON is an interpreter in which the release is installed. A figure is the release's CPU time over
this build's, each the least of a few runs, so above 1 this build is faster. Models hold the first
half of a table: a tree at most 100,000 rows, and a forest 20,000. Updates then slide through a
tenth of those rows.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import sapwood
from benchmarks import real_tables, stream_speed
from benchmarks.window import SCHEDULES, cpu_seconds, slide, workload

ROOT = Path(__file__).parents[1]
FOREST_TABLES = ("adult", "bank_marketing", "rialto")
STREAM_MODELS = ("HoeffdingTreeClassifier", "PlasticClassifier", "PlasticForestClassifier")
NO_SLOWER = 1 / 1.05
NOISE = "worst-case, with shuffled labels"


# Both builds run these jobs, so they use only what the release has. Each gives {figure: seconds}.


@functools.cache
def table(name):
    return real_tables.read(name)


def slide_through_table(model, X, y, rows):
    steps = rows // 10
    later = dict(enumerate(X[rows : rows + steps].to_pylist(), rows))
    return slide(model, later, y, rows, steps)[1]


def tree_job(scale, name):
    X, y = table(name)
    rows = int(min(len(y) // 2, 100_000) * scale)
    kind = sapwood.DynamicTreeRegressor if name == "diamonds" else sapwood.DynamicTreeClassifier
    found = {"fit": cpu_seconds(lambda: kind().fit(X[:rows], y[:rows]), 3)}
    for schedule in SCHEDULES:
        model = kind(schedule=schedule).fit(X[:rows], y[:rows])
        found[f"mean update, {schedule}"] = slide_through_table(model, X, y, rows)
    return found


def forest_job(scale, name):
    X, y = table(name)
    rows = int(min(len(y) // 2, 20_000) * scale)
    model, doomed = sapwood.DynamicForestClassifier(random_state=0), range(rows - 5, rows)
    fit = cpu_seconds(lambda: model.fit(X[:rows], y[:rows]))
    predict = cpu_seconds(lambda: model.predict_proba(X[rows : 2 * rows]), 2)
    erase = cpu_seconds(lambda: [(model.delete_one(key), model.refresh()) for key in doomed])
    return {
        "fit": fit,
        "batch prediction": predict,
        "delete and refresh": erase / len(doomed),
        "mean update": slide_through_table(model, X, y, rows),
    }


def window_job(scale, case):
    rows = int(100_000 * scale)
    X, y = workload(rows)
    if case == NOISE:
        y = np.random.default_rng(1).permutation(y)
    model = sapwood.DynamicTreeClassifier(schedule="worst-case" if case == NOISE else case)
    fit = cpu_seconds(lambda: model.fit(X[:rows], y[:rows]), 3)
    predict = cpu_seconds(lambda: model.predict(X[rows:]), 5)
    each, total = slide(model, X, y, rows, rows // 4)
    return {"fit": fit, "predict": predict, "mean update": total, "slowest update": each.tolist()}


def stream_job(scale, kind):
    X, y = table("electricity")
    is_forest = "Forest" in kind
    count = int((5_000 if is_forest else len(y)) * scale)
    rows = list(zip(X[:count].to_pylist(), y[:count].tolist(), strict=True))
    make = functools.partial(getattr(sapwood, kind), **({"random_state": 0} if is_forest else {}))
    return {
        "predict_one and learn_one": stream_speed.one_at_a_time(make, rows),
        "fit": cpu_seconds(lambda: make().fit(X[:count], y[:count])),
    }


# Each part's job, its cases, how often each build runs them, and the target.
PARTS = {
    "trees": (tree_job, real_tables.TABLES, 5, 2),
    "forests": (forest_job, FOREST_TABLES, 3, 2),
    "window": (window_job, (*SCHEDULES, NOISE), 3, NO_SLOWER),
    "streams": (stream_job, STREAM_MODELS, 5, NO_SLOWER),
}
TITLES = {
    "trees": "a tree on {}",
    "forests": "the default forest on {}",
    "window": "the sliding window, {}",
    "streams": "`{}` on electricity",
}


def answer_requests():
    for line in sys.stdin:
        part, scale, case = json.loads(line)
        print(json.dumps(PARTS[part][0](scale, case)), flush=True)


def start_worker(python):
    code = "from benchmarks.against_release import answer_requests; answer_requests()"
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([python, "-c", code], cwd=ROOT, env=one_thread, text=True, **pipes)


def ask(worker, *request):
    print(json.dumps(request), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit(f"{worker.args[0]} has failed"))


def least(runs):
    """Of a list of times, one for each update, this gives the slowest update's least time."""
    return {name: np.min([run[name] for run in runs], axis=0).max() for name in runs[0]}


def compare(workers, part, scale):
    _, cases, repeats, usual_target = PARTS[part]
    for case in cases:
        turns = [[ask(worker, part, scale, case) for worker in workers] for _ in range(repeats)]
        release, ours = (least(runs) for runs in zip(*turns, strict=True))
        for name, seconds in ours.items():
            ratio, target = release[name] / seconds, usual_target
            if name == "delete and refresh":
                name, ratio, target = (
                    f"{name}, against the release's fit",
                    release["fit"] / seconds,
                    10,
                )
            print(
                f"| {TITLES[part].format(case)} | {name} | {ratio:.2f} | {target:.2g} |", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="an interpreter that has the release")
    parser.add_argument("--only", default=",".join(PARTS), help="parts, joined by commas")
    parser.add_argument("--scale", type=float, default=1, help="the share of the rows to use")
    options = parser.parse_args()
    parts = options.only.split(",")
    for unknown in set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown!r}")
    with start_worker(options.python) as release, start_worker(sys.executable) as ours:
        print("| Model | Call | Times the release's speed | Target |\n|---|---|---|---|")
        for part in parts:
            compare((release, ours), part, options.scale)


if __name__ == "__main__":
    main()
