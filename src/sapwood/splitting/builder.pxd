"""GREEDY (Algorithm 1) as a job that can pause anywhere. Both schedules, and `fit`, run this one.

It copies a node's rows as of one tick, puts each column once into a form that needs no further
sorting (see `features`), and decides node after node. A level costs O(rows * columns).
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from sapwood.kernels.memory cimport pool_give
from sapwood.splitting.cuts cimport Cutter
from sapwood.splitting.features cimport Features
from sapwood.splitting.fixed_point cimport Weigher
from sapwood.splitting.node cimport Base, Node, Tree
from sapwood.splitting.scan cimport Scan
from sapwood.splitting.workspace cimport Workspace
from sapwood.store.update_log cimport Cursor


cdef enum Scope:
    SUBTREE      # on the rows that the node has seen
    WHOLE_TREE   # the root's, with the updates that the tree has not applied yet
    STALE_NODES  # like SUBTREE, but it leaves a stub wherever the old subtree can be kept

cdef enum Progress:
    NO_MEMORY = -1
    PAUSED = 0
    BUILT = 1

cdef struct Builder:
    Tree* tree
    const Node* source     # whose rows are read; it must outlive the job
    Scope scope
    int64_t tick           # rows deleted later still count
    Cursor logged          # in the source's log
    int64_t logged_end
    Cursor unapplied       # in the tree's history
    int64_t unapplied_end
    int32_t rows
    int32_t width
    int32_t wanted         # how many columns a node tries

    int stage
    int32_t at
    int32_t found          # rows collected, or columns chosen
    int32_t ones           # of those rows, the ones numbered from the end
    int32_t drawn          # columns considered
    Node* top              # the result
    Node* node             # being decided
    Node* waiting
    Base* base
    int32_t height
    int64_t spent

    Workspace space
    uint32_t* slots        # by id, a row's number within the job
    uint32_t* ids[2]       # for even and odd depths; ordered so that each node has a range
    uint8_t* is_chosen     # by column
    int32_t* draw          # the columns, shuffled as far as needed
    int32_t* chosen
    bint gathered

    Features features
    Weigher weigher
    Scan scan
    Cutter cutter


# O(1): the rows are read later, as they were at `tick`.
cdef void build_begin(
    Builder* job, Tree* tree, const Node* source, int64_t tick, Scope scope
) noexcept nogil
# Spends from `budget`, and may overdraw by O(columns + classes).
cdef Progress build_run(Builder* job, int64_t* budget) noexcept nogil
# Frees the job. Gives its tree if that was built; an unfinished one becomes garbage.
cdef Node* build_end(Builder* job) noexcept nogil
# An upper bound on a build's work, unless it grows much deeper than the tree has been.
cdef int64_t build_bound(const Tree* tree, const Node* source) noexcept nogil


cdef inline bint is_stub(const Node* node) noexcept nogil:
    """Whether a new node stands for its twin, which has the same rows and has seen no update."""
    cdef const Node* twin = node.twin
    return twin and twin.base and not twin.stale_rows and twin.built_rows == node.built_rows


cdef inline void release_base(const Tree* tree, Base* base) noexcept nogil:
    if base:
        base.users -= 1
        if not base.users:
            pool_give(tree.pool, base, base.size)
