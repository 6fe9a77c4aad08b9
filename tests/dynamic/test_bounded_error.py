"""The boosted tree. test_hostile.py holds its bound under updates."""

import random

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

import sapwood
from sapwood import BoundedErrorTreeClassifier, catalog
from tests.dynamic.checks import noisy_rows
from tests.dynamic.test_builder import load, random_rows
from tests.dynamic.test_feasible import with_rows_of
from tests.oracles.witness import BoostingRule


@pytest.mark.parametrize("seed", range(30))
def test_the_tree_is_the_oracles(seed):
    rng = random.Random(seed)
    rows, error = random_rows(rng, "gini", rng.choice([3, 12, 50])), rng.choice([0.01, 0.31, 0.61])
    model = load(BoundedErrorTreeClassifier(error), rows)
    assert model.to_dict() == BoostingRule(tuple("abcd"), error).tree(rows)


def test_a_missing_value_goes_where_most_rows_went():
    """Not where the rescaled classes would send it."""
    model = BoundedErrorTreeClassifier().fit(
        [[0], [1], [2], [3], [4]], list("abccc"), [1, 1, 9, 9, 9]
    )
    assert model.predict_one([None]) == "c"
    model.fit([[0]] + [[1]] * 9, [0] + [1] * 9)
    assert model.predict_one([None]) == 1


def test_refresh_gives_a_fresh_fit():
    X, y = noisy_rows(3000)
    model = BoundedErrorTreeClassifier(0.2).fit(X, y)
    model.delete([0, 1, 2])
    assert model.refresh().to_dict() == BoundedErrorTreeClassifier(0.2).fit(X[3:], y[3:]).to_dict()


@pytest.mark.parametrize("error", [0.02, 0.3])
def test_the_error_on_real_rows_through_a_window(error):
    X, y = load_digits(return_X_y=True)
    model = BoundedErrorTreeClassifier(error, window=400).fit(X[:400], y[:400])
    for row in range(400, 600):
        model.learn_one(X[row], y[row])
        held = slice(row - 399, row + 1)
        assert np.mean(model.predict(X[held]) != y[held]) <= error


@pytest.mark.parametrize(
    ("X", "y", "depth"),
    [
        ([[0], [0]], [0, 1], None),
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], None),
        ([[0], [1], [2]], [0, 1, 0], 1),
    ],
    ids=["equal rows", "no split gains", "the depth limit"],
)
def test_the_audit_reports_a_leaf_that_cannot_be_split(X, y, depth):
    audit = BoundedErrorTreeClassifier(max_depth=depth).fit(X, y).audit()
    assert (audit.ok, audit.stuck_leaves) == (False, 1)
    assert audit.nodes["stuck"].to_pylist() == [not ok for ok in audit.nodes["ok"].to_pylist()]


def test_a_stuck_leaf_is_no_failure_while_the_error_holds():
    audit = BoundedErrorTreeClassifier().fit([[0], [0], [1]], [0, 1, 2], [1, 1, 98]).audit()
    assert (audit.ok, audit.training_error) == (True, 0.02)
    audit = BoundedErrorTreeClassifier().fit([[0], [0], [1]], [0, 1, 2], [4, 4, 92]).audit()
    assert (audit.ok, audit.stuck_leaves, audit.training_error) == (True, 1, 0.04)


def test_the_audit_fails_a_stale_tree():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    stale, fresh = (BoundedErrorTreeClassifier().fit(X, y) for y in ([0, 1, 0, 1], [0, 0, 1, 1]))
    assert fresh.audit().ok
    assert not with_rows_of(stale, fresh).audit().ok


@pytest.mark.parametrize("error", [0, 1, -0.1, "0.1", None])
def test_a_bad_max_error(error):
    with pytest.raises(ValueError, match="max_error"):
        BoundedErrorTreeClassifier(error).fit([[0]], [0])


def test_it_is_found_by_name_and_saved(tmp_path):
    model = catalog.make("bounded-error", True).fit(*noisy_rows(100))
    model.save(tmp_path / "model.sapwood")
    loaded = sapwood.load(tmp_path / "model.sapwood")
    assert (type(loaded), loaded.to_dict()) == (BoundedErrorTreeClassifier, model.to_dict())


@parametrize_with_checks([BoundedErrorTreeClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
