"""The stream trees' speed beside a peer's: `python -m benchmarks.trees.stream_speed river|capymoa`.

CapyMOA needs Java and pins its own dependencies, so it runs in the interpreter that CAPYMOA_PYTHON
names, such as that of a virtual environment with `pip install capymoa`.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from pyarrow import csv

import sapwood
from benchmarks.measuring import call_named, cpu_seconds, read
from benchmarks.page import duration, figure, heading, report

NUMERIC = ["period", "nswprice", "nswdemand", "vicprice", "vicdemand", "transfer"]

# The JVM is warm, and neither its other threads nor the parsing of the file count against it.
CAPYMOA = """
import sys, time
from capymoa.classifier import PLASTIC, NoChange
from capymoa.evaluation import prequential_evaluation
from capymoa.stream import ARFFStream

def run(learner, rows, **settings):
    stream = ARFFStream(sys.argv[1])
    model = learner(stream.get_schema(), **settings)
    start = time.thread_time()
    prequential_evaluation(stream, model, max_instances=rows, window_size=1000)
    return time.thread_time() - start

paper = {"split_confidence": 0.001, "leaf_prediction": "MC"}  # its other defaults are ours
run(PLASTIC, 20_000, **paper)
print(run(PLASTIC, None, **paper) - run(NoChange, None))
"""


def one_at_a_time(make, rows):
    """Seconds for `predict_one` and `learn_one` of a row."""
    model = make()
    start = time.process_time()
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)
    return (time.process_time() - start) / len(rows)


def compare(title, ours, theirs):
    report(title, duration(ours), duration(theirs), figure(theirs / ours))


def race(title, ours, peer, repeats):
    """Each side is a maker and its rows. They take turns, and the least time of each counts."""
    times = [(one_at_a_time(*ours), one_at_a_time(*peer)) for _ in range(repeats)]
    compare(title, *np.min(times, axis=0))


def river():
    from river import tree

    X, y = read("electricity")
    labels = (y == "UP").tolist()
    numeric = list(zip(X.select(NUMERIC).to_pylist(), labels, strict=True))
    mixed = list(zip(X.select([*NUMERIC, "day"]).to_pylist(), labels, strict=True))
    ht, shared = sapwood.HoeffdingTreeClassifier, {"delta": 0.001, "max_depth": 20}
    heading("A row of Electricity", "sapwood", "river", "Times its speed")
    for ours, theirs in (("majority", "mc"), ("adaptive", "nba")):
        race(
            f"Hoeffding tree, {ours} leaves",
            (partial(ht, leaf_prediction=ours), numeric),
            (partial(tree.HoeffdingTreeClassifier, leaf_prediction=theirs, **shared), numeric),
            15,
        )
    seconds = min(one_at_a_time(ht, mixed) for _ in range(15))
    report("Hoeffding tree, with a categorical column too", duration(seconds), "", "")
    efdt = {"leaf_prediction": "mc", "min_samples_reevaluate": 200, **shared}
    race(
        "PLASTIC, beside river's EFDT",
        (sapwood.PlasticClassifier, numeric),
        (partial(tree.ExtremelyFastDecisionTreeClassifier, **efdt), numeric),
        2,
    )


def write_arff(table, path):
    with path.open("w") as file:
        file.write("@relation rows\n")
        file.writelines(f"@attribute {name} numeric\n" for name in table.column_names[:-1])
        labels = ",".join(map(str, table["target"].unique().to_pylist()))
        file.write(f"@attribute target {{{labels}}}\n@data\n")
    with path.open("ab") as file:
        csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def capymoa():
    if not (python := os.environ.get("CAPYMOA_PYTHON")):
        print("CapyMOA is not measured, since CAPYMOA_PYTHON is not set", file=sys.stderr)
        return
    X, y = read("covertype")
    table = X.append_column("target", [y])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "covertype.arff")
        write_arff(table, path)
        output = subprocess.check_output([python, "-c", CAPYMOA, path], text=True)
    theirs = float(output.splitlines()[-1])
    ours = cpu_seconds(
        lambda: sapwood.evaluate(sapwood.PlasticClassifier(), table, probabilities=False), 2
    )
    heading("A row of Covertype", "sapwood", "CapyMOA", "Times its speed")
    compare("PLASTIC", ours / len(table), theirs / len(table))


if __name__ == "__main__":
    call_named(river, capymoa)
