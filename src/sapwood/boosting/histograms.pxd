"""A node's sums by column and bin. The smaller child counts its rows; the larger subtracts."""

from libc.stdint cimport int32_t, int64_t

from sapwood.boosting.job cimport Fit, Grower, Lane


# The task that adds the rows of the smaller child to the lane's histogram of all bins.
cdef void count_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil
# Give the smaller child room for its lists of bins; the larger takes over its parent's. Gives how
# many bins those have.
cdef int64_t reserve_spans(Grower* g) noexcept nogil
# Move one column from the lanes' histograms to the lists of both.
cdef void list_column(Grower* g, int32_t place) noexcept nogil
