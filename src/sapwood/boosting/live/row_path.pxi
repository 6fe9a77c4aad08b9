# One row's way through an ensemble: to predict it, or to add it to the leaves or take it out.

cdef enum:
    ABREAST = 128       # trees that a row walks at once
    STRIDE = 3          # levels, after which the walks that have ended are set aside
    MOST_COLUMNS = 256  # a wider row is walked plainly, as finding all its keys would cost more

# A row that is added to its leaves, or taken out of them.
cdef struct Counted:
    double target
    double share         # of the scale's `weight_unit`
    int64_t weight       # the same, as the leaves sum it
    int64_t sign
    const double* lead
    const int32_t* leaves  # in the trees that it has yet to reach
    double error         # in the others


cdef inline void find_keys(const Ensemble* e, const double* x, uint64_t* keys) noexcept nogil:
    cdef int32_t column
    cdef double code
    cdef bint is_missing
    for column in range(e.width if e.width <= MOST_COLUMNS else 0):
        code, is_missing = x[column] if 0 <= x[column] < OTHER_BIT else OTHER_BIT, isnan(x[column])
        keys[1] = order_key(x[column])
        keys[0] = 0 if is_missing else keys[1]
        keys[2] = <uint64_t>1 << (MISSING_BIT if is_missing else <int>code)
        keys += KEYS


cdef inline uint32_t descend(
    const Ensemble* e, const double* x, const uint64_t* keys, size_t at
) noexcept nogil:
    cdef const PackedNode* node = e.packed_nodes + at
    if rarely(node.key == DETOUR):
        return node.child + branch(&e.nodes[at].split, x[e.nodes[at].split.column])
    return node.child + (keys[node.key] & node.mask > node.limit)


cdef void find_leaves(
    const Ensemble* e, const double* x, const uint64_t* keys, int32_t first, int32_t count,
    int32_t* leaves,
) noexcept nogil:
    """Walk up to ABREAST trees level by level, so that no step waits for the one before it."""
    cdef const BoostNode* node
    cdef uint32_t[ABREAST] nodes, places  # of the walks that go on; a place is one in `leaves`
    cdef size_t i, kept, moving = count
    cdef uint32_t at, place
    if not 0 < e.width <= MOST_COLUMNS:
        for i in range(moving):
            node = e.nodes + e.roots[first + i]
            while node.child:
                node = e.nodes + node.child + branch(&node.split, x[node.split.column])
            leaves[i] = node - e.nodes
        return
    for i in range(moving):
        nodes[i], places[i] = e.roots[first + i], i
    while moving:
        for _ in range(STRIDE - 1):
            for i in range(moving):
                nodes[i] = descend(e, x, keys, nodes[i])
        kept = 0
        for i in range(moving):
            at, place = descend(e, x, keys, nodes[i]), places[i]
            leaves[place], nodes[kept], places[kept] = at, at, place
            kept += <uint32_t>e.packed_nodes[at].child != at
        moving = kept


cdef void score_row(const Ensemble* e, const double* x, double* scores) noexcept nogil:
    """Write the ensemble's `outputs` raw scores."""
    cdef uint64_t[KEYS * MOST_COLUMNS] keys
    cdef int32_t[ABREAST] leaves
    cdef int32_t i, count, output, first = 0
    cdef double total
    for output in range(e.outputs):
        scores[output] = e.base[output]
    find_keys(e, x, keys)
    output = 0
    while first < e.trees:
        count = min(<int32_t>ABREAST, e.trees - first)
        find_leaves(e, x, keys, first, count, leaves)
        first += count
        if e.outputs == 1:
            total = scores[0]
            for i in range(count):
                total += e.values[leaves[i]]
            scores[0] = total
            continue
        for i in range(count):
            scores[output] += e.values[leaves[i]]
            output = output + 1 if output + 1 < e.outputs else 0


cdef int32_t output_of(const Ensemble* e, const Class* entry) noexcept nogil:
    """The output that scores a class, or -1 if its score is constant, as the first of two is."""
    return entry.rank if e.outputs > 1 else max(entry.rank, 0) - 1


cdef double constant_score(const Ensemble* e, const Class* entry) noexcept nogil:
    """A late class is as likely, before any tree, as its share of the weight says."""
    cdef double witness = e.witness_weight / e.scale.weight_unit * G_SCALE
    if entry.rank >= 0:
        return 0
    if not entry.weight or not e.recipe.responsiveness:
        return ABSENT
    return log(entry.weight / witness) + log(e.recipe.responsiveness) + e.log_total


cdef void find_lead(const Ensemble* e, double* lead) noexcept nogil:
    """Of the row whose leaves are in `e.leaves`."""
    cdef const int32_t* leaves = e.leaves
    cdef int32_t member, output
    cdef double share
    memset(lead, 0, e.outputs * sizeof(double))
    for member in range(e.members):
        share = e.plans[member].share
        for _ in range(e.plans[member].rounds):
            for output in range(e.outputs):
                lead[output] += e.values[leaves[output]] - share * e.nodes[leaves[output]].fitted
            leaves += e.outputs


