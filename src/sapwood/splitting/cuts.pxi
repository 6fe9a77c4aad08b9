"""From the cut that a scan has found to a node's Split, and then to its children's rows.

Both steps can pause anywhere. They read the column that the scan has left at hand.
"""

cdef enum:
    UNWEIGHED = -1  # a Split's side for missing values, until both children are tallied

cdef struct Cutter:
    uint8_t* sides         # by id, the child that a row takes; NULL where no column is sorted
    uint8_t* side_by_cell  # in a coded column by rank, and in a binned one by bin
    int step
    int32_t at
    int32_t kept           # categories in the set so far; then rows on the left
    int32_t moved          # rows on the right


cdef enum:
    COUNT_SET  # the categories on the lighter side
    FILL_SET
    MARK       # each row's side, or each value's
    DIVIDE

cdef enum:
    ROUTED_TOGETHER = 16  # rows


cdef void cut_begin(Cutter* cutter) noexcept nogil:
    cutter.step, cutter.at, cutter.kept, cutter.moved = COUNT_SET, 0, 0, 0


cdef inline void enter_cut_step(Cutter* cutter, int step) noexcept nogil:
    cutter.step, cutter.at, cutter.kept = step, 0, 0


cdef inline bint has_missing(const Scan* scan) noexcept nogil:
    return rank_of(scan.entries[scan.count - 1]) == MISSING_RANK


cdef Split plain_split(const Scan* scan, const Tree* tree) noexcept nogil:
    """A threshold, one category, or "is missing"."""
    cdef const Cut* cut = &scan.cut
    cdef Split split = Split(-INFINITY, INFINITY, scan.column, 1, NULL)
    cdef double value
    if cut.is_missing:
        return split
    if has_missing(scan):
        split.missing = not cut.missing_left
    elif tree.rule.max_error > 0:
        split.missing = UNWEIGHED  # the scan's weights are rescaled
    else:
        split.missing = scan.totals.weight - cut.weight > cut.weight
    value = item_value(scan, cut.last)
    if scan.categories:
        split.low = split.high = value
    else:
        split.high = threshold_between(value, item_value(scan, cut.last + 1))
    return split


cdef inline bint is_on_lighter_side(const Scan* scan, int32_t place) noexcept nogil:
    """Of two sides with equal weight, the cut's left one counts as the lighter."""
    cdef const Cut* cut = &scan.cut
    cdef const uint64_t* keys = scan.ordering.keys
    cdef uint32_t rank = rank_of(scan.entries[place])
    cdef bint is_left
    if cut.is_ordered:
        is_left = keys[place] <= keys[id_of(scan.ordering.places[cut.last])]
    elif rank == MISSING_RANK:
        is_left = cut.missing_left
    else:
        is_left = rank == rank_of(scan.entries[cut.last])
    return is_left != (cut.weight > scan.totals.weight - cut.weight)


cdef int make_subset(
    Cutter* cutter, const Scan* scan, const Tree* tree, Split* split, int64_t* budget
) except -1 nogil:
    """The lighter side's categories take child 0, so that a new category takes the heavier."""
    cdef int32_t place, stop = pause_at(cutter.at, scan.present, budget)
    for place in range(cutter.at, stop):
        if (place == 0 or ends_run(scan.entries, place - 1)) and is_on_lighter_side(scan, place):
            cutter.kept, cutter.moved = cutter.kept + 1, place
            if cutter.step == FILL_SET:
                add_to_subset(tree, split, <int32_t>item_value(scan, place))
    cutter.at = stop
    if stop < scan.present or cutter.step == FILL_SET:
        return stop == scan.present
    split[0] = Split(-INFINITY, INFINITY, scan.column, 1, NULL)
    if cutter.kept == 0:  # the lighter side has only the missing rows
        return 1
    if has_missing(scan):
        split.missing = not is_on_lighter_side(scan, scan.count - 1)
    else:
        split.missing = scan.cut.weight != scan.totals.weight - scan.cut.weight
    if cutter.kept == 1:
        split.low = split.high = item_value(scan, cutter.moved)
        count_split(tree, split, 1)
        return 1
    open_subset(tree, split, cutter.kept)
    enter_cut_step(cutter, FILL_SET)
    return 0


cdef int make_split(
    Cutter* cutter, const Scan* scan, const Tree* tree, Node* node, int64_t* budget
) except -1 nogil:
    """Write the node's split. Gives whether it is done."""
    cdef bint is_done = True
    if scan.tries_subsets and scan.categories and not scan.cut.is_missing:
        is_done = make_subset(cutter, scan, tree, &node.split, budget)
    else:
        node.split = plain_split(scan, tree)
        count_split(tree, &node.split, 1)
    if is_done:
        enter_cut_step(cutter, MARK)
        cutter.moved = 0
    return is_done


cdef void mark_values(Cutter* cutter, const Scan* scan, const Split* split) noexcept nogil:
    cdef uint32_t rank, last_rank = scan.features.each[scan.column].distinct - 1
    cdef const double* values = scan.features.each[scan.column].values
    cdef int32_t place
    for place in range(scan.count):
        rank = min(rank_of(scan.entries[place]), last_rank)
        cutter.side_by_cell[rank] = branch(split, values[rank])


