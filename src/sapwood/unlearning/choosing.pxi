"""The best split among a node's draws, from its counts alone.

Ties go as in `splitting.scan`: among splits within its tolerance of the best, to the lowest column;
then the lowest threshold or category, with "is missing" last; then missing values on the right.
"""

cdef struct Choice:
    Split split
    bint has_missing  # whether any of the node's rows lacks a value in the column


# A draw's scores: the best of them, that of "is missing", and then one for each category, or for
# the cut after each cell. If rows are missing, those come again with these rows on the left.
cdef enum:
    BEST = 0
    IS_MISSING = 1
    BY_BIN = 2


cdef inline size_t count_scores(const Draw* draw) noexcept nogil:
    return BY_BIN + 2 * <size_t>draw.count if draw.bins else 0


cdef inline double sweep_cells(
    Measure* measure,
    const Job* job,
    const Scorer* scorer,
    const Draw* draw,
    const int64_t* start,
    int64_t* left,
    double* scores,
) noexcept nogil:
    """Of the cuts inside the range, the even ones are tried, and then the lowest of the odd."""
    cdef int32_t lane, stride = stride_of(measure, scorer.counts)
    cdef int32_t first = 0, last = draw.count - 1, cut, even_cuts, last_in_row
    cdef int64_t[2] pair = [0, 0]
    cdef double best = 0
    if Measure is TwoClassGini:
        left = pair  # which can stay in registers
    memset(scores, 0, draw.count * sizeof(double))
    while not has_rows(draw, first, stride):
        first += 1
    while not has_rows(draw, last, stride):
        last -= 1
    even_cuts = ((draw.grid.first + last + 1) >> 1) - ((draw.grid.first + first + 1) >> 1)
    # Each cut is tried up to this even one, and from there every second.
    last_in_row = first - ((draw.grid.first + first) & 1)
    last_in_row += 2 * max(job.plan.thresholds - even_cuts, 0)
    for lane in range(stride):
        left[lane] = start[lane] if start else 0
    for cut in range(first, min(last_in_row + 1, last)):
        for lane in range(stride):
            left[lane] += bin_at(draw, cut, stride)[lane]
        scores[cut] = score_of(measure, scorer, left)
        best = max(best, scores[cut])
    for cut in range(last_in_row + 2, min(first + 2 * job.plan.thresholds, last), 2):
        for lane in range(stride):
            left[lane] += bin_at(draw, cut - 1, stride)[lane] + bin_at(draw, cut, stride)[lane]
        scores[cut] = score_of(measure, scorer, left)
        best = max(best, scores[cut])
    return best


cdef inline double sweep_categories(
    Measure* measure,
    const Scorer* scorer,
    const Draw* draw,
    const int64_t* start,
    int64_t* left,
    double* scores,
) noexcept nogil:
    cdef int32_t i, lane, stride = stride_of(measure, scorer.counts)
    cdef int64_t[2] pair = [0, 0]
    cdef double best = 0
    if Measure is TwoClassGini:
        left = pair
    for i in range(draw.count):
        for lane in range(stride):
            left[lane] = bin_at(draw, i, stride)[lane] + (start[lane] if start else 0)
        # Without the missing rows, an empty bin scores 0 by itself.
        scores[i] = score_of(measure, scorer, left) if not start or has_rows(draw, i, stride) else 0
        best = max(best, scores[i])
    return best


cdef inline void score_draw(
    Measure* measure,
    const Job* job,
    const Scorer* scorer,
    const Draw* draw,
    int64_t* left,
    double* scores,
) noexcept nogil:
    cdef int32_t stride = stride_of(measure, scorer.counts)
    cdef const int64_t* missing = bin_at(draw, missing_bin(draw), stride)
    cdef bint has_missing = has_rows(draw, missing_bin(draw), stride)
    cdef const int64_t* start = NULL
    cdef double* by_bin = scores + BY_BIN
    cdef double best
    cdef int _side
    scores[BEST] = scores[IS_MISSING] = 0
    if has_missing:
        scores[BEST] = scores[IS_MISSING] = score_of(measure, scorer, missing)
    for _side in range(1 + has_missing):
        if draw.of_categories:
            best = sweep_categories(measure, scorer, draw, start, left, by_bin)
        else:
            best = sweep_cells(measure, job, scorer, draw, start, left, by_bin)
        scores[BEST], start, by_bin = max(scores[BEST], best), missing, by_bin + draw.count


cdef inline int32_t first_bin(
    const Job* job, const Draw* draw, int32_t stride, const double* by_bin, double bar
) noexcept nogil:
    """That of the lowest cut or category whose score reaches the bar, or -1."""
    cdef const Lexicon* categories = job.tree.store.layout.columns[draw.column].categories
    cdef bint has_missing = has_rows(draw, missing_bin(draw), stride)
    cdef const double* with_missing = by_bin + draw.count * has_missing
    cdef int32_t i, first = -1
    for i in range(draw.count):
        if max(by_bin[i], with_missing[i]) >= bar:
            if not categories:
                return i
            if first < 0 or precedes(
                categories, code_at(draw, i, stride), code_at(draw, first, stride)
            ):
                first = i
    return first


