from sapwood.kernels.intrinsics cimport rarely
from sapwood.splitting.gains cimport (
    INFORMATION,
    TWO_CLASS_GINI,
    UNIT_GINI,
    WEIGHTED_GINI,
    ClassSums,
    Gain,
    Information,
    TwoClassGini,
    UnitGini,
    Variance,
    WeightedGini,
    hurdle_for,
    may_reach,
    move,
    score,
    sides_are_large_enough,
)
from sapwood.splitting.sorting cimport MISSING_RANK, id_of, pause_at, rank_of
from sapwood.store.rows cimport value_at
from sapwood.table.vocabulary cimport Lexicon, precedes


cdef enum:
    OPEN           # the next column
    MISSING_RIGHT  # sweep it with the missing rows on the right
    LOAD_MISSING   # move them
    MISSING_LEFT   # and sweep again
    UPPER          # move only the rows with the rarer, higher of two values
    OVER

cdef enum:
    COLUMN_WORK = 8
    LEAP = 8


cdef inline const uint64_t* entries_of(const Scan* scan) noexcept nogil:
    return scan.columns[scan.chosen[scan.choice]] + scan.first


cdef inline const Lexicon* categories_of(const Scan* scan) noexcept nogil:
    return scan.store.layout.columns[scan.chosen[scan.choice]].categories


cdef inline int32_t code_at(const Scan* scan, int32_t position) noexcept nogil:
    cdef uint32_t slot = scan.slots[id_of(entries_of(scan)[position])]
    return <int32_t>value_at(scan.store, slot, scan.chosen[scan.choice])


cdef bint wins_tie(const Scan* scan, int32_t last, bint is_missing) noexcept nogil:
    if scan.cut.choice < 0 or scan.cut.is_missing:
        return True
    if is_missing:
        return False
    if categories_of(scan):
        return precedes(categories_of(scan), code_at(scan, last), code_at(scan, scan.cut.last))
    return last < scan.cut.last


cdef inline void offer(Gain* gain, Scan* scan, const Sides* sides, int32_t last) noexcept nogil:
    cdef int64_t left = scan.totals.weight - sides.weight if scan.stage == UPPER else sides.weight
    cdef double value
    cdef bint is_missing
    if not sides_are_large_enough(&scan.totals, sides):
        return
    value = score(gain, &scan.totals, sides)
    if not scan.searching:
        if value > scan.bar:
            scan.runner_up, scan.bar = scan.bar, value
            scan.cut.choice, scan.cut.last = scan.choice, last
            scan.cut.weight = left
        return
    is_missing = last == scan.present or (last == scan.present - 1 and not categories_of(scan))
    if value >= scan.bar and wins_tie(scan, last, is_missing):
        scan.cut = Cut(scan.choice, last, is_missing, scan.stage == MISSING_LEFT, left)


cdef inline bint leap(
    const Totals* t, Sides* s, const uint64_t* entries, double hurdle
) noexcept nogil:
    """Of two classes: move LEAP rows at once if no threshold among them can reach the bar."""
    cdef int64_t i, flagged = 0, here = s.sum * t.weight - s.weight * t.sum
    cdef int64_t first = s.weight + 1, last = s.weight + LEAP
    cdef double most
    for i in range(LEAP):
        flagged += t.flags[id_of(entries[i])]
    most = max(here + flagged * (t.weight - t.sum), (LEAP - flagged) * t.sum - here)
    if most * most >= hurdle * min(first * (t.weight - first), last * (t.weight - last)):
        if rank_of(entries[0]) != rank_of(entries[LEAP]):
            return False
    s.sum += flagged
    s.weight = last
    return True


