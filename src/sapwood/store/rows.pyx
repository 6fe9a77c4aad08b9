cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.math cimport isinf, isnan
from libc.stdint cimport INT32_MAX, INT64_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from sapwood.kernels.hashing cimport (
    Link,
    fold,
    index_add,
    index_destroy,
    index_first,
    index_next,
    index_remove,
    index_reserve,
    mix,
)
from sapwood.kernels.intrinsics cimport SANITIZED
from sapwood.kernels.memory cimport (
    CHUNK_ITEMS,
    CHUNK_SHIFT,
    allocate,
    chunks_at,
    chunks_borrow,
    chunks_destroy,
    chunks_reserve,
    pool_destroy,
    pool_give,
    pool_require,
    pool_take,
    pool_take_huge,
    reallocate,
)
from sapwood.store.balance cimport MOST_FITS, balance_count, balance_reserve
from sapwood.store.keys cimport hash_key, same_key
from sapwood.store.sparse cimport sparse_destroy, sparse_find, sparse_reserve, sparse_set
from sapwood.store.update_log cimport (
    DELETION,
    log_append,
    log_drop_page,
    log_peek,
    log_reserve,
    log_step,
)
from sapwood.table.cells cimport UNTYPED
from sapwood.table.schema cimport ColumnLayout
from sapwood.table.vocabulary cimport (
    Lexicon,
    Word,
    compare_spellings,
    count_use,
    queue_idle,
    word_at,
)

import os

import numpy as np

from sapwood.table.errors import located
from sapwood.table.schema import MAX_MAGNITUDE


cdef enum:
    SMALLEST_PIECE = 3 << 20  # bytes
    INDEX_WORK = 4  # what a look-up adds to `work`, or an insertion with its share of rehashing

include "parts/blocks.pxi"
include "parts/indexes.pxi"
include "parts/changes.pxi"
include "parts/keys.pxi"
include "parts/contents.pxi"


cdef inline uint32_t* holders_of(const Store* store, uint32_t slot) noexcept nogil:
    return <uint32_t*>chunks_at(&store.holders, slot, sizeof(uint32_t))


cdef int reserve_slots(Store* store, uint32_t last) except -1 nogil:
    last = ((last + 1) | (CHUNK_ITEMS - 1)) - 1  # an index needs a place beyond its last item
    index_reserve(&store.by_key, last)
    index_reserve(&store.by_value, last)
    chunks_reserve(&store.holders, last + 1, sizeof(uint32_t))
    store.last_reserved = last
    return 0


cdef int take_one_piece(Store* store, uint32_t rows) except -1 nogil:
    """One piece can have huge pages. They arrive sooner, and builds read all over them faster."""
    cdef size_t blocks = rows >> BLOCK_SHIFT, chunks = rows >> CHUNK_SHIFT
    cdef size_t index_size = chunks * CHUNK_ITEMS * (sizeof(Link) + sizeof(uint32_t))
    # Packed rows leave the end of the piece untouched, where it costs nothing.
    cdef size_t rows_size = blocks * BLOCK_ROWS * plain_stride(store.layout.width)
    cdef size_t size = index_size + chunks * CHUNK_ITEMS * sizeof(uint32_t) + rows_size
    cdef char* memory = <char*>pool_take_huge(&store.pool, size) if size >= SMALLEST_PIECE else NULL
    if not memory:
        return 0
    if SANITIZED:  # otherwise so large a block is a new mapping, which is zero already
        memset(memory, 0, size)
    memory = chunks_borrow(&store.holders, memory, chunks, sizeof(uint32_t))
    store.piece = store.uncut = borrow_index(&store.by_value, memory, chunks)
    store.piece_end, store.piece_blocks = store.piece + rows_size, blocks
    # The index by key may never be touched, or first by an update, which a huge page would stall.
    memory = <char*>pool_take(&store.pool, index_size) if index_size >= SMALLEST_PIECE else NULL
    if memory:
        if SANITIZED:
            memset(memory, 0, index_size)
        borrow_index(&store.by_key, memory, chunks)
    return 0


cdef inline char* borrow_index(Index* index, char* memory, size_t chunks) except NULL nogil:
    memory = chunks_borrow(&index.links, memory, chunks, sizeof(Link))
    return chunks_borrow(&index.heads, memory, chunks, sizeof(uint32_t))


cdef int store_make_room(Store* store, uint32_t rows) except -1 nogil:
    if not store.by_key.links.chunks:
        take_one_piece(store, rows)
        reserve_slots(store, rows)
    return 0


cdef inline void count_word(Lexicon* lexicon, double code, int change) noexcept nogil:
    cdef Word* word = word_at(lexicon, <int32_t>code)
    word.uses += change
    if change < 0 and not word.uses:
        queue_idle(lexicon, <int32_t>code)


cdef inline void count_words(
    Store* store, const double* x, int32_t width, double target, int change
) noexcept nogil:
    # Unlike `count_use` this need not be atomic, because no tree is built while rows change.
    cdef const ColumnLayout* columns = store.layout.columns
    cdef Lexicon* labels = store.layout.labels
    cdef size_t column
    for column in range(width):
        if columns[column].categories and not isnan(x[column]):
            count_word(columns[column].categories, x[column], change)
    if labels:
        count_word(labels, target, change)
    store.work += store.layout.width


