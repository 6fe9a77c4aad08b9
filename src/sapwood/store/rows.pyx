from libc.math cimport isnan
from libc.stdint cimport INT32_MAX, INT64_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from sapwood.kernels.hashing cimport (
    Link,
    bits_of,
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
    chunks_borrow,
    chunks_destroy,
    chunks_reserve,
    pool_destroy,
    pool_give,
    pool_take,
    pool_take_huge,
    reallocate,
)
from sapwood.store.balance cimport balance_count, balance_reserve
from sapwood.store.keys cimport hash_key, same_key
from sapwood.store.update_log cimport (
    DELETION,
    log_append,
    log_drop_page,
    log_peek,
    log_reserve,
    log_step,
)
from sapwood.table.schema cimport ColumnLayout
from sapwood.table.vocabulary cimport Lexicon, Word, compare_spellings, queue_idle, word_at

from sapwood.table.schema import MAX_MAGNITUDE

include "changes.pxi"


cdef enum:
    SMALLEST_PIECE = 3 << 20  # bytes
    INDEX_WORK = 4  # what a look-up adds to `work`, or an insertion with its share of rehashing


# The heaps. Each is a binary trie on the bits of the slot number, with the older row above, so any
# row is found, added or removed in at most 32 steps.

cdef inline bint is_older(const Store* store, uint32_t a, uint32_t b) noexcept nogil:
    cdef const Record* first = record_at(store, a)
    cdef const Record* second = record_at(store, b)
    if store.window_micros and first.time != second.time:
        return first.time < second.time
    return first.serial < second.serial


cdef inline uint32_t* below(const Store* store, Heap heap, uint32_t slot) noexcept nogil:
    return record_at(store, slot).below[<int>heap]


cdef inline uint32_t heap_add(Store* store, Heap heap, uint32_t top, uint32_t slot) noexcept nogil:
    cdef uint32_t* place = &top
    cdef int bit = 0
    while place[0]:
        if is_older(store, slot, place[0]):
            memcpy(below(store, heap, slot), below(store, heap, place[0]), 2 * sizeof(uint32_t))
            slot, place[0] = place[0], slot
        place = below(store, heap, place[0]) + (slot >> bit & 1)
        bit += 1
    below(store, heap, slot)[0] = below(store, heap, slot)[1] = 0
    place[0] = slot
    store.work += bit
    return top


cdef uint32_t heap_remove(Store* store, Heap heap, uint32_t top, uint32_t slot) noexcept nogil:
    cdef uint32_t* place = &top
    cdef uint32_t[2] orphans
    cdef uint32_t risen, other
    cdef int side, bit = 0
    while place[0] != slot:
        place = below(store, heap, place[0]) + (slot >> bit & 1)
        bit += 1
    memcpy(orphans, below(store, heap, slot), sizeof(orphans))
    while orphans[0] or orphans[1]:
        side = not orphans[0] or (orphans[1] != 0 and is_older(store, orphans[1], orphans[0]))
        risen, other = orphans[side], orphans[1 - side]
        memcpy(orphans, below(store, heap, risen), sizeof(orphans))
        place[0] = risen
        below(store, heap, risen)[1 - side] = other
        place = below(store, heap, risen) + side
        bit += 1
    place[0] = 0
    store.work += bit
    return top


# By key and by value

cdef uint32_t find_key(const Store* store, const Key* key) noexcept nogil:
    cdef uint32_t slot = index_first(&store.by_key, hash_key(key, store.seed))
    while slot and not same_key(key, &record_at(store, slot).key):
        slot = index_next(&store.by_key, slot)
    return slot


cdef uint32_t hash_value(
    const Store* store, const double* x, int32_t width, double target
) noexcept nogil:
    cdef uint64_t seed = store.seed, salt = seed, state = bits_of(target + 0.0)
    cdef int32_t column
    for column in range(width):
        salt += 2 * seed
        if not isnan(x[column]):  # so that a later column changes no hash
            state += fold(bits_of(x[column] + 0.0) ^ seed, salt)
    return mix(state)


cdef inline uint32_t hash_slot(const Store* store, uint32_t slot) noexcept nogil:
    cdef const Row* row = row_at(store, slot)
    return hash_value(store, values_of(row), width_of(store, slot), row.target)


cdef bint holds_value(
    const Store* store, uint32_t slot, const double* x, int32_t width, double target
) noexcept nogil:
    cdef double held, given
    cdef int32_t column
    for column in range(max(width, width_of(store, slot))):
        held, given = value_at(store, slot, column), x[column] if column < width else NAN
        if held != given and not (isnan(held) and isnan(given)):
            return False
    return row_at(store, slot).target == target


