"""What the exports share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sapwood.tree.structure import Tree, shares


def answer_tables(trees: Sequence[Tree], target: str) -> list[NDArray[np.float64]]:
    """For each tree, what a row that ends at each node adds to the model's prediction."""
    if any(tree.naive_bayes for tree in trees):
        raise ValueError(
            f"{target} cannot express naive-Bayes leaves, whose answer depends on the whole row; "
            'use leaf_prediction="majority"'
        )
    if trees[0].classes == []:
        raise ValueError(f"{target} cannot express a classifier that has no classes")
    if not trees[0].columns:
        raise ValueError(f"{target} cannot express a model that has no columns")
    return [
        share * np.array([tree.answer(index) for index in range(len(tree.nodes))])
        for tree, share in zip(trees, shares(trees), strict=True)
    ]
