# Weighted quantiles of a node's residuals, by a radix selection that can pause anywhere. A quantile
# is the lowest residual with at least that share of the weight at or below it.

cdef struct Residual:
    uint64_t key
    int64_t weight


cdef Step[4] QUANTILES = [gather_residuals, survey_residuals, next_quantile, NULL]
cdef Step[2] QUANTILE = [narrow_down, NULL]
cdef Step[3] NARROWING = [fill_buckets, choose_bucket, NULL]


cdef inline double quantile_margin(double quantile) noexcept nogil:
    return min(quantile, 1 - quantile) / 2


cdef Outcome find_quantiles(Fit* fit, int32_t node) noexcept nogil:
    """Into `Selection.found`: the loss's quantile, and then one on each side of it.

    This overwrites the gradients.
    """
    fit.selection.node, fit.selection.rows, fit.selection.at = node, 0, 0
    return take(fit, QUANTILES)


cdef Outcome gather_residuals(Fit* fit) noexcept nogil:
    cdef Selection* s = &fit.selection
    cdef Lane* lane
    cdef int32_t at
    for at in range(fit.lane_count):
        lane = &fit.lanes[at]
        lane.offset = s.rows - lane.ranges[s.node].start
        s.rows += lane.ranges[s.node].stop - lane.ranges[s.node].start
    return on_node(fit, take_residuals, s.node, 6)


cdef void take_residuals(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const uint32_t* rows = rows_of_node(&fit.grower, fit.selection.node)
    cdef const double* scores = scores_at_hand(fit)
    cdef Residual* residuals = <Residual*>fit.grower.gradients
    cdef int64_t i
    for i in range(begin, end):
        residuals[lane.offset + i] = Residual(
            order_key(fit.rows.targets[rows[i]] - scores[rows[i]]),
            max(to_integer(share_of(fit, rows[i]) * G_SCALE), 1),
        )


cdef Outcome survey_residuals(Fit* fit) noexcept nogil:
    fit.selection.total, fit.selection.lowest, fit.selection.highest = 0, ~(<uint64_t>0), 0
    return in_order(fit, survey, fit.selection.rows, 2)


cdef void survey(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Residual* residuals = <Residual*>fit.grower.gradients
    cdef Selection* s = &fit.selection
    cdef int64_t i
    for i in range(begin, end):
        s.total += residuals[i].weight
        s.lowest, s.highest = min(s.lowest, residuals[i].key), max(s.highest, residuals[i].key)


cdef Outcome next_quantile(Fit* fit) noexcept nogil:
    cdef Selection* s = &fit.selection
    cdef double quantile = fit.recipe.loss.quantile
    if s.at == 3:
        return NEXT
    if s.at:
        quantile += quantile_margin(quantile) * (2 * s.at - 3)
    s.rank = min(max(<int64_t>ceil(quantile * s.total), 1), s.total)
    s.low, s.high, s.kept = s.lowest, s.highest, s.rows
    return repeat(fit, QUANTILE)


cdef Outcome narrow_down(Fit* fit) noexcept nogil:
    cdef Selection* s = &fit.selection
    if s.low != s.high:
        return repeat(fit, NARROWING)
    s.found[s.at] = value_of_key(s.low)
    s.at += 1
    return may_pause(fit)


cdef Outcome fill_buckets(Fit* fit) noexcept nogil:
    cdef Selection* s = &fit.selection
    cdef int bits = 8 if s.kept > 64 else 4
    s.count, s.origin, s.shift = s.kept, s.low, max(bit_length(s.high - s.low) - bits, 0)
    memset(s.weights, 0, sizeof(int64_t) << bits)
    fit.spent += 1 << (bits - 1)
    return in_order(fit, weigh_buckets, s.count, 2)


cdef void weigh_buckets(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Residual* residuals = <Residual*>fit.grower.gradients
    cdef uint64_t origin = fit.selection.origin
    cdef int shift = fit.selection.shift
    cdef int64_t i
    for i in range(begin, end):
        fit.selection.weights[(residuals[i].key - origin) >> shift] += residuals[i].weight


cdef Outcome choose_bucket(Fit* fit) noexcept nogil:
    cdef Selection* s = &fit.selection
    s.bucket = 0
    while s.weights[s.bucket] < s.rank:
        s.rank -= s.weights[s.bucket]
        s.bucket += 1
    s.low, s.high, s.kept = ~(<uint64_t>0), 0, 0
    return in_order(fit, keep_bucket, s.count, 3)


cdef void keep_bucket(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Move the bucket's residuals to the front. The others stay, for the next quantile."""
    cdef Residual* residuals = <Residual*>fit.grower.gradients
    cdef Selection* s = &fit.selection
    cdef uint64_t origin = s.origin, bucket = s.bucket
    cdef int shift = s.shift
    cdef int64_t i
    for i in range(begin, end):
        if (residuals[i].key - origin) >> shift == bucket:
            s.low, s.high = min(s.low, residuals[i].key), max(s.high, residuals[i].key)
            residuals[i], residuals[s.kept] = residuals[s.kept], residuals[i]
            s.kept += 1