cdef inline double threshold_at(const Draw* draw, int32_t stride, int32_t cut) noexcept nogil:
    """It goes in the middle of the empty cells, if any, that lie around the cut."""
    cdef int32_t low = cut, high = cut
    while not has_rows(draw, low, stride):
        low -= 1
    while not has_rows(draw, high + 1, stride):
        high += 1
    return threshold_between(&draw.grid, low, high)


cdef inline void describe_winner(
    Measure* measure,
    const Job* job,
    const Counts* counts,
    const Draw* draw,
    const double* scores,
    double bar,
    Choice* choice,
) noexcept nogil:
    cdef int32_t stride = stride_of(measure, counts)
    cdef int32_t i, place = first_bin(job, draw, stride, scores + BY_BIN, bar)
    cdef int64_t left = 0
    choice.split = Split(-INFINITY, INFINITY, draw.column, 1, NULL)  # "is missing"
    if place < 0:
        return
    if draw.of_categories:
        choice.split.low = choice.split.high = code_at(draw, place, stride)
    else:
        choice.split.high = threshold_at(draw, stride, place)
    if choice.has_missing:
        choice.split.missing = scores[BY_BIN + place] >= bar
    else:
        for i in range(place if draw.of_categories else 0, place + 1):
            left += weight_of(measure, counts, bin_at(draw, i, stride))
        choice.split.missing = counts.weight - left > left


cdef inline int describe_set(
    Measure* measure,
    Job* job,
    const Scorer* scorer,
    const Draw* draw,
    const double* scores,
    double bar,
    Split* split,
) except -1 nogil:
    """Ties go to one category, then to "is missing", and last to a prefix."""
    cdef int32_t place = first_bin(job, draw, scorer.counts.stride, scores + BY_BIN, bar)
    cdef uint8_t* is_left = <uint8_t*>reserve(job, &job.for_groups, missing_bin(draw) + 1)
    if place >= 0:
        memset(is_left, 0, missing_bin(draw) + 1)
        is_left[place], is_left[missing_bin(draw)] = True, scores[BY_BIN + place] < bar
    elif scores[IS_MISSING] >= bar:
        split[0] = Split(-INFINITY, INFINITY, draw.column, 1, NULL)
        return 0
    else:
        mark_first_prefix(measure, job, scorer, draw, bar, is_left)
    return test_lighter_side(measure, job, scorer.counts, draw, is_left, split)


cdef inline bint gains_enough(const Job* job, const Scorer* scorer, double best) noexcept nogil:
    cdef double tolerance = TOLERANCE * scorer.totals.loss
    cdef double gain = (best + tolerance) / scorer.counts.weight
    if not scorer.counts.classes:
        gain = gain * scorer.counts.reach * scorer.counts.reach
    return best > tolerance and gain >= job.tree.rule.min_gain


cdef int choose(Measure* measure, Job* job, const Counts* counts, Choice* choice) except -1 nogil:
    cdef Scorer scorer
    cdef const Draw* draw
    cdef const Draw* winner = NULL
    cdef const double* winning = NULL
    cdef double* scores
    cdef int64_t* left
    cdef double bar, best = 0
    cdef size_t room = 0
    cdef int32_t i
    scorer.counts = counts
    weigh_node(measure, job, &scorer)
    for i in range(counts.draw_count):
        room += count_scores(&counts.draws[i])
    left = <int64_t*>reserve(job, &job.for_scores, 8 * (counts.stride + room))
    scores = <double*>(left + counts.stride)
    for i in range(counts.draw_count):
        draw = &counts.draws[i]
        if draw.bins:
            score_draw(measure, job, &scorer, draw, left, scores)
            if draw.of_categories and job.tree.rule.tries_subsets:
                scores[BEST] = max(scores[BEST], best_prefix(measure, job, &scorer, draw))
            best = max(best, scores[BEST])
            scores += count_scores(draw)
            spend(job, <int64_t>draw.count * counts.stride)
    if not gains_enough(job, &scorer, best):
        return False
    bar, scores = best - TOLERANCE * scorer.totals.loss, <double*>(left + counts.stride)
    for i in range(counts.draw_count):
        draw = &counts.draws[i]
        if draw.bins and scores[BEST] >= bar and (not winner or draw.column < winner.column):
            winner, winning = draw, scores
        scores += count_scores(draw)
    choice.has_missing = has_rows(winner, missing_bin(winner), counts.stride)
    if winner.of_categories and job.tree.rule.tries_subsets:
        describe_set(measure, job, &scorer, winner, winning, bar, &choice.split)
    else:
        describe_winner(measure, job, counts, winner, winning, bar, choice)
    return True


cdef int choose_split(Job* job, const Counts* counts, Choice* choice) except -1 nogil:
    """Gives whether the node splits. The split's subset, if any, lasts until the next call."""
    if job.tree.rule.criterion == SQUARED_ERROR:
        return choose(<Variance*>NULL, job, counts, choice)
    if job.tree.rule.criterion == ENTROPY:
        return choose(<Information*>NULL, job, counts, choice)
    if counts.stride == 2:
        return choose(<TwoClassGini*>NULL, job, counts, choice)
    return choose(<WeightedGini*>NULL, job, counts, choice)
