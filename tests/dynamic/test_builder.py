"""The builder gives exactly the greedy tree."""

import random

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sapwood import DynamicTreeClassifier, DynamicTreeRegressor
from tests.oracles.greedy import Rule

CRITERIA = ["gini", "entropy", "squared_error"]


def make(criterion, **parameters):
    kind = DynamicTreeRegressor if criterion == "squared_error" else DynamicTreeClassifier
    return kind(criterion=criterion, **parameters)


def random_rows(rng, criterion, count):
    classes, gaps = rng.choice([2, 2, 3, 12]), rng.choice([0, 0, 0.2, 0.7])
    weights = rng.choice([[1.0], [1.0], [0.0, 1.0, 2.0, 3.0], [0.125, 0.7, 1.0, 41.5]])
    rows = []
    for _ in range(count):
        x = {
            "a": rng.randrange(4),
            "b": rng.gauss(0, 1),
            "c": rng.choice("pqrs"),
            "d": rng.random() < 0.5,
        }
        y = rng.randrange(classes) if rng.random() < 0.6 else x["a"] % classes
        if criterion == "squared_error":
            y = y + rng.choice([0, rng.random()])
        rows.append(({k: v for k, v in x.items() if rng.random() >= gaps}, y, rng.choice(weights)))
    return rows


def load(model, rows):
    X, y, weights = zip(*rows, strict=True)
    model.insert([{name: x.get(name) for name in "abcd"} for x in X], y, weights)
    return model


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(40))
def test_the_tree_is_the_oracles(criterion, seed):
    rng = random.Random(seed)
    rows = random_rows(rng, criterion, rng.choice([3, 12, 40, 70]))
    limits = {
        "max_depth": rng.choice([None, 1, 3]),
        "min_samples_split": rng.choice([2, 2, 7]),
        "min_samples_leaf": rng.choice([1, 1, 3]),
        "min_gain": rng.choice([0, 0, 0.06]),
    }
    expected = Rule(tuple("abcd"), criterion, **limits).tree(rows)
    assert load(make(criterion, **limits), rows).to_dict() == expected


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("schedule", ["worst-case", "amortized"])
@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_epsilon_zero_and_refresh_give_the_oracles_tree(criterion, schedule, epsilon):
    rng = random.Random(7)
    pool = random_rows(rng, criterion, 130)
    held = dict(enumerate(pool[:80]))
    model = load(make(criterion, epsilon=epsilon, schedule=schedule, max_depth=3), pool[:80])
    for step, (x, y, weight) in enumerate(pool[80:]):
        held[model.learn_one(x, y, weight=weight)] = (x, y, weight)
        model.delete_one(key := rng.choice(list(held)))
        del held[key]
        if step in (0, 1, 3, 49):
            if epsilon:
                model.refresh()
            assert model.to_dict() == Rule(tuple("abcd"), criterion, 3).tree(list(held.values()))


def root_gain(peer):
    tree = peer.tree_
    weights, impurities = tree.weighted_n_node_samples, tree.impurity
    return impurities[0] - weights[1:3] @ impurities[1:3] / weights[0]


