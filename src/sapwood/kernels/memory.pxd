"""Memory that grows and shrinks in bounded steps.

A failed allocation raises MemoryError, also without the GIL, and leaves its container as it was.
"""

from libc.stdint cimport int64_t


# malloc and realloc, but tests can make them fail. Release with libc's free.
cdef void* allocate(size_t size) except NULL nogil
cdef void* reallocate(void* block, size_t size) except NULL nogil


cdef enum:
    SIZE_CLASSES = 32
    CHUNK_SHIFT = 9
    CHUNK_ITEMS = 512

cdef struct Mapping:
    Mapping* next
    Mapping* previous
    size_t size  # header included


# An arena; all zeros is an empty one. The system allocator may tidy its heap, or unmap a large
# block, in one long step. A pool never does.
cdef struct Pool:
    void* spare[SIZE_CLASSES]  # freed small blocks, a list per size
    void* slabs                # what the small blocks are cut from
    char* uncut                # the rest of the newest slab
    size_t uncut_size
    size_t slab_total
    Mapping* large             # large blocks in use
    Mapping* retired           # large blocks that `pool_trim` is giving back
    bint takes_huge_pages      # once it is large; for an owner whose updates can wait for one
    bint shared                # set while several threads use the pool
    int busy

cdef void* pool_require(Pool* pool, size_t size) except NULL nogil
# The same for a caller that cannot raise, or can do without the block: a failure gives NULL.
cdef void* pool_take(Pool* pool, size_t size) noexcept nogil
# The same, with huge pages under a large block. They are quicker in sum, but each is slow to come.
cdef void* pool_take_huge(Pool* pool, size_t size) noexcept nogil
cdef void pool_give(Pool* pool, void* block, size_t size) noexcept nogil
# Return about `size` bytes of retired blocks to the system; gives the bytes returned.
cdef int64_t pool_trim(Pool* pool, int64_t size) noexcept nogil
cdef void pool_destroy(Pool* pool) noexcept nogil


# An array whose items never move; all zeros is an empty one. New items are zero.
cdef struct Chunks:
    char** chunks
    size_t count
    size_t room
    size_t borrowed  # so many of the first chunks lie in memory that another frees

# Give an empty array its first chunks in zeroed memory. Gives where they end.
cdef char* chunks_borrow(
    Chunks* array, char* memory, size_t count, size_t item_size
) except NULL nogil
cdef int chunks_grow(Chunks* array, size_t items, size_t item_size) except -1 nogil
cdef void chunks_destroy(Chunks* array) noexcept nogil


cdef inline int chunks_reserve(Chunks* array, size_t items, size_t item_size) except -1 nogil:
    return 0 if items <= array.count << CHUNK_SHIFT else chunks_grow(array, items, item_size)


cdef inline void* chunks_at(const Chunks* array, size_t index, size_t item_size) noexcept nogil:
    return array.chunks[index >> CHUNK_SHIFT] + (index & (CHUNK_ITEMS - 1)) * item_size
