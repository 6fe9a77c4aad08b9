from libc.math cimport ceil
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from sapwood.boosting.binning cimport key_of, value_of
from sapwood.boosting.job cimport Lane, Selection, in_order, on_bud, scores_at_hand
from sapwood.boosting.losses cimport G_SCALE, to_integer
from sapwood.kernels.intrinsics cimport bit_length


cdef struct Residual:
    uint64_t key
    int64_t weight


cdef int find_quantiles(Fit* fit, int32_t wanted, Sequel sequel) noexcept nogil:
    cdef Selection* s = &fit.selection
    cdef Lane* lane
    cdef int32_t at
    s.rows, s.wanted, s.at, s.sequel = 0, wanted, 0, sequel
    for at in range(fit.lane_count):
        lane = &fit.lanes[at]
        lane.left = s.rows - lane.ranges[fit.at].start  # from a row's place to its residual's
        s.rows += lane.ranges[fit.at].stop - lane.ranges[fit.at].start
    return on_bud(fit, take_residuals, fit.at, 6, start_survey)


cdef void take_residuals(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const uint32_t* rows = fit.orders[fit.buds[fit.at].depth & 1]
    cdef const double* scores = scores_at_hand(fit)
    cdef Residual* residuals = <Residual*>fit.gradients
    cdef int64_t i
    for i in range(begin, end):
        residuals[lane.left + i] = Residual(
            key_of(fit.targets[rows[i]] - scores[rows[i]] + 0.0),
            max(to_integer(fit.shares[rows[i]] * G_SCALE), 1),
        )


cdef int start_survey(Fit* fit) noexcept nogil:
    fit.selection.total, fit.selection.lowest, fit.selection.highest = 0, ~(<uint64_t>0), 0
    return in_order(fit, survey, fit.selection.rows, 2, next_quantile)


cdef void survey(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Residual* residuals = <Residual*>fit.gradients
    cdef Selection* s = &fit.selection
    cdef int64_t i
    for i in range(begin, end):
        s.total += residuals[i].weight
        s.lowest, s.highest = min(s.lowest, residuals[i].key), max(s.highest, residuals[i].key)


cdef int next_quantile(Fit* fit) noexcept nogil:
    cdef Selection* s = &fit.selection
    cdef double quantile = fit.recipe.quantile
    if s.at == s.wanted:
        return s.sequel(fit)
    if s.at:
        quantile += quantile_margin(quantile) * (2 * s.at - 3)
    s.rank = min(max(<int64_t>ceil(quantile * s.total), 1), s.total)
    s.low, s.high, s.kept = s.lowest, s.highest, s.rows
    return next_pass(fit)


cdef int next_pass(Fit* fit) noexcept nogil:
    cdef Selection* s = &fit.selection
    cdef int bits = 8 if s.kept > 64 else 4
    if s.low == s.high:
        s.found[s.at] = value_of(s.low)
        s.at += 1
        return in_order(fit, NULL, 0, 1, next_quantile)
    s.count, s.origin, s.shift = s.kept, s.low, max(bit_length(s.high - s.low) - bits, 0)
    memset(s.weights, 0, sizeof(int64_t) << bits)
    fit.spent += 1 << (bits - 1)
    return in_order(fit, weigh_buckets, s.count, 2, choose_bucket)


cdef void weigh_buckets(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Residual* residuals = <Residual*>fit.gradients
    cdef uint64_t origin = fit.selection.origin
    cdef int shift = fit.selection.shift
    cdef int64_t i
    for i in range(begin, end):
        fit.selection.weights[(residuals[i].key - origin) >> shift] += residuals[i].weight


cdef int choose_bucket(Fit* fit) noexcept nogil:
    cdef Selection* s = &fit.selection
    s.bucket = 0
    while s.weights[s.bucket] < s.rank:
        s.rank -= s.weights[s.bucket]
        s.bucket += 1
    s.low, s.high, s.kept = ~(<uint64_t>0), 0, 0
    return in_order(fit, keep_bucket, s.count, 3, next_pass)


cdef void keep_bucket(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Move the bucket's residuals to the front. The others stay, for the next quantile."""
    cdef Residual* residuals = <Residual*>fit.gradients
    cdef Selection* s = &fit.selection
    cdef uint64_t origin = s.origin, bucket = s.bucket
    cdef int shift = s.shift
    cdef int64_t i
    for i in range(begin, end):
        if (residuals[i].key - origin) >> shift == bucket:
            s.low, s.high = min(s.low, residuals[i].key), max(s.high, residuals[i].key)
            residuals[i], residuals[s.kept] = residuals[s.kept], residuals[i]
            s.kept += 1
