"""Checks a model's promises against the rows that it holds now."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sapwood.dynamic.feasibility import feasibility
from sapwood.dynamic.regret import Mask, Sample
from sapwood.dynamic.settings import Settings
from sapwood.dynamic.tree_learner import TreeLearner
from sapwood.store.keyed import KeyedLearner
from sapwood.table.pieces import Floats
from sapwood.tree.structure import NodeView, SplitView, TreeView

_ROUNDING = 1e-9  # of a node's impurity: ten times the tolerance of the rule's ties
_WORD = 2**64 - 1


@dataclass(frozen=True)
class Audit:
    """How a model stands against its promises.

    A node's *regret* is the best gain on its rows now, minus the gain of its own split. Its
    *staleness* is the share of its rows, or of their weight, that has changed since it was decided.

    Attributes
    ----------
    ok : bool
        Whether every node is within its bounds, and has the totals of its rows. A bounded-error
        tree is judged by its error, and not by regret.
    max_regret : float
        The largest regret of any node.
    regret_bound : float
        The largest of the nodes' bounds on their regret.
    max_staleness : float
        The largest staleness of any node; at most `epsilon`.
    training_error : float
        The weighted error rate on the rows held, or the mean squared error.
    feasibility : tuple of two floats, or None
        The (alpha, beta) that the model's parameters promise, if any. `ok` then covers that too.
    stuck_leaves : int
        In a bounded-error tree, the leaves that have too many errors but could not be split.
    nodes : pyarrow.Table
        Those figures for each node, numbered as in `to_dict()`.
    exact : bool
        Whether nothing has changed since the model equalled a fresh fit on its rows.
    """

    ok: bool
    max_regret: float
    regret_bound: float
    max_staleness: float
    training_error: float
    feasibility: tuple[float, float] | None
    stuck_leaves: int
    nodes: pa.Table = field(repr=False)
    exact: bool = False


def audit(learner: TreeLearner, kind: "type[TreeAudit] | None" = None) -> Audit:
    found = [
        node
        for index, tree in enumerate(learner.trees())
        for node in (kind or TreeAudit)(learner, index, tree).nodes()
    ]
    settings, error = learner.settings, training_error(learner)
    errs_too_much = 0 < settings.max_error < error * (1 - _ROUNDING)
    for node in found:
        node["ok"] &= not (node["stuck"] and errs_too_much)
    return Audit(
        ok=all(node["ok"] for node in found) and not errs_too_much,
        max_regret=max(node["regret"] for node in found),
        regret_bound=max(node["regret_bound"] for node in found),
        max_staleness=max(node["staleness"] for node in found),
        training_error=error,
        feasibility=feasibility(settings),
        stuck_leaves=sum(node["stuck"] for node in found),
        nodes=pa.Table.from_pylist(found),
        exact=not learner.rows.changed,
    )


def training_error(learner: KeyedLearner) -> float:
    """The weighted error rate on the rows held, or the mean squared error."""
    _, values, targets, weights, _ = learner.rows.read()
    if not weights.any():
        return 0.0
    misses = (learner.predict(values) - targets)[weights > 0]
    with np.errstate(over="ignore"):
        errors = misses**2 if learner.schema.labels is None else misses != 0
    return float(np.average(errors, weights=weights[weights > 0]))


class TreeAudit:
    """Judges each node of one tree."""

    def __init__(self, learner: TreeLearner, index: int, tree: TreeView) -> None:
        self.index, self.tree, self.schema = index, tree, learner.schema
        self.settings: Settings = learner.settings
        self.feasibility = feasibility(self.settings)
        self.clocks = learner.nodes(index)
        members = learner.members(index) if self.settings.tree_count > 1 else None
        _, self.values, self.targets, self.weights, _ = learner.rows.read(members)

    def nodes(self) -> Iterator[dict[str, Any]]:
        seed = mix(mix(self.settings.seed) + self.index)
        waiting = [(0, np.flatnonzero(self.weights), seed)]
        while waiting:
            at, rows, path = waiting.pop()
            node, left = self.tree.nodes[at], None
            if node.test is not None:
                left = _goes_left(node.test, self.values[rows, node.test.column])
                waiting.append((node.children[1], rows[~left], mix(path + 1)))
                waiting.append((node.children[0], rows[left], mix(path)))
            yield self._judge(at, rows, left, path)

    def _judge(
        self, at: int, rows: NDArray[np.intp], left: Mask | None, path: int
    ) -> dict[str, Any]:
        node, clock, settings = self.tree.nodes[at], self.clocks[at], self.settings
        gain = best = regret = bound = 0.0
        is_feasible = True
        if len(rows) and self._may_split(at, rows):
            sample, unit = self._sample(rows)
            gain = 0.0 if left is None else sample.gain(left)
            best = max(gain, self._best_gain(sample, rows, path, clock["stale_rows"]))
            regret = best - gain if best - gain > _ROUNDING * sample.loss() else 0.0
            gains_nothing = best <= _ROUNDING * sample.loss() / 100
            gain, best, regret = (value * unit * unit for value in (gain, best, regret))
            bound = self._regret_bound(clock, rows, is_leaf=left is None)
            if self.feasibility is not None:
                alpha, beta = self.feasibility
                if best >= alpha:
                    is_feasible = left is not None and regret <= beta
                else:
                    is_feasible = left is None or not gains_nothing
        staleness = max(
            _share(clock["stale_rows"], clock["witness_rows"]),
            _share(clock["stale_weight"], clock["witness_weight"]),
        )
        is_fresh = staleness <= settings.epsilon * (1 + 1e-12)
        return {
            "tree": self.index,
            "node": at,
            "depth": self.tree.depths[at],
            "feature": None if node.test is None else str(self.tree.columns[node.test.column]),
            "rows": len(rows),
            "weight": node.weight,
            "gain": gain,
            "best_gain": best,
            "regret": regret,
            "regret_bound": bound,
            "staleness": staleness,
            "stuck": left is None and self._errs_too_much(at),
            "ok": is_fresh and is_feasible and regret <= bound and self._is_current(node, rows),
        }

    def _errs_too_much(self, at: int) -> bool:
        """Whether a bounded-error tree's node had, on its witness, more errors than a leaf may."""
        node, clock = self.tree.nodes[at], self.clocks[at]
        if not self.settings.max_error or not isinstance(node.value, dict) or not node.value:
            return False
        errors = node.weight - max(node.value.values()) - clock["stale_weight"]
        weight = clock["witness_weight"] if clock["stale_rows"] else node.weight
        return bool(errors > self.settings.max_error / 2 * weight * (1 + _ROUNDING))

    def _may_split(self, at: int, rows: NDArray[np.intp]) -> bool:
        """A leaf that a limit on depth or size keeps, or kept for its witness, has no regret."""
        if self.tree.nodes[at].test is not None:
            return True
        if self.settings.max_error and not self._errs_too_much(at):
            return False
        clock, least = self.clocks[at], self.settings.min_samples_split
        witnessed = clock["witness_rows"] if clock["stale_rows"] else len(rows)
        return bool(
            self.tree.depths[at] != self.settings.max_depth
            and np.maximum(self.weights[rows], 1).sum() >= least
            and min(len(rows), witnessed) >= self.settings.min_rows
            and (
                not clock["stale_rows"]
                or max(clock["witness_rows"], clock["witness_weight"]) >= least
            )
        )

    def _sample(self, rows: NDArray[np.intp]) -> tuple[Sample, float]:
        """The rows, and the unit of their targets: a power of two, so that no square overflows."""
        targets: NDArray[Any] = self.targets[rows]
        unit = 1.0
        if self.schema.labels is None:
            unit = 2.0 ** math.frexp(np.abs(targets).max())[1]
            targets = targets / unit
        else:
            targets = np.unique(targets, return_inverse=True)[1]
        settings, weights = self.settings, self.weights[rows]
        if settings.max_error:
            weights = weights / np.bincount(targets, weights)[targets]
        return Sample(settings.criterion, targets, weights, settings.min_samples_leaf), unit

    def _best_gain(self, sample: Sample, rows: NDArray[np.intp], path: int, stale: int) -> float:
        if sample.targets.min() == sample.targets.max():
            return 0.0
        # Among more classes, which sets are tried depends on the rows. So the bound of a stale node
        # covers only single categories.
        is_best_of_all = len(self.schema.labels or ()) <= 2
        tries_sets = self.settings.categorical_splits == "subset" and (is_best_of_all or not stale)

        @functools.cache
        def gain(column: int) -> float:
            values, is_category = self.values[rows, column], bool(self.schema.vocabularies[column])
            plain = sample.best_gain(values, is_category)
            return max(plain, sample.best_set_gain(values)) if is_category and tries_sets else plain

        return min(
            max(map(gain, _columns_tried(self.settings, width, path)), default=0.0)
            for width in self._widths(rows, stale)
        )

    def _widths(self, rows: NDArray[np.intp], stale: int) -> range:
        """How many columns there may have been when a forest's node drew its own."""
        width = least = self.values.shape[1]
        if self.schema.adds_columns and columns_wanted(self.settings, width) < width:
            # A column with more values than the node has had updates was in its witness.
            old = np.flatnonzero((~np.isnan(self.values[rows])).sum(axis=0) > stale)
            least = int(old.max(initial=0)) + 1
        return range(least, width + 1)

    def _regret_bound(self, clock: Any, rows: NDArray[np.intp], is_leaf: bool) -> float:
        settings = self.settings
        if (settings.min_samples_leaf > 1 or settings.max_error) and clock["stale_rows"]:
            return math.inf  # one row can then admit a far better split, or be a class of its own
        low, high = float(clock["witness_low"]), float(clock["witness_high"])
        if settings.criterion == "gini":
            per_row = 2.0
        elif settings.criterion == "entropy":
            lightest = min(low or math.inf, self.weights[rows].min())
            heaviest = max(clock["witness_weight"] + clock["stale_weight"], lightest)
            per_row = math.log2(heaviest) - math.log2(lightest) + math.log2(math.e)
        else:
            lowest, highest = float(self.targets[rows].min()), float(self.targets[rows].max())
            # A loaded witness has only the width of its range, which overlaps today's.
            reach = (
                highest - lowest + high
                if math.isnan(low)
                else max(highest, high) - min(lowest, low)
            )
            per_row = reach * reach
        slack = per_row * settings.epsilon if settings.epsilon else 0.0
        return (slack + is_leaf * settings.min_gain) / (1 - settings.epsilon)

    def _is_current(self, node: NodeView, rows: NDArray[np.intp]) -> bool:
        weights, targets, labels = self.weights[rows], self.targets[rows], self.schema.labels
        if node.weight != math.fsum(weights):
            return False
        if labels is None:
            return bool(
                node.value == (math.fsum(weights * targets) / node.weight if len(rows) else 0)
            )
        codes, places = np.unique(targets, return_inverse=True)
        sums = np.bincount(places, weights)
        return len(codes) == len(node.value) and all(
            math.isclose(node.value.get(labels.value(int(code)), 0), total)
            for code, total in zip(codes, sums, strict=True)
        )


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.inf if part else 0.0


