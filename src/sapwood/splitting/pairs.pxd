"""The best split of a tiny node, for Gini with unit weights, by comparing every pair of its rows.

That takes no sort and hardly a branch. Among so few rows, two scores are either equal or much
further apart than the tolerance, so this finds exactly the split that a scan would.
"""

from libc.stdint cimport int32_t, uint32_t

from sapwood.splitting.node cimport Node, Tree
from sapwood.splitting.runs cimport Runs
from sapwood.store.rows cimport Store


cdef enum:
    TINY = 48  # rows

# One column's splits: for each row, the one whose left side ends with that row's value.
cdef struct Ratings:
    double values[TINY + 8]   # with room to fill the last lanes
    double purities[2][TINY]  # with the missing rows on the right, and on the left
    int32_t column
    int32_t missing           # rows

cdef struct Pairs:
    # Given for the build
    const Store* store
    const uint32_t* slots  # by id
    const Runs* runs       # the node's
    int32_t least_rows     # of a side
    # The node
    const uint32_t* ids    # its own
    int32_t count
    const double* rows[TINY]
    int32_t narrowest      # how many columns all of those have
    double squares         # the sum of its classes' squared sizes
    double best            # purity: the sum, over both sides, of such a sum over the side's size
    int winner             # which of the ratings are the best column's
    Ratings ratings[2]


cdef void pairs_begin(Pairs* pairs, const uint32_t* ids, int32_t count) noexcept nogil
# Find the rows in the store, where they may have moved during a pause.
cdef void pairs_resume(Pairs* pairs) noexcept nogil
# Try a column's splits, in any order of columns. Gives whether it has two values.
cdef bint pairs_try(Pairs* pairs, int32_t column) noexcept nogil
# Write the best split into the node, unless none gains enough. Gives whether it did.
cdef bint pairs_split(const Pairs* pairs, const Tree* tree, Node* node) noexcept nogil
# Copy the node's ids to `divided` as `route` does. Gives the number of rows on the left.
cdef int32_t pairs_route(const Pairs* pairs, const Node* node, uint32_t* divided) noexcept nogil
