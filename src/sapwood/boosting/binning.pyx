from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, ldexp
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from sapwood.boosting.job cimport (
    MAX_CATEGORIES,
    NEXT,
    BinnedColumn,
    Binner,
    Lane,
    Step,
    fewest_category_rows,
    in_order,
    on_rows,
    repeat,
    shared,
    take,
)
from sapwood.boosting.losses cimport Sums
from sapwood.kernels.intrinsics cimport bit_length, prefetch
from sapwood.kernels.sorting cimport ends_run, id_of, order_key, sort_begin, sort_run, value_of_key
from sapwood.store.rows cimport row_at, value_at, values_of


cdef enum:
    READ_WORK = 8
    SORT_WORK = 3   # of what the sort counts as one step
    WIDE = 32       # a gap is wide if it is this many times the usual one between a column's values
    GAP_SHARE = 16  # at most one bin in this many ends early at a wide gap

cdef Step[5] BINNING = [next_column, measure_rows, list_bins, clear_histograms, NULL]
cdef Step[9] NUMBERS = [
    read_column, find_keys, sort_keys, find_distinct, find_gaps, find_edges, end_edges, keep_column,
    NULL,
]
cdef Step[7] CATEGORIES = [
    read_column, start_counts, count_codes, choose_categories, end_categories, keep_column, NULL
]


cdef inline BinnedColumn* at_hand(const Fit* fit) noexcept nogil:
    return &fit.bins.columns[fit.bins.column_count]


cdef Outcome bin_columns(Fit* fit) noexcept nogil:
    cdef Binner* binner = &fit.binner
    binner.given, fit.bins.column_count = fit.bins.column_count, 0
    binner.values, binner.unsorted = fit.member.scores, <uint64_t*>fit.member.errors
    binner.keys = binner.sorter.spare = <uint64_t*>fit.grower.gradients
    binner.entries = binner.keys + fit.rows.count
    return take(fit, BINNING)


cdef Outcome next_column(Fit* fit) noexcept nogil:
    cdef Binner* binner = &fit.binner
    if binner.at == binner.given:
        return NEXT
    at_hand(fit)[0] = fit.bins.columns[binner.at]
    binner.at += 1
    binner.present = binner.run = binner.longest = binner.distinct = 0
    binner.reserved = binner.filled = 0
    return repeat(fit, CATEGORIES) if at_hand(fit).categories else repeat(fit, NUMBERS)


cdef Outcome read_column(Fit* fit) noexcept nogil:
    return on_rows(fit, read_values, READ_WORK)


