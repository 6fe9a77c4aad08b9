"""Ruling out most splits of a node from its counts by bin. It serves Gini with unit weights.

Let D be the length of the vector that has, for each class, its rows on the left less its fair share
of that side. A split's score is D² n / (left × right). So the counts give the score at every edge
between two bins, and the best of those is a *floor* for the best split. One row moves D only so
far, which gives each bin a *ceiling*. Only bins whose ceiling reaches the floor are searched (see
`shortlist`). Both bounds are in single precision, with margins that cover its rounding.
"""

cdef struct Screen:
    # Given for the build
    const Binner* binner
    const uint32_t* labels  # by id
    const Runs* runs        # the node's
    int32_t least_rows      # of a side
    # The node
    const Node* node
    const uint32_t* ids     # of the build, ordered so that the node and its sibling have ranges
    const Node* sibling     # if it is the smaller one, and has not been built yet
    Runs sibling_runs       # found when first needed
    float shares[FEW_LABELS]   # by run, as is the next
    float strides[FEW_LABELS]  # how far one row moves D
    float tolerance         # within which scores tie
    float floor
    # The column at hand
    int step
    bint subtracts          # its sibling's counts from its parent's
    int32_t run
    int32_t at
    bint varies


cdef enum:
    BEGIN
    BIN
    COUNT_BINS

cdef enum:
    BINNING_WORK = 6  # of a row
    RATING_WORK = 16  # of a column
    NO_SPLIT = -1     # a ceiling below every floor

# The left side at each edge between two bins, or for each category.
cdef struct Curve:
    int32_t sizes[MARGIN + MOST_CATEGORY_BINS]
    float lengths[MARGIN + MOST_CATEGORY_BINS]  # D, rounded up
    float scores[MARGIN + MOST_CATEGORY_BINS]   # rounded up too
    float paths[MARGIN + MOST_BINS]             # the sum of its rows' strides
    float energies[MARGIN + MOST_BINS]          # and of their squares

# What rating a column has found.
cdef struct Findings:
    bint varies
    int32_t crowd  # the most rows in a mixed bin


cdef void screen_begin(
    Screen* s, const Node* node, const uint32_t* ids, double tolerance
) noexcept nogil:
    cdef double share, purity = 0, rows = node.built_rows
    cdef int32_t run
    s.node, s.ids, s.tolerance, s.floor = node, ids, tolerance, 0
    s.sibling = node.parent.children[node == node.parent.children[0]] if node.parent else NULL
    if s.sibling and s.sibling.built_rows >= node.built_rows:
        s.sibling = NULL
    s.sibling_runs.count, s.step = 0, BEGIN
    for run in range(s.runs.count):
        share = run_length(s.runs, run) / rows
        s.shares[run], purity = share, purity + share * share
    for run in range(s.runs.count):
        s.strides[run] = sqrtf(max(1 - 2 * (run_length(s.runs, run) / rows) + purity, 0.0))


# Counting

cdef inline int32_t* waiting_counts(
    const Bins* bins, const Node* node, uint32_t label
) noexcept nogil:
    """Where a smaller child's counts are kept while its sibling's subtree is built."""
    return counts_of(bins, label) + (1 + node.depth % bins.places) * bins.place_size


cdef inline void begin_count(Screen* s, Bins* bins) noexcept nogil:
    """The larger child is built first. Its counts are its parent's, less those of its sibling."""
    s.subtracts = s.sibling != NULL and bins.counted == s.node.parent
    if s.subtracts:
        bins.waiting[s.node.depth % bins.places] = s.sibling
        if not s.sibling_runs.count:
            find_runs(&s.sibling_runs, s.labels, s.ids + s.sibling.start, s.sibling.built_rows)
    s.step, s.run, s.at, bins.counted = COUNT_BINS, 0, 0, s.node


cdef inline void take_waiting_counts(Screen* s, Bins* bins) noexcept nogil:
    cdef size_t size = 4 * (MARGIN + bins.scale.size)
    cdef int32_t run
    cdef uint32_t label
    for run in range(s.runs.count):
        label = s.runs.labels[run]
        memcpy(counts_of(bins, label) - MARGIN, waiting_counts(bins, s.node, label) - MARGIN, size)
    s.step, s.run, s.subtracts, bins.counted = COUNT_BINS, s.runs.count, False, s.node


cdef inline bint count_bins(Screen* s, Bins* bins, int64_t* budget) noexcept nogil:
    cdef const Runs* runs = <const Runs*>&s.sibling_runs if s.subtracts else s.runs
    cdef const uint32_t* ids = s.ids + (s.sibling.start if s.subtracts else s.node.start)
    cdef int32_t* counts
    cdef int32_t* target
    cdef int32_t i, stop
    while s.run < runs.count:
        counts = counts_of(bins, runs.labels[s.run])
        target = waiting_counts(bins, s.node, runs.labels[s.run]) if s.subtracts else counts
        stop = pause_at(s.at, runs.starts[s.run + 1], budget)
        add_to_bins(bins, ids + s.at, stop - s.at, target, s.at == runs.starts[s.run])
        s.at = stop
        if stop < runs.starts[s.run + 1]:
            return False
        for i in range(bins.scale.size if s.subtracts else 0):
            counts[i] -= target[i]
        s.run += 1
    return True


