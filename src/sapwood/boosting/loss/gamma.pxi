# The gamma deviance, for positive amounts whose noise grows with them. The score is the mean's log.

cdef double gamma_start(const Targets* targets, double* base) noexcept nogil:
    base[0] = log(max(targets.mean, 1e-300))
    return 8 * targets.highest


cdef inline Slope gamma_slope(const GradientScale* s, double score, double y) noexcept nogil:
    """A row whose gradient would leave its bounds counts as a lighter row."""
    cdef double ratio = min(y * portable_exp(-score), 1e100), gap = 1 - ratio
    cdef double unit = s.level / max(ratio * s.level, 1.0)
    return Slope(gap * unit, ratio * unit, gap / (2 + ratio) * gap)


cdef vectorized gamma_slopes(
    const Batch* batch, int64_t begin, int64_t end, BatchTotals* totals
) noexcept nogil:
    each_slope(batch, begin, end, totals, gamma_slope)


cdef double gamma_value(
    const GradientScale* s, const double* scores, int32_t n, double y
) noexcept nogil:
    return min(y * portable_exp(-scores[0]), 1e100) + scores[0] - s.base


cdef Loss gamma_loss(double unused) noexcept:
    cdef Loss loss = usual_loss(EXP)
    loss.start, loss.slope = gamma_start, gamma_slope
    loss.slopes = gamma_slopes
    loss.value, loss.lumps = gamma_value, 4
    return loss


register("gamma", gamma_loss).limit(5e-324, "the gamma loss needs a target above 0")
