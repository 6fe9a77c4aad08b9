# Boosting's loop. `ROUND` lists the stages by which each tree is made, and `growing/` has them.

cdef extern from * nogil:
    """
    typedef unsigned long long sw_pair __attribute__((vector_size(16), aligned(8), may_alias));
    #define sw_no_pair() ((sw_pair){0})
    """
    # A `Sums` as a vector, so that one instruction adds both of its halves.
    ctypedef int Pair "sw_pair"
    Pair no_pair "sw_no_pair"()

cdef enum:
    COLUMN_WORK = 60  # of searching two children in one column, besides its bins
    BIN_WORK = 4
    PADDING = 16      # items past the end of an array, which a loop may read and ignore

# With more than two classes, a round goes through these once for each class.
cdef Step[9] ROUND = [
    start_tree,
    take_gradients,
    use_squares,
    pack_gradients,
    sample_rows,
    grow_tree,
    set_leaf_values,
    update_scores,
    NULL,
]
cdef Step[3] TREES = [first_tree, other_trees, NULL]
cdef Step[3] SAMPLING = [draw_rows, divide_rows, NULL]


cdef void lay_out_rows(Fit* fit, Workspace* space) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef size_t rows = fit.rows.count
    cdef bint packs = may_pack(fit, 1 if fit.recipe.shape_count else g.max_leaves, fit.rows.width)
    g.gradients = <Sums*>carve_lines(space, rows * sizeof(Sums))
    g.orders[0] = <uint32_t*>carve_lines(space, 4 * (rows + PADDING))
    g.orders[1] = <uint32_t*>carve_lines(space, 4 * (rows + PADDING))
    g.leaves = <uint32_t*>carve_lines(space, (8 if packs else 4) * rows)
    g.packed = <uint64_t*>g.leaves if packs else NULL  # a grown tree no longer needs these


cdef void lay_out_nodes(Fit* fit, Workspace* space, BinRoom room) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef size_t rows = fit.rows.count, width = fit.rows.width, leaves = g.max_leaves
    # A row is in a smaller child at most log2(leaves) / 2 times, on average.
    cdef size_t entries = room.total + width * rows * bit_length(leaves) // 2
    cdef Lane lane
    cdef int32_t at
    entries = min(entries, leaves * room.total) + 2 * leaves * width + PADDING
    g.lanes = fit.lanes = <Lane*>carve_lines(space, fit.lane_count * sizeof(Lane))
    for at in range(fit.lane_count):
        memset(&lane, 0, sizeof(Lane))
        lane.fit = fit
        lane.ranges = <Range*>carve_lines(space, 2 * leaves * sizeof(Range))
        lane.riders = <Range*>carve_lines(space, 2 * leaves * sizeof(Range))
        lane.leaf_sums = <Sums*>carve_lines(space, 2 * leaves * WAYS * sizeof(Sums))
        lane.sums = <Sums*>carve_lines(space, (3 * room.widest + PADDING) * sizeof(Sums))
        lane.ranked = <Ranked*>carve_lines(space, room.widest * sizeof(Ranked))
        lane.histogram = <Sums*>carve_lines(space, (PITCH * width + room.wide) * sizeof(Sums))
        lane.packed = <uint64_t*>carve_lines(space, 8 * PITCH * width)
        if space.block:
            fit.lanes[at] = lane
    g.nodes = <GrowingNode*>carve_lines(space, 2 * leaves * sizeof(GrowingNode))
    g.queue = <int32_t*>carve_lines(space, 4 * leaves)
    g.candidates = <SplitInfo*>carve_lines(space, 2 * width * sizeof(SplitInfo))
    g.drawn = <uint8_t*>carve_lines(space, 2 * width)
    g.sides = <uint8_t*>carve_lines(space, max(room.widest, <size_t>BYTE_CODES))
    g.spans = <Span*>carve_lines(space, leaves * width * sizeof(Span))
    g.entry_bins = <uint16_t*>carve_lines(space, 2 * entries)
    g.entries = <Sums*>carve_lines(space, entries * sizeof(Sums))
    g.bins, g.scale, g.lane_count = &fit.bins, &fit.member.result.scale, fit.lane_count


