"""Checks a boosted model's promises against the rows that it holds now."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sapwood.boosting import booster
from sapwood.boosting.booster import BoostedTrees
from sapwood.boosting.leaf_sums import G_SCALE, add_up
from sapwood.dynamic.audit import training_error
from sapwood.table.batch import Floats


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


def audit(learner: BoostedTrees) -> BoostingAudit:
    facts = booster.read_ensemble(learner)
    staleness = 0.0
    if facts["witness_rows"]:
        by_weight = facts["stale_weight"] / facts["witness_weight"]
        staleness = max(facts["stale_rows"] / facts["witness_rows"], by_weight)
    _, values, targets, weights, _ = learner.rows.read()
    leaves = _audit_leaves(learner, facts, (values, targets, weights))
    is_recent = staleness <= learner.settings.epsilon * (1 + 1e-12)
    is_recent &= abs(np.count_nonzero(weights) - facts["witness_rows"]) <= facts["stale_rows"]
    return BoostingAudit(
        ok=bool(is_recent) and all(leaves["ok"].to_pylist()),
        exact=not learner.rows.changed,
        max_staleness=staleness,
        training_error=training_error(learner),
        nodes=leaves,
    )


def _audit_leaves(
    learner: BoostedTrees, ensemble: dict[str, Any], rows: tuple[Floats, Floats, Floats]
) -> pa.Table:
    nodes, roots, scale = ensemble["nodes"], ensemble["roots"], booster.read_scale(learner)
    leads = np.zeros((len(rows[0]), len(ensemble["base"])))
    leads[ensemble["added"]] = ensemble["leads"]
    at = np.flatnonzero(nodes["child"] == 0)
    g, h, weight, count = add_up(learner, ensemble, rows, leads)[:, at]
    leaves, values = nodes[at], booster.read_values(learner)[at]
    trees = np.searchsorted(roots, at, side="right") - 1

    # What each leaf should add, given its sums.
    rounds, rates, shares = (
        np.array([plan[name] for plan in ensemble["plans"]])
        for name in ("rounds", "learning_rate", "share")
    )
    members = np.searchsorted(np.cumsum(rounds) * len(ensemble["base"]), trees, side="right")
    damping = (learner.settings.responsiveness / np.maximum(1, rounds * rates))[members]
    with np.errstate(over="ignore"):
        step = -leaves["g"] / np.maximum(h + scale["ridge"], scale["least_live"]) * scale["to_step"]
        change = step.clip(-scale["max_step"], scale["max_step"]) - leaves["step"]
        moved = leaves["fitted"] + change * damping * leaves["reach"]
    ok = values == shares[members] * moved.clip(leaves["floor"], leaves["ceiling"])
    return pa.table(
        {
            "tree": trees,
            "node": at - roots[trees],
            "rows": count.astype(np.int64),
            "weight": weight / G_SCALE * scale["weight_unit"],
            "fitted": shares[members] * leaves["fitted"],
            "value": values,
            "ok": ok & (leaves["g"] == g) & (leaves["h"] == h) & (leaves["weight"] == weight),
        }
    )
