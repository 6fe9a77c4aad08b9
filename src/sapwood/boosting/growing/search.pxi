# The best split of a node in one column, from its list of sums.
#
# A split's merit is the sum of G^2 / (H + ridge) over its sides, and its gain is that less the
# node's own. Gains count to seven digits, so that the rounding of gradients decides nothing. Of
# equal ones the first tried wins: the lowest column, missing values on the right, and the lowest
# threshold.

cdef extern from *:
    const double DIGITS "1e-7"

cdef enum:
    PLACE_BITS = 29  # the bits of a double beyond those digits
    SMOOTHING = 10   # a category is ranked as if it also had this many rows without a gradient
    SET_SIZE = 32    # a set holds up to this many categories, or up to a quarter of them
    FEW = 4          # so few categories cannot fit much noise

cdef struct Found:
    double gain  # 0 if no side will do
    int32_t at


cdef inline double step_of(const GrowingNode* node, double g, double h) noexcept nogil:
    return clamp(-g / h, node.low, node.high)


cdef inline double merit_of(double step, double g, double h) noexcept nogil:
    """Twice the loss that the step removes: G^2 / H, unless a constraint holds it back."""
    return -step * (2 * g + step * h)


cdef inline double allowed_step(const Grower* g, const GrowingNode* node, Sums sums) noexcept nogil:
    """The ratio -G / (H + ridge) of a part of the node's rows, as far as constraints allow."""
    return step_of(node, sums.g, curvature(g.scale, sums.h >> g.count_bits))


cdef inline double to_double(uint64_t value) noexcept nogil:
    """The inverse of `to_integer`."""
    return double_of(value + bits_of(ROUNDER)) - ROUNDER


cdef inline int64_t best_key(
    const Grower* grower, const GrowingNode* given, const Sums* sides, int64_t count, Sums start,
    double direction, bint constrained,
) noexcept nogil:
    """A side's key has its gain in the high bits, and in the low ones its place, counted downwards.

    So the loop only takes the greatest of some integers, and can use vector instructions. It runs
    on to the end of a vector, which is why every array of sums has some padding.
    """
    cdef GrowingNode node = given[0]  # copies stay in registers
    cdef double ridge = grower.scale.ridge, least = grower.scale.least
    cdef double total_g = node.total.g, total_h = node.total.h >> grower.count_bits
    cdef double g, h, right_g, right_h, step, right_step, gain, bar = fabs(node.merit) * DIGITS
    cdef uint64_t bits = grower.count_bits, mask = (<uint64_t>1 << bits) - 1, h_and_rows
    cdef int64_t fewest = grower.min_samples_leaf, most = rows_in(grower, node.total) - fewest
    cdef int64_t i, rows, key, best = 0
    for i in range((count + 3) & ~3):
        h_and_rows = <uint64_t>sides[i].h + start.h
        g, h = to_double(<uint64_t>sides[i].g + start.g), to_double(h_and_rows >> bits)
        right_g, right_h = total_g - g, max(total_h - h + ridge, least)
        h, rows = max(h + ridge, least), h_and_rows & mask
        if constrained:
            step, right_step = step_of(&node, g, h), step_of(&node, right_g, right_h)
            gain = merit_of(step, g, h) + merit_of(right_step, right_g, right_h) - node.merit
            gain = 0 if direction * (right_step - step) < 0 else gain
        else:
            gain = (g * g * right_h + right_g * right_g * h) / (h * right_h) - node.merit
        key = (bits_of(gain) + (1 << PLACE_BITS - 1) | (1 << PLACE_BITS) - 1) - i
        key = key if (gain > bar) & (rows >= fewest) & (rows <= most) & (i < count) else 0
        best = max(best, key)
    return best


cdef vectorized try_sides(
    const Grower* g, const GrowingNode* node, const Sums* sides, int64_t count, Sums start,
    int direction, Found* found,
) noexcept nogil:
    """Find the best of these left sides, to each of which `start` is added."""
    cdef int64_t key, places = (1 << PLACE_BITS) - 1
    if g.bins.constrained:
        key = best_key(g, node, sides, count, start, direction, True)
    else:
        key = best_key(g, node, sides, count, start, 0, False)
    found[0] = Found(double_of(key & ~places), ~key & places)


cdef inline void search_column(
    const Grower* g, Lane* lane, const GrowingNode* node, int32_t place, SplitInfo* best
) noexcept nogil:
    cdef const BinnedColumn* column = &g.bins.columns[place]
    cdef const Sums* sums = g.entries + node.spans[place].start
    cdef int32_t count = node.spans[place].count
    cdef Sums missing = minus(node.total, sums[count - 1])
    if count + (missing.h != 0) < 2:
        return
    if column.categories:
        try_categories(g, lane, node, place, best)
    elif count > 1:
        try_thresholds(g, node, place, Sums(0, 0), best)
        if missing.h:
            try_thresholds(g, node, place, missing, best)
    if missing.h:
        try_presence(g, lane, node, place, best)


