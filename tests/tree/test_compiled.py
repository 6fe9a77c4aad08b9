"""The compiled predictor, against a walk in Python over trees of every shape."""

import math
from dataclasses import replace

import numpy as np
import pytest

from sapwood import DynamicBoostingRegressor
from sapwood.model.learner import FrozenLearner
from sapwood.persistence.trees import pack_trees, unpack_trees
from sapwood.tree.structure import NodeView, SplitView, TreeView
from tests.tree.snapshots import chain, fan, flattened, random_rows, random_tree, views

KINDS = {"classes": {}, "means": {"classes": None}, "stream": {"stream": True}}


def frozen(trees, **given):
    flat, schema = flattened(trees, **given)
    return FrozenLearner(schema, flat)


def walked(tree, X):
    return np.array([tree.answer(tree.path(row)[-1]) for row in X.tolist()])


def answers(learner, X):
    return learner.predict_proba(X) if learner.schema.labels else learner.predict(X)[:, None]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [1, 7, 300])
def test_a_tree_answers_as_a_walk_does(kind, rows):
    for seed in range(15):
        tree, X = random_tree(seed, 6, **KINDS[kind]), random_rows(seed, rows)
        if not tree.nodes[0].weight:  # which no learner makes while a node below has rows
            continue
        np.testing.assert_array_equal(answers(frozen([tree]), X), walked(tree, X))
        if tree.classes:
            np.testing.assert_array_equal(frozen([tree]).predict(X), walked(tree, X).argmax(1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [3, 140])
def test_a_forest_is_the_weighted_mean_of_its_trees(kind, rows):
    trees = [random_tree(n, n % 4, **KINDS[kind]) for n in range(200)]
    trees = [replace(t, weight=n % 5 * (t.nodes[0].weight > 0)) for n, t in enumerate(trees)]
    X = random_rows(0, rows)
    mean = np.average([walked(t, X) for t in trees], axis=0, weights=[t.weight for t in trees])
    np.testing.assert_allclose(answers(frozen(trees), X), mean, atol=1e-12)


def split_by(test):
    return TreeView(
        [NodeView(2, 0.0, test, (1, 2)), NodeView(1, 1.0), NodeView(1, 2.0)], [0], None, "gini"
    )


@pytest.mark.parametrize("missing", [0, 1])
@pytest.mark.parametrize("codes", [(0,), (61,), (62,), (991,), (992,), (3, 61), (61, 62), (5, 999)])
def test_categories_at_the_edges_of_a_key(codes, missing):
    tree = split_by(SplitView(0, missing, categories=codes, codes=codes, subset=len(codes) > 1))
    X = np.append(np.arange(-1.0, 1100), math.nan)[:, None]
    np.testing.assert_array_equal(answers(frozen([tree]), X), walked(tree, X))
    summed = frozen([tree], outputs=[0], link="identity", base=[0])
    np.testing.assert_array_equal(answers(summed, X), walked(tree, X))


@pytest.mark.parametrize("threshold", [0.0, -0.0, 5e-324, -5e-324, 1.7e308, -1.7e308])
def test_numbers_at_the_edges(threshold):
    tree = split_by(SplitView(0, 0, threshold))
    X = np.array([[0.0, -0.0, 5e-324, -5e-324, 1.79e308, -1.79e308, threshold, math.nan]]).T.copy()
    np.testing.assert_array_equal(answers(frozen([tree]), X), walked(tree, X))


@pytest.mark.parametrize("tree", [chain(2000), fan(300)])
def test_deep_and_wide_trees(tree):
    X = np.array([[math.nan], [-1], [0], [1], [150], [299], [1999], [2000]])
    np.testing.assert_array_equal(answers(frozen([tree]), X), walked(tree, X))


def test_the_heavier_class_wins_though_two_shares_round_to_one():
    value = {"a": 1.75, "b": math.nextafter(1.75, 2), "c": 1.5}
    totals = (5 + n * 2.0**-50 for n in range(99))
    weight = next(w for w in totals if value["a"] / w == value["b"] / w)
    tree = TreeView([NodeView(weight, value)], [0], ["a", "b", "c"], "gini")
    assert frozen([tree]).predict_one([0]) == "b"


@pytest.mark.parametrize("rows", [1, 100, 256, 2100])  # the larger ones go by bit masks
@pytest.mark.parametrize("deepest", [7, 12])  # but not in trees of over 256 leaves
def test_summed_trees_add_up_in_order_to_the_last_bit(rows, deepest):
    trees = [random_tree(n, n % 8, classes=None) for n in range(18)]
    trees.append(random_tree(1, deepest, classes=None))
    trees = [replace(t, nodes=[replace(n, answer=n.value) for n in t.nodes]) for t in trees]
    outputs, X = [n % 3 for n in range(len(trees))], random_rows(1, rows)
    raw = np.tile([0.1, -0.2, 0.3, 1.5], (rows, 1))
    learner = frozen(
        trees, outputs=outputs, link="softmax", base=raw[0].copy(), labels=[0, 1, 2, 4],
        classes=[*"abcde"],
    )  # fmt: skip
    for tree, output in zip(trees, outputs, strict=True):
        raw[:, output] += walked(tree, X)[:, 0]
    np.testing.assert_array_equal(learner.raw_scores(X), raw)
    proba = np.insert(np.exp(raw) / np.exp(raw).sum(1, keepdims=True), 3, 0, axis=1)
    np.testing.assert_allclose(learner.predict_proba(X), proba, atol=1e-15)
    np.testing.assert_array_equal(learner.predict(X), proba.argmax(1))


@pytest.mark.parametrize("raw", [-800.0, -2.0, 0.0, 3.0, 800.0])
def test_the_links(raw):
    given = {
        "trees": [TreeView([NodeView(1, raw)], [0], None, "gain")],
        "outputs": [0],
        "base": [0],
    }
    assert frozen(**given, link="identity").predict_one([0]) == raw
    assert frozen(**given, link="exp").predict_one([0]) == math.exp(min(raw, 709))
    two = frozen(**given, link="logistic", labels=[0, 1], classes=["no", "yes"])
    yes = (1 + math.tanh(raw / 2)) / 2
    assert two.predict_proba_one([0]) == pytest.approx({"no": 1 - yes, "yes": yes})


@pytest.mark.parametrize("kind", KINDS)
def test_a_view_along_a_row_has_that_rows_path(kind):
    tree = random_tree(3, 6, **KINDS[kind])
    learner = frozen([tree])
    assert len(views([tree])[0].nodes) == len(tree.nodes)
    for row in random_rows(0, 30).tolist():
        part = learner.trees(row)[0]
        steps = [part.answer(index) for index in part.path(row)]
        assert steps == [tree.answer(index) for index in tree.path(row)]
        assert len(part.nodes) <= 5 * len(steps) + 1


def test_a_set_on_a_column_of_numbers_is_refused():
    flat, schema = flattened([split_by(SplitView(0, 1, 0.5))])
    with pytest.raises(ValueError, match="does not suit its column"):
        unpack_trees(pack_trees(flat) | {"set_sizes": np.zeros(1, np.int32)}, schema)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_a_wide_table_of_another_type_is_answered_in_pieces(dtype):
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.integers(200, size=(2400, 300)), dtype)
    model = DynamicBoostingRegressor(30, max_leaf_nodes=12)
    model.fit(X[:300], X[:300, 0] + X[:300, 1:20].mean(axis=1))
    assert model.predict(X).tolist() == [model.predict_one(x) for x in X]
    X = X.astype(np.float32)
    X[2100, 7] = np.inf
    with pytest.raises(ValueError, match="infinity") as caught:
        model.predict(X)
    assert caught.value.row == 2100
