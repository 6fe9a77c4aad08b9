from libc.stdint cimport int32_t, int64_t, uint32_t

from sapwood.boosting.ensemble cimport Ensemble, BoostNode
from sapwood.boosting.grower cimport grow_tree
from sapwood.boosting.job cimport (
    THRESHOLD,
    Lane,
    Sums,
    in_order,
    on_bud,
    on_rows,
    plus,
    rows_in,
    scores_at_hand,
)
from sapwood.boosting.losses cimport (
    G_SCALE,
    LOG_LOSS,
    POISSON,
    QUANTILE,
    SQUARED_ERROR,
    Scale,
    Slope,
    clamp,
    curvature,
    live_step,
    logistic_slope,
    newton_step,
    poisson_slope,
    portable_exp,
    quantile_slope,
    softmax_slope,
    squared_slope,
    to_integer,
)
from sapwood.boosting.quantiles cimport find_quantiles, quantile_margin
from sapwood.boosting.surprise cimport emphasis, sum_errors


cdef enum:
    SOFTMAX = -1  # in the place of a Loss

cdef double POISSON_LEEWAY = 0.7  # between fits a prediction may at most double or halve


cdef int start_rounds(Fit* fit) noexcept nogil:
    return on_rows(fit, start_scores, 2 * fit.result.outputs, next_tree)


