# The squared error, whose best answer is the mean.

cdef double squared_start(const Targets* targets, double* base) noexcept nogil:
    base[0] = targets.mean
    return power_of_two_above(targets.highest - targets.lowest)


cdef inline Slope squared_slope(const GradientScale* s, double score, double y) noexcept nogil:
    """The radius spans the fitted targets, so only a later wild one is clipped."""
    cdef double residual = (score - y) / s.radius
    return Slope(clamp(residual, -1.0, 1.0), 1, residual * residual)


cdef vectorized squared_slopes(
    const Batch* batch, int64_t begin, int64_t end, BatchTotals* totals
) noexcept nogil:
    each_slope(batch, begin, end, totals, squared_slope)


cdef Loss squared_error(double unused) noexcept:
    cdef Loss loss = usual_loss(IDENTITY)
    loss.start, loss.slope = squared_start, squared_slope
    loss.slopes = squared_slopes
    return loss


register("squared_error", squared_error)
