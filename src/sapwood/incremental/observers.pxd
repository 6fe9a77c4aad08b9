"""What a node remembers of the columns, and the tests that it proposes from that.

Whatever allocates gives -1 on failure, and leaves everything valid.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from sapwood.incremental.storage cimport Counts, Keys
from sapwood.table.schema cimport Layout


cdef enum Form:
    NO_TEST
    THRESHOLD  # outcome 0 for x <= value, else 1
    EQUALS     # outcome 0 for the category `value`, else 1
    MULTIWAY   # the outcome is the category's code

cdef struct Test:
    Form form
    int32_t column
    double value

cdef struct Proposal:
    Test test         # NO_TEST if no column has a valid one
    double gain
    double runner_up  # the best gain of another column; 0 if there is none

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
    int64_t own_bytes
    int64_t observer_bytes

cdef int note_row(Features* features, const double* x) noexcept nogil
cdef int note_value(Features* features, int32_t column, double value) noexcept nogil
cdef void features_clear(Features* features) noexcept nogil

# Learn a noted row. The column `tested` (or -1) is watched, whatever the subset.
cdef int observe(
    Features* features, Observers* observers, int32_t tested,
    const double* x, int32_t label, double weight,
) noexcept nogil
cdef int watch(Features* features, Observers* observers, int32_t column) noexcept nogil
cdef int32_t add_class(Features* features, Observers* observers, int32_t label) noexcept nogil
cdef int32_t add_value(Features* features, Tally* tally, int32_t code) noexcept nogil
cdef int widen(Features* features, Tally* tally, int32_t classes) noexcept nogil
cdef void observers_clear(Features* features, Observers* observers) noexcept nogil

cdef Proposal propose(
    Features* features, const Observers* observers, const Counts* counts
) noexcept nogil
# 0 for a test that is not valid.
cdef double gain_of(
    Features* features, const Observers* observers, const Counts* counts, Test test
) noexcept nogil
# Add to `out` each class's estimated weight in one outcome of a test.
cdef int estimate(
    const Observers* observers, Test test, int32_t outcome, int64_t* used, Counts* out
) noexcept nogil
# NULL where the column is not watched.
cdef Tally* tally_of(const Observers* observers, int32_t column) noexcept nogil
# Naive Bayes: odds of the observed classes, held in `features.work`. No classes if it cannot tell.
cdef Counts posterior(
    Features* features, const Observers* observers, const Counts* counts, const double* x
) noexcept nogil
