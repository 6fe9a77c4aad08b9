"""From the cut that a scan has found to a node's Split, and then to its children's rows.

Both steps can pause anywhere. They read the column that the scan has left at hand.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from sapwood.splitting.node cimport Node, Tree
from sapwood.splitting.scan cimport Scan


cdef enum:
    UNWEIGHED = -1  # a Split's side for missing values, until both children are tallied

cdef struct Cutter:
    uint8_t* sides         # by id, the child that a row takes; NULL where no column is sorted
    uint8_t* side_by_cell  # in a coded column by rank, and in a binned one by bin
    int step
    int32_t at
    int32_t kept           # categories in the set so far; then rows on the left
    int32_t moved          # rows on the right


cdef void cut_begin(Cutter* cutter) noexcept nogil
# Write the node's split. Gives 1 when that is done, 0 when paused, and -1 if memory ran out.
cdef int make_split(
    Cutter* cutter, const Scan* scan, const Tree* tree, Node* node, int64_t* budget
) noexcept nogil
# Copy the node's range of `ids` to that of `divided`, with the left child's rows first. Gives
# whether that is done; `kept` is then the number of those rows.
cdef bint route(
    Cutter* cutter, const Scan* scan, const uint32_t* ids, uint32_t* divided, int64_t* budget
) noexcept nogil
