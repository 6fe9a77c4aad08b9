"""The search for a node's best split. It can pause anywhere.

A column is swept as a list of *items* in the order of their values: the node's rows in a sorted
column, or its groups of rows in a coded or a binned one.

Among splits within `TOLERANCE` times the node's impurity of the best, the first of these wins: the
lowest column; the lowest threshold or category, with "is missing" after them and sets of categories
last; missing values on the right. A first pass finds the best score, and where a tie is possible a
second pass over one column finds that split.
"""

# A place among one column's items, from which the builder makes a Split.
cdef struct Cut:
    int32_t choice     # an index into `Scan.chosen`; -1 for no split
    int32_t last       # the last item on the left; for "is missing", the first missing one
    bint is_missing
    bint missing_left
    bint is_ordered    # `last` is a place in `Scan.ordering`, and not among the items
    int64_t weight     # on the left

cdef struct Scan:
    # Given
    GainKind kind
    Totals totals
    Sides start               # every row on the right
    Features* features
    Grouper grouper           # which also names the node and its rows
    Shortlist* shortlist
    bint tries_subsets
    const int32_t* chosen     # the columns to try, ascending
    int32_t chosen_count
    double* records           # room for the best score up to each of them
    # Found
    Cut cut
    double best
    # The column at hand. When the search is over, it is that of the cut
    int32_t choice
    int32_t column
    const Lexicon* categories  # NULL in a column of numbers
    const uint64_t* entries   # its items
    const double* values      # theirs by id, in a binned column; else NULL
    int32_t count
    int32_t present           # items with a value
    int32_t last_run          # where its highest value, or its missing ones, begin
    # On the way
    Groups groups[2]          # those of the best column so far, and of the column at hand
    Groups* filling
    Ordering ordering
    double bar                # the score that a split must beat, or in the second pass reach
    double runner_up          # the best score before the last improvement
    bint searching            # whether this is the second pass
    int stage
    int32_t at
    Sides sides
    Sides missing             # only the missing rows on the left
    int64_t stamps


cdef inline double item_value(const Scan* scan, int32_t place) noexcept nogil:
    if scan.values:
        return scan.values[id_of(scan.entries[place])]
    return value_of(scan.features, scan.column, scan.entries[place])


cdef enum:
    OPEN           # the next column
    GROUP          # its rows, if it is coded
    LIST           # or those that matter, if it is binned
    MISSING_RIGHT  # sweep it with the missing rows on the right
    LOAD_MISSING   # move them
    MISSING_LEFT   # and sweep again
    ORDER          # its categories by their means
    PREFIXES       # and sweep them in that order
    OVER

cdef enum:
    COLUMN_WORK = 8


# Candidates

cdef bint wins_tie(const Scan* scan, int32_t last, bint is_missing) noexcept nogil:
    if scan.cut.choice < 0 or scan.cut.is_missing:
        return True
    if is_missing or scan.stage == PREFIXES:
        return False
    if scan.categories:
        return precedes(
            scan.categories,
            <int32_t>item_value(scan, last),
            <int32_t>item_value(scan, scan.cut.last),
        )
    return last < scan.cut.last


cdef inline void offer(Gain* gain, Scan* scan, const Sides* sides, int32_t last) noexcept nogil:
    cdef bint is_missing, is_ordered
    cdef double value
    if not sides_are_large_enough(gain, &scan.totals, sides):
        return
    value = score(gain, &scan.totals, sides)
    if not scan.searching:
        if value > scan.bar:
            scan.runner_up, scan.bar = scan.bar, value
            scan.cut.choice, scan.cut.last = scan.choice, last
            scan.cut.weight = sides.weight
        return
    is_ordered = scan.stage == PREFIXES
    is_missing = not is_ordered and last == scan.present - (not scan.categories)
    if value >= scan.bar and wins_tie(scan, last, is_missing):
        scan.cut = Cut(
            scan.choice, last, is_missing, scan.stage == MISSING_LEFT, is_ordered, sides.weight
        )


# Sweeps

cdef inline void sweep_items(
    Gain* gain, Scan* scan, const uint64_t* entries, int32_t stop, bint weighted
) noexcept nogil:
    cdef Totals totals = scan.totals
    cdef Sides sides = scan.sides
    cdef double hurdle = hurdle_for(gain, &totals, scan.bar)
    cdef bint promising
    cdef int64_t i, at = scan.at, end = stop
    while at < stop:
        if Gain is TwoClassGini and not weighted:
            while at + LEAP <= stop and leap(&totals, &sides, entries + at, hurdle):
                at += LEAP
            end = min(at + LEAP, stop)
        for i in range(at, end):
            move(gain, &totals, &sides, id_of(entries[i]), weighted)
            # Only a logarithm costs more than a mispredicted end of a run.
            if Gain is Information or Gain is WeightedGini:
                promising = ends_run(entries, i) and may_reach(gain, &totals, &sides, hurdle)
            else:
                promising = may_reach(gain, &totals, &sides, hurdle) and ends_run(entries, i)
            if rarely(promising):
                offer(gain, scan, &sides, i)
                hurdle = hurdle_for(gain, &totals, scan.bar)
        at = end
    scan.sides = sides


