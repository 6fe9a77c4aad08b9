"""A model's answers and a feed's labels, as numbers that keep their meaning as classes change."""

import math
import struct
from array import array
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.feeds.changes import Row
from sapwood.model.base import Classifier, Model
from sapwood.store.interface import KeyedHandle
from sapwood.table.cells import to_number
from sapwood.table.forms import Seconds

_VALUE = struct.Struct("<d")


class Answers:
    """A label's number is its place in `labels`, where one that has been erased leaves None.

    An answer is packed: a regressor's value, or a probability for each label's number so far.
    `none` stands for that of a model without rows.
    """

    def __init__(self, classifies: bool, labels: list[Any]) -> None:
        self.classifies, self.labels = classifies, list(labels)
        self._numbers = {label: at for at, label in enumerate(labels) if label is not None}
        self.none = b"" if classifies else _VALUE.pack(math.nan)
        self.dtype = np.dtype("<f4" if classifies else "<f8")

    def ask(self, model: Model[Any], x: Row) -> bytes:
        try:
            answer = (
                model.predict_proba_one(x)
                if isinstance(model, Classifier)
                else model.predict_one(x)
            )
        except (TypeError, ValueError):  # a bad row is refused only when it is to be learned
            return self.none
        if not isinstance(answer, dict):
            return self.none if answer is None else _VALUE.pack(answer)
        if not answer.keys() <= self._numbers.keys():
            for label in answer:
                self._number(label)
        return array("f", [answer.get(label, 0.0) for label in self.labels]).tobytes()

    def _number(self, label: Any) -> int:
        if label not in self._numbers:
            self.labels.append(label)
            self._numbers[label] = len(self.labels) - 1
        return self._numbers[label]

    def truth(self, handle: KeyedHandle, y: Any) -> float:
        """A regressor's target, or the number of the label as the model spells it."""
        if not self.classifies:
            return to_number(y)
        if y not in self._numbers and (known := handle.schema and handle.schema.labels):
            y = y if (code := known.find(y)) < 0 else known.value(code)
        return self._number(float(y) if type(y) is Seconds else y)

    def given_to(self, answer: bytes, truth: float) -> float:
        """A regressor's value, or the probability of this label."""
        if not self.classifies:
            return float(_VALUE.unpack(answer)[0])
        proba = array("f", answer)
        return proba[int(truth)] if truth < len(proba) else 0.0

    def in_order(self, handle: KeyedHandle, scored: Collection[int]) -> NDArray[np.intp]:
        """The numbers of the model's classes and of these, in the order of their labels."""
        known = handle.schema and handle.schema.labels
        own = [] if known is None else [label for label in known.values() if label is not None]
        numbers = {*scored, *(self._numbers[label] for label in own if label in self._numbers)}
        ranked = [
            (isinstance(label, str), label, at)
            for at, label in enumerate(self.labels)
            if at in numbers and label is not None
        ]
        return np.array([at for *_, at in sorted(ranked)], np.intp)

    def keep_only(self, numbers: Collection[int]) -> None:
        """A class that only deleted rows had must be in nothing that is written."""
        self._numbers = {label: at for label, at in self._numbers.items() if at in numbers}
        self.labels = [label if at in numbers else None for at, label in enumerate(self.labels)]