cdef inline double* scores_at_hand(const Fit* fit) noexcept nogil:
    """Each row's score for the output of the tree that is being grown."""
    cdef const Ensemble* result = fit.member.result
    return fit.member.scores + <size_t>(result.trees % result.outputs) * fit.rows.count


cdef inline int32_t most_leaves(const Fit* fit, const Plan* plan) noexcept nogil:
    cdef int32_t leaves = max(min(plan.max_leaves, fit.rows.count // plan.min_samples_leaf), 1)
    return min(leaves, 1 << fit.recipe.max_depth) if fit.recipe.max_depth < 31 else leaves


cdef Plan suit_plan(const Fit* fit, Plan plan) noexcept nogil:
    """From 100 rows down a leaf may have ever fewer, or the table could not be split at all."""
    cdef int32_t rows = fit.rows.count
    if fit.recipe.auto_leaf and rows < 100:
        plan.min_samples_leaf = min(plan.min_samples_leaf, max(rows * rows // 500, 1))
    return plan


cdef double tree_work(const Fit* fit, const Plan* plan, double bins, double bundles) noexcept nogil:
    """An estimate from above. If a tree is deeper still, the schedule speeds the fit up."""
    cdef double rows = fit.rows.count, leaves = most_leaves(fit, plan)
    cdef double halvings = bit_length(<uint64_t>leaves - 1) if leaves > 1 else 0
    cdef double levels = min(leaves - 1, <double>fit.recipe.max_depth, 2.5 * halvings)
    cdef double work = rows * (7 + levels + (1 + halvings / 3) * (2 + bundles * 5 / 8))
    work += BIN_WORK * min(leaves * bins, bins + levels * rows * fit.bins.column_count)
    work += leaves * (400 + (COLUMN_WORK + 4) * fit.bins.column_count + fit.bins.mapped_codes)
    return work + (40 * rows + 2000 * leaves) * fit.recipe.loss.quantile_leaves


cdef inline double round_work(const Fit* fit, const Plan* plan) noexcept nogil:
    """The same for a round, once the columns are binned."""
    cdef int32_t outputs = fit.member.result.outputs
    return outputs * tree_work(fit, plan, fit.bins.total_bins, fit.bins.bundle_count)


cdef Outcome start_member(Fit* fit) noexcept nogil:
    """Begin the member or the probe in `fit.member.plan`, with each row at the base scores."""
    cdef Grower* g = &fit.grower
    cdef const Plan* plan = &fit.member.plan
    g.max_leaves, g.min_samples_leaf = most_leaves(fit, plan), plan.min_samples_leaf
    g.max_features, g.draws_thresholds = plan.max_features, plan.draws_thresholds
    g.has_riders = plan.subsample < 1 or fit.member.fold != NO_FOLD
    fit.member.round = 0
    return on_rows(fit, copy_base, 2 * fit.member.result.outputs)


cdef void copy_base(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Member* member = &fit.member
    cdef int64_t output, row
    for output in range(member.result.outputs):
        for row in range(begin, end):
            member.scores[output * fit.rows.count + row] = member.result.base[output]
    memset(fit.grower.leaves + begin, 0, 4 * (end - begin))  # so that their pages arrive one by one


cdef Outcome add_round(Fit* fit) noexcept nogil:
    return take(fit, TREES)


cdef Outcome first_tree(Fit* fit) noexcept nogil:
    return take(fit, ROUND)


cdef Outcome other_trees(Fit* fit) noexcept nogil:
    if fit.member.result.trees % fit.member.result.outputs:
        return repeat(fit, ROUND)
    fit.member.round += 1
    fit.passed += <int64_t>round_work(fit, &fit.member.plan)
    return NEXT


cdef Outcome start_tree(Fit* fit) noexcept nogil:
    cdef Member* member = &fit.member
    cdef const Ensemble* e = member.result
    fit.grower.seed = mix(mix(fit.recipe.seed) + member.grown)
    member.grown += 1
    member.batch = Batch(
        scale=&e.scale, rows=fit.rows.count, outputs=e.outputs, output=e.trees % e.outputs,
        count_bits=fit.grower.count_bits, emphasis=emphasis(e, &member.plan, member.round),
        targets=fit.rows.targets, shares=fit.rows.shares, share_mask=fit.rows.share_mask,
        scores=member.scores, chances=member.chances, gradients=fit.grower.gradients,
        errors=member.errors,
    )
    if e.outputs > 1 and not member.batch.output:
        return on_rows(fit, start_round, 3 * e.outputs)
    return NEXT


cdef void start_round(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    fit.recipe.loss.start_round(&fit.member.batch, begin, end)


cdef Outcome take_gradients(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].totals = BatchTotals(Sums(0, 0), 0, 0, 0)
    return on_rows(fit, take_slopes, 3)


cdef void take_slopes(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t stop
    while begin < end:
        stop = min((begin | TILE - 1) + 1, end)
        fit.recipe.loss.slopes(&fit.member.batch, begin, stop, &lane.totals)
        begin = stop


cdef Outcome use_squares(Fit* fit) noexcept nogil:
    """The sum of the squared gradients gives their noise, and is a classifier's error."""
    cdef Grower* g = &fit.grower
    cdef double row_weight = fit.member.result.witness_weight / g.scale.weight_unit / fit.rows.count
    cdef int64_t h = 0, squares = 0
    cdef int32_t at
    for at in range(fit.lane_count):
        h, squares = h + fit.lanes[at].totals.sums.h, squares + fit.lanes[at].totals.squares
    g.noise = squares * G_SCALE * row_weight / max(h >> g.count_bits, 1)
    if not fit.member.errors:
        fit.member.total_error += fit.member.batch.emphasis * squares / G_SCALE
    return NEXT


# The sample. Its rows choose the tree's splits, and the others ride along to the leaves.

cdef Outcome sample_rows(Fit* fit) noexcept nogil:
    cdef int64_t rows = fit.rows.count
    cdef int32_t at, lanes = fit.lane_count
    for at in range(lanes):
        fit.lanes[at].ranges[0] = Range(rows * at // lanes, rows * (at + 1) // lanes)
        fit.lanes[at].unsorted = fit.lanes[at].ranges[0]
    return take(fit, SAMPLING) if fit.grower.has_riders else on_rows(fit, list_rows, 1)


cdef vectorized list_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef uint32_t* order = fit.grower.orders[0]
    cdef int64_t row
    for row in range(begin, end):
        order[row] = row


cdef Outcome draw_rows(Fit* fit) noexcept nogil:
    return on_rows(fit, draw_sample, 1)


cdef void draw_sample(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """The sample fills the lane's range from the front, and the riders from the back."""
    cdef const uint32_t* hashes = fit.rows.hashes
    cdef const uint8_t* folds = fit.rows.folds if fit.member.fold != NO_FOLD else NULL
    cdef uint32_t* order = fit.grower.orders[0]
    cdef uint8_t fold = fit.member.fold
    cdef uint64_t factor = fit.grower.seed | 1, shift = mix(fit.grower.seed)
    cdef uint64_t bar = <uint64_t>(fit.member.plan.subsample * 4294967296.0)
    cdef int64_t row, rides, front = lane.unsorted.start, back = lane.unsorted.stop
    for row in range(begin, end):
        rides = (hashes[row] * factor + shift) >> 32 >= bar
        if folds:
            rides |= folds[row] == fold
        order[front] = order[back - 1] = row
        front += 1 - rides
        back -= rides
    lane.unsorted = Range(front, back)


cdef Outcome divide_rows(Fit* fit) noexcept nogil:
    cdef Lane* lane
    cdef int32_t at
    for at in range(fit.lane_count):
        lane = &fit.lanes[at]
        lane.riders[0] = Range(lane.unsorted.start, lane.ranges[0].stop)
        lane.ranges[0].stop = lane.unsorted.start
    return on_riders(fit, leave_out, 0, 2)


cdef void leave_out(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """A held-out row rides without a gradient, so that it is scored but teaches nothing."""
    cdef Grower g = fit.grower  # a copy stays in registers
    cdef const uint8_t* folds = fit.rows.folds if fit.member.fold != NO_FOLD else NULL
    cdef uint8_t fold = fit.member.fold
    cdef Sums total = lane.totals.sums
    cdef int64_t i, row
    for i in range(begin, end):
        row = g.orders[0][i]
        total = minus(total, gradient_of(&g, row))
        if folds:
            (<Pair*>g.gradients)[row] &= -<uint64_t>(folds[row] != fold)
    lane.totals.sums = total
