"""What a node remembers of the columns.

Whatever allocates gives -1 on failure, and leaves everything valid.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint64_t

from sapwood.incremental.storage cimport Account, Keys
from sapwood.table.schema cimport Layout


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