# Rating

cdef inline float rounding(const Screen* s) noexcept nogil:
    """More than single precision can take from D, or from the sums along a curve."""
    return <float>5e-7 * (s.runs.count + 4) * s.node.built_rows


cdef inline int32_t count_missing(const Screen* s, const Bins* bins, int32_t run) noexcept nogil:
    cdef const int32_t* last_two = counts_of(bins, s.runs.labels[run]) + bins.scale.size - 2
    return last_two[1] if bins.is_categorical else last_two[1] - last_two[0]


cdef inline void trace(
    Screen* s, const Bins* bins, Curve* c, int32_t first, bint missing_left, bint is_categorical
) noexcept nogil:
    """Fill in the curve from the bin `first`, which may lie in the margin, and raise the floor."""
    cdef const Ints* counts[FEW_LABELS]
    cdef int32_t[FEW_LABELS] extras
    cdef Ints sizes
    cdef Floats own, size, excess, squares, path, energy
    cdef int32_t i, run, left, right, lanes = bins.scale.size - first, highest = 0
    cdef int32_t rows = s.node.built_rows, least = s.least_rows, runs = s.runs.count
    cdef float length, scale, slack = rounding(s), zero = 0, one = 1
    cdef bint is_allowed
    for run in range(runs):
        counts[run] = <const Ints*>(counts_of(bins, s.runs.labels[run]) + first)
        extras[run] = count_missing(s, bins, run) if missing_left else 0
    for i in range(lanes // FLOAT_LANES):
        sizes = no_ints()
        squares = path = energy = as_floats(sizes)
        for run in range(runs):
            sizes += counts[run][i] + <int32_t>(extras[run] if missing_left else 0)
        size = as_floats(sizes)
        for run in range(runs):
            own = as_floats(counts[run][i] + <int32_t>(extras[run] if missing_left else 0))
            excess = own - size * s.shares[run]
            squares += excess * excess
            own *= s.strides[run]
            path += own
            energy += own * s.strides[run]
        (<Ints*>c.sizes)[i], (<Floats*>c.lengths)[i] = sizes, squares
        if not is_categorical:
            (<Floats*>c.paths)[i], (<Floats*>c.energies)[i] = path, energy
    if is_categorical and missing_left:  # the missing rows have been added to themselves
        c.sizes[lanes - 1] = 0
    for i in range(lanes):
        left, right, length = c.sizes[i], rows - c.sizes[i], sqrtf(c.lengths[i])
        is_allowed = min(left, right) >= least
        scale = rows / max(<float>left * <float>right, one)
        c.lengths[i] = length + slack
        c.scores[i] = c.lengths[i] * c.lengths[i] * scale if is_allowed else <float>NO_SPLIT
        length = max(length - slack, zero)
        highest = max(highest, float_bits(length * length * scale) & -is_allowed)
    s.floor = max(s.floor, <float>0.9999 * float_of(highest) - 2 * s.tolerance)


cdef inline void rate_categories(
    Screen* s, Bins* bins, bint missing_left, Findings* found
) noexcept nogil:
    cdef Curve c
    cdef float* ceilings = bins.ceilings
    cdef int32_t i, varies = 0, rows = s.node.built_rows
    trace(s, bins, &c, 0, missing_left, True)
    for i in range(bins.scale.size):
        varies |= (c.sizes[i] > 0) & (c.sizes[i] < rows)
        ceilings[i] = max(ceilings[i], c.scores[i]) if missing_left else c.scores[i]
    found.varies |= varies


cdef inline float inner_ceiling(const Curve* c, int32_t i, int32_t n, float slack) noexcept nogil:
    """For the splits between the edges i - 1 and i, the lower of two bounds."""
    cdef float one = 1, rows = n
    cdef float before = c.sizes[i - 1], after = n - c.sizes[i]
    cdef float most_left = c.sizes[i] - 1, most_right = n - c.sizes[i - 1] - 1
    # D must get from its value at one edge to that at the other, in the strides of these rows.
    cdef float peak = (c.lengths[i - 1] + c.lengths[i] + (c.paths[i] - c.paths[i - 1]) + slack) / 2
    cdef float least_product = min((before + one) * most_right, most_left * (after + one))
    # A row adds at most its stride squared to D² / size. That is the better bound near either end.
    cdef float length = c.lengths[i - 1] if before < after else c.lengths[i]
    cdef float size = max(min(before, after), one), other = max(before, after) + one
    cdef float energy = c.energies[i] - c.energies[i - 1] + slack
    return rows * min(
        peak * peak / max(least_product, one), (length * length + energy * size) / (size * other)
    )


cdef inline void rate_numbers(
    Screen* s, Bins* bins, bint missing_left, Findings* found
) noexcept nogil:
    cdef Curve c
    cdef int32_t[MOST_BINS] is_mixed
    cdef float* ceilings = bins.ceilings
    cdef const uint8_t* mixed = bins.scale.is_mixed
    cdef int32_t i, edge, inside, varies = 0, crowd = 0, size = bins.scale.size
    cdef int32_t rows = s.node.built_rows, least = s.least_rows
    cdef float ceiling, inner, slack = rounding(s)
    cdef bint has_splits
    trace(s, bins, &c, -MARGIN, missing_left, False)
    for i in range(size):
        is_mixed[i] = mixed[i]
    for i in range(size):
        edge = MARGIN + i
        inside = c.sizes[edge] - c.sizes[edge - 1]
        varies |= (c.sizes[edge] > 0) & (c.sizes[edge] < rows)
        crowd = max(crowd, inside & -is_mixed[i])
        ceiling = max(c.scores[edge - 1], c.scores[edge])
        inner = inner_ceiling(&c, edge, rows, slack)
        ceiling = max(ceiling, inner) if is_mixed[i] & (inside > 1) else ceiling
        has_splits = (inside > 0) & (min(c.sizes[edge], rows - c.sizes[edge - 1]) >= least)
        ceiling = ceiling if has_splits else <float>NO_SPLIT
        ceilings[i] = max(ceilings[i], ceiling) if missing_left else ceiling
    found.varies |= varies
    found.crowd = crowd


cdef vectorized rate(Screen* s, Bins* bins, Findings* found) noexcept nogil:
    cdef int32_t i, missing = 0, highest = float_bits(NO_SPLIT)
    for i in range(s.runs.count):
        missing += count_missing(s, bins, i)
    found[0] = Findings(False, 0)
    if bins.is_categorical:
        rate_categories(s, bins, False, found)
        if 0 < missing < s.node.built_rows:
            rate_categories(s, bins, True, found)
    else:
        rate_numbers(s, bins, False, found)
        if missing:
            rate_numbers(s, bins, True, found)
    for i in range(bins.scale.size):
        highest = max(highest, float_bits(bins.ceilings[i]))
    bins.ceiling = float_of(highest)


# One column

cdef inline bint needs_finer_scale(const Screen* s, const Bins* bins, int32_t crowd) noexcept nogil:
    """Splits above the node may have left many of its rows in one mixed bin."""
    cdef int32_t rows = s.node.built_rows
    if bins.scale.made_to - bins.scale.made_from == rows:
        return False
    return crowd == rows or crowd > 16 + rows // 4  # in one bin, only a new scale shows variety


cdef inline void begin_binning(Screen* s, Bins* bins, int64_t* budget) noexcept nogil:
    make_scale(bins, s.binner, s.node, s.ids + s.node.start, budget)
    s.step, s.at = BIN, 0


cdef bint screen_column(Screen* s, Bins* bins, int64_t* budget) noexcept nogil:
    """Count a column, give its bins their ceilings, and raise the floor. Spends from `budget`, and
    gives whether that is done; `varies` then says whether the column has two values at the node."""
    cdef const Node* node = s.node
    cdef Findings found
    cdef int32_t stop
    if s.step == BEGIN:
        if not has_cells(bins, node):
            begin_binning(s, bins, budget)
        elif bins.waiting[node.depth % bins.places] == node:
            take_waiting_counts(s, bins)
        else:
            begin_count(s, bins)
    while True:
        if s.step == BIN:
            stop = pause_for(BINNING_WORK, s.at, node.built_rows, budget)
            bin_rows(bins, s.binner, s.ids + node.start + s.at, stop - s.at)
            s.at = stop
            if stop < node.built_rows:
                return False
            begin_count(s, bins)
        if not count_bins(s, bins, budget):
            return False
        rate(s, bins, &found)
        budget[0] -= RATING_WORK + bins.scale.size * (s.runs.count + 4) // 8
        if not needs_finer_scale(s, bins, found.crowd):
            s.step, s.varies = BEGIN, found.varies
            return True
        begin_binning(s, bins, budget)


cdef int32_t count_suspects(const Screen* s, const Bins* bins) noexcept nogil:
    """How many of the node's rows a search of this screened column would have to read."""
    cdef int32_t[MOST_BINS] masks
    cdef const int32_t* counts
    cdef int32_t i, run, total = 0
    if bins.is_categorical:
        return 0
    for i in range(bins.scale.size):
        masks[i] = -((bins.ceilings[i] >= s.floor) & bins.scale.is_mixed[i])
    for run in range(s.runs.count):
        counts = counts_of(bins, s.runs.labels[run])
        for i in range(bins.scale.size):
            total += (counts[i] - counts[i - 1]) & masks[i]
    return total
