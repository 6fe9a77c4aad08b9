"""Turning a node's rows into the integers that the gains add up. It can pause anywhere.

Weights are scaled to sum to about 2^61, and targets are centred on the node's mean first. Each
row's integers depend on that row and on exact totals alone, never on the order of the rows.

A node takes the steps below in their order. The `_rows` steps take its ids in as many pieces as the
budget needs.
"""

cdef struct Weigher:
    # The build's rows, by id
    double* weights
    double* targets
    uint32_t* labels
    bint all_unit       # every weight is 1
    int32_t few_labels  # how many labels there are; 0 if they are more than FEW_LABELS
    # Filled in for the scan, by id
    int64_t* int_weights
    int64_t* sizes
    int64_t* int_targets
    uint32_t* classes
    size_t class_room   # of `Totals.by_class`
    # The node
    Runs* runs          # NULL unless the ids are kept together by label
    bint unit
    double lowest       # target, or in a classifier weight
    double highest
    double centre
    double reach        # of the targets from the centre
    double weight
    int exponent        # weights are scaled by 2 to this power
    double stretch      # and targets, where weights are 1, by this
    double size_unit
    int32_t present     # classes
    int64_t squares


cdef double[LOG_TABLE] X_LOG_X
cdef int x
for x in range(1, LOG_TABLE):
    X_LOG_X[x] = x * log2(x)

cdef double WHOLE = 2.0 ** 61


cdef const double* x_log_x_table() noexcept nogil:
    return X_LOG_X


cdef inline bint counts_classes(const Weigher* w, const Tree* tree) noexcept nogil:
    return w.all_unit and tree.rule.criterion != SQUARED_ERROR


cdef void tally_begin(Weigher* w) noexcept nogil:
    w.unit, w.lowest, w.highest = True, INFINITY, -INFINITY


cdef int tally_runs(Weigher* w, const Tree* tree, Node* node, const uint32_t* ids) except -1 nogil:
    """In place of `tally_rows`, where there are `runs`."""
    cdef Share* share
    cdef int32_t run
    find_runs(w.runs, w.labels, ids, node.built_rows)
    for run in range(w.runs.count):
        share = tally_share(&node.tally, w.runs.labels[run], tree.pool)
        share.rows = run_length(w.runs, run)
    return 0


cdef inline int add_unit_targets(
    Weigher* w, Tally* tally, Pool* pool, const uint32_t* ids, int32_t count
) except -1 nogil:
    """What `tally_add` does row by row, with the exact sum's two doubles kept in registers."""
    cdef double target, error, high = 0, low = 0, lowest = w.lowest, highest = w.highest
    cdef ExactSum* total = &tally.total
    cdef int32_t i
    for i in range(count):
        target = w.targets[ids[i]]
        lowest, highest = min(lowest, target), max(highest, target)
        error, high = lost(high, target, high + target), high + target
        if error != 0:
            error, low = lost(low, error, low + error), low + error
            if rarely(error != 0) and exact_add(total, error, pool) < 0:
                raise MemoryError
    w.lowest, w.highest = lowest, highest
    tally.rows += count
    tally.weight.high = tally.rows
    if exact_add(total, high, pool) < 0 or exact_add(total, low, pool) < 0:
        raise MemoryError
    return 0


cdef int tally_rows(
    Weigher* w, const Tree* tree, Node* node, const uint32_t* ids, int32_t count
) except -1 nogil:
    cdef bint classifies = tree.rule.criterion != SQUARED_ERROR
    cdef double weight, target
    cdef Share* share
    cdef int32_t i
    if counts_classes(w, tree):
        for i in range(count):
            share = tally_share(&node.tally, w.labels[ids[i]], tree.pool)
            share.rows += 1
        return 0
    if w.all_unit:
        return add_unit_targets(w, &node.tally, tree.pool, ids, count)
    for i in range(count):
        weight = w.weights[ids[i]]
        target = w.labels[ids[i]] if classifies else w.targets[ids[i]]
        tally_add(&node.tally, classifies, target, weight, tree.pool)
        w.unit &= weight == 1
        target = weight if classifies else target
        w.lowest, w.highest = min(w.lowest, target), max(w.highest, target)
    return 0


