"""An array of 64-bit words that takes no memory where they are all 0.

It is made of pages, and a page exists only once a word in it has been set to something else.
A `Sparse` of all zeros is an empty one.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from sapwood.kernels.memory cimport CHUNK_ITEMS, CHUNK_SHIFT, allocate, reallocate


cdef struct Sparse:
    uint64_t** pages
    size_t room  # of `pages`


cdef inline uint64_t* sparse_find(const Sparse* array, uint32_t index) noexcept nogil:
    """The word's place, or NULL if its page does not exist."""
    cdef size_t page = index >> CHUNK_SHIFT
    if page < array.room and array.pages[page]:
        return array.pages[page] + (index & (CHUNK_ITEMS - 1))
    return NULL


cdef inline uint64_t sparse_get(const Sparse* array, uint32_t index) noexcept nogil:
    cdef const uint64_t* word = sparse_find(array, index)
    return word[0] if word else 0


cdef inline int sparse_reserve(Sparse* array, uint32_t index) except -1 nogil:
    """Make the word's page exist."""
    cdef size_t page = index >> CHUNK_SHIFT, room = 2 * page + 4
    if page >= array.room:
        array.pages = <uint64_t**>reallocate(array.pages, room * sizeof(uint64_t*))
        memset(array.pages + array.room, 0, (room - array.room) * sizeof(uint64_t*))
        array.room = room
    if not array.pages[page]:
        array.pages[page] = <uint64_t*>allocate(CHUNK_ITEMS * sizeof(uint64_t))
        memset(array.pages[page], 0, CHUNK_ITEMS * sizeof(uint64_t))
    return 0


cdef inline int sparse_set(Sparse* array, uint32_t index, uint64_t word) except -1 nogil:
    """It cannot fail for 0, or after `sparse_reserve`."""
    cdef uint64_t* place = sparse_find(array, index)
    if place:
        place[0] = word
    elif word:
        sparse_reserve(array, index)
        sparse_find(array, index)[0] = word
    return 0


cdef inline void sparse_destroy(Sparse* array) noexcept nogil:
    cdef size_t page
    for page in range(array.room):
        free(array.pages[page])
    free(array.pages)
