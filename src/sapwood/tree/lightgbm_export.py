"""Summed trees as the text that `lightgbm.Booster(model_str=...)` reads."""

import re
import sys
from collections import defaultdict
from itertools import count, zip_longest
from typing import Any

from sapwood.tree.exports import check_exportable
from sapwood.tree.structure import NodeView, SplitView, TreeView
from sapwood.tree.views import TreeViews

# The bits of a split's `decision_type`.
_CATEGORICAL, _MISSING_GOES_LEFT, _NAN_IS_MISSING = 1, 2, 8
_MOST_LEAVES = 131_072  # LightGBM's own limit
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
    places, base = trees.raw_scores()
    # LightGBM takes one tree for each score in turn, and keeps the base in the first of them.
    by_score: list[list[TreeView]] = [[] for _ in base]
    for tree in trees:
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
        "feature_infos": ["none"] * len(trees.columns),
        "tree_sizes": [len(text) for text in texts],
    }
    return f"tree\n{_lines(header)}\n{''.join(texts)}end of trees\n\npandas_categorical:null\n"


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
    for index, node in enumerate(tree.nodes):
        kind = "leaf" if node.test is None else "internal"
        fields[f"{kind}_value"].append(base + tree.answer(index)[0])
        fields[f"{kind}_weight"].append(node.weight)
        fields[f"{kind}_count"].append(min(max(round(node.weight), 1), 2**31 - 1))
        if node.test is not None:
            fields["split_gain"].append(node.gain)
            fields["left_child"].append(numbers[node.children[0]])
            fields["right_child"].append(numbers[node.children[1]])
            _add_split(fields, node.test)
    sets = len(fields["cat_boundaries"]) - 1 if "cat_boundaries" in fields else 0
    counts = {"num_leaves": len(fields["leaf_value"]), "num_cat": sets}
    return _lines({**counts, **fields, "is_linear": 0, "shrinkage": 1})


def _add_split(fields: dict[str, list[Any]], test: SplitView) -> None:
    fields["split_feature"].append(test.column)
    if not test.codes:
        fields["threshold"].append(sys.float_info.max if test.threshold is None else test.threshold)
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
