"""Growing one tree best-first, from the gradients in `Grower.gradients` (Ke et al., 2017)."""

from sapwood.boosting.job cimport Fit, Outcome


# The root's rows are the lanes' `ranges[0]`, and their sums the lanes' `totals`. The leaves get no
# values yet.
cdef Outcome grow_tree(Fit* fit) noexcept nogil
