"""The checks that saved splits pass, in every kind of tree. `tree/split.pxd` defines a split."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood.persistence.declared import require
from sapwood.table.cells import Kind
from sapwood.table.schema import Schema
from sapwood.tree.flat import Integers, runs, starts_of

NO_SET = -1  # in place of a set's size


def check_splits(schema: Schema, splits: NDArray[Any], sizes: Integers, codes: Integers) -> None:
    """`sizes` has the size of each split's set of categories, and `codes` those sets in a row."""
    require(splits["column"] < len(schema.names), "a split names no column")
    has_set = sizes != NO_SET
    check_sets(schema, splits["column"][has_set], sizes[has_set], codes)
    column, low, high = (splits[name][~has_set] for name in ("column", "low", "high"))
    is_number = np.array([schema.kind(at) == Kind.NUMBER for at in range(len(schema.names))], bool)
    is_threshold = (high == np.inf) | (np.isfinite(high) & is_number[column])
    is_category = low != -np.inf
    require(np.where(is_category, low == high, is_threshold), "a split does not suit its column")
    _check_categories(schema, column[is_category], low[is_category])


def check_sets(schema: Schema, columns: Integers, sizes: Integers, codes: Integers) -> None:
    has_categories = np.array([each is not None for each in schema.vocabularies], bool)
    require(has_categories[columns], "a set does not suit its column")
    check_lengths(sizes, len(codes))
    owners, ranks = runs(sizes)
    _check_categories(schema, columns[owners], codes)
    require(np.diff(codes, prepend=-1)[ranks > 0] > 0, "a set of categories is out of order")


def check_lengths(lengths: Integers, total: int) -> None:
    is_sound = (lengths >= 0).all() and lengths.sum(dtype=np.int64) == total < 2**30
    require(is_sound, "the lengths of sets or lists do not add up")


def _check_categories(schema: Schema, columns: Integers, codes: NDArray[Any]) -> None:
    """Each code must stand for a category of its column."""
    levels = [[] if each is None else each.values() for each in schema.vocabularies]
    counts = np.array([len(each) for each in levels], np.int64)
    is_code = (codes >= 0) & (codes < counts[columns]) & (codes == np.floor(codes))
    require(is_code, "a category does not suit its column")
    is_filled = np.array([level is not None for each in levels for level in each], bool)
    require(is_filled[starts_of(counts)[columns] + codes.astype(int)], "a category is unknown")
