"""Coarse shares of a model's rows by column, against which a server measures drift.

No bin and no listed category stands for fewer than `FEWEST_ROWS` rows, and no edge tells a value
that only a few rows have.
"""

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cmp_to_key
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood.table.pieces import Floats
from sapwood.table.schema import Schema

BINS, FEWEST_ROWS, MOST_LISTED = 10, 20, 1000
_BLUR = 5  # an edge is the roundest number within this many rows of its place
_LEAST_SHARE = 1e-3


class Shares(NamedTuple):
    """One column's bins: those between the `edges`, then rare categories, then missing values."""

    codes: list[int] | None  # the common categories; the edges then divide this list's places
    edges: list[float]
    shares: list[float]  # 0 for a bin of too few rows
    rows: int  # how many were sampled

    def bins(self, values: Floats) -> NDArray[np.intp]:
        """The bin of each encoded value."""
        places = values if self.codes is None else _places(self.codes, values)
        bins = np.searchsorted(self.edges, places, side="right")
        bins[np.isnan(places)] = len(self.edges) + 1
        bins[np.isnan(values)] = len(self.edges) + 2
        return bins


ByColumn = list[Shares | None]  # for each feature; empty for a model that holds no rows


def stability_index(shares: list[float], rows: int, bins: NDArray[np.integer]) -> float:
    """The population stability index of these bins, against the shares of `rows` sampled rows."""
    seen, expected = np.bincount(bins, minlength=len(shares)) / len(bins), np.array(shares)
    # A hidden share may be anything below the least that is shown, so only more than that is news.
    expected = np.where(expected > 0, expected, np.minimum(seen, FEWEST_ROWS / rows))
    seen, expected = np.maximum(seen, _LEAST_SHARE), np.maximum(expected, _LEAST_SHARE)
    return float(((seen - expected) * np.log(seen / expected)).sum())


def sample_size(schema: Schema) -> int:
    """Enough rows that chance adds about 0.005 to the index, but fewer of a wide table."""
    return min(max(200_000 // max(len(schema.names), 1), 500), 2000)


def measure(schema: Schema, sample: Floats, counts: Mapping[int, NDArray[np.int64]]) -> ByColumn:
    """For each feature, from some encoded rows and from how many of all rows have each category.

    Dates get none, since requests are always later than the rows.
    """
    found: ByColumn = [None] * len(schema.features)
    if len(sample) < FEWEST_ROWS:
        return found
    for at, column in enumerate(schema.sources):
        if schema.form(column) == "date":
            continue
        values, vocabulary = np.ascontiguousarray(sample[:, column]), schema.vocabularies[column]
        codes = None
        if vocabulary is not None:
            codes = sorted(_common(counts[column]), key=cmp_to_key(vocabulary.compare))
        places = np.sort(values if codes is None else _places(codes, values))
        edges = _edges(places[: np.searchsorted(places, np.nan)])
        sizes = np.bincount(Shares(codes, edges, [], 0).bins(values), minlength=len(edges) + 3)
        sizes[sizes < FEWEST_ROWS] = 0
        found[at] = Shares(codes, edges, (sizes / len(sample)).round(3).tolist(), len(sample))
    return found


def _common(counts: NDArray[np.int64]) -> list[int]:
    codes = np.flatnonzero(counts >= FEWEST_ROWS)
    if len(codes) > MOST_LISTED:
        codes = codes[counts[codes] > np.sort(counts[codes])[-MOST_LISTED - 1]]
    return list(codes.tolist())


def _places(codes: list[int], values: Floats) -> Floats:
    """Each value's place among the codes, or NaN."""
    table = np.full(max(codes, default=0) + 2, np.nan)
    table[codes] = np.arange(len(codes))
    places: Floats = table[np.where((values >= 0) & (values < len(table)), values, -1).astype(int)]
    return places


def _edges(ordered: Floats) -> list[float]:
    """Near the deciles, and on both sides of a value that many rows share."""
    if (rows := len(ordered)) < 2 * (least := FEWEST_ROWS + 2 * _BLUR):
        return []
    deciles = ordered[np.arange(1, BINS) * rows // BINS]
    cuts = {
        *ordered.searchsorted(deciles).tolist(),
        *ordered.searchsorted(deciles, "right").tolist(),
    }
    edges, last = [], 0
    for cut in sorted(cuts):
        if last + least <= cut <= rows - least:
            edges.append(_roundest(float(ordered[cut - _BLUR]), float(ordered[cut + _BLUR - 1])))
            last = cut
    return edges


def _roundest(low: float, high: float) -> float:
    """A number of few digits that is above `low`, and not above `high`."""
    coarsest = -math.ceil(math.log10(min(high - low, sys.float_info.max))) - 1
    for digits in range(coarsest, coarsest + 4):
        with suppress(OverflowError):  # it was rounded up past the largest float
            if low < (edge := round(low / 2 + high / 2, digits) + 0.0) <= high:  # never -0.0
                return edge
    return high  # they differ in the last bit


def recoded(columns: ByColumn, old: Schema, new: Schema) -> ByColumn:
    """The same shares, for a schema that numbers the categories otherwise."""

    def moved(own: Shares | None, column: int) -> Shares | None:
        before, after = old.vocabularies[column], new.vocabularies[column]
        if own is None or not own.codes or before is None or after is None:
            return own
        return own._replace(codes=[after.find(before.value(code)) for code in own.codes])

    return list(map(moved, columns, old.sources))


def restored(stored: Any, schema: Schema) -> ByColumn:
    """The shares in a file, checked."""
    columns = [None if each is None else Shares(*each) for each in stored]
    for own, column in zip(columns, schema.sources, strict=bool(columns)):
        if own is None:
            continue
        vocabulary, numbers = schema.vocabularies[column], [*own.edges, *own.shares]
        if not (
            (own.codes is None) == (vocabulary is None)
            and all(type(c) is int and 0 <= c < len(vocabulary or ()) for c in own.codes or ())
            and all(type(number) is float and math.isfinite(number) for number in numbers)
            and len(own.shares) == len(own.edges) + 3 <= 3 * BINS
            and type(own.rows) is int
            and FEWEST_ROWS <= own.rows < 2**32
        ):
            raise ValueError("its shares of rows are damaged")
    return columns
