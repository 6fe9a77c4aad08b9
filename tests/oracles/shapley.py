"""Path-dependent Shapley values of a tree, by trying every set of columns."""

from itertools import combinations
from math import comb

import numpy as np


def expectation(tree, row, known, index=0):
    """The mean answer when only the `known` columns are read and other tests follow the weights."""
    node, here = tree.nodes[index], np.array(tree.answer(index))
    if node.test is None:
        return here
    if node.test.column in known:
        branch = node.test.branch(row[node.test.column])
        return here if branch is None else expectation(tree, row, known, node.children[branch])
    answers = [expectation(tree, row, known, child) for child in node.children]
    weights = [tree.nodes[child].weight for child in node.children]
    if node.test.missing is None:
        answers.append(here)
        weights.append(max(node.weight - sum(weights), 0))
    return np.average(answers, axis=0, weights=weights if any(weights) else None)


def shapley_values(tree, row):
    width = len(row)
    worth = {
        frozenset(known): expectation(tree, row, known)
        for size in range(width + 1)
        for known in combinations(range(width), size)
    }
    return np.array(
        [
            sum(
                (worth[known | {column}] - worth[known]) / (width * comb(width - 1, len(known)))
                for known in worth
                if column not in known
            )
            for column in range(width)
        ]
    )