cdef inline void try_thresholds(
    const Grower* g, const GrowingNode* node, int32_t place, Sums missing, SplitInfo* best
) noexcept nogil:
    """All of them, or one drawn between the node's values, as in extremely randomized trees."""
    cdef const Sums* sums = g.entries + node.spans[place].start
    cdef int32_t first = 0, count = node.spans[place].count - 1
    cdef uint64_t lot
    cdef Found found
    if g.draws_thresholds:
        lot = mix(g.seed + (<uint64_t>(place + 1) << 32) + (node - g.nodes))
        first, count = (lot >> 32) * count >> 32, 1
    try_sides(g, node, sums + first, count, missing, g.bins.columns[place].direction, &found)
    if found.gain > best.gain:
        first += found.at
        best[0] = SplitInfo(
            found.gain, plus(sums[first], missing), THRESHOLD, place, first, missing.h != 0
        )


cdef void try_presence(
    const Grower* g, Lane* lane, const GrowingNode* node, int32_t place, SplitInfo* best
) noexcept nogil:
    """Try the rows that have a value against those that have none.

    In a closed column, rare and unseen categories go with the missing ones, as at its other splits.
    Such a split is a plain set, which every export can write.
    """
    cdef const BinnedColumn* column = &g.bins.columns[place]
    cdef int64_t last = node.spans[place].start + node.spans[place].count - 1
    cdef CutKind kind = ALL_CATEGORIES if column.is_closed else IS_MISSING
    cdef Found found
    lane.sums[0] = g.entries[last - (column.is_closed and g.entry_bins[last] == column.bins - 1)]
    try_sides(g, node, lane.sums, 1, Sums(0, 0), 0, &found)
    if found.gain > best.gain:
        best[0] = SplitInfo(found.gain, lane.sums[0], kind, place, 0, False)


# Categories

cdef inline bint ranks_first(const Ranked* a, const Ranked* b, const Lexicon* words) noexcept nogil:
    """Ties go by value, for the codes depend on the order in which rows came."""
    return a.ratio < b.ratio or (rarely(a.ratio == b.ratio) and precedes(words, a.code, b.code))


cdef int32_t rank_categories(
    const Grower* g, const GrowingNode* node, int32_t place, Ranked* ranked
) noexcept nogil:
    """Order the node's categories by their mean gradient, and give how many there are."""
    cdef const BinnedColumn* column = &g.bins.columns[place]
    cdef const Sums* sums = g.entries + node.spans[place].start
    cdef const uint16_t* bins = g.entry_bins + node.spans[place].start
    cdef double smoothing = max(SMOOTHING * g.scale.row_h, 1.0)
    cdef int32_t i, at, gap = 1, count = 0, fewest = fewest_category_rows(g)
    cdef int32_t listed = node.spans[place].count
    cdef Ranked moving
    cdef Sums own
    for i in range(listed - (bins[listed - 1] == column.bins - 1)):
        own = minus(sums[i], sums[i - 1])
        ranked[count].ratio = own.g / ((own.h >> g.count_bits) + smoothing)
        ranked[count].entry, ranked[count].code = i, <int32_t>column.marks[bins[i]]
        count += rows_in(g, own) >= fewest
    while 9 * gap < count:  # Shell's sort, which is an insertion sort for a few categories
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            moving, at = ranked[i], i
            while at >= gap and ranks_first(&moving, &ranked[at - gap], column.categories):
                ranked[at] = ranked[at - gap]
                at -= gap
            ranked[at] = moving
        gap //= 3
    return count


cdef void try_categories(
    const Grower* g, Lane* lane, const GrowingNode* node, int32_t place, SplitInfo* best
) noexcept nogil:
    """Try each category alone, and sets from both ends of their order."""
    cdef const Pair* sums = <Pair*>g.entries + node.spans[place].start
    cdef int32_t i, count = rank_categories(g, node, place, lane.ranked)
    cdef int32_t largest = min(count, max(<int32_t>SET_SIZE, count // 4))
    cdef Pair* sides = <Pair*>lane.sums
    cdef Pair lowest = no_pair(), highest = no_pair()
    cdef Found found
    for i in range(count):
        sides[i] = sums[lane.ranked[i].entry] - sums[lane.ranked[i].entry - 1]
    for i in range(largest):
        lowest, highest = lowest + sides[i], highest + sides[count - 1 - i]
        sides[count + i], sides[count + largest + i] = lowest, highest
    try_sides(g, node, lane.sums, count + 2 * largest, Sums(0, 0), 0, &found)
    if not found.gain:
        return
    best[0] = SplitInfo(found.gain, lane.sums[found.at], ONE_CATEGORY, place, found.at, False)
    if found.at >= count:
        best.kind = LOWEST_CATEGORIES if found.at < count + largest else HIGHEST_CATEGORIES
        best.cut = (found.at - count) % largest + 1
    if count > FEW:
        best.gain *= trust(g, node, lane.sums, count)


cdef double trust(
    const Grower* g, const GrowingNode* node, const Sums* categories, int32_t count
) noexcept nogil:
    """The best of very many sets gains much even on noise. So this gives the share of the gain to
    believe: that part of the categories' differences which noise does not account for."""
    cdef double mean = node.total.g / max(<double>(node.total.h >> g.count_bits), 1.0)
    cdef double h, inverse, deviation, differences = 0, freedom = -<double>FEW
    cdef int32_t i
    for i in range(count):
        h = categories[i].h >> g.count_bits
        deviation, inverse = categories[i].g - mean * h, 1 / max(h + g.scale.ridge, g.scale.least)
        differences += deviation * deviation * inverse
        freedom += h * inverse
    freedom = max(freedom, 0.0) * g.noise
    return 1 - freedom / differences if differences > freedom else freedom == 0
