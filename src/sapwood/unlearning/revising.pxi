"""Bringing a tree level with its history, so that it is the tree that its rows give.

Each update first goes down the tree as it stands, into the totals and counts on its path and into
its leaf. Then the nodes that were reached decide again, from the top. Where a split changes, the
rows that change sides go through the same steps if they are few; otherwise the subtree is regrown.

Whatever fails, each row held is still in exactly one leaf or among the updates not yet applied. So
the tree stays `overdue`, and the next call grows it anew from those.
"""

# Beyond these, regrowing is quicker.
cdef enum:
    FEW_MOVES = 64   # rows are moved if at most one in so many changes sides
    FEW_UPDATES = 8  # and updates applied if there is at most one for so many rows


cdef inline int* marks_of(Node* node) noexcept nogil:
    """A bit for each child that must decide again."""
    return <int*>&node.marked


cdef int send_down(Job* job, Node* top, uint32_t update) except -1 nogil:
    """Count an update into a subtree, and mark its path. After a failure the row is not there."""
    cdef Tree* tree = job.tree
    cdef uint32_t slot = update & ~DELETION
    cdef const Row* row = row_at(tree.store, slot)
    cdef bint classifies = tree.rule.criterion != SQUARED_ERROR
    cdef double weight = signed_weight(row, update)
    cdef Node* leaf = top
    cdef Node* node
    cdef int side
    while leaf.children[0]:
        side = branch(&leaf.split, value_at(tree.store, slot, leaf.split.column))
        marks_of(leaf)[0] |= 1 << side
        leaf = leaf.children[side]
    if update & DELETION:
        remove_from_leaf(tree, leaf, slot)
    node = leaf
    while node != top.parent:
        tally_add(&node.tally, classifies, row.target, weight, tree.pool)
        if counts_of(node) and not follow_update(job, node, slot, 1 if weight > 0 else -1):
            drop_counts(node, tree.pool)
        node = node.parent
        tree.work += 4
    return 0 if update & DELETION else add_to_leaf(tree, leaf, slot)


cdef int move_rows(Job* job, Node* node, const Split* split) except -1 nogil:
    """If few rows change sides under this split, move them and take it. Gives whether it did."""
    cdef const Store* store = job.tree.store
    cdef Item* items = job.items
    cdef int32_t i, moving = 0
    cdef Item item
    cdef int side
    for i in range(job.rows):
        item = items[i]
        side = branch(split, value_at(store, item.slot, split.column))
        if side != branch(&node.split, value_at(store, item.slot, node.split.column)):
            items[i], items[moving] = items[moving], item
            moving += 1
            if moving > job.rows // FEW_MOVES:
                return False
    spend(job, job.rows)
    for i in range(moving):
        side = branch(split, value_at(store, items[i].slot, split.column))
        send_down(job, node.children[side], items[i].slot)  # first, so that no failure loses it
        send_down(job, node.children[1 - side], items[i].slot | DELETION)
        marks_of(node)[0] = 3
        spend(job, 0)
    set_split(job.tree, node, split)
    return True


cdef int revise(Job* job, Node* node) except -1 nogil:
    """Give a node the decision that its rows call for."""
    cdef Choice choice
    job.loaded = NULL
    if not find_split(job, node, &choice):
        return prune(job, node) if node.children[0] else 0
    if not choice.has_missing and choice.split.column == node.split.column:
        node.split.missing = choice.split.missing  # this moves no row
    if node.children[0] and choice.split.missing == node.split.missing:
        if is_same_test(&choice.split, &node.split):
            return 0
    load_rows(job, node)
    if not node.children[0] or not move_rows(job, node, &choice.split):
        regrow(job, node, &choice.split)
    return 0


cdef int revise_marked(Job* job) except -1 nogil:
    """Each marked node is revised before its children."""
    cdef Node* node = job.tree.root
    cdef int side
    revise(job, node)
    while node:
        if marks_of(node)[0]:
            side = not marks_of(node)[0] & 1
            marks_of(node)[0] &= ~(1 << side)
            node = node.children[side]
            revise(job, node)
        else:
            node = node.parent
    return 0


cdef int bring_level(Tree* tree, const Plan* plan) except -1 nogil:
    cdef int64_t waiting = tree.history.log.count - tree.history.applied.count
    cdef bint anew = tree.overdue or waiting > tree.history.rows // FEW_UPDATES + 2
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.tree, job.plan, job.signals_due = tree, plan, tree.work + BETWEEN_SIGNALS
    tree.overdue = True  # unless it gets through
    try:
        if anew:
            regrow_tree(&job)
        else:
            while tree.history.applied.count < tree.history.log.count:
                send_down(&job, tree.root, log_peek(&tree.history.log, &tree.history.applied))
                log_step(&tree.history.applied)
                spend(&job, 0)
            revise_marked(&job)
    finally:
        end_job(&job)
    # No node reads a deleted row, so the next tidying may release them all.
    tree.overdue, tree.root.tick, tree.owed = False, tree.store.tick, UNLIMITED
    return 0


cdef void end_job(Job* job) noexcept nogil:
    free_pair(job.tree, job.sprouts)
    release(job, &job.for_slots)
    release(job, &job.for_items)
    release(job, &job.for_entries)
    release(job, &job.for_groups)
    release(job, &job.for_column)
    release(job, &job.for_draws)
    release(job, &job.for_scores)
    release(job, &job.for_orders)