cdef void start_scores(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t output, row
    for output in range(fit.result.outputs):
        for row in range(begin, end):
            fit.scores[output * fit.rows + row] = fit.result.base[output]


cdef int next_tree(Fit* fit) noexcept nogil:
    cdef const Ensemble* result = fit.result
    if result.trees == fit.recipe.rounds * result.outputs:
        return sum_errors(fit)
    if result.outputs > 1 and result.trees % result.outputs == 0:
        return on_rows(fit, sum_odds, 4 * result.outputs, start_gradients)
    return start_gradients(fit)


# Gradients

cdef void sum_odds(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """All of a round's trees take their gradients at the scores with which the round began."""
    cdef double* tops = fit.tops
    cdef double* totals = fit.totals
    cdef const double* scores
    cdef int64_t output, row
    for row in range(begin, end):
        tops[row], totals[row] = fit.scores[row], 0
    for output in range(1, fit.result.outputs):
        scores = fit.scores + output * fit.rows
        for row in range(begin, end):
            tops[row] = max(tops[row], scores[row])
    for output in range(fit.result.outputs):
        scores = fit.scores + output * fit.rows
        for row in range(begin, end):
            totals[row] += portable_exp(scores[row] - tops[row])


cdef int start_gradients(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].total, fit.lanes[at].squares = Sums(0, 0), 0
    return on_rows(fit, take_gradients, 5, start_tree)


cdef inline void take_slopes(
    Fit* fit, Lane* lane, int64_t begin, int64_t end, int loss
) noexcept nogil:
    """The loss is a constant at each call, so that each gets its own loop, without a branch."""
    cdef const double* scores = scores_at_hand(fit)
    cdef const double* targets = fit.targets
    cdef const double* shares = fit.shares
    cdef const double* tops = fit.tops
    cdef const double* totals = fit.totals
    cdef double* errors = fit.errors
    cdef Sums* gradients = fit.gradients
    cdef Scale scale = fit.result.scale
    cdef int32_t outputs = fit.result.outputs
    cdef double output = fit.result.trees % outputs, stress = emphasis(fit.result, fit.result.trees)
    cdef int bits = fit.count_bits
    cdef int64_t row, g, h, total_g = 0, total_h = 0, squares = 0
    cdef Slope slope
    for row in range(begin, end):
        if loss == SOFTMAX:
            slope = softmax_slope(
                portable_exp(scores[row] - tops[row]) / totals[row],
                1.0 if targets[row] == output else 0.0,
                outputs,
            )
        elif loss == LOG_LOSS:
            slope = logistic_slope(scores[row], targets[row])
        elif loss == SQUARED_ERROR:
            slope = squared_slope(scores[row], targets[row], scale.radius)
        elif loss == POISSON:
            slope = poisson_slope(scores[row], targets[row], scale.radius)
        else:
            slope = quantile_slope(&scale, scores[row], targets[row])
        g = to_integer(shares[row] * slope.g * G_SCALE)
        h = (to_integer(shares[row] * slope.h * scale.h_scale) << bits) + 1
        gradients[row].g, gradients[row].h = g, h
        errors[row] += stress * slope.error
        total_g += g
        total_h += h
        squares += to_integer(shares[row] * slope.g * slope.g * G_SCALE)
    lane.total = plus(lane.total, Sums(total_g, total_h))
    lane.squares += squares


cdef void take_gradients(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef uint32_t* order = fit.orders[0]
    cdef int64_t row
    for row in range(begin, end):
        order[row] = row
    if fit.result.outputs > 1:
        take_slopes(fit, lane, begin, end, SOFTMAX)
    elif fit.recipe.loss == LOG_LOSS:
        take_slopes(fit, lane, begin, end, LOG_LOSS)
    elif fit.recipe.loss == SQUARED_ERROR:
        take_slopes(fit, lane, begin, end, SQUARED_ERROR)
    elif fit.recipe.loss == POISSON:
        take_slopes(fit, lane, begin, end, POISSON)
    else:
        take_slopes(fit, lane, begin, end, QUANTILE)


cdef int start_tree(Fit* fit) noexcept nogil:
    cdef Ensemble* result = fit.result
    cdef Sums total = Sums(0, 0)
    cdef int64_t squares = 0
    cdef int32_t at
    for at in range(fit.lane_count):
        total = plus(total, fit.lanes[at].total)
        squares += fit.lanes[at].squares
    fit.noise = squares * G_SCALE * (result.witness_weight / result.scale.weight_unit / fit.rows)
    fit.noise /= max(total.h >> fit.count_bits, 1)
    return grow_tree(fit, total, start_values)


# The leaves' values

cdef inline int32_t count_nodes(const Fit* fit) noexcept nogil:
    return fit.result.node_count - fit.root


cdef inline BoostNode* next_leaf(Fit* fit) noexcept nogil:
    """Move `fit.at` on to a leaf; NULL after the last."""
    fit.at += 1
    while fit.at < count_nodes(fit) and fit.result.nodes[fit.root + fit.at].child:
        fit.at += 1
    return &fit.result.nodes[fit.root + fit.at] if fit.at < count_nodes(fit) else NULL


cdef int start_values(Fit* fit) noexcept nogil:
    fit.at = -1
    return value_next_leaf(fit)


cdef int value_next_leaf(Fit* fit) noexcept nogil:
    cdef const Scale* scale = &fit.result.scale
    cdef BoostNode* leaf = next_leaf(fit)
    if not leaf:
        if fit.constrained:
            return in_order(fit, average_upwards, count_nodes(fit), 10, start_confining)
        return start_scoring(fit)
    leaf.g, leaf.h = fit.buds[fit.at].total.g, fit.buds[fit.at].total.h >> fit.count_bits
    leaf.step = live_step(scale, leaf.g, leaf.h)
    leaf.reach = fit.recipe.learning_rate
    leaf.fitted = leaf.reach * newton_step(scale, leaf.g, curvature(scale, leaf.h))
    if fit.recipe.loss == QUANTILE:
        return find_quantiles(fit, 3, take_quantiles)
    return in_order(fit, NULL, 0, 1, value_next_leaf)


cdef int take_quantiles(Fit* fit) noexcept nogil:
    """The quantile loss has no curvature. The spread around the quantile stands in for it."""
    cdef BoostNode* leaf = &fit.result.nodes[fit.root + fit.at]
    cdef const double* found = fit.selection.found
    leaf.fitted = fit.recipe.learning_rate * found[0]
    leaf.reach *= (found[2] - found[1]) / (2 * quantile_margin(fit.recipe.quantile))
    leaf.reach = min(leaf.reach, 1e300)
    return value_next_leaf(fit)


cdef void average_upwards(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Give each inner node the mean value of the rows below it."""
    cdef BoostNode* nodes = fit.result.nodes
    cdef int32_t i, at, child
    cdef double share
    for i in range(begin, end):
        at = count_nodes(fit) - 1 - i
        child = nodes[fit.root + at].child
        if child:
            share = rows_in(fit, fit.buds[child - fit.root].total)
            share /= rows_in(fit, fit.buds[at].total)
            nodes[fit.root + at].fitted = (
                share * nodes[child].fitted + (1 - share) * nodes[child + 1].fitted
            )


cdef int start_confining(Fit* fit) noexcept nogil:
    return in_order(fit, confine_downwards, count_nodes(fit), 10, start_scoring)


cdef void confine_downwards(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """A threshold on a constrained column divides its node's interval between the children.

    However the leaves move within their intervals later, the tree stays monotone.
    """
    cdef BoostNode* node
    cdef BoostNode* children
    cdef int32_t at, side, direction
    cdef double middle
    for at in range(begin, end):
        node = &fit.result.nodes[fit.root + at]
        if not node.child:
            continue
        children, middle = &fit.result.nodes[node.child], 0
        for side in range(2):
            children[side].low, children[side].high = node.low, node.high
            middle += clamp(children[side].fitted, node.low, node.high) / 2
        middle = clamp(middle, node.low, node.high)
        direction = fit.columns[fit.buds[at].best.place].direction
        if direction and fit.buds[at].best.kind == THRESHOLD:
            children[direction < 0].high = children[direction > 0].low = middle


# New scores

cdef int start_scoring(Fit* fit) noexcept nogil:
    fit.at = -1
    return score_next_leaf(fit)


cdef int score_next_leaf(Fit* fit) noexcept nogil:
    cdef BoostNode* leaf = next_leaf(fit)
    if not leaf:
        fit.result.trees += 1
        return next_tree(fit)
    leaf.fitted = fit.result.values[fit.root + fit.at] = clamp(leaf.fitted, leaf.low, leaf.high)
    if fit.recipe.loss == POISSON:  # the trees' moves multiply, so overshoots would run away
        leaf.low = max(leaf.low, leaf.fitted - POISSON_LEEWAY / fit.recipe.rounds)
        leaf.high = min(leaf.high, leaf.fitted + POISSON_LEEWAY / fit.recipe.rounds)
    return on_bud(fit, add_to_scores, fit.at, 2, end_leaf)


cdef void add_to_scores(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const uint32_t* rows = fit.orders[fit.buds[fit.at].depth & 1]
    cdef double* scores = scores_at_hand(fit)
    cdef double value = fit.result.values[fit.root + fit.at]
    cdef int64_t i, weight = 0
    for i in range(begin, end):
        scores[rows[i]] += value
    if fit.equal_weights:
        weight = (end - begin) * to_integer(fit.shares[0] * G_SCALE)
    else:
        for i in range(begin, end):
            weight += to_integer(fit.shares[rows[i]] * G_SCALE)
    lane.weight += weight


cdef int end_leaf(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.result.nodes[fit.root + fit.at].weight += fit.lanes[at].weight
        fit.lanes[at].weight = 0
    return score_next_leaf(fit)
