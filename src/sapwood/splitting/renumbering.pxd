"""Giving a node's rows new ids that follow one another, in a build whose columns are all binned.

Deep in a tree, a node's ids are so far apart that each read of a cell misses the cache. So now and
then a node's cells are copied to the end of their arrays, where its subtree finds them together.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t

from sapwood.splitting.features cimport Features
from sapwood.splitting.node cimport Node


cdef enum:
    THINNING = 8            # a node is renumbered once it has this part of the ids around it
    FEWEST_TO_THIN = 1 << 15  # ids; fewer stay in the cache
    MOST_GENERATIONS = 8

# The range of the node that was renumbered, and where its new ids begin.
cdef struct Generation:
    int32_t start
    int32_t stop
    uint32_t first_id

cdef struct Renumberer:
    Generation generations[MOST_GENERATIONS]  # the first is the whole build
    int32_t newest
    int32_t column
    int32_t at


cdef inline size_t ids_needed(size_t rows) noexcept nogil:
    return rows + rows // (THINNING - 1) if rows >= FEWEST_TO_THIN else rows


# Gives whether the node is to be renumbered, and if so prepares for that.
cdef bint renumber_begin(Renumberer* renumberer, const Node* node, int32_t rows) noexcept nogil
# Spends from `budget`; gives whether it is done. `ids` are the node's own.
cdef bint renumber_run(
    Renumberer* renumberer, const Features* features, const Node* node, uint32_t* ids,
    int64_t* budget,
) noexcept nogil
