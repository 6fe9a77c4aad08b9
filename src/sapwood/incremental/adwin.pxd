"""ADWIN (Bifet and Gavaldà, 2007) over errors of 0 or 1.

A detector owns no memory: all zeros is an empty one, and assignment copies it.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t


cdef enum:
    LEVELS = 32  # a bucket of level i sums 2**i inputs
    BUCKETS = 5  # kept on each level

cdef struct Adwin:
    int64_t width   # inputs in the window
    int64_t errors  # ones among them
    int32_t clock   # inputs since the last look for a cut
    uint8_t filled[LEVELS]
    uint32_t buckets[LEVELS][BUCKETS + 1]  # each one's errors, the oldest first


cdef inline double adwin_estimate(const Adwin* detector) noexcept nogil:
    return <double>detector.errors / detector.width if detector.width else 0
