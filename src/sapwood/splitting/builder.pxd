"""GREEDY (Algorithm 1) as a job that can pause anywhere. Both schedules, and `fit`, run this one.

It copies a node's rows as of one tick (`collecting`), puts each column once into a form that suits
it (`features`), and decides node after node. A level costs O(rows * columns).
"""

from libc.stdint cimport int64_t

from sapwood.kernels.memory cimport pool_give
from sapwood.splitting.job cimport Builder, Scope
from sapwood.splitting.node cimport Base, Node, Tree


cdef enum Progress:
    NO_MEMORY = -1
    PAUSED = 0
    BUILT = 1


# O(1): the rows are read later, as they were at `tick`.
cdef void build_begin(
    Builder* job, Tree* tree, const Node* source, int64_t tick, Scope scope
) noexcept nogil
# Spends from `budget`, and may overdraw by O(columns + classes).
cdef Progress build_run(Builder* job, int64_t* budget) noexcept nogil
# Frees the job. Gives its tree if that was built; an unfinished one becomes garbage.
cdef Node* build_end(Builder* job) noexcept nogil


cdef inline bint is_stub(const Node* node) noexcept nogil:
    """Whether a new node stands for its twin, which has the same rows and has seen no update."""
    cdef const Node* twin = node.twin
    return twin and twin.base and not twin.stale_rows and twin.built_rows == node.built_rows


cdef inline void release_base(const Tree* tree, Base* base) noexcept nogil:
    if base:
        base.users -= 1
        if not base.users:
            pool_give(tree.pool, base, base.size)
