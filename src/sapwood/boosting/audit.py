"""Checks a boosted model's promises against the rows that it holds now.

Only each row's gradients come from the loss's own code. The walks and the sums are done in NumPy.
"""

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
        self.learner, self.scale = learner, arrays.read_scale(learner)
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
        # A third class says nothing about the odds of the first two.
        learned = (self.targets >= 0) | (outputs != 1 or not self.learner.settings.loss.classifies)
        for first in range(0, len(self.roots), outputs or 1):
            scores[self.added] = self.noted[:, first : first + outputs]
            g, h = arrays.find_slopes(self.learner, scores, self.targets)
            for output in range(outputs):
                leaves = self._leaves(self.roots[first + output])
                terms = (
                    shares * learned * g[:, output] * _G_SCALE,
                    shares * learned * h[:, output] * self.scale["h_scale"],
                    shares * _G_SCALE,
                )
                for total, term in zip(expected, terms, strict=True):
                    np.add.at(total, leaves, np.rint(term))
                np.add.at(rows, leaves, shares > 0)
                scores[:, output] += self.nodes["fitted"][leaves]
        ok = (self.sums == expected.T).all(axis=1) & (self._values() == self.current)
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
