"""The rounds of boosting. `ROUND` in the .pyx file lists the stages of one."""

from sapwood.boosting.job cimport Fit, Outcome


# Grow all the member's trees, once the rows are binned and its base scores and scale are known.
cdef Outcome boost(Fit* fit) noexcept nogil
