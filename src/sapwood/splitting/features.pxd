"""A build's own copy of the columns, each in the form that is quickest to search.

For Gini with unit weights a column is *binned* (see `bins`). Otherwise, one with few distinct
values is *coded*: each row has the rank of its value, and a node counts its rows by rank (see
`grouping`). Any other column is *sorted* once, and then partitioned at every split, so that each
node has a sorted range of it. All forms lead to the same split.

Rows are known by their id, a number from 0 within the build. Every step can pause anywhere: it
spends from `budget`, and gives whether it has finished.
"""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from sapwood.kernels.carving cimport Workspace
from sapwood.splitting.bins cimport Binner, Bins
from sapwood.splitting.node cimport Node
from sapwood.kernels.sorting cimport MISSING_RANK, Sorter, id_of, rank_of
from sapwood.store.rows cimport Store, value_at


cdef enum:
    MOST_CELLS = 4096  # pairs of a value and a label that a coded column may have
    GATHER_WORK = 4    # charged for a value, where one step of a scan is 1

cdef enum Form:
    NUMBERED  # its values are numbered in the order in which they were met; it becomes CODED
    KEYED     # it has too many values for that, so each row has an order key; it becomes SORTED
    CODED
    SORTED
    BINNED

cdef struct Feature:
    Form form
    Bins* bins            # BINNED needs nothing else but the last two
    uint64_t* entries     # KEYED: order keys by id; SORTED: entries, as `sorting` makes them
    uint16_t* cells       # by id. NUMBERED: the value's number; CODED: rank << label_bits | label
    double* values        # by number, and then by rank. A missing value has the last rank
    uint16_t* numbers     # a hash table from a value to its number
    int hash_bits         # it has 2 to this power places
    int32_t distinct      # how many values there are
    int32_t numbered      # KEYED: this many rows came before it had too many values
    int32_t* counts       # by cell, the rows of the node `counted`
    const Node* counted
    int32_t constant_from  # the range of a node in which it has one value
    int32_t constant_to

cdef struct Features:
    # Given
    const Store* store
    uint32_t* slots         # by id
    uint32_t* labels        # by id
    int32_t rows
    size_t id_room          # of a binned column: its rows, and any that are renumbered
    int32_t width
    int32_t label_count     # where the labels are few
    bint bins_columns       # wherever that can be done
    bint is_drawn           # whether a node tries only some of the columns
    int label_bits          # 0 in regression
    int32_t most_values     # of a coded column
    # Made
    Feature* each
    int32_t unbinned        # how many columns
    Binner binner
    int32_t* sorted         # the columns that are not coded
    int32_t sorted_count
    uint64_t* differences   # by column, the bits in which the rows of the block at hand differ
    uint64_t* untaken       # room for the entries of further columns
    uint64_t* free_entries  # where the next sort puts its result
    Sorter sorter
    # How far the current step has come
    int step
    int32_t row
    int32_t column
    int32_t copied
    int32_t moved


cdef void features_lay_out(Features* features, Workspace* space) noexcept nogil
# Read every row's values from the store. `ids` are those of the build's first node.
cdef bint gather(
    Features* features, const Node* top, const uint32_t* ids, int64_t* budget
) noexcept nogil
# Make a gathered column CODED or SORTED.
cdef bint prepare(Features* features, int32_t column, int64_t* budget) noexcept nogil
# Give each child of the node its range of every sorted column. `sides` is by id.
cdef bint partition(
    Features* features, const Node* node, const uint8_t* sides, int64_t* budget
) noexcept nogil


cdef inline bint is_prepared(const Feature* feature) noexcept nogil:
    return feature.form >= CODED


cdef inline bint is_known_constant(const Feature* feature, const Node* node) noexcept nogil:
    """Whether the column was found to have one value at this node, or above it."""
    return feature.constant_from <= node.start < feature.constant_to


cdef inline void note_constant(Feature* feature, const Node* node) noexcept nogil:
    feature.constant_from, feature.constant_to = node.start, node.start + node.built_rows


cdef inline bint sorted_varies(const Feature* feature, const Node* node) noexcept nogil:
    """A sorted column that is constant at a node is not partitioned, and stays constant below."""
    cdef const uint64_t* entries = feature.entries + node.start
    return rank_of(entries[0]) != rank_of(entries[node.built_rows - 1])


cdef inline double value_of(
    const Features* features, int32_t column, uint64_t entry
) noexcept nogil:
    """The value that an entry of a sorted column, or a group of a coded one, stands for."""
    if rank_of(entry) == MISSING_RANK:
        return NAN
    if features.each[column].form == CODED:
        return features.each[column].values[rank_of(entry)]
    return value_at(features.store, features.slots[id_of(entry)], column)
