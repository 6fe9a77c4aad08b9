"""Trees as an ONNX graph, in doubles, around the operator `TreeEnsemble`."""

import json
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from sapwood.table.cells import Kind, kind_of, to_number
from sapwood.tree.exports import check_exportable
from sapwood.tree.flat import MULTIWAY, STOPS, FlatTrees, Integers, runs, starts_of
from sapwood.tree.views import TreeViews

_AT_MOST, _EQUAL, _MEMBER = 0, 4, 6  # the operator's BRANCH_LEQ, BRANCH_EQ and BRANCH_MEMBER
_MOST_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GB

_Graph = tuple[list[NodeProto], dict[str, NDArray[Any]]]  # its steps and its constants


class _Questions(NamedTuple):
    """ONNX's yes-or-no nodes. A target of -1 - n is leaf n, and any other is a question."""

    roots: Integers
    nodes: Integers  # the flat node that each is a part of
    modes: Integers
    values: NDArray[np.float64]
    yes: Integers
    no: Integers
    leaves: Integers  # the flat node that answers at each leaf


def to_onnx(trees: TreeViews) -> ModelProto:
    check_exportable(trees, "ONNX")
    flat, classes = trees.flat, trees.classes
    questions = _questions(flat)
    width = 1 if trees.is_summed or classes is None else len(classes)  # numbers in each leaf
    if 8 * len(questions.leaves) * width + 100 * len(questions.yes) > _MOST_BYTES:
        raise ValueError("the model is too large for an ONNX graph, which holds 2 GB")
    name, shape = ("prediction", []) if classes is None else ("probabilities", [len(classes)])
    owners = np.searchsorted(flat.roots, questions.leaves, side="right") - 1
    steps, constants = (_summed if trees.is_summed else _averaged)(trees, questions, owners, name)
    graph = helper.make_graph(
        steps,
        "sapwood",
        [helper.make_tensor_value_info("X", TensorProto.DOUBLE, ["N", len(trees.columns)])],
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["N", *shape])],
        [numpy_helper.from_array(array, key) for key, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="sapwood")
    categories = trees.schema.state()["categories"]
    notes = {"columns": trees.columns, "categories": categories, "classes": classes}
    helper.set_model_props(model, {key: json.dumps(v, default=_plain) for key, v in notes.items()})
    return model


def _averaged(trees: TreeViews, questions: _Questions, owners: Integers, name: str) -> _Graph:
    """A leaf's number is its row in a table of answers, so one tree serves all classes."""
    votes = trees.flat.votes
    shares = votes / votes.sum() if votes.any() else votes + 1 / len(trees)
    answers = shares[owners, None] * _answers(trees, questions.leaves)
    numbers = np.arange(len(owners), dtype=np.float64)
    steps = [
        _ensemble(trees.flat, questions, owners, numbers, len(trees)),
        helper.make_node("Cast", ["leaves"], ["rows"], to=TensorProto.INT64),
        helper.make_node("Gather", ["answers", "rows"], ["by_tree"]),
        helper.make_node("ReduceSum", ["by_tree", "tree_axis"], [name], keepdims=0),
    ]
    answers = answers[:, 0] if trees.classes is None else answers
    return steps, {"answers": answers, "tree_axis": np.array([1], np.int64)}


def _summed(trees: TreeViews, questions: _Questions, owners: Integers, name: str) -> _Graph:
    flat, (places, base) = trees.flat, trees.raw_scores(by_class=True)
    targets = np.array([*places, 0])[flat.outputs()[owners]]
    steps = [
        _ensemble(flat, questions, targets, flat.values()[questions.leaves], len(base)),
        helper.make_node("Add", ["leaves", "base"], ["raw"]),
    ]
    if trees.classes is not None:
        return [*steps, helper.make_node("Softmax", ["raw"], [name])], {"base": np.array(base)}
    steps.append(helper.make_node("Squeeze", ["raw", "score_axis"], ["score"]))
    steps.append(helper.make_node("Exp" if flat.link == "exp" else "Identity", ["score"], [name]))
    return steps, {"base": np.array(base), "score_axis": np.array([1], np.int64)}


def _plain(value: Any) -> str | float:
    return str(value) if kind_of(value) == Kind.CATEGORY else to_number(value)


