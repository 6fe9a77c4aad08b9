"""Flat trees as a file holds them, and back. Compiled code trusts what `unpack_trees` accepts.

A file gives lengths where memory has places, so nothing in it can point outside an array.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.persistence.declared import NOT_NEGATIVE, Array, checked, require
from sapwood.persistence.splits import NO_SET, check_lengths, check_sets, check_splits
from sapwood.table.schema import Schema
from sapwood.tree.flat import (
    ANSWER,
    EVIDENCE,
    LINKS,
    MULTIWAY,
    NODE,
    FlatTrees,
    Integers,
    runs,
    starts_of,
)

_AS_THEY_ARE = ("combination", "criterion", "link", "naive_bayes", "votes", "base", "numbers")
_OF_NODES = ("weight", "column")
_OF_SPLITS = ("low", "high", "gain", "missing")
_OF_ANSWERS = ("amount", "answer", "output")
_CRITERIA = ("gini", "entropy", "squared_error", "gain")
_SAVED = {
    "tree_sizes": Array("i4", "trees", within=(1, 2**30)),
    "votes": Array("f8", "trees", within=(0, 20)),
    "base": Array("f8", "outputs"),
    "labels": Array("i4", "labels"),
    "column": Array("i4", "nodes", within=(-1, 2**30)),
    "weight": Array("f8", "nodes", within=NOT_NEGATIVE),
    "answer_counts": Array("i4", "nodes"),
    "low": Array("f8", "splits", within=None),
    "high": Array("f8", "splits", within=None),
    "gain": Array("f8", "splits"),
    "missing": Array("i4", "splits", within=(MULTIWAY, 1)),
    "amount": Array("f8", "answers"),
    "answer": Array("f8", "answers"),
    "output": Array("i4", "answers", within=NOT_NEGATIVE),
    "evidence_nodes": Array("i4", "evidence", within=NOT_NEGATIVE),
    "evidence_columns": Array("i4", "evidence", within=(-1, 2**30)),
    "evidence_sizes": Array("i4", "evidence"),
    "numbers": Array("f8", "numbers", within=None),
    "set_sizes": Array("i4", "sets"),  # of each split, and then of each piece of evidence
    "codes": Array("i4", "codes"),
}


def pack_trees(flat: FlatTrees) -> dict[str, Any]:
    nodes, evidence = flat.nodes, flat.evidence
    splits = nodes[nodes["column"] >= 0]
    subsets = np.concatenate([splits["subset"], evidence["subset"]])
    integers = {
        "tree_sizes": np.diff(flat.roots, append=len(nodes)),
        "answer_counts": flat.answer_counts,
        "set_sizes": np.where(subsets < 0, NO_SET, flat.set_sizes(subsets)),
        "codes": flat.sets[flat.set_members(subsets)[1]],
        "labels": flat.labels,
        "evidence_nodes": evidence["node"],
        "evidence_columns": evidence["column"],
        "evidence_sizes": np.diff(evidence["first_number"], append=len(flat.numbers)),
    }
    return {
        **{name: getattr(flat, name) for name in _AS_THEY_ARE},
        **{name: nodes[name].copy() for name in _OF_NODES},
        **{name: splits[name].copy() for name in _OF_SPLITS},
        **{name: flat.answers[name].copy() for name in _OF_ANSWERS},
        **{name: array.astype(np.int32) for name, array in integers.items()},
    }


@np.errstate(invalid="ignore")  # a NaN fails the checks, and needs no warning besides
def unpack_trees(saved: dict[str, Any], schema: Schema) -> FlatTrees:
    """Raises ValueError unless these are whole trees over the schema's columns and labels."""
    saved = checked(saved, _SAVED)
    nodes, answers = np.zeros(len(saved["column"]), NODE), np.zeros(len(saved["output"]), ANSWER)
    evidence = np.zeros(len(saved["evidence_nodes"]), EVIDENCE)
    inner, set_sizes = np.flatnonzero(saved["column"] >= 0), saved["set_sizes"]
    is_whole = len(inner) == len(saved["low"]) == len(set_sizes) - len(evidence)
    require(is_whole, "the splits do not match the nodes")
    for name in _OF_NODES:
        nodes[name] = saved[name]
    for name in _OF_SPLITS:
        nodes[name][inner] = saved[name]
    for name in _OF_ANSWERS:
        answers[name] = saved[name]
    nodes["first_answer"] = _starts(saved["answer_counts"], len(answers))
    evidence["node"], evidence["column"] = saved["evidence_nodes"], saved["evidence_columns"]
    evidence["first_number"] = _starts(saved["evidence_sizes"], len(saved["numbers"]))
    sets, subsets = _sets(set_sizes, saved["codes"])
    nodes["subset"] = -1
    nodes["subset"][inner], evidence["subset"] = subsets[: len(inner)], subsets[len(inner) :]
    widths = np.zeros(len(nodes), np.int64)
    widths[inner] = np.where(saved["missing"] == MULTIWAY, set_sizes[: len(inner)], 2)
    roots = _link(nodes, widths, saved["tree_sizes"])
    others = {name: saved[name] for name in (*_AS_THEY_ARE, "labels")}
    flat = FlatTrees(
        nodes=nodes, answers=answers, roots=roots, sets=sets, evidence=evidence, **others
    )
    _check_combination(flat, schema)
    _check_columns(flat, schema, set_sizes[: len(inner)])
    _check_answers(flat, schema)
    _check_evidence(flat, schema, saved["evidence_sizes"])
    return flat


def _starts(lengths: Integers, total: int) -> Integers:
    check_lengths(lengths, total)
    return starts_of(lengths)


