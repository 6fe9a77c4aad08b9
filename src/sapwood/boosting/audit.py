"""Checks a boosted model's promises against the rows that it holds now, in NumPy alone."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sapwood.boosting import arrays
from sapwood.boosting.scoring import ScoringTrees
from sapwood.dynamic.audit import training_error
from sapwood.table.batch import Floats

_G_SCALE = 2.0**49
_EXP_TOLERANCE = 1e-8  # the kernels' own exponential function has nine digits


@dataclass(frozen=True)
class BoostingAudit:
    """How a boosted model stands against its promises.

    Attributes
    ----------
    ok : bool
        Whether the trees are recent enough, and every leaf is that of the rows in it now.
    exact : bool
        Whether nothing has changed since the model equalled a fresh fit.
    max_staleness : float
        The share of the trees' witness that has been inserted or deleted since, in rows or in
        weight. It is at most `epsilon`.
    training_error : float
        The weighted error rate on the rows held, or the mean squared error.
    nodes : pyarrow.Table
        For each leaf: its `tree`, its `node` in order of growth, its `rows` and `weight`, the value
        as `fitted`, the `value` now, and whether it is `ok`.
    """

    ok: bool
    exact: bool
    max_staleness: float
    training_error: float
    nodes: pa.Table = field(repr=False)


def audit(learner: ScoringTrees) -> BoostingAudit:
    facts = arrays.read_facts(learner)
    staleness = 0.0
    if facts["witness_rows"]:
        by_weight = facts["stale_weight"] / facts["witness_weight"]
        staleness = max(facts["stale_rows"] / facts["witness_rows"], by_weight)
    _, values, targets, weights, _ = learner.rows.read()
    leaves = _LeafAudit(learner, facts, values, targets, weights).table()
    is_recent = staleness <= learner.settings.epsilon * (1 + 1e-12)
    is_recent &= abs(np.count_nonzero(weights) - facts["witness_rows"]) <= facts["stale_rows"]
    return BoostingAudit(
        ok=bool(is_recent) and all(leaves["ok"].to_pylist()),
        exact=not learner.rows.changed,
        max_staleness=staleness,
        training_error=training_error(learner),
        nodes=leaves,
    )


class _LeafAudit:
    def __init__(
        self,
        learner: ScoringTrees,
        facts: dict[str, Any],
        values: Floats,
        targets: Floats,
        weights: Floats,
    ) -> None:
        self.settings, self.scale = learner.settings, arrays.read_scale(learner)
        self.nodes, self.roots, self.sets = arrays.read_trees(learner)
        self.sums, self.current = arrays.read_sums(learner)
        self.added, self.noted = arrays.read_notes(learner)
        self.base, self.values, self.targets, self.weights = facts["base"], values, targets, weights
        if facts["classes"]:
            ranks = {code: rank for code, rank, *_ in facts["classes"]}
            self.targets = np.array([ranks.get(code, -1) for code in targets.tolist()], dtype=float)

    def table(self) -> pa.Table:
        count, outputs = len(self.nodes), len(self.base)
        expected, rows = np.zeros((3, count)), np.zeros(count)
        scores = np.tile(np.array(self.base), (len(self.targets), 1))
        shares = self.weights / (self.scale["weight_unit"] or 1)
        for first in range(0, len(self.roots), outputs or 1):
            scores[self.added] = self.noted[:, first : first + outputs]
            g, h = self._slopes(scores)
            for output in range(outputs):
                leaves = self._leaves(self.roots[first + output])
                terms = (g[:, output] * _G_SCALE, h[:, output] * self.scale["h_scale"], _G_SCALE)
                for total, term in zip(expected, terms, strict=True):
                    np.add.at(total, leaves, np.rint(shares * term))
                np.add.at(rows, leaves, shares > 0)
                scores[:, output] += self.nodes["fitted"][leaves]
        # Where the loss has an exponential, each row's integers may differ in their last digits.
        slack = rows + _EXP_TOLERANCE * expected[2]
        slack *= self.settings.loss in ("log_loss", "poisson")
        ok = abs(expected[0] - self.sums[:, 0]) <= slack
        ok &= abs(expected[1] - self.sums[:, 1]) <= slack
        ok &= (expected[2] == self.sums[:, 2]) & (self._values() == self.current)
        at = np.flatnonzero(self.nodes["child"] == 0)
        trees = np.searchsorted(self.roots, at, side="right") - 1
        return pa.table(
            {
                "tree": trees,
                "node": at - self.roots[trees],
                "rows": rows[at].astype(np.int64),
                "weight": expected[2, at] / _G_SCALE * self.scale["weight_unit"],
                "fitted": self.nodes["fitted"][at],
                "value": self.current[at],
                "ok": ok[at],
            }
        )

    def _slopes(self, scores: Floats) -> tuple[Floats, Floats]:
        """Each row's gradient and hessian for each output, for a unit of weight."""
        y, radius, outputs = self.targets[:, None], self.scale["radius"], scores.shape[1]
        with np.errstate(over="ignore"):
            if self.settings.loss == "squared_error":
                return np.clip((scores - y) / radius, -1, 1), np.ones_like(scores)
            if self.settings.loss == "quantile":
                q = self.settings.quantile
                return (scores > y) * (1 - q) - (scores < y) * q, np.ones_like(scores)
            if self.settings.loss == "poisson":
                mean = np.exp(scores.clip(-700, 700))
                top = np.maximum(mean, y)
                return (mean - y) / top.clip(radius), np.where(top > radius, 1, mean / radius)
            if outputs == 1:
                p = 1 / (1 + np.exp(-scores))
                return (p - y) * (y >= 0), p * (1 - p) * (y >= 0)
        p = np.exp(scores - scores.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        return p - (y == np.arange(outputs)), p * (1 - p) * outputs / (outputs - 1)

    def _leaves(self, root: int) -> NDArray[np.intp]:
        leaves = np.empty(len(self.targets), dtype=np.intp)
        waiting = [(int(root), np.arange(len(leaves)))]
        while waiting:
            at, rows = waiting.pop()
            child, column, missing, subset, low, high = self.nodes[at].item()[:6]
            if not child:
                leaves[rows] = at
                continue
            x = self.values[rows, column]
            if subset >= 0:
                left = np.isin(x, self.sets[subset + 1 : subset + 1 + self.sets[subset]])
            else:
                left = np.where(np.isnan(x), missing == 0, (low <= x) & (x <= high))
            waiting += (child, rows[left]), (child + 1, rows[~left])
        return leaves

    def _values(self) -> Floats:
        """What each leaf should add, given its sums."""
        scale, nodes = self.scale, self.nodes
        curvature = np.maximum(self.sums[:, 1] + scale["ridge"], scale["least_live"])
        with np.errstate(over="ignore"):
            step = -self.sums[:, 0] / curvature * scale["to_step"]
            change = step.clip(-scale["max_step"], scale["max_step"]) - nodes["step"]
            moved: Floats = nodes["fitted"] + change * scale["damping"] * nodes["reach"]
        return moved.clip(nodes["floor"], nodes["ceiling"])