cdef inline void sweep_numbers(
    Gain* gain, Scan* scan, const uint64_t* entries, int32_t stop
) noexcept nogil:
    """Try a threshold after each item up to `stop`, which is before the last."""
    if scan.totals.items.weights:
        sweep_items(gain, scan, entries, stop, True)
    else:
        sweep_items(gain, scan, entries, stop, False)


cdef inline void sweep_categories(Gain* gain, Scan* scan, int32_t stop) noexcept nogil:
    """Try each category, a run of items, against the rest."""
    cdef const uint64_t* entries = scan.entries
    cdef Totals totals = scan.totals
    cdef Sides sides = scan.sides
    cdef int32_t i, count = scan.count
    cdef double hurdle = hurdle_for(gain, &totals, scan.bar)
    for i in range(scan.at, stop):
        move(gain, &totals, &sides, id_of(entries[i]), totals.items.weights != NULL)
        if i + 1 == count or ends_run(entries, i):
            if rarely(may_reach(gain, &totals, &sides, hurdle)):
                offer(gain, scan, &sides, i)
                hurdle = hurdle_for(gain, &totals, scan.bar)
            scan.stamps += 1
            sides = scan.missing
            sides.stamp = scan.stamps
    scan.sides = sides


cdef inline void load_missing(Gain* gain, Scan* scan, int32_t stop) noexcept nogil:
    cdef const Totals* t = &scan.totals
    cdef ClassSums* sums
    cdef int32_t i
    for i in range(scan.at, stop):
        move(gain, t, &scan.sides, id_of(scan.entries[i]), t.items.weights != NULL)
        if Gain is not TwoClassGini and Gain is not Variance:
            sums = &t.by_class[t.items.classes[id_of(scan.entries[i])]]
            sums.missing, sums.missing_stamp = sums.left, scan.sides.missing_stamp


cdef inline void restart(Scan* scan, int stage, int32_t at) noexcept nogil:
    """Put every row on the right."""
    scan.stamps += 1
    scan.sides = scan.start
    scan.sides.stamp = scan.sides.missing_stamp = scan.stamps
    scan.stage, scan.at = stage, at


# Columns

cdef inline bint take_items(Scan* scan) noexcept nogil:
    """Turn to the column `choice`. Gives False if its rows must be grouped first."""
    cdef const Groups* groups
    scan.column = scan.chosen[scan.choice]
    scan.categories = scan.features.store.layout.columns[scan.column].categories
    scan.values = NULL
    if scan.features.each[scan.column].form == SORTED:
        scan.entries = scan.features.each[scan.column].entries + scan.grouper.node.start
        scan.count, scan.totals.items = scan.grouper.node.built_rows, scan.grouper.rows
        return True
    groups = &scan.groups[scan.groups[1].column == scan.column]
    scan.entries, scan.count = groups.entries, groups.count
    if scan.features.each[scan.column].form == BINNED:
        scan.values = groups.values
    scan.totals.items = Items(groups.weights, groups.sizes, groups.targets, groups.classes)
    if not scan.grouper.rows.weights:
        scan.totals.items.sizes = groups.weights
    return groups.column == scan.column


cdef inline int32_t start_of_last_run(const uint64_t* entries, int32_t count) noexcept nogil:
    cdef uint64_t first_of_rank = entries[count - 1] >> 32 << 32
    cdef int32_t half, before = 0, span = count - 1  # the item at `before` has a lower rank
    if entries[0] >= first_of_rank:
        return 0
    if entries[count - 2] < first_of_rank:
        return count - 1
    while span > 1:
        half = span >> 1
        before += half * (entries[before + half] < first_of_rank)
        span -= half
    return before + 1


cdef inline void open_column(Scan* scan) noexcept nogil:
    cdef Feature* feature = &scan.features.each[scan.chosen[scan.choice]]
    cdef int32_t best_column
    if not take_items(scan):
        best_column = scan.chosen[scan.cut.choice] if scan.cut.choice >= 0 else -1
        scan.filling = &scan.groups[scan.groups[0].column == best_column]
        scan.stage = LIST if feature.form == BINNED else GROUP
        if feature.form == BINNED:
            shortlist_begin(scan.shortlist, feature.bins, scan.filling, scan.tries_subsets)
        else:
            group_begin(&scan.grouper, scan.features, scan.column)
    elif feature.form != BINNED and has_one_value(scan):
        note_constant(feature, scan.grouper.node)
        close_column(scan)
    else:
        scan.last_run = start_of_last_run(scan.entries, scan.count)
        scan.present = scan.count if is_complete(scan) else scan.last_run
        restart(scan, MISSING_RIGHT, 0)
        if scan.categories:
            scan.missing, scan.ordering.label = scan.sides, -1