cdef inline void sweep_numbers(Gain* gain, Scan* scan, int32_t stop) noexcept nogil:
    """Try a threshold after each entry up to `stop`, which is before the last."""
    cdef const uint64_t* entries = entries_of(scan)
    cdef Totals totals = scan.totals
    cdef Sides sides = scan.sides
    cdef double hurdle = hurdle_for(gain, &totals, scan.bar)
    cdef bint promising
    cdef int64_t i, at = scan.at, end = stop
    while at < stop:
        if Gain is TwoClassGini:
            while at + LEAP <= stop and leap(&totals, &sides, entries + at, hurdle):
                at += LEAP
            end = min(at + LEAP, stop)
        for i in range(at, end):
            move(gain, &totals, &sides, id_of(entries[i]))
            # The cheaper test goes first.
            if Gain is TwoClassGini or Gain is Variance:
                promising = may_reach(gain, &totals, &sides, hurdle) and ends_run(entries, i)
            else:
                promising = ends_run(entries, i) and may_reach(gain, &totals, &sides, hurdle)
            if rarely(promising):
                offer(gain, scan, &sides, i)
                hurdle = hurdle_for(gain, &totals, scan.bar)
        at = end
    scan.sides = sides


cdef inline void sweep_upper(Gain* gain, Scan* scan, int32_t stop) noexcept nogil:
    """A column with two values has one threshold, and every gain is symmetric in its sides."""
    cdef const uint64_t* entries = entries_of(scan)
    cdef Totals totals = scan.totals
    cdef Sides sides = scan.sides
    cdef int32_t i
    for i in range(scan.at, stop):
        move(gain, &totals, &sides, id_of(entries[i]))
    scan.sides = sides
    if stop == scan.rows:
        offer(gain, scan, &scan.sides, scan.last_run - 1)


cdef inline bint ends_run(const uint64_t* entries, int32_t i) noexcept nogil:
    return rank_of(entries[i]) != rank_of(entries[i + 1])


cdef inline void sweep_categories(Gain* gain, Scan* scan, int32_t stop) noexcept nogil:
    """Try each category, a run of entries, against the rest."""
    cdef const uint64_t* entries = entries_of(scan)
    cdef Totals totals = scan.totals
    cdef Sides sides = scan.sides
    cdef int32_t i, rows = scan.rows
    for i in range(scan.at, stop):
        move(gain, &totals, &sides, id_of(entries[i]))
        if i + 1 == rows or ends_run(entries, i):
            offer(gain, scan, &sides, i)
            scan.stamps += 1
            sides = scan.missing
            sides.stamp = scan.stamps
    scan.sides = sides


cdef inline void load_missing(Gain* gain, Scan* scan, int32_t stop) noexcept nogil:
    cdef const uint64_t* entries = entries_of(scan)
    cdef ClassSums* sums
    cdef int32_t i
    for i in range(scan.at, stop):
        move(gain, &scan.totals, &scan.sides, id_of(entries[i]))
        if Gain is not TwoClassGini and Gain is not Variance:
            sums = &scan.totals.by_class[scan.totals.classes[id_of(entries[i])]]
            sums.missing, sums.missing_stamp = sums.left, scan.sides.missing_stamp


cdef inline void restart(Scan* scan, int stage, int32_t at) noexcept nogil:
    """Put every row on the right."""
    scan.stamps += 1
    scan.sides = scan.start
    scan.sides.stamp = scan.sides.missing_stamp = scan.stamps
    scan.stage, scan.at = stage, at


cdef inline int32_t start_of_last_run(const uint64_t* entries, int32_t rows) noexcept nogil:
    cdef uint32_t rank = rank_of(entries[rows - 1])
    cdef int32_t middle, low = 0, high = rows - 1
    if rank_of(entries[rows - 2]) != rank:
        return high
    while low < high:
        middle = low + (high - low) // 2
        if rank_of(entries[middle]) == rank:
            high = middle
        else:
            low = middle + 1
    return low


