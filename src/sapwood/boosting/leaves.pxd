"""The last stages of a round: the values of a new tree's leaves, and the rows' new scores."""

from sapwood.boosting.job cimport Fit, Outcome


cdef Outcome set_leaf_values(Fit* fit) noexcept nogil
# This completes the tree, and counts it.
cdef Outcome update_scores(Fit* fit) noexcept nogil
