from libc.stdint cimport int32_t, int64_t, uint32_t

from sapwood.boosting.ensemble cimport BoostNode, Plan
from sapwood.boosting.job cimport (
    NEXT,
    THRESHOLD,
    Grower,
    Lane,
    Step,
    in_order,
    may_pause,
    on_node,
    on_riders,
    plus,
    repeat,
    rows_in,
    rows_of_node,
    scores_at_hand,
    take,
)
from sapwood.boosting.losses cimport (
    G_SCALE,
    Sums,
    clamp,
    curvature,
    live_step,
    newton_step,
    to_integer,
)
from sapwood.boosting.quantiles cimport find_quantiles, quantile_margin
from sapwood.tree.link cimport EXP


cdef Step[5] VALUES = [
    sum_next_leaf, next_quantile_leaf, average_inner_nodes, apply_constraints, NULL
]
cdef Step[3] LEAF_SUMS = [add_riders, take_newton_step, NULL]
cdef Step[3] QUANTILE_VALUE = [find_leaf_quantiles, take_quantiles, NULL]
cdef Step[2] SCORES = [score_next_leaf, NULL]
cdef Step[4] LEAF_SCORES = [add_leaf_value, add_to_riders, weigh_leaf, NULL]

cdef double EXP_LEEWAY = 0.7  # between fits a prediction may at most double or halve


cdef inline int32_t count_nodes(const Fit* fit) noexcept nogil:
    return fit.member.result.node_count - fit.grower.root


cdef inline BoostNode* node_at(const Fit* fit, int32_t at) noexcept nogil:
    return &fit.member.result.nodes[fit.grower.root + at]


cdef inline BoostNode* next_leaf(Fit* fit) noexcept nogil:
    """NULL after the last, and then the first again."""
    fit.member.leaf += 1
    while fit.member.leaf < count_nodes(fit) and node_at(fit, fit.member.leaf).child:
        fit.member.leaf += 1
    if fit.member.leaf < count_nodes(fit):
        return node_at(fit, fit.member.leaf)
    fit.member.leaf = -1
    return NULL


# The leaves' values

cdef Outcome set_leaf_values(Fit* fit) noexcept nogil:
    fit.member.leaf = -1
    return take(fit, VALUES)


cdef Outcome sum_next_leaf(Fit* fit) noexcept nogil:
    return repeat(fit, LEAF_SUMS) if next_leaf(fit) else NEXT


cdef Outcome add_riders(Fit* fit) noexcept nogil:
    """A sample chooses the splits, but a leaf's sums are those of all its rows."""
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].totals.sums = Sums(0, 0)
    return on_riders(fit, sum_gradients, fit.member.leaf, 2)


