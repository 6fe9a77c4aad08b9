from libc.stdint cimport INT64_MAX
from libc.string cimport memset

from sapwood.kernels.intrinsics cimport prefetch, rarely, trailing_zeros, vectorized
from sapwood.kernels.pausing cimport pause_at, pause_for


cdef enum:
    SEPARATE  # missing values from the others
    MEASURE   # the keys of a span
    PACK      # its digits into the entries, counting them
    SCATTER   # by one digit
    RANK
    SORTED

cdef enum:
    FIRST_TOUCH_WORK = 4  # of a row in a build's first sort, which waits for fresh pages
    GROUP = 4  # rows read before any is written, so that no load waits to learn where a store goes


cdef vectorized rank_few(
    const uint64_t* keys, const uint32_t* ids, int count, uint64_t* entries, int32_t start
) noexcept nogil:
    cdef unsigned char[FEW] ties
    cdef int64_t[FEW + 4] signed_keys, smaller
    cdef int i, j, lanes = (count + 3) & ~3
    memset(ties, 0, FEW)
    for i in range(count):
        signed_keys[i] = keys[i] ^ (<uint64_t>1 << 63)
    for i in range(4):  # whole vectors compare quickest
        signed_keys[count + i] = INT64_MAX
    for i in range(count):
        smaller[i] = 0
        for j in range(lanes):
            smaller[i] += signed_keys[j] < signed_keys[i]
    for i in range(count):
        entries[start + smaller[i] + ties[smaller[i]]] = entry(
            MISSING_RANK if keys[i] == MISSING_KEY else <uint32_t>(start + smaller[i]), ids[i]
        )
        ties[smaller[i]] += 1


cdef void settle_run(Sorter* s, int32_t start, int32_t stop, int64_t* budget) noexcept nogil:
    """Order rows whose digits are equal, now or later."""
    cdef uint64_t[FEW] keys
    cdef uint32_t[FEW] ids
    cdef uint64_t varying = 0
    cdef int i
    if stop - start > FEW:
        s.waiting[s.waiting_count] = Span(start, stop)
        s.waiting_count += 1
        return
    for i in range(stop - start):
        ids[i] = id_of(s.entries[start + i])
        keys[i] = s.keys[ids[i]]
        varying |= keys[i] ^ keys[0]
    if varying:
        rank_few(keys, ids, stop - start, s.entries, start)
    budget[0] -= 2 * (stop - start)


cdef inline void begin_span(Sorter* s, int stage, Span span) noexcept nogil:
    s.stage, s.span, s.at = stage, span, span.start
    s.lowest, s.highest, s.varying = MISSING_KEY, 0, 0


cdef void next_span(Sorter* s) noexcept nogil:
    s.stage = SORTED
    if s.waiting_count:
        s.waiting_count -= 1
        begin_span(s, MEASURE, s.waiting[s.waiting_count])


