"""The stream trees' speed, as ratios to river and CapyMOA in the same run, in CPU time.

    python benchmarks/stream_speed.py [--data FOLDER] [--capymoa PYTHON] [--json]

CapyMOA needs Java and pins its own dependencies, so it runs in the interpreter that `--capymoa`
names, such as that of a virtual environment with `pip install capymoa`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from pyarrow import csv

import sapwood

NUMERIC = ["period", "nswprice", "nswdemand", "vicprice", "vicdemand", "transfer"]

# The JVM is warm, and neither its other threads nor the parsing of the file count against it.
CAPYMOA = """
import json, sys, time
from capymoa.classifier import PLASTIC, NoChange
from capymoa.evaluation import prequential_evaluation
from capymoa.stream import ARFFStream

def run(learner, rows, **settings):
    stream = ARFFStream(sys.argv[1])
    model = learner(stream.get_schema(), **settings)
    start = time.thread_time()
    result = prequential_evaluation(stream, model, max_instances=rows, window_size=1000)
    return time.thread_time() - start, result.cumulative.accuracy() / 100

paper = {"split_confidence": 0.001, "leaf_prediction": "MC"}  # its other defaults are ours
run(PLASTIC, 20_000, **paper)
seconds, accuracy = run(PLASTIC, None, **paper)
parsing, _ = run(NoChange, None)
print(json.dumps({"seconds": seconds - parsing, "parsing": parsing, "accuracy": accuracy}))
"""


def one_at_a_time(make, rows):
    """Microseconds for `predict_one` and `learn_one` of a row."""
    model = make()
    start = time.process_time()
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)
    return (time.process_time() - start) / len(rows) * 1e6


def race(ours, peer, repeats):
    """Each side is a maker and its rows. They take turns, and the least time of each counts."""
    times = [(one_at_a_time(*ours), one_at_a_time(*peer)) for _ in range(repeats)]
    ours_us, peer_us = np.min(times, axis=0).tolist()
    return {"ours_us": ours_us, "peer_us": peer_us, "ratio": peer_us / ours_us}


def beside_river(data):
    table = pq.read_table(data / "electricity.parquet")
    labels = [label == "UP" for label in table["target"].to_pylist()]
    numeric = list(zip(table.select(NUMERIC).to_pylist(), labels, strict=True))
    mixed = list(zip(table.select([*NUMERIC, "day"]).to_pylist(), labels, strict=True))
    ht = sapwood.HoeffdingTreeClassifier
    results = {"ht with a categorical column / without": race((ht, mixed), (ht, numeric), 15)}
    try:
        from river import tree
    except ImportError:
        return results | {"river": {"skipped": "river is not installed"}}
    shared = {"delta": 0.001, "max_depth": 20}
    for ours, theirs in (("majority", "mc"), ("adaptive", "nba")):
        results[f"ht / river ht, {ours} leaves"] = race(
            (lambda kind=ours: ht(leaf_prediction=kind), numeric),
            (
                lambda kind=theirs: tree.HoeffdingTreeClassifier(leaf_prediction=kind, **shared),
                numeric,
            ),
            15,
        )
    efdt = {"leaf_prediction": "mc", "min_samples_reevaluate": 200, **shared}
    results["plastic / river efdt"] = race(
        (sapwood.PlasticClassifier, numeric),
        (lambda: tree.ExtremelyFastDecisionTreeClassifier(**efdt), numeric),
        2,
    )
    return results


def write_arff(table, path):
    with path.open("w") as file:
        file.write("@relation rows\n")
        file.writelines(f"@attribute {name} numeric\n" for name in table.column_names[:-1])
        labels = ",".join(map(str, table["target"].unique().to_pylist()))
        file.write(f"@attribute target {{{labels}}}\n@data\n")
    with path.open("ab") as file:
        csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def beside_capymoa(data, python):
    table = pq.read_table(data / "covertype.parquet")
    try:
        subprocess.run([python, "-c", "import capymoa"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return {"skipped": f"{python} cannot import capymoa, or Java is missing; see --capymoa"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "covertype.arff")
        write_arff(table, path)
        output = subprocess.check_output([python, "-c", CAPYMOA, path], text=True)
    peer = json.loads(output.splitlines()[-1])
    seconds = []
    for _ in range(2):
        start = time.process_time()
        result = sapwood.evaluate(sapwood.PlasticClassifier(), table, probabilities=False)
        seconds.append(time.process_time() - start)
    return {
        "ours_us": min(seconds) / len(table) * 1e6,
        "peer_us": peer["seconds"] / len(table) * 1e6,
        "peer_parsing_us": peer["parsing"] / len(table) * 1e6,
        "ratio": peer["seconds"] / min(seconds),
        "ours_accuracy": result.scores["accuracy"],
        "peer_accuracy": peer["accuracy"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=os.environ.get("SAPWOOD_DATA"))
    parser.add_argument("--capymoa", default=os.environ.get("CAPYMOA_PYTHON", sys.executable))
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("name the folder with electricity.parquet and covertype.parquet by --data")
    results = beside_river(arguments.data)
    results["plastic / capymoa plastic, covertype"] = beside_capymoa(
        arguments.data, arguments.capymoa
    )
    if arguments.json:
        print(json.dumps(results, indent=2))
        return
    for name, result in results.items():
        if "skipped" in result:
            print(f"{name}: skipped, as {result['skipped']}")
        else:
            line = "{ratio:.2f} times the speed ({ours_us:.2f} against {peer_us:.2f} µs a row)"
            print(f"{name}: {line.format(**result)}")


if __name__ == "__main__":
    main()