cdef void sum_gradients(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const uint32_t* rows = rows_of_node(&fit.grower, fit.member.leaf)
    cdef Sums sums = lane.totals.sums
    cdef int64_t i
    for i in range(begin, end):
        sums = plus(sums, fit.grower.gradients[rows[i]])
    lane.totals.sums = sums


cdef Outcome take_newton_step(Fit* fit) noexcept nogil:
    cdef const Grower* g = &fit.grower
    cdef BoostNode* leaf = node_at(fit, fit.member.leaf)
    cdef Sums total = g.nodes[fit.member.leaf].total
    cdef int32_t at
    for at in range(fit.lane_count):
        total = plus(total, fit.lanes[at].totals.sums)
    leaf.g, leaf.h = total.g, total.h >> g.count_bits
    leaf.step = live_step(g.scale, leaf.g, leaf.h)
    leaf.reach = fit.member.plan.learning_rate
    leaf.fitted = leaf.reach * newton_step(g.scale, leaf.g, curvature(g.scale, leaf.h))
    return may_pause(fit)


cdef Outcome next_quantile_leaf(Fit* fit) noexcept nogil:
    """A sample of very few rows can be empty. Its tree is then one leaf that adds nothing."""
    if fit.recipe.loss.quantile_leaves and not rows_in(&fit.grower, fit.grower.nodes[0].total):
        node_at(fit, 0).fitted = node_at(fit, 0).reach = 0
    elif fit.recipe.loss.quantile_leaves and next_leaf(fit):
        return repeat(fit, QUANTILE_VALUE)
    return NEXT


cdef Outcome find_leaf_quantiles(Fit* fit) noexcept nogil:
    return find_quantiles(fit, fit.member.leaf)


cdef Outcome take_quantiles(Fit* fit) noexcept nogil:
    """Such a loss has no curvature. The spread around the quantile stands in for it."""
    cdef BoostNode* leaf = node_at(fit, fit.member.leaf)
    cdef const double* found = fit.selection.found
    leaf.fitted = leaf.reach * found[0]
    leaf.reach *= (found[2] - found[1]) / (2 * quantile_margin(fit.recipe.loss.quantile))
    leaf.reach = min(leaf.reach, 1e300)
    return NEXT


# Monotone constraints

cdef Outcome average_inner_nodes(Fit* fit) noexcept nogil:
    return in_order(fit, average_upwards, count_nodes(fit), 10) if fit.bins.constrained else NEXT


cdef void average_upwards(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Give each inner node the mean value of the rows below it."""
    cdef const Grower* g = &fit.grower
    cdef const BoostNode* nodes = fit.member.result.nodes
    cdef int32_t i, at, child
    cdef double share
    for i in range(begin, end):
        at = count_nodes(fit) - 1 - i
        child = node_at(fit, at).child
        if child:
            share = rows_in(g, g.nodes[child - g.root].total)
            share /= rows_in(g, g.nodes[at].total)
            node_at(fit, at).fitted = (
                share * nodes[child].fitted + (1 - share) * nodes[child + 1].fitted
            )


cdef Outcome apply_constraints(Fit* fit) noexcept nogil:
    return in_order(fit, confine_downwards, count_nodes(fit), 10) if fit.bins.constrained else NEXT


cdef void confine_downwards(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """A threshold on a constrained column divides its node's interval between the children.

    However the leaves move within their intervals later, the tree stays monotone.
    """
    cdef BoostNode* node
    cdef BoostNode* children
    cdef int32_t at, side, direction
    cdef double middle
    for at in range(begin, end):
        node = node_at(fit, at)
        if not node.child:
            continue
        children, middle = &fit.member.result.nodes[node.child], 0
        for side in range(2):
            children[side].low, children[side].high = node.low, node.high
            middle += clamp(children[side].fitted, node.low, node.high) / 2
        middle = clamp(middle, node.low, node.high)
        direction = fit.bins.columns[fit.grower.nodes[at].best.place].direction
        if direction and fit.grower.nodes[at].best.kind == THRESHOLD:
            children[direction < 0].high = children[direction > 0].low = middle


# New scores

cdef Outcome update_scores(Fit* fit) noexcept nogil:
    return take(fit, SCORES)


cdef Outcome score_next_leaf(Fit* fit) noexcept nogil:
    cdef const Plan* plan = &fit.member.plan
    cdef BoostNode* leaf = next_leaf(fit)
    if not leaf:
        fit.member.result.trees += 1
        return NEXT
    leaf.fitted = clamp(leaf.fitted, leaf.low, leaf.high)
    fit.member.result.values[fit.grower.root + fit.member.leaf] = plan.share * leaf.fitted
    if fit.recipe.loss.link == EXP:  # the trees' moves multiply, so overshoots would run away
        leaf.low = max(leaf.low, leaf.fitted - EXP_LEEWAY / plan.rounds)
        leaf.high = min(leaf.high, leaf.fitted + EXP_LEEWAY / plan.rounds)
    return repeat(fit, LEAF_SCORES)


cdef Outcome add_leaf_value(Fit* fit) noexcept nogil:
    return on_node(fit, add_to_scores, fit.member.leaf, 2)


cdef Outcome add_to_riders(Fit* fit) noexcept nogil:
    return on_riders(fit, add_to_scores, fit.member.leaf, 2)


cdef void add_to_scores(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const uint32_t* rows = rows_of_node(&fit.grower, fit.member.leaf)
    cdef double* scores = scores_at_hand(fit)
    cdef double value = node_at(fit, fit.member.leaf).fitted
    cdef int64_t i, weight = 0
    for i in range(begin, end):
        scores[rows[i]] += value
    if fit.rows.equal_weights:
        weight = (end - begin) * to_integer(fit.rows.shares[0] * G_SCALE)
    else:
        for i in range(begin, end):
            weight += to_integer(fit.rows.shares[rows[i]] * G_SCALE)
    lane.weight += weight


cdef Outcome weigh_leaf(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        node_at(fit, fit.member.leaf).weight += fit.lanes[at].weight
        fit.lanes[at].weight = 0
    return NEXT
