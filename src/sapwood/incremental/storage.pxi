"""Small containers whose bytes are counted. All zeros is an empty one.

A failed allocation leaves the container valid. A container's size follows from its contents alone,
so a restored tree meets its memory cap at the same row as the original.
"""


cdef enum:
    OVERHEAD = 24  # a block's length, and about what malloc adds
    SCANNED = 8    # up to this many keys need no hash table
    POOLED = 512   # larger blocks come from malloc, since a pool would round them far up

# Memory of one tree. Its small blocks come from its own pool, where they lie close together and
# away from those of trees that other threads are training.
cdef struct Account:
    int64_t bytes
    Pool pool


cdef inline int resize(Account* used, void* pointer, size_t size) except -1 nogil:
    """Make the block that `pointer` is the address of at least this long. New bytes are zero."""
    cdef size_t** place = <size_t**>pointer
    cdef size_t* block = place[0] - 1 if place[0] else NULL
    cdef size_t old = block[0] if block else 0
    if size <= old:
        return 0
    block = <size_t*>moved(used, block, old + sizeof(size_t), size + sizeof(size_t))
    used.bytes += size - old + (0 if old else OVERHEAD)
    block[0], place[0] = size, block + 1
    memset(<char*>place[0] + old, 0, size - old)
    return 0


cdef inline void* moved(Account* used, void* block, size_t old, size_t size) except NULL nogil:
    if block and old > POOLED:
        return reallocate(block, size)
    cdef void* larger = pool_require(&used.pool, size) if size <= POOLED else allocate(size)
    if block:
        memcpy(larger, block, old)
        pool_give(&used.pool, block, old)
    return larger


cdef inline void release(Account* used, void* block) noexcept nogil:
    if not block:
        return
    cdef size_t* start = <size_t*>block - 1
    used.bytes -= start[0] + OVERHEAD
    if start[0] + sizeof(size_t) > POOLED:
        free(start)
    else:
        pool_give(&used.pool, start, start[0] + sizeof(size_t))
    if not used.bytes:
        pool_destroy(&used.pool)


cdef inline size_t room_for(size_t count) noexcept nogil:
    return 2 if count <= 2 else (<size_t>1) << bit_length(count - 1)


# Codes in order of arrival, so that no sum over them depends on how they are numbered.
cdef struct Keys:
    int32_t* codes  # past SCANNED, followed by a hash table of 1 + position
    int32_t count


cdef inline int32_t* keys_slot(const Keys* keys, int32_t code) noexcept nogil:
    cdef size_t room = room_for(keys.count)
    cdef size_t slot = (<uint64_t>code * 0x9E3779B97F4A7C15ULL) >> (64 - bit_length(room))
    cdef int32_t* table = keys.codes + room
    while table[slot] and keys.codes[table[slot] - 1] != code:
        slot = (slot + 1) & (2 * room - 1)
    return table + slot


cdef inline int32_t keys_find(const Keys* keys, int32_t code) noexcept nogil:
    """The code's position, or -1."""
    cdef int32_t position, found = -1
    if keys.count > SCANNED:
        return keys_slot(keys, code)[0] - 1
    for position in range(keys.count):  # to the end: an early exit would be mispredicted
        found = position if keys.codes[position] == code else found
    return found


cdef inline int32_t keys_add(Account* used, Keys* keys, int32_t code) except -1 nogil:
    """Append a code that is not there yet; gives its position."""
    cdef size_t room = room_for(keys.count + 1)
    cdef int32_t position, first = keys.count
    resize(used, &keys.codes, (3 if room > SCANNED else 1) * room * sizeof(int32_t))
    keys.codes[keys.count] = code
    keys.count += 1
    if room > SCANNED:
        if room != room_for(first):
            memset(keys.codes + room, 0, 2 * room * sizeof(int32_t))
            first = 0
        for position in range(first, keys.count):
            keys_slot(keys, keys.codes[position])[0] = position + 1
    return keys.count - 1


# The weight of each class that has any.
cdef struct Counts:
    Keys labels
    double* weights


cdef inline int counts_add(
    Account* used, Counts* counts, int32_t label, double weight
) except -1 nogil:
    cdef int32_t position = keys_find(&counts.labels, label)
    if position < 0:
        if not weight > 0:
            return 0
        resize(used, &counts.weights, room_for(counts.labels.count + 1) * sizeof(double))
        position = keys_add(used, &counts.labels, label)
    counts.weights[position] += weight
    return 0


cdef inline int counts_merge(
    Account* used, Counts* counts, const Counts* other, double scale
) except -1 nogil:
    cdef int32_t k
    for k in range(other.labels.count):
        counts_add(used, counts, other.labels.codes[k], scale * other.weights[k])
    return 0


cdef inline double counts_total(const Counts* counts) noexcept nogil:
    cdef double total = 0
    cdef int32_t k
    for k in range(counts.labels.count):
        total += counts.weights[k]
    return total


cdef inline int32_t majority(const Counts* counts, const Lexicon* labels) noexcept nogil:
    """The heaviest label, the lowest among equals; -1 if there is none."""
    cdef int32_t k, best = 0
    cdef const int32_t* codes = counts.labels.codes
    for k in range(1, counts.labels.count):
        if counts.weights[k] == counts.weights[best]:
            best = k if precedes(labels, codes[k], codes[best]) else best
        else:
            best = k if counts.weights[k] > counts.weights[best] else best
    return codes[best] if counts.labels.count else -1


cdef inline void counts_clear(Account* used, Counts* counts) noexcept nogil:
    release(used, counts.labels.codes)
    release(used, counts.weights)
    memset(counts, 0, sizeof(Counts))
