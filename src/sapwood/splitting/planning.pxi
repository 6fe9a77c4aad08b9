"""Before a build reads a row: which methods it will use, its memory, and what it may cost."""


cdef inline int64_t binned_level_work(int64_t columns) noexcept nogil:
    """Allowed for each row of a node that tries this many binned columns."""
    return 2 * columns + 10


cdef enum:
    ORDERING_WORK = 20  # of an item, in both passes of a search
    SORTING_WORK = GATHER_WORK + 7  # of a value, once for a build
    SUSPECT_WORK = 20   # of a value that a node must read, sort and sweep
    FEWEST_TO_SORT = 128  # rows
    MAPPING_WORK = 1 << 16  # of a large workspace


cdef inline bint has_weights(const Tree* tree) noexcept nogil:
    return tree.store.weighted_rows > 0 or tree.rule.max_error > 0


cdef inline bint only_counts(const Tree* tree) noexcept nogil:
    cdef const Lexicon* labels = tree.store.layout.labels
    return labels != NULL and labels.size <= FEW_LABELS and not has_weights(tree)


cdef inline bint bins_columns(const Tree* tree) noexcept nogil:
    return only_counts(tree) and tree.rule.criterion == GINI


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


cdef int64_t build_bound(const Tree* tree, const Node* source, bint on_noise) noexcept nogil:
    cdef int64_t work, rows = source.tally.rows, width = tree.store.layout.width
    cdef int64_t levels = max(tree.height - source.depth, bit_length(rows | 1)) + 2
    levels = min(levels, tree.rule.max_depth - source.depth)
    cdef int64_t by_sorting = SORTING_WORK * width + levels * (3 * width + 7)
    cdef int64_t binned_level = binned_level_work(features_wanted(tree.rule, width))
    work = COLLECT_WORK * (source.built_rows + source.log.count)
    if not bins_columns(tree):
        work += rows * by_sorting
    elif on_noise:  # one level is binned in vain, and an inner job collects the rows again
        work += rows * (7 * width + binned_level + COLLECT_WORK + by_sorting)
    else:
        work += rows * (7 * width + levels * binned_level)
    return work + bound_orderings(tree, source, levels) if tree.rule.tries_subsets else work