@pytest.mark.parametrize(
    ("data", "criterion"),
    [
        (load_breast_cancer, "gini"),
        (load_breast_cancer, "entropy"),
        (load_digits, "gini"),
        (load_digits, "entropy"),
        (load_diabetes, "squared_error"),
        ("covertype", "gini"),
        ("covertype", "entropy"),
        ("bike_hourly", "squared_error"),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_root_gains_what_scikit_learns_does(data, criterion, weighted, request):
    if isinstance(data, str):
        X, y = request.getfixturevalue("real_data")(data, limit=70_000)
        X = np.column_stack([c.to_numpy() for c in X.columns if c.type != "string"])
    else:
        X, y = data(return_X_y=True)
    X = X.astype(np.float32)  # what scikit-learn sees
    weights = np.random.default_rng(0).lognormal(size=len(y)) if weighted else None
    peer = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    expected = root_gain(peer(criterion=criterion, max_depth=1).fit(X, y, weights))
    root = make(criterion, max_depth=1).fit(X, y, weights).audit().nodes.to_pylist()[0]
    assert root["gain"] == pytest.approx(expected, rel=1e-9)
    assert root["best_gain"] == pytest.approx(expected, rel=1e-9)


COLUMNS = {
    "uniform": lambda rng, n: rng.random(n),
    "signed": lambda rng, n: rng.normal(size=n).round(3),
    "every magnitude": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-320, 308, n),
    "neighbouring doubles": lambda rng, n: 1 + rng.integers(0, 900, n) * 2.0**-52,
    "clusters": lambda rng, n: (
        rng.choice([-1e200, 0, 1, 1e9], n) * (1 + rng.integers(0, 99, n) * 2.0**-50)
    ),
    "zeros of both signs": lambda rng, n: rng.choice([-0.0, 0.0, 5e-324, -1.0], n),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.integers(0, n, n)),
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("rows", [31, 33, 700, 20_000])
def test_every_distinct_value_can_be_told_apart(name, rows):
    """A deep tree separates all values only if the sort is exact."""
    rng = np.random.default_rng(rows)
    x = COLUMNS[name](rng, rows)
    y = np.unique(x, return_inverse=True)[1].astype(float)
    model = DynamicTreeRegressor(max_depth=None).fit(x[:, None], y)
    np.testing.assert_array_equal(model.predict(x[:, None]), y)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_order_of_the_rows_never_shows(criterion):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (400, 6)).astype(float)
    X[:, 3] = -X[:, 0]
    y = 1.7e9 + rng.integers(0, 3, 400) * (0.1 if criterion == "squared_error" else 1)
    weights = rng.choice([0.1, 0.3, 7.7], 400)
    trees = [
        make(criterion).fit(X[order], y[order], weights[order]).to_dict()
        for order in (rng.permutation(400) for _ in range(20))
    ]
    assert all(tree == trees[0] for tree in trees)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("scale", [1e-200, 1 / 1024, 1e200])
def test_the_scale_of_the_weights_changes_no_split(criterion, scale):
    X, y = load_digits(return_X_y=True)
    weights = np.random.default_rng(0).integers(1, 4, len(y))

    def splits(weights):
        nodes = make(criterion, max_depth=5).fit(X, y, weights).to_dict()["nodes"]
        return [(node.get("feature"), node.get("threshold")) for node in nodes]

    assert splits(weights * scale) == splits(weights)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_far_lighter_row_is_still_split_off(criterion):
    model = make(criterion).fit([[0], [1], [2]], [0, 0, 1], [1e30, 1e30, 1])
    assert model.to_dict()["nodes"][0]["threshold"] == 1.5


FORMS = {
    "few values": lambda rng, n: rng.integers(0, 9, n) / 4,
    "few values with gaps": lambda rng, n: rng.choice([np.nan, -np.nan, -1.5, 0, 3], n),
    "nearly constant": lambda rng, n: (rng.random(n) < 0.01) * 1.0,
    "many values only late": lambda rng, n: np.where(np.arange(n) < n // 2, 1, rng.random(n)),
    "many values": lambda rng, n: rng.random(n).round(3),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("criterion", "classes"),
    [("gini", 2), ("gini", 5), ("gini", 70), ("entropy", 3), ("squared_error", 4)],
)
def test_every_split_is_the_best_in_columns_that_are_counted_or_sorted(
    criterion, classes, weighted
):
    """Enough rows for lanes, subtraction and leaps, and columns enough to count as wide."""
    rng = np.random.default_rng(classes)
    X = np.column_stack([column(rng, 3_000) for column in [*FORMS.values()] * 5])
    signal = np.nan_to_num(X[:, :5]) @ [0.3, 0.2, 2, 1, 1] + 0.3 * rng.standard_normal(3_000)
    y = np.argsort(np.argsort(signal)) * classes // 3_000
    weights = rng.choice([0.5, 1, 3], 3_000) if weighted else None
    audit = make(criterion, max_depth=3).fit(X, y, weights).audit()
    assert (audit.ok, audit.max_regret, len(audit.nodes) > 8) == (True, 0, True)


@pytest.mark.parametrize("categorical_splits", ["one", "subset"])
def test_refresh_keeps_the_subtrees_that_no_update_has_reached(categorical_splits):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 8, 4_000), rng.random((4_000, 3))])
    y = X[:, 0] % 3 + X[:, 1] + X[:, 2] + 0.3 * rng.standard_normal(4_000) > 2
    options = {"categorical_splits": categorical_splits, "categorical_features": [0]}
    model, fresh = (make("gini", max_depth=None, **options) for _ in range(2))
    fit = model.fit(X, y).work_
    for key in range(20):
        model.delete_one(key)
        assert model.refresh().to_dict() == fresh.fit(X[key + 1 :], y[key + 1 :]).to_dict()
    assert (model.work_ - fit) / 20 < 0.6 * fit
    for key in range(20, 420):  # the kept nodes must still find their rows
        model.delete_one(key)
    assert model.audit().ok
