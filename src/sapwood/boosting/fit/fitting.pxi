# A fit from start to end: its memory, its rows, and the scores before any tree. `FIT` and
# `FIT_TREES` list its steps, and `passes.pxi` says how they are run.

cdef enum:
    COLLECT_WORK = 40
    ROWS_PER_LANE = 4096  # with fewer, threads would mostly wait for each other

cdef Step[4] FIT = [read_rows, find_classes, fit_if_needed, NULL]
cdef Step[9] FIT_TREES = [
    bin_columns,
    prepare_rows,
    find_target_quantiles,
    find_base_scores,
    choose_members,
    make_room,
    next_member,
    sum_errors,
    NULL,
]
cdef Step[3] MEMBER = [start_member, next_round, NULL]
cdef Step[2] ONE_ROUND = [add_round, NULL]


# Memory

cdef void lay_out(Fit* fit, Workspace* space) noexcept nogil:
    """Give every array its place in the workspace. Without a block, this only measures them."""
    cdef size_t rows = fit.rows.count, width = fit.rows.width, labels = fit.rows.label_codes
    cdef size_t outputs = min(labels, <size_t>MAX_CLASSES) if labels > 2 else 1
    cdef Plan plain = suit_plan(fit, fit.recipe.plain)
    cdef BinRoom room
    cdef double work
    fit.rows.class_weights = <ExactSum*>carve_lines(space, labels * sizeof(ExactSum))
    fit.rows.class_rows = <int32_t*>carve_lines(space, 4 * labels)
    fit.rows.class_ranks = <int32_t*>carve_lines(space, 4 * labels)
    fit.rows.targets = <double*>carve_lines(space, 8 * rows)
    fit.rows.share_mask = -1 if fit.store.weighted_rows else TILE - 1
    fit.rows.shares = <double*>carve_lines(space, 8 * (rows if fit.store.weighted_rows else TILE))
    if tunes(fit) or plain.subsample < 1 or may_pack(fit, fit.grower.max_leaves, width):
        fit.rows.hashes = <uint32_t*>carve_lines(space, 4 * rows)
    fit.member.scores = <double*>carve_lines(space, 8 * rows * outputs)
    fit.member.chances = <double*>carve_lines(space, 8 * rows * outputs * (outputs > 1))
    if fit.recipe.loss.link != LOGISTIC:
        fit.member.errors = <double*>carve_lines(space, 8 * rows)
    lay_out_rows(fit, space)
    room = lay_out_bins(fit, space)
    lay_out_nodes(fit, space, room)
    lay_out_tuning(fit, space, outputs)
    fit.fixed_work = COLLECT_WORK * rows_to_read(fit) + width * BINNING_WORK * rows
    # Labels and categories may have no rows any more, or none yet. They must not set the pace, so
    # categories count only in the estimate that follows the binning.
    outputs = min(outputs, <size_t>fit.source.class_count if fit.source.class_count > 2 else 1)
    if tunes(fit):
        work = tuning_work(fit, outputs, room.of_numbers, width)
    else:
        work = plain.rounds * outputs * tree_work(fit, &plain, room.of_numbers, width)
    fit.bound = <int64_t>min(fit.fixed_work + work, 4e18)


cdef inline int64_t rows_to_read(const Fit* fit) noexcept nogil:
    return fit.source.slot_count + fit.member.result.cursor.count - fit.source.cursor.count


