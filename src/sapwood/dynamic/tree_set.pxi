"""The trees grown on one store of rows: a single tree, or a forest.

Each tree is a reader of the store. `catch_up_tree` brings it level with its history, update by
update or, if that is long, by one rebuild. Trees may catch up in parallel; all else is for one
thread.
"""

cdef enum:
    # Tidying per update. It also rises with the work done, and so keeps ahead of any build.
    GARBAGE_WORK = 256
    RELEASES = 8
    TRIM_BYTES = 1 << 17
    BYTES_PER_WORK = 32


cdef int tree_set_open(TreeSet** owner, const Rule* rule, Store* store) except -1:
    """The owner must free the set, also after a failure."""
    cdef size_t size = sizeof(TreeSet) + store.readers * sizeof(Tree)
    cdef TreeSet* forest = <TreeSet*>allocate(size)
    cdef Tree* tree
    cdef int32_t index
    memset(forest, 0, size)
    owner[0] = forest
    forest.rule, forest.store, forest.count = rule[0], store, store.readers
    for index in range(POOLS):
        forest.pools[index].takes_huge_pages = True
    forest.trees, forest.shelf.pool = <Tree*>(forest + 1), &store.pool
    for index in range(forest.count):
        tree = &forest.trees[index]
        tree.rule, tree.store, tree.scratch = &forest.rule, store, &store.pool
        tree.pool = &forest.pools[index % POOLS] if forest.count > 1 else &store.pool
        tree.shelf = &forest.shelf
        tree.history = &store.histories[index]
        tree.history.pool = tree.pool
        tree.phase = <double>index / forest.count
        tree.seed = mix(mix(store.sharing_seed) + index)
        tree.root = new_node(tree, NULL, 0)
    return 0


cdef void tree_set_free(TreeSet* forest) noexcept nogil:
    cdef int32_t index
    if forest:
        for index in range(POOLS):
            pool_destroy(&forest.pools[index])
        free(forest)


cdef void tree_set_disown(TreeSet* forest) noexcept nogil:
    """Stop counting the trees' and rows' uses of categories and labels. Their schema lives on."""
    cdef int32_t index
    for index in range(forest.count):
        discard(&forest.trees[index], forest.trees[index].root)
        collect_garbage(&forest.trees[index], UNLIMITED)
    store_disown(forest.store)


cdef void share_pools(TreeSet* forest, bint among_threads) noexcept nogil:
    cdef int index
    forest.store.pool.shared = among_threads
    for index in range(POOLS):
        forest.pools[index].shared = among_threads


cdef int rebuild_whole(Tree* tree) except -1 nogil:
    tree.overdue = True
    rebuild(tree, tree.root, WHOLE_TREE)
    tree.history.applied, tree.tick = log_end(&tree.history.log), tree.store.tick
    tree.overdue = False
    tree.owed, tree.early = UNLIMITED, tree.phase
    collect_garbage(tree, UNLIMITED)
    return 0


cdef inline bint is_cheaper_to_rebuild(const Tree* tree) noexcept nogil:
    """Whether so many updates wait that one rebuild costs less than applying each of them."""
    cdef int64_t waiting = tree.history.log.count - tree.history.applied.count
    # Half of epsilon would soon rebuild the root anyway. The rows that one late row expires come
    # from one stretch of time, and so tend to crowd a few nodes, which are rebuilt over and over.
    cdef double share = tree.rule.epsilon / (8 if tree.store.window_micros else 2)
    # An upsert is two updates. Alone it calls for a rebuild only when epsilon is 0.
    return waiting > share * tree.history.rows and (waiting > 2 or not tree.rule.epsilon)


cdef int catch_up_tree(Tree* tree) except -1 nogil:
    cdef int64_t before
    cdef uint32_t update
    if tree.overdue or is_cheaper_to_rebuild(tree):
        return rebuild_whole(tree)
    while tree.history.applied.count < tree.history.log.count:
        before, update = tree.work, log_peek(&tree.history.log, &tree.history.applied)
        count_path(tree, update)
        log_step(&tree.history.applied)
        tree.overdue = True  # unless the schedule gets through
        if tree.rule.worst_case:
            fudy_wc(tree, update & ~DELETION)
        else:
            fudy_adt(tree, update & ~DELETION)
        tree.overdue = False
        tree.owed += RELEASES
        collect_garbage(tree, GARBAGE_WORK + (tree.work - before) // 4)
    return 0


cdef int refresh_tree(Tree* tree, bint wholly) except -1 nogil:
    if wholly:
        return rebuild_whole(tree)
    if tree.root.stale_rows:
        tree.overdue = True
        rebuild(tree, tree.root, STALE_NODES)
        tree.overdue, tree.early = False, tree.phase
    collect_garbage(tree, UNLIMITED)
    return 0


cdef int64_t total_work(const TreeSet* forest) noexcept nogil:
    cdef int64_t work = forest.store.work
    cdef int32_t index
    for index in range(forest.count):
        work += forest.trees[index].work
    return work


cdef void tidy(TreeSet* forest, bint wholly) noexcept nogil:
    cdef int64_t work = total_work(forest)
    cdef int64_t allowed = UNLIMITED if wholly else TRIM_BYTES + 4 * (work - forest.tidied_work)
    cdef int32_t index
    cdef Tree* tree
    for index in range(forest.count):
        tree = &forest.trees[index]
        if wholly or tree.owed >= UNLIMITED:  # after a fit, say, no build may follow for long
            empty_shelf(&forest.shelf)
        if wholly or tree.owed:
            # No node's witness is older than the root's, so none reads a row deleted before that.
            tree.work += release_rows(
                tree.store, tree.history, tree.root.tick, UNLIMITED if wholly else tree.owed
            )
            tree.owed = 0
    for index in range(POOLS):
        if forest.pools[index].retired:
            forest.store.work += pool_trim(&forest.pools[index], allowed) // BYTES_PER_WORK
    if forest.store.pool.retired:
        forest.store.work += pool_trim(&forest.store.pool, allowed) // BYTES_PER_WORK
    forest.tidied_work = total_work(forest)
