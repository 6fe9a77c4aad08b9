"""Sums of doubles without rounding: order never matters, and subtracting undoes adding."""

from libc.math cimport frexp, ldexp
from libc.stdint cimport int64_t

from sapwood.kernels.intrinsics cimport rarely
from sapwood.kernels.memory cimport Pool, pool_give


cdef enum:
    LIMBS = 68

# A fixed-point number wide enough for every double, 32 bits a limb, with carries put off.
cdef struct Spill:
    int64_t limbs[LIMBS]

# The sum is high + low + spill. Two doubles nearly always suffice. All zeros is an empty sum.
cdef struct ExactSum:
    double high
    double low
    Spill* spill

cdef int spill_open(ExactSum* total, Pool* pool) noexcept nogil
cdef void spill_add(Spill* spill, double term) noexcept nogil
cdef double spilled_value(const ExactSum* total) noexcept nogil


cdef inline double power_of_two_above(double value) noexcept nogil:
    cdef int exponent
    frexp(value, &exponent)
    return ldexp(1, exponent)


cdef inline double lost(double a, double b, double rounded) noexcept nogil:
    """What rounding took from a + b (Knuth's two-sum)."""
    cdef double from_b = rounded - a
    return (a - (rounded - from_b)) + (b - from_b)


cdef inline int exact_reserve(ExactSum* total, double term, Pool* pool) noexcept nogil:
    """Make sure that adding `term` next cannot fail."""
    cdef double error = lost(total.high, term, total.high + term)
    if rarely(error != 0 and lost(total.low, error, total.low + error) != 0):
        return spill_open(total, pool)
    return 0


cdef inline int exact_add(ExactSum* total, double term, Pool* pool) noexcept nogil:
    cdef double high = total.high + term
    cdef double error = lost(total.high, term, high)
    cdef double low = total.low + error
    if error == 0:
        total.high = high
        return 0
    error = lost(total.low, error, low)
    if rarely(error != 0):
        if spill_open(total, pool) < 0:
            return -1
        spill_add(total.spill, error)
    total.high = high + low
    total.low = lost(high, low, total.high)
    return 0


cdef inline double exact_value(const ExactSum* total) noexcept nogil:
    """The sum, rounded once."""
    return spilled_value(total) if rarely(total.spill != NULL) else total.high + total.low


cdef inline void exact_free(ExactSum* total, Pool* pool) noexcept nogil:
    if total.spill:
        pool_give(pool, total.spill, sizeof(Spill))
