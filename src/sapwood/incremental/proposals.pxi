"""The tests that a node's observers propose, with their gains in bits."""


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

cdef double ROUNDING = 1e-12  # gains this close are tied


cdef inline double weight_below(const Gaussian* gaussian, double sd, double t) noexcept nogil:
    if t < gaussian.low:
        return 0
    if t >= gaussian.high:
        return gaussian.weight
    cdef double z = (t - gaussian.mean) / sd
    # NaN comes from values so large that their moments overflowed.
    return gaussian.weight * 0.5 * (1 if isnan(z) else erfc(-z * M_SQRT1_2))


cdef int estimate(
    const Observers* observers, StreamTest test, int32_t outcome, Account* used, Counts* out
) except -1 nogil:
    """Add to `out` each class's estimated weight in one outcome of a test."""
    cdef int32_t k, position = -1, i = numeric_position(observers, test.column)
    cdef const Tally* tally = tally_of(observers, test.column)
    cdef const Gaussian* gaussian
    cdef double whole, part
    if tally:
        position = keys_find(
            &tally.values, outcome if test.form == MULTIWAY else <int32_t>test.value
        )
    elif i < 0:
        return 0
    for k in range(observers.classes.count):
        if tally:
            whole, part = cell(tally, -1, k), cell(tally, position, k) if position >= 0 else 0
        else:
            gaussian = &observers.gaussians[k][i]
            whole, part = gaussian.weight, weight_below(gaussian, deviation(gaussian), test.value)
        if test.form != MULTIWAY and outcome:
            part = whole - part
        counts_add(used, out, observers.classes.codes[k], part)
    return 0


# Gains. A test's remainder is the mean entropy of its children: infinite if it is not valid.

cdef inline double plogp(double weight) noexcept nogil:
    return weight * log2(weight) if weight > 0 else 0


cdef double entropy(const Counts* counts) noexcept nogil:
    cdef double total = counts_total(counts), bits = 0
    cdef int32_t k
    for k in range(counts.labels.count):
        bits -= plogp(counts.weights[k] / total)
    return bits


cdef inline double binary_remainder(double left, double right, double terms) noexcept nogil:
    if not is_substantial(min(left, right), left + right):
        return INFINITY
    return (plogp(left) + plogp(right) - terms) / (left + right)


cdef void prepare(double* work, const Observers* observers, int32_t i) noexcept nogil:
    """What all thresholds of a column share."""
    cdef int32_t k
    for k in range(observers.classes.count):
        work[2 * k] = deviation(&observers.gaussians[k][i])
        work[2 * k + 1] = plogp(observers.gaussians[k][i].weight)


cdef double threshold_remainder(
    const double* work, const Observers* observers, int32_t i, double t
) noexcept nogil:
    cdef double left = 0, right = 0, terms = 0, below, above
    cdef int32_t k
    for k in range(observers.classes.count):
        below = weight_below(&observers.gaussians[k][i], work[2 * k], t)
        above = observers.gaussians[k][i].weight - below
        left += below
        right += above
        terms += plogp(below) + plogp(above) if below > 0 and above > 0 else work[2 * k + 1]
    return binary_remainder(left, right, terms)


cdef double equals_remainder(const Tally* tally, int32_t position) noexcept nogil:
    cdef const double* row = row_of(tally, position)
    cdef double terms = 0
    cdef int32_t k
    for k in range(1, tally.stride):
        terms += plogp(row[k]) + plogp(tally.cells[k] - row[k])
    return binary_remainder(row[0], tally.cells[0] - row[0], terms)


cdef double multiway_remainder(const Tally* tally) noexcept nogil:
    cdef double bits = 0
    cdef int32_t position, k, heavy = 0
    for position in range(tally.reach):
        heavy += is_heavy(tally, position)
    if heavy < 2:
        return INFINITY
    for position in range(tally.values.count):
        bits += plogp(row_of(tally, position)[0])
        for k in range(1, tally.stride):
            bits -= plogp(row_of(tally, position)[k])
    return bits / tally.cells[0]