cdef void tally_end(Weigher* w, const Tree* tree, Node* node) noexcept nogil:
    cdef Tally* tally = &node.tally
    cdef uint32_t i
    if counts_classes(w, tree):
        tally.rows = node.built_rows
        tally.weight.high, w.lowest, w.highest = tally.rows, 1, 1
        for i in range(tally.room):
            tally.shares[i].weight.high = tally.shares[i].rows
    w.weight, w.present = exact_value(&tally.weight), tally.used
    node.witness_rows, node.witness_weight = tally.rows, w.weight
    if tally.rows:
        node.witness_low, node.witness_high = w.lowest, w.highest


cdef bint may_split(const Weigher* w, const Tree* tree, const Node* node) noexcept nogil:
    cdef const Rule* rule = tree.rule
    cdef const Share* majority
    if not decides(tree, node) or node.tally.rows < rule.min_rows:
        return False
    if w.unit and node.tally.rows < max(rule.min_samples_split, 2 * <int64_t>rule.min_samples_leaf):
        return False
    if rule.criterion == SQUARED_ERROR:
        return w.lowest < w.highest
    if w.present > 1 and rule.max_error > 0:
        majority = tally_majority(&node.tally, tree.store.layout.labels)
        return w.weight - exact_value(&majority.weight) > rule.max_error / 2 * w.weight
    return w.present > 1


cdef int make_class_room(Weigher* w, const Tree* tree, Totals* t, size_t room) except -1 nogil:
    cdef ClassSums* by_class
    if room > w.class_room:
        by_class = <ClassSums*>pool_require(tree.pool, room * sizeof(ClassSums))
        pool_give(tree.pool, t.by_class, w.class_room * sizeof(ClassSums))
        t.by_class, w.class_room = by_class, room
    memset(t.by_class, 0, room * sizeof(ClassSums))
    return 0


cdef int weigh_begin(Weigher* w, const Tree* tree, const Node* node, Scan* scan) except -1 nogil:
    """Gives whether `weigh_rows` is needed."""
    cdef const Rule* rule = tree.rule
    cdef Totals* t = &scan.totals
    cdef int exponent, row_bits = bit_length(node.tally.rows)
    cdef uint32_t i = 0
    w.unit &= rule.max_error == 0
    t.by_label, t.x_log_x = w.few_labels > 0, X_LOG_X
    scan.grouper.rows = Items(w.int_weights, w.sizes, w.int_targets, w.labels)
    if w.unit:
        scan.grouper.rows.weights = NULL
    if not t.by_label:
        scan.grouper.rows.classes = w.classes
    t.weight = t.size = node.tally.rows if w.unit else 0
    t.sum = w.squares = 0
    w.size_unit = 1
    if not w.unit:
        frexp(w.weight, &exponent)
        w.exponent = 61 - exponent  # a power of two keeps integer weights exact
        exponent = 62 - row_bits - bit_length(max(rule.min_samples_split, rule.min_samples_leaf))
        w.size_unit = ldexp(1, min(exponent, 30))
    if rule.criterion == SQUARED_ERROR:
        scan.kind = VARIANCE
        w.centre = min(max(tally_mean(&node.tally), w.lowest), w.highest)
        w.reach = max(w.highest - w.centre, w.centre - w.lowest)
        w.stretch = ldexp(1, 61 - row_bits) if w.unit else 1
        return 1
    if rule.criterion == GINI and w.unit and w.present == 2:
        while not node.tally.shares[i].tag:
            i += 1
        t.flagged, t.sum = node.tally.shares[i].tag - 1, node.tally.shares[i].rows
        scan.kind, scan.grouper.rows.classes = TWO_CLASS_GINI, w.labels
        return 0
    scan.kind = INFORMATION if rule.criterion == ENTROPY else UNIT_GINI if w.unit else WEIGHTED_GINI
    t.class_count = w.few_labels if t.by_label else node.tally.room
    make_class_room(w, tree, t, t.class_count)
    if not (w.unit and t.by_label):
        return 1
    for i in range(node.tally.room):
        if node.tally.shares[i].tag:
            t.by_class[node.tally.shares[i].tag - 1].total = node.tally.shares[i].rows
    return 0