cdef void read_values(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const uint32_t* slots = fit.member.result.slots
    cdef int32_t column = at_hand(fit).column
    cdef int64_t row
    for row in range(begin, end):
        prefetch(values_of(row_at(fit.store, slots[min(row + 16, end - 1)])) + column)
        fit.binner.values[row] = value_at(fit.store, slots[row], column)


cdef Outcome keep_column(Fit* fit) noexcept nogil:
    """Keep the column at hand, whose marks are now known, unless all rows fall in one bin.

    Its fullest bin of values is `column.common`, with `binner.longest` rows.
    """
    cdef BinnedColumn* column = at_hand(fit)
    cdef int32_t most = max(fit.binner.longest, fit.rows.count - fit.binner.present)
    if most == fit.rows.count:
        return NEXT
    if most > fit.binner.longest:
        column.common = column.bins
    if 10 * <int64_t>most < 7 * <int64_t>fit.rows.count:
        column.common = -1
    column.first = fit.bins.total_bins
    fit.bins.total_bins += column.bins + 1
    fit.bins.constrained |= column.direction != 0
    fit.bins.column_count += 1
    return on_rows(fit, assign_bins, 2 if column.categories else 8)


cdef inline int32_t bin_of(const BinnedColumn* column, double value) noexcept nogil:
    """The first bin whose edge is not below the value. The last edge is infinite."""
    cdef int32_t half, at = 0, count = column.bins
    while count > 1:
        half = count >> 1
        at += half * (column.marks[at + half - 1] < value)
        count -= half
    return at


cdef void assign_bins(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef BinnedColumn column = fit.bins.columns[fit.bins.column_count - 1]
    cdef int64_t row
    cdef double value
    for row in range(begin, end):
        value = fit.binner.values[row]
        if value != value:
            column.by_row[row] = column.bins
        elif column.categories:
            column.by_row[row] = min(~fit.binner.numbering[<int32_t>value], column.bins - 1)
        else:
            column.by_row[row] = bin_of(&column, value)


# Numbers: a radix sort, then passes over the runs of equal values

cdef Outcome find_keys(Fit* fit) noexcept nogil:
    return in_order(fit, make_keys, fit.rows.count, 2)


cdef void make_keys(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const double* values = fit.binner.values
    cdef int64_t row, present = fit.binner.present
    for row in range(begin, end):
        fit.binner.unsorted[present] = order_key(values[row])
        present += values[row] == values[row]
    fit.binner.present = present


cdef Outcome sort_keys(Fit* fit) noexcept nogil:
    """The length of this pass is not known in advance, so its task ends it."""
    sort_begin(&fit.binner.sorter, fit.binner.unsorted, fit.binner.entries, fit.binner.present)
    return in_order(fit, go_on_sorting, <int64_t>1 << 40, SORT_WORK)


cdef void go_on_sorting(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t budget = end - begin
    if sort_run(&fit.binner.sorter, &budget):
        lane.end = end
    fit.spent -= SORT_WORK * budget  # what was left over, or overdrawn


cdef Outcome find_distinct(Fit* fit) noexcept nogil:
    fit.binner.light_rows = fit.binner.present
    return in_order(fit, survey_runs, fit.binner.present, 2)


cdef void survey_runs(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Leave each distinct value at the front of `keys`, and in `entries` the rows up to it."""
    cdef Binner* binner = &fit.binner
    cdef uint64_t key
    cdef int32_t run = binner.run
    cdef int64_t at
    for at in range(begin, end):
        run += 1
        if at + 1 == binner.present or ends_run(binner.entries, at):
            key = binner.unsorted[id_of(binner.entries[at])]
            binner.keys[binner.distinct], binner.entries[binner.distinct] = key, at + 1
            binner.distinct += 1
            if run > binner.longest:
                binner.longest, binner.commonest = run, value_of_key(key)
            if is_heavy(fit, run):
                binner.reserved += 1
                binner.light_rows -= run
            run = 0
    binner.run = run


cdef inline bint is_heavy(const Fit* fit, int64_t run) noexcept nogil:
    return run * fit.recipe.max_bins >= fit.binner.present


cdef inline int64_t rows_of(const Binner* binner, int64_t at) noexcept nogil:
    return binner.entries[at] - (binner.entries[at - 1] if at else 0)


cdef inline double width_of_gap(const Fit* fit, int64_t at) noexcept nogil:
    """The gap after this distinct value, as a multiple of `wide_gap`; 0 if it is not a wide one.

    It counts for more beside a repeated value, which may be a marker such as -999.
    """
    cdef const Binner* binner = &fit.binner
    cdef int64_t repeats = max(rows_of(binner, at), rows_of(binner, at + 1))
    cdef int64_t below = binner.entries[at]
    cdef double gap = value_of_key(binner.keys[at + 1]) / 2 - value_of_key(binner.keys[at]) / 2
    if gap * min(repeats, 4) < binner.wide_gap:
        return 0
    if min(below, binner.present - below) < fit.grower.min_samples_leaf:  # no split could use it
        return 0
    return min(gap / binner.wide_gap * min(repeats, 64), 1e18)


cdef Outcome find_gaps(Fit* fit) noexcept nogil:
    """The values on the two sides of a wide gap are unlike, and should not share a bin."""
    cdef Binner* binner = &fit.binner
    cdef int32_t low = binner.distinct // 4, high = binner.distinct - 1 - low
    memset(binner.counts, 0, sizeof(binner.counts))
    if binner.distinct <= fit.recipe.max_bins:  # every value gets its own bin anyway
        binner.wide_gap = INFINITY
        return NEXT
    binner.wide_gap = value_of_key(binner.keys[high]) / 2 - value_of_key(binner.keys[low]) / 2
    binner.wide_gap = max(binner.wide_gap / (high - low) * WIDE, DBL_MIN)
    return in_order(fit, count_gaps, binner.distinct - 1, 2)


cdef void count_gaps(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Count the wide gaps by the number of bits in their widths."""
    cdef double width
    cdef int64_t at
    for at in range(begin, end):
        width = width_of_gap(fit, at)
        if width >= 1:
            fit.binner.counts[bit_length(<uint64_t>width)] += 1


cdef Outcome find_edges(Fit* fit) noexcept nogil:
    """Keep a bin back for each wide gap, or if there are too many, for the widest."""
    cdef Binner* binner = &fit.binner
    cdef int32_t bits = 62, room = (fit.recipe.max_bins + GAP_SHARE - 1) // GAP_SHARE
    while bits and binner.counts[bits] <= room:
        room -= binner.counts[bits]
        binner.reserved += binner.counts[bits]
        bits -= 1
    binner.least_width = ldexp(1, bits)
    return in_order(fit, place_edges, max(binner.distinct - 1, 0), 5)


cdef void place_edges(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """A heavy value gets a bin of its own, and a wide gap an edge. The other bins fill evenly."""
    cdef Binner* binner = &fit.binner
    cdef BinnedColumn* column = at_hand(fit)
    cdef int64_t at, room
    cdef double below, above, edge
    cdef bint heavy, heavy_next, wide
    for at in range(begin, end):
        room, wide = fit.recipe.max_bins - column.bins, width_of_gap(fit, at) >= binner.least_width
        heavy = is_heavy(fit, rows_of(binner, at))
        heavy_next = is_heavy(fit, rows_of(binner, at + 1))
        binner.reserved -= heavy + wide
        binner.filled += 0 if heavy else rows_of(binner, at)
        if room > 1 and (
            binner.distinct - at <= room  # every value that is left can have its own bin
            or heavy
            or wide
            or binner.filled * (room - binner.reserved) * (1 + heavy_next) >= binner.light_rows
        ):
            below, above = value_of_key(binner.keys[at]), value_of_key(binner.keys[at + 1])
            edge = below / 2 + above / 2
            column.marks[column.bins] = edge if below <= edge < above else below
            column.bins += 1
            binner.light_rows -= binner.filled
            binner.filled = 0


cdef Outcome end_edges(Fit* fit) noexcept nogil:
    cdef BinnedColumn* column = at_hand(fit)
    column.marks[column.bins] = INFINITY
    column.bins += 1
    column.common = bin_of(column, fit.binner.commonest)
    return NEXT


# Categories. Each pass is over the rows, so that codes without rows do not change a fit's work.

cdef Outcome start_counts(Fit* fit) noexcept nogil:
    return in_order(fit, clear_counts, fit.rows.count, 1)


cdef void clear_counts(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t row
    for row in range(begin, end):
        if fit.binner.values[row] == fit.binner.values[row]:
            fit.binner.numbering[<int32_t>fit.binner.values[row]] = 0


cdef Outcome count_codes(Fit* fit) noexcept nogil:
    memset(fit.binner.counts, 0, sizeof(fit.binner.counts))
    fit.binner.least_rows = fewest_category_rows(&fit.grower)
    return in_order(fit, count_categories, fit.rows.count, 4)


cdef void count_categories(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Also count, in `counts[k]`, the categories that reach 2^k rows."""
    cdef Binner* binner = &fit.binner
    cdef int32_t rows
    cdef int64_t row
    for row in range(begin, end):
        if fit.binner.values[row] == fit.binner.values[row]:
            rows = binner.numbering[<int32_t>fit.binner.values[row]] + 1
            binner.numbering[<int32_t>fit.binner.values[row]] = rows
            binner.present += 1
            if not rows & (rows - 1):
                binner.counts[bit_length(rows) - 1] += 1


cdef Outcome choose_categories(Fit* fit) noexcept nogil:
    cdef int power = 0
    while fit.binner.counts[power] > MAX_CATEGORIES:
        power += 1
    fit.binner.least_rows = max(fit.binner.least_rows, 1 << power)
    return in_order(fit, number_categories, fit.rows.count, 2)


cdef void number_categories(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Binner* binner = &fit.binner
    cdef BinnedColumn* column = at_hand(fit)
    cdef int64_t row
    cdef int32_t code, rows
    for row in range(begin, end):
        if fit.binner.values[row] != fit.binner.values[row]:
            continue
        code = <int32_t>fit.binner.values[row]
        if binner.numbering[code] < 0:
            continue
        rows, binner.numbering[code] = binner.numbering[code], ~(<int32_t>MAX_CATEGORIES)
        if rows >= binner.least_rows:
            if rows > binner.longest:
                binner.longest, column.common = rows, column.bins
            binner.filled += rows
            binner.numbering[code], column.marks[column.bins] = ~column.bins, code
            column.bins += 1


cdef Outcome end_categories(Fit* fit) noexcept nogil:
    cdef BinnedColumn* column = at_hand(fit)
    if not column.bins:
        fit.binner.longest, column.common = fit.binner.present, 0
    column.is_closed = 0 < column.bins < 256 and fit.binner.filled >= 0.99 * fit.binner.present
    column.bins += 1  # for all the rarer ones
    return NEXT


# Each row's list of bins. It leaves out the common ones, which makes one-hot tables cheap.

cdef Outcome measure_rows(Fit* fit) noexcept nogil:
    return on_rows(fit, measure_lists, fit.bins.column_count)


cdef void measure_lists(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const BinnedColumn* columns = fit.bins.columns
    cdef int32_t place, length
    cdef int64_t row
    for row in range(begin, end):
        length = 0
        for place in range(fit.bins.column_count):
            length += columns[place].by_row[row] != columns[place].common
        lane.longest = max(lane.longest, length)


cdef Outcome list_bins(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.bins.stride = max(fit.bins.stride, fit.lanes[at].longest)
    fit.bins.lists_are_wide = fit.bins.total_bins + fit.bins.stride > 0xFFFF
    return on_rows(fit, fill_lists, 3 * fit.bins.column_count)


cdef inline void put(Fit* fit, int64_t at, int32_t number) noexcept nogil:
    if fit.bins.lists_are_wide:
        (<uint32_t*>fit.bins.listed)[at] = number
    else:
        (<uint16_t*>fit.bins.listed)[at] = number


cdef void fill_lists(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """A short list is filled up with bins past the last column's, which nothing reads."""
    cdef const BinnedColumn* columns = fit.bins.columns
    cdef int32_t place, length, number
    cdef int64_t row
    for row in range(begin, end):
        length = 0
        for place in range(fit.bins.column_count):
            number = columns[place].by_row[row]
            if length < fit.bins.stride:
                put(fit, row * fit.bins.stride + length, columns[place].first + number)
            length += number != columns[place].common
        for place in range(length, fit.bins.stride):
            put(fit, row * fit.bins.stride + place, fit.bins.total_bins + place)


cdef Outcome clear_histograms(Fit* fit) noexcept nogil:
    return shared(fit, clear_bins, fit.bins.total_bins + fit.bins.stride, 4)


cdef void clear_bins(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        memset(fit.lanes[at].histogram + begin, 0, (end - begin) * sizeof(Sums))