cdef inline uint32_t find_hashed(
    const Store* store, const double* x, int32_t width, double target, uint32_t hashed
) noexcept nogil:
    cdef uint32_t slot = index_first(&store.by_value, hashed)
    while slot and not holds_value(store, slot, x, width, target):
        slot = index_next(&store.by_value, slot)
    return slot


cdef uint32_t find_oldest_copy(
    const Store* store, const double* x, int32_t width, double target
) noexcept nogil:
    return find_hashed(store, x, width, target, hash_value(store, x, width, target))


cdef inline void change_copies(
    Store* store, uint32_t slot, uint32_t hashed, bint adding
) noexcept nogil:
    cdef const Row* row = row_at(store, slot)
    cdef int32_t width = width_of(store, slot)
    cdef uint32_t top, was = find_hashed(store, values_of(row), width, row.target, hashed)
    top = heap_add(store, COPIES, was, slot) if adding else heap_remove(store, COPIES, was, slot)
    if top != was:
        if was:
            index_remove(&store.by_value, was)
        if top:
            index_add(&store.by_value, top, hashed)
    store.work += width + 2 * INDEX_WORK


cdef void hide_copy(Store* store, uint32_t slot) noexcept nogil:
    change_copies(store, slot, hash_slot(store, slot), False)


cdef void show_copy(Store* store, uint32_t slot) noexcept nogil:
    change_copies(store, slot, hash_slot(store, slot), True)


# Slots

cdef int reserve_slots(Store* store, uint32_t last) noexcept nogil:
    last = ((last + 1) | (CHUNK_ITEMS - 1)) - 1  # an index needs a place beyond its last item
    if index_reserve(&store.by_key, last) < 0 or index_reserve(&store.by_value, last) < 0:
        return -1
    if chunks_reserve(&store.records, last + 1, sizeof(Record)) < 0:
        return -1
    store.last_reserved = last
    return 0


cdef void take_one_piece(Store* store, uint32_t rows) noexcept nogil:
    """One piece can have huge pages. They arrive sooner, and builds read all over them faster."""
    cdef size_t block, blocks = rows >> BLOCK_SHIFT, chunks = rows >> CHUNK_SHIFT
    cdef size_t block_size = BLOCK_ROWS * (ROW_HEAD + store.layout.width) * sizeof(double)
    cdef size_t slot_size = sizeof(Record) + 2 * (sizeof(Link) + sizeof(uint32_t))
    cdef size_t size = blocks * block_size + chunks * CHUNK_ITEMS * slot_size
    cdef char* memory = <char*>pool_take_huge(&store.pool, size) if size >= SMALLEST_PIECE else NULL
    if not memory:
        return
    if SANITIZED:  # otherwise so large a block is a new mapping, which is zero already
        memset(memory, 0, size)
    memory = chunks_borrow(&store.records, memory, chunks, sizeof(Record))
    memory = chunks_borrow(&store.by_key.links, memory, chunks, sizeof(Link))
    memory = chunks_borrow(&store.by_key.heads, memory, chunks, sizeof(uint32_t))
    memory = chunks_borrow(&store.by_value.links, memory, chunks, sizeof(Link))
    memory = chunks_borrow(&store.by_value.heads, memory, chunks, sizeof(uint32_t))
    store.blocks = <Block*>allocate(blocks * sizeof(Block))
    if store.blocks:
        store.block_room = store.block_count = blocks
        for block in range(blocks):
            store.blocks[block] = Block(
                <double*>(memory + block * block_size), store.layout.width, True
            )


cdef void store_make_room(Store* store, uint32_t rows) noexcept nogil:
    if not store.by_key.links.chunks:
        take_one_piece(store, rows)
        reserve_slots(store, rows)


cdef int widen(Store* store, Block* block) noexcept nogil:
    cdef size_t row, column, old = ROW_HEAD + block.width, new = ROW_HEAD + store.layout.width
    cdef double* cells = <double*>allocate(BLOCK_ROWS * new * sizeof(double))
    if not cells:
        return -1
    if block.cells:
        for row in range(BLOCK_ROWS):
            memcpy(cells + row * new, block.cells + row * old, old * sizeof(double))
            for column in range(old, new):
                cells[row * new + column] = NAN
        store.work += BLOCK_ROWS * new
    if not block.is_pooled:
        free(block.cells)
    block[0] = Block(cells, store.layout.width, False)
    return 0


