"""The rule of `splitting.subsets`, on a draw that holds every category of its column.

The bins, with that of the missing values, are put in the order of their mean target or of a class's
share. Each prefix of that order is a candidate.
"""

cdef struct Ranked:
    double mean  # first, for `compare_values`
    int64_t bin


cdef inline bint gives_order(const Job* job, const Counts* counts, int32_t lane) noexcept nogil:
    """Whether the bins are ordered by this one of their sums, over their weight."""
    if not counts.classes:
        return lane == 1
    if lane >= counts.classes:
        return False
    if counts.classes == 2:  # the other class's order is this one reversed
        return label_precedes(job, counts, lane, 1 - lane)
    return (
        counts.classes <= MOST_ORDERINGS
        or totals_of(counts)[lane] > (counts.weight - 1) // MOST_ORDERINGS
    )


cdef inline double sweep_order(
    Measure* measure,
    Job* job,
    const Scorer* scorer,
    const Draw* draw,
    int32_t by_lane,
    double bar,
    uint8_t* is_left,
) except -1 nogil:
    """The best score of an order's prefixes. `is_left` gets the first that reaches the bar."""
    cdef const Counts* counts = scorer.counts
    cdef size_t i, lane, place, count = 0, bins = missing_bin(draw) + 1, stride = counts.stride
    cdef Ranked* order = <Ranked*>reserve(job, &job.for_orders, bins * sizeof(Ranked) + 8 * stride)
    cdef int64_t* left = <int64_t*>(order + bins)
    cdef const int64_t* sums
    cdef double best = 0
    for i in range(bins):
        if has_rows(draw, i, stride):
            sums = bin_at(draw, i, stride)
            order[count] = Ranked(<double>sums[by_lane] / weight_of(measure, counts, sums), i)
            count += 1
    qsort(order, count, sizeof(Ranked), compare_values)
    spend(job, count * (16 + stride))
    memset(left, 0, 8 * stride)
    for i in range(count - 1):
        for lane in range(stride):
            left[lane] += bin_at(draw, order[i].bin, stride)[lane]
        if order[i].mean < order[i + 1].mean:
            best = max(best, score_of(measure, scorer, left))
        if is_left and best >= bar:
            memset(is_left, 0, bins)
            for place in range(i + 1):
                is_left[order[place].bin] = True
            break
    return best


cdef inline double best_prefix(
    Measure* measure, Job* job, const Scorer* scorer, const Draw* draw
) except -1 nogil:
    cdef double best = 0
    cdef int32_t lane
    for lane in range(scorer.counts.stride):
        if gives_order(job, scorer.counts, lane):
            best = max(best, sweep_order(measure, job, scorer, draw, lane, 0, NULL))
    return best


cdef inline int mark_first_prefix(
    Measure* measure, Job* job, const Scorer* scorer, const Draw* draw, double bar, uint8_t* is_left
) except -1 nogil:
    """Of those that reach the bar, the shortest in the order of the lowest label."""
    cdef int32_t lane, first = -1
    for lane in range(scorer.counts.stride):
        if gives_order(job, scorer.counts, lane):
            if first < 0 or label_precedes(job, scorer.counts, lane, first):
                if sweep_order(measure, job, scorer, draw, lane, bar, is_left) >= bar:
                    first = lane
    return 0


cdef inline int test_lighter_side(
    Measure* measure,
    Job* job,
    const Counts* counts,
    const Draw* draw,
    const uint8_t* is_left,
    Split* split,
) except -1 nogil:
    """Make the test that names the lighter side. Its set, if any, is in the job's memory."""
    cdef CategorySet* subset = <CategorySet*>reserve(job, &job.for_orders, set_size(draw.count))
    cdef size_t i, missing = missing_bin(draw)
    cdef int64_t left = 0
    cdef bint names_left
    for i in range(missing + 1):
        left += is_left[i] * weight_of(measure, counts, bin_at(draw, i, counts.stride))
    names_left, subset.count = left <= counts.weight - left, 0
    for i in range(<size_t>draw.count):
        if is_left[i] == names_left and has_rows(draw, i, counts.stride):
            set_codes(subset)[subset.count] = code_at(draw, i, counts.stride)
            subset.count += 1
    split[0] = Split(-INFINITY, INFINITY, draw.column, 1, NULL)  # "is missing"
    if not subset.count:
        return 0
    if subset.count == 1:
        split.low = split.high = set_codes(subset)[0]
    else:
        split.high, split.subset = -INFINITY, subset
    if has_rows(draw, missing, counts.stride):
        split.missing = is_left[missing] != names_left
    else:
        split.missing = left != counts.weight - left
    return 0
