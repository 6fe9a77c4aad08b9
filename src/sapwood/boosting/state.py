"""What is saved of a boosted model, and the checks that it passes on its way back.

The rows held, the trees as they were fitted, and the scores of the rows added since are saved. The
leaves' sums are counted again on loading. A shadow, which may still see deleted rows, is left out.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.boosting import arrays, checks
from sapwood.boosting.losses import LOSSES
from sapwood.boosting.scoring import ScoringTrees
from sapwood.boosting.settings import BoostingSettings
from sapwood.store.state import check_codes, require, restore_rows, save_rows, saved_array
from sapwood.table.batch import Floats
from sapwood.table.cells import Kind
from sapwood.table.schema import Schema

_FIELDS: tuple[str, ...] = arrays.NODE_FIELDS.names or ()
_LARGEST_VALUE = 1e303  # of a leaf, as in ensemble.pyx


def save_state(learner: ScoringTrees) -> dict[str, Any]:
    nodes, roots, sets = arrays.read_trees(learner)
    added, scores = arrays.read_notes(learner)
    return {
        **save_rows(learner.rows),
        "work": learner.work,
        "facts": arrays.read_facts(learner),
        "nodes": {name: np.ascontiguousarray(nodes[name]) for name in _FIELDS},
        "roots": roots,
        "sets": sets,
        "added": added,
        "scores": scores,
    }


def restore_state(learner: ScoringTrees, saved: dict[str, Any]) -> None:
    facts, count = saved["facts"], len(saved["nodes"]["child"])
    fields = [saved_array(saved["nodes"][n], arrays.NODE_FIELDS[n], count) for n in _FIELDS]
    nodes = np.empty(count, arrays.NODE_FIELDS)
    for name, field in zip(_FIELDS, fields, strict=True):
        nodes[name] = field
    roots = saved_array(saved["roots"], np.int32, learner.settings.rounds * len(facts["base"]))
    sets = saved_array(saved["sets"], np.int32, len(saved["sets"]))
    added = saved_array(saved["added"], np.int64, len(saved["added"]))
    scores = saved_array(saved["scores"], np.float64, len(added), len(roots))
    require(0 <= saved["work"] < 2**62, "the count of work is out of range")
    require(np.isfinite(scores).all(), "a row's score is not finite")
    restore_rows(learner, saved)
    _, _, targets, weights, _ = learner.rows.read()
    in_order = (np.diff(added, prepend=-1, append=len(weights)) > 0).all()
    require(in_order and weights[added].all(), "the rows added since the fit are misnumbered")
    checks.check_targets(learner.settings, targets)
    _check_outputs(facts, learner.schema, targets[weights > 0])
    if "spread" in facts:
        witness = np.delete(targets, added), np.delete(weights, added)
        facts = _from_version_2(facts, learner.settings, *witness)
    _check_clocks(facts, learner.settings.epsilon, weights)
    _check_shape(nodes, roots)
    _check_splits(learner.schema, facts["width"], nodes[nodes["child"] > 0], sets)
    require((nodes["subset"][nodes["child"] == 0] == -1).all(), "a leaf has a subset")
    arrays.plant(learner, facts, nodes, roots, sets)
    arrays.count_rows(learner, added, scores, saved["work"])


def _from_version_2(
    facts: dict[str, Any], settings: BoostingSettings, targets: Floats, weights: Floats
) -> dict[str, Any]:
    """The L2 term had no unit then, and -1 has the witness's error worked out from its rows.

    `spread` was the witness's squared error before any tree. If most of it has been deleted, the
    trees are bent around rows that have gone, and are fitted again.
    """
    is_spoiled = False
    is_poisson = settings.loss is LOSSES["poisson"]
    if (is_poisson or settings.loss is LOSSES["squared_error"]) and facts["base"]:
        with np.errstate(all="ignore"):
            mean = np.exp(facts["base"][0]) if is_poisson else facts["base"][0]
            shares = np.ldexp(weights, -math.frexp(facts["witness_weight"])[1])
            left = shares @ np.square((mean - targets) / facts["radius"]) * 2**49
        is_spoiled = left < facts["spread"] * (1 - settings.epsilon) / 2
    surprise = settings.epsilon if is_spoiled else 0.0
    unknown = dict.fromkeys(["l2_unit", "base_error", "wild_share"], 0.0)
    return facts | unknown | {"witness_error": -1.0, "surprise": surprise}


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
        and abs(facts["l2_unit"]) < 1500,
        "a clock is out of range",
    )


def _check_outputs(facts: dict[str, Any], schema: Schema, targets: NDArray[np.float64]) -> None:
    outputs, classes = int(facts["witness_rows"] > 0), facts["classes"]
    require(len(classes) <= (schema.labels is not None) * checks.MAX_CLASSES, "too many classes")
    if schema.labels is not None:
        table = np.array(classes, dtype=np.int64).reshape(len(classes), 4)
        codes, ranks = table[:, 0].tolist(), table[:, 1][table[:, 1] != -1].tolist()
        known = set(codes)
        require(
            codes == [code for code in schema.labels.codes() if code in known]
            and ranks == list(range(len(ranks)))
            and bool(ranks) == bool(outputs)
            and all(type(number) is int for entry in classes for number in entry)
            and ((table[:, 2:] >= 0) & (table[:, 2:] < 2**30)).all()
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
    require(is_forest, "the nodes do not form trees")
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
