# Dividing a node's rows, and then its riders, between its children.

cdef extern from * nogil:
    """
    typedef unsigned sw_eight __attribute__((vector_size(32), aligned(4), may_alias));
    #ifdef __clang__
    #define sw_permute(v, p) \
        ((sw_eight){v[p[0]], v[p[1]], v[p[2]], v[p[3]], v[p[4]], v[p[5]], v[p[6]], v[p[7]]})
    #else
    #define sw_permute(v, p) __builtin_shuffle(v, p)
    #endif
    """
    ctypedef int Eight "sw_eight"  # rows, in one vector
    Eight permute "sw_permute"(Eight rows, Eight places)
    int count_ones "__builtin_popcount"(unsigned bits)

ctypedef fused Code:
    uint8_t
    uint16_t

cdef Step[5] PARTITION = [partition_rows, give_rows, partition_riders, give_riders, NULL]

# By the sides of eight rows, as bits: the order that puts those of child 0 first.
cdef uint32_t[256][8] BY_SIDE = [
    sorted(range(8), key=[bits >> place & 1 for place in range(8)].__getitem__)
    for bits in range(256)
]


cdef Outcome partition_rows(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].unsorted = fit.lanes[at].ranges[fit.grower.parent]
    return on_node(fit, partition, fit.grower.parent, 1)


cdef Outcome partition_riders(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count if fit.grower.has_riders else 0):
        fit.lanes[at].unsorted = fit.lanes[at].riders[fit.grower.parent]
    return on_riders(fit, partition, fit.grower.parent, 1)


cdef inline void divide(
    const Grower* g, Lane* lane, const Code* codes, int64_t begin, int64_t end
) noexcept nogil:
    """Child 0 fills the node's range of the other order from the front, and child 1 from the back.

    Each row is written to both places, which is cheaper than a branch that cannot be predicted.
    """
    cdef const uint32_t* rows = rows_of_node(g, g.parent)
    cdef const uint8_t* sides = g.sides
    cdef uint32_t* target = g.orders[~g.nodes[g.parent].depth & 1]
    cdef int64_t i, side, left = lane.unsorted.start, right = lane.unsorted.stop
    cdef uint32_t row
    cdef size_t bits
    cdef Eight eight, places
    while begin + 8 <= end and right - left >= 16:  # so that the two writes do not overlap
        bits = 0
        for i in range(8):
            bits = 2 * bits + sides[codes[rows[begin + 7 - i]]]
        eight, places = (<Eight*>(rows + begin))[0], (<Eight*>BY_SIDE[bits])[0]
        (<Eight*>(target + left))[0] = (<Eight*>(target + right - 8))[0] = permute(eight, places)
        left, right, begin = left + 8 - count_ones(bits), right - count_ones(bits), begin + 8
    for i in range(begin, end):
        row = rows[i]
        side = sides[codes[row]]
        target[left] = target[right - 1] = row
        left += 1 - side
        right -= side
    lane.unsorted = Range(left, right)


cdef vectorized partition(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Grower* g = &fit.grower
    cdef const Bundle* bundle = bundle_of(g, g.nodes[g.parent].best.place)
    if is_wide(bundle):
        divide(g, lane, <uint16_t*>bundle.by_row, begin, end)
    else:
        divide(g, lane, <uint8_t*>bundle.by_row, begin, end)


cdef inline void give_range(const Grower* g, Range* ranges, int32_t middle) noexcept nogil:
    cdef int32_t child = min(g.smaller, g.larger)
    ranges[child] = Range(ranges[g.parent].start, middle)
    ranges[child + 1] = Range(middle, ranges[g.parent].stop)


cdef Outcome give_rows(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        give_range(&fit.grower, fit.lanes[at].ranges, fit.lanes[at].unsorted.start)
    return NEXT


cdef Outcome give_riders(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count if fit.grower.has_riders else 0):
        give_range(&fit.grower, fit.lanes[at].riders, fit.lanes[at].unsorted.start)
    return NEXT
