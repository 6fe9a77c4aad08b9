"""Gains from a node's rows, in plain NumPy. The audit's independent view: no kernel is used."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.table.pieces import Floats

Mask = NDArray[np.bool_]
_MOST_ORDERINGS = 64


def _running(terms: Floats, groups: NDArray[Any]) -> Floats:
    """Each row's cumulative sum within its group."""
    order = np.argsort(groups, kind="stable")
    sums = np.cumsum(terms[order])
    starts = np.searchsorted(groups[order], groups[order])
    running = np.empty_like(sums)
    running[order] = sums - (sums - terms[order])[starts]
    return running


@dataclass
class Sample:
    """The rows at one node."""

    criterion: str
    targets: NDArray[Any]  # class numbers from 0, or numbers of moderate size
    weights: Floats
    min_samples_leaf: int

    @cached_property
    def shares(self) -> Floats:
        return self.weights / float(self.weights.sum())

    @cached_property
    def centred(self) -> Floats:
        offsets = self.targets - self.targets[np.argmax(self.weights)]
        return np.asarray(offsets - self.shares @ offsets)

    def loss(self, rows: Mask | slice = slice(None)) -> float:
        """The rows' impurity times their share of the node's weight."""
        shares = self.shares[rows]
        if not (total := shares.sum()):
            return 0.0
        if self.criterion == "squared_error":
            values = self.centred[rows]
            return float(shares @ (values - shares @ values / total) ** 2)
        classes = np.bincount(self.targets[rows], shares)
        classes = np.sort(classes[classes > 0])
        others = total - classes
        others[-1] = classes[:-1].sum()  # where one class dominates, subtracting loses the rest
        if self.criterion == "gini":
            return float(classes @ others / total)
        return float(classes @ np.log1p(others / classes) / np.log(2))

    def gain(self, left: Mask) -> float:
        return max(self.loss() - self.loss(left) - self.loss(~left), 0.0)

    def best_gain(self, column: Floats, categorical: bool) -> float:
        """Of any threshold or category, with missing values on either side, or of "is missing"."""
        missing = np.isnan(column)
        present = np.flatnonzero(~missing)
        order = present[np.argsort(column[present], kind="stable")]
        if len(order) == 0 or (column[order[0]] == column[order[-1]] and not missing.any()):
            return 0.0
        values = column[order]
        groups = np.searchsorted(values, values) if categorical else None
        ends = np.append(values[1:] != values[:-1], True)
        candidates = [missing] if missing.any() else []
        for start in [np.zeros_like(missing), *candidates]:
            merit = np.where(ends, self._merits(order, groups, start), -np.inf)
            if merit.max() > -np.inf:
                value = values[np.argmax(merit)]
                candidates.append(start | (column == value if categorical else column <= value))
        sizes = np.maximum(self.weights, 1)
        return max(
            (
                self.gain(left)
                for left in candidates
                if min(sizes[left].sum(), sizes[~left].sum()) >= self.min_samples_leaf
            ),
            default=0.0,
        )

    def best_set_gain(self, column: Floats) -> float:
        """Of the sets of categories that come first by their mean, or by a class's share."""
        groups = np.unique(column, return_inverse=True)[1]  # the missing values are one of them
        measures: list[NDArray[Any]]
        if self.criterion == "squared_error":
            measures = [self.centred]
        else:
            shares = np.bincount(self.targets, self.shares)
            least = 1 / _MOST_ORDERINGS if len(shares) > _MOST_ORDERINGS else 0
            measures = [self.targets == label for label in np.flatnonzero(shares >= least)]
        weights, best = np.bincount(groups, self.weights), 0.0
        for measure in measures:
            means = np.bincount(groups, self.weights * measure) / weights
            best = max(best, self.best_gain(means[groups], categorical=False))
        return best

    def _merits(self, order: NDArray[np.intp], groups: NDArray[Any] | None, start: Mask) -> Floats:
        """Gain plus a constant, with `start` and each prefix (within a group) on the left."""

        def running(terms: Floats) -> Floats:
            return np.cumsum(terms) if groups is None else _running(terms, groups)

        def sides(terms: Floats) -> tuple[Floats, Floats]:
            left = terms[start].sum() + running(terms[order])
            return left, terms.sum() - left

        left, right = (np.maximum(side, 1e-300) for side in sides(self.shares))
        if self.criterion == "squared_error":
            reach = np.abs(self.centred).max()
            sums = sides(self.shares * self.centred)
            merits = sum(
                np.clip(total, -reach * weight, reach * weight) ** 2 / weight
                for total, weight in zip(sums, (left, right), strict=True)
            )
        else:
            merits = self._class_merits(order, groups, start, running, left, right)
        sizes = np.minimum(np.maximum(self.weights, 1), self.min_samples_leaf)
        return np.where(np.minimum(*sides(sizes)) >= self.min_samples_leaf - 1e-9, merits, -np.inf)

    def _class_merits(
        self,
        order: NDArray[np.intp],
        groups: NDArray[Any] | None,
        start: Mask,
        running: Any,
        left: Floats,
        right: Floats,
    ) -> Any:
        """Both impurities have one term per class, and a row changes only its own class's."""

        def term(x: NDArray[Any]) -> Floats:
            factor = x if self.criterion == "gini" else np.log2(np.maximum(x, 1e-300))
            return np.asarray(x * factor)

        labels, shares = self.targets[order], self.shares[order]
        totals = np.bincount(self.targets, self.shares)
        first = np.bincount(self.targets[start], self.shares[start], len(totals))
        cells = labels if groups is None else groups * len(totals) + labels
        after = first[labels] + _running(shares, cells)
        before, whole = after - shares, totals[labels]
        on_left = term(first).sum() + running(term(after) - term(before))
        on_right = term(totals - first).sum() + running(term(whole - after) - term(whole - before))
        if self.criterion == "gini":
            return np.clip(on_left, 0, left**2) / left + np.clip(on_right, 0, right**2) / right
        return on_left - term(left) + on_right - term(right)
