"""Restructuring, forced with random tests at random nodes of random trees."""

import pickle
from collections import Counter

import numpy as np
import pytest

from sapwood.tree.structure import SplitView
from tests.incremental.samples import assert_same_tree, restless, shifting, train
from tests.oracles.stream_tree import StreamTree

ROWS = [x for x, _, _ in shifting(99, rows=120, missing=0)]


def snapshot(model):
    return model._core.trees()[0]


def random_test(rng, model):
    column = int(rng.choice([0, 0, 0, 1, 2, 3, 4]))  # often the same, so that thresholds meet
    if column < 2:
        return SplitView(column, None, threshold=int(rng.integers(1, 8)) / 8)
    if rng.random() < 0.5:
        return SplitView(column, None, multiway=True)
    values = model._core.schema.vocabularies[column].values()
    code = int(rng.integers(len(values)))
    return SplitView(column, None, categories=(values[code],), codes=(code,))


def random_inner_node(rng, tree):
    inner = [i for i, node in enumerate(tree.nodes) if node.test and tree.depths[i] < 3]
    return inner[rng.integers(len(inner))]


def steps_to(tree, index):
    """The tests above a node, each with the child that leads on."""
    steps = []
    while (parent := tree.parents[index]) >= 0:
        steps.insert(0, (tree.nodes[parent].test, tree.nodes[parent].children.index(index)))
        index = parent
    return steps


def force(model, index, test, stage="all"):
    path = [t.codes[i] if t.multiway else i for t, i in steps_to(snapshot(model), index)]
    assert model._core._restructure(path, test, stage) == 0
    return snapshot(model)


def asks(node, test):
    if node.test is None or node.test.column != test.column:
        return False
    return node.test.multiway if test.multiway else node.test == test


def subtree(tree, index, without=None):
    node = tree.nodes[index]
    if index == without:
        return node.value
    return node.test, node.value, [subtree(tree, child, without) for child in node.children]


def situations(seeds, **parameters):
    """A tree that earlier restructurings have shaped, one of its inner nodes, and a new test."""
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        model = restless("plastic", max_branch_length=int(rng.integers(2, 7)), **parameters)
        train(model, shifting(seed, rows=300))
        for _ in range(4):
            tree = snapshot(model)
            if tree.nodes[0].test and len(tree.nodes) < 400:
                index, test = random_inner_node(rng, tree), random_test(rng, model)
                yield pickle.loads(pickle.dumps(model)), index, test
                force(model, index, test)


def test_reordering_and_rebuilding_send_every_row_to_the_same_carried_subtree():
    moved = 0
    for model, index, test in situations(40, shrinkage=0):
        before, after = force(model, index, test, "decouple"), force(model, index, test, "rebuild")
        for row in model.encode(ROWS):
            old, new = before.path(row), after.path(row)
            if index not in old:
                continue
            level = before.depths[index]
            ends = [d for d in range(level, len(old) - 1) if asks(before.nodes[old[d]], test)]
            if ends:
                assert subtree(after, new[ends[0] + 1]) == subtree(before, old[ends[0] + 1])
                moved += ends[0] > level
            else:  # it met an absent child, and still does
                assert new[-1] == index or after.nodes[new[-1]].weight == 0
    assert moved > 2000


def test_the_node_asks_the_new_test_and_nothing_outside_changes():
    for model, index, test in situations(30, max_depth=4):
        before, after = snapshot(model), force(model, index, test)
        assert asks(after.nodes[index], test)
        assert subtree(after, 0, without=index) == subtree(before, 0, without=index)
        assert max(after.depths) <= 4


def all_paths_meet(tree, index, test, length):
    node = tree.nodes[index]
    if node.test is None or node.test.column == test.column or length == 1:
        return asks(node, test)
    return all(all_paths_meet(tree, child, test, length - 1) for child in node.children)


def leaves(tree):
    return sorted(str(node.value) for node in tree.nodes if node.test is None and node.weight)


