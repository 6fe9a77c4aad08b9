"""The best split of a node in one column, from its histogram.

Of splits that gain the same, to seven digits, the first tried wins, so that rounding decides
nothing: the lowest column, missing values on the right, and the lowest threshold.
"""

from libc.stdint cimport int32_t

from sapwood.boosting.job cimport Grower, GrowingNode, Lane, Ranked, SplitInfo
from sapwood.boosting.losses cimport Sums


cdef extern from *:
    const double BETTER "(1 + 1e-7)"

cdef SplitInfo search_column(
    const Grower* g, Lane* lane, const GrowingNode* node, int32_t place
) noexcept nogil
# Order the node's categories by their mean gradient, and give how many there are.
cdef int32_t rank_categories(
    const Grower* g, const GrowingNode* node, int32_t place, Ranked* ranked
) noexcept nogil
# The ratio -G / (H + ridge) of a part of the node's rows, within what the constraints allow.
cdef double allowed_step(const Grower* g, const GrowingNode* node, Sums sums) noexcept nogil
# Twice the loss that this step removes: G^2 / (H + ridge), unless a constraint holds it back.
cdef double allowed_merit(const Grower* g, const GrowingNode* node, Sums sums) noexcept nogil