cdef double count_row(
    Ensemble* e,
    const Lexicon* labels,
    double target,
    double weight,
    int sign,
    double* lead,
    bint arrives,
) noexcept nogil:
    """Add the row in `e.row` to its leaves, or with a sign of -1 take it out.

    To leave no trace, a row must go with the gradients that it came with. So in each round they are
    taken at the score that the leaves gave as they were fitted, plus the row's `lead` in each
    output: how far its live score was ahead of its fitted one when it came. A row that `arrives`
    has its lead written here, and a row of the witness passes NULL.

    Gives the row's error for a unit of weight, summed over the trees by their `emphasis`.
    """
    cdef uint64_t[KEYS * MOST_COLUMNS] keys
    cdef double share = weight / e.scale.weight_unit
    cdef Counted row = Counted(target, share, to_integer(share * G_SCALE), sign, lead, e.leaves, 0)
    cdef int32_t member, tree = 0
    cdef Class* entry
    if labels:
        entry = class_of(e, labels, <int32_t>target)
        row.target = entry.rank if entry else -1
        if entry and entry.rank < 0:
            entry.weight += sign * row.weight
        if row.target < 0 and e.outputs == 1:
            row.share = 0  # a third class says nothing about the odds of the first two
    find_keys(e, e.row, keys)
    while tree < e.trees:
        find_leaves(e, e.row, keys, tree, min(<int32_t>ABREAST, e.trees - tree), e.leaves + tree)
        tree += ABREAST
    for tree in range(e.trees):
        prefetch(&e.nodes[e.leaves[tree]].g)
        prefetch(&e.nodes[e.leaves[tree]].high)
    if arrives:
        find_lead(e, lead)
    for member in range(e.members):
        if e.outputs == 1:
            count_in_rounds(e, &e.plans[member], &row)
        else:
            count_in_classes(e, &e.plans[member], &row)
    return min(row.error, 1e100) if e.trees else 1


cdef inline void count_in_leaf(
    Ensemble* e, const Plan* plan, double damping, Counted* row, int64_t g, int64_t h
) noexcept nogil:
    cdef BoostNode* leaf = e.nodes + row.leaves[0]
    leaf.g += row.sign * g
    leaf.h += row.sign * h
    leaf.weight += row.sign * row.weight
    e.values[row.leaves[0]] = plan.share * current_value(e, leaf, damping)
    row.leaves += 1


cdef inline void count_in_rounds(Ensemble* e, const Plan* plan, Counted* row) noexcept nogil:
    """With one output. To the loss, the rounds are a batch of rows that differ in their scores."""
    cdef double[ABREAST] scores, targets, shares, errors
    cdef Sums[ABREAST] gradients
    cdef BatchTotals unused = BatchTotals(Sums(0, 0), 0, 0, 0)
    cdef Batch batch = Batch(
        scale=&e.scale, rows=ABREAST, outputs=1, output=0, count_bits=0, emphasis=1, share_mask=-1,
        targets=&targets[0], shares=&shares[0], scores=&scores[0], chances=NULL,
        gradients=&gradients[0], errors=&errors[0],
    )
    cdef double score = e.base[0], lead = row.lead[0] if row.lead else 0
    cdef double damping = damping_of(e, plan)
    cdef int32_t i, count, first = 0
    while first < plan.rounds:
        count = min(<int32_t>ABREAST, plan.rounds - first)
        for i in range(count):
            scores[i], targets[i], shares[i], errors[i] = score + lead, row.target, row.share, 0
            score += e.nodes[row.leaves[i]].fitted
        e.recipe.loss.slopes(&batch, 0, count, &unused)
        for i in range(count):  # the batch has counted a row in each h
            count_in_leaf(e, plan, damping, row, gradients[i].g, gradients[i].h - 1)
            row.error += emphasis(e, plan, first + i) * errors[i]
        first += count


cdef inline void count_in_classes(Ensemble* e, const Plan* plan, Counted* row) noexcept nogil:
    cdef double stress, damping = damping_of(e, plan)
    cdef int32_t round, output
    cdef Slope slope
    memcpy(e.scores, e.base, e.outputs * sizeof(double))
    for round in range(plan.rounds):
        for output in range(e.outputs):
            e.led_scores[output] = e.scores[output] + (row.lead[output] if row.lead else 0)
        e.recipe.loss.class_slopes(e.led_scores, e.outputs, row.target, e.slopes)
        stress = emphasis(e, plan, round)
        for output in range(e.outputs):
            slope = e.slopes[output]
            row.error += stress * slope.error
            e.scores[output] += e.nodes[row.leaves[0]].fitted
            count_in_leaf(
                e, plan, damping, row, to_integer(row.share * slope.g * G_SCALE),
                to_integer(row.share * slope.h * e.scale.h_scale),
            )