def test_predictions_stay_when_every_path_meets_the_test():
    checked = 0
    for model, index, test in situations(40, shrinkage=0):
        former = snapshot(model).nodes[index].test
        before = force(model, index, test)
        if test.column == former.column:
            continue
        if all_paths_meet(before, index, former, model.max_branch_length):
            ends = [before.nodes[before.path(row)[-1]] for row in model.encode(ROWS)]
            at_leaf = [end.test is None and end.weight > 0 for end in ends]
            old = model.predict_proba(ROWS)
            if not Counter(leaves(before)) - Counter(leaves(force(model, index, former))):
                assert (model.predict_proba(ROWS) == old)[at_leaf].all()
                checked += 1
    assert checked > 30


def test_a_threshold_move_affects_only_the_rows_between():
    checked = 0
    for seed, (model, index, _) in enumerate(situations(40, shrinkage=0)):
        before = snapshot(model)
        former = before.nodes[index].test
        if former.threshold is None:
            continue
        test = SplitView(former.column, None, threshold=np.random.default_rng(seed).random())
        low, high = sorted([former.threshold, test.threshold])
        after = force(model, index, test)
        for row in model.encode(ROWS):
            old, new = before.path(row), after.path(row)
            tidied = len(new) < len(old) and after.nodes[new[-1]].test is None
            if not (low < row[test.column] <= high or tidied):
                assert after.answer(new[-1]) == before.answer(old[-1])
                checked += index in old
    assert checked > 1000


def test_every_conversion_is_the_oracles():
    cases = Counter()
    for seed in range(14):
        stripes = seed >= 10  # every test is on one column, so thresholds pass each other
        rng = np.random.default_rng(seed)
        model = restless("plastic", max_branch_length=2 + seed % 4, max_depth=4 + seed % 3)
        oracle = StreamTree("plastic", **model.get_params())
        for row, (x, y, _) in enumerate(shifting(seed, rows=400)):
            if stripes:
                x = [rng.random()]
                y = int(x[0] * 7) % 3
            model.learn_one(x, y)
            oracle.learn(x, y)
            if row % 10 or not oracle.root.test:
                continue
            tree = snapshot(model)
            index = random_inner_node(rng, tree)
            test = (
                SplitView(0, None, threshold=rng.random()) if stripes else random_test(rng, model)
            )
            node = oracle.root
            for step, child in steps_to(tree, index):
                node = node.children[step.categories[child] if step.multiway else child]
            form = "in" if test.multiway else "==" if test.codes else "<="
            wanted = (form, test.column, test.categories[0] if test.codes else test.threshold)
            own = wanted[:2] == node.test[:2] == ("<=", test.column)
            oracle.restructure(node, tree.depths[index], wanted, own)
            force(model, index, test)
            assert_same_tree(model, oracle)
        cases += oracle.cases
    rules = "leaf, limit, same, threshold, one child, own threshold, in to ==, == to ==, == to in"
    rules += ", unreachable, fall back, agreed, too deep, childless"
    assert set(cases) == set(rules.split(", "))


@pytest.mark.parametrize(
    ("kind", "twin", "event"), [("plastic", "efdt", "revisions"), ("plastic-a", "plastic", "swaps")]
)
def test_twins_until_the_first_event(kind, twin, event):
    for seed in range(5):
        model, other = restless(kind), restless(twin)
        for x, y, _ in shifting(seed, rows=2000):
            assert model.predict_proba_one(x) == other.predict_proba_one(x)
            model.learn_one(x, y)
            other.learn_one(x, y)
            if model.events_[event]:
                break
        assert model.events_[event] == 1


def test_a_branch_length_of_one_starts_anew_at_every_revision():
    model, restarts = restless("plastic", max_branch_length=1, revision_margin=0), 0
    for x, y, _ in [*shifting(1), *shifting(2), *shifting(3)]:
        before = model._core and snapshot(model)
        model.learn_one(x, y)
        if before and (test := before.nodes[0].test) and not asks(snapshot(model).nodes[0], test):
            assert max(snapshot(model).depths) == 1
            restarts += max(before.depths) > 1
    assert restarts > 1
    assert model.events_["restructurings"] == 0
