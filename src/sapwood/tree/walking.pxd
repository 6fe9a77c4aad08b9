"""Flat trees compiled for speed, and the walk from their roots to their leaves.

Each value of a row first becomes a 64-bit key. Nearly every split is then the same few
instructions, `(key & mask) > limit`, with no branch to mispredict:

- A number's key keeps its order. A missing one is the lowest or the highest key, so a column may
  have two keys, and a split reads the one that sends missing values its way.
- A category's key has one bit set, which says which category it is, or that it is missing, or none
  of the 62 that this key tells apart. The split's mask has the bits that take child 1.

The remaining splits are detours, which ask their `Split`.
"""

cimport cython
from libc.stdint cimport int32_t, uint64_t

from sapwood.tree.split cimport Split


cdef enum:
    LANES = 16  # walks that advance together, so that their cache misses overlap

# A node. A leaf has the mask 0 and is its own child, so a row that has arrived stays there.
cdef struct Step:
    uint64_t mask
    uint64_t limit  # free in a leaf, for its answer
    int32_t child   # the first one
    int32_t key     # LANES times the key that it reads; below 0, the complement of a detour's place

cdef struct KeySource:
    int32_t column
    int32_t variant  # 0 or 1: the child for missing numbers. From 2 on: the group of categories

cdef struct Detour:
    Split split
    int32_t stop  # the leaf that stands for the node itself, for rows that end there


@cython.final
cdef class Walker:
    cdef Step* steps  # the flat trees' nodes in their order, and then the detours' stops
    cdef KeySource* sources
    cdef Detour* detours
    cdef int32_t key_count, detour_count
    cdef int32_t rest  # one more leaf, for lanes that have no row
    cdef Py_ssize_t width
    cdef list owners  # of the memory above

    # Rows come in groups of LANES, and a group's keys lie key by key. The last group may have gaps.
    cdef void make_keys(self, const double* x, Py_ssize_t rows, uint64_t* keys) noexcept nogil
    # Move each of LANES nodes down to its leaf, by the row of its own lane in one group.
    cdef void descend_rows(
        self, const double* x, const uint64_t* keys, int32_t* nodes
    ) noexcept nogil
    # The same, with one row for all lanes. `keys` points at that row's first key.
    cdef void descend_trees(
        self, const double* x, const uint64_t* keys, int32_t* nodes
    ) noexcept nogil


# Memory that lives as long as the list does. It is not cleared.
cdef void* take(list owners, size_t size) except NULL
# The address of a contiguous array, which the list then keeps alive.
cdef const void* borrow(list owners, array) except? NULL
