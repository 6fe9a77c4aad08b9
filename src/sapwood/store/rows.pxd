"""The rows that a model holds, found by key, by value and by age. No step is O(n).

A reader is whatever learns from the rows: one tree of a forest, say, or a whole boosted ensemble.
The store keeps a history of changes for each reader, which that reader applies when it chooses.

A row lives in a numbered slot (from 1; 0 is none). Deleting it takes it out of every index and
stamps the slot with a tick, which is the number of deletions so far. A reader may be in the middle
of a slow rebuild on the rows of an earlier tick, so the values stay in the slot, which is used
again only once every reader that had the row has let go of it.
"""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from sapwood.kernels.hashing cimport Index, bits_of, double_of
from sapwood.kernels.memory cimport Chunks, Pool
from sapwood.store.balance cimport Balance
from sapwood.store.keys cimport Key
from sapwood.store.sparse cimport Sparse, sparse_get
from sapwood.store.update_log cimport Cursor, Log
from sapwood.table.schema cimport Layout, Schema
from sapwood.table.vocabulary cimport Spelling, Vocabulary


cdef extern from "<stdint.h>":
    const int64_t ALIVE "INT64_MAX"
    const int64_t NO_TIME "INT64_MIN"

cdef enum:
    BLOCK_SHIFT = 7
    BLOCK_ROWS = 128
    ROW_HEAD = 3  # the doubles that a Row takes before its values
    CELL_BITS = 2
    CELL_MASK = 3
    MISSING_BYTE = 255

# What readers read of a row. Its values follow it.
cdef struct Row:
    int64_t died  # the tick of its deletion, ALIVE, or 0 in a free slot
    double weight  # as it was given, times its class's weight
    double target

# How a packed block holds a column's values.
cdef enum Cell:
    BYTE  # whole numbers from 0 to 254, and missing values
    FLOAT
    DOUBLE

# Rows of one width, whose values are plain doubles or packed. After a packed block's rows come its
# columns' places: each is an offset from the start of a row, above CELL_BITS bits for its Cell.
cdef struct Block:
    char* rows
    int32_t width
    int32_t stride  # a row's bytes

# What else is known of a row. A field holds how the row differs from the usual one, so that it
# takes no memory while rows are usual. Such a row is numbered by its slot, from 0, both for its key
# and for its order of arrival. It has no time, no class weight and no copy, and is in no window.
cdef enum Field:
    KEY_NUMBER
    KEY_TEXT
    SERIAL
    TIME
    GIVEN_WEIGHT
    # Its two children in a heap, which has the oldest row on top.
    COPIES  # there is one heap for each set of equal rows
    AGES    # and under a window, one of all the rows
    FIELDS

# Those fields in plain terms, apart from the heaps.
cdef struct Record:
    Key key
    double given_weight
    int64_t time    # microseconds, or NO_TIME
    int64_t serial  # the order of arrival

# The changes meant for one reader.
cdef struct History:
    Log log
    Cursor applied    # the reader has seen the changes before here
    Cursor released   # it has let go of the rows deleted before here
    Pool* pool        # for the log's pages; the store's own, unless the reader names another
    int32_t rows      # how many rows the reader has once it has applied the whole log
    char apart[64]    # so that two threads' histories share no cache line

# A label is found by its value, since it may have no code yet, and its code may be reused.
cdef struct ClassWeight:
    Spelling label
    double factor

