from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcmp

from sapwood.kernels.memory cimport pool_give, pool_trim
from sapwood.splitting.builder cimport (
    BUILT,
    NO_MEMORY,
    ONE_NODE,
    SUBTREE,
    WHOLE_TREE,
    Progress,
    build_begin,
    build_end,
    build_run,
    release_base,
)
from sapwood.splitting.node cimport (
    child_for,
    count_split,
    count_update,
    discard,
    replace,
    reserve_update,
)
from sapwood.splitting.tally cimport tally_free
from sapwood.store.rows cimport row_at
from sapwood.store.update_log cimport DELETION, log_drop_page
from sapwood.tree.split cimport Split


cdef enum:
    BETWEEN_SIGNALS = 1 << 24  # work: some tens of milliseconds
    FREE_WORK = 16             # of one node
    # Up to this staleness, a node of at least so many rows is likely to keep its split.
    SLIGHTLY_STALE = 8
    WORTH_KEEPING = 64


cdef int count_path(Tree* tree, uint32_t update) except -1 nogil:
    cdef uint32_t room, slot = update & ~DELETION
    cdef Node* leaf = NULL
    cdef Node* node = tree.root
    while node:
        room = node.tally.room
        if reserve_update(tree, node, update) < 0:
            raise MemoryError
        tree.work += node.tally.room - room  # rehashing the classes
        leaf, node = node, child_for(tree, node, slot)
    while leaf:
        count_update(tree, leaf, update)
        leaf = leaf.parent
    if update & DELETION:
        tree.tick = row_at(tree.store, slot).died
    return 0


cdef int advance_build(Builder* job, int64_t* budget) except -1 nogil:
    cdef int64_t granted, left
    cdef Progress progress
    while True:
        granted = left = min(budget[0], <int64_t>BETWEEN_SIGNALS)
        progress = build_run(job, &left)
        budget[0] -= granted - left
        if progress == NO_MEMORY:
            raise MemoryError
        if progress == BUILT or budget[0] <= 0:
            return progress == BUILT
        with gil:
            PyErr_CheckSignals()


cdef Node* build_now(Builder* job, Tree* tree, const Node* source, Scope scope) except NULL nogil:
    cdef int64_t budget = UNLIMITED
    cdef Node* built
    build_begin(job, tree, source, tree.store.tick if scope == WHOLE_TREE else tree.tick, scope)
    try:
        advance_build(job, &budget)
    finally:
        built = build_end(job)
        if job.workspace_size > 1 << 20:  # a step this large can afford to give memory back
            pool_trim(tree.scratch, 2 * job.workspace_size)
    return built


cdef int rebuild(Tree* tree, Node* node, Scope scope) except -1 nogil:
    cdef Builder job
    cdef Node* built = build_now(&job, tree, node, scope)
    tree.height = job.height if node == tree.root else max(tree.height, job.height)
    replace(tree, &tree.root, node, built)
    return 0


cdef inline bint is_worth_checking(const Node* node) noexcept nogil:
    return node.stale_rows <= SLIGHTLY_STALE and node.tally.rows >= WORTH_KEEPING


cdef int retake_stale(Tree* tree) except -1 nogil:
    cdef Builder job
    cdef Node* waiting = tree.root
    cdef Node* node
    cdef Node* fresh
    cdef int side
    waiting.next = NULL
    while waiting:
        node, waiting = waiting, waiting.next
        if not node.stale_rows:
            continue  # nor has any update reached the nodes below it
        if node.children[0] and is_worth_checking(node):
            fresh = build_now(&job, tree, node, ONE_NODE)
            if job.top_splits and memcmp(&fresh.split, &node.split, sizeof(Split)) == 0:
                for side in range(2):
                    fresh.children[side], node.children[side] = node.children[side], NULL
                    fresh.children[side].parent = fresh
                    fresh.children[side].next, waiting = waiting, fresh.children[side]
                replace(tree, &tree.root, node, fresh)
                continue
            discard(tree, fresh)
        rebuild(tree, node, SUBTREE)
    return 0


cdef void free_node(Tree* tree, Node* node) noexcept nogil:
    cdef Shadow* shadow = <Shadow*>node.shadow
    discard(tree, node.children[0])
    discard(tree, node.children[1])
    if shadow:
        if shadow.building:
            build_end(&shadow.job)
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
        if node.log.first:
            log_drop_page(&node.log, tree.pool)
            spent += FREE_WORK // 2
        else:
            tree.garbage = node.next
            spent += FREE_WORK + node.tally.used
            free_node(tree, node)
    tree.work += spent
