"""Counting a node's rows by their value in a coded column, which takes the place of sorting them.

The rows that share a value and a label become one *group*, which a scan moves like one heavy row.
All sums are integers, so the groups give exactly the scores that the rows would.
"""

# One column's groups, in the order of their values.
cdef struct Groups:
    int32_t column      # -1 if they are not this node's
    int32_t count
    uint64_t* entries   # like a sorted column's; an id is the group's place in the arrays below
    int64_t* weights
    int64_t* sizes
    int64_t* targets
    uint32_t* classes
    double* values      # in a binned column

cdef struct Grouper:
    # Given for each node
    const Node* node
    const uint32_t* ids  # of the build, ordered so that each node has a range
    Items rows           # `targets` is NULL in a classifier
    # A few sums for each cell, side by side. They are zero between two columns.
    int64_t* sums
    size_t zeroed        # how many of their bytes have been made ready
    uint64_t marks[MOST_CELLS >> 6]  # where rows are fewer than cells, a bit for each cell in use
    uint64_t marked_words             # and a bit for each word of `marks` in use
    # The column at hand
    Feature* feature
    int32_t cells
    int method
    int32_t at           # in `ids`
    int32_t stop


cdef enum:  # the methods of counting
    SPARSE  # few rows: mark their cells, and visit only those
    DENSE   # visit every cell
    LANED   # many rows: they take turns among copies of a cell, so none waits for the sum before

cdef enum:
    LANES = 4
    MOST_LANED_CELLS = 256

# What a cell adds up. Cython compiles each loop once for each of these.
cdef struct Counts:
    int64_t weight
cdef struct Targets:
    int64_t weight
    int64_t target
cdef struct Weights:
    int64_t weight
    int64_t size
cdef struct WeightedTargets:
    int64_t weight
    int64_t target
    int64_t size

ctypedef fused Sums:
    Counts
    Targets
    Weights
    WeightedTargets


cdef void grouper_lay_out(
    Grouper* g, Groups* pair, const Features* features, Workspace* space
) noexcept nogil:
    cdef size_t side, cells = features.most_values << features.label_bits
    cdef size_t places = max(cells, LANES * min(cells, <size_t>MOST_LANED_CELLS))
    cdef size_t counted = min(cells, <size_t>features.rows) + 1
    cdef size_t listed = features.rows + 1 if features.bins_columns else 0
    cdef size_t groups = max(counted, listed)
    g.sums = <int64_t*>carve(space, sizeof(WeightedTargets) * places)
    for side in range(2):
        pair[side].entries = <uint64_t*>carve(space, 8 * groups)
        pair[side].weights = <int64_t*>carve(space, 8 * groups)
        pair[side].sizes = <int64_t*>carve(space, 8 * counted)
        pair[side].targets = <int64_t*>carve(space, 8 * counted)
        pair[side].classes = <uint32_t*>carve(space, 4 * groups)
        pair[side].values = <double*>carve(space, 8 * listed)


cdef void group_begin(Grouper* g, Features* features, int32_t column) noexcept nogil:
    cdef int32_t rows = g.node.built_rows
    g.feature = &features.each[column]
    g.cells = g.feature.distinct << features.label_bits
    g.method = SPARSE if g.cells > 2 * <int64_t>rows else DENSE
    if g.method == DENSE and g.cells <= MOST_LANED_CELLS and rows >= 4 * LANES * g.cells:
        g.method = LANED
    g.at, g.stop = g.node.start, g.node.start + rows


cdef inline void add_row(Sums* sums, const Items* rows, size_t row) noexcept nogil:
    cdef Sums total = sums[0]  # a copy, which the compiler can add to as one vector
    if Sums is Counts or Sums is Targets:
        total.weight += 1
    else:
        total.weight += rows.weights[row]
        total.size += rows.sizes[row]
    if Sums is Targets or Sums is WeightedTargets:
        total.target += rows.targets[row]
    sums[0] = total


cdef inline void add_groups(
    Sums* sums, const uint16_t* cells, const Items* rows, const uint32_t* ids, size_t at,
    size_t stop, size_t lanes,
) noexcept nogil:
    """A few rows are read before any is added, so that no load waits to learn where a sum is."""
    cdef size_t[TOGETHER] places
    cdef size_t i
    while at + TOGETHER <= stop:
        for i in range(TOGETHER):
            places[i] = cells[ids[at + i]] * lanes + i % lanes
        for i in range(TOGETHER):
            add_row(&sums[places[i]], rows, ids[at + i])
        at += TOGETHER
    for i in range(at, stop):
        add_row(&sums[cells[ids[i]] * lanes], rows, ids[i])


