from libc.stdint cimport uint16_t, uint32_t

from sapwood.boosting.job cimport (
    BinnedColumn,
    GrowingNode,
    Pair,
    Span,
    add_pair,
    load_pair,
    minus,
    plus,
    rows_in,
    rows_of_node,
)
from sapwood.boosting.losses cimport Sums
from sapwood.kernels.intrinsics cimport prefetch


ctypedef fused Number:
    uint16_t
    uint32_t

cdef enum:
    AHEAD = 12  # rows whose lists are being loaded


cdef inline void count_listed(
    const Grower* g, const Number* listed, Sums* histogram, int64_t begin, int64_t end
) noexcept nogil:
    cdef const uint32_t* rows = rows_of_node(g, g.smaller)
    cdef const Sums* gradients = g.gradients
    cdef const Number* bins
    cdef size_t row, at, stride = g.bins.stride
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
    cdef const Grower* g = &fit.grower
    if g.bins.lists_are_wide:
        count_listed(g, <uint32_t*>g.bins.listed, lane.histogram, begin, end)
    else:
        count_listed(g, <uint16_t*>g.bins.listed, lane.histogram, begin, end)


cdef int64_t reserve_spans(Grower* g) noexcept nogil:
    cdef GrowingNode* smaller = &g.nodes[g.smaller]
    cdef const Span* parent = g.nodes[g.parent].spans
    cdef int32_t place, bins, rows = rows_in(g, smaller.total)
    cdef int64_t total = 0
    smaller.spans = g.spans + g.spans_used
    g.spans_used += g.bins.column_count
    for place in range(g.bins.column_count):
        bins = parent[place].count if g.larger >= 0 else g.bins.columns[place].bins + 1
        smaller.spans[place].start = g.entries_used
        g.entries_used += min(bins, rows) + 1  # an empty bin is written before it is passed over
        total += bins
    if g.larger >= 0:
        g.nodes[g.larger].spans = g.nodes[g.parent].spans
    return total


cdef inline Sums* gather(
    Grower* g, const BinnedColumn* column, const uint16_t* bins, int32_t count
) noexcept nogil:
    """The column's sums over all lanes, in these bins or without a list in the first `count`."""
    cdef Sums* counted = g.lanes[0].histogram + column.first
    cdef Sums* other
    cdef Sums rest = g.nodes[g.smaller].total
    cdef int32_t lane, i, at
    for lane in range(1, g.lane_count):
        other = g.lanes[lane].histogram + column.first
        for i in range(count):
            at = bins[i] if bins else i
            counted[at], other[at] = plus(counted[at], other[at]), Sums(0, 0)
    if column.common >= 0:
        for i in range(count):
            rest = minus(rest, counted[bins[i] if bins else i])
        counted[column.common] = rest
    return counted


cdef void list_column(Grower* g, int32_t place) noexcept nogil:
    """Only the bins that the parent has are looked at, so a tiny node costs little."""
    cdef const BinnedColumn* column = &g.bins.columns[place]
    cdef Span* own = &g.nodes[g.smaller].spans[place]
    cdef Span* inherited
    cdef Sums* small = g.entries + own.start
    cdef uint16_t* small_bins = g.entry_bins + own.start
    cdef Sums* large
    cdef uint16_t* large_bins
    cdef Sums* counted
    cdef Sums sums, rest
    cdef size_t i, at, smalls = 0, larges = 0
    if g.larger < 0:
        counted = gather(g, column, NULL, column.bins + 1)
        for at in range(<size_t>column.bins + 1):
            sums, counted[at] = counted[at], Sums(0, 0)
            small[smalls], small_bins[smalls] = sums, at
            smalls += sums.h != 0
        own.count = smalls
        return
    inherited = &g.nodes[g.larger].spans[place]
    large, large_bins = g.entries + inherited.start, g.entry_bins + inherited.start
    counted = gather(g, column, large_bins, inherited.count)
    for i in range(<size_t>inherited.count):
        at = large_bins[i]
        sums, rest, counted[at] = counted[at], minus(large[i], counted[at]), Sums(0, 0)
        small[smalls], small_bins[smalls] = sums, at
        large[larges], large_bins[larges] = rest, at
        smalls += sums.h != 0
        larges += rest.h != 0
    own.count, inherited.count = smalls, larges
