"""Shapley values in the user's terms: by column, and by class. `tree/shapley.pyx` computes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.model.threads import run_all, strides
from sapwood.table.pieces import Floats
from sapwood.table.schema import Schema
from sapwood.tree.flat import no_answer, runs
from sapwood.tree.shapley import shapley_values
from sapwood.tree.views import TreeViews

_FEWEST_ROWS = 64  # between two looks for Ctrl-C
_MOST_ROWS = 1040  # at once, so that they stay in the cache; a power of two would share its lines


class Terms(NamedTuple):
    """What is explained, for one class: `start`, plus each tree's factor times its leaf's value."""

    values: Floats  # by node
    factors: Floats
    start: float


def explained_labels(schema: Schema) -> list[Any]:
    """The classes that get values. Of two only the second does, and a regressor has [None]."""
    if schema.labels is None:
        return [None]
    labels = [schema.labels.value(code) for code in schema.labels.codes()]
    return labels[1:] if len(labels) == 2 else labels


def shap_values(trees: TreeViews, rows: Floats, labels: Sequence[Any], threads: int) -> Floats:
    """For encoded rows, an array of rows × (columns + 1) × labels."""
    if trees.flat.naive_bayes:
        raise ValueError(
            "naive-Bayes leaves have no exact Shapley values, since their answer depends on the "
            'whole row; use leaf_prediction="majority", or explain()'
        )
    if not trees.flat.has_answer:
        raise no_answer()
    found = np.zeros((len(rows), len(trees.schema.features) + 1, len(labels)))
    for at, label in enumerate(labels):
        if trees.classes is None or label in trees.classes:  # a shard may not have met it
            _fill(found[:, :, at], trees, rows, terms_of(trees, label), threads)
    return found


def _fill(out: Floats, trees: TreeViews, rows: Floats, terms: Terms, threads: int) -> None:
    def fill(part: slice) -> None:
        out[part] = values_of(trees, rows[part], terms)

    for part in strides(len(rows), _FEWEST_ROWS * threads):
        size = min(-((part.start - part.stop) // threads), _MOST_ROWS)
        starts = range(part.start, part.stop, size)
        run_all(fill, [slice(row, min(row + size, part.stop)) for row in starts], threads)


def values_of(trees: TreeViews, rows: Floats, terms: Terms) -> Floats:
    """Each row's values for one class, and then its base."""
    found = shapley_values(trees.flat, terms.values, terms.factors, rows)
    return np.column_stack([trees.schema.by_feature(found[:, :-1]), terms.start + found[:, -1]])


def terms_of(trees: TreeViews, label: Any) -> Terms:
    place = 0 if trees.classes is None else trees.classes.index(label)
    return _raw_score(trees, place) if trees.is_summed else _mean_answer(trees, place)


def _raw_score(trees: TreeViews, place: int) -> Terms:
    places, starts = trees.raw_scores(by_class=True)
    signs = np.zeros(len(starts))
    if len(starts) == 2:  # two classes have one score, which is negated for the first
        signs[1 - place] = -1
    signs[place] = 1
    factors = np.append(signs[places], 0.0)[trees.flat.outputs()]
    return Terms(trees.flat.values(), factors, float(signs @ starts))


def _mean_answer(trees: TreeViews, place: int) -> Terms:
    """A class's probability, or the predicted value."""
    flat = trees.flat
    factors = (1 - trees.doubt) * flat.votes / flat.votes.sum()
    if trees.schema.labels is None:
        return Terms(flat.values(), factors, 0.0)
    own = flat.answers["output"] == trees.schema.labels.codes()[place]
    values = np.zeros(len(flat.nodes))
    values[runs(flat.answer_counts)[0][own]] = flat.answers["answer"][own]
    return Terms(values[flat.speakers], factors, trees.doubt and trees.doubt * trees.prior[place])


def without_lone_class(values: Floats) -> Floats:
    return values[:, :, 0] if values.shape[2] == 1 else values
