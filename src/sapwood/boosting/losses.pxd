"""The losses, as each row's gradient g and hessian h, and the step that their sums call for.

g and h are rounded to integers, on a scale that a fit takes from its rows. Their sums then do not
depend on the order of the rows, and subtracting a row undoes adding it.
"""

from libc.math cimport frexp, ldexp
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from sapwood.kernels.hashing cimport bits_of


cdef extern from *:
    const double G_SCALE "0x1p49"     # the largest possible sum of |g| over a fit's rows
    const double ROUNDER "0x1.8p52"   # adding this leaves the nearest integer in the low bits

# In the order of `settings.LOSSES`. The absolute error is the quantile loss at 0.5.
cdef enum Loss:
    LOG_LOSS
    SQUARED_ERROR
    POISSON
    QUANTILE

# For a unit of weight: a row's gradient and hessian, scaled to lie within [-1, 1], and its error.
# The error is the loss, or a cheap likeness of it, on the same scale but without a bound.
cdef struct Slope:
    double g
    double h
    double error

cdef struct Scale:
    Loss loss
    double quantile
    double weight_unit  # a power of two, at least the rows' total weight
    double radius       # a power of two that spans the targets; a residual beyond it is clipped
    double h_scale      # the largest possible sum of h
    double row_h        # what a typical row adds to that sum, at most
    double l2_unit      # the log of what an `l2_regularization` of 1 stands for
    double ridge        # the L2 term, on the scale of h
    double least        # no step is divided by less than this
    double least_live   # nor, between fits, by less than this
    double to_step      # turns a ratio of integer sums into a change of the score
    double max_step


cdef inline int64_t to_integer(double value) noexcept nogil:
    """The nearest integer to a value below 2^51, in a form that the compiler can vectorise."""
    return <int64_t>(bits_of(value + ROUNDER) - bits_of(ROUNDER))


cdef inline double power_of_two_above(double value) noexcept nogil:
    cdef int exponent
    frexp(value, &exponent)
    return ldexp(1, exponent)


cdef inline double clamp(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef inline double portable_exp(double x) noexcept nogil:
    """e^x to nine digits. Unlike the C library's, it gives the same bits on every machine."""
    cdef double rounded, r, power, series
    cdef uint64_t exponent
    x = clamp(x, -700.0, 700.0)
    rounded = x * 1.4426950408889634 + ROUNDER
    r = x - (rounded - ROUNDER) * 0.6931471805599453
    exponent = (bits_of(rounded) + 1023) << 52
    memcpy(&power, &exponent, 8)
    series = 1 / 120.0 + r * (1 / 720.0 + r * (1 / 5040.0 + r * (1 / 40320.0)))
    series = 1 + r * (1 + r * (0.5 + r * (1 / 6.0 + r * (1 / 24.0 + r * series))))
    return series * power


cdef inline Slope logistic_slope(double score, double is_positive) noexcept nogil:
    cdef double p = 1 / (1 + portable_exp(-score))
    return Slope(p - is_positive, p * (1 - p), (p - is_positive) * (p - is_positive))


cdef inline Slope softmax_slope(double p, double is_own, int32_t classes) noexcept nogil:
    """One score is redundant, so all steps together overshoot; Friedman's factor mends that."""
    return Slope(p - is_own, p * (1 - p) * (classes / (classes - 1.0)), (p - is_own) * (p - is_own))


cdef inline Slope squared_slope(double score, double target, double radius) noexcept nogil:
    cdef double residual = (score - target) / radius
    return Slope(clamp(residual, -1.0, 1.0), 1, residual * residual)


cdef inline Slope poisson_slope(double score, double target, double radius) noexcept nogil:
    """Past the radius, the gradient is a share of the mean or the target, whichever is larger.

    So it stays within bounds, and still vanishes where the mean meets the target.
    """
    cdef double mean = portable_exp(score), gap = mean - target, top = max(mean, target)
    cdef double deviance = gap / (2 * mean + target) * 3 * (gap / radius)  # nearly, without a log
    return Slope(gap / max(top, radius), 1 if top > radius else mean / radius, deviance)


cdef inline Slope quantile_slope(const Scale* scale, double score, double target) noexcept nogil:
    cdef double g = (score > target) * (1 - scale.quantile) - (score < target) * scale.quantile
    return Slope(g, 1, g * (score - target) / scale.radius)


cdef inline Slope slope_of(const Scale* scale, double score, double target) noexcept nogil:
    """For a model with one score. In a classifier the target is 0 or 1."""
    if scale.loss == LOG_LOSS:
        return logistic_slope(score, target)
    if scale.loss == SQUARED_ERROR:
        return squared_slope(score, target, scale.radius)
    if scale.loss == POISSON:
        return poisson_slope(score, target, scale.radius)
    return quantile_slope(scale, score, target)


cdef inline double curvature(const Scale* scale, int64_t h) noexcept nogil:
    return max(h + scale.ridge, scale.least)


cdef inline double newton_step(const Scale* scale, int64_t g, double divisor) noexcept nogil:
    return clamp(-g / divisor * scale.to_step, -scale.max_step, scale.max_step)


cdef inline double live_step(const Scale* scale, int64_t g, int64_t h) noexcept nogil:
    """Between fits no other row can answer a wild step, so the divisor has a higher floor."""
    return newton_step(scale, g, max(h + scale.ridge, scale.least_live))