cdef inline void add_rows(Grouper* g, Sums* sums, size_t stop) noexcept nogil:
    cdef const uint16_t* cells = g.feature.cells
    cdef const uint32_t* ids = g.ids
    cdef size_t i, cell, at = g.at
    cdef Items rows = g.rows
    cdef uint64_t words = 0
    if g.method == SPARSE:
        for i in range(at, stop):
            cell = cells[ids[i]]
            g.marks[cell >> 6] |= <uint64_t>1 << (cell & 63)
            words |= <uint64_t>1 << (cell >> 6)
            add_row(&sums[cell], &rows, ids[i])
        g.marked_words |= words
    elif g.method == DENSE:
        add_groups(sums, cells, &rows, ids, at, stop, 1)
    else:
        add_groups(sums, cells, &rows, ids, at, stop, LANES)


cdef inline void merge_lanes(int64_t* sums, size_t cells, size_t per_cell) noexcept nogil:
    cdef size_t cell, lane, which, place
    cdef int64_t total
    for cell in range(cells):
        for which in range(per_cell):
            total = 0
            for lane in range(LANES):
                place = (cell * LANES + lane) * per_cell + which
                total, sums[place] = total + sums[place], 0
            sums[cell * per_cell + which] = total


cdef inline void move_cell(
    Sums* sums, size_t cell, int label_bits, const Groups* groups, size_t place
) noexcept nogil:
    """Make a group of a cell's sums, and clear them."""
    groups.weights[place] = sums[cell].weight
    if Sums is Weights or Sums is WeightedTargets:
        groups.sizes[place] = sums[cell].size
    if Sums is Targets or Sums is WeightedTargets:
        groups.entries[place], groups.targets[place] = entry(cell, place), sums[cell].target
    else:
        groups.entries[place] = entry(cell >> label_bits, place)
        groups.classes[place] = cell & ((<size_t>1 << label_bits) - 1)
    memset(&sums[cell], 0, sizeof(Sums))


cdef inline int32_t make_groups(
    Grouper* g, Sums* sums, int label_bits, Groups groups
) noexcept nogil:
    cdef size_t cell, word, cells = g.cells, count = 0
    cdef uint64_t marks, words = g.marked_words
    cdef bint is_used
    if g.method == SPARSE:
        while words:
            word, words = trailing_zeros(words), words & (words - 1)
            marks, g.marks[word] = g.marks[word], 0
            while marks:
                cell, marks = 64 * word + trailing_zeros(marks), marks & (marks - 1)
                move_cell(sums, cell, label_bits, &groups, count)
                count += 1
        g.marked_words = 0
        return count
    if g.method == LANED:
        merge_lanes(g.sums, cells, sizeof(Sums) // sizeof(int64_t))
    for cell in range(cells):  # the next group overwrites an empty one, which saves a branch
        is_used = sums[cell].weight != 0
        move_cell(sums, cell, label_bits, &groups, count)
        count += is_used
    return count


cdef bint group_with(
    Grouper* g, Sums* sums, int label_bits, Groups* groups, int64_t* budget
) noexcept nogil:
    cdef size_t needed = g.cells * (LANES if g.method == LANED else 1) * sizeof(Sums)
    cdef int32_t stop = pause_at(g.at, g.stop, budget)
    if needed > g.zeroed:
        memset(<char*>sums + g.zeroed, 0, needed - g.zeroed)
        g.zeroed = needed
    add_rows(g, sums, stop)
    g.at = stop
    if stop < g.stop:
        return False
    groups.count = make_groups(g, sums, label_bits, groups[0])
    budget[0] -= groups.count if g.method == SPARSE else g.cells // 2
    return True


cdef bint group_run(
    Grouper* g, const Features* features, Groups* groups, int64_t* budget
) noexcept nogil:
    """Gives whether the groups are made. It may overdraw the budget by O(MOST_CELLS)."""
    cdef uint32_t last_rank = g.feature.distinct - 1
    cdef int32_t place
    cdef bint done
    if not g.rows.weights and not g.rows.targets:
        done = group_with(g, <Counts*>g.sums, features.label_bits, groups, budget)
    elif not g.rows.targets:
        done = group_with(g, <Weights*>g.sums, features.label_bits, groups, budget)
    elif not g.rows.weights:
        done = group_with(g, <Targets*>g.sums, 0, groups, budget)
    else:
        done = group_with(g, <WeightedTargets*>g.sums, 0, groups, budget)
    if done and g.feature.values[last_rank] != g.feature.values[last_rank]:
        place = groups.count - 1
        while place >= 0 and rank_of(groups.entries[place]) == last_rank:
            groups.entries[place] = entry(MISSING_RANK, place)
            place -= 1
    return done
