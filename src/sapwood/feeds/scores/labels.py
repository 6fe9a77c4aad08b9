"""Numbers for a classifier's labels. Unlike the model's own codes, they are never used again."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.interface import KeyedHandle
from sapwood.table.forms import Seconds


class Labels:
    """A label's number is its place in `values`, where one that has been erased leaves None."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = list(values)
        self.numbers = {label: at for at, label in enumerate(self.values) if label is not None}

    def add(self, label: Any) -> int:
        if label not in self.numbers:
            self.values.append(label)
            self.numbers[label] = len(self.values) - 1
        return self.numbers[label]

    def number_as_spelt(self, handle: KeyedHandle, label: Any) -> int:
        """The number of a feed's label, which the model may have in another form."""
        known = handle.schema and handle.schema.labels
        if known is not None and (code := known.find(label)) >= 0:
            label = known.value(code)
        return self.add(float(label) if type(label) is Seconds else label)

    def in_order(self, handle: KeyedHandle, scored: Collection[int]) -> NDArray[np.intp]:
        """The numbers of the model's classes and of these, in the order of their labels."""
        known = handle.schema and handle.schema.labels
        numbers = {*scored, *map(self.numbers.get, () if known is None else known.values())}
        ranked = [
            (isinstance(label, str), label, at)
            for at, label in enumerate(self.values)
            if at in numbers and label is not None
        ]
        return np.array([at for *_, at in sorted(ranked)], np.intp)

    def keep_only(self, numbers: Collection[int]) -> None:
        """A class that only deleted rows had must be in nothing that is written."""
        self.numbers = {label: at for label, at in self.numbers.items() if at in numbers}
        self.values = [label if at in numbers else None for at, label in enumerate(self.values)]
