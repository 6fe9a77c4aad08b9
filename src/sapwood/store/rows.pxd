"""The rows that a model holds, found by key, by value and by age. No step is O(n).

A reader is whatever learns from the rows: one tree of a forest, say, or a whole boosted ensemble.
The store keeps a history of changes for each reader, which that reader applies when it chooses.

A row lives in a numbered slot (from 1; 0 is none). Deleting it takes it out of every index and
stamps the slot with a tick, which is the number of deletions so far. A reader may be in the middle
of a slow rebuild on the rows of an earlier tick, so the values stay in the slot, which is used
again only once every reader that had the row has let go of it.
"""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from sapwood.kernels.hashing cimport Index
from sapwood.kernels.memory cimport Chunks, Pool, chunks_at
from sapwood.store.balance cimport Balance
from sapwood.store.keys cimport Key
from sapwood.store.update_log cimport Cursor, Log
from sapwood.table.schema cimport Layout
from sapwood.table.vocabulary cimport Spelling


cdef extern from "<stdint.h>":
    const int64_t ALIVE "INT64_MAX"
    const int64_t NO_TIME "INT64_MIN"

cdef enum:
    BLOCK_SHIFT = 7
    BLOCK_ROWS = 128
    ROW_HEAD = 3  # the doubles that a Row takes before its values

# What readers read of a row. Its values follow it.
cdef struct Row:
    int64_t died  # the tick of its deletion, ALIVE, or 0 in a free slot
    double weight  # as it was given, times its class's weight
    double target

# Rows of one width. A block is widened only when a row with more columns is written to it.
cdef struct Block:
    double* cells
    int32_t width
    bint is_pooled  # whether `cells` lies in a larger piece, which the store's pool frees

cdef enum Heap:
    COPIES  # one for each set of equal rows, with the oldest on top
    AGES    # one of all the rows, with the oldest on top; kept only under a window

# What only the store reads of a row.
cdef struct Record:
    Key key
    double given_weight
    int64_t time         # microseconds, or NO_TIME
    int64_t serial       # the order of arrival
    uint32_t below[2][2]  # its children in each Heap
    uint32_t holders     # the readers that still need the slot; in a free slot, the next free one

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
    Chunks records
    Index by_key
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
    uint32_t last_reserved  # up to this slot, the records and the indexes have room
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


cdef inline bint keeps_ages(const Store* store) noexcept nogil:
    return store.window_rows > 0 or store.window_micros > 0


cdef inline int32_t width_of(const Store* store, uint32_t slot) noexcept nogil:
    return store.blocks[slot >> BLOCK_SHIFT].width


cdef inline Row* row_at(const Store* store, uint32_t slot) noexcept nogil:
    cdef const Block* block = &store.blocks[slot >> BLOCK_SHIFT]
    return <Row*>(block.cells + (slot & (BLOCK_ROWS - 1)) * <size_t>(ROW_HEAD + block.width))


cdef inline double* values_of(const Row* row) noexcept nogil:
    return <double*>row + ROW_HEAD


cdef inline double value_at(const Store* store, uint32_t slot, int32_t column) noexcept nogil:
    return values_of(row_at(store, slot))[column] if column < width_of(store, slot) else NAN


cdef inline Record* record_at(const Store* store, uint32_t slot) noexcept nogil:
    return <Record*>chunks_at(&store.records, slot, sizeof(Record))


# Give an empty store its memory for this many rows at once. Without it, that comes bit by bit.
cdef void store_make_room(Store* store, uint32_t rows) noexcept nogil
cdef uint32_t hash_value(
    const Store* store, const double* x, int32_t width, double target
) noexcept nogil

cdef inline uint32_t hash_row(const Store* store, const double* x, double target) noexcept nogil:
    return hash_value(store, x, store.layout.width, target)

# Copy a row into a slot that no index knows yet. Gives 0 if memory ran out.
cdef uint32_t store_write(
    Store* store, const double* x, double target, double weight, const Key* key
) noexcept nogil
# Make it one of the rows held, given its `hash_value`. This cannot fail.
cdef void store_enter(
    Store* store, uint32_t slot, uint32_t hashed, int64_t time, int64_t serial, uint32_t holders
) noexcept nogil
cdef void store_delete(Store* store, uint32_t slot) noexcept nogil
# One reader lets go of a deleted row.
cdef void store_release(Store* store, uint32_t slot) noexcept nogil
# Stop counting the rows' uses of categories and labels.
cdef void store_disown(Store* store) noexcept nogil
cdef void store_destroy(Store* store) noexcept nogil

cdef uint32_t find_key(const Store* store, const Key* key) noexcept nogil
cdef uint32_t find_oldest_copy(
    const Store* store, const double* x, int32_t width, double target
) noexcept nogil
cdef bint holds_value(
    const Store* store, uint32_t slot, const double* x, int32_t width, double target
) noexcept nogil
# Take a row out of the search by value, and put it back.
cdef void hide_copy(Store* store, uint32_t slot) noexcept nogil
cdef void show_copy(Store* store, uint32_t slot) noexcept nogil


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
    Balance* balance,
    const double* x,
    double target,
    uint32_t hashed,
    double given_weight,
    const Key* key,
    int64_t time,
    uint32_t old,
) except -1 nogil
cdef int delete_row(Store* store, Balance* balance, uint32_t slot) except -1 nogil
# Delete what the window has left behind; gives how many rows.
cdef int64_t expire_rows(Store* store, Balance* balance) except -1 nogil
# How many rows would leave a window of time that ended at `now`. Their slots go to `slots`, unless
# that is NULL.
cdef int64_t find_expiring(const Store* store, int64_t now, uint32_t* slots) noexcept nogil
# Go through at most `limit` changes that the reader has applied, and let go of the rows that they
# deleted at or before `tick`. Gives how many changes it passed. Not for threads.
cdef int64_t release_rows(
    Store* store, History* history, int64_t tick, int64_t limit
) noexcept nogil
