# How much of a model's loss the changes since its witness account for.
#
# Between fits the leaves answer in a straight line, and no split moves. That is close to a refit
# while the rows that come and go are like the others. A few rows that the model gets very wrong can
# change a refit more than thousands of ordinary ones, so a count of the changes is not enough.
#
# So each change also adds to the ensemble's `surprise`: its row's share of the witness's error,
# less its share of the witness's weight. Ordinary changes cancel out. The next fit is due at a
# surprise of `allowance`, just as it is at a staleness of epsilon.
#
# A fit errs less on its own rows than on new ones. Tuning measures by what factor, its `optimism`.

cdef inline double emphasis(const Ensemble* e, const Plan* plan, int32_t round) noexcept nogil:
    """How much a row's error at this round of a member counts towards its whole error.

    The last round's alone would not do: the fit has learned its own rows by heart, so every new row
    would be a surprise. In regression the first rounds' errors can dwarf the noise, and count less.
    Each member's rounds count as much in all as the first one's would, times its share.
    """
    cdef double stride = e.plans[0].rounds / <double>plan.rounds, late = (round + 1) * stride
    return plan.share * stride * (1 if e.recipe.loss.link == LOGISTIC else late * late)


cdef inline double base_error_of(const Ensemble* e, double target) noexcept nogil:
    """Only a regressor's target can be wild."""
    if e.recipe.loss.link == LOGISTIC:
        return 0
    return min(e.recipe.loss.slope(&e.scale, e.base[0], target).error, 1e100)


cdef inline double allowance(const Ensemble* e) noexcept nogil:
    return e.recipe.loss.allowance * e.recipe.epsilon


cdef inline double absorbed(const Ensemble* e, double target, double weight) noexcept nogil:
    """The harm that a wild target leaves behind, as a share of the witness's error.

    Trees that multiply can reach nearly any target, and so make new rows near it as wild. Those
    then err by about a quarter of what it did before any tree.
    """
    cdef double rounds = e.plans[0].rounds, emphases = rounds * (rounds + 1) * (2 * rounds + 1) / 6
    cdef double wild = weight / e.scale.weight_unit * base_error_of(e, target)
    wild -= 20 * e.base_error * (weight / e.witness_weight)  # up to here it is merely large
    return wild / 4 * emphases / max(e.witness_error, 1e-300)


cdef inline double surprise_of(
    const Ensemble* e, double target, double weight, double error, bint is_new
) noexcept nogil:
    """Of one row, whose error is `count_row`'s. It `is_new` if it is not in the witness."""
    cdef double share = weight / e.scale.weight_unit, lump = allowance(e) / e.recipe.loss.lumps
    cdef double expected = max(e.witness_error * (e.optimism if is_new else 1), 1e-300)
    cdef double excess = share * error / expected - weight / e.witness_weight
    if is_new:
        excess -= e.recipe.loss.slack * weight / e.witness_weight
        # A fit cannot learn from one wild row, so it takes several to call for one. But where the
        # witness has several, the next may be the one that fills a leaf. Whoever asks for more
        # responsiveness wants the leaves to follow new rows in place of a fit.
        return min(excess / max(e.recipe.responsiveness, 1.0), max(lump, e.wild_share))
    if e.base_error:  # the trees may have bent so far to a wild target that its error is small
        excess = max(excess, share * base_error_of(e, target) / e.base_error - lump)
        if e.recipe.loss.link == EXP:
            excess = max(excess, absorbed(e, target, weight))
    return min(excess, 1.0)
