cimport cython
from libc.math cimport INFINITY, NAN, fabs, isinf, isnan, llround
from libc.stdint cimport uint64_t

from sapwood.kernels.hashing cimport bits_of
from sapwood.kernels.intrinsics cimport prefetch

import datetime as dt
import numbers
from decimal import Decimal

import numpy as np

from sapwood.table.errors import located

include "parts/matrix.pxi"


cdef object EPOCH = dt.datetime(1970, 1, 1)
cdef object UTC_EPOCH = EPOCH.replace(tzinfo=dt.UTC)
cdef object MICROSECOND = dt.timedelta(microseconds=1)
cdef tuple TEMPORAL = (dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)
cdef tuple BOOLEAN = (bool, np.bool_)
cdef tuple REAL = (float, int, np.floating, np.integer, Decimal, numbers.Real)


cdef bint is_temporal(object value) except -1:
    return isinstance(value, TEMPORAL)


cpdef Kind kind_of(object value) except *:
    """The kind of column that this value would start."""
    if isinstance(value, float):
        return UNTYPED if isnan(<double>value) else NUMBER
    if isinstance(value, str) or isinstance(value, BOOLEAN):
        return CATEGORY
    if value is None:
        return UNTYPED
    if isinstance(value, REAL) or is_temporal(value):
        return NUMBER if value == value else UNTYPED
    if type(value).__name__ == "NAType":  # pandas need not be installed
        return UNTYPED
    if isinstance(value, numbers.Complex):
        raise ValueError("Complex data not supported")
    if type(value).__hash__ is None:
        raise TypeError(f"argument must be a string or a number, not {type(value).__name__!r}")
    return CATEGORY


cpdef double to_number(object value) except? -1:
    cdef double number
    if type(value) is not float and type(value) is not int:
        if kind_of(value) == UNTYPED:
            return NAN
        if is_temporal(value):
            return to_microseconds(value) / 1e6
        if not isinstance(value, REAL) and not isinstance(value, BOOLEAN):
            raise ValueError(f"expected a number, got {value!r:.60}")
    try:
        number = value
    except OverflowError:
        raise ValueError("the number is too large for float64") from None
    if isinf(number):
        raise ValueError("infinity is not allowed")
    return number


cpdef int64_t to_microseconds(object value) except? -1:
    """Dates count from 1970 (UTC where no zone is given); plain numbers are seconds."""
    cdef double seconds
    cdef Kind kind = kind_of(value)
    if kind == UNTYPED:
        raise ValueError("the time is missing")
    if kind != NUMBER:
        raise ValueError(f"expected a date, a time or a number of seconds, got {value!r:.60}")
    if isinstance(value, dt.datetime):
        return (value - (EPOCH if value.utcoffset() is None else UTC_EPOCH)) // MICROSECOND
    if isinstance(value, dt.date):
        return (value - EPOCH.date()) // MICROSECOND
    if isinstance(value, dt.time):
        return (dt.datetime.combine(EPOCH, value, None) - EPOCH) // MICROSECOND
    if isinstance(value, dt.timedelta):
        return value // MICROSECOND
    if is_temporal(value):
        return value.astype(value.dtype.char + "8[us]").astype(np.int64)
    seconds = to_number(value)
    if fabs(seconds) > 2.6e11:  # past the year 9999, as today is in milliseconds
        raise ValueError(f"{value!r} is out of range: a time given as a number is in seconds")
    return llround(seconds * 1e6)


cpdef object plain(object value):
    """A NumPy scalar as the Python value it stands for."""
    if isinstance(value, np.generic) and not is_temporal(value):
        return value.item()
    return value


def to_numbers(object[:] values, place):
    cdef Py_ssize_t row = 0
    cdef double[::1] numbers_ = np.empty(values.shape[0])
    try:
        for row in range(values.shape[0]):
            numbers_[row] = to_number(values[row])
    except (TypeError, ValueError) as error:
        raise located(error, place, row) from None
    return numbers_.base


def factorize(object[:] values, place):
    """The distinct values, and each row's index among them; -1 where it is missing."""
    cdef Py_ssize_t row = 0
    cdef int64_t[::1] indexes = np.empty(values.shape[0], dtype=np.int64)
    cdef dict levels = {}
    try:
        for row in range(values.shape[0]):
            value = values[row]
            if type(value) is not str and kind_of(value) == UNTYPED:
                indexes[row] = -1
            else:
                indexes[row] = levels.setdefault(value, len(levels))
    except (TypeError, ValueError) as error:
        raise located(error, place, row) from None
    return indexes.base, list(levels)


def find_infinity(const double[:, ::1] values):
    """The row and column of the first infinity, or None."""
    cdef Py_ssize_t row, column, at, count = values.shape[0] * values.shape[1]
    cdef const double* cells = &values[0, 0] if count else NULL
    cdef uint64_t seen = 0, infinite = bits_of(INFINITY)
    # Nearly always there is none, and a pass without a branch finds that out quickly. Only an
    # infinity's bits, without the sign, make 0 here, and so a top bit once 1 is subtracted.
    for at in range(count):
        seen |= (bits_of(fabs(cells[at])) ^ infinite) - 1
    for row in range(values.shape[0] if seen >> 63 else 0):
        for column in range(values.shape[1]):
            if isinf(values[row, column]):
                return row, column
    return None
