"""`fit` and updates on real tables, as ratios to one fit of scikit-learn's tree of depth 10.

The models hold the first half of a table, at most 100,000 rows. scikit-learn gets each category as
a number, which costs it less than one-hot columns would.
"""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.window import SCHEDULES, cpu_seconds, slide
from sapwood import DynamicTreeClassifier, DynamicTreeRegressor

TABLES = ("covertype", "adult", "airlines", "diamonds")


def read(name):
    table = pq.read_table(Path(os.environ["SAPWOOD_DATA"], f"{name}.parquet"))
    return table.drop_columns("target"), table["target"].to_numpy()


def as_numbers(table):
    return np.column_stack(
        [
            (c.combine_chunks().dictionary_encode().indices if c.type == "string" else c)
            .to_numpy(zero_copy_only=False)
            .astype(float)
            for c in table.columns
        ]
    )


def measure(name):
    X, y = read(name)
    rows = min(len(y) // 2, 100_000)
    steps = rows // 10
    ours, peer = (
        (DynamicTreeRegressor, DecisionTreeRegressor)
        if name == "diamonds"
        else (DynamicTreeClassifier, DecisionTreeClassifier)
    )
    numbers, later = as_numbers(X[:rows]), dict(enumerate(X[rows : rows + steps].to_pylist(), rows))
    found = {
        "rows": rows,
        "columns": X.num_columns,
        "F": cpu_seconds(lambda: peer(max_depth=10).fit(numbers, y[:rows]), 3),
        "fit": cpu_seconds(lambda: ours().fit(X[:rows], y[:rows]), 3),
    }
    for schedule in SCHEDULES:
        model = ours(schedule=schedule).fit(X[:rows], y[:rows])
        found[schedule] = slide(model, later, y, rows, steps)[1] / (2 * steps)
    return found


if __name__ == "__main__":
    print(json.dumps({name: measure(name) for name in TABLES}, indent=1))
