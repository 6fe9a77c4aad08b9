"""The losses by name. To add one, write its file in `loss/` and include it at the end of this."""

from libc.math cimport INFINITY, expm1, fabs, log

from sapwood.kernels.exact cimport power_of_two_above
from sapwood.kernels.intrinsics cimport vectorized
from sapwood.tree.link cimport EXP, IDENTITY, LOGISTIC


LOSSES = {}


cdef class LossKind:
    """A loss as the estimators see it.

    `parameter` names the estimator's parameter that it takes, if any. A target below
    `lowest_target` is refused, with the words in `needs`.
    """

    cdef void limit(self, double lowest_target, str needs) noexcept:
        self.lowest_target, self.needs = lowest_target, needs


cdef LossKind register(name, Loss (*make)(double) noexcept, parameter=None):
    cdef LossKind kind = LossKind()
    kind.make, kind.parameter, kind.lowest_target = make, parameter, -INFINITY
    kind.classifies = make(0).link == LOGISTIC
    LOSSES[name] = kind
    return kind


cdef Loss usual_loss(Link link) noexcept:
    """A record with the usual values, for a loss to complete.

    A `vectorized` function needs an assignment of its own: Clang refuses a temporary of its type.
    """
    return Loss(
        link=link, parameter=0, start=NULL, slope=NULL, slopes=NULL, value=NULL, class_slopes=NULL,
        start_round=NULL, quantile=0, quantile_leaves=False, max_step=5 if link == EXP else 1,
        flattens=link != IDENTITY, degree=0, allowance=0.5, lumps=8, slack=0,
    )


cdef inline void put_slope(
    const Batch* batch, int64_t row, double share, double h_scale, Slope slope, BatchTotals* totals
) noexcept nogil:
    cdef int64_t g = to_integer(share * slope.g * G_SCALE)
    cdef int64_t h = (to_integer(share * slope.h * h_scale) << batch.count_bits) + 1
    batch.gradients[row].g, batch.gradients[row].h = g, h
    totals.sums.g += g
    totals.sums.h += h
    totals.squares += to_integer(share * slope.g * slope.g * G_SCALE)
    totals.g_bits |= -g if g < 0 else g
    totals.h_bits |= h


cdef inline void each_slope(
    const Batch* given, int64_t begin, int64_t end, BatchTotals* sums, SlopeOf slope
) noexcept nogil:
    """`slope` is a constant at each call, so each loss gets a loop of its own, with no call."""
    cdef Batch batch = given[0]  # copies stay in registers
    cdef GradientScale scale = batch.scale[0]
    cdef BatchTotals totals = sums[0]
    cdef const double* shares = batch.shares + (begin & batch.share_mask)
    cdef Slope found
    cdef int64_t row
    for row in range(begin, end):
        found = slope(&scale, batch.scores[row], batch.targets[row])
        put_slope(&batch, row, shares[row - begin], scale.h_scale, found, &totals)
        batch.errors[row] += batch.emphasis * found.error
    sums[0] = totals


include "loss/log_loss.pxi"
include "loss/squared_error.pxi"
include "loss/quantile.pxi"
include "loss/huber.pxi"
include "loss/poisson.pxi"
include "loss/gamma.pxi"
include "loss/tweedie.pxi"
