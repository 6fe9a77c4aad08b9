"""A tour of the command line on data that needs no network. Its files go to build/demo."""

import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import load_breast_cancer

from sapwood.cli.main import main


def sapwood(command):
    print(f"$ sapwood {command}", flush=True)
    if status := main(command.split()):
        sys.exit(status)


def write_files():
    """The Wisconsin breast cancer data, which comes with scikit-learn."""
    data = load_breast_cancer()
    columns = {"id": range(len(data.target))}
    columns |= zip(data.feature_names, data.data.T, strict=True)
    table = pa.table(columns | {"diagnosis": data.target_names[data.target]})
    pyarrow.csv.write_csv(table, "biopsies.csv")
    pyarrow.csv.write_csv(table[:450], "first.csv")
    pyarrow.csv.write_csv(table[450:], "later.csv")


folder = Path("build", "demo").resolve()
folder.mkdir(parents=True, exist_ok=True)
os.chdir(folder)
write_files()

print("# Real biopsies. Boosting chooses its own settings, by its scores on held-out rows.")
sapwood("fit first.csv --key id -o biopsies.sapwood")

print("\n# Keep the model current: add rows, erase three without a trace, and check it.")
sapwood("update biopsies.sapwood --upsert later.csv --delete 3,14,15")
sapwood("audit biopsies.sapwood")

print("\n# What you deploy is a predictor, which holds no rows.")
sapwood("export biopsies.sapwood -o predictor.sapwood")

print("\n# A single tree gives rules that you can read.")
sapwood("fit biopsies.csv --key id --model fudy-wc --set max_depth=2 -o rules.sapwood")
sapwood("show rules.sapwood")

print("\n# Predict each biopsy, then learn it. A set number of rounds spares boosting its tuning.")
sapwood(
    "evaluate biopsies.csv --key id --set n_estimators=50 "
    "--model boosting,refit-boosting,fudy-wc,no-change"
)

print("\n# A generated stream whose rule changes every 4,000 rows.")
sapwood(
    "evaluate agrawal:concept=1/2/3,every=4000 --limit 12000 --window 1000 --set n_estimators=50 "
    "--model boosting,fudy-wc,plastic-a --report report.html"
)
print(f"\nOpen {(folder / 'report.html').as_uri()}")
