"""Flat trees as a file holds them, and back. Compiled code trusts what `unpack_trees` accepts.

A file gives lengths where memory has places, so nothing in it can point outside an array.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.table.cells import Kind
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
_CRITERIA = ("gini", "entropy", "squared_error", "gain")


def pack_trees(flat: FlatTrees) -> dict[str, Any]:
    nodes, evidence = flat.nodes, flat.evidence
    splits = nodes[nodes["column"] >= 0]
    subsets = np.concatenate([splits["subset"], evidence["subset"]])
    integers = {
        "tree_sizes": np.diff(flat.roots, append=len(nodes)),
        "answer_counts": flat.answer_counts,
        "set_sizes": np.where(subsets < 0, -1, flat.set_sizes(subsets)),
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
        **{name: flat.answers[name].copy() for name in ("amount", "answer", "output")},
        **{name: array.astype(np.int32) for name, array in integers.items()},
    }


@np.errstate(invalid="ignore")  # a NaN fails the checks, and needs no warning besides
def unpack_trees(saved: dict[str, Any], schema: Schema) -> FlatTrees:
    """Raises ValueError unless these are whole trees over the schema's columns and labels."""
    nodes = np.zeros(len(_array(saved, "column", "i4")), NODE)
    for name in _OF_NODES:
        nodes[name] = _array(saved, name, NODE[name], len(nodes))
    inner = np.flatnonzero(nodes["column"] >= 0)
    for name in _OF_SPLITS:
        nodes[name][inner] = _array(saved, name, NODE[name], len(inner))
    answer_counts = _array(saved, "answer_counts", "i4", len(nodes))
    answers = np.zeros(len(_array(saved, "output", "i4")), ANSWER)
    for name in ("amount", "answer", "output"):
        answers[name] = _array(saved, name, ANSWER[name], len(answers))
    nodes["first_answer"] = _starts(answer_counts, len(answers))
    evidence = np.zeros(len(_array(saved, "evidence_nodes", "i4")), EVIDENCE)
    evidence["node"] = saved["evidence_nodes"]
    evidence["column"] = _array(saved, "evidence_columns", "i4", len(evidence))
    numbers = _array(saved, "numbers", "f8")
    evidence_sizes = _array(saved, "evidence_sizes", "i4", len(evidence))
    evidence["first_number"] = _starts(evidence_sizes, len(numbers))
    set_sizes = _array(saved, "set_sizes", "i4", len(inner) + len(evidence))
    sets, subsets = _sets(set_sizes, _array(saved, "codes", "i4"))
    nodes["subset"] = -1
    nodes["subset"][inner], evidence["subset"] = subsets[: len(inner)], subsets[len(inner) :]
    widths = np.zeros(len(nodes), np.int64)
    widths[inner] = np.where(saved["missing"] == MULTIWAY, set_sizes[: len(inner)], 2)
    roots = _link(nodes, widths, _array(saved, "tree_sizes", "i4"))
    flat = FlatTrees(
        saved["combination"],
        saved["criterion"],
        nodes,
        answers,
        roots,
        _array(saved, "votes", "f8", len(roots)),
        sets,
        saved["link"],
        _array(saved, "base", "f8"),
        _array(saved, "labels", "i4"),
        saved["naive_bayes"],
        evidence,
        numbers,
    )
    _check_combination(flat, schema)
    _check_columns(flat, schema)
    _check_answers(flat, schema)
    _check_evidence(flat, schema, evidence_sizes)
    return flat


def _need(condition: Any, what: str) -> None:
    if not np.all(condition):
        raise ValueError(f"its trees are damaged: {what}")


def _array(saved: dict[str, Any], name: str, dtype: Any, length: int | None = None) -> NDArray[Any]:
    array = saved[name]
    is_list = type(array) is np.ndarray and array.dtype == dtype and array.ndim == 1
    _need(is_list and length in (None, len(array)), f"{name} has the wrong type or length")
    return np.ascontiguousarray(array)