def _sets(sizes: Integers, codes: Integers) -> tuple[NDArray[np.int32], Integers]:
    """The sets as memory holds them, and the place of each; -1 where there is none."""
    has_set = sizes != NO_SET
    starts = _starts(sizes[has_set], len(codes))
    places = np.full(len(sizes), -1)
    places[has_set] = starts + np.arange(len(starts))
    return np.insert(codes, starts, sizes[has_set]).astype(np.int32), places


def _link(nodes: NDArray[Any], widths: Integers, tree_sizes: Integers) -> NDArray[np.int32]:
    """Work out parents and children from each node's number of children. Gives the roots."""
    roots = _starts(tree_sizes, len(nodes))
    require(len(roots) > 0, "there is no tree")
    earlier_children = _starts(widths, len(nodes) - len(roots))
    first_child = earlier_children + runs(tree_sizes)[0] + 1
    require(first_child[roots] == roots + 1, "a tree's nodes do not match its size")
    require(first_child > np.arange(len(nodes)), "a node has no parent")
    nodes["first_child"] = np.where(nodes["column"] >= 0, first_child, -1)
    nodes["parent"] = np.insert(runs(widths)[0], roots - np.arange(len(roots)), -1)
    return roots.astype(np.int32)


def _are_labels(codes: NDArray[Any], schema: Schema) -> bool:
    return bool(np.isin(codes, [] if schema.labels is None else schema.labels.codes()).all())


def _check_combination(flat: FlatTrees, schema: Schema) -> None:
    require(flat.combination in ("single", "averaged", "summed"), "their combination is unknown")
    require(flat.criterion in _CRITERIA and flat.link in LINKS, "their kind is unknown")
    require(flat.combination != "single" or len(flat.roots) == 1, "one tree was expected")
    if flat.combination == "summed":
        outputs = len(flat.labels) if flat.link == "softmax" else 1
        labels = {"softmax": len(flat.base), "logistic": 2}.get(flat.link, 0)
        fits = len(flat.base) == outputs and len(flat.labels) == len(set(flat.labels)) == labels
        classifies = flat.link in ("logistic", "softmax")
        require(fits and classifies == (schema.labels is not None), "the link does not fit")
        require(_are_labels(flat.labels, schema), "the link has an unknown label")
        require(flat.votes == 1, "a vote is out of range")
    elif len(flat.base):
        fits = flat.combination == "averaged" and len(flat.base) == len(flat.labels)
        require(fits and _are_labels(flat.labels, schema), "the base does not fit")
        require(len(set(flat.labels)) == len(flat.labels), "the base has a label twice")
        require(
            (flat.base >= 0) & (abs(flat.base.sum() - 1) < 1e-6), "the base does not add up to 1"
        )


def _check_columns(flat: FlatTrees, schema: Schema, set_sizes: Integers) -> None:
    splits = flat.nodes[flat.nodes["column"] >= 0]
    check_splits(schema, splits, set_sizes, flat.sets[flat.set_members(splits["subset"])[1]])
    require((set_sizes != 0) | (splits["missing"] == MULTIWAY), "a set is empty")
    levels = (each.values() for each in schema.vocabularies if each is not None)
    require([None not in each for each in levels], "a category is blank")


def _check_answers(flat: FlatTrees, schema: Schema) -> None:
    answers, nodes = flat.answers, flat.nodes
    if schema.labels is not None and flat.combination != "summed":
        require(_are_labels(answers["output"], schema), "a label is unknown")
        require(abs(answers["answer"] - 0.5) < 0.5 + 1e-9, "a probability is out of range")
        totals = np.bincount(runs(flat.answer_counts)[0], answers["answer"], len(nodes))
        require(abs(totals - 1)[flat.answer_counts > 0] < 1e-6, "probabilities do not add up to 1")
        return
    require(flat.answer_counts <= 1, "a node has two values")
    outputs = len(flat.base) if flat.combination == "summed" else 1
    require(answers["output"] < outputs, "an output is unknown")
    trees = np.searchsorted(flat.roots, np.flatnonzero(flat.answer_counts), side="right") - 1
    require(answers["output"] == flat.outputs()[trees], "a tree has two outputs")


def _check_evidence(flat: FlatTrees, schema: Schema, sizes: Integers) -> None:
    evidence = flat.evidence
    require(type(flat.naive_bayes) is bool, "their kind is unknown")
    if not len(evidence):
        return
    require(flat.naive_bayes and flat.combination != "summed", "only naive Bayes has evidence")
    require(evidence["node"] < len(flat.nodes), "a leaf is unknown")
    require(evidence["column"] < len(schema.names), "a column is unknown")
    is_prior = evidence["column"] < 0
    require(is_prior[0] and (evidence["subset"][is_prior] < 0).all(), "a leaf lacks its classes")
    columns, subsets = (evidence[name][evidence["subset"] >= 0] for name in ("column", "subset"))
    check_sets(schema, columns, flat.set_sizes(subsets), flat.sets[flat.set_members(subsets)[1]])
    classes = (sizes[is_prior].astype(np.int64) - 1) // 2
    require((classes > 0) & (classes <= len(schema.labels or ())), "a leaf has too many classes")
    each = classes[np.cumsum(is_prior) - 1]
    expected = np.where(
        evidence["subset"] < 0, 1 + 2 * each, flat.set_sizes(evidence["subset"]) * each
    )
    require(sizes == expected, "a leaf's numbers do not match its classes")
    starts = evidence["first_number"][is_prior]
    leaves, ranks = runs(classes)
    require(flat.numbers[starts] == classes, "a leaf's numbers do not match its classes")
    require(_are_labels(flat.numbers[starts[leaves] + 1 + 2 * ranks], schema), "a label is unknown")
