# The Poisson deviance, for counts. The score is the log of the mean.

cdef double poisson_start(const Targets* targets, double* base) noexcept nogil:
    cdef double radius = power_of_two_above(2 * targets.highest)
    base[0] = log(max(targets.mean, radius * 1e-15, 1e-300))
    return radius


cdef inline Slope poisson_slope(const GradientScale* s, double score, double y) noexcept nogil:
    """Past the radius, the gradient is a share of the mean or the target, whichever is larger.

    So it stays within bounds, and still vanishes where the mean meets the target.
    """
    cdef double mean = portable_exp(score), gap = mean - y, top = max(mean, y)
    cdef double deviance = gap / (2 * mean + y) * 3 * (gap / s.radius)  # nearly, without a log
    return Slope(gap / max(top, s.radius), 1 if top > s.radius else mean / s.radius, deviance)


cdef vectorized poisson_slopes(
    const Batch* batch, int64_t begin, int64_t end, BatchTotals* totals
) noexcept nogil:
    each_slope(batch, begin, end, totals, poisson_slope)


cdef double poisson_value(
    const GradientScale* s, const double* scores, int32_t n, double y
) noexcept nogil:
    return portable_exp(scores[0]) / s.radius - y / s.radius * (scores[0] - s.base)


cdef Loss poisson(double unused) noexcept:
    cdef Loss loss = usual_loss(EXP)
    loss.start, loss.slope = poisson_start, poisson_slope
    loss.slopes = poisson_slopes
    loss.value, loss.degree = poisson_value, 1
    loss.lumps = 4  # an error grows only in proportion to its target, so a wild one says more
    return loss


register("poisson", poisson).limit(0, "the Poisson loss needs a count of 0 or more")
