"""What is saved of a boosted model, and the checks that it passes on its way back.

That is the rows held and the live ensemble, with its leaves' sums and the leads of the rows added
since its witness. If a shadow is due, it is finished and saved likewise.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.boosting import booster, checks, migration
from sapwood.boosting.booster import BoostedTrees
from sapwood.persistence.declared import (
    NOT_NEGATIVE,
    Array,
    Number,
    Records,
    as_columns,
    checked,
    require,
)
from sapwood.persistence.haste import is_hasty
from sapwood.persistence.splits import NO_SET, check_splits
from sapwood.store.state import restore_rows, save_rows
from sapwood.table.batch import Floats
from sapwood.table.schema import Schema
from sapwood.tree.flat import starts_of

_LARGEST_VALUE = 1e303  # of a leaf, as in ensemble.pxi
_LARGEST_SUM = 2**52
_MOST_MEMBERS = 8
_ABOVE_0 = 5e-324

_GUESSES = Records(booster.GUESS_FIELDS, "guesses", row=NOT_NEGATIVE, answer=(-np.inf, np.inf))
_PLAN = {
    "rounds": Number(int, 1, 10_000),
    "share": Number(float, _ABOVE_0, 1),
    "learning_rate": Number(float, _ABOVE_0, 1000),
}
_ENSEMBLE: dict[str, Number | Array | Records] = {
    "width": Number(int),
    "radius": Number(float, _ABOVE_0, _LARGEST_VALUE),
    "l2_unit": Number(float, -1499, 1499),
    "witness_rows": Number(int, 0, 2**31 - 1),
    "witness_weight": Number(float),
    "stale_rows": Number(int),
    "stale_weight": Number(float),
    "limit": Number(float),
    "witness_error": Number(float, -1),
    "base_error": Number(float),
    "wild_share": Number(float, 0, 1),
    "surprise": Number(float),
    "optimism": Number(float, _ABOVE_0),
    "fit_work": Number(int, 0, 2**62),
    "nodes": Records(
        booster.NODE_FIELDS,
        "nodes",
        missing=(0, 1),
        low=None,
        high=None,
        gain=NOT_NEGATIVE,
        step=(-1e302, 1e302),
        floor=(-_LARGEST_VALUE, _LARGEST_VALUE),
        ceiling=(-_LARGEST_VALUE, _LARGEST_VALUE),
        g=(-_LARGEST_SUM, _LARGEST_SUM),
        h=(0, _LARGEST_SUM),
        weight=(0, _LARGEST_SUM),
    ),
    "roots": Array("i4", "trees"),
    "sets": Array("i4", "sets"),
    "added": Array("i8", "added"),
    "leads": Array("f8", "added outputs"),
    "held_out": _GUESSES,
}


class BoostingLearner(BoostedTrees):
    def state(self) -> dict[str, Any]:
        return _save(self)

    def restore(self, state: dict[str, Any]) -> None:
        _restore(self, state)


def _save(learner: BoostedTrees) -> dict[str, Any]:
    if not is_hasty.get():
        booster.complete_shadow(learner)
    live = booster.read_ensemble(learner, False)
    shadow = None if is_hasty.get() else booster.read_ensemble(learner, True)
    for ensemble in filter(None, [live, shadow]):
        ensemble |= {name: as_columns(ensemble[name]) for name in ("nodes", "held_out")}
    arrivals = as_columns(booster.read_arrivals(learner))
    return save_rows(learner) | {"live": live, "shadow": shadow, "arrivals": arrivals}


def _restore(learner: BoostedTrees, saved: dict[str, Any]) -> None:
    targets, weights = restore_rows(learner, saved)
    checks.check_targets(learner.settings, targets)
    is_old = "live" not in saved
    if is_old:
        saved = migration.upgrade(learner, saved, targets, weights)
    live = _checked(learner, saved["live"], targets, weights)
    booster.plant(learner, live)
    if is_old:
        migration.restore_sums(learner, live, saved["scores"])
    if saved["shadow"] is not None:
        booster.plant(learner, _checked(learner, saved["shadow"], targets, weights), as_shadow=True)
    arrivals = checked(saved, {"arrivals": _GUESSES})["arrivals"]
    _check_guesses(arrivals, learner.schema, len(weights))
    booster.finish_loading(learner, arrivals, saved["work"])


def _checked(
    learner: BoostedTrees, saved: dict[str, Any], targets: Floats, weights: Floats
) -> dict[str, Any]:
    """One ensemble, as `booster.plant` takes it."""
    outputs, plans = len(saved["base"]), [checked(plan, _PLAN) for plan in saved["plans"]]
    require(len(plans) <= _MOST_MEMBERS and bool(plans) == bool(outputs), "the plan is wrong")
    trees = outputs * sum(plan["rounds"] for plan in plans)
    saved = checked(saved, _ENSEMBLE, outputs=outputs, trees=trees)
    _check_outputs(saved, learner.schema, targets[weights > 0])
    _check_clocks(saved, learner.settings.epsilon, weights)
    in_order = (np.diff(saved["added"], prepend=-1, append=len(weights)) > 0).all()
    require(in_order and weights[saved["added"]].all(), "the new rows are misnumbered")
    _check_shape(saved["nodes"], saved["roots"])
    _check_splits(learner.schema, saved["width"], saved["nodes"], saved["sets"])
    _check_guesses(saved["held_out"], learner.schema, len(weights))
    return saved


def _check_guesses(guesses: NDArray[np.void], schema: Schema, rows: int) -> None:
    require(guesses["row"] < rows, "a prediction is for no row")
    if schema.labels is not None:
        require((guesses["answer"] >= 0) & (guesses["answer"] <= 1), "not a probability")


def _check_clocks(facts: dict[str, Any], epsilon: float, weights: Floats) -> None:
    """The leaves' integer sums have room for twice the witness's weight, and no more."""
    rows, weight, limit = facts["witness_rows"], facts["witness_weight"], facts["limit"]
    require(
        (rows > 0) == (weight > 0)
        and max(limit, facts["surprise"]) <= epsilon
        and facts["stale_rows"] <= limit * rows * (1 + 1e-9)
        and facts["stale_weight"] <= limit * weight * (1 + 1e-9)
        and abs(np.count_nonzero(weights) - rows) <= facts["stale_rows"]
        and weights.sum() <= (weight + facts["stale_weight"]) * (1 + 1e-6),
        "a clock is out of range",
    )


def _check_outputs(facts: dict[str, Any], schema: Schema, targets: NDArray[np.float64]) -> None:
    outputs, classes = int(facts["witness_rows"] > 0), facts["classes"]
    require(len(classes) <= (schema.labels is not None) * checks.MAX_CLASSES, "too many classes")
    if schema.labels is not None:
        table = np.array(classes, dtype=np.int64).reshape(len(classes), 5)
        codes, ranks = table[:, 0].tolist(), table[:, 1][table[:, 1] != -1].tolist()
        known = set(codes)
        require(
            codes == [code for code in schema.labels.codes() if code in known]
            and ranks == list(range(len(ranks)))
            and bool(ranks) == bool(outputs)
            and all(type(number) is int for entry in classes for number in entry)
            and ((table[:, 2:] >= 0) & (table[:, 2:] < [2**30, 2**30, _LARGEST_SUM])).all()
            and np.isin(targets, codes).all(),
            "the classes do not match the labels",
        )
        outputs = len(ranks) if len(ranks) > 2 else len(ranks) // 2
    base = np.array(facts["base"], dtype=np.float64)
    largest = _LARGEST_VALUE if schema.labels is None else 1500  # a log of a ratio of weights
    require(base.shape == (outputs,) and (abs(base) <= largest).all(), "a base score is wrong")
    require(facts["width"] <= len(schema.names), "the width is wrong")


def _check_shape(nodes: NDArray[np.void], roots: NDArray[np.int32]) -> None:
    """Every node is a root or the child of one earlier node, so that each walk ends."""
    inner = np.flatnonzero(nodes["child"])
    children = nodes["child"][inner].astype(np.int64)
    reached = np.sort(np.concatenate([roots, children, children + 1]))
    is_forest = (children > inner).all() and np.array_equal(reached, np.arange(len(nodes)))
    require(is_forest and (np.diff(roots) > 0).all(), "the nodes do not form trees")


def _check_splits(
    schema: Schema, width: int, nodes: NDArray[np.void], sets: NDArray[np.int32]
) -> None:
    require(nodes["subset"][nodes["child"] == 0] == -1, "a leaf has a subset")
    splits = nodes[nodes["child"] > 0]
    require((splits["column"] >= 0) & (splits["column"] < width), "a split names no column")
    has_set = splits["subset"] != -1
    places, sizes = splits["subset"][has_set], np.full(len(splits), NO_SET)
    require((places >= 0) & (places < len(sets)), "a subset is out of place")
    sizes[has_set] = sets[places]
    follow_on = places == starts_of(sizes[has_set] + 1)
    require(follow_on & (sizes[has_set] > 0), "a subset is out of place")
    check_splits(schema, splits, sizes, np.delete(sets, places))
    # Packed nodes know only these forms of a split on categories.
    is_unbounded = (splits["low"] == -np.inf) & (splits["high"] == np.inf)
    on_categories = has_set | (splits["low"] != -np.inf)
    is_usual = is_unbounded[has_set].all() and splits["missing"][on_categories].all()
    require(is_usual, "a split does not suit its column")
