"""Checked rows in a form that can be divided among shards, written down and joined again."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.model import parameters
from sapwood.model.shard_input import as_dates
from sapwood.persistence.values import storable_categories
from sapwood.store.base import KeyedModel
from sapwood.store.checks.inputs import read_keys
from sapwood.store.class_weights import check_new_labels, effective_weights
from sapwood.store.interface import KeyedHandle
from sapwood.store.rows import Keys
from sapwood.table.alignment import check_aligned
from sapwood.table.batch import Batch, Floats, read_examples
from sapwood.table.cells import Kind
from sapwood.table.columns import Coded, Column, Frame
from sapwood.table.schema import Schema
from sapwood.table.slicing import join_columns

Ensemble = KeyedModel[Any]  # a shard's model: a dynamic forest, or boosting
Outline = dict[str, Any]  # a schema's state without its categories: what all shards agree on
Positions = NDArray[np.intp]


def shard_of(keys: NDArray[Any], shards: int) -> NDArray[np.intp]:
    """Each key's shard, which is the same on every machine.

    The hash must be unrelated to the one that picks a row's trees inside a shard.
    """
    if keys.dtype == object:
        numbers = [zlib.crc32(key.encode()) if isinstance(key, str) else key for key in keys]
        keys = np.array(numbers, dtype=np.int64)
    x = keys.astype(np.uint64)
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):  # the finaliser of MurmurHash3
        x = (x ^ x >> 33) * np.uint64(factor)
    return ((x ^ x >> 33) % shards).astype(np.intp)


def divide(keys: NDArray[Any], shards: int) -> Iterator[tuple[int, Positions]]:
    """Each shard that has any of the keys, with their positions in order."""
    homes = shard_of(keys, shards)
    order = np.argsort(homes, kind="stable")
    for shard, positions in enumerate(np.split(order, np.bincount(homes).cumsum()[:-1])):
        if len(positions):
            yield shard, positions


def plain_keys(keys: NDArray[Any]) -> NDArray[Any] | list[Any]:
    """The keys in a form that can be saved: an array of integers, or else a list."""
    return keys.tolist() if keys.dtype == object else keys


def key_after(keys: NDArray[Any]) -> int:
    """The first default key that is above all of these. Default keys are never negative."""
    if keys.dtype == object:
        keys = np.array([key for key in keys if not isinstance(key, str)], dtype=np.int64)
    return int(keys.max(initial=-1)) + 1


def new_schema(forest: Ensemble, outline: Outline | None = None) -> Schema:
    """Unlike a model's own schema, this one never drops a label for having no rows here."""
    declared = parameters.column_list("categorical_features", forest.categorical_features)
    schema = Schema(KeyedHandle(forest).classifies, declared, forest.unknown_features == "add")
    if outline:
        schema.restore(outline)
    return schema


def read_checked(
    forest: Ensemble, outline: Outline | None, X: Any, y: Any, weights: Any, keys: Any
) -> Batch:
    """Read rows, and refuse all that one model with the ensemble's columns and labels would."""
    check_aligned(X=X, y=y, sample_weight=weights, keys=keys)
    batch = read_examples(new_schema(forest, outline), X, y, weights, "ShardedForest")
    learner = KeyedHandle(forest).new_learner()
    learner.check_batch(batch)
    check_new_labels(learner.rows, batch)
    effective_weights(learner.rows, batch)
    return batch


def outline_of(schema: Schema) -> Outline:
    """The schema's state without its categories and missing values, of which each shard knows."""
    state = {**schema.state(), "missing": []}
    return {**state, "categories": [None if each is None else [] for each in state["categories"]]}