cdef struct Store:
    const Layout* layout
    Pool pool
    Block* blocks
    uint32_t block_count
    uint32_t block_room
    bint packs         # whether new blocks are packed; the readers then cannot use `values_of`
    uint8_t* cells     # by column: the widest Cell that it has needed
    double* unpacked   # room for one row's values
    int32_t cell_count
    # The first `piece_blocks` blocks are cut from one piece of the pool's memory.
    char* piece
    char* uncut
    char* piece_end
    uint32_t piece_blocks
    Sparse fields[<int>FIELDS]
    Chunks holders   # the readers that still need a slot; for a free slot, the next free one
    Index by_key     # of the rows whose key does not follow from their slot
    Index by_value   # holds the oldest copy of each value
    uint32_t oldest  # the top of AGES
    int64_t window_rows    # 0 where there is no such window
    int64_t window_micros
    int64_t latest         # the latest time seen
    int64_t next_serial
    int64_t next_key       # the next default key, which is above every integer key so far
    bint keys_left         # False once the largest integer has been used as a key
    ClassWeight* class_weights  # in the order of their labels
    int32_t weighted_classes
    History* histories
    History** members      # the histories that the row at hand goes to
    int32_t readers
    int32_t readers_per_row
    uint64_t sharing_seed  # with a row's key, it decides which readers get the row
    uint32_t last_slot
    uint32_t last_reserved  # up to this slot, `holders` and the indexes have room
    uint32_t free_slot
    uint32_t rows    # held now
    uint32_t text_keys  # how many of those have a string for a key
    uint32_t timed_rows  # and how many have a time
    uint32_t weighted_rows  # held or buried, with a weight other than 0 or 1
    uint32_t buried  # deleted, but not yet free
    int64_t tick     # counts deletions
    int64_t work
    bint changed     # whether any row has come or gone since the learner equalled a fresh fit
    uint64_t seed    # secret, so that no input can crowd a bucket of the indexes
    Balance balance


cdef inline bint keeps_ages(const Store* store) noexcept nogil:
    return store.window_rows > 0 or store.window_micros > 0


cdef inline int32_t width_of(const Store* store, uint32_t slot) noexcept nogil:
    return store.blocks[slot >> BLOCK_SHIFT].width


cdef inline Row* row_at(const Store* store, uint32_t slot) noexcept nogil:
    cdef const Block* block = &store.blocks[slot >> BLOCK_SHIFT]
    return <Row*>(block.rows + (slot & (BLOCK_ROWS - 1)) * <size_t>block.stride)


# A row's values

cdef inline double* values_of(const Row* row) noexcept nogil:
    """Only in a store that does not pack."""
    return <double*>row + ROW_HEAD


cdef inline int32_t plain_stride(int32_t width) noexcept nogil:
    return (ROW_HEAD + width) * sizeof(double)


cdef inline bint is_packed(const Block* block) noexcept nogil:
    return block.stride != plain_stride(block.width)


cdef inline uint32_t* places_of(const Block* block) noexcept nogil:
    return <uint32_t*>(block.rows + BLOCK_ROWS * <size_t>block.stride)


cdef inline uint32_t place_in(const Block* block, int32_t column) noexcept nogil:
    if is_packed(block):
        return places_of(block)[column]
    return plain_stride(column) << CELL_BITS | DOUBLE


cdef inline double read_cell(const Row* row, uint32_t place) noexcept nogil:
    cdef const uint8_t* cell = <const uint8_t*>row + (place >> CELL_BITS)
    if place & CELL_MASK == BYTE:
        return NAN if cell[0] == MISSING_BYTE else <double>cell[0]
    return (<const float*>cell)[0] if place & CELL_MASK == FLOAT else (<const double*>cell)[0]


cdef inline double value_at(const Store* store, uint32_t slot, int32_t column) noexcept nogil:
    cdef const Block* block = &store.blocks[slot >> BLOCK_SHIFT]
    if column >= block.width:
        return NAN
    if is_packed(block):
        return read_cell(row_at(store, slot), places_of(block)[column])
    return values_of(row_at(store, slot))[column]


cdef inline const void* place_of(const Store* store, uint32_t slot, int32_t column) noexcept nogil:
    """Where a value is, for prefetching."""
    cdef const Block* block = &store.blocks[slot >> BLOCK_SHIFT]
    cdef uint32_t place = place_in(block, column) if column < block.width else 0
    return <const char*>row_at(store, slot) + (place >> CELL_BITS)


cdef inline void read_row(
    const Store* store, uint32_t slot, int32_t width, double* out
) noexcept nogil:
    """The values of the first `width` columns."""
    cdef const Block* block = &store.blocks[slot >> BLOCK_SHIFT]
    cdef const Row* row = row_at(store, slot)
    cdef int32_t column, held = min(width, block.width)
    if is_packed(block):
        for column in range(held):
            out[column] = read_cell(row, places_of(block)[column])
    elif held:
        memcpy(out, values_of(row), held * sizeof(double))
    for column in range(held, width):
        out[column] = NAN


# A row's other fields

cdef inline uint64_t field_of(const Store* store, uint32_t slot, Field field) noexcept nogil:
    return sparse_get(&store.fields[<int>field], slot)


