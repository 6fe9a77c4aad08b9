"""The random grid from which a node takes its thresholds in one column.

Values are multiplied by a random stretch, and cut into cells at the multiples of a power of two:
the largest that puts enough cuts inside their range. The grid therefore follows from the two cells
at the ends of the range, and not from the extreme values themselves. It stays where it is while
the range creeps, as that of a time column does in a window.
"""

cdef enum:
    WIDEST = 1022  # the step's exponent lies between this and its negative
    PRECISION = 52  # cells with numbers of more bits hold one double each, so no step is finer

# Cell c holds the stretched values above c - 1 steps and up to c steps. Cut c follows cell c.
cdef struct Grid:
    double stretch  # in (1/2, 1]
    double step
    double per_step
    int64_t first   # the lowest value's cell


cdef inline int32_t cuts_needed(int32_t thresholds) noexcept nogil:
    """At least two, because every grid has a cut at 0, however coarse it is."""
    return max(thresholds, 2)


cdef inline int exponent_of(double value) noexcept nogil:
    return <int>(bits_of(value) >> 52 & 0x7FF) - 1023


cdef inline double power_of_two(int exponent) noexcept nogil:
    return double_of(<uint64_t>(exponent + 1023) << 52)


cdef inline double neighbour(double nonzero, int64_t direction) noexcept nogil:
    """The next double above, for 1, or below, for -1."""
    return double_of(bits_of(nonzero) + (direction if nonzero > 0 else -direction))


cdef inline bint is_on_grid(const Grid* grid, double value) noexcept nogil:
    """Whether `cell_of` can number the value's cell."""
    return fabs(value * grid.stretch * grid.per_step) < power_of_two(PRECISION + 2)


cdef inline int64_t cell_of(const Grid* grid, double value) noexcept nogil:
    cdef double stretched = value * grid.stretch
    cdef int64_t cell = <int64_t>(stretched * grid.per_step)
    return cell + (stretched > cell * grid.step)


cdef inline bint is_fine_enough(int64_t first, int64_t last, int32_t cuts) noexcept nogil:
    return last - first >= cuts or max(llabs(first), llabs(last)) >> PRECISION != 0


cdef inline int32_t lay_grid(
    Grid* grid, double lowest, double highest, int32_t thresholds, uint64_t salt
) noexcept nogil:
    """Gives how many cells the range takes."""
    cdef int32_t cuts = cuts_needed(thresholds)
    cdef double stretch = 1 - (salt >> 32) * power_of_two(-33)
    cdef double low = lowest * stretch, high = highest * stretch
    cdef int64_t first, last
    # Begin with a step that is surely fine enough, and double it while it stays so.
    cdef int exponent = exponent_of(high / 2 - low / 2) + 1 - bit_length(cuts)
    exponent = max(exponent, exponent_of(max(fabs(low), fabs(high))) - PRECISION, -WIDEST)
    grid[0] = Grid(stretch, power_of_two(exponent), power_of_two(-exponent), 0)
    first, last = cell_of(grid, lowest), cell_of(grid, highest)
    while exponent < WIDEST and is_fine_enough((first + 1) >> 1, (last + 1) >> 1, cuts):
        first, last, exponent = (first + 1) >> 1, (last + 1) >> 1, exponent + 1
    grid[0] = Grid(stretch, power_of_two(exponent), power_of_two(-exponent), first)
    return last - first + 1


cdef inline double threshold_between(const Grid* grid, int64_t low, int64_t high) noexcept nogil:
    """The highest value that is not above the middle of two cuts, counted from the first cell."""
    cdef double middle = (grid.first + low + (high - low) / 2.0) * grid.step
    cdef double threshold = middle / grid.stretch
    if middle == 0:
        return 0
    while threshold * grid.stretch > middle:
        threshold = neighbour(threshold, -1)
    while neighbour(threshold, 1) * grid.stretch <= middle:
        threshold = neighbour(threshold, 1)
    return threshold
