"""`class_weight`, which multiplies each row's weight by a factor for its label.

The store applies the factors as it writes rows, so a learner only ever sees the product.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.store.rows import TOO_HEAVY, RowStore
from sapwood.table.batch import Batch, Floats
from sapwood.table.errors import RowValueError
from sapwood.table.schema import MAX_MAGNITUDE
from sapwood.table.spellings import folded
from sapwood.table.vocabulary import Vocabulary

_HEAVIEST = MAX_MAGNITUDE * (1 - 1e-15)  # so that rounding cannot pass the limit


def effective_weights(store: RowStore, batch: Batch) -> Floats:
    """The weights that a learner will see for these rows."""
    if not store.class_weights:
        return batch.weights
    labels, indexes = labels_of(batch)
    with np.errstate(over="ignore"):
        weights: Floats = batch.weights * np.array([*map(store.class_weight, labels)])[indexes]
    if (heavy := weights > MAX_MAGNITUDE).any():
        raise RowValueError(TOO_HEAVY, "sample_weight", int(heavy.argmax()))
    return weights


def balanced_weights(batch: Batch, chosen: Any = slice(None)) -> dict[Any, float]:
    """The factors that give each class of the chosen rows the same total weight.

    The sums are exact, so the factors do not depend on the order of the rows.
    """
    labels, indexes = labels_of(batch)
    indexes, weights = indexes[chosen], batch.weights[chosen]
    ends = np.cumsum(np.bincount(indexes, minlength=len(labels)))
    by_class = np.split(weights[np.argsort(indexes)], ends)[:-1]
    present = {label: own for label, own in zip(labels, by_class, strict=True) if own.any()}
    totals = {label: math.fsum(own) for label, own in present.items()}
    whole = math.fsum(totals.values())
    # Where the weights are near their limit, a factor stops short of taking a row beyond it.
    most = {label: _HEAVIEST / max(float(own.max()), 1) for label, own in present.items()}
    return {label: min(whole / (len(totals) * own), most[label]) for label, own in totals.items()}


def new_balance(store: RowStore) -> dict[Any, float] | None:
    """The "balanced" factors of the rows held; None unless they differ from those in force."""
    if store.settings.class_weight != "balanced":
        return None
    _, values, targets, weights, _ = store.read(given_weights=True)
    factors = balanced_weights(Batch(store.schema, values, targets, weights))
    return None if factors == store.class_weights else factors


def check_some_weight(store: RowStore, batch: Batch) -> None:
    if batch.weights.any() and not effective_weights(store, batch).any():
        raise ValueError("class_weight makes the weight of every row zero")


def check_new_labels(store: RowStore, batch: Batch) -> None:
    for new in (batch.new_labels, batch.announced):
        if new is not None:
            check_named_labels(store.settings.class_weight, new.levels)


def check_named_labels(class_weight: Any, labels: Iterable[Any]) -> None:
    """Refuse a dict of class weights that would miss these labels by their type or spelling."""
    if not isinstance(class_weight, Mapping):
        return
    named = _vocabulary(class_weight)
    spellings = {folded(str(name)): name for name in class_weight}
    by_type = {isinstance(name, str): name for name in class_weight}
    for label in labels:
        # Text and other types are never labels of one model, so such a name can match none.
        meant = by_type.get(not isinstance(label, str))
        if named.find(label) < 0:
            meant = spellings.get(folded(str(label)), meant)
        if meant is not None:
            raise ValueError(
                f"class_weight names the label {meant!r}, but the labels are such as {label!r}; "
                "write its keys as the labels are written"
            )


def check_fit_labels(class_weight: Any, labels: Iterable[Any]) -> None:
    """Also refuse a name that none of a fit's labels has, while one of those has no weight.

    A label that has yet to arrive is no mistake where all the others have their weights.
    """
    if not isinstance(class_weight, Mapping):
        return
    check_named_labels(class_weight, labels := list(labels))
    named, present = _vocabulary(class_weight), _vocabulary(labels)
    absent = [name for name in class_weight if present.find(name) < 0]
    unnamed = [label for label in labels if named.find(label) < 0]
    if absent and unnamed:
        raise ValueError(
            f"class_weight names the label {absent[0]!r}, which no row has, and not "
            f"{unnamed[0]!r}; correct it, or if its rows are yet to come, give every label a weight"
        )


def _vocabulary(labels: Iterable[Any]) -> Vocabulary:
    vocabulary = Vocabulary()
    for label in labels:
        vocabulary.add(label, 0)
    return vocabulary


def labels_of(batch: Batch) -> tuple[list[Any], NDArray[Any]]:
    """The batch's distinct labels, and each row's index among them."""
    if batch.new_labels is not None:
        return batch.new_labels.levels, batch.new_labels.indexes
    assert batch.schema.labels is not None
    codes, indexes = np.unique(batch.targets, return_inverse=True)
    return [batch.schema.labels.value(int(code)) for code in codes], indexes
