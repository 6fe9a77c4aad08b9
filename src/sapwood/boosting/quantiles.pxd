"""Weighted quantiles of a node's residuals, by a radix selection that can pause anywhere.

A quantile is the lowest residual with at least that share of the weight at or below it.
"""

from libc.stdint cimport int32_t

from sapwood.boosting.job cimport Fit, Outcome


# Of a node of the grower, into `Selection.found`: the loss's quantile, and then those that lie
# `quantile_margin` below and above it. It overwrites the gradients.
cdef Outcome find_quantiles(Fit* fit, int32_t node) noexcept nogil


cdef inline double quantile_margin(double quantile) noexcept nogil:
    return min(quantile, 1 - quantile) / 2
