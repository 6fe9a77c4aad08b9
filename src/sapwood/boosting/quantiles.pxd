"""Weighted quantiles of a node's residuals, by a radix selection that can pause anywhere.

A quantile is the lowest residual with at least that share of the weight at or below it.
"""

from libc.stdint cimport int32_t

from sapwood.boosting.job cimport Fit, Sequel


# Of the bud `fit.at`, into `fit.selection.found`: the loss's quantile and then, if three are
# `wanted`, those that lie `quantile_margin` below and above it. It overwrites the gradients.
cdef int find_quantiles(Fit* fit, int32_t wanted, Sequel sequel) noexcept nogil


cdef inline double quantile_margin(double quantile) noexcept nogil:
    return min(quantile, 1 - quantile) / 2