def _goes_left(test: SplitView, values: Floats) -> Mask:
    if test.threshold is not None:
        left = values <= test.threshold
    else:
        left = (
            np.isin(values, test.codes) if test.codes else np.full(len(values), test.missing == 1)
        )
    return np.where(np.isnan(values), test.missing == 0, left)


def mix(x: int) -> int:
    x = (x + 0x9E3779B97F4A7C15) & _WORD
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB & _WORD
    return x ^ x >> 31


def columns_wanted(settings: Settings, width: int) -> int:
    share = settings.max_features
    if isinstance(share, str):
        wanted = math.sqrt(width) if share == "sqrt" else math.log2(max(width, 1))
    else:
        wanted = share if isinstance(share, int) else share * width
    return int(min(max(wanted, 1), width))


def shuffled_columns(width: int, path: int) -> Iterator[int]:
    """The columns in the order in which a forest's node draws them."""
    columns = list(range(width))
    for at in range(width):
        other = at + mix(path + 2 + at) % (width - at)
        columns[at], columns[other] = columns[other], columns[at]
        yield columns[at]


def _columns_tried(settings: Settings, width: int, path: int) -> list[int]:
    """The first columns that a node draws. It draws more only while some are constant."""
    return list(islice(shuffled_columns(width, path), columns_wanted(settings, width)))
