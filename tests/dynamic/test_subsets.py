"""Splits on sets of categories, against the oracle and brute force."""

import pickle
import random
from itertools import pairwise

import numpy as np
import pytest

import sapwood
from sapwood import DynamicForestClassifier, DynamicTreeClassifier
from tests.dynamic.checks import CRITERIA, SCHEDULES, check_promises, make
from tests.oracles.forest import fresh_trees
from tests.oracles.greedy import Rule, decision_of, every_set, gain_of
from tests.oracles.witness import Diary, Judge

COLUMNS = ("c", "d", "n")


def random_rows(rng, criterion, count, classes, levels=7):
    gaps = rng.choice([0, 0.2])
    weights = rng.choice([[1.0], [1.0], [1.0, 2.0, 0.25]])
    leaning = [rng.randrange(classes) for _ in range(levels)]
    rows = []
    for _ in range(count):
        level = rng.randrange(levels)
        x = {"c": f"v{level:03}", "d": rng.choice("pqrst"), "n": rng.randrange(3)}
        y = leaning[level] if rng.random() < 0.6 else rng.randrange(classes)
        y += rng.random() if criterion == "squared_error" else 0
        rows.append(({k: v for k, v in x.items() if rng.random() >= gaps}, y, rng.choice(weights)))
    return rows


def load(model, rows, columns=COLUMNS):
    X, y, weights = zip(*rows, strict=True)
    return model.fit([{name: x.get(name) for name in columns} for x in X], y, weights)


def subset_tree(criterion="gini", **parameters):
    return make(criterion, categorical_splits="subset", **parameters)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(16))
def test_the_tree_is_the_oracles(criterion, seed):
    rng = random.Random(seed)
    rows = random_rows(rng, criterion, rng.choice([9, 25, 150]), rng.choice([2, 2, 3, 5]))
    limits = {"max_depth": 3, "min_samples_leaf": rng.choice([1, 1, 4])}
    expected = Rule(COLUMNS, criterion, categorical_splits="subset", **limits).tree(rows)
    model = load(subset_tree(criterion, **limits), rows)
    assert model.to_dict() == expected
    assert model.audit().max_regret == 0


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(10))
def test_no_set_beats_the_one_chosen(criterion, seed):
    rng = random.Random(seed)
    rows = random_rows(rng, criterion, rng.choice([20, 80]), classes=2)
    best = max(gain_of(test, rows, criterion) for test in every_set(rows, "c"))
    model = load(subset_tree(criterion, max_depth=1), rows, ["c"])
    chosen = decision_of(model.to_dict()["nodes"][0])
    assert gain_of(chosen, rows, criterion) == pytest.approx(best, rel=1e-9)
    assert model.audit().nodes["best_gain"][0].as_py() == pytest.approx(best, rel=1e-9)


def test_among_very_many_classes_only_the_heavy_ones_give_an_order():
    rng = random.Random(0)
    rows = random_rows(rng, "gini", 200, classes=3, levels=9)
    rows += [({"c": f"v{rng.randrange(9):03}"}, 10 + rare, 1.0) for rare in range(70)]
    expected = Rule(("c",), "gini", 2, categorical_splits="subset").tree(rows)
    assert "subset" in expected["nodes"][0]
    assert load(subset_tree(max_depth=2), rows, ["c"]).to_dict() == expected


def test_the_set_is_the_lighter_sides_and_a_new_category_takes_the_heavier():
    values = [*"AC" * 5, *"BDE" * 2]
    model = subset_tree(max_depth=1).fit({"c": values}, [value in "AC" for value in values])
    assert model.to_dict()["nodes"][0]["subset"] == ["B", "D", "E"]
    asked = {"c": [*"ABCDE", "new", None]}
    assert model.predict(asked).tolist() == [True, False, True, False, False, True, True]


