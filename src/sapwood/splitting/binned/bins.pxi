"""A column as *bins*, which keep the order of its values and take no sort of its rows to find.

A category is its own bin. Numbers are binned on a *scale*, made from a sample of them: a value
that is common gets a bin to itself, and the others share *mixed* bins. The last bin has the missing
values. Bins only guide the search (see `screen`), so a poor scale costs time, and changes no split.
"""

cdef enum:
    FEWEST_BINS = 16
    MOST_BINS = 128             # of numbers
    MOST_CATEGORY_BINS = 1024
    MOST_AT_ONCE = 64           # values that `find_bins` takes
    MOST_WAITING = 8            # nodes whose counts are kept until they are built
    MOST_CATEGORY_COUNTS = 2 * MOST_CATEGORY_BINS  # over all labels, since a node visits them all
    MOST_PER_BIN = 4            # samples
    MOST_SAMPLES = MOST_PER_BIN * MOST_BINS
    BUCKETS_PER_BIN = 8
    FEWEST_GUIDED = 128         # rows
    UNDECIDED = 2               # the side of a mixed bin that a threshold cuts through
    MARGIN = 8                  # zeros before each label's counts

# Where to begin the search for a value's bin: the values are cut into buckets by a formula.
cdef struct Guide:
    double lowest
    double stretch
    double reach
    int shift
    int32_t buckets     # one more has the missing values
    uint8_t* first_bins  # by bucket
    int steps           # of a binary search from there

cdef struct Scale:
    int32_t size       # a power of two, for numbers
    double* tops       # by bin, the highest value that it takes; as many infinities follow
    uint8_t* is_mixed  # by bin
    Guide guide
    int32_t made_from  # the range of the node for which it was made
    int32_t made_to

cdef struct Bins:
    int32_t column
    bint is_categorical
    int32_t room         # the most bins that it may have
    uint16_t* cells      # by id, the row's bin
    Scale scale
    int32_t* counts      # the rows of the node `counted`; see `counts_of`
    const Node* counted
    int32_t places       # for further counts, which follow those: by depth, a node's that waits
    int32_t place_size
    const Node* waiting[MOST_WAITING]
    float* ceilings      # by bin, a score that no split within it or at its edges can pass
    float ceiling        # the highest of them

# What binning reads, and sorts its samples with.
cdef struct Binner:
    const Store* store
    const uint32_t* slots  # by id
    Sorter* sorter


cdef inline int32_t* counts_of(const Bins* bins, uint32_t label) noexcept nogil:
    """By bin, the rows of this label: those in the bin for categories, and up to it for numbers."""
    return bins.counts + label * (MARGIN + bins.room) + MARGIN


cdef inline bint has_cells(const Bins* bins, const Node* node) noexcept nogil:
    """Whether the node's cells are on the present scale, which another subtree may have made."""
    return bins.scale.made_from <= node.start < bins.scale.made_to


