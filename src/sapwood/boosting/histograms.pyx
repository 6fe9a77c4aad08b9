from libc.stdint cimport uint16_t, uint32_t

from sapwood.boosting.job cimport (
    BinnedColumn,
    Bud,
    Pair,
    Span,
    Sums,
    add_pair,
    load_pair,
    minus,
    plus,
    rows_in,
)
from sapwood.kernels.intrinsics cimport prefetch


ctypedef fused Number:
    uint16_t
    uint32_t

cdef enum:
    AHEAD = 12  # rows whose lists are being loaded


cdef inline void count_listed(
    const Fit* fit, const Number* listed, Sums* histogram, int64_t begin, int64_t end
) noexcept nogil:
    cdef const uint32_t* rows = fit.orders[fit.buds[fit.smaller].depth & 1]
    cdef const Sums* gradients = fit.gradients
    cdef const Number* bins
    cdef size_t row, at, stride = fit.stride
    cdef int64_t i
    cdef Pair pair
    for i in range(begin, end):
        row = rows[min(i + AHEAD, end - 1)]
        prefetch(listed + row * stride)
        prefetch(gradients + row)
        row = rows[i]
        bins, pair, at = listed + row * stride, load_pair(gradients + row), 0
        while at + 4 <= stride:
            add_pair(histogram + bins[at], pair)
            add_pair(histogram + bins[at + 1], pair)
            add_pair(histogram + bins[at + 2], pair)
            add_pair(histogram + bins[at + 3], pair)
            at += 4
        while at < stride:
            add_pair(histogram + bins[at], pair)
            at += 1


cdef void count_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    if fit.lists_are_wide:
        count_listed(fit, <uint32_t*>fit.listed, lane.histogram, begin, end)
    else:
        count_listed(fit, <uint16_t*>fit.listed, lane.histogram, begin, end)


cdef void reserve_spans(Fit* fit) noexcept nogil:
    cdef Bud* smaller = &fit.buds[fit.smaller]
    cdef const Span* parent = fit.buds[fit.at].spans
    cdef int32_t place, bins, rows = rows_in(fit, smaller.total)
    smaller.spans = fit.spans + fit.spans_used
    fit.spans_used += fit.column_count
    fit.entries_at_hand = 0
    for place in range(fit.column_count):
        bins = parent[place].count if fit.larger >= 0 else fit.columns[place].bins + 1
        smaller.spans[place].start = fit.entries_used
        fit.entries_used += min(bins, rows) + 1  # an empty bin is written before it is passed over
        fit.entries_at_hand += bins
    if fit.larger >= 0:
        fit.buds[fit.larger].spans = fit.buds[fit.at].spans
    fit.spent += 2 * fit.column_count


cdef inline Sums* gather(
    Fit* fit, const BinnedColumn* column, const uint16_t* bins, int32_t count
) noexcept nogil:
    """The column's sums over all lanes, in these bins or without a list in the first `count`."""
    cdef Sums* counted = fit.lanes[0].histogram + column.first
    cdef Sums* other
    cdef Sums rest = fit.buds[fit.smaller].total
    cdef int32_t lane, i, at
    for lane in range(1, fit.lane_count):
        other = fit.lanes[lane].histogram + column.first
        for i in range(count):
            at = bins[i] if bins else i
            counted[at], other[at] = plus(counted[at], other[at]), Sums(0, 0)
    if column.common >= 0:
        for i in range(count):
            rest = minus(rest, counted[bins[i] if bins else i])
        counted[column.common] = rest
    return counted


cdef void list_column(Fit* fit, int32_t place) noexcept nogil:
    """Only the bins that the parent has are looked at, so a tiny node costs little."""
    cdef const BinnedColumn* column = &fit.columns[place]
    cdef Span* own = &fit.buds[fit.smaller].spans[place]
    cdef Span* inherited
    cdef Sums* small = fit.entries + own.start
    cdef uint16_t* small_bins = fit.entry_bins + own.start
    cdef Sums* large
    cdef uint16_t* large_bins
    cdef Sums* counted
    cdef Sums sums, rest
    cdef size_t i, at, smalls = 0, larges = 0
    if fit.larger < 0:
        counted = gather(fit, column, NULL, column.bins + 1)
        for at in range(<size_t>column.bins + 1):
            sums, counted[at] = counted[at], Sums(0, 0)
            small[smalls], small_bins[smalls] = sums, at
            smalls += sums.h != 0
        own.count = smalls
        return
    inherited = &fit.buds[fit.larger].spans[place]
    large, large_bins = fit.entries + inherited.start, fit.entry_bins + inherited.start
    counted = gather(fit, column, large_bins, inherited.count)
    for i in range(<size_t>inherited.count):
        at = large_bins[i]
        sums, rest, counted[at] = counted[at], minus(large[i], counted[at]), Sums(0, 0)
        small[smalls], small_bins[smalls] = sums, at
        large[larges], large_bins[larges] = rest, at
        smalls += sums.h != 0
        larges += rest.h != 0
    own.count, inherited.count = smalls, larges
