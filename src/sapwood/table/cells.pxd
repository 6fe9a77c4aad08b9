"""What one Python value means."""

from libc.stdint cimport int64_t


cpdef enum Kind:
    UNTYPED = 0  # a missing value; a column that has had no other
    NUMBER = 1
    CATEGORY = 2

cpdef Kind kind_of(object value) except *
# The value in a numeric column: NaN if missing. Raises ValueError or TypeError, naming no place.
cpdef double to_number(object value) except? -1
cpdef int64_t to_microseconds(object value) except? -1
cdef bint is_temporal(object value) except -1
cpdef object plain(object value)
