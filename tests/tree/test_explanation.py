import math
from dataclasses import replace

import numpy as np
import pytest

from sapwood.tree.explanation import explain
from sapwood.tree.structure import NodeView, SplitView, TreeView
from tests.tree.snapshots import LEAVES, chain, fan, random_rows, random_tree

CHURN = TreeView(
    [
        NodeView(10, {"go": 4, "stay": 6}, SplitView(0, 1, threshold=3.5), (1, 4)),
        NodeView(
            5, {"go": 4, "stay": 1}, SplitView(1, 1, categories=("basic",), codes=(0,)), (2, 3)
        ),
        NodeView(3, {"go": 3}),
        NodeView(2, {"go": 1, "stay": 1}),
        NodeView(5, {"stay": 5}),
    ],
    ["tenure", "plan"],
    ["go", "stay"],
    "gini",
)


def explained(trees, row, label=None):
    answers = [tree.answer(tree.path(row)[-1]) for tree in trees]
    answer = np.average(answers, axis=0, weights=[tree.weight for tree in trees]).tolist()
    classes = trees[0].classes
    prediction = answer[0] if classes is None else dict(zip(classes, answer, strict=True))
    return explain(trees, row, prediction, label, len(trees) > 1)


def total(why):
    return why.base + math.fsum(why.contributions.values())


def test_a_worked_example():
    why = explained([CHURN], [2, 0], "go")
    assert (why.label, why.base, why.prediction) == ("go", 0.4, 1.0)
    assert why.contributions == pytest.approx({"tenure": 0.4, "plan": 0.2})
    assert why.path == ["tenure <= 3.5", "plan == 'basic'"]
    assert str(why).splitlines() == [
        "  0.400  base",
        " +0.400  tenure <= 3.5",
        " +0.200  plan == 'basic'",
        "= 1.000  probability of 'go'",
    ]


def test_the_path_says_what_is_true_of_this_row():
    assert explained([CHURN], [math.nan, 0], "go").path == ["tenure is missing"]
    assert explained([CHURN], [9, 0], "go").path == ["tenure > 3.5"]
    assert explained([fan(3)], [math.nan], 0).path == ["city is missing"]
    assert explained([fan(3)], [-1], 0).path == ["city has no branch for its value"]


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("shape", [{}, {"stream": True}, {"classes": None}])
def test_contributions_add_up(shape, size):
    trees = [replace(random_tree(seed, **shape), weight=seed + 1) for seed in range(size)]
    for row in random_rows(0, 60).tolist():
        why = explained(trees, row, None if "classes" in shape else "yes")
        assert total(why) == pytest.approx(why.prediction, abs=1e-12)
        assert set(why.contributions) <= set(trees[0].columns)
        assert size == 1 or len(why.path) == size


def test_what_naive_bayes_changes_is_a_part_of_its_own():
    why = explain([replace(CHURN, naive_bayes=True)], [2, 0], {"go": 0.9, "stay": 0.1}, "go", False)
    assert why.contributions == pytest.approx({"tenure": 0.4, "plan": 0.2, "(naive Bayes)": -0.1})


def test_a_very_deep_tree():
    why = explained([chain(2000)], [2000], 0)
    assert len(why.path) == 2000
    assert total(why) == pytest.approx(1)


@pytest.mark.parametrize("name", ["one class", "one value"])
def test_a_single_leaf(name):
    tree = LEAVES[name]
    why = explained([tree], [0] * 4, tree.classes[0] if tree.classes else None)
    assert (why.path, why.contributions, why.base) == ([], {}, why.prediction)


def test_an_unknown_label_is_refused():
    with pytest.raises(ValueError, match=r"unknown label 'og'.*'go', 'stay'"):
        explained([CHURN], [2, 0], "og")
