"""Loops that stop when their budget of work is spent."""

from libc.stdint cimport int32_t, int64_t


cdef inline int32_t pause_at(int32_t at, int32_t stop, int64_t* budget) noexcept nogil:
    """How far a loop may run on this budget, which is charged for it."""
    if stop - at > budget[0]:
        stop = at + max(budget[0], 1)
    budget[0] -= stop - at
    return stop


cdef inline int32_t pause_for(
    int64_t work, int32_t at, int32_t stop, int64_t* budget
) noexcept nogil:
    """The same, where each step of the loop is this much work."""
    if work * (stop - at) > budget[0]:
        stop = min(at + max(budget[0] // work, 1), <int64_t>stop)
    budget[0] -= work * (stop - at)
    return stop
