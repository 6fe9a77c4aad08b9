from libc.stdint cimport uint16_t, uint64_t
from libc.string cimport memcpy, memset

from sapwood.kernels.hashing cimport mix
from sapwood.kernels.intrinsics cimport bit_length, prefetch
from sapwood.kernels.memory cimport pool_take, prefer_huge_pages
from sapwood.splitting.cuts cimport UNWEIGHED, cut_begin, make_split, route
from sapwood.splitting.features cimport (
    CODED,
    GATHER_WORK,
    MOST_CELLS,
    Feature,
    features_lay_out,
    gather,
    is_known_constant,
    is_prepared,
    note_constant,
    partition,
    prepare,
    sorted_varies,
)
from sapwood.splitting.fixed_point cimport (
    FEW_LABELS,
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
from sapwood.splitting.grouping cimport grouper_lay_out
from sapwood.splitting.node cimport SQUARED_ERROR, decides, discard, features_wanted, new_node
from sapwood.splitting.scan cimport scan_begin, scan_run
from sapwood.splitting.sorting cimport pause_at
from sapwood.splitting.subsets cimport MOST_ORDERINGS
from sapwood.splitting.workspace cimport carve, give_block, take_block
from sapwood.store.rows cimport Row, Store, row_at
from sapwood.store.update_log cimport DELETION, log_read
from sapwood.table.vocabulary cimport Lexicon
from sapwood.tree.split cimport Split, set_codes


cdef enum:
    ALLOCATE
    COLLECT    # the snapshot's rows
    TALLY      # from here on, once per node
    WEIGH
    GATHER     # the values, when a node first needs them
    CHOOSE     # the columns to try, preparing each on its first use
    SCAN
    SPLIT
    ROUTE      # each row to its side
    PARTITION  # each sorted column
    PUBLISH    # a leaf's rows, in the base
    DONE

cdef enum:
    # Work is counted in steps of a scan. Collecting a row reads it from anywhere in the store.
    COLLECT_WORK = 16
    ORDERING_WORK = 20  # of an item, in both passes of a search
    NODE_WORK = 32
    MAPPING_WORK = 1 << 16  # of a large workspace
    AHEAD = 16  # rows to prefetch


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
            job.gathered = gather(&job.features, budget)
            if job.gathered:
                begin_choice(job)
        elif job.stage == CHOOSE:
            choose(job, budget)
        elif job.stage == SCAN:
            search(job, budget)
        elif job.stage == SPLIT:
            failed = split(job, budget)
        elif job.stage == ROUTE:
            divide(job, budget)
        elif job.stage == PARTITION:
            if partition(&job.features, job.node, job.cutter.sides, budget):
                next_node(job)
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
    job.wanted = features_wanted(tree.rule, job.width)
    job.logged_end = source.log.count
    if scope == WHOLE_TREE:
        job.rows, job.unapplied = tree.history.rows, tree.history.applied
        job.unapplied_end = tree.history.log.count


cdef Node* build_end(Builder* job) noexcept nogil:
    cdef Tree* tree = job.tree
    give_block(&job.space, tree.pool, tree.shelf)
    pool_give(tree.pool, job.scan.totals.by_class, job.weigher.class_room * sizeof(ClassSums))
    release_base(tree, job.base)
    if job.stage == DONE:
        return job.top
    discard(tree, job.top)
    return NULL


cdef int64_t bound_orderings(const Tree* tree, const Node* source, int64_t levels) noexcept nogil:
    """The work of looking for sets of categories. Large nodes have far fewer groups than rows."""
    cdef int64_t rows = source.tally.rows, classes = max(source.tally.used, 1u), cells, items = 0
    cdef const Lexicon* categories
    cdef int32_t column, grouped_levels
    for column in range(tree.store.layout.width):
        categories = tree.store.layout.columns[column].categories
        if categories:
            cells = (categories.size + 1) * classes
            grouped_levels = bit_length(rows // cells | 1) - 1 if 2 * cells < MOST_CELLS else 0
            items += rows * min(levels, max(levels - grouped_levels, 0) + 1)
    return items * ORDERING_WORK * (min(classes, <int64_t>MOST_ORDERINGS) if classes > 2 else 1)


cdef int64_t build_bound(const Tree* tree, const Node* source) noexcept nogil:
    cdef int64_t work, rows = source.tally.rows, width = tree.store.layout.width
    cdef int64_t levels = max(tree.height - source.depth, bit_length(rows | 1)) + 2
    levels = min(levels, tree.rule.max_depth - source.depth)
    work = COLLECT_WORK * (source.built_rows + source.log.count)
    work += rows * ((GATHER_WORK + 7) * width + levels * (3 * width + 7))
    return work + bound_orderings(tree, source, levels) if tree.rule.tries_subsets else work


cdef inline void enter(Builder* job, int stage) noexcept nogil:
    job.stage = stage
    job.at = job.found = job.drawn = 0


cdef inline uint32_t* ids_at(const Builder* job, const Node* node) noexcept nogil:
    """The array in which this node and its sibling have their ranges."""
    return job.ids[(node.depth - job.top.depth) & 1]


# The snapshot

cdef void plan_columns(Builder* job) noexcept nogil:
    """Set how few values a column must have for counting its rows to beat sorting them."""
    cdef Features* f = &job.features
    cdef int32_t labels = job.tree.store.layout.labels.size if job.tree.store.layout.labels else 1
    f.store, f.rows, f.width = job.tree.store, job.rows, job.width
    job.weigher.few_labels = labels if labels <= FEW_LABELS else 0
    if labels > FEW_LABELS:
        return
    f.label_bits = bit_length(labels - 1) if labels > 1 else 0
    # In a forest, a sorted column is partitioned even where it is not drawn, and a coded one rests.
    f.most_values = job.rows if job.wanted < job.width else job.rows // 4
    f.most_values = min(f.most_values, MOST_CELLS >> max(f.label_bits, 1))


cdef void lay_out(Builder* job) noexcept nogil:
    cdef size_t rows = job.rows, width = job.width
    cdef Workspace* space = &job.space
    space.size = 0
    job.is_chosen = <uint8_t*>carve(space, width)
    job.draw = <int32_t*>carve(space, 4 * width)
    job.chosen = <int32_t*>carve(space, 4 * width)
    job.scan.records = <double*>carve(space, 8 * width)
    job.slots = <uint32_t*>carve(space, 4 * rows if job.source.depth else 0)
    job.ids[0] = <uint32_t*>carve(space, 4 * rows)
    job.ids[1] = <uint32_t*>carve(space, 4 * rows)
    job.cutter.sides = <uint8_t*>carve(space, rows)
    job.cutter.side_by_rank = <uint8_t*>carve(space, job.features.most_values)
    job.weigher.weights = <double*>carve(space, 8 * rows)
    if job.tree.rule.criterion == SQUARED_ERROR:
        job.weigher.targets = <double*>carve(space, 8 * rows)
        job.weigher.int_targets = <int64_t*>carve(space, 8 * rows)
    else:
        job.weigher.flags = <uint8_t*>carve(space, rows)
        job.weigher.labels = <uint32_t*>carve(space, 4 * rows)
    grouper_lay_out(&job.scan.grouper, job.scan.groups, &job.features, space)
    features_lay_out(&job.features, space)
    job.weigher.classes = <uint32_t*>carve(space, 0 if job.weigher.few_labels else 4 * rows)
    job.weigher.int_weights = <int64_t*>carve(space, 8 * rows)
    job.weigher.sizes = <int64_t*>carve(space, 8 * rows)
    if job.tree.rule.tries_subsets:
        job.scan.ordering.keys = <uint64_t*>carve(space, 8 * rows)
        job.scan.ordering.places = <uint64_t*>carve(space, 8 * rows)


cdef int allocate_workspace(Builder* job, int64_t* budget) noexcept nogil:
    cdef Tree* tree = job.tree
    cdef size_t size = sizeof(Base) + (4 if job.source.depth else 8) * <size_t>job.rows
    plan_columns(job)
    lay_out(job)
    if take_block(&job.space, tree.pool, tree.shelf) < 0:
        return -1
    job.base = <Base*>pool_take(tree.pool, size)
    if job.base:
        job.base[0] = Base(1, size, <uint32_t*>(job.base + 1))
    job.top = new_node(tree, NULL, 0)
    if not job.base or not job.top:
        return -1
    if job.scope != SUBTREE:  # a batch call, so no single update waits for a huge page
        prefer_huge_pages(job.space.block, job.space.size)
    lay_out(job)
    # The root has a range of its own, after that of its leaves. There the rows keep the order in
    # which they came, and so mostly that of the store, where its next build reads them far faster.
    if not job.source.depth:
        job.slots = job.base.slots + job.rows
    job.top.depth, job.top.path = job.source.depth, job.source.path
    job.top.twin = <Node*>job.source if job.scope == STALE_NODES else NULL
    job.top.built_rows, job.waiting, job.weigher.all_unit = job.rows, job.top, True
    job.features.slots, job.features.labels = job.slots, job.weigher.labels
    job.scan.features, job.scan.chosen = &job.features, job.chosen
    job.scan.tries_subsets = tree.rule.tries_subsets
    job.scan.ordering.sorter = &job.features.sorter
    job.scan.ordering.labels = tree.store.layout.labels
    budget[0] -= NODE_WORK + job.width + min(job.rows // 8, <int>MAPPING_WORK)
    enter(job, COLLECT)
    return 0


cdef inline void consider(Builder* job, uint32_t update) noexcept nogil:
    cdef const Row* row
    cdef int32_t number, is_one
    if update & DELETION:
        return
    row = row_at(job.tree.store, update)
    if row.died > job.tick:
        # Of two labels, one takes its ids from the end, so that an id alone tells the label.
        is_one = (job.weigher.few_labels == 2) & (row.target == 1)
        number = job.rows - 1 - job.ones if is_one else job.found - job.ones
        job.ones += is_one
        job.slots[number], job.ids[0][number] = update, number
        # A later step writes all over this. Its pages must arrive one by one, not in one update.
        job.cutter.sides[number] = 0
        job.weigher.weights[number] = row.weight
        job.weigher.all_unit &= row.weight == 1
        if job.tree.rule.criterion == SQUARED_ERROR:
            job.weigher.targets[number] = row.target
        else:
            job.weigher.labels[number] = <uint32_t>row.target
        job.found += 1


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
        for i in range(job.at, min(job.at + AHEAD, stop)):  # most builds have no more rows
            prefetch(row_at(store, slots[i]))
            prefetch(<const char*>row_at(store, slots[i]) + 64)
        for i in range(job.at, stop):
            prefetch(row_at(store, slots[min(i + AHEAD, stop - 1)]))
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
            prefetch(row_at(store, min((update & ~DELETION) + 2 * AHEAD, store.last_slot)))
            consider(job, update)
        else:
            job.weigher.first_one = job.rows - job.ones if job.weigher.few_labels == 2 else 0
            next_node(job)
            return


# One node

cdef void next_node(Builder* job) noexcept nogil:
    cdef Node* node = job.waiting
    if not node:
        job.stage, job.top.start = DONE, 0 if job.top.depth else job.rows
        return
    job.node, job.waiting = node, node.next
    job.height, node.tick = max(job.height, node.depth), job.tick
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


cdef int tally(Builder* job, int64_t* budget) noexcept nogil:
    cdef Node* node = job.node
    cdef const uint32_t* ids = ids_at(job, node) + node.start
    cdef int32_t at = job.at
    cdef int outcome
    job.at = pause_at(at, node.built_rows, budget)
    if tally_rows(&job.weigher, job.tree, node, ids + at, job.at - at) < 0:
        return -1
    if job.at < node.built_rows:
        return 0
    tally_end(&job.weigher, job.tree, node)
    budget[0] -= NODE_WORK + 2 * node.tally.used
    if node.parent and node.parent.split.missing == UNWEIGHED:
        weigh_siblings(node.parent)
    if is_stub(node) or not may_split(&job.weigher, job.tree, node):
        enter(job, PUBLISH)
        return 0
    outcome = weigh_begin(&job.weigher, job.tree, node, &job.scan, node == job.top)
    enter(job, WEIGH)
    if outcome == 0:
        job.at = node.built_rows
    return min(outcome, 0)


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
    elif job.gathered:
        begin_choice(job)
    else:
        enter(job, GATHER)


cdef void begin_choice(Builder* job) noexcept nogil:
    cdef int32_t column
    for column in range(job.width):
        job.draw[column], job.is_chosen[column] = column, False
    enter(job, CHOOSE)
    draw_column(job)


cdef inline void draw_column(Builder* job) noexcept nogil:
    """In a forest, take the next step of a shuffle that the node's path fixes."""
    cdef int32_t other, place = job.drawn
    if place < job.width and job.wanted < job.width:
        other = place + mix(job.node.path + 2 + place) % (job.width - place)
        job.draw[place], job.draw[other] = job.draw[other], job.draw[place]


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


cdef void choose(Builder* job, int64_t* budget) noexcept nogil:
    """All columns that may vary; in a forest, the first few drawn that do vary."""
    cdef int32_t column
    cdef Feature* feature
    while job.drawn < job.width and job.found < job.wanted:
        column = job.draw[job.drawn]
        feature = &job.features.each[column]
        if not is_prepared(feature) and not prepare(&job.features, column, budget):
            return
        if budget[0] <= 0:
            return
        if feature.form != CODED:
            job.is_chosen[column] = sorted_varies(feature, job.node)
        elif not is_known_constant(feature, job.node):
            if job.wanted < job.width and not find_variety(job, feature, budget):
                return
            job.is_chosen[column] = not is_known_constant(feature, job.node)
        job.found += job.is_chosen[column]
        job.drawn, job.at = job.drawn + 1, 0
        budget[0] -= 1
        if job.found < job.wanted:
            draw_column(job)
    job.scan.chosen_count = 0
    for column in range(job.width):
        job.chosen[job.scan.chosen_count] = column
        job.scan.chosen_count += job.is_chosen[column]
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


cdef bint routes_alike(const Split* new, const Split* old) noexcept nogil:
    cdef int32_t place
    if new.column != old.column or new.low != old.low or new.high != old.high:
        return False
    if new.missing != old.missing and new.missing != UNWEIGHED:
        return False
    if not new.subset or not old.subset or new.subset.count != old.subset.count:
        return new.subset == old.subset
    for place in range(new.subset.count):
        if set_codes(new.subset)[place] != set_codes(old.subset)[place]:
            return False
    return True


cdef int split(Builder* job, int64_t* budget) noexcept nogil:
    cdef Node* node = job.node
    cdef int side, outcome = make_split(&job.cutter, &job.scan, job.tree, node, budget)
    if outcome < 1:
        return outcome
    for side in range(2):
        node.children[side] = new_node(job.tree, node, side)
        if not node.children[side]:
            return -1
        if node.twin and node.twin.children[0] and routes_alike(&node.split, &node.twin.split):
            node.children[side].twin = node.twin.children[side]
    enter(job, ROUTE)
    return 0


cdef void divide(Builder* job, int64_t* budget) noexcept nogil:
    cdef Node* node = job.node
    cdef Node* left = node.children[0]
    cdef Node* right = node.children[1]
    cdef int larger
    if not route(&job.cutter, &job.scan, ids_at(job, node), ids_at(job, left), budget):
        return
    left.start, left.built_rows = node.start, job.cutter.kept
    right.start, right.built_rows = node.start + left.built_rows, job.cutter.moved
    # The larger child goes first, while the coded columns still hold its parent's counts.
    larger = right.built_rows > left.built_rows
    node.children[larger].next = node.children[1 - larger]
    node.children[1 - larger].next, job.waiting = job.waiting, node.children[larger]
    if decides(job.tree, left):
        enter(job, PARTITION)
    else:
        next_node(job)


cdef void publish(Builder* job, int64_t* budget) noexcept nogil:
    cdef const Node* node = job.node
    cdef const uint32_t* ids = ids_at(job, node) + node.start
    cdef uint32_t* published = job.base.slots + node.start
    cdef int32_t i, at = job.at, stop = pause_at(job.at, node.built_rows, budget)
    if is_stub(node):  # the kept subtree's nodes have their ranges in its own order
        memcpy(published + at, node.twin.base.slots + node.twin.start + at, 4 * <size_t>(stop - at))
    else:
        for i in range(at, stop):
            published[i] = job.slots[ids[i]]
    job.at = stop
    if stop == node.built_rows:
        next_node(job)
