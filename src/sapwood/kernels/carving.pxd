"""One block of memory, cut into many arrays.

The arrays are laid out twice: first without a block, which measures it, and then within it. Pages
that are never touched cost nothing, so there can be room for every array that might be needed.
"""


cdef enum:
    CACHE_LINE = 64

cdef struct Workspace:
    char* block
    size_t room  # the block's size
    size_t size  # of the arrays so far


cdef inline void* carve(Workspace* space, size_t size) noexcept nogil:
    """The next array, which takes a multiple of 16 bytes. Without a block it is NULL."""
    cdef size_t offset = space.size
    space.size += (size + 15) & ~(<size_t>15)
    return space.block + offset if space.block else NULL


cdef inline void* carve_lines(Workspace* space, size_t size) noexcept nogil:
    """The same in whole cache lines, so that threads which write to two arrays share none."""
    return carve(space, (size + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)
