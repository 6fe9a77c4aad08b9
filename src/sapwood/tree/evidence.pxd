"""The arithmetic of naive Bayes. Live and frozen leaves share it, so they agree to the last bit.

A frozen leaf over n classes has these pieces of `Evidence`, with their numbers:

    first, with the column -1    n, then each class's code and prior weight
    for a column of numbers      the width of its range, then each class's mean and 1 / deviation
    for a column of categories   for each category of the set, its likelihood under each class

A class's likelihood is kept as factor * exp(exponent), which takes few logarithms.
"""

from libc.math cimport INFINITY, exp, isinf, log
from libc.stdint cimport int32_t

from sapwood.kernels.intrinsics cimport rarely


cdef inline void multiply(double* exponent, double* factor, double by) noexcept nogil:
    factor[0] *= by
    if rarely(not 1e-100 < factor[0] < 1e100):
        exponent[0] += log(factor[0])
        factor[0] = 1


cdef inline void multiply_by_density(
    double* exponent, double* factor, double value, double span, double mean, double precision
) noexcept nogil:
    cdef double z = (value - mean) * precision
    exponent[0] -= z * z / 2
    multiply(exponent, factor, span * precision)


cdef inline bint settle_odds(double* exponents, double* factors, int32_t classes) noexcept nogil:
    """Leave the classes' odds in `factors`. False if no class has a chance."""
    cdef double top = -INFINITY
    cdef int32_t k
    for k in range(classes):
        exponents[k] += log(factors[k])
        top = exponents[k] if exponents[k] > top else top
    for k in range(classes):
        factors[k] = exp(exponents[k] - top) if exponents[k] <= top else 0
    return not isinf(top)
