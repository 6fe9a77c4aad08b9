"""Range mode through an exact regression tree (Bressan and Sozio, Appendix H.2).

The problem: change entries of an array, and report the commonest value between two positions. No
structure is believed to do both in polylogarithmic time, so no exact tree (`epsilon=0`) can either.

The tree holds a row (position, value) for each entry. A query adds a huge target just before its
range and a less huge one just after it. Variance gain cuts next to each, which leaves the range as
one leaf.

Two things differ from the printed reduction:

- It fixes one height from 2, 3 and 4. But a huge target stays with whichever side of it has fewer
  rows, so the range's depth depends on the query, and a deeper tree cuts the range up. Here the
  array is padded on the right. Both targets then stay on the left, and the depth is always 3.
- Its leaves hold a mode, while a regressor's hold a mean. So the value v is stored as (n + 1)^v,
  and the digits of a leaf's sum are the values' counts. That allows only a few different values.
"""

import numpy as np

from sapwood import DynamicTreeRegressor


class RangeMode:
    """An array of integers from 0 to `values` - 1."""

    def __init__(self, array, values):
        self.base, self.values = len(array) + 1, values
        if self.base**values > 2**50 or self.base > 10_000:
            raise ValueError("the counts of so many entries and values do not fit in a float")
        self.huge = 100.0 * self.base ** (values + 2)
        targets = [self.base ** int(value) for value in array] + [0] * (len(array) + 3)
        self.tree = DynamicTreeRegressor(epsilon=0, max_depth=3)
        self.tree.fit(np.arange(len(targets))[:, None], targets)

    def __setitem__(self, position, value):
        self.tree.upsert([[position]], [self.base ** int(value)], keys=[position])

    def mode(self, first, last):
        """The commonest value from `first` to `last`, both included; the lowest among equals."""
        keys = self.tree.insert([[first - 0.5], [last + 0.5]], [self.huge**2, self.huge])
        total = round(self.tree.predict_one([first]) * (last - first + 1))
        self.tree.delete(keys)
        counts = [total // self.base**value % self.base for value in range(self.values)]
        return counts.index(max(counts))


if __name__ == "__main__":
    array = RangeMode([3, 1, 4, 1, 0, 2, 2, 3, 2, 1], values=5)
    print("the mode of 3 1 4 1 0 is", array.mode(0, 4))
    array[1] = 4
    print("the mode of 3 4 4 1 0 is", array.mode(0, 4))
