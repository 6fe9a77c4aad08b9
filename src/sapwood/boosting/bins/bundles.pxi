# Bundles. A column joins an earlier bundle if the rows have few enough pairs of that bundle's code
# and the column's bin, and each pair then becomes a code. That unites one-hot columns, as the
# exclusive bundles of Ke et al. (2017) do, and also columns that have few values or are related.
# No sum changes by it, so neither does any tree.

cdef enum:
    MOST_HOSTS = 8     # a column tries only the latest bundles
    MOST_MEMBERS = 64  # of a bundle, which is searched without a pause

cdef Step[2] BUNDLING = [next_host, NULL]
cdef Step[3] TRIAL = [number_pairs, end_trial, NULL]


cdef inline bint is_wide(const Bundle* bundle) noexcept nogil:
    return bundle.size > BYTE_CODES


cdef void clear_numbering(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Bundler* b = bundler_of(fit)
    memset(b.numbering + begin * b.limit, 0, 2 * (end - begin) * b.limit)


cdef Outcome bundle_column(Fit* fit) noexcept nogil:
    cdef Bundler* b = bundler_of(fit)
    b.host, b.size = fit.bins.bundle_count, b.limit + 1
    return take(fit, BUNDLING)


cdef Outcome next_host(Fit* fit) noexcept nogil:
    cdef Bundler* b = bundler_of(fit)
    cdef const Bundle* host
    if b.size <= b.limit:  # it has joined one
        return NEXT
    while b.host > max(fit.bins.bundle_count - MOST_HOSTS, 0):
        b.host -= 1
        host = &fit.bins.bundles[b.host]
        if max(host.size, binner_of(fit).column.bins + 1) <= b.limit:
            if host.members < MOST_MEMBERS:
                return repeat(fit, TRIAL)
    return start_bundle(fit)


cdef Outcome number_pairs(Fit* fit) noexcept nogil:
    bundler_of(fit).size = 0
    return in_order(fit, merge_codes, fit.rows.count, 1)


cdef void merge_codes(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """It ends the pass at the first pair too many, which most trials soon come to."""
    cdef Bundler* b = bundler_of(fit)
    cdef const uint8_t* codes = <uint8_t*>fit.bins.bundles[b.host].by_row
    cdef const uint16_t* bins = binner_of(fit).by_row
    cdef uint16_t* numbering = b.numbering
    cdef uint8_t* merged = b.merged
    cdef int64_t row, pair, limit = b.limit
    for row in range(begin, end):
        pair = codes[row] * limit + bins[row]
        if rarely(not numbering[pair]):
            b.size += 1
            if b.size > limit:
                lane.end = end
                fit.spent -= end - row
                return
            b.pairs[b.size - 1], numbering[pair] = pair, b.size
        merged[row] = numbering[pair] - 1


cdef Outcome end_trial(Fit* fit) noexcept nogil:
    cdef Bundler* b = bundler_of(fit)
    cdef int32_t code
    for code in range(min(b.size, b.limit)):
        b.numbering[b.pairs[code]] = 0
    fit.spent += 8 * min(b.size, b.limit)
    if b.size <= b.limit:
        join_host(fit, b)
    return NEXT


cdef void join_host(Fit* fit, Bundler* b) noexcept nogil:
    cdef Bundle* host = &fit.bins.bundles[b.host]
    cdef BinnedColumn* columns = fit.bins.columns
    cdef int32_t code, place = host.place, newest = fit.bins.column_count - 1
    cdef uint8_t[BYTE_CODES] old_codes
    cdef CodeMap before
    for code in range(b.size):
        old_codes[code] = b.pairs[code] // b.limit
        fit.bins.maps[newest].bins[code] = b.pairs[code] % b.limit
    while place >= 0:
        before = fit.bins.maps[place]
        for code in range(b.size):
            fit.bins.maps[place].bins[code] = (
                before.bins[old_codes[code]] if host.members > 1 else old_codes[code]
            )
        place = columns[place].next
    fit.spent += host.members * b.size
    columns[newest].bundle, columns[newest].next = b.host, host.place
    host.place, host.members, host.size = newest, host.members + 1, b.size
    host.by_row, b.merged = b.merged, <uint8_t*>host.by_row


cdef Outcome start_bundle(Fit* fit) noexcept nogil:
    """In a bundle of one column, the codes are the bins."""
    cdef Bundler* b = bundler_of(fit)
    cdef BinnedRows* bins = &fit.bins
    cdef BinnedColumn* column = &bins.columns[bins.column_count - 1]
    cdef Bundle* bundle = &bins.bundles[bins.bundle_count]
    column.bundle, column.next = bins.bundle_count, -1
    bins.bundle_count += 1
    bundle[0] = Bundle(b.unused, column.bins + 1, 0, bins.column_count - 1, 1)
    if is_wide(bundle):
        bundle.first = PITCH * fit.rows.width + bins.wide_bins
        bins.wide_bins += bundle.size
        b.unused += 2 * <size_t>fit.rows.count
    else:
        bundle.first = PITCH * bins.narrow_count
        bins.narrow_count += 1
        b.unused += fit.rows.count + fit.rows.count % 2  # so that the next is aligned
    return on_rows(fit, copy_bins, 1)


cdef void copy_bins(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Bundle bundle = fit.bins.bundles[fit.bins.bundle_count - 1]
    cdef const uint16_t* bins = binner_of(fit).by_row
    cdef int64_t row
    for row in range(begin, end):
        if is_wide(&bundle):
            (<uint16_t*>bundle.by_row)[row] = bins[row]
        else:
            (<uint8_t*>bundle.by_row)[row] = bins[row]


# Once all the bundles are known

cdef Outcome map_codes(Fit* fit) noexcept nogil:
    return in_order(fit, sort_codes, fit.bins.column_count, bundler_of(fit).limit)


cdef void sort_codes(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Complete the map of each column that shares a bundle, by a counting sort."""
    cdef const BinnedColumn* column
    cdef CodeMap* codes
    cdef int32_t place, code, at, size, start
    for place in range(begin, end):
        column, codes = &fit.bins.columns[place], &fit.bins.maps[place]
        size, start = fit.bins.bundles[column.bundle].size, 0
        if fit.bins.bundles[column.bundle].members == 1:
            continue
        memset(codes.stops, 0, sizeof(codes.stops))
        for code in range(size):
            codes.stops[codes.bins[code]] += codes.bins[code] != column.common
        for at in range(column.bins + 1):
            codes.stops[at], start = start, start + codes.stops[at]
        for code in range(size):
            if codes.bins[code] != column.common:
                codes.by_bin[codes.stops[codes.bins[code]]] = code
                codes.stops[codes.bins[code]] += 1
        fit.bins.mapped_codes += start


cdef Outcome interleave(Fit* fit) noexcept nogil:
    return on_rows(fit, fill_blocks, fit.bins.narrow_count)


cdef void fill_blocks(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """A few rows at a time, so that they stay in the cache while each bundle is written."""
    cdef const Bundle* bundle
    cdef const uint8_t* codes
    cdef uint8_t* target
    cdef int64_t row, stop, at, place, block, stride
    while begin < end:
        stop = min(begin + 512, end)
        for at in range(fit.bins.bundle_count):
            bundle = &fit.bins.bundles[at]
            if is_wide(bundle):
                continue
            place = bundle.first // PITCH
            block = place - place % BLOCK
            codes, stride = <uint8_t*>bundle.by_row, min(fit.bins.narrow_count - block, <int>BLOCK)
            target = fit.bins.blocks + block * fit.rows.count + place % BLOCK
            for row in range(begin, stop):
                target[row * stride] = codes[row]
        begin = stop


cdef Outcome clear_histograms(Fit* fit) noexcept nogil:
    cdef int64_t bundles = fit.bins.bundle_count
    return shared(fit, clear_bundles, bundles, 4 * fit.bins.total_bins // max(bundles, 1))


cdef void clear_bundles(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Bundle* bundle
    cdef int32_t at, other
    for at in range(begin, end):
        bundle = &fit.bins.bundles[at]
        for other in range(fit.lane_count):
            memset(fit.lanes[other].histogram + bundle.first, 0, bundle.size * sizeof(Sums))
            if fit.grower.packed and not is_wide(bundle):
                memset(fit.lanes[other].packed + bundle.first, 0, bundle.size * sizeof(uint64_t))
