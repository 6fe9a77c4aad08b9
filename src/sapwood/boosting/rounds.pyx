from libc.stdint cimport int32_t, int64_t, uint32_t

from sapwood.boosting.ensemble cimport Ensemble
from sapwood.boosting.grower cimport grow_tree
from sapwood.boosting.job cimport NEXT, Lane, Member, Range, Step, on_rows, plus, repeat, take
from sapwood.boosting.leaves cimport set_leaf_values, update_scores
from sapwood.boosting.losses cimport Batch, BatchTotals, Sums
from sapwood.boosting.surprise cimport emphasis


# With more than two classes, a round goes through these once for each class.
cdef Step[7] ROUND = [
    start_tree,
    sample_rows,
    take_gradients,
    grow_tree,
    set_leaf_values,
    update_scores,
    NULL,
]
cdef Step[3] BOOSTING = [start_scores, next_tree, NULL]


cdef Outcome boost(Fit* fit) noexcept nogil:
    return take(fit, BOOSTING)


cdef Outcome start_scores(Fit* fit) noexcept nogil:
    return on_rows(fit, copy_base, 2 * fit.member.result.outputs)


cdef void copy_base(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Member* member = &fit.member
    cdef int64_t output, row
    for output in range(member.result.outputs):
        for row in range(begin, end):
            member.scores[output * fit.rows.count + row] = member.result.base[output]
    for row in range(begin, end):
        member.errors[row] = 0


cdef Outcome next_tree(Fit* fit) noexcept nogil:
    cdef const Ensemble* result = fit.member.result
    return NEXT if result.trees == fit.recipe.rounds * result.outputs else repeat(fit, ROUND)


cdef Outcome start_tree(Fit* fit) noexcept nogil:
    cdef Member* member = &fit.member
    cdef const Ensemble* e = member.result
    member.batch = Batch(
        scale=&e.scale, rows=fit.rows.count, outputs=e.outputs, output=e.trees % e.outputs,
        count_bits=fit.grower.count_bits, emphasis=emphasis(e, e.trees), targets=fit.rows.targets,
        shares=fit.rows.shares, scores=member.scores, notes=member.notes,
        gradients=fit.grower.gradients, errors=member.errors,
    )
    if e.outputs > 1 and not member.batch.output:
        return on_rows(fit, start_round, 4 * e.outputs)
    return NEXT


cdef void start_round(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    fit.recipe.loss.start_round(&fit.member.batch, begin, end)


cdef Outcome sample_rows(Fit* fit) noexcept nogil:
    """Give the root its rows, which are all of them. The tree learns from no others."""
    cdef int64_t rows = fit.rows.count
    cdef int32_t at, lanes = fit.lane_count
    for at in range(lanes):
        fit.lanes[at].ranges[0] = Range(rows * at // lanes, rows * (at + 1) // lanes)
    return on_rows(fit, list_rows, 1)


cdef void list_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef uint32_t* order = fit.grower.orders[0]
    cdef int64_t row
    for row in range(begin, end):
        order[row] = row


cdef Outcome take_gradients(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].totals = BatchTotals(Sums(0, 0), 0)
    return on_rows(fit, take_slopes, 4)


cdef void take_slopes(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef BatchTotals found = fit.recipe.loss.slopes(&fit.member.batch, begin, end)
    lane.totals.sums = plus(lane.totals.sums, found.sums)
    lane.totals.squares += found.squares
