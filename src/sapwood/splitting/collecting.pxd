"""A build's snapshot: the rows that a node had at one tick, each with an id within the job."""

from libc.stdint cimport int64_t

from sapwood.splitting.job cimport Builder


# The stages from COLLECT to ARRANGE. True once the ids are ready, and False if it paused.
cdef bint collect_rows(Builder* job, int64_t* budget) noexcept nogil
