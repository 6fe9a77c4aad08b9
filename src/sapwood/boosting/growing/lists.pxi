# From the lanes' histograms to each child's lists of running sums; see `Span`. The larger child's
# are its parent's less the smaller child's.

cdef int64_t reserve_spans(Grower* g) noexcept nogil:
    """The larger child takes over its parent's room. Gives how long the parent's lists are."""
    cdef GrowingNode* smaller = &g.nodes[g.smaller]
    cdef const Span* parent = g.nodes[g.parent].spans
    cdef int32_t place, bins, rows = rows_in(g, smaller.total)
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


cdef inline void add_up_codes(
    const Grower* g, int32_t place, const Pair* counted, Pair* by_bin
) noexcept nogil:
    """For a column that shares its bundle. Its fullest bin has what the others leave."""
    cdef const BinnedColumn* column = &g.bins.columns[place]
    cdef const CodeMap* codes = &g.bins.maps[place]
    cdef Pair[BYTE_CODES] before
    cdef Pair running = no_pair(), last = no_pair()
    cdef int64_t i
    before[0] = running
    for i in range(codes.stops[column.bins]):
        running += counted[codes.by_bin[i]]
        before[i + 1] = running
    for i in range(column.bins):
        by_bin[i], last = before[codes.stops[i]] - last, before[codes.stops[i]]
    by_bin[column.common] = (<Pair*>&g.nodes[g.smaller].total)[0] - running


cdef inline void take_bins(Grower* g, Pair* counted, Span* own, const Span* parent) noexcept nogil:
    """Move the bins that have rows from the histogram to the smaller child's list.

    The parent's list says which can have any, and becomes the larger child's. A root has none.
    """
    cdef Pair* sums = <Pair*>g.entries + own.start
    cdef uint16_t* bins = g.entry_bins + own.start
    cdef Pair* rest = <Pair*>g.entries + (parent.start if parent else 0)
    cdef const uint16_t* listed = g.entry_bins + (parent.start if parent else 0)
    cdef Pair running = no_pair()
    cdef size_t i, at, kept = 0
    cdef bint has_rows
    g.entries[own.start - 1] = Sums(0, 0)
    for i in range(<size_t>(parent.count if parent else own.count)):
        at = listed[i] if parent else i
        running, has_rows = running + counted[at], (<Sums*>counted)[at].h != 0
        counted[at], sums[kept], bins[kept] = no_pair(), running, at
        kept += has_rows
        if parent:
            rest[i] -= running
    own.count = kept


cdef inline void drop_empty_bins(Grower* g, Span* span) noexcept nogil:
    cdef Pair* sums = <Pair*>g.entries + span.start
    cdef uint16_t* bins = g.entry_bins + span.start
    cdef int64_t i, h, before = 0, kept = 0
    for i in range(span.count):
        h = (<Sums*>sums)[i].h
        sums[kept], bins[kept] = sums[i], bins[i]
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


cdef inline void list_column(Grower* g, Lane* lane, int32_t place, Pair* counted) noexcept nogil:
    """Only the bins that the parent lists are looked at, so a tiny node costs little."""
    cdef const BinnedColumn* column = &g.bins.columns[place]
    cdef Span* own = &g.nodes[g.smaller].spans[place]
    cdef Span* other = &g.nodes[g.larger].spans[place] if g.larger >= 0 else NULL
    if g.bins.bundles[column.bundle].members > 1:
        add_up_codes(g, place, counted, <Pair*>lane.sums)
        counted = <Pair*>lane.sums
    counted[column.bins] = no_pair()
    if not other:
        own.count = column.bins
        take_bins(g, counted, own, NULL)
        return
    take_bins(g, counted, own, other)
    if 1.25 * rows_in(g, g.nodes[g.larger].total) * column.spread + 2 < other.count:
        drop_empty_bins(g, other)  # only now and then, once there must be many
    trim(g, other)
