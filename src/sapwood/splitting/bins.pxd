"""A column as *bins*, which keep the order of its values and take no sort of its rows to find.

A category is its own bin. Numbers are binned on a *scale*, made from a sample of them: a value
that is common gets a bin to itself, and the others share *mixed* bins. The last bin has the missing
values. Bins only guide the search (see `screen`), so a poor scale costs time, and changes no split.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from sapwood.kernels.carving cimport Workspace
from sapwood.splitting.node cimport Node
from sapwood.kernels.sorting cimport Sorter
from sapwood.store.rows cimport Store


cdef enum:
    FEWEST_BINS = 16
    MOST_BINS = 128             # of numbers
    MOST_CATEGORY_BINS = 1024
    SCALES = 3                  # that a column keeps, each for a part of the rows of the one before
    MOST_AT_ONCE = 64           # values that `find_bins` takes
    MOST_WAITING = 8            # nodes whose counts are kept until they are built
    MARGIN = 8                  # zeros before each label's counts

# Where to begin the search for a value's bin: the values are cut into buckets by a formula.
cdef struct Guide:
    double lowest
    double stretch
    double reach
    int shift
    int32_t buckets     # one more has the missing values
    uint8_t* first_bins  # by bucket
    int steps           # of a binary search from there

cdef struct Scale:
    int32_t size       # a power of two, for numbers
    double* tops       # by bin, the highest value that it takes; as many infinities follow
    uint8_t* is_mixed  # by bin
    Guide guide
    int32_t start      # the range of ids whose cells no scale before this one describes
    int32_t stop
    int32_t made_from  # the part of that range which this one describes now
    int32_t made_to

cdef struct Bins:
    int32_t column
    bint is_categorical
    int32_t room         # the most bins that it may have
    uint16_t* cells      # by id, the row's bin
    Scale* scale         # the one in use
    Scale scales[SCALES]
    char* tables         # room for the scales' arrays
    int32_t* counts      # the rows of the node `counted`; see `counts_of`
    const Node* counted
    int32_t places       # for further counts, which follow those: by depth, a node's that waits
    int32_t place_size
    const Node* waiting[MOST_WAITING]
    float* ceilings      # by bin, a score that no split within it or at its edges can pass
    float ceiling        # the highest of them

# What binning reads, and sorts its samples with.
cdef struct Binner:
    const Store* store
    const uint32_t* slots  # by id
    Sorter* sorter


# How many bins to give a column in a build of this many rows; 0 if it has too many categories.
# `is_drawn` says that only some nodes will try it, as in a forest.
cdef int32_t bins_wanted(
    const Store* store, int32_t column, int32_t rows, int32_t labels, bint is_drawn
) noexcept nogil
# Give room to a column whose `column`, `room` and `cells` are set.
cdef void bins_lay_out(
    Bins* bins, const Store* store, int32_t rows, int32_t labels, bint is_drawn, Workspace* space
) noexcept nogil
# Make the scale in use suit a node's rows, whose cells must then be written. `ids` are the node's.
cdef void make_scale(
    Bins* bins, const Binner* binner, const Node* node, const uint32_t* ids, int64_t* budget
) noexcept nogil
cdef void find_bins(
    const Bins* bins, const double* values, int32_t count, uint16_t* cells
) noexcept nogil
cdef void read_column(
    const Store* store, const uint32_t* slots, int32_t count, int32_t column, double* values
) noexcept nogil
# Write the cells of these rows.
cdef void bin_rows(
    Bins* bins, const Binner* binner, const uint32_t* ids, int32_t count
) noexcept nogil
# By bin, the child that its rows take at the node's split, or UNDECIDED.
cdef void divide_bins(const Bins* bins, const Node* node, uint8_t* sides) noexcept nogil

cdef enum:
    UNDECIDED = 2


cdef inline int32_t* counts_of(const Bins* bins, uint32_t label) noexcept nogil:
    """By bin, the rows of this label: those in the bin for categories, and up to it for numbers."""
    return bins.counts + label * (MARGIN + bins.room) + MARGIN


cdef inline bint find_scale(Bins* bins, const Node* node) noexcept nogil:
    """Drop the scales of finished subtrees. Gives whether the node's cells can be used."""
    while not bins.scale.start <= node.start < bins.scale.stop:
        bins.scale -= 1
    return bins.scale.made_from <= node.start < bins.scale.made_to


cdef inline void keep_scale(Bins* bins, const Node* node) noexcept nogil:
    """Before the node gets a finer scale: set the one in use aside, if there is room for that."""
    if bins.scale < bins.scales + SCALES - 1:
        bins.scale += 1
        bins.scale.start, bins.scale.stop = node.start, node.start + node.built_rows
