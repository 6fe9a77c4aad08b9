# The last stages of a round: the values of a new tree's leaves, and the rows' new scores.

cdef enum:
    WAYS = 4  # rows take turns among this many sums, so that none waits for the row before it

cdef Step[7] VALUES = [
    label_next_leaf, sum_leaves, value_leaves, next_quantile_leaf, average_inner_nodes,
    apply_constraints, NULL,
]
cdef Step[4] LEAF_LABELS = [label_sample, label_riders, weigh_leaf, NULL]
cdef Step[3] QUANTILE_VALUE = [find_leaf_quantiles, take_quantiles, NULL]
cdef Step[4] SCORES = [finish_leaves, add_leaf_values, count_tree, NULL]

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


cdef Outcome label_next_leaf(Fit* fit) noexcept nogil:
    """Once each row knows its leaf, the passes below can take the rows in their order in memory."""
    return repeat(fit, LEAF_LABELS) if next_leaf(fit) else NEXT


cdef Outcome label_sample(Fit* fit) noexcept nogil:
    return on_node(fit, label_rows, fit.member.leaf, 1)


cdef Outcome label_riders(Fit* fit) noexcept nogil:
    return on_riders(fit, label_rows, fit.member.leaf, 1)


cdef void label_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const uint32_t* rows = rows_of_node(&fit.grower, fit.member.leaf)
    cdef uint32_t* leaves = fit.grower.leaves
    cdef uint32_t leaf = fit.member.leaf
    cdef int64_t i, weight = 0
    for i in range(begin, end):
        leaves[rows[i]] = leaf
    if fit.rows.equal_weights:
        weight = (end - begin) * to_integer(share_of(fit, 0) * G_SCALE)
    else:
        for i in range(begin, end):
            weight += to_integer(share_of(fit, rows[i]) * G_SCALE)
    lane.weight += weight


cdef Outcome weigh_leaf(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        node_at(fit, fit.member.leaf).weight += fit.lanes[at].weight
        fit.lanes[at].weight = 0
        memset(fit.lanes[at].leaf_sums + WAYS * fit.member.leaf, 0, WAYS * sizeof(Sums))
    return NEXT


cdef inline bint totals_are_exact(const Grower* g) noexcept nogil:
    return not g.has_riders and not g.is_packed


cdef Outcome sum_leaves(Fit* fit) noexcept nogil:
    """A sample or rounded gradients may choose the splits, but a leaf's sums are exact."""
    return NEXT if totals_are_exact(&fit.grower) else on_rows(fit, sum_gradients, 1)


cdef void sum_gradients(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Pair* gradients = <Pair*>fit.grower.gradients
    cdef const uint32_t* leaves = fit.grower.leaves
    cdef Pair* sums = <Pair*>lane.leaf_sums
    cdef size_t row
    for row in range(<size_t>begin, <size_t>end):
        sums[<size_t>WAYS * leaves[row] + row % WAYS] += gradients[row]


cdef Outcome value_leaves(Fit* fit) noexcept nogil:
    return in_order(fit, take_newton_steps, count_nodes(fit), 10)


cdef void take_newton_steps(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Grower* g = &fit.grower
    cdef BoostNode* leaf
    cdef Sums total
    cdef int64_t at, way
    for at in range(begin, end):
        leaf, total = node_at(fit, at), g.nodes[at].total
        if leaf.child:
            continue
        if not totals_are_exact(g):
            total = Sums(0, 0)
            for way in range(WAYS * g.lane_count):
                total = plus(total, g.lanes[way // WAYS].leaf_sums[WAYS * at + way % WAYS])
        leaf.g, leaf.h = total.g, total.h >> g.count_bits
        leaf.step = live_step(g.scale, leaf.g, leaf.h)
        leaf.reach = fit.member.plan.learning_rate
        leaf.fitted = leaf.reach * newton_step(g.scale, leaf.g, curvature(g.scale, leaf.h))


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


cdef Outcome finish_leaves(Fit* fit) noexcept nogil:
    return in_order(fit, confine_leaves, count_nodes(fit), 4)


cdef void confine_leaves(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Plan* plan = &fit.member.plan
    cdef BoostNode* leaf
    cdef int64_t at
    for at in range(begin, end):
        leaf = node_at(fit, at)
        if leaf.child:
            continue
        leaf.fitted = clamp(leaf.fitted, leaf.low, leaf.high)
        fit.member.result.values[fit.grower.root + at] = plan.share * leaf.fitted
        if fit.recipe.loss.link == EXP:  # the trees' moves multiply, so overshoots would run away
            leaf.low = max(leaf.low, leaf.fitted - EXP_LEEWAY / plan.rounds)
            leaf.high = min(leaf.high, leaf.fitted + EXP_LEEWAY / plan.rounds)


cdef Outcome add_leaf_values(Fit* fit) noexcept nogil:
    return on_rows(fit, add_to_scores, 1)


cdef void add_to_scores(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const BoostNode* nodes = node_at(fit, 0)
    cdef const uint32_t* leaves = fit.grower.leaves
    cdef double* scores = scores_at_hand(fit)
    cdef int64_t row
    for row in range(begin, end):
        scores[row] += nodes[leaves[row]].fitted


cdef Outcome count_tree(Fit* fit) noexcept nogil:
    fit.member.result.trees += 1
    return NEXT
