"""Prediction intervals, from a regressor's errors on rows that it had not learned.

This is split conformal prediction with errors divided by their usual size (Lei et al., 2018), so
that an interval is wider where the predictions have been worse.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sapwood.persistence.declared import LARGEST, Array, Number, checked, require
from sapwood.table.pieces import Floats

MOST_COVERAGE = 0.999
_MOST_QUANTILES = 1999  # enough for that
_MOST_BANDS, _LEAST_IN_BAND = 10, 100
_WILD = 0.95  # past this quantile of its band, an error adds no more to the band's scale
_LEAST_SCALE = 0.01  # of the largest
_SAVED: dict[str, Array | Number] = {
    "centres": Array("f8", "bands"),
    "scales": Array("f8", "bands", within=(math.ulp(0), LARGEST)),
    "quantiles": Array("f8", "quantiles"),
    "lowest": Number(float, -math.inf),
}


@dataclass(frozen=True)
class ErrorTable:
    """All that intervals need. It holds no row's prediction or target."""

    centres: Floats  # the mean prediction in each band of predictions
    scales: Floats  # the usual size of an error there
    quantiles: Floats  # of error / scale; n of them part the chances into n + 1 equal shares
    lowest: float  # the lowest target that there can be

    def bounds(self, predictions: Floats, coverage: Any) -> Floats:
        """Each prediction's lower and upper bound. A target is as likely to miss either."""
        if not isinstance(coverage, Real) or coverage <= 0 or not coverage <= MOST_COVERAGE:
            raise ValueError(
                f"an interval's coverage must be above 0 and at most {MOST_COVERAGE}, "
                f"not {coverage!r:.60}"
            )
        count, tail = len(self.quantiles), (1 - float(coverage)) / 2
        if count < (needed := math.ceil(1 / tail - 1 - 1e-9)):
            raise ValueError(
                f"a coverage of {coverage} needs {needed:,} errors on rows that the model had not "
                f"learned, and it has {count:,}; insert more rows, or fit more with "
                'n_estimators="auto", which holds some out'
            )
        shares = np.arange(1, count + 1) / (count + 1)
        errors = np.interp([tail, 1 - tail], shares, self.quantiles)
        scales = np.interp(predictions, self.centres, self.scales)
        return np.maximum(predictions[:, None] + np.outer(scales, errors), self.lowest)


def tabulate(predicted: Floats, errors: Floats, weights: Floats, lowest: float) -> ErrorTable:
    """An error is a target less its prediction, and counts by its weight."""
    weights = weights / (weights.max(initial=0) or 1)
    order = np.lexsort([errors, predicted])
    order = order[(weights[order] > 0) & (abs(errors[order]) < 1e300)]
    if not len(order):
        return ErrorTable(np.zeros(1), np.ones(1), np.zeros(0), lowest)
    predicted, errors, weights = predicted[order], errors[order], weights[order]

    # Equal predictions share a band, since nothing would tell their rows apart later.
    count = min(max(len(errors) // _LEAST_IN_BAND, 1), _MOST_BANDS)
    cuts = np.searchsorted(predicted, predicted[np.arange(count) * len(errors) // count])
    bands = np.split(np.arange(len(errors)), np.unique(cuts)[1:])
    centres = np.array([(predicted[band] / len(band)).sum() for band in bands])
    scales = np.array([_usual_size(abs(errors[band]), weights[band]) for band in bands])
    scales = np.maximum(scales, _LEAST_SCALE * (scales.max() or abs(errors).max()) or 1)

    scaled = errors / np.interp(predicted, centres, scales)
    order = np.argsort(scaled, kind="stable")
    # Unequal weights make the errors worth fewer than they are (Kish's effective sample size).
    worth = weights.sum() ** 2 / (weights**2).sum()
    count = min(round(worth), _MOST_QUANTILES)
    # A new error is as likely to fall in any of the n + 1 gaps among n old ones.
    shares = np.cumsum(weights[order]) / weights.sum() * worth / (worth + 1)
    quantiles = np.interp(np.arange(1, count + 1) / (count + 1), shares, scaled[order])
    return ErrorTable(centres, scales, quantiles, lowest)


def _usual_size(sizes: Floats, weights: Floats) -> float:
    return float(np.average(np.minimum(sizes, np.quantile(sizes, _WILD)), weights=weights))


def restore_table(saved: dict[str, Any]) -> ErrorTable:
    """The table whose `vars` a predictor's file holds, checked."""
    table = ErrorTable(**checked(saved, _SAVED))
    in_order = (table.quantiles[:-1] <= table.quantiles[1:]).all()
    require(in_order and len(table.centres) > 0, "its table of errors is damaged")
    return table
