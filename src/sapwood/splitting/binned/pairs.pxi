"""The best split of a tiny node, for Gini with unit weights, by comparing every pair of its rows.

That takes no sort and hardly a branch. Among so few rows, two scores are either equal or much
further apart than the tolerance, so this finds exactly the split that a scan would.
"""

cdef enum:
    TINY = 48  # rows

# One column's splits: for each row, the one whose left side ends with that row's value.
cdef struct Ratings:
    double values[TINY + 8]   # with room to fill the last lanes
    double purities[2][TINY]  # with the missing rows on the right, and on the left
    int32_t column
    int32_t missing           # rows

cdef struct Pairs:
    # Given for the build
    const Store* store
    const uint32_t* slots  # by id
    const Runs* runs       # the node's
    int32_t least_rows     # of a side
    # The node
    const uint32_t* ids    # its own
    int32_t count
    double squares         # the sum of its classes' squared sizes
    double best            # purity: the sum, over both sides, of such a sum over the side's size
    int winner             # which of the ratings are the best column's
    Ratings ratings[2]


cdef enum:
    VECTORS = 2
    RATED_TOGETHER = VECTORS * DOUBLE_LANES  # splits that are rated together


cdef void pairs_begin(Pairs* p, const uint32_t* ids, int32_t count) noexcept nogil:
    cdef int32_t run, squares = 0
    for run in range(p.runs.count):
        squares += run_length(p.runs, run) * run_length(p.runs, run)
    p.ids, p.count, p.squares = ids, count, squares
    p.best = p.squares / count  # a split must be purer than the node
    p.winner, p.ratings[0].column = 0, -1


cdef inline int32_t missing_in_run(
    const Runs* runs, int32_t run, const double* values
) noexcept nogil:
    cdef int32_t row, missing = 0
    for row in range(runs.starts[run], runs.starts[run + 1]):
        missing += values[row] != values[row]
    return missing


cdef inline double rate_splits(
    const Pairs* p, Ratings* r, bint is_categorical, bint missing_left
) noexcept nogil:
    """Gives the best purity."""
    cdef Doubles[VECTORS] tested, counts, sizes, squares, products
    cdef Doubles value, left, right, purity, zero = spread(0), best = zero
    cdef Doubles rows = spread(p.count), least = spread(p.least_rows)
    cdef double[DOUBLE_LANES] bests
    cdef const Runs* runs = p.runs
    cdef Py_ssize_t run, row, i, first = 0
    cdef double extra
    while first < p.count:
        for i in range(VECTORS):
            tested[i] = (<const Doubles*>&r.values[first])[i]
            sizes[i] = squares[i] = products[i] = zero
        for run in range(runs.count):
            extra = missing_in_run(runs, run, r.values) if missing_left else 0
            for i in range(VECTORS):
                counts[i] = spread(COUNT_BASE + extra)
            for row in range(runs.starts[run], runs.starts[run + 1]):
                value = spread(r.values[row])
                for i in range(VECTORS):
                    if is_categorical:
                        counts[i] = count_where(equal(value, tested[i]), counts[i])
                    else:
                        counts[i] = count_where(at_most(value, tested[i]), counts[i])
            for i in range(VECTORS):
                left = counts[i] - COUNT_BASE
                sizes[i] += left
                squares[i] += left * left
                products[i] += left * <double>run_length(runs, run)
        for i in range(VECTORS):
            left, right = sizes[i], rows - sizes[i]
            # One division of two integers, so that equal purities come out as equal doubles.
            purity = (squares[i] * rows + (p.squares - 2 * products[i]) * left) / (left * right)
            purity = where(at_most(least, left) & at_most(least, right), purity, zero)
            (<Doubles*>&r.purities[missing_left][first])[i] = purity
            best = where(at_most(best, purity), purity, best)
        first += RATED_TOGETHER
    (<Doubles*>bests)[0] = best
    return max(max(bests[0], bests[1]), max(bests[2], bests[3]))


cdef vectorized rate_column(
    const Pairs* p, Ratings* r, bint is_categorical, double* best
) noexcept nogil:
    best[0] = rate_splits(p, r, True, False) if is_categorical else rate_splits(p, r, False, False)
    if rarely(r.missing):
        best[0] = max(best[0], rate_splits(p, r, is_categorical, True))


cdef bint pairs_try(Pairs* p, int32_t column) noexcept nogil:
    """Try a column's splits, in any order of columns. Gives whether it has two values."""
    cdef Ratings* r = &p.ratings[1 - p.winner]
    cdef int32_t i, missing = 0, count = p.count
    cdef uint64_t differences = 0
    cdef bint wins
    cdef double value, first, best
    first = value_at(p.store, p.slots[p.ids[0]], column)
    for i in range(count):
        r.values[i] = value = value_at(p.store, p.slots[p.ids[i]], column)
        differences |= bits_of(value) ^ bits_of(first)
        missing += value != value
    if not differences or missing == count:
        return False
    for i in range(count, count + RATED_TOGETHER):  # the last lanes repeat a split
        r.values[i] = first
    r.column, r.missing = column, missing
    rate_column(p, r, p.store.layout.columns[column].categories != NULL, &best)
    wins = (best > p.best) | ((best == p.best) & (column < p.ratings[p.winner].column))
    p.best, p.winner = max(p.best, best), p.winner ^ wins
    return True


cdef inline bint comes_before(const Lexicon* categories, double a, double b) noexcept nogil:
    return a != b and precedes(categories, <int32_t>a, <int32_t>b) if categories else a < b


cdef bint pairs_split(const Pairs* p, const Tree* tree, Node* node) noexcept nogil:
    """Write the best split into the node, unless none gains enough. Gives whether it did."""
    cdef const Ratings* r = &p.ratings[p.winner]
    cdef double own = p.squares / p.count, value = INFINITY, above = INFINITY
    cdef const Lexicon* categories
    cdef int32_t i, side, left = 0, missing_left = 0
    if r.column < 0 or (p.best - own + TOLERANCE * (p.count - own)) / p.count < tree.rule.min_gain:
        return False
    categories = p.store.layout.columns[r.column].categories
    for side in range(2 if r.missing else 1):
        for i in range(p.count):
            if r.purities[side][i] == p.best and r.values[i] == r.values[i]:
                if value == INFINITY or comes_before(categories, r.values[i], value):
                    value, missing_left = r.values[i], side
    for i in range(p.count):
        left += r.values[i] == value if categories else r.values[i] <= value
        above = min(above, r.values[i] if r.values[i] > value else INFINITY)
    node.split = Split(-INFINITY, INFINITY, r.column, 1, NULL)
    if (value if categories else above) == INFINITY:
        return True  # "is missing"
    node.split.missing = not missing_left if r.missing else p.count - left > left
    if categories:
        node.split.low = node.split.high = value
        count_split(tree, &node.split, 1)
    else:
        node.split.high = threshold_between(value, above)
    return True


cdef int32_t pairs_route(const Pairs* p, const Node* node, uint32_t* divided) noexcept nogil:
    """Copy the node's ids to `divided` as `route` does. Gives the number of rows on the left."""
    cdef const double* values = &p.ratings[p.winner].values[0]
    cdef Split split = node.split
    cdef int32_t[TINY] sides
    cdef int32_t i, moved = 0, last = p.count - 1
    for i in range(p.count):
        sides[i] = branch(&split, values[i])
    for i in range(p.count):
        divided[i - moved] = divided[last - moved] = p.ids[i]
        moved += sides[i]
    return p.count - moved
