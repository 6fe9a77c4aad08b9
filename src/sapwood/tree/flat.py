"""A model's trees as a few arrays: what predictors, views and exports are all made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.signedinteger[Any]]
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
# A part of a naive-Bayes leaf, as evidence.pxd describes it.
EVIDENCE = np.dtype([(name, "i4") for name in ("node", "column", "subset", "first_number")])


@dataclass(frozen=True, eq=False)
class FlatTrees:
    """Trees one after another, each level by level. Categories and labels are a schema's codes.

    A "single" tree gives the answers of the node where a row ends. "averaged" trees give the mean
    of those, weighted by `votes`; if they have a `base`, that is one more voter's probabilities
    for `labels`, with a vote of 1. "summed" trees add their answers, in order, to the raw scores in
    `base`, from which `link` makes the prediction; an answer's `output` is then a place in `base`.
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

    @property
    def has_answer(self) -> bool:
        """False for the trees of a model that holds no weight."""
        if self.combination == "summed":
            return len(self.base) > 0
        return len(self.answers) > 0 and bool(self.votes.any())

    def codes(self, subset: int) -> NDArray[np.int32]:
        """The categories of the set at this place."""
        return self.sets[subset + 1 : subset + 1 + self.sets[subset]]

    def set_sizes(self, subsets: Integers) -> Integers:
        """How many categories the sets at these places have; 0 for the place -1."""
        return np.where(subsets >= 0, np.append(self.sets, 0)[subsets], 0)

    def set_members(self, subsets: Integers) -> tuple[Integers, Integers]:
        """For each category of these sets: which set it is in, and where it is in `sets`."""
        real = np.flatnonzero(subsets >= 0)
        owners, ranks = runs(self.sets[subsets[real]])
        return real[owners], subsets[real[owners]] + 1 + ranks

    def tested_values(self) -> tuple[Integers, NDArray[np.float64], NDArray[np.bool_]]:
        """Each threshold or category of a split: its node, its value, and which kind it is."""
        plain = np.flatnonzero((self.nodes["column"] >= 0) & (self.nodes["subset"] < 0))
        owners, places = self.set_members(self.nodes["subset"])
        return (
            np.concatenate([plain, owners]),
            np.concatenate([self.nodes["high"][plain], self.sets[places]]),
            np.concatenate([self.nodes["low"][plain] != -np.inf, np.ones(len(owners), bool)]),
        )

    @cached_property
    def speakers(self) -> Integers:
        """For each node, itself or its nearest ancestor that has answers; or else its root."""
        parents = self.nodes["parent"]
        speakers = np.where(
            (self.answer_counts > 0) | (parents < 0), np.arange(len(parents)), parents
        )
        while (speakers[speakers] != speakers).any():
            speakers = speakers[speakers]
        return speakers

    def values(self) -> NDArray[np.float64]:
        """Where answers are single numbers, the one that each node gives; 0 without any."""
        if len(self.answers) == len(self.nodes):
            return self.answers["answer"].copy()
        places = np.where(self.answer_counts > 0, self.nodes["first_answer"], -1)
        return np.asarray(np.append(self.answers["answer"], 0.0)[places[self.speakers]])

    def outputs(self) -> Integers:
        """The raw score that each summed tree adds to; -1 for a tree without answers."""
        starts = self.nodes["first_answer"][self.roots]
        has_answers = np.diff(starts, append=len(self.answers)) > 0
        return np.where(has_answers, np.append(self.answers["output"], -1)[starts], -1)


def no_answer() -> ValueError:
    """The error of a model without rows. It is of the kind that a new model raises."""
    from sklearn.exceptions import NotFittedError  # a predictor loads without scikit-learn

    error: ValueError = NotFittedError(
        "the model has no answer: all its rows have expired, were deleted or weigh 0; "
        "give it rows to learn first"
    )
    return error


def runs(lengths: Integers) -> tuple[Integers, Integers]:
    """For runs of these lengths, laid end to end: each item's run, and its place in that run."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - starts_of(lengths)[owners]


def starts_of(lengths: Integers) -> Integers:
    return np.cumsum(lengths, dtype=np.int64) - lengths