cdef void plan(Sorter* s, int64_t* budget) noexcept nogil:
    """Choose enough digits that few distinct keys stay tied."""
    cdef int32_t rows = s.span.stop - s.span.start
    cdef int widest = widest_digit(rows), length, needed, bits
    if s.lowest >= s.highest:
        next_span(s)
        return
    length = bit_length(s.highest - s.lowest)
    needed = length - trailing_zeros(s.varying)
    bits = min(needed, bit_length(rows) + 8, 32)
    s.passes = min((bits + widest - 1) // widest, <int>MOST_PASSES)
    bits = min(needed, s.passes * widest, 32)
    s.digit_bits = (bits + s.passes - 1) // s.passes
    s.shift, s.exact = length - bits, bits == needed
    memset(s.counts, 0, (s.passes << s.digit_bits) * sizeof(uint32_t))
    budget[0] -= s.passes << s.digit_bits >> 1
    s.stage, s.at, s.passes_done = PACK, s.span.start, 0


cdef void separate(Sorter* s, int64_t* budget) noexcept nogil:
    cdef int64_t work = 1 if s.touched >= s.rows else FIRST_TOUCH_WORK
    cdef int32_t i, stop = pause_for(work, s.at, s.rows, budget), present = s.span.stop
    cdef uint64_t key, lowest = s.lowest, highest = s.highest, varying = s.varying
    cdef const uint64_t* keys = s.keys
    cdef uint64_t* entries = s.entries
    # A scatter writes all over `spare`. Its pages must arrive one by one, not in one update.
    if stop > s.touched:
        memset(s.spare + s.touched, 0, 8 * <size_t>(stop - s.touched))
        s.touched = stop
    for i in range(s.at, stop):
        key = keys[i]
        if rarely(key == MISSING_KEY):
            entries[s.rows - 1 - (i - present)] = entry(MISSING_RANK, i)
        else:
            entries[present] = i
            present += 1
            lowest, highest, varying = min(lowest, key), max(highest, key), varying | key
    s.at, s.span.stop, s.lowest, s.highest, s.varying = stop, present, lowest, highest, varying
    if stop == s.rows:
        plan(s, budget)


cdef void measure(Sorter* s, int64_t* budget) noexcept nogil:
    cdef int32_t i, stop = pause_at(s.at, s.span.stop, budget)
    cdef uint64_t key, lowest = s.lowest, highest = s.highest, varying = s.varying
    for i in range(s.at, stop):
        key = s.keys[id_of(s.entries[i])]
        lowest, highest, varying = min(lowest, key), max(highest, key), varying | key
    s.at, s.lowest, s.highest, s.varying = stop, lowest, highest, varying
    if stop == s.span.stop:
        plan(s, budget)


cdef void pack(Sorter* s, int64_t* budget) noexcept nogil:
    cdef int32_t i, stop = pause_at(s.at, s.span.stop, budget)
    cdef int bits = s.digit_bits, shift = s.shift, passes = s.passes, digit
    cdef uint32_t row, digits, before, mask = (1 << bits) - 1
    cdef uint64_t lowest = s.lowest
    cdef const uint64_t* keys = s.keys
    cdef uint64_t* entries = s.entries
    cdef uint32_t* counts = s.counts
    for i in range(s.at, stop):
        row = id_of(entries[i])
        digits = (keys[row] - lowest) >> shift
        entries[i] = entry(digits, row)
        counts[digits & mask] += 1
        if passes > 1:
            counts[mask + 1 + (digits >> bits & mask)] += 1
        if passes > 2:
            counts[2 * (mask + 1) + (digits >> 2 * bits)] += 1
    s.at = stop
    if stop == s.span.stop:
        for digit in range(passes):
            before = s.span.start
            for i in range(digit << bits, (digit + 1) << bits):
                counts[i], before = before, before + counts[i]
        s.stage, s.at = SCATTER, s.span.start


cdef inline void scatter_group(
    const uint64_t* source, int count, uint64_t* target, uint32_t* places, int shift, uint64_t mask
) noexcept nogil:
    cdef uint64_t[GROUP] items
    cdef uint32_t[GROUP] place
    cdef int i
    for i in range(count):
        items[i] = source[i]
    for i in range(count):
        place[i] = places[items[i] >> shift & mask]
        places[items[i] >> shift & mask] = place[i] + 1
    for i in range(count):
        target[place[i]] = items[i]
        prefetch(target + place[i] + 8)  # too many streams for the hardware to follow


cdef void scatter(Sorter* s, int64_t* budget) noexcept nogil:
    cdef int32_t i = s.at, stop = pause_at(s.at, s.span.stop, budget)
    cdef const uint64_t* source = s.spare if s.passes_done & 1 else s.entries
    cdef uint64_t* target = s.entries if s.passes_done & 1 else s.spare
    cdef uint32_t* places = s.counts + (s.passes_done << s.digit_bits)
    cdef int shift = 32 + s.passes_done * s.digit_bits
    cdef uint64_t mask = (1 << s.digit_bits) - 1
    while i + GROUP <= stop:
        scatter_group(source + i, GROUP, target, places, shift, mask)
        i += GROUP
    scatter_group(source + i, stop - i, target, places, shift, mask)
    s.at = stop
    if stop == s.span.stop:
        s.passes_done += 1
        s.at = s.run_start = s.span.start
        if s.passes_done == s.passes:
            s.stage, s.run_digits = RANK, rank_of(target[s.at])


cdef void rank(Sorter* s, int64_t* budget) noexcept nogil:
    """A row's rank is where its run of equal values starts."""
    cdef int32_t i, stop = pause_at(s.at, s.span.stop, budget), start = s.run_start
    cdef const uint64_t* source = s.spare if s.passes & 1 else s.entries
    cdef uint64_t* entries = s.entries
    cdef uint32_t digits = s.run_digits
    cdef bint inexact = not s.exact
    cdef uint64_t item
    cdef int64_t spent = 0
    for i in range(s.at, stop):
        item = source[i]
        if rarely(inexact & (rank_of(item) != digits) & (i - start > 1)):
            settle_run(s, start, i, &spent)
        start = i if rank_of(item) != digits else start
        digits = rank_of(item)
        entries[i] = entry(start, id_of(item))
    s.at, s.run_start, s.run_digits = stop, start, digits
    budget[0] += spent
    if stop == s.span.stop:
        if inexact and stop - start > 1:
            settle_run(s, start, stop, budget)
        next_span(s)


cdef uint32_t[FEW] FIRST_IDS = list(range(FEW))


cdef void sort_begin(
    Sorter* s, const uint64_t* keys, uint64_t* entries, int32_t rows
) noexcept nogil:
    s.keys, s.entries, s.rows, s.waiting_count = keys, entries, rows, 0
    begin_span(s, SEPARATE, Span(0, 0))


cdef bint sort_run(Sorter* s, int64_t* budget) noexcept nogil:
    if s.rows <= FEW:
        rank_few(s.keys, FIRST_IDS, s.rows, s.entries, 0)
        budget[0] -= 4 * s.rows
        return True
    while budget[0] > 0 and s.stage != SORTED:
        if s.stage == SEPARATE:
            separate(s, budget)
        elif s.stage == MEASURE:
            measure(s, budget)
        elif s.stage == PACK:
            pack(s, budget)
        elif s.stage == SCATTER:
            scatter(s, budget)
        else:
            rank(s, budget)
    return s.stage == SORTED
