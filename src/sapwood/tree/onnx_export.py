"""Trees as an ONNX graph, in doubles.

A leaf of `TreeEnsemble` holds one number. Here it is the row of a table with the leaf's answer,
so that a tree is written once and not once for each class.
"""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from sapwood.table.cells import Kind, kind_of, to_number
from sapwood.tree.exports import answer_tables
from sapwood.tree.structure import Test, Tree

_AT_MOST, _EQUAL = 0, 4  # the operator's BRANCH_LEQ and BRANCH_EQ
_PRESENT = (_AT_MOST, math.inf)
_MOST_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GB


class _Target(NamedTuple):
    is_leaf: bool
    place: int


class _Question(NamedTuple):
    column: int
    mode: int
    split: float
    takes_missing: bool
    yes: _Target
    no: _Target


def to_onnx(trees: Sequence[Tree], categories: list[list[Any] | None]) -> ModelProto:
    """`categories` lists each column's by code."""
    tables = answer_tables(trees, "ONNX")
    if sum(table.nbytes + 64 * len(table) for table in tables) > _MOST_BYTES:
        raise ValueError("the model is too large for an ONNX graph, which holds 2 GB")
    ensemble, rows = _ensemble(trees)
    answers = np.concatenate([table[used] for table, used in zip(tables, rows, strict=True)])
    classes = trees[0].classes
    name, shape = ("prediction", []) if classes is None else ("probabilities", [len(classes)])
    graph = helper.make_graph(
        [
            ensemble,
            helper.make_node("Cast", ["leaves"], ["rows"], to=TensorProto.INT64),
            helper.make_node("Gather", ["answers", "rows"], ["by_tree"]),
            helper.make_node("ReduceSum", ["by_tree", "tree_axis"], [name], keepdims=0),
        ],
        "sapwood",
        [helper.make_tensor_value_info("X", TensorProto.DOUBLE, ["N", len(trees[0].columns)])],
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["N", *shape])],
        [
            numpy_helper.from_array(answers.reshape(-1, *shape), "answers"),
            numpy_helper.from_array(np.array([1], dtype=np.int64), "tree_axis"),
        ],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="sapwood")
    notes = {"columns": trees[0].columns, "categories": categories, "classes": classes}
    helper.set_model_props(model, {key: json.dumps(v, default=_plain) for key, v in notes.items()})
    return model


def _plain(value: Any) -> str | float:
    return str(value) if kind_of(value) == Kind.CATEGORY else to_number(value)


def _conditions(test: Test) -> list[tuple[int, tuple[int, float]]]:
    """Each branch and its condition, to be tried in this order."""
    if test.threshold is not None:
        return [(0, (_AT_MOST, test.threshold)), (1, _PRESENT)]
    if not test.codes:
        return [(int(test.missing == 0), _PRESENT), (int(test.missing != 0), _PRESENT)]
    equal = [(branch, (_EQUAL, float(code))) for branch, code in enumerate(test.codes)]
    return equal if test.multiway else [*equal, (1, _PRESENT)]


def _questions(tree: Tree, questions: list[_Question], first_leaf: int) -> list[int]:
    """Add the tree's questions, its root last. Gives the node that answers at each leaf."""
    leaves: list[int] = []
    targets: dict[int, _Target] = {}

    def leaf(index: int) -> _Target:
        leaves.append(index)
        return _Target(True, first_leaf + len(leaves) - 1)

    for index, node in reversed(list(enumerate(tree.nodes))):
        if (test := node.test) is None:
            targets[index] = leaf(index)
            continue
        conditions = _conditions(test)
        stops = test.missing is None or test.multiway
        rest = leaf(index) if stops else targets.pop(node.children[conditions.pop()[0]])
        for branch, (mode, split) in reversed(conditions):
            child = targets.pop(node.children[branch])
            questions.append(
                _Question(test.column, mode, split, branch == test.missing, child, rest)
            )
            rest = _Target(False, len(questions) - 1)
        targets[index] = rest
    if targets[0].is_leaf:
        questions.append(_Question(0, *_PRESENT, True, targets[0], leaf(0)))
    return leaves


def _ensemble(trees: Sequence[Tree]) -> tuple[Any, list[list[int]]]:
    questions: list[_Question] = []
    rows, roots, owners = [], [], list[int]()
    for number, tree in enumerate(trees):
        rows.append(_questions(tree, questions, len(owners)))
        roots.append(len(questions) - 1)
        owners += [number] * len(rows[-1])
    columns, modes, splits, takes_missing, yes, no = zip(*questions, strict=True)
    node = helper.make_node(
        "TreeEnsemble",
        ["X"],
        ["leaves"],
        domain="ai.onnx.ml",
        n_targets=len(trees),
        tree_roots=roots,
        nodes_featureids=columns,
        nodes_modes=numpy_helper.from_array(np.array(modes, dtype=np.uint8)),
        nodes_splits=numpy_helper.from_array(np.array(splits, dtype=np.float64)),
        nodes_missing_value_tracks_true=list(map(int, takes_missing)),
        nodes_trueleafs=[int(target.is_leaf) for target in yes],
        nodes_truenodeids=[target.place for target in yes],
        nodes_falseleafs=[int(target.is_leaf) for target in no],
        nodes_falsenodeids=[target.place for target in no],
        leaf_targetids=owners,
        leaf_weights=numpy_helper.from_array(np.arange(len(owners), dtype=np.float64)),
    )
    return node, rows
