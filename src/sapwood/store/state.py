"""The rows in a saved model, and the checks that they pass on their way back."""

import operator
from typing import Any

import numpy as np

from sapwood.persistence.declared import Array, Number, checked, require
from sapwood.store.checks import limits
from sapwood.store.checks.inputs import NO_TIME
from sapwood.store.class_weights import effective_weights
from sapwood.store.key_checks import ANY_INTEGER
from sapwood.store.keyed import KeyedLearner
from sapwood.store.rows import Keys
from sapwood.store.settings import read_class_weight
from sapwood.table.batch import Batch, Floats
from sapwood.table.schema import MAX_MAGNITUDE

_SAVED: dict[str, Array | Number] = {
    "keys": Array("i8", "rows"),
    "values": Array("f8", "rows columns", within=None),
    "targets": Array("f8", "rows"),
    "weights": Array("f8", "rows", within=(0, MAX_MAGNITUDE)),
    "times": Array("i8", "rows"),
    "work": Number(int, 0, 2**62),
}


def save_rows(learner: KeyedLearner) -> dict[str, Any]:
    store = learner.rows
    keys, values, targets, weights, times = store.read(given_weights=True)
    # A dict of class weights is saved with the parameters, but "balanced" ones are learned.
    balanced = store.class_weights if store.settings.class_weight == "balanced" else {}
    return {
        **store.counters(),
        "work": learner.work,
        "keys": keys,
        "values": values,
        "targets": targets,
        "weights": None if (weights == 1).all() else weights,
        "times": None if (times == NO_TIME).all() else times,
        "changed": store.changed,
        "shows_deleted": store.shows_deleted,
        "declared": sorted(store.declared),
        "keys_given": store.keys_given,
        "unused_index": store.unused_index,
        "class_weights": [list(pair) for pair in balanced.items()],
        "spare_fits": store.spare_fits,
    }


def restore_rows(learner: KeyedLearner, saved: dict[str, Any]) -> tuple[Floats, Floats]:
    """Write the rows to an empty learner's store, where they take the slots from 1 in order.

    Gives their targets, and their weights as a learner sees them.
    """
    schema, store, rows = learner.schema, learner.rows, len(saved["keys"])
    # Integer keys are an array, and weights and times are None where they are the usual ones.
    absent = [name for name in ("weights", "times") if saved[name] is None]
    absent += ["keys"] * (type(saved["keys"]) is list)
    declared = {name: part for name, part in _SAVED.items() if name not in absent}
    saved = checked(_upgraded(saved), declared, rows=rows, columns=len(schema.names))
    keys = Keys(saved["keys"])
    keys.check_distinct(ValueError)
    values, targets, weights, times = (saved[n] for n in ("values", "targets", "weights", "times"))
    weights = np.ones(rows) if weights is None else weights
    store.check_encoded(values, targets)
    if schema.labels is None:
        require(abs(targets) <= MAX_MAGNITUDE / np.maximum(weights, 1), "a target is out of range")
    require(not 0 < store.settings.window_rows < rows, "there are more rows than the window holds")
    if (span := store.settings.window_micros) and rows:
        require(times is not None and times != NO_TIME, "a row has no time")
        require(saved["latest"] - int(times.min()) <= span, "a row has expired")
        require(saved["latest"] >= int(times.max()), "a row is later than the latest time")
    schema.note_missing(values)  # before version 3, only the rows say so
    if store.settings.class_weight == "balanced":
        balanced = read_class_weight(dict(saved["class_weights"]))
        assert isinstance(balanced, dict)
        store.weigh_classes(balanced)
    effective = effective_weights(store, Batch(schema, values, targets, weights))
    limits.check_rows(store, 0.0, targets, effective, times=times)
    spare_fits = saved.get("spare_fits", store.spare_fits)
    learner.write(values, targets, weights, keys, times, False)
    store.restore_counters(saved["latest"], saved["next_key"])
    store.declare(map(operator.index, saved["declared"]))
    store.changed, store.shows_deleted = (
        saved[n] is not False for n in ("changed", "shows_deleted")
    )
    store.spare_fits = spare_fits
    store.unused_index, store.keys_given = mark, given = saved["unused_index"], saved["keys_given"]
    require(type(mark) is int or mark in (None, "text"), "an index is of an unknown type")
    require(given is None or type(given) is bool, "the origin of the keys is unknown")
    return targets, effective


def _upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """With the fields that files before version 3 lack."""
    mark = saved.get("unused_index")
    absent = {
        "changed": True,
        "shows_deleted": saved.get("changed", True),  # any change may have been a deletion
        "declared": [],
        "keys_given": None if mark is None else False,
    }
    return absent | saved | {"unused_index": ANY_INTEGER if mark == "integer" else mark}
