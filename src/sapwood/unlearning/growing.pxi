"""Changing a tree's shape. Whatever fails, the leaves still hold the rows that they held."""


cdef int set_split(const Tree* tree, Node* node, const Split* split) except -1 nogil:
    """Change only the node's test. It gets its own copy of a subset."""
    cdef Split own = split[0]
    if split.subset:
        copy_subset(tree, &own, set_codes(split.subset), split.subset.count)
    count_split(tree, &own, 1)
    count_split(tree, &node.split, -1)
    while node.split.subset:
        shrink_subset(tree, &node.split)
    node.split = own
    return 0


cdef void free_subtree(Tree* tree, Node* top) noexcept nogil:
    cdef Node* node = top
    if not top:
        return
    chain_nodes(top)
    while node:
        drop_counts(node, tree.pool)
        node = node.next
    discard(tree, top)
    collect_garbage(tree, UNLIMITED)


cdef void free_pair(Tree* tree, Node** pair) noexcept nogil:
    """Free two subtrees, either of which may be NULL."""
    free_subtree(tree, pair[0])
    free_subtree(tree, pair[1])
    pair[0] = pair[1] = NULL


cdef inline bint parts_from_missing(const Split* split, double value) noexcept nogil:
    """Whether a value takes the child that missing ones do not. It is quicker than `branch`."""
    if rarely(split.subset != NULL):
        return branch(split, value) != split.missing
    if split.missing:
        return (value >= split.low) & (value <= split.high)
    return (value < split.low) | (value > split.high)


cdef int gather_side(Job* job, const Split* given) except -1 nogil:
    """Put the rows that part from the missing ones first, and give how many they are."""
    cdef int32_t* places = <int32_t*>reserve(job, &job.for_column, 4 * <size_t>job.rows)
    cdef Reader reader = reader_of(job, given.column)
    cdef size_t i, found = 0, rows = job.rows
    cdef Split split = given[0]
    cdef Item* items = job.items
    for i in range(rows):
        places[found] = i
        found += parts_from_missing(&split, read(&reader, i))
    for i in range(found):
        items[i], items[places[i]] = items[places[i]], items[i]
    spend(job, 2 * rows)
    return found


cdef int sprout(Job* job, Node* node, Node** children) except -1 nogil:
    """Make two children for the job's rows. Each has its rows as a range of the job's memory."""
    cdef int side = 1 - node.split.missing  # the lighter one, unless rows are missing
    cdef int32_t rows = gather_side(job, &node.split)
    cdef int32_t start = job.items - <Item*>job.for_items.data
    cdef Node* first = new_node(job.tree, node, side)
    cdef Node* second = NULL
    try:
        second = new_node(job.tree, node, 1 - side)
    finally:
        free_subtree(job.tree, NULL if second else first)
    first.start, first.built_rows = start, rows
    second.start, second.built_rows = start + rows, job.rows - rows
    children[side], children[1 - side] = first, second
    return 0


cdef int grow(Job* job, Node* top) except -1 nogil:
    """Grow the subtree of a new node, whose rows are a range of the job's memory."""
    cdef Node* node = top
    cdef Choice choice
    while node:
        job.items = <Item*>job.for_items.data + node.start
        job.rows, job.loaded, job.weighed = node.built_rows, node, False
        node.built_rows = 0
        tally_rows(job, node)
        if find_split(job, node, &choice):
            set_split(job.tree, node, &choice.split)
            sprout(job, node, node.children)
        else:
            fill_leaf(job, node)
        node = next_below(top, node)
    job.loaded = NULL
    return 0


cdef int prune(Job* job, Node* node) except -1 nogil:
    """Make a leaf of an inner node."""
    cdef Split no_split = Split(-INFINITY, 0, 0, 0, NULL)
    load_rows(job, node)
    fill_leaf(job, node)
    free_pair(job.tree, node.children)
    node.marked = False
    set_split(job.tree, node, &no_split)
    return 0


cdef int regrow(Job* job, Node* node, const Split* split) except -1 nogil:
    """Give a node this split, and new subtrees. Its rows must be the job's."""
    if node.children[0]:
        prune(job, node)  # first, so that the new subtrees get memory that is in the cache
    set_split(job.tree, node, split)
    sprout(job, node, job.sprouts)
    grow(job, job.sprouts[0])
    grow(job, job.sprouts[1])
    release_base(job.tree, node.base)
    node.base, node.built_rows = NULL, 0
    node.children[0], node.children[1] = job.sprouts[0], job.sprouts[1]
    job.sprouts[0] = job.sprouts[1] = NULL
    return 0


cdef int regrow_tree(Job* job) except -1 nogil:
    """Grow the tree anew. It trusts only its leaves' rows and the updates that wait."""
    cdef Tree* tree = job.tree
    cdef Cursor cursor = tree.history.applied
    cdef size_t i, found = tree.history.log.count - cursor.count, kept = 0
    cdef Node* node = tree.root
    cdef uint32_t* slots
    while node:
        node, found = next_below(tree.root, node), found + node.built_rows
    slots = <uint32_t*>reserve(job, &job.for_slots, 4 * (found + 1))
    found = list_slots(tree.root, slots)
    while cursor.count < tree.history.log.count:
        slots[found] = log_read(&tree.history.log, &cursor)
        found += not slots[found] & DELETION
    for i in range(found):
        slots[kept] = slots[i]
        kept += row_at(tree.store, slots[i]).died == ALIVE
    node = job.sprouts[0] = new_node(tree, NULL, 0)
    node.built_rows = kept
    look_up(job, slots, kept)
    grow(job, node)
    tree.root, job.sprouts[0] = node, tree.root
    tree.history.applied = log_end(&tree.history.log)
    return 0
