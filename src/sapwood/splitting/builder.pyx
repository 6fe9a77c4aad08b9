from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from sapwood.kernels.hashing cimport mix
from sapwood.kernels.intrinsics cimport prefetch
from sapwood.kernels.memory cimport Pool, pool_take, prefer_huge_pages
from sapwood.splitting.fixed_point cimport (
    gains_enough,
    may_split,
    tally_begin,
    tally_end,
    tally_rows,
    weigh_begin,
    weigh_end,
    weigh_rows,
)
from sapwood.splitting.gains cimport ClassSums
from sapwood.splitting.node cimport (
    SQUARED_ERROR,
    count_split,
    decides,
    discard,
    features_wanted,
    new_node,
)
from sapwood.splitting.scan cimport Cut, scan_begin, scan_run
from sapwood.splitting.sorting cimport (
    FEW,
    MISSING_KEY,
    MISSING_RANK,
    MOST_PASSES,
    Span,
    id_of,
    order_key,
    pause_at,
    rank_of,
    sort_begin,
    sort_run,
    widest_digit,
)
from sapwood.store.rows cimport Row, Store, row_at, value_at, values_of, width_of
from sapwood.store.update_log cimport DELETION, log_read
from sapwood.tree.split cimport Split, tests_category


cdef enum:
    ALLOCATE
    COLLECT    # the snapshot's rows
    TALLY      # from here to PARTITION, once per node
    WEIGH
    GATHER     # the values, when a node first needs them
    CHOOSE     # the columns to try, sorting each on its first use
    SCAN
    ROUTE      # each row to its side
    PARTITION  # each column
    PUBLISH    # the rows' final order
    DONE

cdef enum:
    NODE_WORK = 32
    MAPPING_WORK = 1 << 16  # of a large workspace
    AHEAD = 8  # rows to prefetch
    UNWEIGHED = -1  # the side for missing values, until both children are tallied


cdef Progress build_run(Builder* job, int64_t* budget) noexcept nogil:
    cdef int64_t before = budget[0]
    cdef int failed = 0
    while budget[0] > 0 and job.stage != DONE and not failed:
        if job.stage == ALLOCATE:
            failed = allocate_workspace(job, budget)
        elif job.stage == COLLECT:
            collect(job, budget)
        elif job.stage == TALLY:
            failed = tally(job, budget)
        elif job.stage == WEIGH:
            weigh(job, budget)
        elif job.stage == GATHER:
            gather(job, budget)
        elif job.stage == CHOOSE:
            choose(job, budget)
        elif job.stage == SCAN:
            if scan_run(&job.scan, budget):
                failed = decide(job)
        elif job.stage == ROUTE:
            route(job, budget)
        elif job.stage == PARTITION:
            partition(job, budget)
        else:
            publish(job, budget)
    job.spent += before - budget[0]
    job.tree.work += before - budget[0]
    return NO_MEMORY if failed else BUILT if job.stage == DONE else PAUSED


cdef void build_begin(
    Builder* job, Tree* tree, const Node* source, int64_t tick, Scope scope
) noexcept nogil:
    memset(job, 0, sizeof(Builder))
    job.tree, job.source, job.tick, job.scope = tree, source, tick, scope
    job.rows, job.width = source.tally.rows, tree.store.layout.width
    job.logged_end = source.log.count
    if scope == WHOLE_TREE:
        job.rows, job.unapplied = tree.history.rows, tree.history.applied
        job.unapplied_end = tree.history.log.count


cdef inline Pool* pool_for_workspace(const Builder* job) noexcept nogil:
    """A small workspace is taken too often to share a pool, and its lock, with other threads."""
    return job.tree.pool if job.workspace_size <= 1 << 16 else job.tree.scratch


cdef Node* build_end(Builder* job) noexcept nogil:
    cdef Tree* tree = job.tree
    pool_give(pool_for_workspace(job), job.workspace, job.workspace_size)
    pool_give(tree.pool, job.scan.totals.by_class, job.weigher.class_room * sizeof(ClassSums))
    release_base(tree, job.base)
    if job.stage == DONE:
        return job.top
    discard(tree, job.top)
    return NULL


