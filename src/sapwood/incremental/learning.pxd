"""One row's way through a tree, without the GIL. One thread at a time may use a tree."""

from libc.stdint cimport int32_t

from sapwood.incremental.nodes cimport TreeState


# Gives -1 if memory ran out; the tree is valid, and may have counted the row in part.
cdef int learn(TreeState* tree, const double* x, int32_t label, double weight) noexcept nogil
# The likeliest label's code; -1 before any row.
cdef int32_t predict(TreeState* tree, const double* x) noexcept nogil
# Add `scale` times each label's probability to `out`, at the label's code.
cdef void add_proba(TreeState* tree, const double* x, double scale, double* out) noexcept nogil
# Write the smoothed probabilities to the zeroed `out`.
cdef void smooth_proba(TreeState* tree, const double* x, double* out) noexcept nogil
