"""The tests that a node's observers propose, with their gains in bits."""

from libc.stdint cimport int32_t

from sapwood.incremental.observers cimport Features, Observers
from sapwood.incremental.storage cimport Account, Counts


cdef enum Form:
    NO_TEST
    THRESHOLD  # outcome 0 for x <= value, else 1
    EQUALS     # outcome 0 for the category `value`, else 1
    MULTIWAY   # the outcome is the category's code

cdef struct StreamTest:
    Form form
    int32_t column
    double value

cdef struct Proposal:
    StreamTest test   # NO_TEST if no column has a valid one
    double gain
    double runner_up  # with `ranks_two`, the best gain of another column; 0 if there is none

cdef Proposal propose(
    Features* features, const Observers* observers, const Counts* counts, bint ranks_two
) noexcept nogil
# 0 for a test that is not valid.
cdef double gain_of(
    Features* features, const Observers* observers, const Counts* counts, StreamTest test
) noexcept nogil
# Add to `out` each class's estimated weight in one outcome of a test.
cdef int estimate(
    const Observers* observers, StreamTest test, int32_t outcome, Account* used, Counts* out
) noexcept nogil
