"""Row keys, which are 64-bit integers or strings, in a form that needs no GIL."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp

from sapwood.kernels.hashing cimport hash_text, mix


cdef struct Key:
    const char* text  # UTF-8, or NULL for an integer
    int64_t number    # the integer, or the text's length


cdef inline bint same_key(const Key* a, const Key* b) noexcept nogil:
    if a.number != b.number or (a.text == NULL) != (b.text == NULL):
        return False
    return a.text == NULL or memcmp(a.text, b.text, a.number) == 0


cdef inline uint64_t hash_key(const Key* key, uint64_t seed) noexcept nogil:
    """Sixteen consecutive integers get consecutive hashes, and so share a cache line of buckets."""
    if key.text:
        return hash_text(key.text, key.number, seed)
    return mix(<uint64_t>key.number >> 4 ^ seed) + (key.number & 15)
