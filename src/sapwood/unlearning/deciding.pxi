"""One node's decision: from its counts where they are current, and otherwise from its rows."""

cdef enum:
    AHEAD = 12         # rows that are being loaded into the cache
    ROW_BYTES = 192    # of each
    NODE_WORK = 32
    LOAD_WORK = 4      # of one row
    # A node keeps counts that take no more than the larger of these. Else it reads its rows again.
    BYTES_PER_ROW = 32
    BYTES_PER_VALUE = 2  # of its rows, in the columns that it has drawn


cdef int look_up(Job* job, const uint32_t* slots, int32_t rows) except -1 nogil:
    """Make the rows in these slots the job's."""
    cdef const Store* store = job.tree.store
    cdef bint classifies = job.tree.rule.criterion != SQUARED_ERROR, all_one = classifies
    cdef Item* items = <Item*>reserve(job, &job.for_items, rows * sizeof(Item))
    cdef int32_t i, narrowest = store.layout.width
    cdef const Row* row
    for i in range(-AHEAD, rows):
        if i + AHEAD < rows:
            prefetch_block(row_at(store, slots[i + AHEAD]), ROW_BYTES)
        if i >= 0:
            row = row_at(store, slots[i])
            items[i] = Item(row, slots[i], <uint32_t>row.target if classifies else 0)
            all_one &= row.weight == 1
            narrowest = min(narrowest, width_of(store, slots[i]))
    job.items, job.rows, job.narrowest = items, rows, narrowest
    job.all_one, job.weighed = all_one, False
    return spend(job, LOAD_WORK * <int64_t>rows)


cdef int load_rows(Job* job, Node* node) except -1 nogil:
    """Make a node's rows the job's, unless they are already."""
    cdef uint32_t* slots
    if job.loaded != node:
        slots = <uint32_t*>reserve(job, &job.for_slots, 4 * (<size_t>node.tally.rows + 1))
        look_up(job, slots, list_slots(node, slots))
        job.loaded = node
    return 0


cdef int renew_draws(Job* job, Node* node) except -1 nogil:
    """Drop the counts if a drawn column has become constant, since another takes its place."""
    cdef Counts* counts = counts_of(node)
    cdef Draw* draw
    cdef int32_t i
    for i in range(counts.draw_count):
        draw = &counts.draws[i]
        if draw.outdated:
            load_rows(job, node)
            draw_values(job, node, draw)
            if not draw.bins:
                drop_counts(node, job.tree.pool)
                break
    return 0


cdef inline bint is_plainly_leaf(const Job* job, const Node* node) noexcept nogil:
    """What the node's place and totals tell, without any counts."""
    cdef const Tree* tree = job.tree
    if not decides(tree, node) or node.tally.rows < tree.rule.min_rows:
        return True
    if job.loaded == node and job.all_one and node.tally.rows < tree.rule.min_samples_split:
        return True
    return tree.rule.criterion != SQUARED_ERROR and count_classes(&node.tally) < 2


cdef int decide(Job* job, Node* node, Choice* choice) except -1 nogil:
    """Gives whether the node splits."""
    cdef Counts* counts
    spend(job, NODE_WORK + node.tally.room)
    if is_plainly_leaf(job, node):
        drop_counts(node, job.tree.pool)
        return False
    if counts_of(node):
        if keeps_scale(node):
            renew_draws(job, node)
        else:
            drop_counts(node, job.tree.pool)
    if not counts_of(node):
        load_rows(job, node)
        count_rows(job, node)
    counts = counts_of(node)
    if counts.size < job.tree.rule.min_samples_split * <int64_t>job.plan.size_unit:
        return False
    if not counts.classes and not counts.reach:
        return False
    if not counts.draws:
        load_rows(job, node)
        draw_columns(job, node)
    return choose_split(job, counts, choice)


cdef inline bint are_worth_keeping(const Counts* counts, size_t rows) noexcept nogil:
    cdef size_t per_row = max(BYTES_PER_VALUE * <size_t>counts.draw_count, <size_t>BYTES_PER_ROW)
    return memory_of(counts) <= per_row * rows


cdef int find_split(Job* job, Node* node, Choice* choice) except -1 nogil:
    """Gives whether the node splits. It keeps its counts only if they are worth their memory."""
    cdef bint splits = decide(job, node, choice)
    if counts_of(node) and not are_worth_keeping(counts_of(node), node.tally.rows):
        drop_counts(node, job.tree.pool)
    return splits
