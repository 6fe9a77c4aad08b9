"""Orthogonal vectors through an exact tree with weighted rows (Bressan and Sozio, Appendix H.1).

If an exact tree (`epsilon=0`) could be updated quickly, this would beat the quadratic time that
the problem is believed to need. That is why the other trees settle for `epsilon > 0`.

The tree holds the complement of each vector, once with each label. To ask about u, heavy rows are
added that force u's path to test exactly the columns where u is 1. The complements that are still
with u after those tests belong to the vectors orthogonal to it.

Two things differ from the printed reduction:

- It asks the tree of every height. A tree lower than u's count of ones has not yet split off all
  the heavy rows labelled 0, and says yes whatever the vectors. Only that one height is asked here.
- The zero vector has no heavy rows, and is answered directly.
"""

import numpy as np

from sapwood import DynamicTreeClassifier


def planted(vectors, height, criterion="gini"):
    tree = DynamicTreeClassifier(epsilon=0, max_depth=height, criterion=criterion, shrinkage=0)
    return tree.fit(np.repeat(1 - vectors, 2, axis=0), [0, 1] * len(vectors))


def ask(tree, u):
    """Whether any weight labelled 0 reaches the leaf of u, once the heavy rows are in."""
    ones = np.flatnonzero(u)
    nearly_u = u - np.eye(len(u), dtype=int)[ones]
    rows, labels = np.vstack([np.tile(u, (len(ones), 1)), nearly_u]), np.repeat([1, 0], len(ones))
    keys = tree.insert(rows, labels, np.full(len(rows), 100.0 * tree.n_rows_))
    answer = tree.predict_proba_one(u)[0] > 0
    tree.delete(keys)
    return answer


def with_orthogonal_partner(vectors, criterion="gini"):
    """For each row of a 0/1 matrix, whether some row is orthogonal to it."""
    heights = vectors.sum(axis=1).tolist()
    trees = {height: planted(vectors, height, criterion) for height in set(heights) - {0}}
    return [not height or ask(trees[height], u) for u, height in zip(vectors, heights, strict=True)]


if __name__ == "__main__":
    vectors = (np.random.default_rng(0).random((40, 14)) < 0.55).astype(int)
    print("by the tree:   ", np.flatnonzero(with_orthogonal_partner(vectors)))
    print("by brute force:", np.flatnonzero((vectors @ vectors.T == 0).any(axis=1)))
