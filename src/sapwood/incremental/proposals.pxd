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
