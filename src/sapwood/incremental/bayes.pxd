"""Naive Bayes on a leaf's observers."""

from libc.math cimport INFINITY, exp, isinf, isnan, log
from libc.stdint cimport int32_t

from sapwood.incremental.observers cimport (
    Features,
    Gaussian,
    Observers,
    Tally,
    cell,
    deviation,
    range_of,
)
from sapwood.incremental.storage cimport Counts, Keys, keys_find
from sapwood.kernels.intrinsics cimport rarely


cdef inline void multiply(double* exponent, double* factor, double by) noexcept nogil:
    """A likelihood is kept as factor * exp(exponent), which takes few logarithms."""
    factor[0] *= by
    if rarely(not 1e-100 < factor[0] < 1e100):
        exponent[0] += log(factor[0])
        factor[0] = 1


cdef inline Counts posterior(
    Features* features, const Observers* observers, const Counts* counts, const double* x
) noexcept nogil:
    """The odds of the observed classes, held in `features.work`; no classes if it cannot tell."""
    cdef int32_t i, k, position, n = observers.classes.count
    cdef double* exponents = features.work
    cdef double* factors = features.work + n
    cdef const Gaussian* gaussian
    cdef const Tally* tally
    cdef double value, low, high, precision, z, top = -INFINITY
    for k in range(n):
        position = keys_find(&counts.labels, observers.classes.codes[k])
        exponents[k], factors[k] = 0, counts.weights[position] if position >= 0 else 0
    for i in range(observers.n_numeric):
        value = x[observers.numeric[i]]
        low, high = range_of(observers, i)
        if isnan(value) or not low < high:
            continue
        for k in range(n):
            gaussian = &observers.gaussians[k][i]
            # A few equal values do not prove that a class has no spread.
            precision = 1 / max(deviation(gaussian), (high - low) / (gaussian.weight + 1))
            z = (value - (gaussian.mean if gaussian.weight > 0 else (low + high) / 2)) * precision
            exponents[k] -= z * z / 2
            multiply(&exponents[k], &factors[k], (high - low) * precision)
    for i in range(observers.n_tallies):
        tally = &observers.tallies[i]
        value = x[tally.column]
        position = keys_find(&tally.values, <int32_t>value) if value >= 0 else -1
        if position >= 0:
            for k in range(n):
                z = (cell(tally, position, k) + 1) / (cell(tally, -1, k) + tally.values.count)
                multiply(&exponents[k], &factors[k], z)
    for k in range(n):
        exponents[k] += log(factors[k])
        top = exponents[k] if exponents[k] > top else top
    for k in range(n):
        factors[k] = exp(exponents[k] - top) if exponents[k] <= top else 0
    return Counts(Keys(observers.classes.codes, 0 if isinf(top) else n), factors)
