from libc.math cimport INFINITY, M_SQRT1_2, erfc, exp, isinf, isnan, log, log2, sqrt
from libc.string cimport memcpy, memset

from sapwood.incremental.storage cimport (
    counts_add,
    counts_total,
    keys_add,
    keys_find,
    release,
    resize,
    room_for,
)
from sapwood.kernels.hashing cimport mix
from sapwood.kernels.intrinsics cimport rarely
from sapwood.table.vocabulary cimport Lexicon, precedes


cdef enum:
    CANDIDATES = 10

cdef double LEAST_SHARE = 0.01  # of the weight, for two children of a valid test
cdef double ROUNDING = 1e-12    # gains this close are tied


# The tree's columns

cdef int note_value(Features* features, int32_t column, double value) noexcept nogil:
    cdef int32_t width = features.layout.width
    if features.width < width:
        if (
            resize(&features.own_bytes, &features.by_column, width * sizeof(Feature)) < 0
            or resize(&features.own_bytes, &features.known, width * sizeof(int32_t)) < 0
        ):
            return -1
        features.width = width
    cdef Feature* feature = &features.by_column[column]
    cdef bint categorical = features.layout.columns[column].categories != NULL
    if not feature.known:
        feature.known = True
        features.known[features.n_known] = column
        features.n_known += 1
        features.has_categories |= categorical
    if categorical and value >= 0 and feature.values.count <= features.max_multiway:
        if keys_find(&feature.values, <int32_t>value) < 0:
            return min(keys_add(&features.own_bytes, &feature.values, <int32_t>value), 0)
    return 0


cdef int note_row(Features* features, const double* x) noexcept nogil:
    cdef int32_t column
    cdef bint all_known = features.n_known == features.layout.width
    if all_known and not (features.has_categories and features.max_multiway):
        return 0
    for column in range(features.layout.width):
        if (not all_known or features.layout.columns[column].categories) and not isnan(x[column]):
            if note_value(features, column, x[column]) < 0:
                return -1
    return 0


cdef void features_clear(Features* features) noexcept nogil:
    cdef int32_t column
    for column in range(features.width):
        release(&features.own_bytes, features.by_column[column].values.codes)
    release(&features.own_bytes, features.by_column)
    release(&features.own_bytes, features.known)
    release(&features.own_bytes, features.work)
    features.by_column, features.known, features.work = NULL, NULL, NULL
    features.width = features.n_known = features.has_categories = 0


# Observing

cdef int watch(Features* features, Observers* observers, int32_t column) noexcept nogil:
    cdef int64_t* used = &features.observer_bytes
    cdef int32_t k
    if features.layout.columns[column].categories:
        if resize(used, &observers.tallies, (observers.n_tallies + 1) * sizeof(Tally)) < 0:
            return -1
        observers.tallies[observers.n_tallies].column = column
        observers.n_tallies += 1
        return 0
    if resize(used, &observers.numeric, room_for(observers.n_numeric + 1) * sizeof(int32_t)) < 0:
        return -1
    for k in range(observers.classes.count):
        if resize(used, &observers.gaussians[k], (observers.n_numeric + 1) * sizeof(Gaussian)) < 0:
            return -1
    observers.numeric[observers.n_numeric] = column
    observers.n_numeric += 1
    return 0


cdef int offer_columns(Features* features, Observers* observers, int32_t tested) noexcept nogil:
    """Watch the columns that are new to this node, or as many as fill its random subset."""
    cdef int32_t column
    cdef int64_t wanted, draw
    while observers.offered < features.n_known:
        column, wanted, draw = features.known[observers.offered], 1, 0
        if features.subset and column != tested:
            features.random = mix(features.random)
            wanted = features.subset - observers.n_numeric - observers.n_tallies
            draw = features.random % <uint64_t>(features.n_known - observers.offered)
        if draw < wanted and watch(features, observers, column) < 0:
            return -1
        observers.offered += 1
    return 0


cdef int32_t add_class(Features* features, Observers* observers, int32_t label) noexcept nogil:
    cdef int64_t* used = &features.observer_bytes
    cdef int32_t k = observers.classes.count
    cdef Gaussian* block = NULL
    if (
        resize(&features.own_bytes, &features.work, 2 * room_for(k + 1) * sizeof(double)) < 0
        or resize(used, &observers.gaussians, room_for(k + 1) * sizeof(Gaussian*)) < 0
        or resize(used, &block, observers.n_numeric * sizeof(Gaussian)) < 0
        or keys_add(used, &observers.classes, label) < 0
    ):
        release(used, block)
        return -1
    observers.gaussians[k] = block
    return k


