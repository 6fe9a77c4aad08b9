from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from sapwood.boosting.ensemble cimport Ensemble
from sapwood.boosting.grower cimport grow_tree
from sapwood.boosting.job cimport (
    NEXT,
    NO_FOLD,
    Grower,
    Lane,
    Member,
    Range,
    Step,
    minus,
    on_rows,
    plus,
    repeat,
    take,
)
from sapwood.boosting.leaves cimport set_leaf_values, update_scores
from sapwood.boosting.losses cimport G_SCALE, Batch, BatchTotals, Sums
from sapwood.boosting.surprise cimport emphasis
from sapwood.kernels.hashing cimport mix
from sapwood.kernels.intrinsics cimport bit_length


# With more than two classes, a round goes through these once for each class.
cdef Step[7] ROUND = [
    start_tree,
    take_gradients,
    sample_rows,
    grow_tree,
    set_leaf_values,
    update_scores,
    NULL,
]
cdef Step[3] TREES = [first_tree, other_trees, NULL]
cdef Step[3] SAMPLING = [draw_rows, divide_rows, NULL]


cdef Plan suit_plan(const Fit* fit, Plan plan) noexcept nogil:
    """From 100 rows down a leaf may have ever fewer, or the table could not be split at all."""
    cdef int32_t rows = fit.rows.count
    if fit.recipe.auto_leaf and rows < 100:
        plan.min_samples_leaf = min(plan.min_samples_leaf, max(rows * rows // 500, 1))
    return plan


cdef double tree_work(const Fit* fit, const Plan* plan, double bins, double stride) noexcept nogil:
    """A tree may be deeper than this allows for; the schedule then speeds the fit up."""
    cdef double rows = fit.rows.count, leaves = most_leaves(fit, plan)
    cdef double halvings = bit_length(<uint64_t>leaves - 1) if leaves > 1 else 0
    cdef double levels = min(leaves - 1, <double>fit.recipe.max_depth, 4 * halvings)
    cdef double work = rows * (11 + levels + (1 + halvings / 2) * (3 + stride / 2))
    work += 5 * min(leaves * bins, bins + levels * rows * fit.bins.column_count)
    work += leaves * (400 + 44 * fit.bins.column_count)
    return work + (40 * rows + 2000 * leaves) * fit.recipe.loss.quantile_leaves


cdef Outcome start_member(Fit* fit) noexcept nogil:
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
        targets=fit.rows.targets, shares=fit.rows.shares, scores=member.scores, notes=member.notes,
        gradients=fit.grower.gradients, errors=member.errors,
    )
    if e.outputs > 1 and not member.batch.output:
        return on_rows(fit, start_round, 4 * e.outputs)
    return NEXT


cdef void start_round(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    fit.recipe.loss.start_round(&fit.member.batch, begin, end)


cdef Outcome take_gradients(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].totals = BatchTotals(Sums(0, 0), 0)
    return on_rows(fit, take_slopes, 4)


cdef void take_slopes(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef BatchTotals found = fit.recipe.loss.slopes(&fit.member.batch, begin, end)
    lane.totals.sums = plus(lane.totals.sums, found.sums)
    lane.totals.squares += found.squares


# The sample. Its rows choose the tree's splits, and the others ride along to the leaves.

cdef Outcome sample_rows(Fit* fit) noexcept nogil:
    """First, while the totals are those of all the rows, this finds the gradients' noise."""
    cdef Grower* g = &fit.grower
    cdef int64_t h = 0, squares = 0, rows = fit.rows.count
    cdef int32_t at, lanes = fit.lane_count
    for at in range(lanes):
        h, squares = h + fit.lanes[at].totals.sums.h, squares + fit.lanes[at].totals.squares
        fit.lanes[at].ranges[0] = Range(rows * at // lanes, rows * (at + 1) // lanes)
        fit.lanes[at].unsorted = fit.lanes[at].ranges[0]
    g.noise = squares * G_SCALE * (fit.member.result.witness_weight / g.scale.weight_unit / rows)
    g.noise /= max(h >> g.count_bits, 1)
    return take(fit, SAMPLING) if g.has_riders else on_rows(fit, list_rows, 1)


cdef void list_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef uint32_t* order = fit.grower.orders[0]
    cdef int64_t row
    for row in range(begin, end):
        order[row] = row


cdef Outcome draw_rows(Fit* fit) noexcept nogil:
    return on_rows(fit, draw_sample, 3)


cdef void draw_sample(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """The sample fills the lane's range from the front, and the riders from the back.

    A held-out row rides without a gradient, so that it is scored but teaches nothing.
    """
    cdef const uint32_t* hashes = fit.rows.hashes
    cdef const uint8_t* folds = fit.rows.folds if fit.member.fold != NO_FOLD else NULL
    cdef uint32_t* order = fit.grower.orders[0]
    cdef Sums* gradients = fit.grower.gradients
    cdef Sums sums, left_out = Sums(0, 0)
    cdef uint64_t factor = fit.grower.seed | 1, shift = mix(fit.grower.seed)
    cdef uint64_t bar = <uint64_t>(fit.member.plan.subsample * 4294967296.0)
    cdef int64_t row, rides, front = lane.unsorted.start, back = lane.unsorted.stop
    for row in range(begin, end):
        sums, rides = gradients[row], (hashes[row] * factor + shift) >> 32 >= bar
        if folds and folds[row] == fit.member.fold:
            gradients[row], rides = Sums(0, 0), True
        left_out = plus(left_out, Sums(sums.g & -rides, sums.h & -rides))
        order[front] = order[back - 1] = row
        front += 1 - rides
        back -= rides
    lane.unsorted, lane.totals.sums = Range(front, back), minus(lane.totals.sums, left_out)


cdef Outcome divide_rows(Fit* fit) noexcept nogil:
    cdef Lane* lane
    cdef int32_t at
    for at in range(fit.lane_count):
        lane = &fit.lanes[at]
        lane.riders[0] = Range(lane.unsorted.start, lane.ranges[0].stop)
        lane.ranges[0].stop = lane.unsorted.start
    return NEXT