cdef inline Key key_of(const Store* store, uint32_t slot) noexcept nogil:
    cdef const char* text = <const char*><size_t>field_of(store, slot, KEY_TEXT)
    return Key(text, field_of(store, slot, KEY_NUMBER) ^ (slot - 1))


cdef inline int64_t serial_of(const Store* store, uint32_t slot) noexcept nogil:
    return field_of(store, slot, SERIAL) ^ (slot - 1)


cdef inline int64_t time_of(const Store* store, uint32_t slot) noexcept nogil:
    return field_of(store, slot, TIME) ^ <uint64_t>NO_TIME


cdef inline double given_weight_of(const Store* store, uint32_t slot) noexcept nogil:
    return double_of(field_of(store, slot, GIVEN_WEIGHT) ^ bits_of(row_at(store, slot).weight))


cdef inline uint32_t younger(const Store* store, uint32_t slot, int side) noexcept nogil:
    """A row's child in the heap of ages, or 0."""
    return field_of(store, slot, AGES) >> 32 * side


# Give an empty store its memory for this many rows at once. Without it, that comes bit by bit.
cdef int store_make_room(Store* store, uint32_t rows) except -1 nogil
cdef uint32_t hash_value(
    const Store* store, const double* x, int32_t width, double target
) noexcept nogil

cdef inline uint32_t hash_row(const Store* store, const double* x, double target) noexcept nogil:
    return hash_value(store, x, store.layout.width, target)

# Stop counting the rows' uses of categories and labels.
cdef void store_disown(Store* store) noexcept nogil

cdef uint32_t find_key(const Store* store, const Key* key) noexcept nogil


cdef enum Outcome:
    ADDED
    REPLACED
    UNCHANGED


cdef inline bint is_too_old(const Store* store, int64_t time, int64_t now) noexcept nogil:
    return (
        store.window_micros > 0
        and time < now
        and <uint64_t>now - <uint64_t>time > <uint64_t>store.window_micros
    )


# Add a row, which replaces the one in the slot `old` unless that is 0. `hashed` is its `hash_row`.
# Gives an Outcome. A failure changes nothing.
cdef int put_row(
    Store* store,
    const double* x,
    double target,
    uint32_t hashed,
    double given_weight,
    const Key* key,
    int64_t time,
    uint32_t old,
) except -1 nogil
cdef int delete_row(Store* store, uint32_t slot) except -1 nogil
# Delete what the window has left behind; gives how many rows.
cdef int64_t expire_rows(Store* store) except -1 nogil
# How many rows would leave a window of time that ended at `now`. Their slots go to `slots`, unless
# that is NULL.
cdef int64_t find_expiring(const Store* store, int64_t now, uint32_t* slots) noexcept nogil
# Go through at most `limit` changes that the reader has applied, and let go of the rows that they
# deleted at or before `tick`. Gives how many changes it passed. Not for threads.
cdef int64_t release_rows(
    Store* store, History* history, int64_t tick, int64_t limit
) noexcept nogil


# The key borrows the text of `value`.
cdef int read_key(object value, Key* key) except -1
cdef object key_object(Key key)


@cython.final
cdef class Keys:
    cdef Key* items  # NULL where the keys are an array
    cdef const int64_t[:] numbers
    cdef Py_ssize_t count
    cdef readonly object source  # an int64 array, or a list that owns the texts

    cdef inline Key at(self, Py_ssize_t row) noexcept nogil:
        return self.items[row] if self.items else Key(NULL, self.numbers[row])


@cython.final
cdef class RowStore:
    cdef Store store
    cdef readonly Schema schema
    cdef readonly object settings
    cdef readonly dict class_weights  # by label: those in force, also where they are "balanced"
    cdef Vocabulary weighted_labels
    cdef list factors                 # by code in `weighted_labels`
    cdef readonly set declared        # the codes of the labels that are kept even without rows
    cdef public dict next_weights     # if set, the class weights that a copy of the rows gets
    cdef public object keys_given     # whether the first rows came with keys; None if unknown
    cdef public object unused_index   # from `key_checks.mark_index`
    # Whether a row was deleted on request since the learner equalled a fresh fit.
    cdef public bint shows_deleted
