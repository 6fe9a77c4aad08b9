"""The trees' nodes as arrays, and back. `state.py` checks whatever comes in."""

# A node as it is saved: see `state.NODE_FIELDS`.
# A leaf has the column -1, and a test of a set has `high` = -inf.
cdef packed struct Saved:
    double low
    double high
    int32_t column
    int32_t missing
    int64_t witness_rows
    int64_t stale_rows
    double witness_weight
    double stale_weight
    double witness_low
    double witness_high


cdef count_nodes(Tree* tree):
    cdef Node* node = tree.root
    cdef Py_ssize_t count = 0
    while node:
        node, count = next_below(tree.root, node), count + 1
    return count


cdef read_nodes(Tree* tree):
    """A tree's tests and clocks in preorder, as an array of NODE_FIELDS."""
    cdef Node* node = tree.root
    cdef Saved[::1] nodes = np.zeros(count_nodes(tree), dtype=NODE_FIELDS)
    cdef Py_ssize_t at
    for at in range(nodes.shape[0]):
        nodes[at] = Saved(
            0, 0, -1, 0, node.witness_rows, node.stale_rows, node.witness_weight, node.stale_weight,
            node.witness_low, node.witness_high,
        )
        if node.children[0]:
            nodes[at].low, nodes[at].high = node.split.low, node.split.high
            nodes[at].column, nodes[at].missing = node.split.column, node.split.missing
        node = next_below(tree.root, node)
    return nodes.base


cdef read_subsets(Tree* tree):
    """The codes in each of a tree's sets of categories, in preorder."""
    cdef Node* node = tree.root
    subsets = []
    while node:
        if node.split.subset:
            count = node.split.subset.count
            subsets.append(np.array(<int32_t[:count]>set_codes(node.split.subset)))
        node = next_below(tree.root, node)
    return subsets


cdef read_shadows(Tree* tree):
    """For tests: the depth and the round of each shadow under way."""
    cdef Node* node = tree.root
    shadows = []
    while node:
        if node.shadow:
            shadows.append((node.depth, (<Shadow*>node.shadow).now.round))
        node = next_below(tree.root, node)
    return shadows


cdef read_members(Tree* tree):
    """The slots of the rows that a tree holds."""
    cdef const Node* root = tree.root
    cdef uint32_t[::1] slots = np.empty(root.tally.rows, dtype=np.uint32)
    cdef Cursor cursor = Cursor(NULL, 0, 0)
    cdef Py_ssize_t at, found = 0
    cdef uint32_t update
    for at in range(root.built_rows + root.log.count):
        if at < root.built_rows:
            update = root.base.slots[root.start + at]
        else:
            update = log_read(&root.log, &cursor)
        if not update & DELETION and row_at(tree.store, update).died == ALIVE:
            slots[found] = update
            found += 1
    return slots.base[:found]


cdef int deal_rows(Tree* tree) except -1 nogil:
    """Give each node its totals, and its rows as a range of one base, as a build would."""
    cdef size_t size = sizeof(Base) + 4 * <size_t>tree.history.rows
    cdef Base* base = <Base*>pool_require(tree.pool, size)
    cdef Node* node = tree.root
    cdef int32_t at
    base[0] = Base(0, size, <uint32_t*>(base + 1))
    for at in range(tree.history.rows):
        base.slots[at] = log_read(&tree.history.log, &tree.history.applied)
    node.built_rows = tree.history.rows
    while node:
        if decides(tree, node):
            node.base = base
            base.users += 1
        deal_node(tree, node, base.slots + node.start)
        node = next_below(tree.root, node)
    return 0


cdef int deal_node(Tree* tree, Node* node, uint32_t* slots) except -1 nogil:
    cdef bint classifies = tree.rule.criterion != SQUARED_ERROR
    cdef int32_t at, left = 0, rows = node.built_rows
    cdef const Row* row
    cdef uint32_t slot
    for at in range(rows):
        slot, row = slots[at], row_at(tree.store, slots[min(at + 8, rows - 1)])
        prefetch(row)
        prefetch(values_of(row) + node.split.column)
        row = row_at(tree.store, slot)
        tally_add(&node.tally, classifies, row.target, row.weight, tree.pool)
        if node.children[0]:
            slots[at], slots[left] = slots[left], slot
            left += not branch(&node.split, value_at(tree.store, slot, node.split.column))
    if node.children[0]:
        node.children[0].start, node.children[0].built_rows = node.start, left
        node.children[1].start, node.children[1].built_rows = node.start + left, rows - left
    return 0


cdef plant(Tree* tree, const Saved[::1] nodes, subsets):
    """Give a tree that has applied nothing these checked nodes, and count its rows into them.

    The iterator `subsets` has the codes for each node that tests a set.
    """
    cdef Node* node = tree.root
    cdef const Saved* saved
    cdef const int32_t[::1] codes
    cdef Py_ssize_t at
    for at in range(nodes.shape[0]):
        saved = &nodes[at]
        if not node or (saved.column >= 0 and not decides(tree, node)):
            raise ValueError("the nodes do not form a tree within the depth limit")
        if saved.column >= 0:
            node.children[0], node.children[1] = new_node(tree, node, 0), new_node(tree, node, 1)
            node.split = Split(saved.low, saved.high, saved.column, saved.missing, NULL)
            count_split(tree, &node.split, 1)
            if saved.high == -INFINITY:
                codes = next(subsets)
                copy_subset(tree, &node.split, &codes[0], codes.shape[0])
        tree.height = max(tree.height, node.depth)
        node = next_below(tree.root, node)
    if node:
        raise ValueError("the nodes do not form a tree")
    if tree.history.applied.count or tree.history.log.count != tree.history.rows:
        raise ValueError("a row has expired")
    with nogil:
        deal_rows(tree)
    node = tree.root
    for at in range(nodes.shape[0]):
        saved = &nodes[at]
        if not decides(tree, node) and saved.stale_rows + saved.stale_weight != 0:
            raise ValueError("a leaf at the depth limit cannot be stale")
        node.witness_rows, node.witness_weight = saved.witness_rows, saved.witness_weight
        node.stale_rows, node.stale_weight = saved.stale_rows, saved.stale_weight
        node.witness_low, node.witness_high = saved.witness_low, saved.witness_high
        node = next_below(tree.root, node)
    if tree.rule.worst_case:
        with nogil:
            resume_shadows(tree)
