"""What a node remembers of the columns.

A failed allocation leaves everything valid.
"""


# One class in one numeric column.
cdef struct Gaussian:
    double weight
    double mean
    double squares  # summed squared deviations
    double low
    double high

# One categorical column. Cell (1 + value, 1 + class) is a weight; row 0 and column 0 hold the sums.
cdef struct Tally:
    Keys values
    double* cells
    int32_t column
    int32_t stride
    int32_t reach  # no value from this position on is heavy enough for a side of its own

cdef struct Observers:
    Keys classes
    Gaussian** gaussians  # by position in `classes`, then in `numeric`
    int32_t* numeric      # columns
    Tally* tallies
    int32_t n_numeric
    int32_t n_tallies
    int32_t offered       # how many of `Features.known` were offered to this node

cdef struct Feature:
    bint known
    Keys values  # its first categories: enough to tell whether there are too many

# What the observers of one tree share. The schema may be ahead of the rows, so a tree knows only
# the columns and categories that it has met itself.
cdef struct Features:
    const Layout* layout
    int32_t max_multiway  # 0 for no limit
    int32_t subset        # how many columns a node watches; 0 for all
    uint64_t random
    Feature* by_column
    int32_t width         # of `by_column`
    int32_t* known        # the columns that have had a value, in that order
    int32_t n_known
    bint has_categories
    double* work          # two numbers for each class of any one node
    Account own_memory
    Account observer_memory


cdef inline Tally* tally_of(const Observers* observers, int32_t column) noexcept nogil:
    cdef int32_t i
    for i in range(observers.n_tallies):
        if observers.tallies[i].column == column:
            return &observers.tallies[i]
    return NULL


cdef inline int32_t numeric_position(const Observers* observers, int32_t column) noexcept nogil:
    cdef int32_t i
    for i in range(observers.n_numeric):
        if observers.numeric[i] == column:
            return i
    return -1


cdef inline double deviation(const Gaussian* gaussian) noexcept nogil:
    return sqrt(gaussian.squares / (gaussian.weight - 1)) if gaussian.weight > 1 else 0


cdef inline (double, double) range_of(const Observers* observers, int32_t i) noexcept nogil:
    cdef double low = INFINITY, high = -INFINITY
    cdef int32_t k
    for k in range(observers.classes.count):
        if observers.gaussians[k][i].weight > 0:
            low = min(low, observers.gaussians[k][i].low)
            high = max(high, observers.gaussians[k][i].high)
    return low, high


cdef inline double* row_of(const Tally* tally, int32_t position) noexcept nogil:
    return tally.cells + <size_t>(position + 1) * tally.stride


cdef inline double cell(const Tally* tally, int32_t position, int32_t k) noexcept nogil:
    """The weight of a class with one value; with any value, for position -1."""
    return row_of(tally, position)[1 + k] if 1 + k < tally.stride else 0


cdef inline bint is_substantial(double part, double whole) noexcept nogil:
    """A valid test has two children with this much of the weight."""
    return part > 0.01 * whole


cdef inline bint is_heavy(const Tally* tally, int32_t position) noexcept nogil:
    return is_substantial(row_of(tally, position)[0], tally.cells[0])


# The tree's columns

cdef int note_value(Features* features, int32_t column, double value) except -1 nogil:
    cdef int32_t width = features.layout.width
    if features.width < width:
        resize(&features.own_memory, &features.by_column, width * sizeof(Feature))
        resize(&features.own_memory, &features.known, width * sizeof(int32_t))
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
            keys_add(&features.own_memory, &feature.values, <int32_t>value)
    return 0


cdef int note_row(Features* features, const double* x) except -1 nogil:
    cdef int32_t column
    cdef bint all_known = features.n_known == features.layout.width
    if all_known and not (features.has_categories and features.max_multiway):
        return 0
    for column in range(features.layout.width):
        if (not all_known or features.layout.columns[column].categories) and not isnan(x[column]):
            note_value(features, column, x[column])
    return 0


cdef void features_clear(Features* features) noexcept nogil:
    cdef int32_t column
    for column in range(features.width):
        release(&features.own_memory, features.by_column[column].values.codes)
    release(&features.own_memory, features.by_column)
    release(&features.own_memory, features.known)
    release(&features.own_memory, features.work)
    features.by_column, features.known, features.work = NULL, NULL, NULL
    features.width = features.n_known = features.has_categories = 0


# Observing

cdef int watch(Features* features, Observers* observers, int32_t column) except -1 nogil:
    cdef Account* used = &features.observer_memory
    cdef int32_t k
    if features.layout.columns[column].categories:
        resize(used, &observers.tallies, (observers.n_tallies + 1) * sizeof(Tally))
        observers.tallies[observers.n_tallies].column = column
        observers.n_tallies += 1
        return 0
    resize(used, &observers.numeric, room_for(observers.n_numeric + 1) * sizeof(int32_t))
    for k in range(observers.classes.count):
        resize(used, &observers.gaussians[k], (observers.n_numeric + 1) * sizeof(Gaussian))
    observers.numeric[observers.n_numeric] = column
    observers.n_numeric += 1
    return 0


