"""Making a node's counts from its rows, and taking one row into or out of them."""

from libc.stdint cimport int64_t, uint32_t

from sapwood.splitting.node cimport Node
from sapwood.unlearning.counts cimport Counts
from sapwood.unlearning.job cimport Entry, Job


# Count the job's rows into a new node's tally.
cdef int tally_rows(const Job* job, Node* node) except -1 nogil
# Give a node without counts its scales and totals, but no draws. Its rows must be the job's.
cdef int count_rows(Job* job, Node* node) except -1 nogil
# Make sure of the job's `entries`.
cdef int weigh_rows(Job* job, const Counts* counts) except -1 nogil
# Whether counts that have followed every update still have the scale that new ones would get.
cdef bint keeps_scale(const Node* node) noexcept nogil
# `sign` is 1 for a row that comes and -1 for one that goes. False means that the counts are spoilt.
cdef bint follow_update(const Job* job, const Node* node, uint32_t slot, int sign) noexcept nogil


cdef inline void add_entry(
    int64_t* sums, const Entry* entry, int64_t sign, bint regresses, int size_lane
) noexcept nogil:
    """`size_lane` is 0 where bins have no size."""
    sums[entry.lane] += sign * entry.weight
    if regresses:
        sums[1] += sign * entry.pull
    if size_lane:
        sums[size_lane] += sign * entry.size


cdef inline int size_lane_of(const Job* job, const Counts* counts) noexcept nogil:
    return counts.stride - 1 if job.plan.sized else 0