cdef double best_threshold(
    Features* features, const Observers* observers, int32_t i, double bar, StreamTest* test
) noexcept nogil:
    """The least remainder; exact only if it is not above `bar`."""
    cdef double low, high, step, t, remainder, least = INFINITY
    cdef double[LANES] thresholds
    cdef bint[LANES] promising
    cdef bint prepared = False
    cdef int candidate
    low, high = range_of(observers, i)
    if not low < high:
        return INFINITY
    step = (high - low) / (CANDIDATES + 1)
    if isinf(step):
        step = high / (CANDIDATES + 1) - low / (CANDIDATES + 1)
    for candidate in range(LANES):
        thresholds[candidate], promising[candidate] = low + step * (candidate + 1), True
    screen(observers, i, thresholds, bar, promising)
    for candidate in range(CANDIDATES):
        if not promising[candidate]:
            continue
        if not prepared:
            prepare(features.work, observers, i)
        t, prepared = thresholds[candidate], True
        remainder = threshold_remainder(features.work, observers, i, t)
        if remainder < least - ROUNDING:
            least, test[0] = remainder, StreamTest(THRESHOLD, observers.numeric[i], t)
    return least


cdef double best_category(Features* features, const Tally* tally, StreamTest* test) noexcept nogil:
    cdef const Lexicon* categories = features.layout.columns[tally.column].categories
    cdef int32_t position, code, limit = features.max_multiway
    cdef double remainder, least = INFINITY
    if tally.values.count < 2:
        return INFINITY
    if limit == 0 or (limit > 2 and features.by_column[tally.column].values.count <= limit):
        least, test[0] = multiway_remainder(tally), StreamTest(MULTIWAY, tally.column, 0)
        if least < INFINITY:
            return least  # joining children never gains
    for position in range(tally.reach):
        if is_heavy(tally, position):
            remainder, code = equals_remainder(tally, position), tally.values.codes[position]
            if remainder < least - ROUNDING or (
                remainder < least + ROUNDING and precedes(categories, code, <int32_t>test.value)
            ):
                least, test[0] = remainder, StreamTest(EQUALS, tally.column, code)
    return least


cdef Proposal propose(
    Features* features, const Observers* observers, const Counts* counts, bint ranks_two
) noexcept nogil:
    cdef StreamTest test = StreamTest(NO_TEST, -1, 0)
    cdef StreamTest best = test
    cdef double remainder, bar, least = INFINITY, second = INFINITY, before = entropy(counts)
    cdef int32_t i
    for i in range(observers.n_numeric + observers.n_tallies):
        if i < observers.n_numeric:
            bar = second if ranks_two else least
            remainder = best_threshold(features, observers, i, bar, &test)
        else:
            remainder = best_category(features, &observers.tallies[i - observers.n_numeric], &test)
        if remainder < least - ROUNDING or (
            remainder < least + ROUNDING and test.column < best.column
        ):
            best, least, second = test, remainder, least
        elif remainder < second:
            second = remainder
    return Proposal(best, before - least, before - second if second < INFINITY else 0)


cdef double gain_of(
    Features* features, const Observers* observers, const Counts* counts, StreamTest test
) noexcept nogil:
    """0 for a test that is not valid."""
    cdef const Tally* tally = tally_of(observers, test.column)
    cdef int32_t position = numeric_position(observers, test.column)
    cdef double remainder = INFINITY
    if position >= 0:
        prepare(features.work, observers, position)
        remainder = threshold_remainder(features.work, observers, position, test.value)
    elif tally and test.form == MULTIWAY:
        remainder = multiway_remainder(tally)
    elif tally:
        position = keys_find(&tally.values, <int32_t>test.value)
        remainder = equals_remainder(tally, position) if position >= 0 else INFINITY
    return entropy(counts) - remainder if remainder < INFINITY else 0
