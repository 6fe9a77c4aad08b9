# The pinball loss, whose best answer is a quantile. The absolute error is that of the median.

cdef double quantile_start(const Targets* targets, double* base) noexcept nogil:
    base[0] = targets.quantiles[0]
    return power_of_two_above(targets.highest - targets.lowest)


cdef inline Slope quantile_slope(const GradientScale* s, double score, double y) noexcept nogil:
    cdef double g = (score > y) * (1 - s.parameter) - (score < y) * s.parameter
    return Slope(g, 1, g * (score - y) / s.radius)


cdef vectorized quantile_slopes(
    const Batch* batch, int64_t begin, int64_t end, BatchTotals* totals
) noexcept nogil:
    each_slope(batch, begin, end, totals, quantile_slope)


cdef Loss quantile_loss(double quantile) noexcept:
    cdef Loss loss = usual_loss(IDENTITY)
    loss.start, loss.slope = quantile_start, quantile_slope
    loss.slopes = quantile_slopes
    loss.parameter, loss.quantile, loss.quantile_leaves = quantile, quantile, True
    # Its leaves follow a change only roughly, so it allows little surprise. Ordinary new rows err
    # more than fitted ones, and without some slack they would use that little up.
    loss.allowance, loss.lumps, loss.slack = 0.15, 4, 0.6
    return loss


cdef Loss absolute_error(double unused) noexcept:
    return quantile_loss(0.5)


register("absolute_error", absolute_error)
register("quantile", quantile_loss, "quantile")