def _starts(lengths: Integers, total: int) -> Integers:
    _need(lengths >= 0, "a length is negative")
    _need(lengths.sum(dtype=np.int64) == total < 2**30, "the lengths do not add up")
    return starts_of(lengths)


def _sets(sizes: Integers, codes: Integers) -> tuple[NDArray[np.int32], Integers]:
    """The sets as memory holds them, and the place of each; -1 where the size is -1."""
    has_set = sizes != -1
    starts = _starts(sizes[has_set], len(codes))
    follows = runs(sizes[has_set])[1] > 0
    _need(np.diff(codes, prepend=-1)[follows] > 0, "a set of categories is out of order")
    places = np.full(len(sizes), -1)
    places[has_set] = starts + np.arange(len(starts))
    return np.insert(codes, starts, sizes[has_set]).astype(np.int32), places


def _link(nodes: NDArray[Any], widths: Integers, tree_sizes: Integers) -> NDArray[np.int32]:
    """Work out parents and children from each node's number of children. Gives the roots."""
    roots = _starts(tree_sizes, len(nodes))
    _need(len(roots) > 0 and (tree_sizes > 0).all(), "a tree has no nodes")
    earlier_children = _starts(widths, len(nodes) - len(roots))
    first_child = earlier_children + runs(tree_sizes)[0] + 1
    _need(first_child[roots] == roots + 1, "a tree's nodes do not match its size")
    _need(first_child > np.arange(len(nodes)), "a node has no parent")
    nodes["first_child"] = np.where(nodes["column"] >= 0, first_child, -1)
    nodes["parent"] = np.insert(runs(widths)[0], roots - np.arange(len(roots)), -1)
    return roots.astype(np.int32)


def _are_labels(codes: NDArray[Any], schema: Schema) -> bool:
    return bool(np.isin(codes, [] if schema.labels is None else schema.labels.codes()).all())


def _check_combination(flat: FlatTrees, schema: Schema) -> None:
    _need(flat.combination in ("single", "averaged", "summed"), "their combination is unknown")
    _need(flat.criterion in _CRITERIA and flat.link in LINKS, "their kind is unknown")
    _need(flat.combination != "single" or len(flat.roots) == 1, "one tree was expected")
    _need((flat.votes >= 0) & (flat.votes <= 20), "a vote is out of range")
    if flat.combination == "summed":
        outputs = len(flat.labels) if flat.link == "softmax" else 1
        labels = {"softmax": len(flat.base), "logistic": 2}.get(flat.link, 0)
        fits = len(flat.base) == outputs and len(flat.labels) == len(set(flat.labels)) == labels
        classifies = flat.link in ("logistic", "softmax")
        _need(fits and classifies == (schema.labels is not None), "the link does not fit")
        _need(_are_labels(flat.labels, schema), "the link has an unknown label")
        _need(np.isfinite(flat.base).all() and (flat.votes == 1).all(), "a score is out of range")
    elif len(flat.base):
        fits = flat.combination == "averaged" and len(flat.base) == len(flat.labels)
        _need(fits and _are_labels(flat.labels, schema), "the base does not fit")
        _need(len(set(flat.labels)) == len(flat.labels), "the base has a label twice")
        _need((flat.base >= 0) & (abs(flat.base.sum() - 1) < 1e-6), "the base does not add up to 1")


