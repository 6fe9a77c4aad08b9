"""Loading what an update will read into the cache, for several trees at once.

In one tree each step waits for the one before: a node, its counts, their draws, their bins. Across
trees those waits overlap.
"""

cdef enum:
    ABREAST = 16
    MOST_DRAWS = 8    # of a node. With more, or with larger ones, the hardware foresees enough.
    MOST_BYTES = 512


cdef inline void foresee_draws(const Node* node) noexcept nogil:
    cdef const Counts* counts = counts_of(node) if node else NULL
    if counts:
        prefetch_block(counts.draws, min(counts.draw_count, <int>MOST_DRAWS) * sizeof(Draw))


cdef inline void foresee_bins(const Node* node) noexcept nogil:
    cdef const Counts* counts = counts_of(node) if node else NULL
    cdef const Draw* draw
    cdef int32_t i
    for i in range(min(counts.draw_count, <int>MOST_DRAWS) if counts else 0):
        draw = &counts.draws[i]
        if draw.bins:
            prefetch_block(draw.bins, min(draw_size(draw, counts.stride), <size_t>MOST_BYTES))


cdef inline void foresee_paths(Tree** trees, int32_t count) noexcept nogil:
    """Walk each tree's next update down it. Each step of loading lags a level behind the last."""
    cdef Node* nodes[ABREAST]
    cdef uint32_t[ABREAST] slots
    cdef int32_t lane, moving = count
    cdef Cursor cursor
    cdef Node* node
    for lane in range(count):
        nodes[lane], cursor = NULL, trees[lane].history.applied
        if not trees[lane].overdue:
            nodes[lane] = trees[lane].root
            slots[lane] = log_peek(&trees[lane].history.log, &cursor) & ~DELETION
    while moving:
        moving = 0
        for lane in range(count):
            node = nodes[lane]
            if not node:
                continue
            prefetch_block(node.tally.shares, LINE)
            prefetch_block(node.shadow if node.shadow else node.base, 2 * sizeof(Counts))
            foresee_draws(node.parent)
            foresee_bins(node.parent.parent if node.parent else NULL)
            nodes[lane] = child_for(trees[lane], node, slots[lane])
            prefetch_block(nodes[lane], sizeof(Node))
            moving += 1
            if not nodes[lane]:
                foresee_bins(node.parent)
