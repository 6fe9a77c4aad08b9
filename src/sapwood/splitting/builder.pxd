"""GREEDY (Algorithm 1) as a job that can pause anywhere. Both schedules, and `fit`, run this one.

It copies a node's rows as of one tick (`collecting`), puts each column once into a form that suits
it (`features`), and decides node after node (`stages`). A level costs O(rows * columns).
"""

from libc.stdint cimport int32_t, int64_t

from sapwood.splitting.node cimport Node, Tree


cdef enum Scope:
    SUBTREE      # on the rows that the node has seen
    WHOLE_TREE   # the root's, with the updates that the tree has not applied yet
    STALE_NODES  # like SUBTREE, but it leaves a stub wherever the old subtree can be kept

cdef struct Builder

# What a schedule sees of its builds, which run one at a time. It starts as zeros, and stays put.
cdef struct Build:
    Builder* job       # NULL unless one is under way
    int32_t height     # the depth of the deepest node so far
    int64_t foreseen   # what `build_bound` allowed for the binned parts that have begun


# The table for `Totals.x_log_x`.
cdef const double* x_log_x_table() noexcept nogil
# An upper bound on a build's work, unless it grows much deeper than the tree has been.
# Bins are expected to rule out most rows, except `on_noise`.
cdef int64_t build_bound(const Tree* tree, const Node* source, bint on_noise) noexcept nogil
# O(1): the rows are read later, as they were at `tick`.
cdef int build_begin(
    Build* build, Tree* tree, const Node* source, int64_t tick, Scope scope
) except -1 nogil
# Gives whether the tree is built. It spends from `budget`, may overdraw by O(columns + classes),
# and heeds Ctrl-C if the budget is large.
cdef int build_run(Build* build, int64_t* budget) except -1 nogil
# Frees the job. Gives its tree if that was built; an unfinished one becomes garbage.
# After a build without a pause, `trims` also returns a large workspace to the system.
cdef Node* build_end(Build* build, bint trims) noexcept nogil