cdef inline void forget_words(Store* store, uint32_t slot) noexcept nogil:
    count_words(store, unpack(store, slot), width_of(store, slot), row_at(store, slot).target, -1)


cdef inline int write_record(
    Store* store, uint32_t slot, const Record* record, double weight
) except -1 nogil:
    """The inverse of `key_of` and its like."""
    cdef Sparse* fields = store.fields
    cdef char* text
    sparse_set(fields + <int>KEY_NUMBER, slot, record.key.number ^ (slot - 1))
    sparse_set(fields + <int>SERIAL, slot, record.serial ^ (slot - 1))
    sparse_set(fields + <int>TIME, slot, record.time ^ NO_TIME)
    sparse_set(fields + <int>GIVEN_WEIGHT, slot, bits_of(record.given_weight) ^ bits_of(weight))
    if keeps_ages(store):
        sparse_reserve(fields + <int>AGES, slot)
    if record.key.text:
        sparse_reserve(fields + <int>KEY_TEXT, slot)
        text = <char*>pool_require(&store.pool, record.key.number)
        memcpy(text, record.key.text, record.key.number)
        sparse_set(fields + <int>KEY_TEXT, slot, <size_t>text)
        store.work += record.key.number >> 3
    return 0


cdef inline uint32_t store_write(
    Store* store, const double* x, double target, uint32_t hashed, double weight,
    const Record* record,
) except 0 nogil:
    """Copy a row into a slot that no index knows yet, and give that slot."""
    cdef uint32_t slot = store.free_slot if store.free_slot else store.last_slot + 1
    cdef uint32_t copy = find_hashed(store, x, store.layout.width, target, hashed)
    cdef Sparse* copies = &store.fields[<int>COPIES]
    if slot > store.last_reserved:
        if slot == INT32_MAX:
            raise MemoryError
        reserve_slots(store, slot)
    if copy:
        sparse_reserve(copies, copy)
        sparse_reserve(copies, slot)
    write_row(store, slot, x)
    write_record(store, slot, record, weight)
    if store.free_slot:
        store.free_slot = holders_of(store, slot)[0]
    else:
        store.last_slot = slot
    row_at(store, slot)[0] = Row(0, weight, target + 0.0)
    count_words(store, x, store.layout.width, target, 1)
    store.weighted_rows += weight != 0 and weight != 1
    return slot


cdef inline void store_enter(
    Store* store, uint32_t slot, uint32_t hashed, const Record* record, uint32_t holders
) noexcept nogil:
    """Make it one of the rows held. This cannot fail."""
    holders_of(store, slot)[0], row_at(store, slot).died = holders, ALIVE
    if not has_usual_key(store, slot):
        index_add(&store.by_key, slot, hash_key(&record.key, store.seed))
    change_copies(store, slot, hashed, True)
    if keeps_ages(store):
        store.oldest = heap_add(store, AGES, store.oldest, slot)
    store.rows += 1
    store.text_keys += record.key.text != NULL
    store.timed_rows += record.time != NO_TIME
    store.work += 2 * INDEX_WORK


cdef void store_delete(Store* store, uint32_t slot) noexcept nogil:
    if not has_usual_key(store, slot):
        index_remove(&store.by_key, slot)
    hide_copy(store, slot)
    if keeps_ages(store):
        store.oldest = heap_remove(store, AGES, store.oldest, slot)
    store.text_keys -= key_of(store, slot).text != NULL
    store.timed_rows -= time_of(store, slot) != NO_TIME
    store.tick += 1
    row_at(store, slot).died = store.tick
    store.rows -= 1
    store.buried += 1
    store.work += 2 * INDEX_WORK
    if not holders_of(store, slot)[0]:
        free_slot(store, slot)


cdef inline void store_release(Store* store, uint32_t slot) noexcept nogil:
    """One reader lets go of a deleted row."""
    holders_of(store, slot)[0] -= 1
    if not holders_of(store, slot)[0]:
        free_slot(store, slot)


cdef void free_slot(Store* store, uint32_t slot) noexcept nogil:
    cdef Row* row = row_at(store, slot)
    cdef Key key = key_of(store, slot)
    forget_words(store, slot)
    pool_give(&store.pool, <void*>key.text, key.number)
    sparse_set(&store.fields[<int>KEY_TEXT], slot, 0)
    row.died = 0
    store.weighted_rows -= row.weight != 0 and row.weight != 1
    holders_of(store, slot)[0], store.free_slot = store.free_slot, slot
    store.buried -= 1


cdef void store_disown(Store* store) noexcept nogil:
    cdef uint32_t slot
    for slot in range(1, store.last_slot + 1):
        if row_at(store, slot).died:
            forget_words(store, slot)


cdef void store_destroy(Store* store) noexcept nogil:
    cdef uint32_t at
    for at in range(store.block_count):
        free_block(store, &store.blocks[at])
    for at in range(FIELDS):
        sparse_destroy(&store.fields[at])
    free(store.blocks)
    free(store.unpacked)
    free(store.histories)
    free(store.class_weights)
    free(store.balance.classes)
    chunks_destroy(&store.holders)
    index_destroy(&store.by_key)
    index_destroy(&store.by_value)
    pool_destroy(&store.pool)
