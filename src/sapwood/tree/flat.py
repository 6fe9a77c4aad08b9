"""A model's trees as a few arrays: what predictors, views and exports are all made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Combination = Literal["single", "averaged", "summed"]
Link = Literal["identity", "exp", "logistic", "softmax"]
LINKS: tuple[Link, ...] = ("identity", "exp", "logistic", "softmax")
STOPS, MULTIWAY = -1, -2  # as in split.pxd

# `low`, `high`, `column` and `missing` are those of a `Split`, and `subset` is the place of its set
# in `sets`, or -1. A leaf has the column -1. A node's children lie side by side.
NODE = np.dtype(
    [(name, "f8") for name in ("low", "high", "weight", "gain")]
    + [(name, "i4") for name in ("column", "missing", "subset")]
    + [(name, "i4") for name in ("parent", "first_child", "first_answer")]
)
# For one class or output: the weight or mean of the node's rows, and what the node predicts.
ANSWER = np.dtype([("amount", "f8"), ("answer", "f8"), ("output", "i4")])
# A part of a naive-Bayes leaf, as bayes.pxd describes it.
EVIDENCE = np.dtype([(name, "i4") for name in ("node", "column", "subset", "first_number")])


@dataclass(frozen=True, eq=False)
class FlatTrees:
    """Trees one after another, each level by level. Categories and labels are a schema's codes.

    A "single" tree gives the answers of the node where a row ends. "averaged" trees give the mean
    of those, weighted by `votes`. "summed" trees add them, in order, to the raw scores in `base`,
    from which `link` makes the prediction; an answer's `output` is then a place in `base`.
    """

    combination: Combination
    criterion: str  # "gini", "entropy" or "squared_error"; "gain" where the nodes have their gains
    nodes: NDArray[Any]
    answers: NDArray[Any]  # a node's run from its `first_answer` to that of the next node
    roots: NDArray[np.int32]
    votes: NDArray[np.float64]
    sets: NDArray[np.int32]  # sets of categories: each is a count, and then its codes in order
    link: Link
    base: NDArray[np.float64]
    labels: NDArray[np.int32]  # the codes of the classes that the link speaks of; see link.pxd
    naive_bayes: bool  # whether leaves may predict from `evidence` instead of their answers
    evidence: NDArray[Any]
    numbers: NDArray[np.float64]

    @cached_property
    def answer_counts(self) -> NDArray[np.int32]:
        return np.diff(self.nodes["first_answer"], append=np.int32(len(self.answers)))

    def codes(self, subset: int) -> NDArray[np.int32]:
        """The categories of the set at this place."""
        return self.sets[subset + 1 : subset + 1 + self.sets[subset]]
