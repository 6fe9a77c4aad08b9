"""Counting some rows of one label by bin, for a screen.

A row is added to all its bins at once, as one or two vectors from a table. Half a byte stands
for a bin, so the sums stay in registers, and no addition waits for one in memory.
"""

cdef enum:
    IN_ONE_VECTOR = 2 * BYTE_LANES  # bins
    MOST_IN_A_HALF = 15
    MOST_IN_A_BYTE = 255
    TOGETHER = 8  # rows that are read before any is counted, so that no load waits for a store
    TABLE_ROOM = (MOST_BINS + 1) * MOST_BINS


cdef const Bytes* fill_table(uint8_t* room, int bins, bint is_cumulative) noexcept nogil:
    """For each bin, a 1 at the bins that count its rows. The upper bins take the high halves."""
    cdef uint8_t* table = room + (-<size_t>room & 63)  # so that no vector spans two cache lines
    cdef int own, other, half = bins // 2
    for own in range(bins):
        for other in range(own, bins if is_cumulative else own + 1):
            table[own * half + other % half] |= 1 if other < half else 16
    return <const Bytes*>table


cdef uint8_t[3][TABLE_ROOM] rooms
cdef const Bytes* CATEGORIES = fill_table(rooms[0], IN_ONE_VECTOR, False)
cdef const Bytes* FEW_NUMBERS = fill_table(rooms[1], IN_ONE_VECTOR, True)
cdef const Bytes* NUMBERS = fill_table(rooms[2], MOST_BINS, True)


cdef inline void add_few(
    const Bytes* table, int vectors, const uint16_t* cells, const uint32_t* ids, size_t rows,
    Bytes* sums,
) noexcept nogil:
    cdef Bytes[2] halves
    cdef size_t i
    cdef int vector
    halves[0] = halves[1] = no_bytes()
    for i in range(rows):
        for vector in range(vectors):
            halves[vector] += table[<size_t>cells[ids[i]] * vectors + vector]
    for vector in range(vectors):
        sums[vector] += halves[vector] & 15
        sums[vectors + vector] += halves[vector] >> 4


cdef inline void add_by_table(
    const Bytes* table, int vectors, const Bins* bins, const uint32_t* ids, size_t rows,
    int32_t* counts, int32_t kept,
) noexcept nogil:
    cdef Bytes[4] sums
    cdef uint8_t[MOST_BINS] lanes
    cdef size_t lane, at = 0, stop, size = bins.scale.size
    cdef int vector
    while at < rows:
        stop = min(at + MOST_IN_A_BYTE, rows)
        for vector in range(2 * vectors):
            sums[vector] = no_bytes()
        while at + MOST_IN_A_HALF <= stop:
            add_few(table, vectors, bins.cells, ids + at, MOST_IN_A_HALF, sums)
            at += MOST_IN_A_HALF
        add_few(table, vectors, bins.cells, ids + at, stop - at, sums)
        for vector in range(2 * vectors):
            (<Bytes*>lanes)[vector] = sums[vector]
        for lane in range(size):
            counts[lane] = (counts[lane] & kept) + lanes[lane]
        at, kept = stop, -1


cdef inline void add_one_by_one(
    const uint16_t* cells, const uint32_t* ids, size_t rows, int32_t* counts
) noexcept nogil:
    cdef size_t[TOGETHER] places
    cdef size_t i, at = 0
    while at + TOGETHER <= rows:
        for i in range(TOGETHER):
            places[i] = cells[ids[at + i]]
        for i in range(TOGETHER):
            counts[places[i]] += 1
        at += TOGETHER
    for i in range(at, rows):
        counts[cells[ids[i]]] += 1


cdef vectorized add_to_bins(
    const Bins* bins, const uint32_t* ids, size_t rows, int32_t* counts, bint are_first
) noexcept nogil:
    """`counts` are as `counts_of` describes. `are_first` empties them before."""
    cdef const Bytes* table = CATEGORIES if bins.is_categorical else FEW_NUMBERS
    memset(counts - MARGIN, 0, 4 * MARGIN)
    if bins.scale.size <= IN_ONE_VECTOR:
        add_by_table(table, 1, bins, ids, rows, counts, are_first - 1)
    elif not bins.is_categorical:
        add_by_table(NUMBERS, 2, bins, ids, rows, counts, are_first - 1)
    else:
        memset(counts, 0, 4 * bins.scale.size if are_first else 0)
        add_one_by_one(bins.cells, ids, rows, counts)