cdef void mark_rows(
    Cutter* cutter, const Scan* scan, const Split* split, int32_t stop
) noexcept nogil:
    cdef const uint64_t* entries = scan.entries
    cdef uint32_t rank, highest = rank_of(entries[scan.cut.last])
    cdef uint8_t* sides = cutter.sides
    cdef int32_t i, side = 0, missing = split.missing
    if tests_category(split) or split.high == INFINITY:
        for i in range(cutter.at, stop):
            if i == cutter.at or ends_run(entries, i - 1):
                side = branch(split, item_value(scan, i))
            sides[id_of(entries[i])] = side
    else:
        for i in range(cutter.at, stop):
            rank = rank_of(entries[i])
            sides[id_of(entries[i])] = missing if rank == MISSING_RANK else rank > highest


cdef inline uint64_t read_sides(
    const uint8_t* sides, const uint16_t* cells, int label_bits, const uint32_t* ids, size_t count
) noexcept nogil:
    """Two bits for each row. `sides` are by cell, or without cells by id."""
    cdef uint64_t packed = 0
    cdef size_t i, row
    for i in range(count):
        row = ids[count - 1 - i]
        packed = 4 * packed + sides[cells[row] >> label_bits if cells else row]
    return packed


cdef inline uint64_t decide_by_value(
    const Scan* scan, const uint32_t* ids, uint64_t packed
) noexcept nogil:
    cdef const Features* f = scan.features
    cdef uint64_t is_right, undecided = (packed // UNDECIDED) & 0x55555555
    packed &= 0x55555555
    while undecided:
        is_right = (
            value_at(f.store, f.slots[ids[trailing_zeros(undecided) // 2]], scan.column)
            > scan.grouper.node.split.high
        )
        packed |= is_right << trailing_zeros(undecided)
        undecided &= undecided - 1
    return packed


cdef inline void divide_ids(
    Cutter* cutter, const Scan* scan, const uint32_t* ids, uint32_t* divided, size_t stop, Form form
) noexcept nogil:
    """The right child's rows fill the range from its end. Rows thus keep their order, or reverse
    it: labels stay together, and the arrays that ids index are read quickest.

    A group's sides are read before any row is written, so no load waits to learn where one goes.
    """
    cdef const Feature* feature = &scan.features.each[scan.column]
    cdef const uint16_t* cells = feature.bins.cells if form == BINNED else feature.cells
    cdef const uint8_t* sides = cutter.sides if form == SORTED else cutter.side_by_cell
    cdef uint8_t* by_id = cutter.sides if form != SORTED and scan.features.sorted_count else NULL
    cdef int label_bits = scan.features.label_bits if form == CODED else 0
    cdef uint32_t* left = divided + cutter.at - cutter.moved
    cdef uint32_t* right = divided + scan.grouper.node.built_rows - 1 - cutter.moved
    cdef size_t i, count, at = cutter.at
    cdef uint64_t packed
    if form == SORTED:
        cells = NULL
    while at < stop:
        count = min(stop - at, <size_t>ROUTED_TOGETHER)
        if count == ROUTED_TOGETHER:
            packed = read_sides(sides, cells, label_bits, ids + at, ROUTED_TOGETHER)
        else:
            packed = read_sides(sides, cells, label_bits, ids + at, count)
        if form == BINNED:
            packed = decide_by_value(scan, ids + at, packed)
        for i in range(count if by_id else 0):
            by_id[ids[at + i]] = packed >> 2 * i & 1
        for i in range(count):
            left[0] = right[0] = ids[at + i]  # a later row overwrites the wrong one
            left, right, packed = left + 1 - (packed & 1), right - (packed & 1), packed >> 2
        at += count
    cutter.kept = left - divided
    cutter.moved = stop - cutter.kept


cdef bint route(
    Cutter* cutter, const Scan* scan, const uint32_t* ids, uint32_t* divided, int64_t* budget
) noexcept nogil:
    """Copy the node's range of `ids` to that of `divided`, with the left child's rows first. Gives
    whether that is done; `kept` is then the number of those rows."""
    cdef const Node* node = scan.grouper.node
    cdef const Feature* feature = &scan.features.each[scan.column]
    cdef int32_t stop
    if cutter.step == MARK:
        if feature.form == BINNED:
            divide_bins(feature.bins, node, cutter.side_by_cell)
        elif feature.form == CODED:
            mark_values(cutter, scan, &node.split)
            budget[0] -= scan.count
        else:
            stop = pause_at(cutter.at, node.built_rows, budget)
            mark_rows(cutter, scan, &node.split, stop)
            cutter.at = stop
            if stop < node.built_rows:
                return False
        enter_cut_step(cutter, DIVIDE)
    stop = pause_at(cutter.at, node.built_rows, budget)
    ids, divided = ids + node.start, divided + node.start
    if feature.form == BINNED:
        divide_ids(cutter, scan, ids, divided, stop, BINNED)
    elif feature.form == CODED:
        divide_ids(cutter, scan, ids, divided, stop, CODED)
    else:
        divide_ids(cutter, scan, ids, divided, stop, SORTED)
    cutter.at = stop
    return stop == node.built_rows
