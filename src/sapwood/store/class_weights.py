"""`class_weight`, which multiplies each row's weight by a factor for its label.

The store applies the factors as it writes rows, so a learner only ever sees the product.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.contents import RowStore
from sapwood.table.batch import Batch, Floats
from sapwood.table.errors import RowValueError, warn
from sapwood.table.schema import MAX_MAGNITUDE
from sapwood.table.vocabulary import Vocabulary

TOO_HEAVY = f"times its class's weight, it is beyond {MAX_MAGNITUDE}"


def effective_weights(store: RowStore, batch: Batch) -> Floats:
    """The weights that a learner will see for these rows."""
    if not store.class_weights:
        return batch.weights
    labels, indexes = _labels_of(batch)
    with np.errstate(over="ignore"):
        weights: Floats = batch.weights * np.array([*map(store.class_weight, labels)])[indexes]
    if (heavy := weights > MAX_MAGNITUDE).any():
        raise RowValueError(TOO_HEAVY, "sample_weight", int(heavy.argmax()))
    return weights


def balanced_weights(batch: Batch, chosen: Any = slice(None)) -> dict[Any, float]:
    """The factors that give each class of the chosen rows the same total weight.

    The sums are exact, so the factors do not depend on the order of the rows.
    """
    labels, indexes = _labels_of(batch)
    indexes, weights = indexes[chosen], batch.weights[chosen]
    ends = np.cumsum(np.bincount(indexes, minlength=len(labels)))
    by_class = np.split(weights[np.argsort(indexes)], ends)[:-1]
    totals = {
        label: math.fsum(own) for label, own in zip(labels, by_class, strict=True) if own.any()
    }
    whole = math.fsum(totals.values())
    return {
        label: min(whole / (len(totals) * total), MAX_MAGNITUDE) for label, total in totals.items()
    }


def check_given_weights(store: RowStore, batch: Batch) -> None:
    """Look for a mistake in a dict of class weights, given all the rows of a fit."""
    if batch.weights.any() and not effective_weights(store, batch).any():
        raise ValueError("class_weight makes the weight of every row zero")
    present = Vocabulary()
    for label in _labels_of(batch)[0]:
        present.add(label, 0)
    absent = [label for label in store.class_weights if present.find(label) < 0]
    # A label that has yet to arrive is no mistake where all the others have their weights.
    if absent and len(store.class_weights) - len(absent) < len(present):
        warn(
            f"class_weight names the label {absent[0]!r}, which no row has; "
            f"the labels are such as {present.value(0)!r}"
        )


def _labels_of(batch: Batch) -> tuple[list[Any], NDArray[Any]]:
    """The batch's distinct labels, and each row's index among them."""
    if batch.new_labels is not None:
        return batch.new_labels.levels, batch.new_labels.indexes
    assert batch.schema.labels is not None
    codes, indexes = np.unique(batch.targets, return_inverse=True)
    return [batch.schema.labels.value(int(code)) for code in codes], indexes
