"""Drawing a node's columns and their values, and counting its rows into their bins.

Numbers go on a `grid`. Each category present gets a lot, which is a hash of the node's path, the
column and the category, and the lowest lots are drawn. The node's rows are the job's.
"""

cdef extern from "<math.h>" nogil:
    bint isunordered(double a, double b)  # whether either is NaN

cdef enum:
    COLUMN_WORK = 32
    FEW_CODES = 32  # up to here, bins for the codes without rows cost less than a search for them

# What one column holds at a node. Without a value, `lowest` is above `highest`.
cdef struct Extent:
    double lowest
    double highest
    bint has_missing


cdef inline Extent read_column(const Job* job, int32_t column, double* out) noexcept nogil:
    """It reads from both ends at once, so that fewer steps wait for the one before."""
    cdef double[2] lowest = [INFINITY, INFINITY], highest = [-INFINITY, -INFINITY], values
    cdef Reader reader = reader_of(job, column)
    cdef size_t i, end, rows = job.rows
    cdef bint has_missing = False
    for i in range((rows + 1) >> 1):
        values[0], values[1] = read(&reader, i), read(&reader, rows - 1 - i)
        out[i], out[rows - 1 - i] = values[0], values[1]
        for end in range(2):
            lowest[end] = values[end] if values[end] < lowest[end] else lowest[end]
            highest[end] = values[end] if values[end] > highest[end] else highest[end]
        has_missing |= isunordered(values[0], values[1])
    return Extent(min(lowest[0], lowest[1]), max(highest[0], highest[1]), has_missing)


