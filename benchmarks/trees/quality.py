"""What category subsets and shrinkage gain in accuracy.

    SAPWOOD_DATA=folder python -m benchmarks.trees.quality

A table's rows are shuffled with seed 0. A model is fitted on three quarters and scored on the rest.
"""

import argparse

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.measuring import as_numbers, read
from benchmarks.page import heading, report
from sapwood import DynamicForestClassifier, DynamicTreeClassifier

SPLITS = ("one", "subset")


def shuffled_parts(X, y):
    """The rows to fit and those to score, of an Arrow table or an array."""
    order = np.random.default_rng(0).permutation(len(y))
    parts = np.split(order, [len(y) * 3 // 4])
    return [(X[rows] if isinstance(X, np.ndarray) else X.take(rows), y[rows]) for rows in parts]


def compare(title, *scores):
    report(title, *(f"{score:.3f}" for score in scores))


def many_levels():
    rng = np.random.default_rng(0)
    letters = {"c": rng.choice(list("ABCD"), 1000)}
    levels = rng.integers(0, 300, 20_000)
    for title, X, y, depth in [
        ("c in {A, C}, depth 1", letters, np.isin(letters["c"], ["A", "C"]), 1),
        ("300 levels, depth 10", {"c": levels.astype(str)}, (rng.random(300) < 0.5)[levels], 10),
    ]:
        one, subset = (
            DynamicTreeClassifier(categorical_splits=splits, max_depth=depth).fit(X, y).score(X, y)
            for splits in SPLITS
        )
        compare(f"training accuracy, {title}", one, subset)


def airlines(rows):
    X, y = read("airlines")
    X = X[:rows].select([field.name for field in X.schema if field.type == "string"])
    y = y[:rows] == y.max()
    train, (test, truth) = shuffled_parts(X, y)
    numbers, (test_numbers, _) = shuffled_parts(as_numbers(X), y)
    peer = LGBMClassifier(n_jobs=1, verbose=-1)
    peer.fit(*numbers, categorical_feature=list(range(X.num_columns)))
    theirs = roc_auc_score(truth, peer.predict_proba(test_numbers)[:, 1])
    for options in [{}, {"min_samples_leaf": 50}, {"shrinkage": 300}]:
        scores = []
        for splits in SPLITS:
            forest = DynamicForestClassifier(categorical_splits=splits, random_state=0, **options)
            scores.append(roc_auc_score(truth, forest.fit(*train).predict_proba(test)[:, 1]))
        given = ", ".join(f"`{name}={value}`" for name, value in options.items()) or "the defaults"
        title = f"AUC on airlines' categories, a forest with {given}"
        compare(title, *scores)
    report("the same, LightGBM", "", f"{theirs:.3f}")


def probabilities():
    for name, unused in [("adult", []), ("bank_marketing", ["duration"])]:
        X, y = read(name)
        train, (test, truth) = shuffled_parts(X.drop_columns(unused), y)
        plain, shrunk = (
            log_loss(truth, DynamicTreeClassifier(shrinkage=s).fit(*train).predict_proba(test))
            for s in (0, "auto")
        )
        title = " without ".join([name, *unused])
        compare(f"log loss of a tree on {title}", plain, shrunk)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--airlines-rows", type=int, default=200_000)
    options = parser.parse_args()
    heading("`categorical_splits`", '`"one"`', '`"subset"`')
    many_levels()
    airlines(options.airlines_rows)
    print()
    heading("`shrinkage`", "0", '`"auto"`, the default')
    probabilities()


if __name__ == "__main__":
    main()
