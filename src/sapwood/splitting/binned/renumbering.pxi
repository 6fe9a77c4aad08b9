"""Giving a node's rows new ids that follow one another, in a build whose columns are all binned.

Deep in a tree, a node's ids are so far apart that each read of a cell misses the cache. So now and
then a node's cells are copied to the end of their arrays, where its subtree finds them together.
"""

cdef enum:
    THINNING = 8            # a node is renumbered once it has this part of the ids around it
    FEWEST_TO_THIN = 1 << 15  # ids; fewer stay in the cache
    MOST_GENERATIONS = 8

# The range of the node that was renumbered, and where its new ids begin.
cdef struct Generation:
    int32_t start
    int32_t stop
    uint32_t first_id

cdef struct Renumberer:
    Generation generations[MOST_GENERATIONS]  # the first is the whole build
    int32_t newest
    int32_t column
    int32_t at


cdef inline size_t ids_needed(size_t rows) noexcept nogil:
    return rows + rows // (THINNING - 1) if rows >= FEWEST_TO_THIN else rows


cdef bint renumber_begin(Renumberer* r, const Node* node, int32_t rows) noexcept nogil:
    """Gives whether the node is to be renumbered, and if so prepares for that."""
    cdef const Generation* last
    cdef int32_t around
    r.generations[0] = Generation(0, rows, 0)
    while not r.generations[r.newest].start <= node.start < r.generations[r.newest].stop:
        r.newest -= 1
    last = &r.generations[r.newest]
    around = last.stop - last.start
    if around < FEWEST_TO_THIN or node.built_rows > around // THINNING:
        return False
    r.newest, r.column, r.at = r.newest + 1, 0, 0
    r.generations[r.newest] = Generation(
        node.start, node.start + node.built_rows, last.first_id + around
    )
    return True


cdef bint renumber_run(
    Renumberer* r, const Features* f, const Node* node, uint32_t* ids, int64_t* budget
) noexcept nogil:
    """Spends from `budget`; gives whether it is done. `ids` are the node's own."""
    cdef size_t i, first = r.generations[r.newest].first_id
    cdef const Feature* feature
    cdef uint16_t* cells
    cdef int32_t stop
    while r.column < f.width:
        feature = &f.each[r.column]
        if not is_known_constant(feature, node) and has_cells(feature.bins, node):
            cells, stop = feature.bins.cells, pause_at(r.at, node.built_rows, budget)
            for i in range(r.at, stop):
                cells[first + i] = cells[ids[i]]
            r.at = stop
            if stop < node.built_rows:
                return False
        r.column, r.at = r.column + 1, 0
    stop = pause_for(3, r.at, node.built_rows, budget)
    for i in range(r.at, stop):
        f.slots[first + i], f.labels[first + i] = f.slots[ids[i]], f.labels[ids[i]]
        ids[i] = first + i
    r.at = stop
    return stop == node.built_rows