cdef inline int prepare_slot(Store* store, uint32_t slot) noexcept nogil:
    cdef Block* block
    if slot > store.last_reserved and (slot == INT32_MAX or reserve_slots(store, slot) < 0):
        return -1
    if slot >> BLOCK_SHIFT == store.block_room:
        block = <Block*>reallocate(store.blocks, (2 * store.block_room + 4) * sizeof(Block))
        if not block:
            return -1
        store.blocks, store.block_room = block, 2 * store.block_room + 4
    block = &store.blocks[slot >> BLOCK_SHIFT]
    if slot >> BLOCK_SHIFT == store.block_count:
        block[0] = Block(NULL, -1, False)
        store.block_count += 1
    return widen(store, block) if block.width < store.layout.width else 0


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
    cdef const Row* row = row_at(store, slot)
    count_words(store, values_of(row), width_of(store, slot), row.target, -1)


cdef uint32_t store_write(
    Store* store, const double* x, double target, double weight, const Key* key
) noexcept nogil:
    cdef uint32_t slot = store.free_slot if store.free_slot else store.last_slot + 1
    cdef char* text = NULL
    cdef int32_t column
    if prepare_slot(store, slot) < 0:
        return 0
    if key.text:
        text = <char*>pool_take(&store.pool, key.number)
        if not text:
            return 0
        memcpy(text, key.text, key.number)
        store.work += key.number >> 3
    if store.free_slot:
        store.free_slot = record_at(store, slot).holders
    else:
        store.last_slot = slot
    record_at(store, slot).key = Key(text, key.number)
    cdef Row* row = row_at(store, slot)
    row[0] = Row(0, weight, target + 0.0)
    for column in range(store.layout.width):
        values_of(row)[column] = x[column] + 0.0  # -0.0 becomes 0.0
    count_words(store, x, store.layout.width, target, 1)
    store.weighted_rows += weight != 0 and weight != 1
    return slot


cdef void store_enter(
    Store* store, uint32_t slot, uint32_t hashed, int64_t time, int64_t serial, uint32_t holders
) noexcept nogil:
    cdef Record* record = record_at(store, slot)
    record.time, record.serial, record.holders = time, serial, holders
    row_at(store, slot).died = ALIVE
    index_add(&store.by_key, slot, hash_key(&record.key, store.seed))
    change_copies(store, slot, hashed, True)
    if keeps_ages(store):
        store.oldest = heap_add(store, AGES, store.oldest, slot)
    store.rows += 1
    store.text_keys += record.key.text != NULL
    store.timed_rows += time != NO_TIME
    store.work += 2 * INDEX_WORK


cdef void store_delete(Store* store, uint32_t slot) noexcept nogil:
    cdef Record* record = record_at(store, slot)
    index_remove(&store.by_key, slot)
    hide_copy(store, slot)
    if keeps_ages(store):
        store.oldest = heap_remove(store, AGES, store.oldest, slot)
    store.text_keys -= record.key.text != NULL
    store.timed_rows -= record.time != NO_TIME
    store.tick += 1
    row_at(store, slot).died = store.tick
    store.rows -= 1
    store.buried += 1
    store.work += 2 * INDEX_WORK
    if not record.holders:
        record.holders = 1
        store_release(store, slot)


cdef void store_release(Store* store, uint32_t slot) noexcept nogil:
    cdef Record* record = record_at(store, slot)
    cdef Row* row = row_at(store, slot)
    record.holders -= 1
    if not record.holders:
        forget_words(store, slot)
        pool_give(&store.pool, <void*>record.key.text, record.key.number)
        record.key, row.died = Key(NULL, 0), 0
        store.weighted_rows -= row.weight != 0 and row.weight != 1
        record.holders, store.free_slot = store.free_slot, slot
        store.buried -= 1


cdef void store_disown(Store* store) noexcept nogil:
    cdef uint32_t slot
    for slot in range(1, store.last_slot + 1):
        if row_at(store, slot).died:
            forget_words(store, slot)


cdef void store_destroy(Store* store) noexcept nogil:
    cdef uint32_t block
    for block in range(store.block_count):
        if not store.blocks[block].is_pooled:
            free(store.blocks[block].cells)
    free(store.blocks)
    chunks_destroy(&store.records)
    index_destroy(&store.by_key)
    index_destroy(&store.by_value)
    pool_destroy(&store.pool)
