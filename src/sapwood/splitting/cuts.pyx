from libc.math cimport INFINITY
from libc.stdint cimport uint16_t, uint64_t

from sapwood.splitting.features cimport CODED
from sapwood.splitting.node cimport add_to_subset, count_split, open_subset
from sapwood.splitting.scan cimport Cut, item_value
from sapwood.splitting.sorting cimport MISSING_RANK, ends_run, id_of, pause_at, rank_of
from sapwood.tree.split cimport Split, branch, tests_category


cdef enum:
    COUNT_SET  # the categories on the lighter side
    FILL_SET
    MARK       # each row's side, or each value's
    DIVIDE


cdef void cut_begin(Cutter* cutter) noexcept nogil:
    cutter.step, cutter.at, cutter.kept, cutter.moved = COUNT_SET, 0, 0, 0


cdef inline void enter(Cutter* cutter, int step) noexcept nogil:
    cutter.step, cutter.at, cutter.kept = step, 0, 0


cdef inline bint has_missing(const Scan* scan) noexcept nogil:
    return rank_of(scan.entries[scan.count - 1]) == MISSING_RANK


cdef Split plain_split(const Scan* scan, const Tree* tree) noexcept nogil:
    """A threshold, one category, or "is missing"."""
    cdef const Cut* cut = &scan.cut
    cdef Split split = Split(-INFINITY, INFINITY, scan.column, 1, NULL)
    cdef double value, above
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
        above = item_value(scan, cut.last + 1)
        split.high = value / 2 + above / 2
        if not value <= split.high < above:
            split.high = value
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
) noexcept nogil:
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
    if open_subset(tree, split, cutter.kept) < 0:
        return -1
    enter(cutter, FILL_SET)
    return 0


cdef int make_split(
    Cutter* cutter, const Scan* scan, const Tree* tree, Node* node, int64_t* budget
) noexcept nogil:
    cdef int outcome = 1
    if scan.tries_subsets and scan.categories and not scan.cut.is_missing:
        outcome = make_subset(cutter, scan, tree, &node.split, budget)
    else:
        node.split = plain_split(scan, tree)
        count_split(tree, &node.split, 1)
    if outcome == 1:
        enter(cutter, MARK)
        cutter.moved = 0
    return outcome


cdef void mark_values(Cutter* cutter, const Scan* scan, const Split* split) noexcept nogil:
    cdef uint32_t rank, last_rank = scan.features.each[scan.column].distinct - 1
    cdef const double* values = scan.features.each[scan.column].values
    cdef int32_t place
    for place in range(scan.count):
        rank = min(rank_of(scan.entries[place]), last_rank)
        cutter.side_by_rank[rank] = branch(split, values[rank])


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


cdef inline void divide(
    Cutter* cutter, const Scan* scan, const uint32_t* ids, uint32_t* divided, size_t stop,
    bint is_coded,
) noexcept nogil:
    """The right child's rows fill the range from its end. Ids thus stay in ascending or descending
    order, in which the arrays that they index are read quickest."""
    cdef const uint16_t* cells = scan.features.each[scan.column].cells
    cdef const uint8_t* side_by_rank = cutter.side_by_rank
    cdef uint8_t* sides = cutter.sides
    cdef size_t i, row, side, moved = cutter.moved, last = scan.grouper.node.built_rows - 1
    cdef int label_bits = scan.features.label_bits
    for i in range(cutter.at, stop):
        row = ids[i]
        if is_coded:
            side = side_by_rank[cells[row] >> label_bits]
            sides[row] = side
        else:
            side = sides[row]
        divided[i - moved] = divided[last - moved] = row  # a later row overwrites the wrong one
        moved += side
    cutter.kept, cutter.moved = stop - moved, moved


cdef bint route(
    Cutter* cutter, const Scan* scan, const uint32_t* ids, uint32_t* divided, int64_t* budget
) noexcept nogil:
    cdef const Node* node = scan.grouper.node
    cdef bint is_coded = scan.features.each[scan.column].form == CODED
    cdef int32_t stop
    if cutter.step == MARK:
        if is_coded:
            mark_values(cutter, scan, &node.split)
            budget[0] -= scan.count
        else:
            stop = pause_at(cutter.at, node.built_rows, budget)
            mark_rows(cutter, scan, &node.split, stop)
            cutter.at = stop
            if stop < node.built_rows:
                return False
        enter(cutter, DIVIDE)
    stop = pause_at(cutter.at, node.built_rows, budget)
    if is_coded:
        divide(cutter, scan, ids + node.start, divided + node.start, stop, True)
    else:
        divide(cutter, scan, ids + node.start, divided + node.start, stop, False)
    cutter.at = stop
    return stop == node.built_rows
