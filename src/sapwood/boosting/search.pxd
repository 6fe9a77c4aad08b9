"""The best split of a node in one column, from its histogram.

Of splits that gain the same, to seven digits, the first tried wins, so that rounding decides
nothing: the lowest column, missing values on the right, and the lowest threshold.
"""

from libc.stdint cimport int32_t

from sapwood.boosting.job cimport Bud, Candidate, Fit, Lane, Ranked, Sums


cdef extern from *:
    const double BETTER "(1 + 1e-7)"

cdef Candidate search_column(
    const Fit* fit, Lane* lane, const Bud* bud, int32_t place
) noexcept nogil
# Order the node's categories by their mean gradient, and give how many there are.
cdef int32_t rank_categories(
    const Fit* fit, const Bud* bud, int32_t place, Ranked* ranked
) noexcept nogil
# The ratio -G / (H + ridge) of a part of the bud's rows, within what the constraints allow.
cdef double allowed_step(const Fit* fit, const Bud* bud, Sums sums) noexcept nogil
# Twice the loss that this step removes: G^2 / (H + ridge), unless a constraint holds it back.
cdef double allowed_merit(const Fit* fit, const Bud* bud, Sums sums) noexcept nogil
