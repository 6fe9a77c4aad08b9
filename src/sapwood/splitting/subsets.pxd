"""Putting a node's categories in the order in which the best set of them is a prefix.

For a target, or for two classes, the best way to divide categories in two is to order them by their
mean, and to cut that order somewhere (Fisher, 1958; Breiman et al., 1984). Missing values count as
one more category. With more classes no one order does that, so each class's share gives one.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from sapwood.splitting.gains cimport GainKind, Totals
from sapwood.kernels.sorting cimport Sorter
from sapwood.splitting.tally cimport Tally
from sapwood.table.vocabulary cimport Lexicon


cdef enum:
    # Among more classes than this, only one with at least this part of the node's weight gives an
    # order. That keeps a node's work linear in its rows.
    MOST_ORDERINGS = 64

cdef struct Ordering:
    # Given
    Sorter* sorter
    const Lexicon* labels
    uint64_t* keys            # by item, its category's mean as an order key
    uint64_t* places          # entries that are ranked by key, with the items' places for ids
    # Made
    const uint64_t* entries   # the same with the items' own ids, to be swept like numbers
    int32_t label             # whose share is the mean; -1 before a column's first ordering
    int32_t class_index       # its place in `Totals.by_class`
    # On the way
    int step
    int32_t at
    int64_t weight            # of the category at hand
    int64_t sum

# Go on to the next label, by value, that gives an order. Gives whether there is one.
cdef bint next_ordering(
    Ordering* ordering, const Tally* tally, const Totals* totals, int64_t* budget
) noexcept nogil
# Spends from `budget`; gives whether the items are in order.
cdef bint order_items(
    Ordering* ordering,
    GainKind kind,
    const Totals* totals,
    const uint64_t* items,
    int32_t count,
    int64_t* budget,
) noexcept nogil
