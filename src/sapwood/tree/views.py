"""Flat trees in the user's terms."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, cmp_to_key
from typing import Any

from sapwood.table.schema import Schema
from sapwood.tree.flat import MULTIWAY, FlatTrees
from sapwood.tree.structure import NodeView, SplitView, TreeView

_NO_CHANCE = -1e6  # the raw score of a class that summed trees do not speak of


class TreeViews(Sequence[TreeView]):
    """Each tree is described when it is first asked for, so the schema must not change until then.

    With `along`, an encoded row, the nodes beside that row's path appear as leaves.
    """

    def __init__(self, flat: FlatTrees, schema: Schema, along: Sequence[float] | None = None):
        self.flat, self.schema, self.along = flat, schema, along
        self.columns, self.forms, labels = list(schema.names), schema.forms, schema.labels
        codes = [] if labels is None else labels.codes()
        self.places = {code: place for place, code in enumerate(codes)}
        self.classes = None if labels is None else [labels.value(code) for code in codes]
        self.is_summed = flat.combination == "summed"
        self._outputs = flat.outputs().tolist() if self.is_summed else [-1] * len(flat.roots)
        # Averaged trees give this share of their answer to the base, here in the classes' order.
        self.doubt, self.prior = 0.0, list[float]()
        if len(flat.base) and not self.is_summed:
            base = dict(zip(flat.labels.tolist(), flat.base.tolist(), strict=True))
            self.doubt = 1 / (float(flat.votes.sum()) + 1)
            self.prior = [base.get(code, 0.0) for code in codes]
        self._made: dict[int, TreeView] = {}

    def __len__(self) -> int:
        return len(self.flat.roots)

    def __getitem__(self, index: Any) -> Any:
        if index not in self._made:
            flat, nodes = self.flat, self._nodes(self.flat.roots.item(index))
            classes, output = None if self.is_summed else self.classes, self._outputs[index]
            self._made[index] = TreeView(
                nodes,
                self.columns,
                classes,
                flat.criterion,
                flat.votes.item(index),
                flat.naive_bayes,
                self.forms,
                None if output < 0 else output,
                self.doubt,
                self.prior,
            )
        return self._made[index]

    @cached_property
    def scored_classes(self) -> list[Any]:
        """For summed trees that classify, the class of each output."""
        labels = [self.schema.labels.value(c) for c in self.flat.labels if self.schema.labels]
        return labels[1:] if self.flat.link == "logistic" else labels

    def raw_scores(self, by_class: bool = False) -> tuple[list[int], list[float]]:
        """Summed trees' scores as users see them: the one that each output is, and their bases.

        A regressor has one, and so have two classes unless `by_class`. Otherwise there is one for
        each class, in order, and their softmax is the probabilities.
        """
        flat, places = self.flat, [self.places[code] for code in self.flat.labels.tolist()]
        is_logistic = flat.link == "logistic"
        is_plain = is_logistic and places == [*range(len(self.places))] and not by_class
        if self.classes is None or is_plain:
            return [0], flat.base.tolist()
        base = [_NO_CHANCE if places else 0.0] * len(self.classes)
        for place, score in zip(places, [0.0] * is_logistic + flat.base.tolist(), strict=True):
            base[place] = score
        return places[is_logistic:], base

    def to_dict(self) -> dict[str, Any]:
        trees = [tree.to_dict() for tree in self]
        if not self.is_summed:
            return {"trees": trees}
        places, base = self.raw_scores()
        pairs = zip(self, trees, strict=True)
        trees = [{**d, "output": places[t.output]} for t, d in pairs if t.output is not None]
        link = "softmax" if len(base) > 1 else self.flat.link
        return {"trees": trees, "base": base, "link": link}

    def _nodes(self, root: int) -> list[NodeView]:
        found: list[tuple[Any, ...]] = []
        pending: list[tuple[int, bool, list[int]]] = [(root, True, [])]
        while pending:
            index, is_open, siblings = pending.pop()
            siblings.append(len(found))
            record = self.flat.nodes.item(index)
            low, high, weight, gain, column, missing, subset, _, child, first = record
            test, children = None, list[int]()
            if column >= 0 and is_open:
                test, order = self._test(low, high, column, missing, subset)
                taken = None if self.along is None else test.branch(self.along[column])
                for branch in reversed(range(len(order))):
                    on_path = self.along is None or branch == taken
                    pending.append((child + order[branch], on_path, children))
            found.append((weight, test, children, gain, *self._answers(index, first)))
        return [
            NodeView(weight, value, test, tuple(children), answer, gain)
            for weight, test, children, gain, value, answer in found
        ]

    def _answers(self, index: int, first: int) -> tuple[Any, Any]:
        """A node's `value` and `answer`."""
        answers = self.flat.answers[first : first + self.flat.answer_counts[index]].tolist()
        if self.classes is None or self.is_summed:
            return answers[0][:2] if answers else (0.0, None)
        ranked = sorted((self.places[code], amount, share) for amount, share, code in answers)
        amounts = {self.classes[place]: amount for place, amount, _ in ranked if amount}
        return amounts, {self.classes[place]: share for place, _, share in ranked} or None

    def _test(
        self, low: float, high: float, column: int, missing: int, subset: int
    ) -> tuple[SplitView, Sequence[int]]:
        """The test, and which of the flat node's children each of its branches is."""
        side = missing if missing >= 0 else None
        if subset < 0 and low == -math.inf:
            return SplitView(column, side, None if high == math.inf else high), (0, 1)
        vocabulary = self.schema.vocabularies[column]
        assert vocabulary is not None
        held = [int(low)] if subset < 0 else self.flat.codes(subset).tolist()
        codes = tuple(sorted(held, key=cmp_to_key(vocabulary.compare)))
        values, multiway = tuple(map(vocabulary.value, codes)), missing == MULTIWAY
        test = SplitView(column, side, None, values, codes, multiway, subset >= 0 and not multiway)
        return test, [bisect_left(held, code) for code in codes] if multiway else (0, 1)
