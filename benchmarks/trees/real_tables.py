"""`fit` and updates on real tables, beside one fit of scikit-learn's tree of depth 10.

The models hold the first half of a table, at most 100,000 rows. scikit-learn gets each category as
a number, which costs it less than one-hot columns would.
"""

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.measuring import as_numbers, least_seconds, read
from benchmarks.page import duration, heading, report
from benchmarks.trees.window import SCHEDULES, slide
from sapwood import DynamicTreeClassifier, DynamicTreeRegressor

TABLES = ("covertype", "adult", "airlines", "diamonds")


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
    fits = [
        lambda: peer(max_depth=10).fit(numbers, y[:rows]),
        lambda: ours().fit(X[:rows], y[:rows]),
    ]
    times = list(least_seconds(fits, 3))
    for schedule in SCHEDULES:
        model = ours(schedule=schedule).fit(X[:rows], y[:rows])
        times.append(slide(model, later, y, rows, steps)[1] / (2 * steps))
    report(name, f"{rows:,} × {X.num_columns}", *map(duration, times))


if __name__ == "__main__":
    updates = (f"Mean update, {schedule}" for schedule in SCHEDULES)
    heading("Table", "n × columns", "scikit-learn's `fit`", "`fit`", *updates)
    for name in TABLES:
        measure(name)
