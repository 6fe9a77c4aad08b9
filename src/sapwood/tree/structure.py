"""A snapshot of a tree in the user's terms. Trees can be very deep, so nothing here recurses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sapwood.table.forms import Form


@dataclass(frozen=True, slots=True)
class SplitView:
    """What an inner node asks of one column.

    With `threshold`, `x <= threshold` takes child 0. With `categories`, those take child 0 and all
    others child 1, unless the test is `multiway`, where each has its own child. With neither, the
    test is "is missing".
    """

    column: int
    missing: int | None  # the child that takes missing values; None where they stop here
    threshold: float | None = None
    categories: tuple[Any, ...] = ()
    codes: tuple[int, ...] = ()  # the categories, as an encoded row has them
    multiway: bool = False
    subset: bool = False  # whether the categories were chosen as a set, which may have only one

    def branch(self, value: float) -> int | None:
        """The child for an encoded value, or None where the row stops."""
        if math.isnan(value):
            return self.missing
        if self.threshold is not None:
            return int(value > self.threshold)
        if self.multiway:
            return self.codes.index(int(value)) if value in self.codes else None
        return int(value not in self.codes) if self.codes else int(self.missing == 0)


@dataclass(frozen=True, slots=True)
class NodeView:
    weight: float
    value: Any  # {label: weight} in the classes' order without zero entries, or the mean
    test: SplitView | None = None
    children: tuple[int, ...] = ()
    answer: Any = None  # {label: probability} or a number; None where `value` implies it
    gain: float = 0.0  # of its split, where the tree's criterion is "gain"


@dataclass(frozen=True)
class TreeView:
    nodes: list[NodeView]  # in preorder
    columns: list[str | int]
    classes: list[Any] | None  # sorted; None for regression
    criterion: str  # "gini", "entropy", "squared_error", or "gain" if the nodes have theirs
    weight: float = 1.0  # a forest predicts the mean of its trees' answers, weighted by this
    naive_bayes: bool = False  # whether leaves may predict something else than `answer` says
    forms: Sequence[Form | None] = ()  # by column, how its numbers are shown
    output: int | None = None  # the raw score that it adds to, in a summed ensemble
    # A forest's answers are this share of the way from its nodes' own to these probabilities.
    doubt: float = 0.0
    prior: Sequence[float] = ()

    def form(self, column: int) -> Form | None:
        return self.forms[column] if self.forms else None

    @cached_property
    def parents(self) -> list[int]:
        """Each node's parent; -1 for the root."""
        parents = [-1] * len(self.nodes)
        for index, node in enumerate(self.nodes):
            for child in node.children:
                parents[child] = index
        return parents

    @cached_property
    def depths(self) -> list[int]:
        depths = [0] * len(self.nodes)
        for index, parent in enumerate(self.parents[1:], start=1):
            depths[index] = depths[parent] + 1
        return depths

    @cached_property
    def speakers(self) -> list[NodeView]:
        """For each node, the one that answers for it: itself, or its nearest ancestor with rows."""
        speakers: list[NodeView] = []
        for node, parent in zip(self.nodes, self.parents, strict=True):
            speaks = node.weight > 0 or node.answer is not None or parent < 0
            speakers.append(node if speaks else speakers[parent])
        return speakers

    def answer(self, index: int) -> list[float]:
        """The prediction for a row that ends at this node: each class's probability, or [mean]."""
        own = self.own_answer(index)
        if not self.doubt:
            return own
        return [p + self.doubt * (prior - p) for p, prior in zip(own, self.prior, strict=True)]

    def own_answer(self, index: int) -> list[float]:
        node = self.speakers[index]
        if self.classes is None:
            return [node.value if node.answer is None else node.answer]
        if node.answer is not None:
            return [node.answer.get(label, 0.0) for label in self.classes]
        if node.weight <= 0:
            return [1 / len(self.classes) for _ in self.classes]
        return [node.value.get(label, 0.0) / node.weight for label in self.classes]

    def path(self, row: Sequence[float]) -> list[int]:
        """The nodes that an encoded row visits."""
        path = [0]
        while (test := self.nodes[path[-1]].test) is not None:
            branch = test.branch(row[test.column])
            if branch is None:
                break
            path.append(self.nodes[path[-1]].children[branch])
        return path

    def to_dict(self) -> dict[str, Any]:
        return {"nodes": [self._describe(index) for index in range(len(self.nodes))]}

    def _describe(self, index: int) -> dict[str, Any]:
        node = self.nodes[index]
        value = self.speakers[index].value if self.classes is None else dict(node.value)
        entry = {"weight": node.weight, "value": value}
        if (test := node.test) is not None:
            entry.update(
                feature=self.columns[test.column], children=[*node.children], missing=test.missing
            )
            if self.criterion == "gain":
                entry["gain"] = node.gain
            if test.threshold is not None:
                entry["threshold"] = test.threshold
            elif test.multiway or test.subset:
                entry["subset" if test.subset else "categories"] = list(test.categories)
            elif test.categories:
                entry["category"] = test.categories[0]
        return entry


def shares(trees: Sequence[TreeView]) -> list[float]:
    """Each tree's part in the model's prediction."""
    total = math.fsum(tree.weight for tree in trees)
    return [tree.weight / total if total else 1 / len(trees) for tree in trees]
