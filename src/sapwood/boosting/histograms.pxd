"""A node's sums by column and bin. The smaller child counts its rows; the larger subtracts."""

from libc.stdint cimport int32_t, int64_t

from sapwood.boosting.job cimport Fit, Lane


# The task that adds the rows of `fit.smaller` to the lane's histogram of all bins.
cdef void count_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil
# Give `fit.smaller` room for its lists of bins. `fit.larger` takes over its parent's.
cdef void reserve_spans(Fit* fit) noexcept nogil
# Move one column from the lanes' histograms to the lists of both.
cdef void list_column(Fit* fit, int32_t place) noexcept nogil
