"""Turning each column into small numbers: bins of about equal counts, or one for each category.

The bins depend on all of the witness's values and on nothing else, not even on their order.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from sapwood.boosting.job cimport Fit, Outcome
from sapwood.kernels.hashing cimport bits_of


cdef enum:
    BINNING_WORK = 104  # at most, for one value

# Bin the columns, leaving out those that cannot split the rows, and list each row's bins.
cdef Outcome bin_columns(Fit* fit) noexcept nogil


cdef inline uint64_t key_of(double value) noexcept nogil:
    """An integer that sorts as the value does."""
    cdef uint64_t bits = bits_of(value)
    return ~bits if bits >> 63 else bits | <uint64_t>1 << 63


cdef inline double value_of(uint64_t key) noexcept nogil:
    cdef double value
    key = key ^ <uint64_t>1 << 63 if key >> 63 else ~key
    memcpy(&value, &key, 8)
    return value
