"""The stages of a build, in which it decides one node after another."""


cdef int run_stages(Builder* job, int64_t* budget) except -1 nogil:
    while budget[0] > 0 and job.stage != DONE:
        if job.stage == ALLOCATE:
            allocate_workspace(job, budget)
        elif job.stage < TALLY:
            if collect_rows(job, budget):
                begin_top(job)
        elif job.stage == TALLY:
            tally(job, budget)
        elif job.stage == WEIGH:
            weigh(job, budget)
        elif job.stage == GATHER:
            job.gathered = gather(&job.features, job.top, job.ids[0], budget)
            if job.gathered:
                begin_choice(job)
        elif job.stage == RENUMBER:
            renumber(job, budget)
        elif job.stage == CHOOSE:
            choose(job, budget)
        elif job.stage == SCAN:
            search(job, budget)
        elif job.stage == SPLIT:
            split(job, budget)
        elif job.stage == ROUTE:
            divide(job, budget)
        elif job.stage == PARTITION:
            if partition(&job.features, job.node, job.cutter.sides, budget):
                next_node(job)
        elif job.stage == PUBLISH:
            publish(job, budget)
        else:
            run_inner(job, budget)
    return 0


cdef void free_workspace(Builder* job) noexcept nogil:
    give_block(&job.space, job.tree.pool, job.tree.shelf)
    pool_give(job.tree.pool, job.scan.totals.by_class, job.weigher.class_room * sizeof(ClassSums))


# Inner jobs

cdef void delegate(Builder* job) noexcept nogil:
    cdef Builder* inner = job.inner
    cdef Node* node = job.node
    memset(inner, 0, sizeof(Builder))
    inner.outer, inner.build, inner.tree = job, job.build, job.tree
    inner.tick, inner.scope = job.tick, job.scope
    inner.rows, inner.width, inner.wanted = node.built_rows, job.width, job.wanted
    inner.top, inner.base, inner.offset, node.start = node, job.base, node.start, 0
    enter(job, DELEGATE)


cdef int run_inner(Builder* job, int64_t* budget) except -1 nogil:
    cdef Builder* inner = job.inner
    run_stages(inner, budget)
    if inner.stage == DONE:
        free_workspace(inner)
        next_node(job)
    return 0


# One node

cdef void begin_top(Builder* job) noexcept nogil:
    if job.outer:  # which has opened that node
        job.node = job.top
        tally_begin(&job.weigher)
        enter(job, TALLY)
    else:
        next_node(job)


cdef void next_node(Builder* job) noexcept nogil:
    cdef Node* node = job.waiting
    if job.outer:
        job.node.start += job.offset
    if not node:
        job.stage = DONE
        return
    job.node, job.waiting = node, node.next
    job.build.height, node.tick = max(job.build.height, node.depth), job.tick
    if decides(job.tree, node):
        node.base = job.base
        job.base.users += 1
    tally_begin(&job.weigher)
    enter(job, TALLY)


cdef inline void weigh_siblings(Node* parent) noexcept nogil:
    """Once both children are tallied, send the missing values to the heavier one."""
    cdef double left = parent.children[0].witness_weight, right = parent.children[1].witness_weight
    if left and right:
        parent.split.missing = right > left


cdef int tally(Builder* job, int64_t* budget) except -1 nogil:
    cdef Node* node = job.node
    cdef const uint32_t* ids = ids_at(job, node) + node.start
    cdef int32_t at = job.at
    if job.weigher.runs:
        tally_runs(&job.weigher, job.tree, node, ids)
    else:
        job.at = pause_at(at, node.built_rows, budget)
        tally_rows(&job.weigher, job.tree, node, ids + at, job.at - at)
        if job.at < node.built_rows:
            return 0
    tally_end(&job.weigher, job.tree, node)
    budget[0] -= NODE_WORK + 2 * node.tally.used
    if node.parent and node.parent.split.missing == UNWEIGHED:
        weigh_siblings(node.parent)
    if is_stub(node) or not may_split(&job.weigher, job.tree, node):
        enter(job, PUBLISH)
        return 0
    job.is_tiny = job.pairs != NULL and node.built_rows <= TINY
    if job.is_tiny:
        pairs_begin(job.pairs, ids, node.built_rows)
        begin_choice(job)
        return 0
    enter(job, WEIGH)
    if not weigh_begin(&job.weigher, job.tree, node, &job.scan):
        job.at = node.built_rows
    return 0


