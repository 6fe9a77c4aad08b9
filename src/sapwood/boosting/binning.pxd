"""Turning each column into small numbers: bins of about equal counts, or one for each category.

The bins depend on all of the witness's values and on nothing else, not even on their order.
Columns whose bins occur in few combinations are then bundled, so that one byte stands for them all.
"""

from sapwood.boosting.job cimport Fit, Outcome
from sapwood.kernels.carving cimport Workspace


cdef enum:
    BINNING_WORK = 50  # at most, for one value

# The most bins that the columns can have, with those for missing values.
cdef struct BinRoom:
    size_t total
    size_t of_numbers
    size_t widest
    size_t wide  # in all the columns that have too many for a byte

# This borrows the rounds' arrays by row, so those must have their places.
cdef BinRoom lay_out_bins(Fit* fit, Workspace* space) noexcept nogil
# Fill in `fit.bins`, leaving out the columns that cannot split the rows, and `Rows.hashes`.
cdef Outcome bin_columns(Fit* fit) noexcept nogil
