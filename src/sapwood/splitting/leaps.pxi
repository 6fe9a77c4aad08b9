"""Passing over many rows of a sorted column at once, where no threshold among them can be the best.

It serves Gini with two classes and unit weights, and pays where the labels are mostly noise.
"""

cdef enum:
    LEAP = 8  # rows
    LONG_LEAP = 32
    SCOUT_STEP = 24


cdef inline int64_t count_flagged(
    const Totals* t, const uint64_t* entries, int64_t rows
) noexcept nogil:
    cdef int64_t i, count = 0
    if t.first_flagged:  # the subtraction borrows from bit 31 exactly where the id is lower
        for i in range(rows):
            count += (entries[i] - t.first_flagged) >> 31 & 1
        return rows - count
    for i in range(rows):
        count += t.items.classes[id_of(entries[i])] == t.flagged
    return count


cdef inline double scout(
    const Totals* t, Sides sides, const uint64_t* entries, int64_t at, int64_t stop
) noexcept nogil:
    """A score that the best split ahead, and all that tie with it, will pass.

    On the slope up to a column's best threshold nearly every row sets a record, and none can be
    leapt over. A look at a few thresholds lifts the bar above most of that slope.
    """
    cdef TwoClassGini* gain = NULL
    cdef double value, best = 0
    while at + SCOUT_STEP <= stop:
        sides.sum += count_flagged(t, entries + at, SCOUT_STEP)
        sides.weight, at = sides.weight + SCOUT_STEP, at + SCOUT_STEP
        value = score(gain, t, &sides)
        if ends_run(entries, at - 1) and sides_are_large_enough(gain, t, &sides):
            best = max(best, value)
    return best - 2 * TOLERANCE * t.loss


cdef inline bint leap(
    const Totals* t, Sides* s, const uint64_t* entries, double hurdle, int64_t rows
) noexcept nogil:
    """Move some rows at once if no threshold among them can reach the bar."""
    cdef int64_t flagged = count_flagged(t, entries, rows)
    cdef int64_t here = s.sum * t.weight - s.weight * t.sum
    cdef int64_t first = s.weight + 1, last = s.weight + rows
    cdef double most
    most = max(here + flagged * (t.weight - t.sum), (rows - flagged) * t.sum - here)
    if most * most >= hurdle * min(first * (t.weight - first), last * (t.weight - last)):
        if rank_of(entries[0]) != rank_of(entries[rows]):
            return False
    s.sum += flagged
    s.weight = last
    return True


cdef inline int64_t leap_two_classes(
    const Totals* t, Sides* s, const uint64_t* entries, int64_t at, int64_t stop, double hurdle
) noexcept nogil:
    """Gives the place from which the rows must be moved one by one."""
    cdef int64_t retry = at if t.weight >= LONG_LEAP * LONG_LEAP else stop
    while at + LEAP <= stop:
        if at >= retry and at + LONG_LEAP <= stop:
            if leap(t, s, entries + at, hurdle, LONG_LEAP):
                at += LONG_LEAP
                continue
            retry = at + LONG_LEAP
        if not leap(t, s, entries + at, hurdle, LEAP):
            break
        at += LEAP
    return at