cdef int fill_bins(Job* job, const Counts* counts, Draw* draw, const int32_t* bins) except -1 nogil:
    """Make the draw's bins, given that of each row."""
    cdef size_t size = draw_size(draw, counts.stride), stride = counts.stride
    cdef int size_lane = size_lane_of(job, counts)
    cdef bint regresses = not counts.classes
    cdef const Item* items = job.items
    cdef int32_t i, rows = job.rows
    cdef int64_t* sums = <int64_t*>pool_require(job.tree.pool, size)
    draw.bins = sums
    memset(sums, 0, size)
    if counts.plain:
        for i in range(rows):
            sums[bins[i] * stride + items[i].label] += 1
    else:
        weigh_rows(job, counts)
        for i in range(rows):
            add_entry(sums + bins[i] * stride, &job.entries[i], 1, regresses, size_lane)
    return spend(job, COLUMN_WORK + rows + size // 16)


# Categories

# The rows with one category are a group, numbered from 1. The missing values' group is 0.
cdef struct Groups:
    int32_t count
    double* codes    # by group, as are all below
    double* picked
    uint64_t* lots
    uint64_t* spare
    int32_t* bins


cdef int find_groups(
    Job* job, Groups* groups, const double* codes, size_t highest, int32_t* of_row
) except -1 nogil:
    """Write each row's group. No code is above `highest`."""
    cdef size_t place, room = min(<size_t>job.rows, highest + 1) + 2
    cdef size_t table_room = max((<size_t>2) << bit_length(room), 64)
    cdef bint scatters = highest >= table_room
    cdef uint64_t secret = job.tree.store.seed
    cdef uint32_t group, count = 0
    cdef int32_t i
    groups.codes = <double*>reserve(job, &job.for_groups, 36 * room + 4 * table_room)
    groups.picked = groups.codes + room
    groups.lots = <uint64_t*>(groups.picked + room)
    groups.spare = groups.lots + room
    groups.bins = <int32_t*>(groups.spare + room)
    cdef uint32_t* table = <uint32_t*>(groups.bins + room)
    memset(table, 0, table_room * sizeof(uint32_t))
    for i in range(job.rows):
        group = 0
        if codes[i] == codes[i]:
            # A gap in the table matches too, so that new and known codes take the same branch.
            groups.codes[0], place = codes[i], <int64_t>codes[i]
            if scatters:
                place = mix(place ^ secret) & (table_room - 1)
            while groups.codes[table[place]] != codes[i]:
                place = (place + 1) & (table_room - 1)
            group = table[place]
            count += group == 0
            group |= count & -<uint32_t>(group == 0)
            table[place], groups.codes[group] = group, codes[i]
        of_row[i] = group
    groups.count = count
    return 0


cdef uint64_t nth_lowest(uint64_t* lots, int32_t count, int32_t place) noexcept nogil:
    """Quickselect, from place 0. Lots are random, so the last one is as good a pivot as any."""
    cdef uint64_t lot, pivot
    cdef int32_t i, lower
    while True:
        pivot, lower = lots[count - 1], 0
        for i in range(count - 1):
            lot = lots[i]
            lots[i], lots[lower] = lots[lower], lot
            lower += lot < pivot
        if lower == place:
            return pivot
        if lower > place:
            count = lower
        else:
            lots, count, place = lots + lower, count - 1 - lower, place - lower - 1


cdef void pick_groups(
    const Job* job, Groups* groups, Draw* draw, const Lexicon* categories, uint64_t salt
) noexcept nogil:
    cdef int32_t group
    if job.tree.rule.tries_subsets or groups.count <= job.plan.thresholds:
        draw.count = groups.count
        memcpy(groups.picked, groups.codes + 1, groups.count * sizeof(double))
    else:
        for group in range(1, groups.count + 1):
            groups.lots[group] = groups.spare[group] = lot_of(groups.codes[group], categories, salt)
        draw.last_lot = nth_lowest(groups.spare + 1, groups.count, job.plan.thresholds - 1)
        draw.count = 0
        for group in range(1, groups.count + 1):
            groups.picked[draw.count] = groups.codes[group]
            draw.count += groups.lots[group] <= draw.last_lot
    sort_values(groups.picked, draw.count)


cdef int draw_by_lot(
    Job* job, const Node* node, Draw* draw, const double* codes, int32_t highest, int32_t* bins
) except -1 nogil:
    cdef const Lexicon* categories = job.tree.store.layout.columns[draw.column].categories
    cdef const Counts* counts = counts_of(node)
    cdef int32_t i, place
    cdef Groups groups
    find_groups(job, &groups, codes, highest, bins)
    pick_groups(job, &groups, draw, categories, salt_for(node, draw.column))
    groups.bins[0] = missing_bin(draw)
    for i in range(1, groups.count + 1):
        place = min(count_below(groups.picked, draw.count, groups.codes[i]), draw.count - 1)
        groups.bins[i] = place if groups.picked[place] == groups.codes[i] else draw.count
    for i in range(job.rows):
        bins[i] = groups.bins[bins[i]]
    fill_bins(job, counts, draw, bins)
    memcpy(codes_of(draw, counts.stride), groups.picked, draw.count * sizeof(double))
    return spend(job, 2 * <int64_t>job.rows + 8 * <int64_t>groups.count)


cdef int draw_every_code(
    Job* job, const Counts* counts, Draw* draw, int32_t codes, int32_t* bins
) except -1 nogil:
    """Where a column has so few categories that all are drawn, a code is the number of its bin."""
    cdef Reader reader = reader_of(job, draw.column)
    cdef int32_t i, place, in_some = 0, in_all = -1, rows = job.rows
    cdef double code, missing = codes + 1
    for i in range(rows):
        code = read(&reader, i)
        place = bins[i] = <int32_t>(code if code < missing else missing)
        in_some, in_all = in_some | place, in_all & place
    if in_some != in_all:
        draw.count = codes
        fill_bins(job, counts, draw, bins)
    return 0


# Columns

cdef int draw_values(Job* job, const Node* node, Draw* draw) except -1 nogil:
    """Make one draw again. It has no bins if its column has become constant."""
    cdef double* values = <double*>reserve(job, &job.for_column, 12 * <size_t>job.rows)
    cdef int32_t* bins = <int32_t*>(values + job.rows)
    cdef const Counts* counts = counts_of(node)
    cdef const Lexicon* categories = job.tree.store.layout.columns[draw.column].categories
    cdef int32_t i, thresholds = job.plan.thresholds
    cdef Extent extent
    drop_bins(draw, counts.stride, job.tree.pool)
    draw.of_categories, draw.last_lot, draw.outdated = categories != NULL, UINT64_MAX, False
    draw.constant = value_at(job.tree.store, job.items[0].slot, draw.column)
    spend(job, job.rows)
    draw.by_code = categories != NULL and categories.size <= min(thresholds, <int>FEW_CODES)
    if draw.by_code:
        return draw_every_code(job, counts, draw, categories.size, bins)
    extent = read_column(job, draw.column, values)
    if extent.lowest > extent.highest:
        return 0
    if extent.lowest == extent.highest and not extent.has_missing:
        return 0
    if categories:
        return draw_by_lot(job, node, draw, values, <int32_t>extent.highest, bins)
    draw.count = lay_grid(
        &draw.grid, extent.lowest, extent.highest, thresholds, salt_for(node, draw.column)
    )
    if draw.count == 1 and not extent.has_missing:
        return 0  # the stretch has rounded neighbouring doubles to one
    for i in range(job.rows):
        bins[i] = missing_bin(draw)
        if values[i] == values[i]:
            bins[i] = cell_of(&draw.grid, values[i]) - draw.grid.first
    return fill_bins(job, counts, draw, bins)


cdef int draw_columns(Job* job, const Node* node) except -1 nogil:
    """Draw columns in the node's own order, until enough of them vary."""
    cdef int32_t i, tried = 0, varying = 0, width = job.tree.store.layout.width
    cdef int32_t wanted = features_wanted(job.tree.rule, width)
    cdef Draw* draws = <Draw*>reserve(job, &job.for_draws, width * (sizeof(Draw) + 4))
    cdef int32_t* order = <int32_t*>(draws + width)
    cdef Counts* counts = counts_of(node)
    for i in range(width):
        order[i] = i
    try:
        while tried < width and varying < wanted:
            if wanted < width:
                shuffle_column(node, order, tried, width)
            draws[tried].column, draws[tried].bins = order[tried], NULL
            tried += 1
            draw_values(job, node, &draws[tried - 1])
            varying += draws[tried - 1].bins != NULL
        counts.draws = <Draw*>pool_require(job.tree.pool, tried * sizeof(Draw))
        counts.draw_count = tried
        memcpy(counts.draws, draws, tried * sizeof(Draw))
    finally:
        for i in range(0 if counts.draws else tried):
            drop_bins(&draws[i], counts.stride, job.tree.pool)
    return 0
