from libc.stdint cimport int64_t, uint16_t, uint64_t

from sapwood.boosting.job cimport (
    ALL_CATEGORIES,
    HIGHEST_CATEGORIES,
    IS_MISSING,
    LOWEST_CATEGORIES,
    ONE_CATEGORY,
    THRESHOLD,
    BinnedColumn,
    CutKind,
    fewest_category_rows,
    minus,
    plus,
    rows_in,
)
from sapwood.boosting.losses cimport clamp, curvature
from sapwood.kernels.hashing cimport mix
from sapwood.kernels.intrinsics cimport rarely
from sapwood.table.vocabulary cimport Lexicon, precedes


cdef enum:
    SMOOTHING = 10  # a category is ranked as if it also had this many rows without a gradient
    SET_SIZE = 32   # a set holds up to this many categories, or up to a quarter of them
    FEW = 4         # so few categories cannot fit much noise

# A search's state. A split's merit is the sum of G^2 / (H + ridge) over its sides.
cdef struct Search:
    Sums total
    double ridge
    double least
    int bits        # the low bits of `Sums.h` that count rows, and their mask
    int64_t mask
    int64_t fewest  # the left side must have from `fewest` to `most` rows
    int64_t most
    double bar      # the merit to beat
    double merit    # of the best so far
    SplitInfo best


cdef double allowed_step(const Grower* g, const GrowingNode* node, Sums sums) noexcept nogil:
    cdef double step = -sums.g / curvature(g.scale, sums.h >> g.count_bits)
    return clamp(step, node.low, node.high)


cdef double allowed_merit(const Grower* g, const GrowingNode* node, Sums sums) noexcept nogil:
    cdef double step = allowed_step(g, node, sums)
    return -step * (2 * sums.g + step * curvature(g.scale, sums.h >> g.count_bits))


cdef inline double bar_above(double merit) noexcept nogil:
    """What a split must exceed to count as better. Under constraints a merit can be negative."""
    return max(merit * BETTER, merit / BETTER)


cdef inline bint improves(
    const Grower* g, const GrowingNode* node, Search* s, Sums left, int direction, bint constrained
) noexcept nogil:
    """Whether this left side is the best so far. If so, the caller says how to get it."""
    cdef Sums right = minus(s.total, left)
    cdef double merit, left_g = left.g, right_g = right.g
    cdef double left_h = max((left.h >> s.bits) + s.ridge, s.least)
    cdef double right_h = max((right.h >> s.bits) + s.ridge, s.least)
    if constrained:
        merit = allowed_merit(g, node, left) + allowed_merit(g, node, right)
        if merit <= s.bar:
            return False
        if direction * (allowed_step(g, node, right) - allowed_step(g, node, left)) < 0:
            return False
    else:
        merit = left_g * left_g * right_h + right_g * right_g * left_h
        if not rarely(merit > s.bar * (left_h * right_h)):  # which spares a division
            return False
        merit /= left_h * right_h
    s.merit, s.bar, s.best.left = merit, bar_above(merit), left
    return True


cdef inline void try_side(
    const Grower* g, const GrowingNode* node, Search* s, Sums left, CutKind kind, int32_t cut
) noexcept nogil:
    if s.fewest <= left.h & s.mask <= s.most and improves(g, node, s, left, 0, g.bins.constrained):
        s.best.kind, s.best.cut, s.best.missing_left = kind, cut, False


cdef inline int32_t try_thresholds(
    const Grower* g, const GrowingNode* node, Search* search, const Sums* entries, int32_t count,
    Sums left, int direction, bint constrained,
) noexcept nogil:
    """The last entry on the left of a better split; -1 if there is none."""
    cdef Search s = search[0]  # a copy stays in registers
    cdef int32_t i, found = -1
    for i in range(count - 1):
        left = plus(left, entries[i])
        if left.h & s.mask < s.fewest:
            continue
        if left.h & s.mask > s.most:
            break
        if improves(g, node, &s, left, direction, constrained):
            found = i
    search.merit, search.bar, search.best.left = s.merit, s.bar, s.best.left
    return found


cdef int32_t try_drawn_threshold(
    const Grower* g, const GrowingNode* node, Search* s, int32_t place, int32_t count, Sums left
) noexcept nogil:
    """The same for one random threshold between the node's values, as in extremely random trees."""
    cdef const Sums* entries = g.entries + node.spans[place].start
    cdef uint64_t lot = mix(g.seed + (<uint64_t>(place + 1) << 32) + (node - g.nodes))
    cdef int32_t i, drawn = (lot >> 32) * (count - 1) >> 32
    if count < 2:
        return -1
    for i in range(drawn + 1):
        left = plus(left, entries[i])
    if s.fewest <= left.h & s.mask <= s.most:
        if improves(g, node, s, left, g.bins.columns[place].direction, g.bins.constrained):
            return drawn
    return -1


