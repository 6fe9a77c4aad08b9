"""The score of a split, from the bin of its left side: the node's weight times the gain.

`splitting.gains` moves one row at a time, while these take whole sides. The classes' terms are
added as integers, so that the order of their codes never shows.
"""

from libc.math cimport M_LN2, log1p, log2
from libc.stdint cimport int32_t, int64_t

from sapwood.kernels.intrinsics cimport int128
from sapwood.splitting.gains cimport Information, TwoClassGini, Variance, WeightedGini, narrow
from sapwood.unlearning.counts cimport Counts, totals_of


ctypedef fused Measure:
    TwoClassGini  # of bins without a size
    WeightedGini
    Information
    Variance

cdef struct Scorer:
    const Counts* counts
    int64_t least_size  # of a side; 0 where bins have no size
    double loss         # the node's weight times its impurity
    double term_scale   # turns the classes' terms into integers; of two classes, 2 / weight
    double totals[2]    # of two classes


cdef inline int32_t stride_of(Measure* measure, const Counts* counts) noexcept nogil:
    return 2 if Measure is TwoClassGini else counts.stride


cdef inline int64_t weight_of(
    Measure* measure, const Counts* counts, const int64_t* sums
) noexcept nogil:
    cdef int64_t weight = 0
    cdef int32_t lane
    if Measure is TwoClassGini:
        return sums[0] + sums[1]
    elif Measure is Variance:
        return sums[0]
    else:
        for lane in range(counts.classes):
            weight += sums[lane]
        return weight


cdef inline double class_term(Measure* measure, int64_t own, int64_t side) noexcept nogil:
    """One class's part of a side's loss. It stays precise where that class has nearly all."""
    cdef double others = side - own
    if Measure is not Information:
        return own * others / side
    elif own == 0 or own == side:
        return 0
    else:
        return own * (log1p(others / own) / M_LN2 if own > others else log2(<double>side / own))


cdef inline void weigh_node(Measure* measure, Scorer* scorer) noexcept nogil:
    """Fill in the loss and the scale of its terms."""
    cdef const Counts* counts = scorer.counts
    cdef const int64_t* totals = totals_of(counts)
    cdef int128 spread
    cdef int64_t terms = 0
    cdef double largest = 0
    cdef int32_t lane
    if Measure is TwoClassGini:
        scorer.totals[0], scorer.totals[1] = totals[0], totals[1]
        scorer.term_scale = 2.0 / counts.weight
        scorer.loss = scorer.totals[0] * scorer.totals[1] * scorer.term_scale
    elif Measure is Variance:
        spread = <int128>counts.squares * counts.weight - <int128>totals[1] * totals[1]
        scorer.loss = max(narrow(spread) / counts.weight, 1.0)
    else:
        for lane in range(counts.classes):
            largest = max(largest, class_term(measure, totals[lane], counts.weight))
        scorer.term_scale = 2.0 ** 61 / (largest * counts.classes)
        for lane in range(counts.classes):
            terms += <int64_t>(class_term(measure, totals[lane], counts.weight) * scorer.term_scale)
        scorer.loss = terms / scorer.term_scale


cdef inline double score_of(
    Measure* measure, const Scorer* scorer, const int64_t* sums
) noexcept nogil:
    """0 where a side is empty or too small."""
    cdef const Counts* counts = scorer.counts
    cdef const int64_t* totals = totals_of(counts)
    cdef int64_t left = weight_of(measure, counts, sums), right = counts.weight - left
    cdef int64_t terms = 0
    cdef int32_t lane = counts.stride - 1
    cdef double contrast  # the difference of the sides' means, times both their weights
    if Measure is not TwoClassGini:
        if not left or not right:
            return 0
        if scorer.least_size and min(sums[lane], totals[lane] - sums[lane]) < scorer.least_size:
            return 0
    if Measure is TwoClassGini:
        contrast = <double>sums[0] * scorer.totals[1] - <double>sums[1] * scorer.totals[0]
        return contrast * contrast * scorer.term_scale / (
            (<double>sums[0] + <double>sums[1]) * right + 1e-300  # so that 0 / 0 is 0
        )
    elif Measure is Variance:
        contrast = narrow(<int128>sums[1] * counts.weight - <int128>totals[1] * left)
        return contrast * contrast / (<double>left * right * counts.weight)
    else:
        for lane in range(counts.classes):
            terms += <int64_t>(class_term(measure, sums[lane], left) * scorer.term_scale)
            terms += <int64_t>(
                class_term(measure, totals[lane] - sums[lane], right) * scorer.term_scale
            )
        return scorer.loss - terms / scorer.term_scale