cdef inline int64_t weigh_row(
    Weigher* w, const Rule* rule, Totals* t, uint32_t row, const Share* share
) noexcept nogil:
    cdef double weight = w.weights[row]
    cdef double most = max(rule.min_samples_split, rule.min_samples_leaf)
    w.sizes[row] = llrint(min(max(weight, 1.0), most) * w.size_unit)
    if rule.max_error > 0:
        weight = weight / exact_value(&share.weight) * (WHOLE / w.present)
    else:
        weight = ldexp(weight, w.exponent)
    w.int_weights[row] = max(llrint(weight), 1)  # however light, a row counts
    t.weight += w.int_weights[row]
    t.size += w.sizes[row]
    return w.int_weights[row]


cdef void weigh_rows(
    Weigher* w, const Tree* tree, Node* node, Scan* scan, const uint32_t* ids, int32_t count
) noexcept nogil:
    cdef Totals* t = &scan.totals
    cdef const Share* share
    cdef double offset, pull
    cdef uint32_t row, index
    cdef int32_t i
    if scan.kind == VARIANCE:
        for i in range(count):
            row = ids[i]
            offset = (w.targets[row] - w.centre) / w.reach
            pull = offset * (w.stretch if w.unit else weigh_row(w, tree.rule, t, row, NULL))
            w.int_targets[row] = llrint(pull)
            t.sum += w.int_targets[row]
            w.squares += llrint(pull * offset)
    else:
        for i in range(count):
            row = ids[i]
            share = probe(node.tally.shares, node.tally.room, w.labels[row] + 1)
            index = class_index(t, w.labels[row], share - node.tally.shares)
            if not t.by_label:
                w.classes[row] = index
            t.by_class[index].total += 1 if w.unit else weigh_row(w, tree.rule, t, row, share)


cdef bint weigh_end(Weigher* w, const Tree* tree, const Node* node, Scan* scan) noexcept nogil:
    """Gives whether the node has rows enough to split."""
    cdef Totals* t = &scan.totals
    cdef Sides* start = &scan.start
    cdef const Share* majority
    cdef int128 pairs = 0
    cdef uint32_t i
    memset(start, 0, sizeof(Sides))
    t.least_size = <int64_t>(tree.rule.min_samples_leaf * w.size_unit)
    if scan.kind == TWO_CLASS_GINI:
        t.loss = 2.0 * (t.sum * (t.weight - t.sum)) / t.weight
    elif scan.kind == VARIANCE:
        t.loss = max(w.squares, 1) * w.stretch
    elif scan.kind == INFORMATION:
        majority = tally_majority(&node.tally, tree.store.layout.labels)
        i = class_index(t, majority.tag - 1, majority - node.tally.shares)
        set_majority(t, i, t.by_class[i].total)
        for i in range(t.class_count):
            if i != t.majority:
                start.right += entropy_term(t, t.by_class[i].total)
        t.loss = entropy_loss(t, t.weight, t.sum, start.right)
    else:
        for i in range(t.class_count):
            pairs += <int128>t.by_class[i].total * (t.weight - t.by_class[i].total)
        start.wide_right = pairs >> 1
        start.right = <int64_t>start.wide_right
        t.loss = narrow(pairs) / t.weight
    return t.size >= tree.rule.min_samples_split * w.size_unit


cdef bint gains_enough(const Weigher* w, const Tree* tree, const Scan* scan) noexcept nogil:
    cdef double gain = (scan.best + TOLERANCE * scan.totals.loss) / scan.totals.weight
    if scan.kind == VARIANCE:
        gain = gain / (w.stretch * w.stretch) * w.reach * w.reach
    return gain >= tree.rule.min_gain
