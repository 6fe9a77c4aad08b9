"""Summed trees as the text that `lightgbm.Booster(model_str=...)` reads."""

import json
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import count, zip_longest
from typing import Any

from sapwood.tree.exports import Step, check_exportable, with_thresholds
from sapwood.tree.structure import NodeView, SplitView, TreeView
from sapwood.tree.views import TreeViews

# The bits of a split's `decision_type`.
_CATEGORICAL, _MISSING_GOES_LEFT, _NAN_IS_MISSING = 1, 2, 8
_MOST_LEAVES = 131_072  # LightGBM's own limit
_MOST_COUNTED = 2**30  # its counts have 32 bits
_ZERO = 1.0000001e-35  # it reads any number up to this size as 0
# Sets of categories that are written as thresholds may make a model this many times as large, or
# else give it this many nodes. The time of `pred_contrib` grows as much.
_MOST_GROWTH, _FEW_NODES = 15, 100_000
_FEW_CATEGORIES = 100  # more, of which no split tests any, are taken for ids
# A column's true least and greatest values would tell of single rows.
_ANY_NUMBER = f"[{-sys.float_info.max}:{sys.float_info.max}]"
_OF_EVERY_TREE = (
    "split_feature split_gain threshold decision_type left_child right_child leaf_value "
    "leaf_weight leaf_count internal_value internal_weight internal_count"
)
_NOTHING = TreeView([NodeView(0.0, 0.0)], [], None, "gain")


def to_lightgbm(trees: TreeViews) -> str:
    check_exportable(trees, "LightGBM")
    if not trees.is_summed:
        raise ValueError("only a boosting model can be exported to LightGBM")
    if trees.classes is not None and len(trees.classes) < 2:
        raise ValueError("LightGBM cannot express a classifier that has one class")
    for test in _tests(trees):
        if 0 < abs(test.threshold or 0) <= _ZERO:
            raise ValueError(
                "LightGBM reads numbers as small as those in column "
                f"{trees.columns[test.column]!r} as 0; scale that column up, or use to_onnx()"
            )
    places, base = trees.raw_scores()
    # LightGBM takes one tree for each score in turn, and keeps the base in the first of them.
    by_score: list[list[TreeView]] = [[] for _ in base]
    written = _with_one_kind_of_test(list(trees))
    for tree in written:
        if tree.output is not None:
            by_score[places[tree.output]].append(tree)
    rounds = list(zip_longest(*by_score, fillvalue=_NOTHING)) or [(_NOTHING,) * len(base)]
    texts = [
        f"Tree={number * len(base) + place}\n{_tree_text(tree, 0 if number else base[place])}\n\n"
        for number, round_ in enumerate(rounds)
        for place, tree in enumerate(round_)
    ]
    objective = {"identity": "regression", "exp": "poisson"}.get(
        trees.flat.link, "binary sigmoid:1"
    )
    header = {
        "version": "v4",
        "num_class": len(base),
        "num_tree_per_iteration": len(base),
        "label_index": 0,
        "max_feature_idx": len(trees.columns) - 1,
        "objective": f"multiclass num_class:{len(base)}" if len(base) > 1 else objective,
        "feature_names": _feature_names(trees.columns),
        "feature_infos": _feature_infos(trees, written),
        "tree_sizes": [len(text) for text in texts],
    }
    footer = f"end of trees\n\npandas_categorical:{json.dumps(_pandas_categories(trees))}\n"
    return f"tree\n{_lines(header)}\n{''.join(texts)}{footer}"


def _tests(trees: Iterable[TreeView]) -> list[SplitView]:
    return [node.test for tree in trees for node in tree.nodes if node.test is not None]


def _with_one_kind_of_test(trees: list[TreeView]) -> list[TreeView]:
    """Compilers such as lleaves need a column to have either sets or thresholds.

    Only a threshold can tell an unseen category from a missing one, so in a column that is also
    tested for "is missing", the sets become thresholds. LightGBM itself reads both kinds, so trees
    that would grow too much stay as they are.
    """
    tests = _tests(trees)
    with_sets = {test.column for test in tests if test.codes}
    kept = with_sets - {test.column for test in tests if not test.codes}
    if kept == with_sets:
        return trees
    rewritten, room = [], max(_MOST_GROWTH * sum(len(tree.nodes) for tree in trees), _FEW_NODES)
    for tree in trees:
        steps = with_thresholds(tree, min(room, _MOST_LEAVES), kept)
        if steps is None:
            return trees
        room -= len(steps)
        rewritten.append(_as_tree(tree, steps))
    return rewritten


def _as_tree(tree: TreeView, steps: list[Step]) -> TreeView:
    nodes, parts = [], Counter(step.origin for step in steps)
    for step in steps:
        node, children = tree.nodes[step.origin], (step.left, step.right)
        test, weight = node.test, step.share * tree.nodes[0].weight
        if test is not None and not math.isnan(step.threshold):
            test = SplitView(step.column, step.default - step.left, step.threshold)
        value, gain = tree.answer(step.origin)[0], node.gain / parts[step.origin]
        nodes.append(NodeView(weight, value, test, children if test else (), value, gain))
    return replace(tree, nodes=nodes)


