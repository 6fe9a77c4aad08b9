"""One block of memory, cut into the arrays that a build needs.

The arrays are laid out twice: first without a block, which measures it, and then within it. Pages
that are never touched cost nothing, so there is room for every array that a build might need.
"""

from sapwood.kernels.memory cimport Pool


cdef enum:
    SHELF_PLACES = 6

cdef struct Workspace:
    char* block
    size_t room  # the block's size
    size_t size  # of the arrays so far

# A few large blocks that wait for the next build. Fresh pages would cost it a fifth of its time.
cdef struct Shelf:
    Pool* pool  # where large blocks come from; all trees share it
    Workspace places[SHELF_PLACES]
    int busy


# Find a block for a measured workspace; `pool` is the tree's own. Gives -1 if memory ran out.
cdef int take_block(Workspace* space, Pool* pool, Shelf* shelf) noexcept nogil
cdef void give_block(Workspace* space, Pool* pool, Shelf* shelf) noexcept nogil
cdef void empty_shelf(Shelf* shelf) noexcept nogil


cdef inline void* carve(Workspace* space, size_t size) noexcept nogil:
    cdef size_t offset = space.size
    space.size += (size + 15) & ~(<size_t>15)
    return space.block + offset if space.block else NULL
