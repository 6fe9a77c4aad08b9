from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t

from sapwood.kernels.memory cimport pool_give, pool_trim
from sapwood.splitting.builder cimport (
    BUILT,
    NO_MEMORY,
    Progress,
    build_begin,
    build_end,
    build_run,
    is_stub,
    release_base,
)
from sapwood.splitting.job cimport STALE_NODES, WHOLE_TREE
from sapwood.splitting.node cimport (
    Base,
    child_for,
    count_split,
    count_update,
    discard,
    prefetch_node,
    prefetch_totals,
    replace,
    reserve_update,
    shrink_subset,
)
from sapwood.splitting.tally cimport tally_free
from sapwood.store.rows cimport row_at
from sapwood.store.update_log cimport DELETION, log_drop_page


cdef enum:
    BETWEEN_SIGNALS = 1 << 24  # work: some tens of milliseconds
    FREE_WORK = 16             # of one node


cdef int count_path(Tree* tree, uint32_t update) except -1 nogil:
    cdef uint32_t room, slot = update & ~DELETION
    cdef Node* leaf = NULL
    cdef Node* node = tree.root
    while node:
        prefetch_node(node)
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
        if job.space.size > 1 << 20:  # a step this large can afford to give memory back
            pool_trim(tree.scratch, 2 * job.space.size)
    return built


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
    cdef Builder job
    cdef Node* built = build_now(&job, tree, node, scope)
    cdef bint is_all_new = node == tree.root and scope != STALE_NODES
    if scope == STALE_NODES:
        graft_twins(tree, built)
    tree.height = job.height if is_all_new else max(tree.height, job.height)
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