cdef int32_t bins_wanted(
    const Store* store, int32_t column, int32_t rows, int32_t labels, bint is_drawn
) noexcept nogil:
    """How many bins to give a column in a build of this many rows; 0 if it has too many categories.
    `is_drawn` says that only some nodes will try it, as in a forest."""
    cdef const Lexicon* categories = store.layout.columns[column].categories
    cdef int64_t wanted
    if not categories:  # a forest's trees are deep, and a small node pays for every bin
        return min(number_bins(rows), MOST_BINS // 2 if is_drawn else MOST_BINS)
    wanted = (<int64_t>categories.size // FEWEST_BINS + 1) * FEWEST_BINS
    return wanted if wanted * max(labels, 2) <= MOST_CATEGORY_COUNTS else 0


cdef inline int32_t number_bins(int32_t rows) noexcept nogil:
    return min(max(1 << bit_length(rows | 1) >> 3, <int>FEWEST_BINS), <int>MOST_BINS)


cdef void bins_lay_out(
    Bins* bins, const Store* store, int32_t rows, int32_t labels, bint is_drawn, Workspace* space
) noexcept nogil:
    """Give room to a column whose `column`, `room` and `cells` are set."""
    cdef Scale* scale = &bins.scale
    bins.is_categorical = store.layout.columns[bins.column].categories != NULL
    bins.places = 1 if is_drawn else min(max(rows >> 9, 1), <int>MOST_WAITING)
    bins.place_size, bins.counted = labels * (MARGIN + bins.room), NULL
    bins.counts = <int32_t*>carve(space, 4 * (1 + bins.places) * bins.place_size)
    memset(bins.waiting, 0, sizeof(bins.waiting))
    bins.ceilings = <float*>carve(space, 4 * bins.room)
    scale.size, scale.made_from, scale.made_to = bins.room, 0, 0
    if not bins.is_categorical:
        scale.tops = <double*>carve(space, 2 * 8 * bins.room)
        scale.is_mixed = <uint8_t*>carve(space, bins.room)
        scale.guide.first_bins = <uint8_t*>carve(space, BUCKETS_PER_BIN * bins.room + 1)


cdef void read_column(
    const Store* store, const uint32_t* slots, int32_t count, int32_t column, double* values
) noexcept nogil:
    """Finding the places first leaves a loop so short that many of its cache misses overlap."""
    cdef const double* places[MOST_AT_ONCE]
    cdef double missing = NAN
    cdef int32_t i, rows
    while count:
        rows = min(count, <int>MOST_AT_ONCE)
        for i in range(rows):
            places[i] = values_of(row_at(store, slots[i])) + column
            places[i] = places[i] if column < width_of(store, slots[i]) else &missing
        for i in range(rows):
            values[i] = places[i][0]
        slots, values, count = slots + rows, values + rows, count - rows


# Scales

cdef int32_t choose_tops(
    Scale* scale, const uint64_t* keys, const uint64_t* entries, int32_t count, int32_t per_bin
) noexcept nogil:
    """Close a bin after every `per_bin` sorted samples. Gives the number of bins closed."""
    cdef int32_t i, length, distinct = 0, closed = 0, waiting = 0, common = 2 * per_bin
    cdef double value
    while count and rank_of(entries[count - 1]) == MISSING_RANK:
        count -= 1
    for i in range(count):
        distinct += <int32_t>rank_of(entries[i]) == i
    if 2 * distinct <= scale.size - 2:
        common = 1
    for i in range(count):
        waiting += 1
        if i + 1 < count and rank_of(entries[i + 1]) == rank_of(entries[i]):
            continue
        value, length = value_of_key(keys[id_of(entries[i])]), i + 1 - rank_of(entries[i])
        if length >= common:
            scale.tops[closed], scale.is_mixed[closed + 1] = nextafter(value, -INFINITY), False
            closed += 1
        if length >= common or waiting >= per_bin:
            scale.tops[closed], waiting = value, 0
            closed += 1
    return closed


cdef inline int32_t bucket_of(const Guide* guide, double value) noexcept nogil:
    """Evenly spaced just above the lowest value, and by logarithm far above it. Every step of this
    keeps the order of the values."""
    cdef double height = (value - guide.lowest) * guide.stretch + 1
    height = height if height > 1 else 1
    height = height if height < guide.reach else guide.reach
    return (float_bits(<float>height) - float_bits(1)) >> guide.shift


cdef inline void make_guide(Scale* scale, int32_t closed, int32_t rows) noexcept nogil:
    cdef Guide* g = &scale.guide
    cdef const double* tops = scale.tops
    cdef int32_t i, bucket, filled = 0, before = 0, most = closed
    g.lowest, g.stretch, g.reach, g.shift, g.buckets = 0, 1, 1, 0, 1
    if rows >= FEWEST_GUIDED and closed > 2:
        g.buckets, most = min(BUCKETS_PER_BIN * scale.size, 1 << bit_length(rows) >> 2), 0
        g.lowest = tops[0]
        g.stretch = min(max(1 / (tops[(closed + 1) // 2] - tops[0]), 1e-300), 1e300)
        g.reach = min(max((tops[closed - 1] - tops[0]) * g.stretch + 1, 2.0), 1e30)
        g.shift = bit_length((float_bits(<float>g.reach) - float_bits(1)) // g.buckets)
        for i in range(closed):
            bucket = bucket_of(g, tops[i])
            if bucket >= filled:
                memset(g.first_bins + filled, i, bucket + 1 - filled)
                filled, before = bucket + 1, i
            most = max(most, i + 1 - before)
    memset(g.first_bins + filled, closed if filled else 0, g.buckets - filled)
    g.first_bins[g.buckets], g.steps = scale.size - 1, bit_length(most | 1)


cdef void make_scale(
    Bins* bins, const Binner* binner, const Node* node, const uint32_t* ids, int64_t* budget
) noexcept nogil:
    """Make the scale suit a node's rows, `ids`, whose cells must then be written."""
    cdef uint64_t[MOST_SAMPLES] keys, entries
    cdef uint32_t[MOST_SAMPLES] slots
    cdef double[MOST_SAMPLES] values
    cdef Scale* scale = &bins.scale
    cdef int32_t i, closed, per_bin, count, rows = node.built_rows
    cdef int64_t unlimited = 1 << 30
    cdef uint64_t step, differences = 0
    scale.made_from, scale.made_to, bins.counted = node.start, node.start + rows, NULL
    if bins.is_categorical:
        return
    scale.size = min(number_bins(rows), bins.room)
    per_bin = min(max(rows // (16 * scale.size), 1), <int>MOST_PER_BIN)
    count = min(per_bin * (scale.size - 2), rows)
    step = (<uint64_t>rows << 16) // count
    for i in range(count):
        slots[i] = binner.slots[ids[(i * step + step // 2) >> 16]]
    read_column(binner.store, slots, count, bins.column, values)
    for i in range(count):
        keys[i] = order_key(values[i])
        differences |= keys[i] ^ keys[0]
    budget[0] -= (16 if differences else 4) * count
    count = count if differences else 1
    sort_begin(binner.sorter, keys, entries, count)
    sort_run(binner.sorter, &unlimited)
    memset(scale.is_mixed, True, scale.size)
    closed = choose_tops(scale, keys, entries, count, per_bin)
    scale.size = max(1 << bit_length(closed + 1), <int>FEWEST_BINS)
    for i in range(closed, 2 * scale.size):
        scale.tops[i] = INFINITY
    scale.is_mixed[scale.size - 1] = False
    make_guide(scale, closed, rows)


# Cells

cdef inline void search_tops(
    const Scale* scale, const double* values, const int32_t* buckets, int32_t count,
    uint16_t* cells, int steps,
) noexcept nogil:
    cdef const double* tops = scale.tops
    cdef const uint8_t* first_bins = scale.guide.first_bins
    cdef size_t i, place
    cdef int step
    for i in range(count):
        place = first_bins[buckets[i]]
        for step in range(steps - 1, -1, -1):
            place += <size_t>(values[i] > tops[place + (1 << step) - 1]) << step
        cells[i] = place


cdef vectorized find_bins(
    const Bins* bins, const double* values, int32_t count, uint16_t* cells
) noexcept nogil:
    cdef int32_t[MOST_AT_ONCE] buckets
    cdef double missing = bins.scale.size - 1
    cdef Guide guide
    cdef int32_t i
    if bins.is_categorical:
        for i in range(count):
            cells[i] = <int32_t>(values[i] if values[i] < missing else missing)
        return
    guide = bins.scale.guide
    for i in range(count):
        buckets[i] = bucket_of(&guide, values[i])
        buckets[i] = buckets[i] if values[i] == values[i] else guide.buckets
    if guide.steps <= 2:  # with a constant, the search has no loop
        search_tops(&bins.scale, values, buckets, count, cells, 2)
    elif guide.steps == 3:
        search_tops(&bins.scale, values, buckets, count, cells, 3)
    elif guide.steps == 4:
        search_tops(&bins.scale, values, buckets, count, cells, 4)
    else:
        search_tops(&bins.scale, values, buckets, count, cells, guide.steps)


cdef void bin_rows(
    Bins* bins, const Binner* binner, const uint32_t* ids, int32_t count
) noexcept nogil:
    """Write the cells of these rows."""
    cdef double[MOST_AT_ONCE] values
    cdef uint16_t[MOST_AT_ONCE] cells
    cdef uint16_t* by_id = bins.cells
    cdef uint32_t[MOST_AT_ONCE] slots
    cdef int32_t i, rows
    while count:
        rows = min(count, <int>MOST_AT_ONCE)
        for i in range(rows):
            slots[i] = binner.slots[ids[i]]
        read_column(binner.store, slots, rows, bins.column, values)
        find_bins(bins, values, rows, cells)
        for i in range(rows):
            by_id[ids[i]] = cells[i]
        ids, count = ids + rows, count - rows


cdef void divide_bins(const Bins* bins, const Node* node, uint8_t* sides) noexcept nogil:
    """By bin, the child that its rows take at the node's split, or UNDECIDED."""
    cdef const Scale* scale = &bins.scale
    cdef const Split* split = &node.split
    cdef int32_t place, low = 0, half = scale.size >> 1
    memset(sides, split.high != INFINITY, scale.size)
    if split.subset:
        for place in range(split.subset.count):
            sides[set_codes(split.subset)[place]] = 0
    elif tests_category(split):
        sides[<int32_t>split.low] = 0
    elif split.high != INFINITY:
        while half:
            low += half * (scale.tops[low + half - 1] <= split.high)
            half >>= 1
        memset(sides, 0, low)
        sides[low] = UNDECIDED if scale.is_mixed[low] else 1
    sides[scale.size - 1] = split.missing
