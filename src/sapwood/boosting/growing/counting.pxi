# Adding the rows of the smaller child to a lane's histogram, by the codes of their bundles.

ctypedef fused Entry:
    Pair      # both halves of a `Sums`
    uint64_t  # a packed gradient

cdef extern from *:
    const bint IS_BIG_ENDIAN "PY_BIG_ENDIAN"

cdef enum:
    AHEAD = 16  # rows that are being loaded


cdef inline void count_word(
    Entry* histogram, const uint8_t* codes, size_t bundles, Entry gradient
) noexcept nogil:
    """For up to eight bundles, whose codes are read in one load."""
    cdef uint64_t word
    cdef size_t at
    memcpy(&word, codes, 8)
    for at in range(8):
        if at == bundles:
            break
        histogram[at * PITCH + (word >> 8 * (7 - at if IS_BIG_ENDIAN else at) & 255)] += gradient


cdef inline void count_block(
    const uint32_t* rows, int64_t count, const uint8_t* block, size_t bundles,
    const Entry* gradients, Entry* histogram,
) noexcept nogil:
    cdef const uint8_t* codes
    cdef Entry gradient
    cdef size_t at
    cdef int64_t i
    for i in range(count):
        codes = block + rows[i + AHEAD] * bundles
        prefetch(codes)
        if bundles > 8:  # the row may well cross into the next cache line
            prefetch(codes + bundles - 1)
        prefetch(gradients + rows[i + AHEAD])
        codes, gradient = block + rows[i] * bundles, gradients[rows[i]]
        for at in range(0, <size_t>BLOCK, 8):
            if at + 8 >= bundles:
                count_word(histogram + at * PITCH, codes + at, bundles - at, gradient)
                break
            count_word(histogram + at * PITCH, codes + at, 8, gradient)


cdef inline void count_blocks(
    const Fit* fit, const Entry* gradients, Entry* histogram, int64_t begin, int64_t end
) noexcept nogil:
    cdef const uint32_t* rows = rows_of_node(&fit.grower, fit.grower.smaller) + begin
    cdef const uint8_t* block = fit.bins.blocks
    cdef int64_t bundles, left = fit.bins.narrow_count
    while left > 0:
        bundles = min(left, <int64_t>BLOCK)
        if bundles <= 8:  # the compiler makes a shorter loop for this case
            count_block(rows, end - begin, block, bundles, gradients, histogram)
        else:
            count_block(rows, end - begin, block, bundles, gradients, histogram)
        block, left = block + <size_t>BLOCK * fit.rows.count, left - BLOCK
        histogram += BLOCK * PITCH


cdef void count_packed(const Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t stop
    cdef int32_t at
    while begin < end:
        if lane.packed_rows == MOST_PACKED:
            lane.packed_rows = 0
            for at in range(fit.bins.bundle_count):
                if not is_wide(&fit.bins.bundles[at]):
                    unpack_bundle(&fit.grower, &fit.bins.bundles[at], lane.packed, lane.histogram)
        stop = min(end, begin + MOST_PACKED - lane.packed_rows)
        count_blocks[uint64_t](fit, fit.grower.packed, lane.packed, begin, stop)
        lane.packed_rows += stop - begin
        begin = stop


cdef void count_wide(const Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Grower g = fit.grower  # a copy stays in registers
    cdef const uint32_t* rows = rows_of_node(&g, g.smaller)
    cdef Bundle bundle
    cdef Sums* entry
    cdef int64_t at, i
    for at in range(fit.bins.bundle_count):
        bundle = fit.bins.bundles[at]
        for i in range(begin, end if is_wide(&bundle) else begin):
            entry = lane.histogram + bundle.first + (<uint16_t*>bundle.by_row)[rows[i]]
            entry[0] = plus(entry[0], gradient_of(&g, rows[i]))


cdef void count_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    if fit.grower.is_packed:
        count_packed(fit, lane, begin, end)
    else:
        count_blocks[Pair](fit, <Pair*>fit.grower.gradients, <Pair*>lane.histogram, begin, end)
    if fit.bins.wide_bins:
        count_wide(fit, lane, begin, end)


cdef Outcome build_histogram(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].packed_rows = 0
    return on_node(fit, count_rows, fit.grower.smaller, 2 + fit.bins.bundle_count * 5 // 8)
