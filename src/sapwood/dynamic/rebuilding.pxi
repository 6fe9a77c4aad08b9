"""What both schedules do to a tree: count an update, rebuild at once, and free what is dead."""

cdef enum:
    FREE_WORK = 16  # of one node


cdef inline int reserve_update(Tree* tree, Node* node, uint32_t update) except -1 nogil:
    """Make sure that `count_update` cannot fail."""
    cdef const Row* row = row_at(tree.store, update & ~DELETION)
    cdef bint classifies = tree.rule.criterion != SQUARED_ERROR
    cdef uint32_t room = node.tally.room
    if decides(tree, node):
        log_reserve(&node.log, 1, tree.pool)
    tally_reserve(&node.tally, classifies, row.target, signed_weight(row, update), tree.pool)
    tree.work += node.tally.room - room  # rehashing the classes
    return 0


cdef inline int count_update(Tree* tree, Node* node, uint32_t update) except -1 nogil:
    cdef const Row* row = row_at(tree.store, update & ~DELETION)
    cdef bint classifies = tree.rule.criterion != SQUARED_ERROR
    tally_add(&node.tally, classifies, row.target, signed_weight(row, update), tree.pool)
    if decides(tree, node):
        log_append(&node.log, update)
        node.stale_rows += 1
        node.stale_weight += row.weight
    tree.work += 4
    return 0


cdef int count_path(Tree* tree, uint32_t update) except -1 nogil:
    """Update every node on the row's path, or, if memory runs out, none."""
    cdef uint32_t slot = update & ~DELETION
    cdef Node* leaf = NULL
    cdef Node* node = tree.root
    while node:
        prefetch_node(node)
        reserve_update(tree, node, update)
        leaf, node = node, child_for(tree, node, slot)
    while leaf:
        count_update(tree, leaf, update)
        leaf = leaf.parent
    if update & DELETION:
        tree.tick = row_at(tree.store, slot).died
    return 0


cdef void move_to_base(Tree* tree, Node* subtree, Base* base, int32_t start) noexcept nogil:
    """Let a subtree read its rows from a copy in another base, so that its old base can go."""
    cdef int32_t side, shift = start - subtree.start
    cdef Node* node = subtree
    cdef Node* last = subtree
    while node:  # level by level, so that a node has time to arrive in the cache
        if node.base:
            release_base(tree, node.base)
            node.base, node.start = base, node.start + shift
            base.users += 1
        for side in range(2 if node.children[0] else 0):
            last.next = node.children[side]
            last = last.next
            prefetch_node(last)
        node = NULL if node == last else node.next


cdef void graft_twins(Tree* tree, Node* built) noexcept nogil:
    """Exchange each stub in a new tree for the old subtree that it stands for."""
    cdef Node* waiting = built
    cdef Node* node
    cdef Node* twin
    cdef int side
    waiting.next = NULL
    while waiting:
        node, waiting = waiting, waiting.next
        twin = node.twin
        if is_stub(node):
            move_to_base(tree, twin, node.base, node.start)
            side = node == node.parent.children[1]
            node.parent.children[side], twin.parent.children[side] = twin, node
            twin.parent = node.parent
        elif twin and node.children[0]:
            for side in range(2):
                node.children[side].next, waiting = waiting, node.children[side]
        node.twin = NULL


cdef int rebuild(Tree* tree, Node* node, Scope scope) except -1 nogil:
    """Replace a subtree now. If that fails or is interrupted, the old one stays."""
    cdef bint is_all_new = node == tree.root and scope != STALE_NODES
    cdef int64_t budget = UNLIMITED
    cdef Build build = Build(NULL, 0, 0)
    cdef Node* built
    build_begin(&build, tree, node, tree.store.tick if scope == WHOLE_TREE else tree.tick, scope)
    try:
        build_run(&build, &budget)
    finally:
        built = build_end(&build, True)
    if scope == STALE_NODES:
        graft_twins(tree, built)
    tree.height = build.height if is_all_new else max(tree.height, build.height)
    replace(tree, &tree.root, node, built)
    return 0


cdef void free_node(Tree* tree, Node* node) noexcept nogil:
    cdef Shadow* shadow = <Shadow*>node.shadow
    if node.children[0]:
        prefetch_node(node.children[0])
        prefetch_node(node.children[1])
    discard(tree, node.children[0])
    discard(tree, node.children[1])
    if shadow and tree.rule.worst_case:
        if shadow.build.job:
            build_end(&shadow.build, False)
        discard(tree, shadow.root)
        pool_give(tree.pool, shadow, sizeof(Shadow))
    count_split(tree, &node.split, -1)
    release_base(tree, node.base)
    tally_free(&node.tally, tree.pool)
    pool_give(tree.pool, node, sizeof(Node))


cdef void collect_garbage(Tree* tree, int64_t budget) noexcept nogil:
    cdef int64_t spent = 0
    cdef Node* node
    while tree.garbage and spent < budget:
        node = tree.garbage
        prefetch_totals(node)
        if node.log.first:
            log_drop_page(&node.log, tree.pool)
            spent += FREE_WORK // 2
        elif node.split.subset:
            shrink_subset(tree, &node.split)
            spent += 1
        else:
            tree.garbage = node.next
            spent += FREE_WORK + node.tally.used
            free_node(tree, node)
    tree.work += spent