def _check_columns(flat: FlatTrees, schema: Schema) -> None:
    nodes, evidence, width = flat.nodes, flat.evidence, len(schema.names)
    columns = np.concatenate([nodes["column"], evidence["column"]])
    _need((columns >= -1) & (columns < width), "a column is unknown")
    splits = nodes[nodes["column"] >= 0]
    _need((splits["missing"] >= MULTIWAY) & (splits["missing"] <= 1), "a split is of no known kind")
    # Past the last column comes one without categories, which is what -1 finds.
    known = np.array(
        [*(0 if each is None else len(each.values()) for each in schema.vocabularies), 0]
    )
    _need(
        [each is None or None not in each.values() for each in schema.vocabularies],
        "a category is blank",
    )
    owners, places = flat.set_members(np.concatenate([nodes["subset"], evidence["subset"]]))
    codes = flat.sets[places]
    _need((codes >= 0) & (codes < known[columns[owners]]), "a category is unknown")
    with_sets = splits[splits["subset"] >= 0]
    has_categories = np.array([each is not None for each in schema.vocabularies], bool)
    is_filled = (flat.set_sizes(with_sets["subset"]) > 0) | (with_sets["missing"] == MULTIWAY)
    _need(has_categories[with_sets["column"]] & is_filled, "a set does not suit its column")
    plain = splits[splits["subset"] < 0]
    low, high = plain["low"], plain["high"]
    is_number = np.array([schema.kind(column) == Kind.NUMBER for column in range(width)], bool)
    threshold = (low == -np.inf) & (
        (high == np.inf) | (np.isfinite(high) & is_number[plain["column"]])
    )
    category = (low == high) & (low == np.floor(low)) & (low >= 0) & (low < known[plain["column"]])
    _need(threshold | category, "a split does not suit its column")


def _check_answers(flat: FlatTrees, schema: Schema) -> None:
    answers, nodes = flat.answers, flat.nodes
    for numbers in (answers["amount"], answers["answer"], nodes["weight"], nodes["gain"]):
        _need(np.isfinite(numbers), "a number is not finite")
    _need(nodes["weight"] >= 0, "a weight is negative")
    if schema.labels is not None and flat.combination != "summed":
        _need(_are_labels(answers["output"], schema), "a label is unknown")
        _need(abs(answers["answer"] - 0.5) < 0.5 + 1e-9, "a probability is out of range")
        totals = np.bincount(runs(flat.answer_counts)[0], answers["answer"], len(nodes))
        _need(abs(totals - 1)[flat.answer_counts > 0] < 1e-6, "probabilities do not add up to 1")
        return
    _need(flat.answer_counts <= 1, "a node has two values")
    outputs = len(flat.base) if flat.combination == "summed" else 1
    _need((answers["output"] >= 0) & (answers["output"] < outputs), "an output is unknown")
    trees = np.searchsorted(flat.roots, np.flatnonzero(flat.answer_counts), side="right") - 1
    _need(answers["output"] == flat.outputs()[trees], "a tree has two outputs")


def _check_evidence(flat: FlatTrees, schema: Schema, sizes: Integers) -> None:
    evidence = flat.evidence
    _need(type(flat.naive_bayes) is bool, "their kind is unknown")
    if not len(evidence):
        return
    _need(flat.naive_bayes and flat.combination != "summed", "only naive Bayes has evidence")
    _need((evidence["node"] >= 0) & (evidence["node"] < len(flat.nodes)), "a leaf is unknown")
    is_prior = evidence["column"] < 0
    _need(is_prior[0] and (evidence["subset"][is_prior] < 0).all(), "a leaf lacks its classes")
    classes = (sizes[is_prior].astype(np.int64) - 1) // 2
    _need((classes > 0) & (classes <= len(schema.labels or ())), "a leaf has too many classes")
    each = classes[np.cumsum(is_prior) - 1]
    expected = np.where(
        evidence["subset"] < 0, 1 + 2 * each, flat.set_sizes(evidence["subset"]) * each
    )
    _need(sizes == expected, "a leaf's numbers do not match its classes")
    starts = evidence["first_number"][is_prior]
    leaves, ranks = runs(classes)
    _need(flat.numbers[starts] == classes, "a leaf's numbers do not match its classes")
    _need(_are_labels(flat.numbers[starts[leaves] + 1 + 2 * ranks], schema), "a label is unknown")
