"""What a node knows of its rows, so that it can decide again without reading them.

Every sum is an integer, and every scale is a function of the node's rows alone. Counts that have
followed any number of updates therefore give the decision that new ones would. An update that they
cannot follow outdates them, and they are made again from the rows.
"""

cdef enum:
    TARGET = -1  # in the place of a column's number

# A draw is one column at one node: the thresholds or categories that it tries, and their bins.
# A bin is `Counts.stride` sums. There is one for each cell of the grid or each drawn category, then
# one for the other categories, and last one for the missing values.
cdef struct Draw:
    int64_t* bins       # `codes_of` follow them; NULL where the column is constant
    double constant     # its one value, in that case
    Grid grid           # of numbers
    uint64_t last_lot   # of categories, the highest lot drawn; UINT64_MAX if none is left out
    int32_t count       # of cells or drawn categories
    int32_t column
    uint8_t of_categories
    uint8_t by_code     # whether each category's code is the number of its bin
    uint8_t outdated

# The sums of a bin are each class's weight, or the weight and the sum of the centred targets. Under
# `min_samples_leaf` the last one is the bin's size.
cdef struct Counts:
    Draw* draws         # in the node's order of columns; NULL until the node may split
    int32_t draw_count
    int32_t classes     # 0 in regression
    int32_t stride      # the sums in a bin, each of which is a lane
    bint plain          # each row adds 1 to the sum that its label numbers, and nothing else
    bint counts_rows    # in a classifier whose weights are all 1, they need no scale
    double weight_unit  # otherwise, a power of two above the node's weight
    int64_t weight
    int64_t size        # rows, as `min_samples_split` counts them
    # Regression. The centre is the target with the lowest lot. Unlike the mean, it rarely moves.
    double centre
    double reach        # the power of two above every distance from the centre; 0 if all are 0
    int64_t squares     # the weighted sum of the centred targets' squares
    int32_t centre_copies
    int32_t far_rows    # those at least half the reach away


cdef inline Counts* counts_of(const Node* node) noexcept nogil:
    """These trees have no shadows, so a node keeps its counts, if any, in that place."""
    return <Counts*>node.shadow


cdef inline size_t counts_size(int32_t stride, int32_t classes) noexcept nogil:
    return sizeof(Counts) + 8 * (<size_t>stride + classes)


cdef inline int64_t* totals_of(const Counts* counts) noexcept nogil:
    """The bin of all the node's rows."""
    return <int64_t*>(counts + 1)


cdef inline double* labels_of(const Counts* counts) noexcept nogil:
    """The classes' codes, ascending."""
    return <double*>(totals_of(counts) + counts.stride)


cdef inline size_t draw_size(const Draw* draw, int32_t stride) noexcept nogil:
    cdef size_t codes = draw.count if draw.of_categories and not draw.by_code else 0
    return 8 * ((<size_t>draw.count + 2) * stride + codes)


cdef inline int64_t* bin_at(const Draw* draw, size_t index, int32_t stride) noexcept nogil:
    return draw.bins + index * stride


cdef inline size_t missing_bin(const Draw* draw) noexcept nogil:
    return <size_t>draw.count + 1


cdef inline double* codes_of(const Draw* draw, int32_t stride) noexcept nogil:
    """Ascending. A draw `by_code` has no need of them."""
    return <double*>bin_at(draw, <size_t>draw.count + 2, stride)


cdef inline int32_t code_at(const Draw* draw, int32_t index, int32_t stride) noexcept nogil:
    """A bin's category. Where the draw leaves none out, some of them may have no rows."""
    return index if draw.by_code else <int32_t>codes_of(draw, stride)[index]


cdef inline bint has_rows(const Draw* draw, size_t index, int32_t stride) noexcept nogil:
    cdef int64_t bits = 0
    cdef int32_t lane
    for lane in range(stride):
        bits |= bin_at(draw, index, stride)[lane]
    return bits != 0


cdef inline int32_t count_below(const double* values, int32_t count, double value) noexcept nogil:
    """How many of the ascending values, at least one, are lower. No branch is mispredicted."""
    cdef int32_t half, first = 0
    while count > 1:
        half = count >> 1
        first += half & -<int32_t>(values[first + half] < value)
        count -= half
    return first + (values[first] < value)


cdef inline int compare_values(const void* a, const void* b) noexcept nogil:
    return ((<double*>a)[0] > (<double*>b)[0]) - ((<double*>a)[0] < (<double*>b)[0])


cdef inline void sort_values(double* values, int32_t count) noexcept nogil:
    """They must be distinct. Where they are few, counting the lower ones beats any sort."""
    cdef double[FEW] given
    cdef int32_t i, j, lower
    if count > FEW:
        qsort(values, count, sizeof(double), compare_values)
        return
    memcpy(given, values, count * sizeof(double))
    for i in range(count):
        lower = 0
        for j in range(count):
            lower += given[j] < given[i]
        values[lower] = given[i]


cdef inline int32_t count_classes(const Tally* tally) noexcept nogil:
    cdef uint32_t i, found = 0
    for i in range(tally.room):
        found += tally.shares[i].rows > 0
    return found


cdef inline uint64_t salt_for(const Node* node, int32_t column) noexcept nogil:
    return mix(mix(node.path - 1) + column)


cdef inline uint64_t lot_of(double value, const Lexicon* categories, uint64_t salt) noexcept nogil:
    """A value's random rank. That of a category follows from its spelling, never from its code."""
    cdef const Spelling* spelling
    if not categories:
        return mix(bits_of(value) ^ salt)
    spelling = &word_at(categories, <int32_t>value).spelling
    if spelling.text:
        return hash_text(spelling.text, spelling.rest, mix(salt + spelling.rest))
    return mix(mix(bits_of(spelling.number) ^ salt) + spelling.rest)


cdef inline void drop_bins(Draw* draw, int32_t stride, Pool* pool) noexcept nogil:
    if draw.bins:
        pool_give(pool, draw.bins, draw_size(draw, stride))
        draw.bins = NULL


cdef inline void drop_counts(Node* node, Pool* pool) noexcept nogil:
    cdef Counts* counts = counts_of(node)
    cdef int32_t i
    if counts:
        for i in range(counts.draw_count):
            drop_bins(&counts.draws[i], counts.stride, pool)
        pool_give(pool, counts.draws, counts.draw_count * sizeof(Draw))
        pool_give(pool, counts, counts_size(counts.stride, counts.classes))
        node.shadow = NULL


cdef inline size_t memory_of(const Counts* counts) noexcept nogil:
    cdef size_t size = counts_size(counts.stride, counts.classes) + counts.draw_count * sizeof(Draw)
    cdef int32_t i
    for i in range(counts.draw_count):
        if counts.draws[i].bins:
            size += draw_size(&counts.draws[i], counts.stride)
    return size
