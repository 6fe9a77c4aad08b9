"""The score of a split, from the bin of its left side: the node's weight times the gain.

The gains are those of `splitting.gains`. A scan there moves one row at a time; here a whole side is
summed up from its bin.
"""

ctypedef fused Measure:
    TwoClassGini  # of bins without a size
    WeightedGini
    Information
    Variance

cdef struct Scorer:
    const Counts* counts
    Totals totals   # `least_size` is 0 where bins have no size
    double pair[2]  # the weights of two classes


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


cdef inline bint label_precedes(
    const Job* job, const Counts* counts, int32_t lane, int32_t other
) noexcept nogil:
    cdef const double* labels = labels_of(counts)
    return precedes(job.tree.store.layout.labels, <int32_t>labels[lane], <int32_t>labels[other])


cdef inline Sides sides_of(
    Measure* measure, const Scorer* scorer, const int64_t* sums, int64_t left
) noexcept nogil:
    """Of a classifier, where the left side has these sums and this weight."""
    cdef const Totals* t = &scorer.totals
    cdef const int64_t* totals = totals_of(scorer.counts)
    cdef Sides s = Sides(left, 0, sums[t.majority], 0, 0, 0, 0, 0, 0)
    cdef int64_t own, rest
    cdef uint32_t lane
    for lane in range(<uint32_t>scorer.counts.classes):
        own, rest = sums[lane], totals[lane] - sums[lane]
        if Measure is not Information:
            s.wide_left += <int128>own * (left - own)
            s.wide_right += <int128>rest * (t.weight - left - rest)
        elif lane != t.majority:
            s.left, s.right = s.left + entropy_term(t, own), s.right + entropy_term(t, rest)
    s.wide_left, s.wide_right = s.wide_left >> 1, s.wide_right >> 1  # each pair was counted twice
    return s


cdef inline void weigh_node(Measure* measure, const Job* job, Scorer* scorer) noexcept nogil:
    """Fill in the node's totals."""
    cdef const Counts* counts = scorer.counts
    cdef const int64_t* totals = totals_of(counts)
    cdef Totals* t = &scorer.totals
    cdef int128 spread
    cdef int32_t lane, heaviest = 0
    t.weight, t.majority, t.least_size = counts.weight, 0, 0
    if job.plan.sized:
        t.least_size = <int64_t>(job.tree.rule.min_samples_leaf * job.plan.size_unit)
    if Measure is TwoClassGini:
        scorer.pair[0], scorer.pair[1] = totals[0], totals[1]
        t.loss = 2 * scorer.pair[0] * scorer.pair[1] / t.weight
    elif Measure is Variance:
        spread = <int128>counts.squares * t.weight - <int128>totals[1] * totals[1]
        t.loss = max(narrow(spread) / t.weight, 1.0)
    elif Measure is WeightedGini:
        t.loss = 2 * narrow(sides_of(measure, scorer, totals, t.weight).wide_left) / t.weight
    else:
        for lane in range(1, counts.classes):  # among equals, the lowest label
            if totals[lane] + label_precedes(job, counts, lane, heaviest) > totals[heaviest]:
                heaviest = lane
        set_majority(t, heaviest, totals[heaviest])
        t.x_log_x = x_log_x_table()
        t.loss = entropy_loss(t, t.weight, t.sum, sides_of(measure, scorer, totals, t.weight).left)


cdef inline double score_of(
    Measure* measure, const Scorer* scorer, const int64_t* sums
) noexcept nogil:
    """0 where a side is empty or too small."""
    cdef const Totals* t = &scorer.totals
    cdef const int64_t* totals = totals_of(scorer.counts)
    cdef int64_t left = weight_of(measure, scorer.counts, sums), right = t.weight - left
    cdef int32_t size = scorer.counts.stride - 1
    cdef double difference
    cdef Sides sides
    if Measure is TwoClassGini:  # an empty side has no contrast, so this needs no branch
        difference = <double>sums[0] * scorer.pair[1] - <double>sums[1] * scorer.pair[0]
        return contrast_score(measure, t, difference, max(left, 1), max(right, 1))
    else:
        if not left or not right:
            return 0
        if t.least_size and min(sums[size], totals[size] - sums[size]) < t.least_size:
            return 0
        if Measure is Variance:  # the targets' centre is not their mean, so no digit may be lost
            difference = narrow(<int128>sums[1] * t.weight - <int128>totals[1] * left)
            return contrast_score(measure, t, difference, left, right)
        else:
            sides = sides_of(measure, scorer, sums, left)
            return score(measure, t, &sides)
