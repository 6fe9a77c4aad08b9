"""Where the builds' workspaces come from."""

from sapwood.kernels.carving cimport Workspace
from sapwood.kernels.memory cimport Pool


cdef enum:
    SHELF_PLACES = 12

# A few large blocks that wait for the next build. Fresh pages would cost it a fifth of its time.
cdef struct Shelf:
    Pool* pool  # where large blocks come from; all trees share it
    Workspace places[SHELF_PLACES]
    int busy


# Find a block for a measured workspace; `pool` is the tree's own. Gives -1 if memory ran out.
# A batch call gets huge pages, for which no single update should wait.
cdef int take_block(Workspace* space, Pool* pool, Shelf* shelf, bint is_batch) noexcept nogil
cdef void give_block(Workspace* space, Pool* pool, Shelf* shelf) noexcept nogil
cdef void empty_shelf(Shelf* shelf) noexcept nogil
