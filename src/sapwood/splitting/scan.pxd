"""The search for a node's best split, over sorted columns. It can pause anywhere.

Among splits within `TOLERANCE` times the node's impurity of the best, the first of these wins: the
lowest column; the lowest threshold or category, with "is missing" last; missing values on the
right. A first pass finds the best score, and where a tie is possible a second pass over one column
finds that split.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from sapwood.splitting.gains cimport GainKind, Sides, Totals
from sapwood.store.rows cimport Store


cdef extern from *:
    const double TOLERANCE "1e-10"

# A place in one sorted column, from which the builder makes a Split.
cdef struct Cut:
    int32_t choice     # an index into `Scan.chosen`; -1 for no split
    int32_t last       # the last entry on the left; for "is missing", the first missing one
    bint is_missing
    bint missing_left
    int64_t weight     # on the left

cdef struct Scan:
    # Given
    GainKind kind
    Totals totals
    Sides start               # every row on the right
    uint64_t** columns        # sorted entries
    int32_t first             # the node's range of them
    int32_t rows
    const int32_t* chosen     # the columns to try, ascending
    int32_t chosen_count
    double* records           # room for the best score up to each of them
    const Store* store
    const uint32_t* slots     # by id
    # Found
    Cut cut
    double best
    # On the way
    double bar                # the score that a split must beat, or in the second pass reach
    double runner_up          # the best score before the last improvement
    bint searching            # whether this is the second pass
    int stage
    int32_t choice
    int32_t present           # rows with a value in this column
    int32_t last_run          # where its highest value, or its missing ones, begin
    int32_t at
    Sides sides
    Sides missing             # only the missing rows on the left
    int64_t stamps

cdef void scan_begin(Scan* scan) noexcept nogil
# Spends from `budget`; gives whether the search is over.
cdef bint scan_run(Scan* scan, int64_t* budget) noexcept nogil
