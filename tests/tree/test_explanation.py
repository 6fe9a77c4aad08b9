import math
from dataclasses import replace

import pytest

from sapwood.model.explaining.explanation import explain_path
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


def explained(tree, row, label=None):
    answers = tree.answer(tree.path(row)[-1])
    return explain_path(tree, row, answers[tree.classes.index(label) if tree.classes else 0], label)


def total(why):
    return why.base + math.fsum(why.contributions.values())


def test_a_worked_example():
    why = explained(CHURN, [2, 0], "go")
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
    assert explained(CHURN, [math.nan, 0], "go").path == ["tenure is missing"]
    assert explained(CHURN, [9, 0], "go").path == ["tenure > 3.5"]
    assert explained(fan(3), [math.nan], 0).path == ["city is missing"]
    assert explained(fan(3), [-1], 0).path == ["city has no branch for its value"]


@pytest.mark.parametrize("shape", [{}, {"stream": True}, {"classes": None}])
def test_contributions_add_up(shape):
    tree = random_tree(0, **shape)
    for row in random_rows(0, 60).tolist():
        why = explained(tree, row, None if "classes" in shape else "yes")
        assert total(why) == pytest.approx(why.prediction, abs=1e-12)
        assert set(why.contributions) <= set(tree.columns)


def test_what_naive_bayes_changes_is_a_part_of_its_own():
    why = explain_path(replace(CHURN, naive_bayes=True), [2, 0], 0.9, "go")
    assert why.contributions == pytest.approx({"tenure": 0.4, "plan": 0.2, "(naive Bayes)": -0.1})


def test_a_very_deep_tree():
    why = explained(chain(2000), [2000], 0)
    assert len(why.path) == 2000
    assert total(why) == pytest.approx(1)


@pytest.mark.parametrize("name", ["one class", "one value"])
def test_a_single_leaf(name):
    tree = LEAVES[name]
    why = explained(tree, [0] * 4, tree.classes[0] if tree.classes else None)
    assert (why.path, why.contributions, why.base) == ([], {}, why.prediction)
