"""GREEDY (Algorithm 1) as a job that can pause anywhere. Both schedules, and `fit`, run this one.

It copies a node's rows as of one tick, sorts each column once, and then partitions the sorted
columns down the tree, so a level costs O(rows * columns).
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from sapwood.kernels.intrinsics cimport bit_length
from sapwood.kernels.memory cimport pool_give
from sapwood.splitting.fixed_point cimport Weigher
from sapwood.splitting.node cimport Base, Node, Tree
from sapwood.splitting.scan cimport Scan
from sapwood.splitting.sorting cimport Sorter
from sapwood.store.update_log cimport Cursor


cdef enum:
    # The work charged for collecting a row and for gathering a value, where a step of a scan is 1.
    # They are read from all over the store into untouched pages, which takes that much longer.
    COLLECT_WORK = 16
    GATHER_WORK = 5

cdef enum Scope:
    SUBTREE     # on the rows that the node has seen
    WHOLE_TREE  # the root's, with the updates that the tree has not applied yet
    ONE_NODE    # only the node's own decision; the result has a test but no children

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

    int stage
    int32_t at
    Node* top              # the result
    bint top_splits
    Node* node             # being decided
    Node* waiting
    Base* base
    int32_t height
    int64_t spent

    char* workspace
    size_t workspace_size
    uint32_t* slots        # by id, a row's number within the job
    uint32_t* ids          # ordered so that each node has a range
    uint8_t* sides         # by id
    uint64_t** columns
    uint8_t* is_sorted     # by column
    uint8_t* is_chosen
    int32_t* draw          # the columns, shuffled as far as needed
    int32_t* chosen
    uint64_t* free_column
    bint gathered
    bint sorting
    int32_t column
    int32_t kept           # on the left so far
    int32_t moved          # on the right

    Weigher weigher
    Sorter sorter
    Scan scan


# O(1): the rows are read later, as they were at `tick`.
cdef void build_begin(
    Builder* job, Tree* tree, const Node* source, int64_t tick, Scope scope
) noexcept nogil
# Spends from `budget`, and may overdraw by O(columns + classes).
cdef Progress build_run(Builder* job, int64_t* budget) noexcept nogil
# Frees the job. Gives its tree if that was built; an unfinished one becomes garbage.
cdef Node* build_end(Builder* job) noexcept nogil


cdef inline int64_t build_bound(const Tree* tree, const Node* source) noexcept nogil:
    """An upper bound on a build's work, unless it grows much deeper than the tree has been."""
    cdef int64_t rows = source.tally.rows, width = tree.store.layout.width
    cdef int64_t levels = max(tree.height - source.depth, bit_length(rows | 1)) + 2
    levels = min(levels, tree.rule.max_depth - source.depth)
    return COLLECT_WORK * (source.built_rows + source.log.count) + rows * (
        (GATHER_WORK + 6) * width + levels * (3 * width + 6)
    )


cdef inline void release_base(const Tree* tree, Base* base) noexcept nogil:
    if base:
        base.users -= 1
        if not base.users:
            pool_give(tree.pool, base, base.size)
