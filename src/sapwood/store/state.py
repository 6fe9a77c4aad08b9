"""The rows in a saved model, and the checks that they pass on their way back."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store import limits
from sapwood.store.class_weights import effective_weights
from sapwood.store.contents import RowStore
from sapwood.store.inputs import NO_TIME
from sapwood.store.key_checks import ANY_INTEGER
from sapwood.store.keyed import KeyedLearner
from sapwood.store.keys import Keys
from sapwood.store.settings import read_class_weight
from sapwood.table.batch import Batch, Floats
from sapwood.table.cells import Kind, find_infinity
from sapwood.table.schema import MAX_MAGNITUDE, Schema
from sapwood.table.vocabulary import Vocabulary


def save_rows(store: RowStore) -> dict[str, Any]:
    keys, values, targets, weights, times = store.read(given_weights=True)
    # A dict of class weights is saved with the parameters, but "balanced" ones are learned.
    balanced = store.class_weights if store.settings.class_weight == "balanced" else {}
    return {
        **store.counters(),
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


def restore_rows(learner: KeyedLearner, saved: dict[str, Any]) -> None:
    """Write the rows to an empty learner's store, where they take the slots from 1 in order."""
    schema, settings = learner.schema, learner.rows.settings
    keys, rows = saved["keys"], len(saved["keys"])
    keys = Keys(keys if isinstance(keys, list) else saved_array(keys, np.int64, rows))
    keys.check_distinct(ValueError)
    values = saved_array(saved["values"], np.float64, rows, len(schema.names))
    targets = saved_array(saved["targets"], np.float64, rows)
    weights = np.ones(rows) if saved["weights"] is None else saved["weights"]
    weights = saved_array(weights, np.float64, rows)
    times = None if saved["times"] is None else saved_array(saved["times"], np.int64, rows)
    _check_rows(schema, values, targets, weights)
    require(not 0 < settings.window_rows < rows, "there are more rows than the window holds")
    if settings.window_micros and rows:
        if times is None or (times == NO_TIME).any():
            raise ValueError("a row has no time")
        require(saved["latest"] - int(times.min()) <= settings.window_micros, "a row has expired")
        require(saved["latest"] >= int(times.max()), "a row is later than the latest time")
    schema.note_missing(values)  # before version 3, only the rows say so
    store = learner.rows
    if settings.class_weight == "balanced":
        balanced = read_class_weight(dict(saved["class_weights"]))
        assert isinstance(balanced, dict)
        store.weigh_classes(balanced)
    effective = effective_weights(store, Batch(schema, values, targets, weights))
    limits.check_rows(store, 0.0, targets, effective, times=times)
    spare_fits = saved.get("spare_fits", store.spare_fits)
    learner.write(values, targets, weights, keys, times, False)
    store.restore_counters(saved["latest"], saved["next_key"])
    # Files of version 1 have none of these.
    store.changed = saved.get("changed") is not False
    store.declare(map(operator.index, saved.get("declared", ())))
    mark = saved.get("unused_index")
    store.unused_index = mark = ANY_INTEGER if mark == "integer" else mark  # as in version 2
    require(type(mark) is int or mark in (None, "text"), "an index is of an unknown type")
    store.keys_given = given = saved.get("keys_given", None if mark is None else False)
    require(given is None or type(given) is bool, "the origin of the keys is unknown")
    # Before version 3, any change may have been a deletion.
    store.shows_deleted = saved.get("shows_deleted", store.changed) is not False
    store.spare_fits = spare_fits


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def saved_array(array: Any, dtype: Any, *shape: int) -> NDArray[Any]:
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape
    require(fits, "an array has the wrong type or shape")
    return np.asarray(np.require(array, requirements=["C", "A"]))


def check_codes(codes: Floats, vocabulary: Vocabulary | None) -> None:
    assert vocabulary is not None
    require(np.isin(codes, vocabulary.codes()).all(), "a category or label is unknown")


def _check_rows(schema: Schema, values: Floats, targets: Floats, weights: Floats) -> None:
    require(find_infinity(values) is None, "a value is infinite")
    require(((weights >= 0) & (weights <= MAX_MAGNITUDE)).all(), "a weight is out of range")
    for index, column in enumerate(values.T):
        if schema.kind(index) == Kind.CATEGORY:
            check_codes(column[~np.isnan(column)], schema.vocabularies[index])
        elif schema.kind(index) == Kind.UNTYPED:
            require(np.isnan(column).all(), "a column without a type has values")
    if schema.labels is None:
        within = np.abs(targets) <= MAX_MAGNITUDE / np.maximum(weights, 1)
        require(within.all(), "a target is out of range")
    else:
        check_codes(targets, schema.labels)