def merge_outlines(forest: Ensemble, outlines: Sequence[Outline]) -> Outline:
    """One outline for all the partitions of a table. It is an error if they disagree."""
    schema, learner = new_schema(forest, outlines[0]), KeyedHandle(forest).new_learner()
    for outline in outlines[1:]:
        if any(outline.get(part) != outlines[0].get(part) for part in ("names", "headings")):
            raise ValueError("the partitions of X have different columns")
        for column, kind in enumerate(outline["kinds"]):
            schema.set_kind(column, kind, outline["forms"][column])
            if kind not in (Kind.UNTYPED, schema.kind(column)):
                name = schema.names[column]
                raise ValueError(f"column {name!r} has numbers in one partition, text in another")
        if labels := outline["labels"]:
            learner.check_batch(Batch(schema, announced=Coded(np.arange(len(labels)), labels)))
        for label in labels or ():
            assert schema.labels is not None
            if schema.labels.find(label, schema.call) < 0:
                schema.check_label(label)
                schema.check_class_room(1)
                schema.labels.add(label, schema.call)
    return outline_of(schema)


@dataclass(frozen=True)
class Rows:
    """One shard's part of a batch. A category or a label is held as its place in a list.

    All the fields are plain values or arrays, so `vars(rows)` can be saved to a file.
    """

    names: list[str | int]
    values: Floats
    categories: list[list[Any] | None]  # by column
    targets: Floats
    labels: list[Any] | None
    weights: Floats
    keys: NDArray[np.int64] | list[Any]
    headings: list[str] | None = None  # a frame's labels, where none of them was a string
    dates: list[int] = field(default_factory=list)  # the columns whose numbers stand for dates


def divide_batch(batch: Batch, keys: Keys, shards: int) -> Iterator[tuple[int, Positions, Rows]]:
    """Each shard's rows and their positions, with only the categories and labels that they use."""
    batch.adopt()
    state, every_key = batch.schema.state(), keys.array()
    names, headings = state["names"], state.get("headings")
    dates = [column for column, form in enumerate(state["forms"]) if form == "date"]
    for shard, at in divide(every_key, shards):
        values, targets = batch.values[at], batch.targets[at]
        categories = [_recode(values[:, i], each) for i, each in enumerate(state["categories"])]
        categories = [each and storable_categories(each) for each in categories]
        labels, own_keys = _recode(targets, state["labels"]), plain_keys(every_key[at])
        weights = batch.weights[at]
        part = Rows(names, values, categories, targets, labels, weights, own_keys, headings, dates)
        yield shard, at, part


def _recode(codes: Floats, levels: list[Any] | None) -> list[Any] | None:
    """Number the levels that occur from 0, in place, and give those levels."""
    if levels is None:
        return None
    present = ~np.isnan(codes)
    used, codes[present] = np.unique(codes[present], return_inverse=True)
    return [levels[int(code)] for code in used]


def joined(parts: Sequence[Rows], checked: bool = True) -> tuple[Frame, Column, Floats, Keys]:
    """The features, targets, weights and keys of parts that have the same columns."""
    names, keys = parts[0].names, [part.keys for part in parts]
    columns = [
        _column([(part.values[:, index], part.categories[index]) for part in parts])
        for index in range(len(names))
    ]
    for index in {index for part in parts for index in part.dates}:
        columns[index] = as_dates(columns[index])
    if any(isinstance(each, list) for each in keys):
        keys = [np.array(each, dtype=object) for each in keys]
    X = Frame(sum(map(len, keys)), columns, names, sparse_keys=True, checked=checked)
    if len(parts[0].headings or ()) == len(names) > 0:  # so that a shard matches by label too
        X = Frame(X.rows, columns, headings=parts[0].headings, checked=checked)
    y = _column([(part.targets, part.labels) for part in parts])
    return X, y, np.concatenate([part.weights for part in parts]), read_keys(np.concatenate(keys))


def _column(parts: Sequence[tuple[Floats, list[Any] | None]]) -> Column:
    if all(levels is None for _, levels in parts):
        return np.concatenate([numbers for numbers, _ in parts])
    indexes = [np.nan_to_num(codes, nan=-1).astype(np.int64) for codes, _ in parts]
    return join_columns([Coded(indexes[at], levels or []) for at, (_, levels) in enumerate(parts)])
