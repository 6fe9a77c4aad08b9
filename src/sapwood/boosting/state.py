"""What is saved of a boosted model, and the checks that it passes on its way back.

That is the rows held and the live ensemble, with its leaves' sums and the leads of the rows added
since its witness. If a shadow is due, it is finished and saved likewise.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.boosting import arrays, checks, migration
from sapwood.boosting.scoring import ScoringTrees
from sapwood.store.state import check_codes, require, restore_rows, save_rows, saved_array
from sapwood.table.batch import Floats
from sapwood.table.cells import Kind
from sapwood.table.schema import Schema

_LARGEST_VALUE = 1e303  # of a leaf, as in ensemble.pyx
_LARGEST_SUM = 2**52
_MOST_MEMBERS = 8


def save_state(learner: ScoringTrees) -> dict[str, Any]:
    arrays.complete_shadow(learner)
    live, shadow = (arrays.read_ensemble(learner, of_shadow) for of_shadow in (False, True))
    for ensemble in filter(None, [live, shadow]):
        ensemble |= {name: _as_columns(ensemble[name]) for name in ("nodes", "held_out")}
    arrivals = _as_columns(arrays.read_arrivals(learner))
    learned = {"work": learner.work, "live": live, "shadow": shadow, "arrivals": arrivals}
    return save_rows(learner.rows) | learned


def restore_state(learner: ScoringTrees, saved: dict[str, Any]) -> None:
    require(0 <= saved["work"] < 2**62, "the count of work is out of range")
    restore_rows(learner, saved)
    targets, weights = learner.rows.read()[2:4]
    checks.check_targets(learner.settings, targets)
    is_old = "live" not in saved
    if is_old:
        saved = migration.upgrade(learner, saved, targets, weights)
    live = _checked(learner, saved["live"], targets, weights)
    arrays.plant(learner, live)
    if is_old:
        migration.restore_sums(learner, live, saved["scores"])
    if saved["shadow"] is not None:
        arrays.plant(learner, _checked(learner, saved["shadow"], targets, weights), as_shadow=True)
    arrivals = _checked_guesses(saved["arrivals"], learner.schema, weights)
    arrays.finish_loading(learner, arrivals, saved["work"])


def _as_columns(records: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    return {name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()}


def _as_records(columns: dict[str, Any], fields: np.dtype[np.void]) -> NDArray[np.void]:
    names = fields.names or ()
    parts = [saved_array(columns[name], fields[name], len(columns[names[0]])) for name in names]
    records = np.empty(len(parts[0]), fields)
    for name, part in zip(names, parts, strict=True):
        records[name] = part
    return records


def _checked(
    learner: ScoringTrees, saved: dict[str, Any], targets: Floats, weights: Floats
) -> dict[str, Any]:
    """One ensemble, as `arrays.plant` takes it."""
    _check_outputs(saved, learner.schema, targets[weights > 0])
    _check_clocks(saved, learner.settings.epsilon, weights)
    nodes, outputs = _as_records(saved["nodes"], arrays.NODE_FIELDS), len(saved["base"])
    roots = saved_array(saved["roots"], np.int32, _count_rounds(saved["plans"], outputs) * outputs)
    sets = saved_array(saved["sets"], np.int32, len(saved["sets"]))
    added = saved_array(saved["added"], np.int64, len(saved["added"]))
    leads = saved_array(saved["leads"], np.float64, len(added), outputs)
    require(np.isfinite(leads).all(), "a row's lead is not finite")
    in_order = (np.diff(added, prepend=-1, append=len(weights)) > 0).all()
    require(in_order and weights[added].all(), "the rows added since the fit are misnumbered")
    _check_shape(nodes, roots)
    _check_splits(learner.schema, saved["width"], nodes[nodes["child"] > 0], sets)
    require((nodes["subset"][nodes["child"] == 0] == -1).all(), "a leaf has a subset")
    held_out = _checked_guesses(saved["held_out"], learner.schema, weights)
    parts = {"nodes": nodes, "roots": roots, "sets": sets, "added": added, "leads": leads}
    return saved | parts | {"held_out": held_out}


def _count_rounds(plans: list[dict[str, Any]], outputs: int) -> int:
    require(len(plans) <= _MOST_MEMBERS and bool(plans) == bool(outputs), "the plan is wrong")
    for plan in plans:
        is_sound = type(plan["rounds"]) is int and 0 < plan["rounds"] <= 10_000
        is_sound &= 0 < plan["share"] <= 1 and 0 < plan["learning_rate"] <= 1000
        require(is_sound, "the plan is wrong")
    return sum(plan["rounds"] for plan in plans)


def _checked_guesses(columns: dict[str, Any], schema: Schema, weights: Floats) -> NDArray[np.void]:
    guesses = _as_records(columns, arrays.GUESS_FIELDS)
    rows = guesses["row"]
    require(((rows >= 0) & (rows < len(weights))).all(), "a prediction is for no row")
    require(not np.isnan(guesses["answer"]).any(), "a prediction is not a number")
    if schema.labels is not None:
        require(((guesses["answer"] >= 0) & (guesses["answer"] <= 1)).all(), "not a probability")
    return guesses


def _check_clocks(facts: dict[str, Any], epsilon: float, weights: NDArray[np.float64]) -> None:
    """The leaves' integer sums have room for twice the witness's weight, and no more."""
    rows, weight, limit = facts["witness_rows"], facts["witness_weight"], facts["limit"]
    whole = all(type(facts[name]) is int for name in ("witness_rows", "stale_rows"))
    require(
        whole
        and 0 <= rows < 2**31
        and 0 <= weight < math.inf
        and (rows > 0) == (weight > 0)
        and 0 <= limit <= epsilon
        and 0 <= facts["stale_rows"] <= limit * rows * (1 + 1e-9)
        and 0 <= facts["stale_weight"] <= limit * weight * (1 + 1e-9)
        and abs(np.count_nonzero(weights) - rows) <= facts["stale_rows"]
        and weights.sum() <= (weight + facts["stale_weight"]) * (1 + 1e-6)
        and -1 <= facts["witness_error"] < math.inf
        and 0 <= facts["base_error"] < math.inf
        and 0 <= facts["wild_share"] <= 1
        and 0 <= facts["surprise"] <= epsilon
        and 0 < facts["optimism"] < math.inf
        and 0 <= facts["fit_work"] < 2**62
        and abs(facts["l2_unit"]) < 1500,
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
    require(0 < facts["radius"] <= _LARGEST_VALUE, "the targets' range is wrong")
    width = facts["width"]
    require(type(width) is int and 0 <= width <= len(schema.names), "the width is wrong")


def _check_shape(nodes: NDArray[np.void], roots: NDArray[np.int32]) -> None:
    """Every node is a root or the child of one earlier node, so that each walk ends."""
    inner = np.flatnonzero(nodes["child"])
    children = nodes["child"][inner].astype(np.int64)
    reached = np.sort(np.concatenate([roots, children, children + 1]))
    is_forest = (children > inner).all() and np.array_equal(reached, np.arange(len(nodes)))
    require(is_forest and (np.diff(roots) > 0).all(), "the nodes do not form trees")
    for name, least in (("g", -_LARGEST_SUM), ("h", 0), ("weight", 0)):
        sums = nodes[name]
        require(((sums >= least) & (sums <= _LARGEST_SUM)).all(), "a leaf's sum is out of range")
    for name in ("gain", "fitted", "step", "reach", "floor", "ceiling"):
        require(np.isfinite(nodes[name]).all(), "a node's value is not finite")
    within = (abs(nodes["floor"]) <= _LARGEST_VALUE) & (abs(nodes["ceiling"]) <= _LARGEST_VALUE)
    require(within.all() and (abs(nodes["step"]) < 1e302).all(), "a node's value is out of range")
    require((nodes["gain"] >= 0).all(), "a gain is negative")


def _check_splits(
    schema: Schema, width: int, inner: NDArray[np.void], sets: NDArray[np.int32]
) -> None:
    require(((inner["column"] >= 0) & (inner["column"] < width)).all(), "a split names no column")
    require(np.isin(inner["missing"], (0, 1)).all(), "a split has no side for missing values")
    end = 0
    for place in inner["subset"][inner["subset"] != -1].tolist():
        require(place == end and 0 < sets[place] < len(sets) - place, "a subset is out of place")
        end += 1 + int(sets[place])
        require((np.diff(sets[place + 1 : end]) > 0).all(), "a subset is out of order")
    for column in np.unique(inner["column"]).tolist():
        splits = inner[inner["column"] == column]
        unbounded = (splits["low"] == -np.inf) & (splits["high"] == np.inf)
        if schema.kind(column) == Kind.CATEGORY:
            single = (splits["low"] == splits["high"]) & (splits["subset"] == -1)
            suits = (unbounded | single) & (splits["missing"] == 1)
            places = splits["subset"][splits["subset"] != -1]
            codes = [sets[place + 1 : place + 1 + sets[place]] for place in places]
            check_codes(
                np.concatenate([splits["low"][single], *codes]), schema.vocabularies[column]
            )
        else:
            suits = (
                (splits["low"] == -np.inf) & (splits["high"] > -np.inf) & (splits["subset"] == -1)
            )
        require(suits.all(), "a split does not suit its column")