cdef inline bint has_one_value(const Scan* scan) noexcept nogil:
    return rank_of(scan.entries[0]) == rank_of(scan.entries[scan.count - 1])


cdef inline bint is_complete(const Scan* scan) noexcept nogil:
    return rank_of(scan.entries[scan.count - 1]) != MISSING_RANK


cdef inline void end_sweep(Scan* scan, int64_t* budget) noexcept nogil:
    if scan.stage == MISSING_RIGHT and scan.present < scan.count:
        restart(scan, LOAD_MISSING, scan.present)
    elif (
        scan.tries_subsets
        and scan.categories
        and scan.count > 3  # of three categories, every set is one of them or the other two
        and not (scan.searching and scan.cut.choice >= 0)
        and next_ordering(&scan.ordering, &scan.grouper.node.tally, &scan.totals, budget)
    ):
        scan.stage = ORDER
    else:
        close_column(scan)


cdef void close_column(Scan* scan) noexcept nogil:
    scan.records[scan.choice] = scan.bar
    scan.stage = OVER if scan.searching else OPEN
    if not scan.searching:
        scan.choice += 1
        if scan.choice == scan.chosen_count:
            conclude(scan)


cdef void conclude(Scan* scan) noexcept nogil:
    """After the first pass: stop, or search the first column that came close enough."""
    cdef double tolerance = TOLERANCE * scan.totals.loss
    scan.best, scan.stage = scan.bar, OVER
    if scan.cut.choice < 0:
        return
    scan.bar = scan.best - tolerance
    scan.choice = scan.cut.choice
    take_items(scan)
    # A complete numeric column is swept in the order of ties, so a clear record is the winner.
    if scan.runner_up < scan.bar and not scan.categories and is_complete(scan):
        return
    scan.choice = 0
    while scan.records[scan.choice] < scan.bar or scan.records[scan.choice] <= tolerance:
        scan.choice += 1
    scan.searching, scan.stage, scan.cut.choice = True, OPEN, -1


cdef bint scan_with(Gain* gain, Scan* scan, int64_t* budget) noexcept nogil:
    cdef int32_t end, stop
    while budget[0] > 0 and scan.stage != OVER:
        if scan.stage == OPEN:
            open_column(scan)
            budget[0] -= COLUMN_WORK
        elif scan.stage == GROUP or scan.stage == LIST:
            if (
                group_run(&scan.grouper, scan.features, scan.filling, budget)
                if scan.stage == GROUP
                else shortlist_run(scan.shortlist, scan.filling, budget)
            ):
                scan.filling.column = scan.column
                open_column(scan)
        elif scan.stage == ORDER:
            if order_items(
                &scan.ordering, scan.kind, &scan.totals, scan.entries, scan.count, budget
            ):
                restart(scan, PREFIXES, 0)
        elif scan.stage == LOAD_MISSING:
            stop = pause_at(scan.at, scan.count, budget)
            load_missing(gain, scan, stop)
            scan.at = stop
            if stop == scan.count:
                scan.missing, scan.stage, scan.at = scan.sides, MISSING_LEFT, 0
                if scan.categories:
                    offer(gain, scan, &scan.missing, scan.present)
        else:
            if scan.stage == PREFIXES:
                end = scan.count - 1
            elif scan.categories:
                end = scan.present
            else:  # with the missing rows on the right, the last threshold is "is missing"
                end = scan.last_run - (scan.stage == MISSING_LEFT)
            stop = pause_at(scan.at, end, budget)
            if scan.categories and scan.stage != PREFIXES:
                sweep_categories(gain, scan, stop)
            else:
                sweep_numbers(
                    gain, scan, scan.ordering.entries if scan.categories else scan.entries, stop
                )
            scan.at = stop
            if stop == end:
                end_sweep(scan, budget)
    return scan.stage == OVER


cdef void scan_begin(Scan* scan) noexcept nogil:
    scan.cut = Cut(-1, 0, False, False, False, 0)
    scan.bar, scan.best = TOLERANCE * scan.totals.loss, 0  # a split needs a positive gain
    scan.searching, scan.choice = False, 0
    scan.groups[0].column = scan.groups[1].column = -1
    scan.stage = OPEN if scan.chosen_count else OVER


cdef bint scan_run(Scan* scan, int64_t* budget) noexcept nogil:
    """Spends from `budget`; gives whether the search is over."""
    if scan.kind == TWO_CLASS_GINI:
        return scan_with(<TwoClassGini*>NULL, scan, budget)
    if scan.kind == UNIT_GINI:
        return scan_with(<UnitGini*>NULL, scan, budget)
    if scan.kind == WEIGHTED_GINI:
        return scan_with(<WeightedGini*>NULL, scan, budget)
    if scan.kind == INFORMATION:
        return scan_with(<Information*>NULL, scan, budget)
    return scan_with(<Variance*>NULL, scan, budget)
