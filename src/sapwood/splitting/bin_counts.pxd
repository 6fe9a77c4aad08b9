"""Counting some rows of one label by bin, for a screen."""

from libc.stdint cimport int32_t, uint32_t

from sapwood.splitting.bins cimport Bins


# Add the rows to `counts`, which are as `counts_of` describes. `are_first` empties them before.
cdef void count_rows(
    const Bins* bins, const uint32_t* ids, size_t rows, int32_t* counts, bint are_first
) noexcept nogil
cdef void subtract_counts(int32_t* counts, const int32_t* others, int32_t size) noexcept nogil