def _answers(trees: TreeViews, nodes: Integers) -> NDArray[np.float64]:
    """For each of these nodes, its value or each class's probability."""
    flat = trees.flat
    if trees.classes is None:
        return flat.values()[nodes, None]
    speakers, codes = flat.speakers[nodes], np.array(list(trees.places))
    rows, ranks = runs(flat.answer_counts[speakers])
    answers = flat.answers[flat.nodes["first_answer"][speakers][rows] + ranks]
    places = np.zeros(codes.max() + 1, np.intp)
    places[codes] = np.arange(len(codes))
    table = np.zeros((len(nodes), len(codes)))
    table[flat.answer_counts[speakers] == 0] = 1 / len(codes)
    table[rows, places[answers["output"]]] = answers["answer"]
    return table + trees.doubt * (np.array(trees.prior) - table) if trees.doubt else table


def _questions(flat: FlatTrees) -> _Questions:
    """A node becomes a chain of questions, each asked if the one before was answered no.

    A multiway split has one for each category. Where missing values stop, a second one asks
    whether the value is present. A root that is a leaf gets one whose answer does not matter.
    """
    is_inner, missing = flat.nodes["column"] >= 0, flat.nodes["missing"]
    sizes = flat.set_sizes(flat.nodes["subset"])
    lengths = np.where(missing == MULTIWAY, np.maximum(sizes, 1), 1 + (missing == STOPS))
    lengths[~is_inner & (flat.nodes["parent"] >= 0)] = 0
    leaves = np.flatnonzero(~is_inner | (missing < 0))
    as_leaf = np.zeros(len(is_inner), np.int64)
    as_leaf[leaves] = -1 - np.arange(len(leaves))
    starts = starts_of(lengths)
    targets = np.where(is_inner, starts, as_leaf)
    nodes, ranks = runs(lengths)
    asked = flat.nodes[nodes]
    values, in_set, stops = asked["high"].copy(), asked["subset"] >= 0, asked["missing"] < 0
    is_empty = in_set & (sizes[nodes] == 0)
    values[in_set] = np.append(flat.sets, 0)[(asked["subset"] + 1 + ranks)[in_set]]
    values[is_empty] = -2  # no code
    modes = np.where((asked["low"] == -np.inf) & ~in_set, _AT_MOST, _EQUAL)
    modes[in_set & ~stops & ~is_empty] = _MEMBER
    is_presence = (asked["missing"] == STOPS) & (ranks == 1)
    modes[is_presence], values[is_presence] = _AT_MOST, np.inf
    is_bare = (asked["column"] < 0) | (is_empty & (asked["missing"] == MULTIWAY))
    child = np.where(is_bare, -1, asked["first_child"])
    yes = np.where(is_bare, as_leaf[nodes], targets[child + ranks * stops])
    last = np.where(is_bare | stops, as_leaf[nodes], targets[child + ~stops])
    no = np.where(ranks + 1 < lengths[nodes], np.arange(len(nodes)) + 1, last)
    return _Questions(starts[flat.roots], nodes, modes, values, yes, no, leaves)


def _ensemble(
    flat: FlatTrees, questions: _Questions, targets: Integers, numbers: Any, width: int
) -> NodeProto:
    """The operator that adds each leaf's number to its target, one of `width`."""
    node = helper.make_node(
        "TreeEnsemble",
        ["X"],
        ["leaves"],
        domain="ai.onnx.ml",
        n_targets=width,
        nodes_modes=numpy_helper.from_array(questions.modes.astype(np.uint8)),
        nodes_splits=numpy_helper.from_array(questions.values),
        leaf_weights=numpy_helper.from_array(numbers),
    )
    if len(subsets := flat.nodes["subset"][questions.nodes[questions.modes == _MEMBER]]):
        codes = flat.sets[flat.set_members(subsets)[1]].astype(np.float64)
        members = np.insert(codes, np.cumsum(flat.set_sizes(subsets)), np.nan)  # NaN ends a set
        node.attribute.append(
            helper.make_attribute("membership_values", numpy_helper.from_array(members))
        )
    _add_integers(
        node,
        tree_roots=questions.roots,
        nodes_featureids=np.maximum(flat.nodes["column"][questions.nodes], 0),
        nodes_missing_value_tracks_true=flat.nodes["missing"][questions.nodes] == 0,
        nodes_trueleafs=questions.yes < 0,
        nodes_truenodeids=np.maximum(questions.yes, ~questions.yes),
        nodes_falseleafs=questions.no < 0,
        nodes_falsenodeids=np.maximum(questions.no, ~questions.no),
        leaf_targetids=targets,
    )
    return node


def _add_integers(node: NodeProto, **lists: NDArray[Any]) -> None:
    """`helper.make_node` would check each item's type in Python."""
    for name, array in lists.items():
        attribute = node.attribute.add(name=name, type=AttributeProto.INTS)
        attribute.ints.extend(array.astype(np.int64).tolist())
