"""What boosting needs to know of a loss. Each loss fills in one `Loss`, in its own file in `loss/`.

A row's gradient g and hessian h are rounded to integers, on a scale that a fit takes from its rows.
Their sums then do not depend on the order of the rows, and subtracting a row undoes adding it.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from sapwood.kernels.hashing cimport bits_of
from sapwood.tree.link cimport Link


cdef extern from *:
    const double G_SCALE "0x1p49"     # the largest possible sum of |g| over a fit's rows
    const double ROUNDER "0x1.8p52"   # adding this leaves the nearest integer in the low bits

cdef enum:
    TILE = 512  # rows that go through several loops while they are in the cache; a power of two

# For a unit of weight: a row's gradient and hessian, scaled to lie within [-1, 1], and its error.
# The error is the loss, or a cheap likeness of it, on the same scale but without a bound.
cdef struct Slope:
    double g
    double h
    double error

# In a fit, the low `count_bits` bits of `h` count the rows.
cdef struct Sums:
    int64_t g
    int64_t h

cdef struct GradientScale:
    double parameter    # the loss's
    double radius       # the unit of the targets, which the loss chooses
    double base         # a regressor's score before any tree
    double level        # under the exp link, e^base as a share of the radius
    double weight_unit  # a power of two, at least the rows' total weight
    double h_scale      # the largest possible sum of h
    double row_h        # what a typical row adds to that sum, at most
    double l2_unit      # the log of what an `l2_regularization` of 1 stands for
    double ridge        # the L2 term, on the scale of h
    double least        # no step is divided by less than this
    double least_live   # nor, between fits, by less than this
    double to_step      # turns a ratio of integer sums into a change of the score
    double max_step

# What a fit knows of its targets before the first tree. Means and quantiles are weighted.
cdef struct Targets:
    double weight
    double mean
    double lowest
    double highest
    double quantiles[3]          # see `quantiles.pxi`; only for a loss that names a quantile
    int32_t classes
    const double* class_weights  # by rank

# The rows of a fit, as one tree sees them.
cdef struct Batch:
    const GradientScale* scale
    int64_t rows
    int32_t outputs
    int32_t output         # the one that this tree adds to
    int count_bits
    double emphasis        # what a row's error counts for at this tree
    const double* targets  # in a classifier, the class's rank
    const double* shares   # of `weight_unit`
    int64_t share_mask     # of a row's place in those
    const double* scores   # by output, then by row
    double* chances        # with several outputs, the probabilities that `start_round` finds
    Sums* gradients
    double* errors         # the log loss allows NULL, as its errors add up to `squares`

cdef struct BatchTotals:
    Sums sums
    int64_t squares  # of g
    uint64_t g_bits  # these two have the highest bit of any |g|, and of any h
    uint64_t h_bits

ctypedef Slope (*SlopeOf)(const GradientScale*, double score, double target) noexcept nogil

cdef struct Loss:
    Link link         # LOGISTIC stands for any number of classes
    double parameter

    # Write the best constant scores, and give the radius.
    double (*start)(const Targets* targets, double* base) noexcept nogil
    SlopeOf slope
    # The same for some rows of one tile: their integer gradients, errors and totals.
    void (*slopes)(const Batch*, int64_t begin, int64_t end, BatchTotals* totals) noexcept nogil

    # One row's loss, but for a constant. NULL where the slope's error is just that.
    double (*value)(const GradientScale*, const double* scores, int32_t n, double y) noexcept nogil

    # Only with several outputs: one row's slope for each, and what to do before a round's trees.
    void (*class_slopes)(const double* scores, int32_t n, double target, Slope* out) noexcept nogil
    void (*start_round)(const Batch* batch, int64_t begin, int64_t end) noexcept nogil

    # The leaves' rule. A leaf's value is its Newton step, or else a quantile of its residuals.
    double quantile
    bint quantile_leaves
    double max_step   # in units of the score, or under the identity link of the radius
    bint flattens     # whether a hessian can come near 0
    double degree     # a hessian grows as this power of the targets' unit

    # See `live/surprise.pxi`.
    double allowance  # as a share of epsilon
    double lumps      # the fewest new rows that can use it up
    double slack      # how much more than a fitted row a new one may err, without any surprise


cdef class LossKind:
    cdef Loss (*make)(double parameter) noexcept
    cdef readonly bint classifies
    cdef readonly str parameter
    cdef readonly double lowest_target
    cdef readonly str needs

    cdef void limit(self, double lowest_target, str needs) noexcept


cdef inline int64_t to_integer(double value) noexcept nogil:
    """The nearest integer to a value below 2^51, in a form that the compiler can vectorise."""
    return <int64_t>(bits_of(value + ROUNDER) - bits_of(ROUNDER))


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


cdef inline double curvature(const GradientScale* scale, int64_t h) noexcept nogil:
    return max(h + scale.ridge, scale.least)


cdef inline double newton_step(const GradientScale* s, int64_t g, double divisor) noexcept nogil:
    return clamp(-g / divisor * s.to_step, -s.max_step, s.max_step)


cdef inline double live_step(const GradientScale* scale, int64_t g, int64_t h) noexcept nogil:
    """Between fits no other row can answer a wild step, so the divisor has a higher floor."""
    return newton_step(scale, g, max(h + scale.ridge, scale.least_live))
