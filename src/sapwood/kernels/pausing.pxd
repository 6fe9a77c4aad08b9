"""How a long computation pauses: its loops spend from a budget of work, and stop when it is gone.

A computation keeps its place in a struct, so the next call goes on from there. An update grants a
small budget. A batch call grants one slice after another, and looks for Ctrl-C between them.
"""

from libc.stdint cimport int64_t


cdef extern from *:
    const int64_t UNLIMITED "(1LL << 62)"

cdef enum:
    BETWEEN_SIGNALS = 1 << 24  # work: some tens of milliseconds


cdef inline int64_t pause_for(
    int64_t work, int64_t at, int64_t stop, int64_t* budget
) noexcept nogil:
    """How far a loop may run whose steps are this much work each. The budget is charged for it."""
    if work * (stop - at) > budget[0]:
        stop = min(at + max(budget[0] // work, 1), stop)
    budget[0] -= work * (stop - at)
    return stop


cdef inline int64_t pause_at(int64_t at, int64_t stop, int64_t* budget) noexcept nogil:
    return pause_for(1, at, stop, budget)
