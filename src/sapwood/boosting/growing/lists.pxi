# From the lanes' histograms to each child's lists of running sums; see `Span`. The larger child's
# are its parent's less the smaller child's.

cdef int64_t reserve_spans(Grower* g) noexcept nogil:
    """The larger child takes over its parent's room. Gives how long the parent's lists are."""
    cdef GrowingNode* smaller = &g.nodes[g.smaller]
    cdef const Span* parent = g.nodes[g.parent].spans
    cdef int32_t place, bins, rows = rows_in(g, smaller.total) if g.larger >= 0 else INT32_MAX
    cdef int64_t total = 0
    smaller.spans = g.spans + g.spans_used
    g.spans_used += g.bins.column_count
    for place in range(g.bins.column_count):
        bins = parent[place].count if g.larger >= 0 else g.bins.columns[place].bins
        smaller.spans[place] = Span(g.entries_used + 1, 0)  # after a place for the zero
        g.entries_used += min(bins, rows) + 2  # an empty bin is written before it is passed over
        total += bins
    if g.larger >= 0:
        g.nodes[g.larger].spans = g.nodes[g.parent].spans
    return total


cdef inline Pair* gather_lanes(Grower* g, const Bundle* bundle) noexcept nogil:
    """Move all the lanes' sums to the first one's histogram."""
    cdef Pair* counted = <Pair*>g.lanes[0].histogram + bundle.first
    cdef Pair* other
    cdef const uint16_t* bins = NULL
    cdef int32_t lane, i, at, count = bundle.size
    if is_wide(bundle) and g.larger >= 0:  # a small node has few of so many bins
        bins = g.entry_bins + g.nodes[g.larger].spans[bundle.place].start
        count = g.nodes[g.larger].spans[bundle.place].count
    for lane in range(g.lane_count if g.is_packed and not is_wide(bundle) else 0):
        unpack_bundle(g, bundle, g.lanes[lane].packed, g.lanes[0].histogram)
    for lane in range(1, g.lane_count):
        other = <Pair*>g.lanes[lane].histogram + bundle.first
        for i in range(count):
            at = bins[i] if bins else i
            counted[at], other[at] = counted[at] + other[at], no_pair()
        other[bundle.size - 1] = no_pair()
    return counted


cdef inline void add_up_bins(
    Pair* counted, const uint16_t* bins, int64_t count, Pair* sums
) noexcept nogil:
    """For a column that has its bundle to itself. This clears the histogram's bins."""
    cdef Pair running = no_pair()
    cdef int64_t i, at
    for i in range(count):
        at = bins[i]
        running += counted[at]
        counted[at], sums[i] = no_pair(), running


cdef inline void add_up_codes(
    const Grower* g, int32_t place, const Pair* counted, const uint16_t* bins, int64_t count,
    Pair* sums,
) noexcept nogil:
    """For a column that shares its bundle. Its fullest bin has what the others leave."""
    cdef const CodeMap* codes = &g.bins.maps[place]
    cdef int64_t i, common = g.bins.columns[place].common
    cdef Pair[BYTE_CODES] before
    cdef Pair rest, running = no_pair()
    before[0] = running
    for i in range(codes.stops[g.bins.columns[place].bins]):
        running += counted[codes.by_bin[i]]
        before[i + 1] = running
    rest = (<Pair*>&g.nodes[g.smaller].total)[0] - running
    for i in range(count):
        sums[i] = before[codes.stops[bins[i]]] + (rest & -<uint64_t>(bins[i] >= common))


cdef inline bint is_sparse(
    const Grower* g, int32_t node, const BinnedColumn* column, int32_t count
) noexcept nogil:
    """Whether to drop the node's empty bins. Thresholds are drawn between those that have rows."""
    return g.draws_thresholds or rows_in(g, g.nodes[node].total) * column.spread < count


cdef inline void drop_empty_bins(
    Grower* g, const Sums* sums, const uint16_t* bins, int64_t count, Span* span
) noexcept nogil:
    cdef Pair* kept_sums = <Pair*>g.entries + span.start
    cdef uint16_t* kept_bins = g.entry_bins + span.start
    cdef int64_t i, h, before = 0, kept = 0
    for i in range(count):
        h = sums[i].h
        kept_sums[kept], kept_bins[kept] = (<const Pair*>sums)[i], bins[i]
        kept += h != before
        before = h
    span.count = kept


cdef inline void trim(const Grower* g, Span* span) noexcept nogil:
    cdef int64_t start = span.start, stop = start + span.count
    while start < stop and g.entries[stop - 1].h == g.entries[stop - 2].h:
        stop -= 1
    while start < stop and not g.entries[start].h:
        start += 1
    span[0] = Span(start, stop - start)


cdef inline bint list_column(Grower* g, Lane* lane, int32_t place, Pair* counted) noexcept nogil:
    """Only the bins that the parent lists are looked at, so a tiny node costs little.

    Where the parent's rows all lie in one bin, the lists are left empty and this gives False. That
    soon holds for most one-hot columns.
    """
    cdef const BinnedColumn* column = &g.bins.columns[place]
    cdef Span* own = &g.nodes[g.smaller].spans[place]
    cdef Span* other = &g.nodes[g.larger].spans[place] if g.larger >= 0 else own
    cdef uint16_t* bins = g.entry_bins + other.start
    cdef Pair* rest = <Pair*>g.entries + other.start
    cdef int64_t i, count = other.count if g.larger >= 0 else column.bins
    cdef bint sparse = is_sparse(g, g.smaller, column, count)
    cdef Sums* sums = lane.sums if sparse else g.entries + own.start
    g.entries[own.start - 1] = Sums(0, 0)
    if g.larger >= 0 and count < 2 and g.bins.bundles[column.bundle].members > 1:
        if not count or g.entries[other.start].h == g.nodes[g.parent].total.h:
            other.count = 0
            return False
    for i in range(count if g.larger < 0 else 0):
        bins[i] = i
    if g.bins.bundles[column.bundle].members > 1:
        add_up_codes(g, place, counted, bins, count, <Pair*>sums)
    else:
        add_up_bins(counted, bins, count, <Pair*>sums)
        counted[column.bins] = no_pair()
    if sparse:
        drop_empty_bins(g, sums, bins, count, own)
    else:
        memmove(g.entry_bins + own.start, bins, 2 * count)
        own.count = count
    if g.larger >= 0:
        for i in range(count):
            rest[i] -= (<Pair*>sums)[i]
        if is_sparse(g, g.larger, column, count):
            drop_empty_bins(g, <Sums*>rest, bins, count, other)
        trim(g, other)
    trim(g, own)
    return True