cdef void weigh(Builder* job, int64_t* budget) noexcept nogil:
    cdef Node* node = job.node
    cdef const uint32_t* ids = ids_at(job, node) + node.start
    cdef int32_t at = job.at
    job.at = pause_at(at, node.built_rows, budget)
    if job.at > at:
        weigh_rows(&job.weigher, job.tree, node, &job.scan, ids + at, job.at - at)
    if job.at < node.built_rows:
        return
    if not weigh_end(&job.weigher, job.tree, node, &job.scan):
        enter(job, PUBLISH)
    elif not job.gathered:
        enter(job, GATHER)
    elif may_renumber(job) and renumber_begin(&job.renumberer, node, job.rows):
        enter(job, RENUMBER)
    else:
        begin_choice(job)


cdef inline bint may_renumber(const Builder* job) noexcept nogil:
    if job.features.id_room == <size_t>job.rows or job.features.unbinned:
        return False
    return job.tree.rule.max_depth - job.node.depth > 2  # else too little would gain from it


cdef void renumber(Builder* job, int64_t* budget) noexcept nogil:
    cdef uint32_t* ids = ids_at(job, job.node) + job.node.start
    if renumber_run(&job.renumberer, &job.features, job.node, ids, budget):
        begin_choice(job)


cdef void begin_choice(Builder* job) noexcept nogil:
    cdef int32_t column
    for column in range(job.width):
        job.draw[column], job.is_chosen[column] = column, False
    if job.screen and not job.is_tiny:
        screen_begin(job.screen, job.node, ids_at(job, job.node), TOLERANCE * job.scan.totals.loss)
    if job.screen or (job.outer and job.node != job.top):
        job.build.foreseen += job.node.built_rows * binned_level_work(job.wanted)
    enter(job, CHOOSE)
    draw_column(job)


cdef inline void draw_column(Builder* job) noexcept nogil:
    if job.drawn < job.width and job.wanted < job.width:
        shuffle_column(job.node, job.draw, job.drawn, job.width)


cdef inline bint find_variety(Builder* job, Feature* feature, int64_t* budget) noexcept nogil:
    """Look for a second value in a coded column, and note if there is none. False if paused."""
    cdef const uint32_t* ids = ids_at(job, job.node) + job.node.start
    cdef const uint16_t* cells = feature.cells
    cdef uint32_t first = cells[ids[0]], labels = 1 << job.features.label_bits
    cdef int32_t at = job.at, rows = job.node.built_rows
    cdef int32_t stop = min(at + budget[0], <int64_t>rows)
    while at < stop and cells[ids[at]] ^ first < labels:
        at += 1
    budget[0] -= at - job.at
    job.at = at
    if at == rows:
        note_constant(feature, job.node)
    return at < stop or at == rows


cdef inline int examine(Builder* job, int32_t column, int64_t* budget) noexcept nogil:
    """Whether a column may vary at the node; in a forest, whether it does. -1 if paused."""
    cdef Feature* feature = &job.features.each[column]
    cdef bint varies
    if is_known_constant(feature, job.node):
        return False
    if job.is_tiny:
        varies = pairs_try(job.pairs, column)
        budget[0] -= 3 * job.node.built_rows
    elif feature.form == BINNED:
        if not screen_column(job.screen, feature.bins, budget):
            return -1
        varies = job.screen.varies
    elif not is_prepared(feature) and not prepare(&job.features, column, budget):
        return -1
    elif feature.form != CODED:
        varies = sorted_varies(feature, job.node)
    else:
        if job.wanted < job.width and not is_known_constant(feature, job.node):
            if not find_variety(job, feature, budget):
                return -1
        return not is_known_constant(feature, job.node)
    if not varies:
        note_constant(feature, job.node)
    return varies