@pytest.mark.parametrize("levels", [300, 6_000])  # counted, and too many to count
def test_one_split_learns_many_levels_that_decide_the_label(levels):
    rng = np.random.default_rng(0)
    codes, labels = rng.integers(0, levels, 20_000), rng.random(levels) < 0.5
    model = subset_tree(categorical_features=[0]).fit(codes[:, None], labels[codes])
    assert len(model.to_dict()["nodes"]) == 3
    for answering in (model, model.freeze(), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(answering.predict(codes[:, None]), labels[codes])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_order_of_arrival_never_shows(criterion):
    """It sets the codes of categories and labels. Few rows make many ties."""
    rng = random.Random(1)
    rows = [(x, round(y), 1.0) for x, y, _ in random_rows(rng, criterion, 40, 3, levels=12)]
    trees = [load(subset_tree(criterion), rng.sample(rows, 40)).to_dict() for _ in range(10)]
    assert all(tree == trees[0] for tree in trees)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_the_regret_against_every_set_stays_within_its_bound(criterion, schedule):
    rng = random.Random(2)
    rows = [row for _ in range(2) for row in random_rows(rng, criterion, 80, 2, levels=5)]
    model = load(subset_tree(criterion, epsilon=0.3, schedule=schedule, max_depth=2), rows[:80])
    judge = Judge(Diary(), Rule(COLUMNS, criterion, 2, categorical_splits="subset"), 0.3)
    for key, row in enumerate(rows[:80]):
        judge.diary.put(key, row)
    regrets = []
    for key, (x, y, weight) in enumerate(rows[80:]):
        model.delete_one(key)
        judge.diary.delete(key)
        judge.diary.put(model.learn_one(x, y, weight=weight), (x, y, weight))
        if key % 8 == 5:
            regrets.append(judge.check_regret(*check_promises(model, judge)))
            assert model.audit().max_regret == pytest.approx(regrets[-1], abs=1e-8)
    assert max(regrets) > 0


def test_a_forests_trees_are_the_oracles():
    rows = random_rows(random.Random(3), "gini", 120, classes=3)
    model = DynamicForestClassifier(
        4, max_features=2, max_depth=3, categorical_splits="subset", random_state=1
    )
    expected = fresh_trees(load(model, rows), COLUMNS, dict(enumerate(rows)))
    assert model.to_dict()["trees"] == expected


def test_the_most_work_in_one_update_hardly_grows_with_the_rows_or_the_categories():
    def most_work(rows):
        rng = np.random.default_rng(0)
        codes = rng.integers(0, rows // 2, (2 * rows, 1))
        y = (codes[:, 0] % 3 + (rng.random(2 * rows) < 0.2)) % 3
        model = subset_tree(max_depth=3, window=rows, categorical_features=[0])
        work = [model.fit(codes[:rows], y[:rows]).work_]
        for at in range(rows, rows + rows // 6):
            model.learn_one(codes[at], y[at])
            work.append(model.work_)
        return max(after - before for before, after in pairwise(work))

    assert most_work(30_000) < 2 * most_work(3_000)


def test_sets_hold_their_categories_only_while_they_are_in_the_tree(tmp_path):
    model = subset_tree(window=60, epsilon=0.5)
    for step in range(4_000):
        model.learn_one({"c": f"level{step // 3:04}"}, step // 3 % 2)
    assert "subset" in model.to_dict()["nodes"][0]
    assert len(model._core.schema.vocabularies[0]) < 400
    model.refresh().save(tmp_path / "model")
    assert b"level1333" in (tmp_path / "model").read_bytes()
    assert b"level1312" not in (tmp_path / "model").read_bytes()
    assert sapwood.load(tmp_path / "model").to_dict() == model.to_dict()


DAMAGE = {
    "an unknown category": lambda sets: sets.update(codes=sets["codes"] + np.int32(50)),
    "out of order": lambda sets: sets.update(codes=sets["codes"][::-1]),
    "too few codes": lambda sets: sets.update(codes=sets["codes"][:-1]),
    "a negative size": lambda sets: sets.update(sizes=-sets["sizes"]),
    "no set": lambda sets: sets.update(sizes=sets["sizes"][:0], codes=sets["codes"][:0]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_set_is_refused(damage):
    learner = subset_tree().fit({"c": [*"ABCDE"]}, [0, 1, 0, 1, 1])._core
    state = learner.state()
    DAMAGE[damage](state["subsets"])
    with pytest.raises(ValueError, match=r"set|category|shape|sizes"):
        type(learner)(learner.schema, learner.settings).restore(state)


def test_another_value_of_the_parameter_is_refused():
    with pytest.raises(ValueError, match="categorical_splits"):
        DynamicTreeClassifier(categorical_splits="all").fit([[0]], [0])
