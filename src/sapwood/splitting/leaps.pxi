"""Passing over many rows of a sorted column at once, where no threshold among them can be the best.

It serves Gini with two classes and unit weights, and pays where the labels are mostly noise.
"""

cdef enum:
    LEAP = 8  # rows


cdef inline bint leap(
    const Totals* t, Sides* s, const uint64_t* entries, double hurdle
) noexcept nogil:
    """Move the next LEAP rows at once, if no threshold among them can reach the bar."""
    cdef int64_t i, flagged = 0, here = s.sum * t.weight - s.weight * t.sum
    cdef int64_t first = s.weight + 1, last = s.weight + LEAP
    cdef double most
    for i in range(LEAP):
        flagged += t.items.classes[id_of(entries[i])] == t.flagged
    # The contrast gets furthest from 0 if all the rows of one class come first.
    most = max(here + flagged * (t.weight - t.sum), (LEAP - flagged) * t.sum - here)
    if most * most >= hurdle * min(first * (t.weight - first), last * (t.weight - last)):
        if rank_of(entries[0]) != rank_of(entries[LEAP]):
            return False
    s.sum += flagged
    s.weight = last
    return True