cdef int fit_begin(Fit* fit, Workspace* workspace, Pool* pool, int32_t threads) noexcept nogil:
    """The caller zeroes `fit` and sets the fields under "Given". This takes O(columns) steps.

    The rows are read later, as they were at the result's cursor and tick. The workspace of an
    earlier fit is used again if its size suits, because new pages are slow at their first touch.
    """
    cdef const Lexicon* labels = fit.store.layout.labels
    cdef Workspace measured = Workspace(NULL, 0, 0)
    cdef Grower* g = &fit.grower
    cdef int32_t at, rows = fit.member.result.slot_count
    cdef Plan plan
    cdef size_t size
    fit.rows.count, fit.rows.width = rows, fit.store.layout.width
    fit.rows.label_codes = labels.size if labels else 0
    fit.lane_count = max(min(threads, rows // ROWS_PER_LANE, <int32_t>MAX_LANES), 1)
    g.count_bits = bit_length(rows | 1)
    # The memory and the bins must serve the largest trees and the smallest leaves of any member.
    g.min_samples_leaf, fit.member.fold = INT32_MAX, NO_FOLD
    for at in range(fit.recipe.shape_count if tunes(fit) else 1):
        plan = suit_plan(fit, fit.recipe.shapes[at] if tunes(fit) else fit.recipe.plain)
        g.max_leaves = max(g.max_leaves, most_leaves(fit, &plan))
        g.min_samples_leaf = min(g.min_samples_leaf, plan.min_samples_leaf)
    lay_out(fit, &measured)
    size = measured.size + CACHE_LINE
    if not size <= workspace.room <= 4 * size:
        pool_give(pool, workspace.block, workspace.room)
        workspace.room = size + size // 4
        if fit.all_at_once:
            workspace.block = <char*>pool_take_huge(pool, workspace.room)
        else:
            workspace.block = <char*>pool_take(pool, workspace.room)
        if not workspace.block:
            workspace.room = fit.rows.label_codes = 0  # so that `fit_end` frees no class weights
            return -1
    workspace.size = -<size_t>workspace.block % CACHE_LINE  # skip to the start of a line
    lay_out(fit, workspace)
    memset(fit.rows.class_weights, 0, fit.rows.label_codes * sizeof(ExactSum))
    memset(fit.rows.class_rows, 0, fit.rows.label_codes * sizeof(int32_t))
    take(fit, FIT)
    return 0


cdef void fit_end(Fit* fit) noexcept nogil:
    """Call this whether the fit is done or not. The result stays with the caller."""
    cdef Pool* pool = fit.member.result.pool
    cdef int32_t code
    exact_free(&fit.rows.weight, pool)
    exact_free(&fit.rows.weighted_targets, pool)
    exact_free(&fit.rows.log_sizes, pool)
    exact_free(&fit.member.base_errors, pool)
    exact_free(&fit.member.tame_errors, pool)
    for code in range(fit.rows.label_codes):
        exact_free(&fit.rows.class_weights[code], pool)


# The rows

cdef inline double share_of(const Fit* fit, int64_t row) noexcept nogil:
    return fit.rows.shares[row & fit.rows.share_mask]


cdef Outcome read_rows(Fit* fit) noexcept nogil:
    cdef Rows* rows = &fit.rows
    rows.reading, rows.equal_weights = fit.source.cursor, True
    rows.summary.lowest, rows.summary.highest, rows.least_size = INFINITY, -INFINITY, INFINITY
    return in_order(fit, collect_rows, rows_to_read(fit), COLLECT_WORK)


cdef void collect_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Ensemble* e = fit.member.result
    cdef Rows* rows = &fit.rows
    cdef const Row* row
    cdef uint32_t slot
    cdef int64_t at
    for at in range(begin, end):
        if at < fit.source.slot_count:
            slot = fit.source.slots[at]
        else:
            slot = log_read(&fit.history.log, &rows.reading)
        if slot & DELETION or row_at(fit.store, slot).died <= e.tick:
            continue
        row = row_at(fit.store, slot)
        sparse_set(&fit.leads[e.parity], slot, 0)
        e.slots[rows.collected] = slot
        rows.targets[rows.collected] = row.target
        rows.shares[rows.collected & rows.share_mask] = row.weight
        if rows.hashes:
            rows.hashes[rows.collected] = 0
        rows.collected += 1
        rows.equal_weights &= row.weight == rows.shares[0]
        fit.failed |= exact_add(&rows.weight, row.weight, e.pool) < 0 or size_up(fit, row) < 0
        if rows.label_codes:
            rows.class_rows[<int32_t>row.target] += 1
            fit.failed |= exact_add(&rows.class_weights[<int>row.target], row.weight, e.pool) < 0
        else:
            rows.summary.lowest = min(rows.summary.lowest, row.target)
            rows.summary.highest = max(rows.summary.highest, row.target)
            fit.failed |= exact_add(&rows.weighted_targets, row.weight * row.target, e.pool) < 0


cdef inline int size_up(Fit* fit, const Row* row) noexcept nogil:
    """Note the log of a row's size, which is what it adds to a hessian but for a constant."""
    cdef double size = 0 if row.weight == 1 else log(row.weight)
    if fit.recipe.loss.degree:
        if not row.target:
            return 0
        size += fit.recipe.loss.degree * log(row.target)
    fit.rows.sized += 1
    fit.rows.least_size = min(fit.rows.least_size, size)
    return exact_add(&fit.rows.log_sizes, size, fit.member.result.pool)


cdef inline double l2_unit(const Rows* rows) noexcept nogil:
    """The L2 term counts in rows, so that the units of the weights and targets do not matter.

    The unit is the smallest row, so that weights which count copies act as those copies would.
    But it is at least a quarter of the geometric mean, or one tiny row would switch the term off.
    """
    if not rows.sized:
        return 0
    return max(rows.least_size, exact_value(&rows.log_sizes) / rows.sized - log(4))


cdef Outcome find_classes(Fit* fit) noexcept nogil:
    cdef Ensemble* e = fit.member.result
    cdef Rows* rows = &fit.rows
    cdef int32_t at
    cdef Class* entry
    e.witness_rows, e.witness_weight = rows.count, exact_value(&rows.weight)
    for at in range(rows.label_codes):
        if rows.class_rows[at]:
            entry = class_of(e, fit.store.layout.labels, at)
            if not entry:
                return NO_MEMORY
            entry.witness_rows = rows.class_rows[at]
    e.witness_classes = e.class_count
    for at in range(e.class_count):
        e.classes[at].rank = rows.class_ranks[e.classes[at].code] = at
    return NO_MEMORY if reserve_outputs(e, rows.width) < 0 else NEXT


cdef Outcome fit_if_needed(Fit* fit) noexcept nogil:
    """Without rows, or with one class, there is nothing to tell apart."""
    if fit.member.result.outputs:
        return take(fit, FIT_TREES)
    set_scale(fit.member.result, 1, l2_unit(&fit.rows))
    return NEXT


cdef Outcome prepare_rows(Fit* fit) noexcept nogil:
    return on_rows(fit, rescale_rows, 4)


cdef void rescale_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Rows* rows = &fit.rows
    cdef double unit = weight_unit(fit.member.result)
    cdef uint64_t label
    cdef int64_t row
    for row in range(begin, end):
        if row == row & rows.share_mask:
            rows.shares[row] /= unit
        fit.grower.orders[0][row], fit.member.scores[row] = row, 0
        if fit.member.errors:
            fit.member.errors[row] = 0
        if rows.label_codes:
            rows.targets[row] = rows.class_ranks[<int32_t>rows.targets[row]]
        if rows.hashes:  # it takes in a class but no number, whose unit must not change a sample
            label = <uint64_t>rows.targets[row] if rows.label_codes else 0
            rows.hashes[row] = mix(label << 32 | rows.hashes[row]) >> 32


# The scores before any tree

cdef Outcome find_target_quantiles(Fit* fit) noexcept nogil:
    """They are those of the residuals in a root, at scores of 0."""
    cdef int32_t at
    if not fit.recipe.loss.quantile:
        return NEXT
    for at in range(fit.lane_count):
        fit.lanes[at].ranges[0] = Range(0, fit.rows.count if at == 0 else 0)
    fit.grower.nodes[0].depth = 0
    return find_quantiles(fit, 0)


cdef Outcome find_base_scores(Fit* fit) noexcept nogil:
    cdef Ensemble* e = fit.member.result
    cdef Targets targets = fit.rows.summary
    cdef double[MAX_CLASSES] class_weights
    cdef int32_t at
    for at in range(e.class_count):
        class_weights[at] = exact_value(&fit.rows.class_weights[e.classes[at].code])
    targets.classes, targets.class_weights = e.class_count, class_weights
    targets.weight = e.witness_weight
    targets.mean = exact_value(&fit.rows.weighted_targets) / e.witness_weight
    memcpy(targets.quantiles, fit.selection.found, sizeof(targets.quantiles))
    set_scale(e, fit.recipe.loss.start(&targets, e.base), l2_unit(&fit.rows))
    return NEXT


# The members

cdef Outcome choose_members(Fit* fit) noexcept nogil:
    cdef Ensemble* e = fit.member.result
    if tunes(fit):
        return tune(fit)
    e.plans[0], e.members = suit_plan(fit, fit.recipe.plain), 1
    return NEXT


cdef Outcome make_room(Fit* fit) noexcept nogil:
    cdef Ensemble* e = fit.member.result
    cdef int64_t trees = 0, nodes = 0
    cdef double work = fit.fixed_work + fit.passed
    cdef const Plan* plan
    cdef int32_t at
    for at in range(e.members):
        plan = &e.plans[at]
        trees += <int64_t>plan.rounds * e.outputs
        nodes += <int64_t>plan.rounds * e.outputs * (2 * <int64_t>most_leaves(fit, plan) - 1)
        work += plan.rounds * round_work(fit, plan)
    fit.bound = <int64_t>min(work, 4e18)
    return NO_MEMORY if reserve_trees(e, trees, nodes) < 0 else NEXT


cdef Outcome next_member(Fit* fit) noexcept nogil:
    if fit.next_member == fit.member.result.members:
        return NEXT
    fit.member.plan = fit.member.result.plans[fit.next_member]
    fit.next_member += 1
    return repeat(fit, MEMBER)


cdef Outcome next_round(Fit* fit) noexcept nogil:
    return NEXT if fit.member.round == fit.member.plan.rounds else repeat(fit, ONE_ROUND)
