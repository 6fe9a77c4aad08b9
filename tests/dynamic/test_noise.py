"""On noise a screen rules out little, so a build hands such subtrees to a job that sorts."""

import itertools

import numpy as np
import pytest

from sapwood import DynamicForestClassifier, DynamicTreeClassifier
from tests.allocations import memory_for
from tests.dynamic.test_screen import UNTIED, splits


def half_noise(rows, classes, seed=0):
    """The first column makes one side of the root easy, and leaves the other pure noise."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 5))
    X[rng.random(rows) < 0.05, 4] = np.nan
    return X, np.where(X[:, 0] < 0.4, classes + (X[:, 1] < X[:, 2]), rng.integers(0, classes, rows))


@pytest.mark.parametrize("classes", [2, 3, 40])
def test_the_tree_is_that_of_sorting_and_costs_little_more(classes):
    X, y = half_noise(60_000, classes)
    screened = DynamicTreeClassifier().fit(X, y)
    by_sorting = DynamicTreeClassifier().fit(X, y, np.full(len(y), 0.5))
    assert splits(screened.to_dict()) == splits(by_sorting.to_dict())
    assert screened.work_ < 1.2 * by_sorting.work_


@pytest.mark.parametrize("kind", [DynamicTreeClassifier, DynamicForestClassifier])
def test_each_node_finds_its_rows_again(kind):
    X, y = half_noise(2_000, 20)
    options = {"n_estimators": 3, "random_state": 0} if kind is DynamicForestClassifier else {}
    model = kind(**options).fit(X, y)
    for key in np.flatnonzero(X[:, 3] < 0.03).tolist():
        model.delete_one(key)
    assert model.audit().ok
    kept = np.flatnonzero(X[:, 3] >= 0.03)
    assert model.refresh().to_dict() == kind(**options).fit(X[kept], y[kept], keys=kept).to_dict()


def most_work(rows):
    rng = np.random.default_rng(0)
    X, y = rng.random((2 * rows, 4)), rng.integers(0, 2, 2 * rows)
    model, most = DynamicTreeClassifier(max_depth=6).fit(X[:rows], y[:rows]), 0
    for step in range(rows // 14):
        before = model.work_
        model.learn_one(X[rows + step], y[rows + step])
        most = max(most, model.work_ - before)
    return most


def test_no_update_stalls():
    assert most_work(200_000) < 2 * most_work(5_000)


@pytest.mark.parametrize("news", ["weight", "classes", "column"])
@pytest.mark.parametrize("when", [95, 99, 103])
def test_what_arrives_during_a_build_does_not_reach_its_inner_job(news, when):
    """The root's shadow begins at the 94th update."""
    X, y = half_noise(1_400, 20)
    rows = [dict(zip("abcde", x, strict=True)) for x in X.tolist()]

    def trees(weight):
        model = DynamicTreeClassifier(max_depth=5, epsilon=UNTIED, unknown_features="add")
        model.fit(rows[:1_000], y[:1_000], np.full(1_000, weight))
        for step, (x, label) in enumerate(zip(rows[1_000:], y[1_000:].tolist(), strict=True)):
            if step == when and news == "classes":
                model.insert([x] * 70, range(100, 170), np.zeros(70))
            is_light = step == when and news == "weight"
            extra = {"f": step} if step >= when and news == "column" else {}
            model.learn_one(x | extra, label, weight=weight / 4 if is_light else weight)
            if step % 50 == 49:
                yield splits(model.to_dict())

    assert list(trees(1)) == list(trees(0.5))


def test_memory_may_run_out_at_any_point_of_an_inner_job():
    X, y = half_noise(600, 20)
    expected = DynamicTreeClassifier(max_depth=3).fit(X[40:], y[40:]).to_dict()
    for allocations in itertools.count():
        model = DynamicTreeClassifier(max_depth=3).fit(X, y)
        model.delete(range(40))
        with memory_for(allocations) as outcome:
            model.refit()
        assert model.refresh().to_dict() == expected
        if not outcome.ran_out:
            break
    assert allocations > 10
