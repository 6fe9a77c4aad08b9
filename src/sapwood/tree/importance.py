"""Each column's share of the impurity that the splits remove, on the rows held now."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from sapwood.tree.structure import NodeView, TreeView


def _loss(weights: Iterable[float], criterion: str) -> float:
    weights = [weight for weight in weights if weight > 0]
    total = math.fsum(weights)
    if criterion == "entropy":
        return sum(weight * (math.log2(total) - math.log2(weight)) for weight in weights)
    return sum(weight * (1 - weight / total) for weight in weights)


def _gain(tree: TreeView, node: NodeView, scale: float) -> float:
    if tree.criterion == "gain":
        return node.gain
    # The children alone are compared: in a stream tree they have not seen all the parent's rows.
    children = [tree.nodes[index] for index in node.children if tree.nodes[index].weight > 0]
    if tree.classes is None:
        mean = node.value / scale
        return sum(child.weight * float(child.value / scale - mean) ** 2 for child in children)
    joined: dict[object, float] = {}
    for child in children:
        for label, weight in child.value.items():
            joined[label] = joined.get(label, 0.0) + weight
    apart = sum(_loss(child.value.values(), tree.criterion) for child in children)
    return max(_loss(joined.values(), tree.criterion) - apart, 0.0)


def _normalised(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    return shares / shares.sum() if shares.sum() > 0 else shares


def feature_importances(trees: Sequence[TreeView]) -> NDArray[np.float64]:
    total = np.zeros(len(trees[0].columns))
    for tree in trees:
        gains = np.zeros_like(total)
        scale = 1.0 if tree.classes is not None else max(abs(n.value) for n in tree.nodes) or 1.0
        for node in tree.nodes:
            if node.test is not None:
                gains[node.test.column] += _gain(tree, node, scale)
        # Each tree of a forest counts alike, while boosting's gains are all parts of one loss.
        total += gains if tree.criterion == "gain" else _normalised(gains)
    return _normalised(total)
