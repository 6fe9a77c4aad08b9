"""Where the builds' workspaces come from."""

from sapwood.kernels.carving cimport Workspace
from sapwood.kernels.intrinsics cimport SANITIZED, spin_acquire, spin_release
from sapwood.kernels.memory cimport Pool, pool_give, pool_take, pool_take_huge


cdef enum:
    SHELF_PLACES = 12
    # A small block is taken too often to share a pool, and its lock, with other threads.
    LARGEST_PRIVATE = 1 << 16
    # A pool keeps smaller blocks itself, and a larger one is too much memory to leave idle.
    SMALLEST_SHELVED = 1 << 20
    LARGEST_SHELVED = 1 << 27

# A few large blocks that wait for the next build. Fresh pages would cost it a fifth of its time.
cdef struct Shelf:
    Pool* pool  # where large blocks come from; all trees share it
    Workspace places[SHELF_PLACES]
    int busy


cdef inline bint suits_shelf(size_t size) noexcept nogil:
    return SMALLEST_SHELVED < size <= LARGEST_SHELVED and not SANITIZED


cdef inline int take_block(
    Workspace* space, Pool* pool, Shelf* shelf, bint is_batch
) except -1 nogil:
    """Find a block for a measured workspace; `pool` is the tree's own.
    A batch call gets huge pages, for which no single update should wait."""
    cdef Workspace* best = NULL
    cdef Workspace* place
    cdef int i
    space.room = space.size
    if suits_shelf(space.size):
        space.room += space.size // 8  # so that it also serves a build of a few more rows
        spin_acquire(&shelf.busy)
        for i in range(SHELF_PLACES):
            place = &shelf.places[i]
            if space.size <= place.room <= 3 * space.size and (not best or place.room < best.room):
                best = place
        if best:
            space.block, space.room, best[0] = best.block, best.room, Workspace(NULL, 0, 0)
        spin_release(&shelf.busy)
    if not space.block:
        pool = pool if space.room <= LARGEST_PRIVATE else shelf.pool
        space.block = <char*>(
            pool_take_huge(pool, space.room) if is_batch else pool_take(pool, space.room)
        )
    if not space.block:
        raise MemoryError
    return 0


cdef inline void give_block(Workspace* space, Pool* pool, Shelf* shelf) noexcept nogil:
    """The shelf has the latest block first, and drops the one that has waited longest."""
    cdef Workspace dropped = space[0]
    cdef int i
    if space.block and suits_shelf(space.room):
        spin_acquire(&shelf.busy)
        for i in range(SHELF_PLACES):
            if dropped.block:
                shelf.places[i], dropped = dropped, shelf.places[i]
        spin_release(&shelf.busy)
    pool_give(pool if dropped.room <= LARGEST_PRIVATE else shelf.pool, dropped.block, dropped.room)


cdef inline void empty_shelf(Shelf* shelf) noexcept nogil:
    cdef int i
    for i in range(SHELF_PLACES):
        pool_give(shelf.pool, shelf.places[i].block, shelf.places[i].room)
        shelf.places[i] = Workspace(NULL, 0, 0)
