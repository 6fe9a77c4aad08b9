"""The experiments of the PLASTIC paper (Heyden et al., 2024), at its settings.

    python benchmarks/plastic_paper.py [--data FOLDER] [--only PART] [--seeds N] [--json]

Prints the tables of docs/plastic-paper.md and draws its two figures.
"""

import argparse
import json
import os
import re
import time
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pyarrow.parquet as pq
from matplotlib.figure import Figure
from scipy.stats import rankdata

import sapwood
from sapwood.streams import read

MODELS = {
    "HT": sapwood.HoeffdingTreeClassifier,
    "EFDT": sapwood.EFDTClassifier,
    "EFHAT": sapwood.EFHATClassifier,
    "PLASTIC": sapwood.PlasticClassifier,
    "PLASTIC-A": sapwood.AdaptivePlasticClassifier,
}
PAPER = {"max_multiway": None, "max_memory_mb": None}  # the other defaults are the paper's
REAL = ["electricity", "rialto", "covertype", "airlines", "poker_lsn"]
SYNTHETIC = ["agrawal", "hyperplane", "led", "rbf", "sea", "waveform"]
SYNTHETIC += ["tree-categorical", "tree-mixed", "tree-numeric"]
ROWS, WINDOW = 200_000, 500
BLUE, ORANGE = "#0072b2", "#d55e00"


def real_row(table, **parameters):
    accuracies, seconds = {}, {}
    for name, make in MODELS.items():
        start = time.process_time()
        result = sapwood.evaluate(make(**PAPER, **parameters), table, probabilities=False)
        seconds[name] = time.process_time() - start
        accuracies[name] = 100 * result.scores["accuracy"]
    labels = table["target"].to_numpy()
    accuracies["previous label"] = 100 * np.sum(labels[1:] == labels[:-1]) / len(labels)
    return accuracies, seconds


def real(data):
    rows, seconds = {}, {}
    for stream in REAL:
        rows[stream], seconds[stream] = real_row(pq.read_table(data / f"{stream}.parquet"))
    ranks = [rankdata([-rows[stream][name] for name in MODELS]) for stream in REAL]
    rows["mean accuracy"] = {n: np.mean([rows[s][n] for s in REAL]) for n in rows[REAL[0]]}
    rows["mean rank"] = dict(zip(MODELS, np.mean(ranks, axis=0), strict=True))
    rows["mean CPU seconds"] = {n: np.mean([seconds[s][n] for s in REAL]) for n in MODELS}
    table = pq.read_table(data / "covertype.parquet")
    rows["covertype, the paper's encoding"], _ = real_row(
        table.add_column(0, "row", [np.arange(len(table))]),
        categorical_features=[name for name in table.column_names if name.startswith("Soil")],
    )
    return rows


def windows(model, table):
    """Each window's accuracy in percent. `evaluate` takes longer, for all its other scores."""

    def hits(core):
        batch = model._read(core, table.drop_columns("target"), table["target"])
        answers, _, _ = core.test_then_train(batch, 0, 0, False)
        return answers == batch.targets

    return 100 * model._update(hits).reshape(-1, WINDOW).mean(axis=1)


def save(figure, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sapwood"}):
        figure.savefig(path, metadata={"Date": None})
    shorten(path)


def shorten(path):
    """Round the outlines to a tenth of a point, which halves the file."""

    def outline(match):
        rounded = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.1f}", match[0])
        return re.sub(r"\s+L ", " ", rounded)

    path.write_text(re.sub(r' d="[^"]*"', outline, path.read_text("utf-8")), "utf-8")


def synthetic(seeds, images):
    figure, rows = Figure(figsize=(9, 6.5), layout="constrained"), {}
    for stream, ax in zip(SYNTHETIC, figure.subplots(3, 3, sharex=True).flat, strict=True):
        runs = []
        for seed in range(seeds):
            table = read(stream, seed=seed, limit=ROWS).read_all()
            runs.append([windows(MODELS[name](**PAPER), table) for name in ("EFDT", "PLASTIC")])
        efdt, plastic = np.swapaxes(runs, 0, 1)
        lead = plastic - efdt
        rows[stream] = {
            "EFDT": efdt.mean(),
            "PLASTIC": plastic.mean(),
            "mean lead": lead.mean(),
            "lowest": lead.min(),
            "highest": lead.max(),
        }
        seen = np.arange(1, lead.shape[1] + 1) * WINDOW / 1000
        ax.fill_between(seen, lead.min(axis=0), lead.max(axis=0), color=BLUE, alpha=0.25, lw=0)
        ax.plot(seen, lead.mean(axis=0), color=BLUE, lw=1)
        ax.axhline(0, color="black", lw=0.5)
        ax.set_title(stream, fontsize="medium")
    figure.supxlabel("thousands of rows", fontsize="medium")
    figure.supylabel("PLASTIC's accuracy minus EFDT's, in points", fontsize="medium")
    save(figure, images / "plastic-minus-efdt.svg")
    return rows


def toy(images):
    table = read("tree-categorical", seed=1, limit=100_000).read_all()
    figure, rows = Figure(figsize=(7, 3), layout="constrained"), {}
    ax = figure.subplots()
    for name, colour, extra in (("EFDT", ORANGE, {}), ("PLASTIC", BLUE, {"max_branch_length": 20})):
        model = MODELS[name](**PAPER, **extra)
        accuracy = windows(model, table)
        ax.plot(np.arange(1, len(accuracy) + 1) * WINDOW / 1000, accuracy, colour, lw=1, label=name)
        rows[name] = {
            "accuracy": accuracy.mean(),
            "worst window after 20,000 rows": accuracy[20_000 // WINDOW :].min(),
            "revisions": model.events_["revisions"],
        }
    ax.set(xlabel="thousands of rows", ylabel="accuracy in %")
    ax.legend(frameon=False)
    save(figure, images / "plastic-toy.svg")
    return rows


def markdown(rows):
    columns = list(next(iter(rows.values())))
    lines = [["", *columns], ["---", *["--:"] * len(columns)]]
    for name, row in rows.items():
        cells = [row.get(column, "") for column in columns]
        lines.append([name, *(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=os.environ.get("SAPWOOD_DATA"))
    parser.add_argument("--only", choices=["real", "synthetic", "toy"])
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--images", type=Path, default=Path(__file__).parents[1] / "docs/images")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.data is None and arguments.only in (None, "real"):
        parser.error(f"name the folder with the Parquet files of {', '.join(REAL)} by --data")
    parts = {
        "real": lambda: real(arguments.data),
        "synthetic": lambda: synthetic(arguments.seeds, arguments.images),
        "toy": lambda: toy(arguments.images),
    }
    results = {name: run() for name, run in parts.items() if arguments.only in (None, name)}
    if arguments.json:
        print(json.dumps(results, indent=2))
    else:
        print("\n\n".join(f"{name}\n\n{markdown(rows)}" for name, rows in results.items()))


if __name__ == "__main__":
    main()
