"""Naive Bayes on a leaf's observers."""


cdef inline double prior(const Counts* counts, int32_t label) noexcept nogil:
    cdef int32_t position = keys_find(&counts.labels, label)
    return counts.weights[position] if position >= 0 else 0


cdef inline (double, double) bell(const Gaussian* gaussian, double low, double high) noexcept nogil:
    """A class's mean and 1 / deviation. A few equal values do not prove that it has no spread."""
    return (
        gaussian.mean if gaussian.weight > 0 else (low + high) / 2,
        1 / max(deviation(gaussian), (high - low) / (gaussian.weight + 1)),
    )


cdef inline double likelihood(const Tally* tally, int32_t position, int32_t k) noexcept nogil:
    return (cell(tally, position, k) + 1) / (cell(tally, -1, k) + tally.values.count)


cdef inline Counts posterior(
    Features* features, const Observers* observers, const Counts* counts, const double* x
) noexcept nogil:
    """The odds of the observed classes, held in `features.work`; no classes if it cannot tell."""
    cdef int32_t i, k, position, n = observers.classes.count
    cdef double* exponents = features.work
    cdef double* factors = features.work + n
    cdef const Tally* tally
    cdef double value, low, high, mean, precision
    for k in range(n):
        exponents[k], factors[k] = 0, prior(counts, observers.classes.codes[k])
    for i in range(observers.n_numeric):
        value = x[observers.numeric[i]]
        low, high = range_of(observers, i)
        for k in range(n if low < high and not isnan(value) else 0):
            mean, precision = bell(&observers.gaussians[k][i], low, high)
            multiply_by_density(&exponents[k], &factors[k], value, high - low, mean, precision)
    for i in range(observers.n_tallies):
        tally = &observers.tallies[i]
        value = x[tally.column]
        position = keys_find(&tally.values, <int32_t>value) if value >= 0 else -1
        for k in range(n if position >= 0 else 0):
            multiply(&exponents[k], &factors[k], likelihood(tally, position, k))
    return Counts(Keys(observers.classes.codes, n * settle_odds(exponents, factors, n)), factors)
