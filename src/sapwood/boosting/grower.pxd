"""Growing one tree best-first, from the gradients in `fit.gradients` (Ke et al., 2017)."""

from sapwood.boosting.job cimport Fit, Sequel, Sums


# `fit.orders[0]` has every row in its own place, and `total` is their sum. Leaves get no values.
cdef int grow_tree(Fit* fit, Sums total, Sequel sequel) noexcept nogil
