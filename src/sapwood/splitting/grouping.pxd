"""Counting a node's rows by their value in a coded column, which takes the place of sorting them.

The rows that share a value and a label become one *group*, which a scan moves like one heavy row.
All sums are integers, so the groups give exactly the scores that the rows would.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from sapwood.kernels.carving cimport Workspace
from sapwood.splitting.features cimport MOST_CELLS, Feature, Features
from sapwood.splitting.gains cimport Items
from sapwood.splitting.node cimport Node


# One column's groups, in the order of their values.
cdef struct Groups:
    int32_t column      # -1 if they are not this node's
    int32_t count
    uint64_t* entries   # like a sorted column's; an id is the group's place in the arrays below
    int64_t* weights
    int64_t* sizes
    int64_t* targets
    uint32_t* classes
    double* values      # in a binned column

cdef struct Grouper:
    # Given for each node
    const Node* node
    const uint32_t* ids  # of the build, ordered so that the node and its sibling have their ranges
    Items rows           # `targets` is NULL in a classifier
    # A few sums for each cell, side by side. They are zero between two columns.
    int64_t* sums
    size_t zeroed        # how many of their bytes have been made ready
    uint64_t marks[MOST_CELLS >> 6]  # where rows are fewer than cells, a bit for each cell in use
    uint64_t marked_words             # and a bit for each word of `marks` in use
    # The column at hand
    Feature* feature
    int32_t cells
    int method
    bint subtracts
    int32_t at           # in `ids`
    int32_t stop


cdef void grouper_lay_out(
    Grouper* grouper, Groups* pair, const Features* features, Workspace* space
) noexcept nogil
cdef void group_begin(Grouper* grouper, Features* features, int32_t column) noexcept nogil
# Spends from `budget`, and may overdraw by O(MOST_CELLS). Gives whether the groups are made.
cdef bint group_run(
    Grouper* grouper, const Features* features, Groups* groups, int64_t* budget
) noexcept nogil