cdef inline void enter(Builder* job, int stage) noexcept nogil:
    job.stage = stage
    job.at = job.column = job.kept = job.moved = 0


# The snapshot

cdef inline void* carve(Builder* job, size_t size) noexcept nogil:
    cdef size_t offset = job.workspace_size
    job.workspace_size += (size + 15) & ~(<size_t>15)
    return job.workspace + offset if job.workspace else NULL


cdef void lay_out(Builder* job) noexcept nogil:
    """Cut the workspace into arrays; without one, only measure it."""
    cdef size_t rows = job.rows, width = job.width, column
    cdef uint64_t* entries
    job.workspace_size = 0
    job.columns = <uint64_t**>carve(job, width * sizeof(void*))
    job.is_sorted = <uint8_t*>carve(job, width)
    job.is_chosen = <uint8_t*>carve(job, width)
    job.draw = <int32_t*>carve(job, 4 * width)
    job.chosen = <int32_t*>carve(job, 4 * width)
    job.scan.records = <double*>carve(job, 8 * width)
    job.slots = <uint32_t*>carve(job, 4 * rows)
    job.ids = <uint32_t*>carve(job, 4 * rows)
    job.sides = <uint8_t*>carve(job, rows)
    job.weigher.flags = <uint8_t*>carve(job, rows)
    job.weigher.labels = <uint32_t*>carve(job, 4 * rows)
    job.weigher.weights = <double*>carve(job, 8 * rows)
    job.free_column = <uint64_t*>carve(job, 8 * rows)
    job.sorter.spare = <uint64_t*>carve(job, 8 * rows)
    entries = <uint64_t*>carve(job, 8 * rows * width)
    job.sorter.counts = <uint32_t*>carve(job, 4 * MOST_PASSES << widest_digit(rows))
    job.sorter.waiting = <Span*>carve(job, (rows // FEW + 1) * sizeof(Span))
    # Pages that a criterion never touches cost nothing.
    job.weigher.classes = <uint32_t*>carve(job, 4 * rows)
    job.weigher.targets = <double*>carve(job, 8 * rows)
    job.weigher.int_targets = <int64_t*>carve(job, 8 * rows)
    job.weigher.int_weights = <int64_t*>carve(job, 8 * rows)
    job.weigher.sizes = <int64_t*>carve(job, 8 * rows)
    if job.workspace:
        for column in range(width):
            job.columns[column], job.is_sorted[column] = entries + column * rows, False


cdef int allocate_workspace(Builder* job, int64_t* budget) noexcept nogil:
    cdef Tree* tree = job.tree
    cdef size_t size = sizeof(Base) + 4 * <size_t>job.rows
    lay_out(job)
    job.workspace = <char*>pool_take(pool_for_workspace(job), job.workspace_size)
    job.base = <Base*>pool_take(tree.pool, size)
    if job.base:
        job.base[0] = Base(1, size, <uint32_t*>(job.base + 1))
    job.top = new_node(tree, NULL, 0)
    if not job.workspace or not job.base or not job.top:
        return -1
    if job.scope == WHOLE_TREE:  # a batch call, so no single update waits for a huge page
        prefer_huge_pages(job.workspace, job.workspace_size)
    lay_out(job)
    job.top.depth, job.top.path = job.source.depth, job.source.path
    job.top.built_rows, job.waiting = job.rows, job.top
    job.sorter.rows, job.weigher.all_unit = job.rows, True
    job.scan.columns, job.scan.chosen = job.columns, job.chosen
    job.scan.store, job.scan.slots = tree.store, job.slots
    budget[0] -= NODE_WORK + job.width + min(job.rows // 8, <int>MAPPING_WORK)
    enter(job, COLLECT)
    return 0


cdef inline void consider(Builder* job, uint32_t update) noexcept nogil:
    cdef const Row* row
    cdef int32_t number = job.kept
    if update & DELETION:
        return
    row = row_at(job.tree.store, update)
    if row.died > job.tick:
        job.slots[number], job.ids[number] = update, number
        # Later steps write all over these. Their pages must arrive one by one, not in one update.
        job.sides[number] = job.weigher.flags[number] = job.sorter.spare[number] = 0
        job.weigher.weights[number] = row.weight
        job.weigher.all_unit &= row.weight == 1
        if job.tree.rule.criterion == SQUARED_ERROR:
            job.weigher.targets[number] = row.target
        else:
            job.weigher.labels[number] = <uint32_t>row.target
        job.kept += 1


cdef void collect(Builder* job, int64_t* budget) noexcept nogil:
    cdef const Store* store = job.tree.store
    cdef const Node* source = job.source
    cdef const uint32_t* slots
    cdef uint32_t update
    cdef int64_t rows = max(budget[0] // COLLECT_WORK, 1)
    cdef int32_t i, stop
    if job.at < source.built_rows:
        slots = source.base.slots + source.start
        stop = pause_at(job.at, source.built_rows, &rows)
        for i in range(job.at, stop):
            prefetch(row_at(store, slots[min(i + 2 * AHEAD, stop - 1)]))
            consider(job, slots[i])
        budget[0] -= <int64_t>(stop - job.at) * COLLECT_WORK
        job.at = stop
        return
    while budget[0] > 0:
        budget[0] -= COLLECT_WORK
        if job.logged.count < job.logged_end:
            consider(job, log_read(&source.log, &job.logged))
        elif job.unapplied.count < job.unapplied_end:
            update = log_read(&job.tree.history.log, &job.unapplied)
            # A batch's rows lie in slots that follow one another.
            prefetch(row_at(store, min((update & ~DELETION) + 4 * AHEAD, store.last_slot)))
            consider(job, update)
        else:
            next_node(job)
            return


cdef void gather(Builder* job, int64_t* budget) noexcept nogil:
    cdef const Store* store = job.tree.store
    cdef int64_t rows = max(budget[0] // (GATHER_WORK * job.width + 1), 1)
    cdef int32_t i, column, held, stop = pause_at(job.at, job.rows, &rows)
    cdef uint64_t* keys = job.columns[0]  # until the first sort, the others follow it
    cdef size_t stride = job.rows
    cdef const double* values
    for i in range(job.at, stop):
        values = values_of(row_at(store, job.slots[min(i + AHEAD, stop - 1)]))
        prefetch(values)
        prefetch(values + 8)
        values = values_of(row_at(store, job.slots[i]))
        held = min(width_of(store, job.slots[i]), job.width)
        for column in range(held):
            keys[column * stride + i] = order_key(values[column])
        for column in range(held, job.width):
            keys[column * stride + i] = MISSING_KEY
    budget[0] -= <int64_t>(stop - job.at) * (GATHER_WORK * job.width + 1)
    job.at = stop
    if stop == job.rows:
        job.gathered = True
        begin_choice(job)


cdef inline bint sort_column(Builder* job, int32_t column, int64_t* budget) noexcept nogil:
    """Gives whether the column is sorted."""
    if job.is_sorted[column]:
        return True
    if not job.sorting:
        sort_begin(&job.sorter, job.columns[column], job.free_column)
    job.sorting = not sort_run(&job.sorter, budget)
    if not job.sorting:
        job.columns[column], job.free_column = job.free_column, job.columns[column]
        job.is_sorted[column] = True
    return not job.sorting


cdef void publish(Builder* job, int64_t* budget) noexcept nogil:
    cdef int32_t i, stop = pause_at(job.at, job.rows, budget)
    for i in range(job.at, stop):
        job.base.slots[i] = job.slots[job.ids[i]]
    job.at = stop
    if stop == job.rows:
        job.stage = DONE


# One node

cdef void next_node(Builder* job) noexcept nogil:
    cdef Node* node = job.waiting
    if not node:
        enter(job, PUBLISH)
        return
    job.node, job.waiting = node, node.next
    job.height, node.tick = max(job.height, node.depth), job.tick
    if decides(job.tree, node):
        node.base = job.base
        job.base.users += 1
    tally_begin(&job.weigher)
    enter(job, TALLY)


cdef int tally(Builder* job, int64_t* budget) noexcept nogil:
    cdef Node* node = job.node
    cdef int32_t at = job.at
    cdef int outcome
    job.at = pause_at(at, node.built_rows, budget)
    if tally_rows(&job.weigher, job.tree, node, job.ids + node.start + at, job.at - at) < 0:
        return -1
    if job.at < node.built_rows:
        return 0
    tally_end(&job.weigher, job.tree, node)
    budget[0] -= NODE_WORK + 2 * node.tally.used
    if node.parent and node.parent.split.missing == UNWEIGHED and node == node.parent.children[1]:
        node.parent.split.missing = node.witness_weight > node.parent.children[0].witness_weight
    if not may_split(&job.weigher, job.tree, node):
        next_node(job)
        return 0
    outcome = weigh_begin(&job.weigher, job.tree, node, &job.scan, node == job.top)
    enter(job, WEIGH)
    if outcome == 0:
        job.at = node.built_rows
    return min(outcome, 0)


cdef void weigh(Builder* job, int64_t* budget) noexcept nogil:
    cdef Node* node = job.node
    cdef int32_t at = job.at
    job.at = pause_at(at, node.built_rows, budget)
    weigh_rows(&job.weigher, job.tree, node, &job.scan, job.ids + node.start + at, job.at - at)
    if job.at < node.built_rows:
        return
    if not weigh_end(&job.weigher, job.tree, node, &job.scan):
        next_node(job)
    elif job.gathered:
        begin_choice(job)
    else:
        enter(job, GATHER)


cdef inline bint varies(const Builder* job, int32_t column) noexcept nogil:
    """A column that is constant at a node is not partitioned, so it stays constant below."""
    cdef const uint64_t* entries = job.columns[column] + job.node.start
    return rank_of(entries[0]) != rank_of(entries[job.node.built_rows - 1])


cdef void begin_choice(Builder* job) noexcept nogil:
    cdef int32_t column
    for column in range(job.width):
        job.draw[column], job.is_chosen[column] = column, False
    enter(job, CHOOSE)


cdef void choose(Builder* job, int64_t* budget) noexcept nogil:
    """All columns that vary; in a forest, the first few in an order fixed by the node's path."""
    cdef int32_t column, other, wanted = features_wanted(job.tree.rule, job.width)
    while job.column < job.width and job.kept < wanted:
        if wanted < job.width and not job.sorting:
            other = job.column + mix(job.node.path + 2 + job.column) % (job.width - job.column)
            job.draw[job.column], job.draw[other] = job.draw[other], job.draw[job.column]
        column = job.draw[job.column]
        if not sort_column(job, column, budget):
            return
        job.is_chosen[column] = varies(job, column)
        job.kept += job.is_chosen[column]
        job.column += 1
        budget[0] -= 1
        if budget[0] <= 0:
            return
    job.scan.chosen_count = 0
    for column in range(job.width):
        job.chosen[job.scan.chosen_count] = column
        job.scan.chosen_count += job.is_chosen[column]
    job.scan.first, job.scan.rows = job.node.start, job.node.built_rows
    scan_begin(&job.scan)
    enter(job, SCAN)


cdef inline double value_of(const Builder* job, int32_t column, int32_t position) noexcept nogil:
    cdef uint64_t entry = job.columns[column][job.node.start + position]
    return value_at(job.tree.store, job.slots[id_of(entry)], column)


cdef Split make_split(const Builder* job) noexcept nogil:
    cdef const Cut* cut = &job.scan.cut
    cdef int32_t column = job.chosen[cut.choice]
    cdef Split split = Split(-INFINITY, INFINITY, column, 1, NULL)
    cdef double value, above, last
    if cut.is_missing:
        return split
    last = value_of(job, column, job.node.built_rows - 1)
    if last != last:
        split.missing = not cut.missing_left
    elif job.tree.rule.max_error > 0:
        split.missing = UNWEIGHED  # the scan's weights are rescaled
    else:
        split.missing = job.scan.totals.weight - cut.weight > cut.weight
    value = value_of(job, column, cut.last)
    if job.tree.store.layout.columns[column].categories:
        split.low = split.high = value
    else:
        above = value_of(job, column, cut.last + 1)
        split.high = value / 2 + above / 2
        if not value <= split.high < above:
            split.high = value
    return split


cdef int decide(Builder* job) noexcept nogil:
    cdef Node* node = job.node
    if job.scan.cut.choice < 0 or not gains_enough(&job.weigher, job.tree, &job.scan):
        next_node(job)
        return 0
    node.split = make_split(job)
    count_split(job.tree, &node.split, 1)
    job.top_splits = True
    if job.scope == ONE_NODE:
        next_node(job)
        return 0
    node.children[0] = new_node(job.tree, node, 0)
    node.children[1] = new_node(job.tree, node, 1)
    enter(job, ROUTE)
    return 0 if node.children[0] and node.children[1] else -1


cdef void route(Builder* job, int64_t* budget) noexcept nogil:
    cdef Node* node = job.node
    cdef const uint64_t* entries = job.columns[node.split.column] + node.start
    cdef int32_t i, rows = node.built_rows, stop = pause_at(job.at, rows, budget)
    cdef int32_t kept = job.kept, moved = job.moved
    cdef uint32_t row, rank, lowest = 0, highest = rank_of(entries[job.scan.cut.last])
    cdef uint32_t* ids = job.ids + node.start
    cdef uint8_t* sides = job.sides
    cdef int side, missing = node.split.missing
    if node.split.low == node.split.high:
        lowest = highest
    for i in range(job.at, stop):
        rank, row = rank_of(entries[i]), id_of(entries[i])
        side = missing if rank == MISSING_RANK else not lowest <= rank <= highest
        sides[row] = side
        ids[rows - 1 - moved if side else kept] = row
        kept, moved = kept + 1 - side, moved + side
    job.at, job.kept, job.moved = stop, kept, moved
    if stop < rows:
        return
    node.children[0].start, node.children[0].built_rows = node.start, kept
    node.children[1].start, node.children[1].built_rows = node.start + kept, moved
    node.children[0].next, node.children[1].next = node.children[1], job.waiting
    job.waiting = node.children[0]
    if decides(job.tree, node.children[0]):
        enter(job, PARTITION)
    else:
        next_node(job)


cdef inline int32_t divide(
    uint64_t* entries, size_t at, size_t stop, size_t moved, uint64_t* spare, const uint8_t* sides
) noexcept nogil:
    """Keep the left rows in place and set the right ones aside, in order and without a branch."""
    cdef size_t i, right = moved
    cdef uint64_t[4] group
    cdef size_t[4] side
    cdef uint64_t entry
    while at + 4 <= stop:  # reading ahead, so that no load waits to learn where a store goes
        for i in range(4):
            group[i] = entries[at + i]
            side[i] = sides[id_of(group[i])]
        for i in range(4):
            entries[at + i - right] = spare[right] = group[i]
            right += side[i]
        at += 4
    for i in range(at, stop):
        entry = entries[i]
        entries[i - right] = entry
        spare[right] = entry
        right += sides[id_of(entry)]
    return right


cdef inline bint is_divided(const Builder* job) noexcept nogil:
    """A threshold's own column has its left rows first, unless the missing ones join them."""
    cdef const Node* node = job.node
    if job.column != node.split.column or tests_category(&node.split):
        return False
    return job.sides[id_of(job.columns[job.column][node.start + node.built_rows - 1])]


cdef void partition(Builder* job, int64_t* budget) noexcept nogil:
    cdef int32_t stop, rows = job.node.built_rows, left = job.node.children[0].built_rows
    cdef uint64_t* spare = job.sorter.spare
    cdef uint64_t* entries
    while job.column < job.width:
        if budget[0] <= 0 or not sort_column(job, job.column, budget):
            return
        budget[0] -= 2
        if job.at or (varies(job, job.column) and not is_divided(job)):
            entries = job.columns[job.column] + job.node.start
            stop = pause_at(job.at, rows, budget)
            job.moved = divide(entries, job.at, stop, job.moved, spare, job.sides)
            job.at = stop
            if stop < rows:
                return
            # Copying back is some eight times cheaper per row.
            stop = job.kept + min(job.moved - job.kept, 8 * min(max(budget[0], 8), <int64_t>rows))
            memcpy(entries + left + job.kept, spare + job.kept, 8 * <size_t>(stop - job.kept))
            budget[0] -= (stop - job.kept) >> 3
            job.kept = stop
            if stop < job.moved:
                return
        job.column += 1
        job.at = job.kept = job.moved = 0
    next_node(job)
