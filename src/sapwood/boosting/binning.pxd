"""Turning each column into small numbers: bins of about equal counts, or one for each category.

The bins depend on all of the witness's values and on nothing else, not even on their order.
"""

from sapwood.boosting.job cimport Fit, Outcome


cdef enum:
    BINNING_WORK = 104  # at most, for one value

# Bin the columns, leaving out those that cannot split the rows, and list each row's bins.
cdef Outcome bin_columns(Fit* fit) noexcept nogil