cdef inline size_t cells_size(int32_t values, size_t stride) noexcept nogil:
    return (1 + room_for(values)) * stride * sizeof(double)


cdef int widen(Features* features, Tally* tally, int32_t classes) noexcept nogil:
    cdef size_t row, stride = 1 + room_for(classes)
    cdef double* cells = NULL
    if resize(&features.observer_bytes, &cells, cells_size(tally.values.count, stride)) < 0:
        return -1
    if tally.cells:
        for row in range(<size_t>tally.values.count + 1):
            memcpy(&cells[row * stride], &tally.cells[row * tally.stride], 8 * tally.stride)
    release(&features.observer_bytes, tally.cells)
    tally.cells, tally.stride = cells, stride
    return 0


cdef int32_t add_value(Features* features, Tally* tally, int32_t code) noexcept nogil:
    cdef int64_t* used = &features.observer_bytes
    if resize(used, &tally.cells, cells_size(tally.values.count + 1, tally.stride)) < 0:
        return -1
    return keys_add(used, &tally.values, code)


cdef inline double* row_of(const Tally* tally, int32_t position) noexcept nogil:
    return tally.cells + <size_t>(position + 1) * tally.stride


cdef inline int tally_add(
    Features* features, Tally* tally, int32_t code, int32_t k, double weight
) noexcept nogil:
    cdef int32_t position = keys_find(&tally.values, code)
    if rarely(k + 1 >= tally.stride) and widen(features, tally, k + 1) < 0:
        return -1
    if rarely(position < 0):
        position = add_value(features, tally, code)
        if position < 0:
            return -1
    cdef double* row = row_of(tally, position)
    row[0] += weight
    row[1 + k] += weight
    tally.cells[0] += weight
    tally.cells[1 + k] += weight
    if position >= tally.reach and row[0] > LEAST_SHARE * tally.cells[0]:
        tally.reach = position + 1
    return 0


cdef inline void gaussian_add(Gaussian* gaussian, double value, double weight) noexcept nogil:
    cdef double step = value - gaussian.mean
    if rarely(gaussian.weight == 0):
        gaussian[0] = Gaussian(weight, value, 0, value, value)
        return
    gaussian.weight += weight
    gaussian.mean += step * (weight / gaussian.weight)
    gaussian.squares += weight * step * (value - gaussian.mean)
    gaussian.low = min(value, gaussian.low)
    gaussian.high = max(value, gaussian.high)


cdef int observe(
    Features* features, Observers* observers, int32_t tested,
    const double* x, int32_t label, double weight,
) noexcept nogil:
    cdef int32_t i, k = keys_find(&observers.classes, label)
    cdef double value
    if rarely(observers.offered < features.n_known):
        if offer_columns(features, observers, tested) < 0:
            return -1
    if rarely(k < 0):
        k = add_class(features, observers, label)
        if k < 0:
            return -1
    cdef Gaussian* gaussians = observers.gaussians[k]
    for i in range(observers.n_numeric):
        value = x[observers.numeric[i]]
        if not isnan(value):
            gaussian_add(&gaussians[i], value, weight)
    for i in range(observers.n_tallies):
        value = x[observers.tallies[i].column]
        if value >= 0 and tally_add(features, &observers.tallies[i], <int32_t>value, k, weight) < 0:
            return -1
    return 0


cdef void observers_clear(Features* features, Observers* observers) noexcept nogil:
    cdef int64_t* used = &features.observer_bytes
    cdef int32_t i
    for i in range(observers.classes.count):
        release(used, observers.gaussians[i])
    for i in range(observers.n_tallies):
        release(used, observers.tallies[i].values.codes)
        release(used, observers.tallies[i].cells)
    release(used, observers.classes.codes)
    release(used, observers.gaussians)
    release(used, observers.numeric)
    release(used, observers.tallies)
    memset(observers, 0, sizeof(Observers))


# Estimates

cdef Tally* tally_of(const Observers* observers, int32_t column) noexcept nogil:
    cdef int32_t i
    for i in range(observers.n_tallies):
        if observers.tallies[i].column == column:
            return &observers.tallies[i]
    return NULL


cdef int32_t numeric_position(const Observers* observers, int32_t column) noexcept nogil:
    cdef int32_t i
    for i in range(observers.n_numeric):
        if observers.numeric[i] == column:
            return i
    return -1


