# Packed gradients (Shi et al., 2022). A row's gradient and hessian are rounded to 11 bits each, and
# share one word with a count of 1. So a histogram takes half the memory, and one addition serves
# all three. They only choose a tree's splits: its leaves get the exact sums.
#
# A number is rounded up with the chance that leaves it right on average, and the draw comes from
# the row's hash. A tree whose gradients would not survive the rounding gets exact ones.

cdef enum:
    PACKED_BITS = 11
    COUNT_FIELD = 14       # the word's lowest bits; above them come h, and then g
    SUM_FIELD = 25         # PACKED_BITS + COUNT_FIELD
    MOST_PACKED = 16383    # rows whose words can be added up without overflow
    G_ZERO = 1024          # the field's value for a gradient of 0
    RESOLVED = 4           # steps; a quarter of the gradients and of the hessians must have so many
    PACKED_LEAF = 512      # with fewer rows for each leaf, unpacking costs more than is saved
    PACKED_BUNDLES = 6     # and with fewer bundles, packing does

cdef Step[3] PACKING = [pack_rows, judge_packing, NULL]


cdef bint may_pack(const Fit* fit, int32_t leaves, int32_t bundles) noexcept nogil:
    return fit.rows.count // leaves >= PACKED_LEAF and bundles >= PACKED_BUNDLES


cdef inline Sums unpack(uint64_t word, Packing packing) noexcept nogil:
    cdef uint64_t rows = word & MOST_PACKED, g = (word >> COUNT_FIELD + SUM_FIELD) - rows * G_ZERO
    cdef uint64_t h = word >> COUNT_FIELD & (1 << SUM_FIELD) - 1
    return Sums(g << packing.g_shift, (h << packing.h_shift) + rows)


cdef inline Sums gradient_of(const Grower* g, size_t row) noexcept nogil:
    """As the search for splits sees it."""
    return unpack(g.packed[row], g.packing) if g.is_packed else g.gradients[row]


cdef Outcome pack_gradients(Fit* fit) noexcept nogil:
    """A step is a power of two, such that the largest gradient and the largest hessian just fit."""
    cdef Grower* g = &fit.grower
    cdef uint64_t g_bits = 1 << PACKED_BITS, h_bits = <uint64_t>1 << PACKED_BITS + g.count_bits
    cdef int32_t at
    g.is_packed = False
    if not g.packed or not may_pack(fit, g.max_leaves, fit.bins.narrow_count):
        return NEXT
    for at in range(g.lane_count):
        g_bits, h_bits = g_bits | g.lanes[at].totals.g_bits, h_bits | g.lanes[at].totals.h_bits
        g.lanes[at].rounded = g.lanes[at].resolved = Sums(0, 0)
    g.packing = Packing(bit_length(g_bits) + 1 - PACKED_BITS, bit_length(h_bits) - PACKED_BITS)
    return take(fit, PACKING)


cdef Outcome pack_rows(Fit* fit) noexcept nogil:
    return on_rows(fit, round_gradients, 1)


cdef vectorized round_gradients(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Each number is shifted to the top of a word, where the draw is added below its last step."""
    cdef const Sums* gradients = fit.grower.gradients
    cdef const uint32_t* hashes = fit.rows.hashes
    cdef uint64_t* packed = fit.grower.packed
    cdef uint32_t factor = <uint32_t>mix(fit.member.grown) | 1
    cdef uint64_t point = 63 - PACKED_BITS, count_bits = fit.grower.count_bits
    cdef uint64_t g_up = point - fit.grower.packing.g_shift
    cdef uint64_t h_up = point - fit.grower.packing.h_shift + count_bits
    cdef int64_t row, g, h, draw, g_sum = 0, h_sum = 0, g_resolved = 0, h_resolved = 0
    for row in range(begin, end):
        draw = <uint64_t>(hashes[row] * factor) << point - 32
        g = ((<uint64_t>gradients[row].g << g_up) + (<uint64_t>G_ZERO << point) + draw) >> point
        h = ((<uint64_t>gradients[row].h >> count_bits << h_up) + draw) >> point
        packed[row] = ((<uint64_t>g << SUM_FIELD) + h << COUNT_FIELD) + 1
        g_sum, h_sum = g_sum + g, h_sum + h
        g_resolved += (g >= G_ZERO + RESOLVED) | (g <= G_ZERO - RESOLVED)
        h_resolved += h >= RESOLVED
    lane.rounded = plus(lane.rounded, Sums(g_sum - (end - begin) * G_ZERO, h_sum))
    lane.resolved = plus(lane.resolved, Sums(g_resolved, h_resolved))


cdef inline bint steps_are_harmless(const Fit* fit) noexcept nogil:
    """A classifier is sure of most rows, or has a rare class, so most numbers are below a step.

    Those rows hardly matter, as long as a step is a very small part of the L2 term.
    """
    cdef const Grower* g = &fit.grower
    cdef double g_step = ldexp(g.scale.to_step, g.packing.g_shift)
    cdef double h_step = ldexp(1, g.packing.h_shift - g.count_bits)
    return fit.recipe.loss.link == LOGISTIC and 128 * max(g_step, h_step) <= g.scale.ridge


cdef Outcome judge_packing(Fit* fit) noexcept nogil:
    """A wild target or a very heavy row leaves most numbers unresolved.

    Equal rows are rounded alike. If there are many, the total is off by more than chance allows.
    """
    cdef Grower* g = &fit.grower
    cdef Sums exact = Sums(0, 0), rounded = Sums(0, 0), resolved = Sums(0, 0)
    cdef Lane* lane
    cdef int32_t at
    cdef int64_t g_error, h_error
    for at in range(g.lane_count):
        lane = &g.lanes[at]
        exact, rounded = plus(exact, lane.totals.sums), plus(rounded, lane.rounded)
        resolved = plus(resolved, lane.resolved)
    g_error = llabs((exact.g >> g.packing.g_shift) - rounded.g)
    h_error = llabs((exact.h >> g.packing.h_shift) - rounded.h)
    if 4 * min(resolved.g, resolved.h) < fit.rows.count and not steps_are_harmless(fit):
        return NEXT
    if max(g_error, h_error) > 2 * sqrt(fit.rows.count):
        return NEXT
    g.is_packed = True
    for at in range(g.lane_count):
        lane = &g.lanes[at]
        lane.totals.sums = Sums(
            <uint64_t>lane.rounded.g << g.packing.g_shift,
            (lane.rounded.h << g.packing.h_shift) + rows_in(g, lane.totals.sums),
        )
    return NEXT


cdef vectorized unpack_bundle(
    const Grower* g, const Bundle* bundle, uint64_t* packed, Sums* histogram
) noexcept nogil:
    """Move the bundle's sums from a packed histogram to a plain one."""
    cdef Packing packing = g.packing
    cdef Sums sums
    cdef int64_t at
    for at in range(bundle.first, bundle.first + bundle.size):
        sums, packed[at] = unpack(packed[at], packing), 0
        histogram[at].g += sums.g
        histogram[at].h += sums.h
