# The Tweedie deviance with a power from 1 to below 2, for amounts that are often exactly 0. The
# score is the log of the mean.

cdef double tweedie_start(const Targets* targets, double* base) noexcept nogil:
    cdef double radius = 8 * targets.highest or 1
    base[0] = log(max(targets.mean, radius * 1e-15, 1e-300))
    return radius


cdef inline Slope tweedie_slope(const GradientScale* s, double score, double y) noexcept nogil:
    """A row whose gradient would leave its bounds counts as a lighter row."""
    cdef double power = s.parameter, rise = clamp(score - s.base, -100.0, 100.0)
    cdef double mean = s.level * portable_exp(rise), target = min(y / s.radius, 1e100)
    cdef double factor = portable_exp((1 - power) * rise), gap = mean - target
    cdef double unit = factor / max(factor * max(mean, target), 1.0)
    cdef double h = (2 - power) * mean + (power - 1) * target
    return Slope(gap * unit, h * unit, gap / (2 * mean + target) * gap * factor)


cdef vectorized tweedie_slopes(
    const Batch* batch, int64_t begin, int64_t end, BatchTotals* totals
) noexcept nogil:
    each_slope(batch, begin, end, totals, tweedie_slope)


cdef double tweedie_value(
    const GradientScale* s, const double* scores, int32_t n, double y
) noexcept nogil:
    """At a power of 1 the formula's limit is the Poisson loss."""
    cdef double power = s.parameter, rise = clamp(scores[0] - s.base, -100.0, 100.0)
    cdef double pull = expm1((1 - power) * rise) / (1 - power) if power > 1 else rise
    return s.level * expm1((2 - power) * rise) / (2 - power) - y / s.radius * pull


cdef Loss tweedie(double power) noexcept:
    cdef Loss loss = usual_loss(EXP)
    loss.start, loss.slope = tweedie_start, tweedie_slope
    loss.slopes = tweedie_slopes
    loss.parameter, loss.degree, loss.lumps = power, 2 - power, 4
    loss.value = tweedie_value
    return loss


register("tweedie", tweedie, "power").limit(0, "the Tweedie loss needs a target of 0 or more")
