"""Checks that each node of an exact forest has the best of the splits that it draws.

The draws are made again from the rows, in plain Python and NumPy. No kernel is used.
"""

import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.dynamic.audit import Audit, TreeAudit, audit, columns_wanted, mix, shuffled_columns
from sapwood.dynamic.regret import Mask, Sample
from sapwood.dynamic.tree_learner import TreeLearner
from sapwood.table.cells import Kind, kind_of, plain, to_number
from sapwood.table.pieces import Floats
from sapwood.unlearning.settings import ExactSettings

Rows = NDArray[np.intp]


def audit_exact(learner: TreeLearner) -> Audit:
    found = audit(learner, ExactTreeAudit)
    return replace(found, exact=found.ok and is_exact(learner))


def is_exact(learner: TreeLearner) -> bool:
    """Always, except that "balanced" class weights are those of the last refresh."""
    return not (learner.settings.class_weight == "balanced" and learner.rows.changed)


class ExactTreeAudit(TreeAudit):
    settings: ExactSettings

    def _judge(self, at: int, rows: Rows, left: Mask | None, path: int) -> dict[str, Any]:
        self.draws = dict(self._draw_columns(rows, path)) if self._may_split(at, rows) else {}
        found = super()._judge(at, rows, left, path)
        if left is not None:
            found["ok"] &= self._is_drawn(at, rows, left)
        return found

    def _draw_columns(self, rows: Rows, path: int) -> Iterator[tuple[int, Floats]]:
        """The first columns that vary. Numbers become bins, and categories not drawn become -1."""
        width = self.values.shape[1]
        wanted = columns_wanted(self.settings, width)
        for column in shuffled_columns(width, path):
            values, salt = self.values[rows, column], mix(mix(path - 1) + column)
            if len(np.unique(values)) < 2:
                continue
            if (vocabulary := self.schema.vocabularies[column]) is None:
                values = _bins(values, self.settings.n_thresholds, salt)
                if len(np.unique(values)) < 2:
                    continue
            elif self.settings.categorical_splits == "one":
                codes = np.unique(values[~np.isnan(values)]).tolist()
                codes.sort(key=lambda code: _lot(vocabulary.value(int(code)), salt))
                values = np.where(np.isin(values, codes[self.settings.n_thresholds :]), -1, values)
            yield column, values
            if not (wanted := wanted - 1):
                return

    def _best_gain(self, sample: Sample, rows: Rows, path: int, stale: int) -> float:
        if sample.targets.min() == sample.targets.max():
            return 0.0
        return max((self._gain_in(sample, *draw) for draw in self.draws.items()), default=0.0)

    def _gain_in(self, sample: Sample, column: int, values: Floats) -> float:
        if self.schema.vocabularies[column] is None:
            return sample.best_gain(values, categorical=False)
        if self.settings.categorical_splits == "subset":
            return max(sample.best_gain(values, categorical=True), sample.best_set_gain(values))
        if not (values == -1).any():
            return sample.best_gain(values, categorical=True)
        # Each drawn category against the rest is a column of two numbers.
        return max(
            sample.best_gain(np.where(np.isnan(values), np.nan, values == code), categorical=False)
            for code in np.unique(values[values >= 0])
        )

    def _is_drawn(self, at: int, rows: Rows, left: Mask) -> bool:
        """Whether the node's own split is one of those that it may try."""
        test = self.tree.nodes[at].test
        if test is None or test.column not in self.draws or left.all() or not left.any():
            return False
        values = self.draws[test.column]
        if test.threshold is None:
            return bool(np.isin(test.codes, values).all())
        return not np.intersect1d(values[left], values[~left]).size


def _bins(values: Floats, thresholds: int, salt: int) -> Floats:
    """How many of the cuts tried lie below each value; `grid.pxi` says where the cuts are."""
    stretched = values * (1 - (salt >> 32) / 2**33)
    low, high = float(np.nanmin(stretched)), float(np.nanmax(stretched))
    exponent = min(max(math.frexp(max(-low, high))[1], -1022), 1022)
    while exponent > -1022:
        first, last = _cell(low, exponent), _cell(high, exponent)
        if last - first >= max(thresholds, 2) or max(-first, last) >= 2**52 or low == high:
            break
        exponent -= 1
    inside = range(_cell(low, exponent), _cell(high, exponent))
    cuts = sorted(sorted(inside, key=lambda cut: cut % 2)[:thresholds])
    bins = np.searchsorted([math.ldexp(cut, exponent) for cut in cuts], stretched)
    return np.where(np.isnan(values), np.nan, bins)


def _cell(value: float, exponent: int) -> int:
    cell = math.trunc(math.ldexp(value, -exponent))
    return cell + (value > math.ldexp(cell, exponent))


def _lot(category: Any, salt: int) -> int:
    """A hash of the text or the number by which the category is matched."""
    value = plain(category)
    if isinstance(value, int) or kind_of(value) != Kind.CATEGORY:
        number = to_number(value) + 0.0
        rest = value - int(number) if isinstance(value, int) and abs(number) < 1e34 else 0
        return mix(mix(int.from_bytes(struct.pack(">d", number)) ^ salt) + rest)
    text = (value if isinstance(value, str) else str(value)).encode()
    state = mix(salt + len(text)) ^ len(text)
    for end in [*range(8, len(text) + 1, 8), len(text)]:
        state = mix(state ^ int.from_bytes(text[max(end - 8, 0) : end]))
    return state
