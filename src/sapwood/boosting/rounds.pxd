"""The rounds of a fit: each row's gradients, a tree on them, its leaves' values, and new scores."""

from sapwood.boosting.job cimport Fit


# Once the rows are binned and the base scores are known. The last round ends the fit.
cdef int start_rounds(Fit* fit) noexcept nogil