def _feature_infos(trees: TreeViews, written: list[TreeView]) -> list[str]:
    """A range for a column that is compared with thresholds, or else its categories' codes."""
    tests = _tests(written)
    compared = {t.column for t in tests if not t.codes} - {t.column for t in tests if t.codes}
    return [
        _ANY_NUMBER
        if known is None or column in compared
        else ":".join(map(str, [-1, *sorted(known.codes())]))
        for column, known in enumerate(trees.schema.vocabularies)
    ]


def _pandas_categories(trees: TreeViews) -> list[list[Any]]:
    """For each column of categories, a list by which LightGBM turns a frame's values into codes.

    It takes any other value for missing. That is right for an untested category, which then need
    not be named, unless the column is tested for "is missing". A column whose list would give out
    ids, or values that JSON lacks, gets none, so LightGBM refuses a frame until it is encoded.
    """
    needed: dict[int, set[int]] = defaultdict(set)
    tests = _tests(trees)
    for test in tests:
        needed[test.column].update(test.codes)
    tested_for_missing = {test.column for test in tests if not test.codes}
    lists = []
    for column, known in enumerate(trees.schema.vocabularies):
        if known is None:
            continue
        codes = known.codes() if column in tested_for_missing else needed[column]
        values = {code: known.value(code) for code in codes}
        are_ids = len(values) > _FEW_CATEGORIES and not needed[column]
        if not are_ids and all(isinstance(value, str | int | float) for value in values.values()):
            taken = set(values.values())
            spare = (name for number in count() if (name := f"_{number}") not in taken)
            places = range(max(values, default=-1) + 1)
            lists.append([values[code] if code in values else next(spare) for code in places])
    return lists


def _lines(fields: dict[str, Any]) -> str:
    return "".join(
        f"{name}={' '.join(map(str, value)) if isinstance(value, list) else value}\n"
        for name, value in fields.items()
    )


def _feature_names(columns: list[str | int]) -> list[str]:
    """Spaces part the names, and LightGBM also writes them into JSON without escaping them."""
    names = [
        f"Column_{name}" if isinstance(name, int) else re.sub(r"[^\w.-]", "_", name) or "_"
        for name in columns
    ]
    is_distinct = len(set(names)) == len(names)
    return names if is_distinct else [f"{name}_{at}" for at, name in enumerate(names)]


def _tree_text(tree: TreeView, base: float) -> str:
    """LightGBM numbers splits and leaves apart, and names leaf n as the child ~n."""
    splits, leaves = count(), count()
    numbers = [~next(leaves) if node.test is None else next(splits) for node in tree.nodes]
    if next(leaves) > _MOST_LEAVES:
        raise ValueError(f"a tree would need over {_MOST_LEAVES:,} leaves in LightGBM")
    fields: dict[str, list[Any]] = defaultdict(list, {name: [] for name in _OF_EVERY_TREE.split()})
    for index, (node, rows) in enumerate(zip(tree.nodes, _counts(tree), strict=True)):
        kind = "leaf" if node.test is None else "internal"
        fields[f"{kind}_value"].append(base + tree.answer(index)[0])
        fields[f"{kind}_weight"].append(node.weight)
        fields[f"{kind}_count"].append(rows)
        if node.test is not None:
            fields["split_gain"].append(node.gain)
            fields["left_child"].append(numbers[node.children[0]])
            fields["right_child"].append(numbers[node.children[1]])
            _add_split(fields, node.test)
    sets = len(fields["cat_boundaries"]) - 1 if "cat_boundaries" in fields else 0
    counts = {"num_leaves": len(fields["leaf_value"]), "num_cat": sets}
    return _lines({**counts, **fields, "is_linear": 0, "shrinkage": 1})


def _counts(tree: TreeView) -> list[int]:
    """Whole numbers in the proportions of the weights, since `pred_contrib` divides by them."""
    weights = [node.weight for node in tree.nodes if node.test is None]
    total = math.fsum(weights)
    are_rows = total <= _MOST_COUNTED and all(each > 0 and each % 1 == 0 for each in weights)
    counts = [0] * len(tree.nodes)
    for index, node in reversed(list(enumerate(tree.nodes))):
        own = node.weight if are_rows or not total else node.weight / total * _MOST_COUNTED
        counts[index] = sum(counts[child] for child in node.children) or max(round(own), 1)
    return counts


def _add_split(fields: dict[str, list[Any]], test: SplitView) -> None:
    fields["split_feature"].append(test.column)
    if not test.codes:
        threshold = math.inf if test.threshold is None else test.threshold
        # lleaves rejects a threshold of 0, which LightGBM itself never writes.
        fields["threshold"].append(min(threshold, sys.float_info.max) or sys.float_info.min)
        fields["decision_type"].append(_NAN_IS_MISSING + _MISSING_GOES_LEFT * (test.missing == 0))
        return
    assert test.missing == 1, "boosting sends missing categories right, as LightGBM does"
    # The threshold is the number of one of the tree's sets, which are bit fields of 32-bit words.
    words = [0] * (max(test.codes) // 32 + 1)
    for code in test.codes:
        words[code // 32] |= 1 << code % 32
    boundaries = fields.setdefault("cat_boundaries", [0])
    fields["threshold"].append(len(boundaries) - 1)
    fields["decision_type"].append(_CATEGORICAL + _NAN_IS_MISSING)
    fields["cat_threshold"] += words
    boundaries.append(len(fields["cat_threshold"]))
