"""A rough look at all of a column's thresholds at once, so that few need the exact, slow one.

It works in single precision, with no branch or library call, which compilers turn into vector
code. Its error is well under MARGIN, so it never changes which threshold is chosen.
"""

cdef extern from *:
    const double MARGIN "1e-3"  # bits; also a share of the weight, for validity

cdef enum:
    CANDIDATES = 10
    LANES = 12         # a whole number of vectors
    MOST_CLASSES = 64  # rounding adds up over them


cdef inline float rough_plogp(float share) noexcept nogil:
    cdef float mantissa, s
    cdef int32_t bits, exponent
    share += <float>1e-20
    memcpy(&bits, &share, 4)
    exponent = (bits - 0x3F3504F3) >> 23  # leaves a mantissa between √½ and √2
    bits -= exponent * (1 << 23)
    memcpy(&mantissa, &bits, 4)
    s = (mantissa - <float>1) / (mantissa + <float>1)
    s *= <float>(2 / M_LN2) * (<float>1 + s * s * (<float>(1.0 / 3) + s * s * <float>0.2))
    return share * (<float>exponent + s)


cdef inline float rough_tail(float x) noexcept nogil:
    """erfc(x) / 2, for x from 0 to 6 (Abramowitz and Stegun, formula 7.1.28)."""
    cdef float p = <float>0.0002765672 + x * <float>0.0000430638
    p = <float>0.0092705272 + x * (<float>0.0001520143 + x * p)
    p = <float>1 + x * (<float>0.0705230784 + x * (<float>0.0422820123 + x * p))
    p *= p
    p *= p
    p *= p
    return <float>0.5 / (p * p)


cdef inline void add_class_roughly(
    const Gaussian* gaussian, float share, const double* thresholds, float* left, float* terms
) noexcept nogil:
    cdef double t, z, scale
    cdef float[LANES] distance, mostly_left
    cdef float tail, whole
    cdef int lane, passed = 0, reached = 0
    for lane in range(CANDIDATES):
        reached += thresholds[lane] >= gaussian.low
        passed += thresholds[lane] >= gaussian.high
    if reached == passed:  # no threshold divides the class, as is common in a young leaf
        whole = rough_plogp(share)
        for lane in range(LANES):
            left[lane] += share * (lane >= CANDIDATES - passed)
            terms[lane] += whole
        return
    scale = M_SQRT1_2 / deviation(gaussian)
    for lane in range(LANES):
        t = thresholds[lane]
        z = (t - gaussian.mean) * scale
        z = -6 if t < gaussian.low else 6 if t >= gaussian.high else z if z == z else 0
        distance[lane], mostly_left[lane] = min(fabs(z), 6.0), z > 0
    for lane in range(LANES):
        tail = share * rough_tail(distance[lane])
        left[lane] += tail + mostly_left[lane] * (share - tail - tail)
        terms[lane] += rough_plogp(tail) + rough_plogp(share - tail)


cdef inline void screen(
    const Observers* observers, int32_t i, const double* thresholds, double bar, bint* promising
) noexcept nogil:
    """Clear the flags of the thresholds that surely are invalid, not the best, or above `bar`."""
    cdef float[LANES] left, terms, remainders
    cdef double lighter, total = 0, least = bar
    cdef const Gaussian* gaussian
    cdef int32_t k, lane
    for k in range(observers.classes.count):
        total += observers.gaussians[k][i].weight
    if observers.classes.count > MOST_CLASSES or not 1e-3 < total < 1e100:
        return  # beyond those totals, the exact sums may lose more than these
    for lane in range(LANES):
        left[lane] = terms[lane] = 0
    for k in range(observers.classes.count):
        gaussian = &observers.gaussians[k][i]
        add_class_roughly(gaussian, gaussian.weight / total, thresholds, left, terms)
    for lane in range(LANES):
        remainders[lane] = (
            rough_plogp(left[lane]) + rough_plogp(<float>1.000001 - left[lane]) - terms[lane]
        )
    for lane in range(CANDIDATES):
        lighter = min(left[lane], 1 - left[lane])
        promising[lane] = is_substantial(lighter + MARGIN, 1)
        if is_substantial(lighter - MARGIN, 1):
            least = min(least, remainders[lane])
    for lane in range(CANDIDATES):
        promising[lane] &= not remainders[lane] > least + MARGIN
