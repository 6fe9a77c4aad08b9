"""Keeping a tree within its memory."""


cdef inline int keep_cap(TreeState* tree) except -1 nogil:
    """Call after each row."""
    if (
        tree.until_review == 1
        or tree.node_memory.bytes + tree.features.observer_memory.bytes > tree.settings.max_bytes
    ):
        return ration(tree)
    tree.until_review -= tree.until_review > 0
    return 0


# Shares of the cap. The gaps between them keep these walks over the whole tree rare.
cdef double AFTER_RATIONING = 0.9
cdef double NODES_AT_MOST = 0.75
cdef double AFTER_PRUNING = 0.65
cdef int64_t REVIEW_PERIOD = 2000  # rows, plus one for each node

cdef struct Entry:
    StreamNode* node
    int64_t index   # in preorder
    int64_t parent
    int64_t leaves
    double rank     # at first, the most errors of any node in its subtree


cdef int ration(TreeState* tree) except -1 nogil:
    """Leave observers to the most promising nodes only; prune if the nodes alone are too many."""
    if tree.node_memory.bytes > NODES_AT_MOST * tree.settings.max_bytes:
        prune(tree)
    cdef int64_t i, count = 0, observing = 0
    cdef Entry* entries = census(tree, &count)
    cdef StreamNode* node
    for i in range(count):
        entries[i].rank = promise(tree, &entries[i])
        observing += entries[i].node.observers.classes.count > 0
    qsort(entries, count, sizeof(Entry), lowest_first)
    cdef double allowance = AFTER_RATIONING * tree.settings.max_bytes - tree.node_memory.bytes
    cdef double observed = tree.features.observer_memory.bytes
    cdef double places = allowance * observing / observed if observing else 1
    tree.until_review = 0
    for i in range(count):
        node = entries[i].node
        if tree.features.observer_memory.bytes > allowance:
            observers_clear(&tree.features, &node.observers)
            node.dormant, node.n, node.clock, node.bayes_lead = True, 0, 0, 0
        elif count - i <= max(places, 1.0):
            node.dormant = False
        if node.dormant:
            tree.until_review = REVIEW_PERIOD + count
    free(entries)
    return 0


cdef double errors(const StreamNode* node) noexcept nogil:
    """The weight that the node's majority gets wrong, which is all that a subtree can save."""
    cdef double heaviest = 0
    cdef int32_t k
    for k in range(node.counts.labels.count):
        heaviest = max(heaviest, node.counts.weights[k])
    return counts_total(&node.counts) - heaviest


cdef double promise(const TreeState* tree, const Entry* entry) noexcept nogil:
    if entry.node.test.form and tree.settings.revision == NEVER:
        return -1
    return errors(entry.node) / max(entry.leaves, 1)


cdef int prune(TreeState* tree) except -1 nogil:
    """Collapse the subtrees with the fewest errors to save, children before their parents."""
    cdef int64_t i, count = 0
    cdef Entry* entries = census(tree, &count)
    qsort(entries, count, sizeof(Entry), lowest_first)
    try:
        for i in range(count):
            if tree.node_memory.bytes <= AFTER_PRUNING * tree.settings.max_bytes:
                break
            drop_challenger(tree, entries[i].node)
            sum_children(tree, entries[i].node)
            collapse(tree, entries[i].node)
    finally:
        free(entries)
    return 0


cdef int lowest_first(const void* left, const void* right) noexcept nogil:
    cdef const Entry* a = <const Entry*>left
    cdef const Entry* b = <const Entry*>right
    if a.rank != b.rank:
        return -1 if a.rank < b.rank else 1
    return (a.index < b.index) - (a.index > b.index)


cdef Entry* census(TreeState* tree, int64_t* count) except NULL nogil:
    """An entry for each node, challengers included."""
    cdef Walk walk = walk_from(tree.root, True)
    cdef int64_t filled = 0, current = -1
    cdef Entry* entry
    while step(&walk):
        count[0] += not walk.leaving
    cdef Entry* entries = <Entry*>allocate(count[0] * sizeof(Entry))
    walk = walk_from(tree.root, True)
    while step(&walk):
        if not walk.leaving:
            entries[filled] = Entry(walk.node, filled, current, not walk.node.test.form, 0)
            current = filled
            filled += 1
            continue
        entry = &entries[current]
        if errors(entry.node) > entry.rank:
            entry.rank = errors(entry.node)
        current = entry.parent
        if current >= 0:
            entries[current].leaves += entry.leaves
            entries[current].rank = max(entries[current].rank, entry.rank)
    return entries
