"""Hash functions, and an index that grows one bucket at a time (Litwin's linear hashing)."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from sapwood.kernels.intrinsics cimport prefetch, uint128
from sapwood.kernels.memory cimport Chunks, chunks_at, chunks_destroy, chunks_reserve


cdef inline uint64_t mix(uint64_t x) noexcept nogil:
    """The finaliser of SplitMix64."""
    x += 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline uint64_t fold(uint64_t a, uint64_t b) noexcept nogil:
    """Both halves of a product: a third of the cost of `mix`, and enough under a secret seed."""
    cdef uint128 product = <uint128>a * b
    return <uint64_t>product ^ <uint64_t>(product >> 64)


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double double_of(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline uint64_t hash_text(const char* text, size_t length, uint64_t seed) noexcept nogil:
    cdef uint64_t word = 0, state = seed ^ length
    cdef size_t i
    for i in range(length):
        word = word << 8 | <unsigned char>text[i]
        if i & 7 == 7:
            state = mix(state ^ word)
    return mix(state ^ word)


cdef struct Link:
    uint32_t next
    uint32_t hash


# Finds ids (from 1; 0 is none) by hash. The caller compares the items. All zeros is an empty index.
cdef struct Index:
    Chunks heads     # a bucket's first id
    Chunks links     # by id
    uint32_t mask    # there are mask + 1 + split buckets
    uint32_t split   # the next bucket to divide
    uint32_t count


cdef inline Link* index_link(const Index* index, uint32_t item) noexcept nogil:
    return <Link*>chunks_at(&index.links, item, sizeof(Link))


cdef inline uint32_t* index_head(const Index* index, uint32_t hashed) noexcept nogil:
    cdef uint32_t bucket = hashed & index.mask
    bucket = hashed & (2 * index.mask + 1) if bucket < index.split else bucket
    return <uint32_t*>chunks_at(&index.heads, bucket, sizeof(uint32_t))


cdef inline int index_reserve(Index* index, uint32_t largest) except -1 nogil:
    """Make room for ids up to `largest`, so that adding them cannot fail."""
    cdef size_t items = <size_t>largest + 2
    chunks_reserve(&index.links, items, sizeof(Link))
    chunks_reserve(&index.heads, items, sizeof(uint32_t))
    if index.count == 0 and largest > index.mask + index.split:
        while 2 * <size_t>index.mask + 1 <= largest:
            index.mask = 2 * index.mask + 1
        index.split = largest - index.mask
    return 0


cdef inline void index_prefetch(const Index* index, uint32_t hashed, bint chain) noexcept nogil:
    """Start loading a bucket or, once that has come, its first link."""
    if index.count:
        if chain:
            prefetch(index_link(index, index_head(index, hashed)[0]))
        else:
            prefetch(index_head(index, hashed))


cdef inline uint32_t index_skip(const Index* index, uint32_t item, uint32_t hashed) noexcept nogil:
    while item and index_link(index, item).hash != hashed:
        item = index_link(index, item).next
    return item


cdef inline uint32_t index_first(const Index* index, uint32_t hashed) noexcept nogil:
    return index_skip(index, index_head(index, hashed)[0], hashed) if index.count else 0


cdef inline uint32_t index_next(const Index* index, uint32_t item) noexcept nogil:
    return index_skip(index, index_link(index, item).next, index_link(index, item).hash)


cdef inline void index_chain(Index* index, uint32_t item, uint32_t hashed) noexcept nogil:
    cdef uint32_t* head = index_head(index, hashed)
    index_link(index, item)[0] = Link(head[0], hashed)
    head[0] = item


cdef inline void index_add(Index* index, uint32_t item, uint32_t hashed) noexcept nogil:
    cdef uint32_t* head
    cdef Link link
    index_chain(index, item, hashed)
    index.count += 1
    if index.count <= index.mask + 1 + index.split:
        return
    head = <uint32_t*>chunks_at(&index.heads, index.split, sizeof(uint32_t))
    item, head[0] = head[0], 0
    index.split += 1
    if index.split > index.mask:
        index.mask, index.split = 2 * index.mask + 1, 0
    while item:
        link = index_link(index, item)[0]
        index_chain(index, item, link.hash)
        item = link.next


cdef inline void index_remove(Index* index, uint32_t item) noexcept nogil:
    cdef uint32_t* place = index_head(index, index_link(index, item).hash)
    while place[0] != item:
        place = &index_link(index, place[0]).next
    place[0] = index_link(index, item).next
    index.count -= 1


cdef inline void index_destroy(Index* index) noexcept nogil:
    chunks_destroy(&index.heads)
    chunks_destroy(&index.links)
    index.mask = index.split = index.count = 0