cdef inline bint may_win(const Builder* job, int32_t column) noexcept nogil:
    """A screen says nothing of sets of categories."""
    cdef const Feature* feature = &job.features.each[column]
    if feature.form != BINNED or (job.scan.tries_subsets and feature.bins.is_categorical):
        return True
    return feature.bins.ceiling >= job.screen.floor


cdef void choose(Builder* job, int64_t* budget) noexcept nogil:
    """All columns that may vary; in a forest, the first few drawn that do vary."""
    cdef int32_t column
    cdef int varies
    while job.drawn < job.width and job.found < job.wanted:
        column = job.draw[job.drawn]
        varies = examine(job, column, budget) if budget[0] > 0 else -1
        if varies < 0:
            return
        job.is_chosen[column], job.found = varies, job.found + varies
        job.drawn, job.at = job.drawn + 1, 0
        budget[0] -= 1
        if job.found < job.wanted:
            draw_column(job)
    if job.is_tiny:
        enter(job, SPLIT if pairs_split(job.pairs, job.tree, job.node) else PUBLISH)
        return
    job.scan.chosen_count = 0
    for column in range(job.width):
        job.chosen[job.scan.chosen_count] = column
        job.scan.chosen_count += job.is_chosen[column] != 0 and may_win(job, column)
    if job.screen and sorting_pays(job):
        delegate(job)
        return
    job.scan.grouper.node, job.scan.grouper.ids = job.node, ids_at(job, job.node)
    scan_begin(&job.scan)
    enter(job, SCAN)


cdef void search(Builder* job, int64_t* budget) noexcept nogil:
    if not scan_run(&job.scan, budget):
        return
    if job.scan.cut.choice >= 0 and gains_enough(&job.weigher, job.tree, &job.scan):
        cut_begin(&job.cutter)
        enter(job, SPLIT)
    else:
        enter(job, PUBLISH)


cdef inline bint routes_alike(const Split* new, const Split* old) noexcept nogil:
    return is_same_test(new, old) and (new.missing == old.missing or new.missing == UNWEIGHED)


cdef int split(Builder* job, int64_t* budget) except -1 nogil:
    cdef Node* node = job.node
    cdef int side
    if not job.is_tiny and not make_split(&job.cutter, &job.scan, job.tree, node, budget):
        return 0
    for side in range(2):
        node.children[side] = new_node(job.tree, node, side)
        if node.twin and node.twin.children[0] and routes_alike(&node.split, &node.twin.split):
            node.children[side].twin = node.twin.children[side]
    enter(job, ROUTE)
    return 0


cdef void divide(Builder* job, int64_t* budget) noexcept nogil:
    cdef Node* node = job.node
    cdef Node* left = node.children[0]
    cdef Node* right = node.children[1]
    cdef int larger
    if job.is_tiny:
        left.built_rows = pairs_route(job.pairs, node, ids_at(job, left) + node.start)
    elif route(&job.cutter, &job.scan, ids_at(job, node), ids_at(job, left), budget):
        left.built_rows = job.cutter.kept
    else:
        return
    left.start, right.start = node.start, node.start + left.built_rows
    right.built_rows = node.built_rows - left.built_rows
    # The larger child goes first, while the columns still hold its parent's counts.
    larger = right.built_rows > left.built_rows
    node.children[larger].next = node.children[1 - larger]
    node.children[1 - larger].next, job.waiting = job.waiting, node.children[larger]
    if job.features.sorted_count and not job.is_tiny and decides(job.tree, left):
        enter(job, PARTITION)
    else:
        next_node(job)


cdef void publish(Builder* job, int64_t* budget) noexcept nogil:
    cdef const Node* node = job.node
    cdef const uint32_t* ids = ids_at(job, node) + node.start
    cdef uint32_t* published = job.base.slots + job.offset + node.start
    cdef int32_t i, at = job.at, stop = pause_at(job.at, node.built_rows, budget)
    if is_stub(node):  # the kept subtree's nodes have their ranges in its own order
        memcpy(published + at, node.twin.base.slots + node.twin.start + at, 4 * <size_t>(stop - at))
    else:
        for i in range(at, stop):
            published[i] = job.slots[ids[i]]
    job.at = stop
    if stop == node.built_rows:
        next_node(job)