cdef int offer_columns(Features* features, Observers* observers, int32_t tested) except -1 nogil:
    """Watch the columns that are new to this node, or as many as fill its random subset."""
    cdef int32_t column
    cdef int64_t wanted, draw
    while observers.offered < features.n_known:
        column, wanted, draw = features.known[observers.offered], 1, 0
        if features.subset and column != tested:
            features.random = mix(features.random)
            wanted = features.subset - observers.n_numeric - observers.n_tallies
            draw = features.random % <uint64_t>(features.n_known - observers.offered)
        if draw < wanted:
            watch(features, observers, column)
        observers.offered += 1
    return 0


cdef int32_t add_class(Features* features, Observers* observers, int32_t label) except -1 nogil:
    cdef Account* used = &features.observer_memory
    cdef int32_t k = observers.classes.count
    cdef Gaussian* block = NULL
    resize(&features.own_memory, &features.work, 2 * room_for(k + 1) * sizeof(double))
    resize(used, &observers.gaussians, room_for(k + 1) * sizeof(Gaussian*))
    resize(used, &block, observers.n_numeric * sizeof(Gaussian))
    try:
        keys_add(used, &observers.classes, label)
        observers.gaussians[k], block = block, NULL
    finally:
        release(used, block)
    return k


cdef inline size_t cells_size(int32_t values, size_t stride) noexcept nogil:
    return (1 + room_for(values)) * stride * sizeof(double)


cdef int widen(Features* features, Tally* tally, int32_t classes) except -1 nogil:
    cdef size_t row, stride = 1 + room_for(classes)
    cdef double* cells = NULL
    resize(&features.observer_memory, &cells, cells_size(tally.values.count, stride))
    if tally.cells:
        for row in range(<size_t>tally.values.count + 1):
            memcpy(&cells[row * stride], &tally.cells[row * tally.stride], 8 * tally.stride)
    release(&features.observer_memory, tally.cells)
    tally.cells, tally.stride = cells, stride
    return 0


cdef int32_t add_value(Features* features, Tally* tally, int32_t code) except -1 nogil:
    cdef Account* used = &features.observer_memory
    resize(used, &tally.cells, cells_size(tally.values.count + 1, tally.stride))
    return keys_add(used, &tally.values, code)


cdef inline int tally_add(
    Features* features, Tally* tally, int32_t code, int32_t k, double weight
) except -1 nogil:
    cdef int32_t position = keys_find(&tally.values, code)
    if rarely(k + 1 >= tally.stride):
        widen(features, tally, k + 1)
    if rarely(position < 0):
        position = add_value(features, tally, code)
    cdef double* row = row_of(tally, position)
    row[0] += weight
    row[1 + k] += weight
    tally.cells[0] += weight
    tally.cells[1 + k] += weight
    if position >= tally.reach and is_heavy(tally, position):
        tally.reach = position + 1
    return 0


cdef inline void gaussian_add(Gaussian* gaussian, double value, double weight) noexcept nogil:
    """Welford's update. Deep in a tree most sparse columns are constant, so that case is first."""
    cdef double step = value - gaussian.mean
    if step == 0:
        gaussian.weight += weight
    elif isnan(value):
        pass
    elif rarely(gaussian.weight == 0):
        gaussian[0] = Gaussian(weight, value, 0, value, value)
    else:
        gaussian.weight += weight
        gaussian.mean += step * (weight / gaussian.weight)
        gaussian.squares += weight * step * (value - gaussian.mean)
        gaussian.low = min(value, gaussian.low)
        gaussian.high = max(value, gaussian.high)


cdef int observe(
    Features* features, Observers* observers, int32_t tested,
    const double* x, int32_t label, double weight,
) except -1 nogil:
    """Learn a noted row. The column `tested` (or -1) is watched, whatever the subset."""
    cdef int32_t i, k = keys_find(&observers.classes, label)
    cdef double value
    if rarely(observers.offered < features.n_known):
        offer_columns(features, observers, tested)
    if rarely(k < 0):
        k = add_class(features, observers, label)
    cdef Gaussian* gaussians = observers.gaussians[k]
    for i in range(observers.n_numeric):
        gaussian_add(&gaussians[i], x[observers.numeric[i]], weight)
    for i in range(observers.n_tallies):
        value = x[observers.tallies[i].column]
        if value >= 0:
            tally_add(features, &observers.tallies[i], <int32_t>value, k, weight)
    return 0


cdef void observers_clear(Features* features, Observers* observers) noexcept nogil:
    cdef Account* used = &features.observer_memory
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
