# The bins of a column of numbers: a sort, and then passes over its distinct values.

cdef enum:
    SORT_WORK = 3   # of what the sort counts as one step
    WIDE = 32       # a gap is wide if it is this many times the usual one between a column's values
    GAP_SHARE = 16  # at most one bin in this many ends early at a wide gap

cdef Step[7] NUMBERS = [
    read_column, sort_keys, find_distinct, find_gaps, find_edges, end_edges, NULL
]


cdef Outcome sort_keys(Fit* fit) noexcept nogil:
    """The length of this pass is not known in advance, so its task ends it."""
    cdef Binner* binner = binner_of(fit)
    sort_begin(&binner.sorter, binner.keys, binner.entries, fit.rows.count)
    return in_order(fit, go_on_sorting, <int64_t>1 << 40, SORT_WORK)


cdef void go_on_sorting(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t budget = end - begin
    if sort_run(&binner_of(fit).sorter, &budget):
        lane.end = end
    fit.spent -= SORT_WORK * budget  # what was left over, or overdrawn


cdef Outcome find_distinct(Fit* fit) noexcept nogil:
    cdef Binner* binner = binner_of(fit)
    cdef int32_t middle, missing = fit.rows.count
    while binner.present < missing:  # the missing values come last
        middle = binner.present + (missing - binner.present) // 2
        if binner.keys[id_of(binner.entries[middle])] == MISSING_KEY:
            missing = middle
        else:
            binner.present = middle + 1
    binner.heavy = (<int64_t>binner.present + fit.recipe.max_bins - 1) // fit.recipe.max_bins
    binner.light_rows = binner.present
    binner.distinct = binner.reserved = binner.below[0] = 0
    return in_order(fit, survey_runs, binner.present, 3)


cdef void survey_runs(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Binner* binner = binner_of(fit)
    cdef const uint64_t* entries = binner.entries
    cdef const uint64_t* keys = binner.keys
    cdef int32_t* below = binner.below
    cdef int64_t at, run, distinct = binner.distinct, last = binner.present - 1
    for at in range(begin, end):
        prefetch(keys + id_of(entries[min(at + 32, last)]))
        if at == last or ends_run(entries, at):
            binner.values[distinct] = value_of_key(keys[id_of(entries[at])])
            run, below[distinct + 1] = at + 1 - below[distinct], at + 1
            distinct += 1
            if rarely(run >= binner.heavy):
                binner.reserved += 1
                binner.light_rows -= run
    binner.distinct = distinct


cdef inline int64_t rows_of(const Binner* binner, int64_t at) noexcept nogil:
    return binner.below[at + 1] - binner.below[at]


cdef inline double width_of_gap(const Fit* fit, const Binner* binner, int64_t at) noexcept nogil:
    """The gap after this distinct value, as a multiple of `wide_gap`; 0 if it is not a wide one.

    It counts for more beside a repeated value, which may be a marker such as -999.
    """
    cdef double gap = binner.values[at + 1] / 2 - binner.values[at] / 2
    cdef int64_t repeats, below
    if not rarely(gap * 4 >= binner.wide_gap):
        return 0
    repeats, below = max(rows_of(binner, at), rows_of(binner, at + 1)), binner.below[at + 1]
    if gap * min(repeats, 4) < binner.wide_gap:
        return 0
    if min(below, binner.present - below) < fit.grower.min_samples_leaf:  # no split could use it
        return 0
    return min(gap / binner.wide_gap * min(repeats, 64), 1e18)


cdef Outcome find_gaps(Fit* fit) noexcept nogil:
    """The values on the two sides of a wide gap are unlike, and should not share a bin."""
    cdef Binner* binner = binner_of(fit)
    cdef int32_t low = binner.distinct // 4, high = binner.distinct - 1 - low
    if binner.distinct <= fit.recipe.max_bins:  # every value gets its own bin anyway
        binner.wide_gap = INFINITY
        return NEXT
    binner.wide_gap = binner.values[high] / 2 - binner.values[low] / 2
    binner.wide_gap = max(binner.wide_gap / (high - low) * WIDE, DBL_MIN)
    return in_order(fit, count_gaps, binner.distinct - 1, 1)


cdef void count_gaps(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Count the wide gaps by the number of bits in their widths."""
    cdef Binner* binner = binner_of(fit)
    cdef double width
    cdef int64_t at
    for at in range(begin, end):
        width = width_of_gap(fit, binner, at)
        if width >= 1:
            binner.counts[bit_length(<uint64_t>width)] += 1


cdef Outcome find_edges(Fit* fit) noexcept nogil:
    """Keep a bin back for each wide gap, or if there are too many, for the widest."""
    cdef Binner* binner = binner_of(fit)
    cdef int32_t bits = 62, room = (fit.recipe.max_bins + GAP_SHARE - 1) // GAP_SHARE
    while bits and binner.counts[bits] <= room:
        room -= binner.counts[bits]
        binner.reserved += binner.counts[bits]
        bits -= 1
    binner.least_width = ldexp(1, bits)
    return in_order(fit, place_edges, max(binner.distinct - 1, 0), 3)


cdef void place_edges(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """A heavy value gets a bin of its own, and a wide gap an edge. The other bins fill evenly."""
    cdef Binner* binner = binner_of(fit)
    cdef int64_t at, filled = binner.filled, reserved = binner.reserved
    cdef int64_t room = fit.recipe.max_bins - binner.column.bins
    cdef double below, above, edge
    cdef bint heavy, heavy_next, wide
    for at in range(begin, end):
        wide = width_of_gap(fit, binner, at) >= binner.least_width
        heavy = rarely(rows_of(binner, at) >= binner.heavy)
        heavy_next = rarely(rows_of(binner, at + 1) >= binner.heavy)
        reserved -= heavy + wide
        filled += 0 if heavy else rows_of(binner, at)
        if room > 1 and (
            binner.distinct - at <= room  # every value that is left can have its own bin
            or heavy
            or wide
            or filled * (room - reserved) * (1 + heavy_next) >= binner.light_rows
        ):
            below, above = binner.values[at], binner.values[at + 1]
            edge = below / 2 + above / 2
            end_bin(binner, edge if below <= edge < above else below, binner.below[at + 1])
            binner.light_rows -= filled
            filled, room = 0, room - 1
    binner.filled, binner.reserved = filled, reserved


cdef void end_bin(Binner* binner, double edge, int32_t stop) noexcept nogil:
    cdef BinnedColumn* column = &binner.column
    cdef int32_t rows = stop - (binner.stops[column.bins - 1] if column.bins else 0)
    if rows > binner.fullest:
        binner.fullest, column.common = rows, column.bins
    column.marks[column.bins], binner.stops[column.bins] = edge, stop
    column.bins += 1


cdef Outcome end_edges(Fit* fit) noexcept nogil:
    cdef Binner* binner = binner_of(fit)
    end_bin(binner, INFINITY, binner.present)
    binner.column.distinct = binner.distinct
    binner.bin, binner.stops[binner.column.bins] = 0, fit.rows.count
    return in_order(fit, assign_numbers, fit.rows.count, 2)


cdef void assign_numbers(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """In their sorted order, the rows of each bin lie together."""
    cdef Binner* binner = binner_of(fit)
    cdef int64_t at, stop
    while begin < end:
        stop = min(end, <int64_t>binner.stops[binner.bin])
        for at in range(begin, stop):
            binner.by_row[id_of(binner.entries[at])] = binner.bin
        begin = stop
        binner.bin += stop < end
