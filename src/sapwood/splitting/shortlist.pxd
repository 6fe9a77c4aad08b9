"""The items that a scan sweeps in a binned column, given the bins that a screen has left in.

The rows of such a bin are read and sorted if it is mixed. Each stretch of other bins becomes one
group for each label; a stretch of categories is left out. The best split, and every split that ties
with it, thus lies between two items whose values are known.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from sapwood.kernels.carving cimport Workspace
from sapwood.splitting.bins cimport MOST_BINS, MOST_CATEGORY_BINS, Bins
from sapwood.splitting.grouping cimport Groups
from sapwood.splitting.screen cimport Screen


cdef struct Shortlist:
    const Screen* screen
    const Bins* bins
    uint32_t* picked     # the ids of the rows that are read, and then their slots
    uint8_t* labels      # theirs
    uint64_t* keys       # their values, in the same order
    uint64_t* entries    # their places in that order, once sorted
    int32_t picked_count
    int32_t listed_count
    int step
    int32_t run
    int32_t at
    int32_t next_listed
    int32_t next_bin     # those before it have become groups
    uint16_t listed[MOST_CATEGORY_BINS]  # the bins that are left in
    uint8_t is_read[MOST_BINS]


cdef void shortlist_lay_out(Shortlist* shortlist, size_t rows, Workspace* space) noexcept nogil
# With `keeps_all`, every category is left in.
cdef void shortlist_begin(
    Shortlist* shortlist, const Bins* bins, Groups* groups, bint keeps_all
) noexcept nogil
# Spends from `budget`; gives whether the groups are made.
cdef bint shortlist_run(Shortlist* shortlist, Groups* groups, int64_t* budget) noexcept nogil