cdef bint sorting_pays(const Builder* job) noexcept nogil:
    """Whether a screened node's subtree is sooner built by sorting.

    Noise, or many classes, gives most bins a chance, and is likely to below the node too.
    """
    cdef int64_t rows = job.node.built_rows, suspects = 0
    cdef int64_t levels = min(job.tree.rule.max_depth - job.node.depth, bit_length(rows))
    cdef int64_t width = job.width
    cdef int64_t most = rows * (SORTING_WORK * width // levels + width + job.wanted)
    cdef const Feature* feature
    cdef int32_t choice
    if rows < FEWEST_TO_SORT or SUSPECT_WORK * rows * job.scan.chosen_count <= most:
        return False
    for choice in range(job.scan.chosen_count):
        feature = &job.features.each[job.chosen[choice]]
        if feature.form == BINNED:
            suspects += count_suspects(job.screen, feature.bins)
    return SUSPECT_WORK * suspects > most


cdef void plan_columns(Builder* job) noexcept nogil:
    """Decide whether to bin, and how few values a column must have for coding to beat sorting."""
    cdef Features* f = &job.features
    cdef int32_t labels = job.tree.store.layout.labels.size if job.tree.store.layout.labels else 1
    if job.outer:  # the store may have gained labels and weights, but these rows have not
        labels, job.only_counts = job.outer.weigher.few_labels, True
        job.compares_pairs = job.outer.compares_pairs
    else:
        job.has_weights, job.only_counts = has_weights(job.tree), only_counts(job.tree)
        job.compares_pairs = bins_columns(job.tree) and not job.tree.rule.tries_subsets
    f.store, f.rows, f.width = job.tree.store, job.rows, job.width
    f.is_drawn, f.id_room = job.wanted < job.width, job.rows
    f.label_count = job.weigher.few_labels = labels if labels <= FEW_LABELS else 0
    if labels > FEW_LABELS or (job.rows <= TINY and job.compares_pairs):
        return
    f.bins_columns = bins_columns(job.tree) and not job.outer
    if f.bins_columns and not f.is_drawn:
        f.id_room = ids_needed(job.rows)
    f.label_bits = bit_length(labels - 1) if labels > 1 else 0
    # In a forest, a sorted column is partitioned even where it is not drawn, and a coded one rests.
    f.most_values = job.rows if job.wanted < job.width else job.rows // 4
    f.most_values = min(f.most_values, MOST_CELLS >> max(f.label_bits, 1))


cdef void lay_out(Builder* job) noexcept nogil:
    cdef size_t rows = job.rows, width = job.width, weighted = rows if job.has_weights else 0
    cdef Workspace* space = &job.space
    cdef Shortlist measured
    space.size = 0
    job.is_chosen = <uint8_t*>carve(space, width)
    job.draw = <int32_t*>carve(space, 4 * width)
    job.chosen = <int32_t*>carve(space, 4 * width)
    job.scan.records = <double*>carve(space, 8 * width)
    job.features.slots = job.slots = <uint32_t*>carve(space, 4 * job.features.id_room)
    job.ids[0] = <uint32_t*>carve(space, 4 * rows)
    job.ids[1] = <uint32_t*>carve(space, 4 * rows)
    if job.tree.rule.criterion == SQUARED_ERROR:
        job.weigher.targets = <double*>carve(space, 8 * rows)
        job.weigher.int_targets = <int64_t*>carve(space, 8 * rows)
    else:
        job.features.labels = job.weigher.labels = <uint32_t*>carve(space, 4 * job.features.id_room)
        job.weigher.classes = <uint32_t*>carve(space, 0 if job.weigher.few_labels else 4 * rows)
    if job.only_counts:
        job.weigher.runs = <Runs*>carve(space, sizeof(Runs))
        job.by_label = <int32_t*>carve(space, 4 * job.weigher.few_labels)
    if job.compares_pairs:
        job.pairs = <Pairs*>carve(space, sizeof(Pairs))
    job.cutter.side_by_cell = <uint8_t*>carve(
        space, max(job.features.most_values, <int>MOST_CATEGORY_BINS)
    )
    features_lay_out(&job.features, space)
    if job.features.bins_columns:
        job.inner = <Builder*>carve(space, sizeof(Builder))
        job.screen = <Screen*>carve(space, sizeof(Screen))
        job.scan.shortlist = <Shortlist*>carve(space, sizeof(Shortlist))
        shortlist_lay_out(job.scan.shortlist if space.block else &measured, rows, space)
    grouper_lay_out(&job.scan.grouper, job.scan.groups, &job.features, space)
    job.cutter.sides = <uint8_t*>carve(space, rows) if job.features.unbinned else NULL
    job.weigher.weights = <double*>carve(space, 8 * rows) if weighted else NULL
    job.weigher.int_weights = <int64_t*>carve(space, 8 * weighted)
    job.weigher.sizes = <int64_t*>carve(space, 8 * weighted)
    if job.tree.rule.tries_subsets:
        job.scan.ordering.keys = <uint64_t*>carve(space, 8 * rows)
        job.scan.ordering.places = <uint64_t*>carve(space, 8 * rows)


cdef void connect_parts(Builder* job) noexcept nogil:
    cdef const Tree* tree = job.tree
    job.scan.features, job.scan.chosen = &job.features, job.chosen
    job.scan.tries_subsets = tree.rule.tries_subsets
    job.scan.ordering.sorter = &job.features.sorter
    job.scan.ordering.labels = tree.store.layout.labels
    if job.by_label:
        memset(job.by_label, 0, 4 * job.weigher.few_labels)
    if job.pairs:
        job.pairs.store, job.pairs.slots = tree.store, job.slots
        job.pairs.runs, job.pairs.least_rows = job.weigher.runs, tree.rule.min_samples_leaf
    if job.screen:
        job.screen.binner, job.screen.labels = &job.features.binner, job.weigher.labels
        job.screen.runs, job.screen.least_rows = job.weigher.runs, tree.rule.min_samples_leaf
        job.scan.shortlist.screen = job.screen


cdef int plant_top(Builder* job) except -1 nogil:
    cdef size_t size = sizeof(Base) + 4 * <size_t>job.rows
    job.base = <Base*>pool_require(job.tree.pool, size)
    job.base[0] = Base(1, size, <uint32_t*>(job.base + 1))
    job.top = new_node(job.tree, NULL, 0)
    job.top.depth, job.top.path = job.source.depth, job.source.path
    job.top.twin = <Node*>job.source if job.scope == STALE_NODES else NULL
    job.top.built_rows, job.waiting = job.rows, job.top
    return 0


cdef int allocate_workspace(Builder* job, int64_t* budget) except -1 nogil:
    """The ALLOCATE stage."""
    plan_columns(job)
    lay_out(job)
    take_block(&job.space, job.tree.pool, job.tree.shelf, job.scope != SUBTREE)
    if not job.outer:
        plant_top(job)
    lay_out(job)
    connect_parts(job)
    job.weigher.all_unit = True
    if job.screen:
        job.build.foreseen += job.rows * (COLLECT_WORK + 7 * <int64_t>job.width)
    budget[0] -= NODE_WORK + job.width + min(job.rows // 8, <int>MAPPING_WORK)
    enter(job, COLLECT)
    return 0