cdef inline double deviation(const Gaussian* gaussian) noexcept nogil:
    return sqrt(gaussian.squares / (gaussian.weight - 1)) if gaussian.weight > 1 else 0


cdef inline double weight_below(const Gaussian* gaussian, double sd, double t) noexcept nogil:
    if t < gaussian.low:
        return 0
    if t >= gaussian.high:
        return gaussian.weight
    cdef double z = (t - gaussian.mean) / sd
    # NaN comes from values so large that their moments overflowed.
    return gaussian.weight * 0.5 * (1 if isnan(z) else erfc(-z * M_SQRT1_2))


cdef inline (double, double) range_of(const Observers* observers, int32_t i) noexcept nogil:
    cdef double low = INFINITY, high = -INFINITY
    cdef int32_t k
    for k in range(observers.classes.count):
        if observers.gaussians[k][i].weight > 0:
            low = min(low, observers.gaussians[k][i].low)
            high = max(high, observers.gaussians[k][i].high)
    return low, high


cdef inline double cell(const Tally* tally, int32_t position, int32_t k) noexcept nogil:
    """The weight of a class with one value; with any value, for position -1."""
    return row_of(tally, position)[1 + k] if 1 + k < tally.stride else 0


cdef int estimate(
    const Observers* observers, Test test, int32_t outcome, int64_t* used, Counts* out
) noexcept nogil:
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
        if counts_add(used, out, observers.classes.codes[k], part) < 0:
            return -1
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
    if not min(left, right) > LEAST_SHARE * (left + right):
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


cdef inline bint is_heavy(const Tally* tally, int32_t position) noexcept nogil:
    return row_of(tally, position)[0] > LEAST_SHARE * tally.cells[0]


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
    Features* features, const Observers* observers, int32_t i, Test* test
) noexcept nogil:
    cdef double low, high, step, t, remainder, least = INFINITY
    cdef int candidate
    low, high = range_of(observers, i)
    if not low < high:
        return INFINITY
    step = (high - low) / (CANDIDATES + 1)
    if isinf(step):
        step = high / (CANDIDATES + 1) - low / (CANDIDATES + 1)
    prepare(features.work, observers, i)
    for candidate in range(1, CANDIDATES + 1):
        t = low + step * candidate
        remainder = threshold_remainder(features.work, observers, i, t)
        if remainder < least - ROUNDING:
            least, test[0] = remainder, Test(THRESHOLD, observers.numeric[i], t)
    return least


cdef double best_category(Features* features, const Tally* tally, Test* test) noexcept nogil:
    cdef const Lexicon* categories = features.layout.columns[tally.column].categories
    cdef int32_t position, code, limit = features.max_multiway
    cdef double remainder, least = INFINITY
    if tally.values.count < 2:
        return INFINITY
    if limit == 0 or (limit > 2 and features.by_column[tally.column].values.count <= limit):
        least, test[0] = multiway_remainder(tally), Test(MULTIWAY, tally.column, 0)
        if least < INFINITY:
            return least  # joining children never gains
    for position in range(tally.reach):
        if is_heavy(tally, position):
            remainder, code = equals_remainder(tally, position), tally.values.codes[position]
            if remainder < least - ROUNDING or (
                remainder < least + ROUNDING and precedes(categories, code, <int32_t>test.value)
            ):
                least, test[0] = remainder, Test(EQUALS, tally.column, code)
    return least


cdef Proposal propose(
    Features* features, const Observers* observers, const Counts* counts
) noexcept nogil:
    cdef Test test = Test(NO_TEST, -1, 0), best = test
    cdef double remainder, least = INFINITY, second = INFINITY, before = entropy(counts)
    cdef int32_t i
    for i in range(observers.n_numeric + observers.n_tallies):
        if i < observers.n_numeric:
            remainder = best_threshold(features, observers, i, &test)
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
    Features* features, const Observers* observers, const Counts* counts, Test test
) noexcept nogil:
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


# Naive Bayes. A class's likelihood is factor * exp(exponent), which takes few logarithms.

cdef inline void multiply(double* exponent, double* factor, double by) noexcept nogil:
    factor[0] *= by
    if rarely(not 1e-100 < factor[0] < 1e100):
        exponent[0] += log(factor[0])
        factor[0] = 1


cdef Counts posterior(
    Features* features, const Observers* observers, const Counts* counts, const double* x
) noexcept nogil:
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
