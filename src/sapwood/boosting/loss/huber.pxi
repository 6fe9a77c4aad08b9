# Huber's loss: the squared error within the radius, and the absolute error beyond it.

cdef double huber_start(const Targets* targets, double* base) noexcept nogil:
    """The radius is a third of the interquartile range, which wild targets do not move.

    That is the usual 1.345 standard deviations of the noise, where a model explains nine tenths of
    the variance. If most targets are equal there is no such range, and their mean's offset serves.
    """
    cdef double radius = (targets.quantiles[2] - targets.quantiles[1]) / 3
    base[0] = targets.quantiles[0]
    return radius or fabs(targets.mean - base[0]) or targets.highest - targets.lowest or 1


cdef inline Slope huber_slope(const GradientScale* s, double score, double y) noexcept nogil:
    """Beyond the radius there is no curvature. Reweighted least squares puts 1 / distance there."""
    cdef double residual = clamp((score - y) / s.radius, -1e100, 1e100)
    cdef double g = clamp(residual, -1.0, 1.0)
    return Slope(g, 1 / max(fabs(residual), 1.0), g * (2 * residual - g))


cdef vectorized huber_slopes(
    const Batch* batch, int64_t begin, int64_t end, BatchTotals* totals
) noexcept nogil:
    each_slope(batch, begin, end, totals, huber_slope)


cdef Loss huber(double unused) noexcept:
    cdef Loss loss = usual_loss(IDENTITY)
    loss.start, loss.slope = huber_start, huber_slope
    loss.slopes = huber_slopes
    loss.quantile, loss.max_step, loss.flattens = 0.5, 30, True
    return loss


register("huber", huber)
