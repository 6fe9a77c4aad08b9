"""A fit makes the best of the splits that the oracle draws."""

import numpy as np
import pytest

from tests.oracles.drawn import drawn_trees, thresholds
from tests.oracles.forest import mix
from tests.oracles.greedy import every_set, gain_of
from tests.unlearning.tables import COLUMNS, CRITERIA, EXTREMES, draw_row, forest, table

OPTIONS = [
    {"n_thresholds": 1},
    {"n_thresholds": 2, "max_features": 1},
    {"n_thresholds": 5, "min_samples_leaf": 3, "min_samples_split": 9},
    {"n_thresholds": 16, "max_features": 6, "min_gain": 0.04},
    {"n_thresholds": 40, "max_features": 2},
    {"categorical_splits": "subset"},
    {"categorical_splits": "subset", "max_features": 2, "min_samples_leaf": 2},
]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("classes", "weights"), [(2, (1,)), (4, (1,)), (3, (0, 0.25, 1, 1, 3))])
def test_a_fit_is_the_oracles(criterion, options, classes, weights):
    rng = np.random.default_rng(classes)
    rows = {key: draw_row(rng, criterion, classes, weights) for key in range(70)}
    model = forest(criterion, 2, max_depth=4, random_state=classes, **options).fit(**table(rows))
    assert model.to_dict()["trees"] == drawn_trees(model, COLUMNS, rows)
    report = model.audit()
    assert report.ok
    assert report.exact


@pytest.mark.parametrize("seed", range(25))
def test_values_at_the_limits_of_doubles_are_cut_as_the_oracle_cuts_them(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(EXTREMES, 4) * rng.choice([1, 1, -1], 4) + 0.0
    rows = {key: ({"x": float(rng.choice(values))}, key % 3, 1.0) for key in range(14)}
    model = forest(max_features=1, n_thresholds=1 + seed % 7, random_state=seed)
    model.fit(**table(rows, ["x"]))
    assert model.to_dict()["trees"] == drawn_trees(model, ("x",), rows)
    assert model.audit().ok


@pytest.mark.parametrize("wanted", [1, 2, 3, 16, 100])
def test_the_oracle_draws_as_many_thresholds_as_are_asked_for(wanted):
    values = np.linspace(-3, 8, 2000).tolist()
    for seed in range(5):
        drawn = thresholds(values, wanted, mix(seed))
        assert len(set(drawn)) == wanted
        assert -3 <= min(drawn) <= max(drawn) < 8


def test_the_trees_draw_different_thresholds():
    x = np.arange(1000.0)
    model = forest(n_estimators=30, max_samples=1, max_depth=1).fit(x[:, None], x > 500)
    drawn = [tree["nodes"][0]["threshold"] for tree in model.to_dict()["trees"]]
    assert len(set(drawn)) == 30
    assert np.abs(np.array(drawn) - 500).max() < 1000 / 4


def test_a_threshold_goes_in_the_middle_of_a_gap():
    model = forest(n_estimators=10, max_samples=1, n_thresholds=32)
    model.fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    for tree in model.to_dict()["trees"]:
        assert tree["nodes"][0]["threshold"] == pytest.approx(5, abs=0.25)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_subset_is_the_best_of_all(criterion):
    rng = np.random.default_rng(0)
    for _ in range(3):
        rows = {}
        for key in range(60):
            x, y, weight = draw_row(rng, criterion, weights=(1, 2))
            rows[key] = ({"c": x["town"][-1]} if "town" in x else {}, y, weight)
        model = forest(criterion, 1, max_depth=1, n_thresholds=1, categorical_splits="subset")
        root, held = (
            model.fit(**table(rows, ["c"])).to_dict()["trees"][0]["nodes"][0],
            rows.values(),
        )
        best = max(gain_of(test, list(held), criterion) for test in every_set(held, "c"))
        assert gain_of(root, list(held), criterion) == pytest.approx(best)


def test_among_many_classes_only_the_heavy_ones_order_the_categories():
    rng = np.random.default_rng(0)
    labels = [*range(70), *rng.integers(70, 73, 60).tolist()]
    rows = {key: ({"c": "abcdefg"[rng.integers(7)]}, y, 1.0) for key, y in enumerate(labels)}
    model = forest(n_estimators=1, max_features=1, max_depth=1, categorical_splits="subset")
    assert model.fit(**table(rows, ["c"])).to_dict()["trees"] == drawn_trees(model, ("c",), rows)


@pytest.mark.parametrize(("weight", "rows"), [(1.2, 5), (1.1, 10), (1.3, 10), (1.4, 5), (2.2, 5)])
def test_weights_that_just_reach_a_limit_on_size_are_enough(weight, rows):
    size, X, y = round(weight * rows), [[0]] * rows + [[1]] * rows, [0] * rows + [1] * rows
    for extra, nodes in [(0, 3), (1, 1)]:
        for limit in ({"min_samples_split": 2 * size + extra}, {"min_samples_leaf": size + extra}):
            model = forest(n_estimators=1, **limit).fit(X, y, [weight] * 2 * rows)
            assert len(model.to_dict()["trees"][0]["nodes"]) == nodes


def test_targets_far_from_zero_give_the_same_splits():
    rng = np.random.default_rng(0)
    rows = table({key: draw_row(rng, "squared_error") for key in range(300)})

    def splits(shift, scale):
        model = forest("squared_error").fit(**{**rows, "y": np.array(rows["y"]) * scale + shift})
        return [{**node, "value": 0} for tree in model.to_dict()["trees"] for node in tree["nodes"]]

    assert splits(0, 1) == splits(1.7e12, 1) == splits(0, 2.0**-1000) == splits(0, 2.0**900)
