"""The search for a node's best split. It can pause anywhere.

A column is swept as a list of *items* in the order of their values: the node's rows in a sorted
column, or its groups of rows in a coded or a binned one.

Among splits within `TOLERANCE` times the node's impurity of the best, the first of these wins: the
lowest column; the lowest threshold or category, with "is missing" after them and sets of categories
last; missing values on the right. A first pass finds the best score, and where a tie is possible a
second pass over one column finds that split.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from sapwood.splitting.features cimport Features, value_of
from sapwood.splitting.gains cimport GainKind, Sides, Totals
from sapwood.splitting.grouping cimport Grouper, Groups
from sapwood.splitting.shortlist cimport Shortlist
from sapwood.kernels.sorting cimport id_of
from sapwood.splitting.subsets cimport Ordering
from sapwood.table.vocabulary cimport Lexicon


# A place among one column's items, from which the builder makes a Split.
cdef struct Cut:
    int32_t choice     # an index into `Scan.chosen`; -1 for no split
    int32_t last       # the last item on the left; for "is missing", the first missing one
    bint is_missing
    bint missing_left
    bint is_ordered    # `last` is a place in `Scan.ordering`, and not among the items
    int64_t weight     # on the left

cdef struct Scan:
    # Given
    GainKind kind
    Totals totals
    Sides start               # every row on the right
    Features* features
    Grouper grouper           # which also names the node and its rows
    Shortlist* shortlist
    bint tries_subsets
    const int32_t* chosen     # the columns to try, ascending
    int32_t chosen_count
    double* records           # room for the best score up to each of them
    # Found
    Cut cut
    double best
    # The column at hand. When the search is over, it is that of the cut
    int32_t choice
    int32_t column
    const Lexicon* categories  # NULL in a column of numbers
    const uint64_t* entries   # its items
    const double* values      # theirs by id, in a binned column; else NULL
    int32_t count
    int32_t present           # items with a value
    int32_t last_run          # where its highest value, or its missing ones, begin
    # On the way
    Groups groups[2]          # those of the best column so far, and of the column at hand
    Groups* filling
    Ordering ordering
    double bar                # the score that a split must beat, or in the second pass reach
    double runner_up          # the best score before the last improvement
    bint searching            # whether this is the second pass
    int stage
    int32_t at
    Sides sides
    Sides missing             # only the missing rows on the left
    int64_t stamps

cdef void scan_begin(Scan* scan) noexcept nogil
# Spends from `budget`; gives whether the search is over.
cdef bint scan_run(Scan* scan, int64_t* budget) noexcept nogil


cdef inline double item_value(const Scan* scan, int32_t place) noexcept nogil:
    if scan.values:
        return scan.values[id_of(scan.entries[place])]
    return value_of(scan.features, scan.column, scan.entries[place])