cdef SplitInfo search_column(
    const Grower* g, Lane* lane, const GrowingNode* node, int32_t place
) noexcept nogil:
    cdef const BinnedColumn* column = &g.bins.columns[place]
    cdef const Sums* entries = g.entries + node.spans[place].start
    cdef const uint16_t* bins = g.entry_bins + node.spans[place].start
    cdef int32_t side, found, count = node.spans[place].count
    cdef bint has_missing = bins[count - 1] == column.bins
    cdef double trust = 1
    cdef Sums start
    cdef Search s
    s.best = SplitInfo(0, Sums(0, 0), THRESHOLD, place, 0, False)
    if count < 2:
        return s.best
    s.total, s.ridge, s.least = node.total, g.scale.ridge, g.scale.least
    s.bits, s.mask = g.count_bits, (<int64_t>1 << g.count_bits) - 1
    s.fewest = g.min_samples_leaf
    s.most = rows_in(g, node.total) - s.fewest
    s.merit, s.bar = node.merit, bar_above(node.merit)
    count -= has_missing
    if column.categories:
        trust = try_categories(g, node, &s, place, lane.ranked)
    for side in range(0 if column.categories else 1 + has_missing):
        start = entries[count] if side else Sums(0, 0)
        if g.draws_thresholds:
            found = try_drawn_threshold(g, node, &s, place, count, start)
        elif g.bins.constrained:
            found = try_thresholds(g, node, &s, entries, count, start, column.direction, True)
        else:
            found = try_thresholds(g, node, &s, entries, count, start, 0, False)
        if found >= 0:
            # Cut midway through the bins that are empty here. Without missing values to learn
            # from, they go with the most rows.
            s.best.cut = (bins[found] + bins[found + 1] - 1) // 2
            s.best.missing_left = side
            if not has_missing:
                s.best.missing_left = 2 * rows_in(g, s.best.left) > rows_in(g, node.total)
    s.best.gain = (s.merit - node.merit) * trust
    if has_missing:
        s.merit = node.merit + s.best.gain
        s.bar = bar_above(s.merit)
        try_presence(g, node, &s, column, entries, bins, count)
    return s.best


cdef void try_presence(
    const Grower* g, const GrowingNode* node, Search* s, const BinnedColumn* column,
    const Sums* entries, const uint16_t* bins, int32_t missing,
) noexcept nogil:
    """Try the rows that have a value against those of the entry `missing`.

    In a closed column, rare and unseen categories go with the missing ones, as at its other splits.
    Such a split is a plain set, which every export can write.
    """
    cdef CutKind kind = ALL_CATEGORIES if column.is_closed else IS_MISSING
    cdef Sums left = minus(node.total, entries[missing])
    if column.is_closed and bins[missing - 1] == column.bins - 1:
        left = minus(left, entries[missing - 1])
    try_side(g, node, s, left, kind, 0)
    if s.best.kind == kind:
        s.best.gain = s.merit - node.merit


# Categories

cdef inline bint ranks_first(const Ranked* a, const Ranked* b, const Lexicon* words) noexcept nogil:
    """Ties go by value, for the codes depend on the order in which rows came."""
    return a.ratio < b.ratio or (rarely(a.ratio == b.ratio) and precedes(words, a.code, b.code))


cdef int32_t rank_categories(
    const Grower* g, const GrowingNode* node, int32_t place, Ranked* ranked
) noexcept nogil:
    cdef const BinnedColumn* column = &g.bins.columns[place]
    cdef const Sums* entries = g.entries + node.spans[place].start
    cdef const uint16_t* bins = g.entry_bins + node.spans[place].start
    cdef double smoothing = max(SMOOTHING * g.scale.row_h, 1.0)
    cdef int32_t i, at, gap = 1, count = 0, fewest = fewest_category_rows(g)
    cdef Ranked moving
    for i in range(node.spans[place].count):
        if bins[i] < column.bins - 1 and rows_in(g, entries[i]) >= fewest:
            ranked[count].ratio = entries[i].g / ((entries[i].h >> g.count_bits) + smoothing)
            ranked[count].entry, ranked[count].code = i, <int32_t>column.marks[bins[i]]
            count += 1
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


cdef double try_categories(
    const Grower* g, const GrowingNode* node, Search* s, int32_t place, Ranked* ranked
) noexcept nogil:
    """Try each category alone, and sets from both ends of their order.

    The best of very many sets gains much even on noise. So this gives the share of the gain to
    believe: that part of the categories' differences which noise does not account for.
    """
    cdef const Sums* entries = g.entries + node.spans[place].start
    cdef int32_t i, count = rank_categories(g, node, place, ranked)
    cdef int32_t largest = min(count, max(<int32_t>SET_SIZE, count // 4))
    cdef double mean = node.total.g / max(<double>(node.total.h >> s.bits), 1.0)
    cdef double h, deviation, differences = 0, freedom = -<double>FEW
    cdef Sums left = Sums(0, 0)
    for i in range(count):
        try_side(g, node, s, entries[ranked[i].entry], ONE_CATEGORY, i)
    for i in range(largest):
        left = plus(left, entries[ranked[i].entry])
        try_side(g, node, s, left, LOWEST_CATEGORIES, i + 1)
    left = Sums(0, 0)
    for i in range(largest):
        left = plus(left, entries[ranked[count - 1 - i].entry])
        try_side(g, node, s, left, HIGHEST_CATEGORIES, i + 1)
    if count <= FEW:
        return 1
    for i in range(count):
        h = entries[ranked[i].entry].h >> s.bits
        deviation = entries[ranked[i].entry].g - mean * h
        differences += deviation * deviation / max(h + s.ridge, s.least)
        freedom += h / max(h + s.ridge, s.least)
    freedom = max(freedom, 0.0) * g.noise
    return 1 - freedom / differences if differences > freedom else freedom == 0
