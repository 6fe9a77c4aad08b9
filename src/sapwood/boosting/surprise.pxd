"""How much of a model's loss the changes since its witness account for.

Between fits the leaves answer in a straight line, and no split moves. That is close to a refit
while the rows that come and go are like the others. A few rows that the model gets very wrong can
change a refit more than thousands of ordinary ones, so a count of the changes is not enough.

So each change also adds to the ensemble's `surprise`: its row's share of the witness's error, less
its share of the witness's weight. Ordinary changes cancel out. The next fit is due at a surprise of
`allowance`, just as it is at a staleness of epsilon.
"""

from libc.stdint cimport int32_t

from sapwood.boosting.ensemble cimport Ensemble
from sapwood.boosting.job cimport Fit
from sapwood.boosting.losses cimport LOG_LOSS, QUANTILE, Loss, slope_of


# The last stage of a fit. It finds `witness_error`: the sum of the rows' errors, each times its
# share of `Scale.weight_unit`. `base_error` is the like sum before any tree.
cdef int sum_errors(Fit* fit) noexcept nogil


cdef inline double emphasis(const Ensemble* e, int32_t tree) noexcept nogil:
    """How much a row's error at this tree counts towards its whole error.

    The last tree's alone would not do: the fit has learned its own rows by heart, so every new row
    would be a surprise. In regression the first trees' errors can dwarf the noise, and count less.
    """
    return 1 if e.recipe.loss == LOG_LOSS else (tree + 1.0) * (tree + 1)


cdef inline double base_error_of(const Ensemble* e, double target) noexcept nogil:
    """Only a regressor's target can be wild."""
    return 0 if e.recipe.loss == LOG_LOSS else slope_of(&e.scale, e.base[0], target).error


cdef inline double allowance(const Ensemble* e) noexcept nogil:
    """A classifier's errors come in lumps, so its surprise wanders further by chance.

    A quantile's leaves follow a change only roughly, so it has the least.
    """
    cdef Loss loss = e.recipe.loss
    return (0.75 if loss == LOG_LOSS else 0.15 if loss == QUANTILE else 0.5) * e.recipe.epsilon


cdef inline double surprise_of(
    const Ensemble* e, double target, double weight, double error, bint is_new
) noexcept nogil:
    """Of one row, whose error is `count_row`'s. It `is_new` if it is not in the witness."""
    cdef bint is_strict = e.recipe.loss == QUANTILE
    cdef double share = weight / e.scale.weight_unit, lump = allowance(e) / (4 if is_strict else 8)
    cdef double excess = share * error / max(e.witness_error, 1e-300) - weight / e.witness_weight
    if is_new:
        if is_strict:  # any new row errs more than a fitted one, which would use up so little
            excess -= 0.6 * weight / e.witness_weight
        # A fit cannot learn from one wild row, so it takes several to call for one. Whoever asks
        # for more responsiveness wants the leaves to follow new rows in place of a fit.
        return min(excess / max(e.recipe.responsiveness, 1.0), lump)
    if e.base_error:  # the trees may have bent so far to a wild target that its error is small
        excess = max(excess, share * base_error_of(e, target) / e.base_error - lump)
    return min(excess, 1.0)