cdef inline void open_column(Scan* scan) noexcept nogil:
    cdef const uint64_t* entries = entries_of(scan)
    cdef bint complete = rank_of(entries[scan.rows - 1]) != MISSING_RANK
    scan.last_run = start_of_last_run(entries, scan.rows)
    scan.present = scan.rows if complete else scan.last_run
    restart(scan, MISSING_RIGHT, 0)
    if categories_of(scan):
        scan.missing = scan.sides
    elif complete and scan.last_run > scan.rows // 2:
        if rank_of(entries[0]) == rank_of(entries[scan.last_run - 1]):
            scan.stage, scan.at = UPPER, scan.last_run


cdef void conclude(Scan* scan) noexcept nogil:
    """After the first pass: stop, or search the first column that came close enough."""
    cdef double tolerance = TOLERANCE * scan.totals.loss
    scan.best, scan.stage = scan.bar, OVER
    if scan.cut.choice < 0:
        return
    scan.bar = scan.best - tolerance
    scan.choice = scan.cut.choice
    # A complete numeric column is swept in the order of ties, so a clear record is the winner.
    if scan.runner_up < scan.bar and not categories_of(scan):
        if rank_of(entries_of(scan)[scan.rows - 1]) != MISSING_RANK:
            return
    scan.choice = 0
    while scan.records[scan.choice] < scan.bar or scan.records[scan.choice] <= tolerance:
        scan.choice += 1
    scan.searching, scan.stage, scan.cut.choice = True, OPEN, -1


cdef inline void close_column(Scan* scan) noexcept nogil:
    scan.records[scan.choice] = scan.bar
    scan.choice += 1
    scan.stage = OVER if scan.searching else OPEN
    if not scan.searching and scan.choice == scan.chosen_count:
        conclude(scan)


cdef bint run(Gain* gain, Scan* scan, int64_t* budget) noexcept nogil:
    cdef int32_t end, stop
    while budget[0] > 0 and scan.stage != OVER:
        if scan.stage == OPEN:
            open_column(scan)
            budget[0] -= COLUMN_WORK
        if scan.stage == LOAD_MISSING:
            stop = pause_at(scan.at, scan.rows, budget)
            load_missing(gain, scan, stop)
            scan.at = stop
            if stop == scan.rows:
                scan.missing, scan.stage, scan.at = scan.sides, MISSING_LEFT, 0
                if categories_of(scan):
                    offer(gain, scan, &scan.missing, scan.present)
            continue
        if scan.stage == UPPER:
            end = scan.rows
            stop = pause_at(scan.at, end, budget)
            sweep_upper(gain, scan, stop)
        elif categories_of(scan):
            end = scan.present
            stop = pause_at(scan.at, end, budget)
            sweep_categories(gain, scan, stop)
        else:
            # The threshold before the last run may be "is missing", if the missing rows are there.
            end = scan.last_run - (scan.stage == MISSING_LEFT)
            stop = pause_at(scan.at, end, budget)
            sweep_numbers(gain, scan, stop)
        scan.at = stop
        if stop == end:
            if scan.stage == MISSING_RIGHT and scan.present < scan.rows:
                restart(scan, LOAD_MISSING, scan.present)
            else:
                close_column(scan)
    return scan.stage == OVER


cdef void scan_begin(Scan* scan) noexcept nogil:
    scan.cut = Cut(-1, 0, False, False, 0)
    scan.bar, scan.best = TOLERANCE * scan.totals.loss, 0  # a split needs a positive gain
    scan.searching, scan.choice = False, 0
    scan.stage = OPEN if scan.chosen_count else OVER


cdef bint scan_run(Scan* scan, int64_t* budget) noexcept nogil:
    if scan.kind == TWO_CLASS_GINI:
        return run(<TwoClassGini*>NULL, scan, budget)
    if scan.kind == UNIT_GINI:
        return run(<UnitGini*>NULL, scan, budget)
    if scan.kind == WEIGHTED_GINI:
        return run(<WeightedGini*>NULL, scan, budget)
    if scan.kind == INFORMATION:
        return run(<Information*>NULL, scan, budget)
    return run(<Variance*>NULL, scan, budget)
