"""Before a build reads a row: which methods it will use, its memory, and what it may cost."""

from libc.stdint cimport int64_t

from sapwood.splitting.job cimport Builder
from sapwood.splitting.node cimport Node, Tree


# An upper bound on a build's work, unless it grows much deeper than the tree has been.
# Bins are expected to rule out most rows, except `on_noise`.
cdef int64_t build_bound(const Tree* tree, const Node* source, bint on_noise) noexcept nogil
# Once a node's columns are screened and chosen: whether its subtree is sooner built by sorting.
cdef bint sorting_pays(const Builder* job) noexcept nogil
# The ALLOCATE stage. -1 if there is no memory.
cdef int allocate_workspace(Builder* job, int64_t* budget) noexcept nogil


cdef inline int64_t binned_level_work(int64_t columns) noexcept nogil:
    """Allowed for each row of a node that tries this many binned columns."""
    return 2 * columns + 10
