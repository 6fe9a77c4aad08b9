"""Exact totals of the rows at a node: their weight, and each class's weight or the targets' sum."""

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from sapwood.kernels.exact cimport ExactSum, exact_add, exact_free, exact_reserve, exact_value
from sapwood.kernels.intrinsics cimport rarely
from sapwood.kernels.memory cimport Pool, pool_give, pool_require
from sapwood.table.vocabulary cimport Lexicon, precedes


cdef struct Share:
    ExactSum weight
    uint32_t tag  # 1 + the label's code; 0 where unused
    int32_t rows

# Classes are hashed, so a node pays only for those it has seen. All zeros is an empty tally.
cdef struct Tally:
    int32_t rows
    uint32_t room  # a power of two
    Share* shares
    ExactSum weight
    ExactSum total  # of weight * target, in regression
    uint32_t used


cdef inline Share* probe(Share* shares, uint32_t room, uint32_t tag) noexcept nogil:
    """The class's share, else an unused one, else NULL."""
    cdef uint32_t step, place = tag if room <= 8 else tag * 0x9E3779B1u >> 12
    cdef Share* share
    for step in range(room):
        share = &shares[(place + step) & (room - 1)]
        if share.tag == tag or share.tag == 0:
            return share
    return NULL


cdef inline int tally_grow(Tally* tally, Pool* pool) except -1 nogil:
    cdef uint32_t i, room = 2 * tally.room if tally.room else 2
    cdef Share* shares = <Share*>pool_require(pool, room * sizeof(Share))
    memset(shares, 0, room * sizeof(Share))
    for i in range(tally.room):
        if tally.shares[i].tag:
            probe(shares, room, tally.shares[i].tag)[0] = tally.shares[i]
    pool_give(pool, tally.shares, tally.room * sizeof(Share))
    tally.shares, tally.room = shares, room
    return 0


cdef inline Share* tally_share(Tally* tally, uint32_t label, Pool* pool) except NULL nogil:
    """The class's share, made if need be."""
    cdef Share* share = probe(tally.shares, tally.room, label + 1)
    if rarely(not share or not share.tag):
        if not share or (tally.room > 8 and 4 * tally.used >= 3 * tally.room):
            tally_grow(tally, pool)
            share = probe(tally.shares, tally.room, label + 1)
        share.tag = label + 1
        tally.used += 1
    return share


cdef inline int tally_reserve(
    Tally* tally, bint classifies, double target, double weight, Pool* pool
) except -1 nogil:
    """Make sure that `tally_add` with the same arguments cannot fail."""
    cdef ExactSum* own = &tally.total
    cdef double term = weight if classifies else weight * target
    if classifies:
        own = &tally_share(tally, <uint32_t>target, pool).weight
    if exact_reserve(&tally.weight, weight, pool) < 0 or exact_reserve(own, term, pool) < 0:
        raise MemoryError
    return 0


cdef inline int tally_add(
    Tally* tally, bint classifies, double target, double weight, Pool* pool
) except -1 nogil:
    """A negative weight takes a row out."""
    cdef Share* share
    cdef ExactSum* own = &tally.total
    cdef double term = weight if classifies else weight * target
    cdef int32_t rows = 1 if weight > 0 else -1
    tally.rows += rows
    if classifies:
        share = tally_share(tally, <uint32_t>target, pool)
        own, share.rows = &share.weight, share.rows + rows
    if exact_add(&tally.weight, weight, pool) < 0 or exact_add(own, term, pool) < 0:
        raise MemoryError
    return 0


cdef inline double tally_mean(const Tally* tally) noexcept nogil:
    return exact_value(&tally.total) / exact_value(&tally.weight) if tally.rows else 0.0


cdef inline Share* tally_majority(const Tally* tally, const Lexicon* labels) noexcept nogil:
    """The heaviest class, the lowest label among equals; NULL without rows."""
    cdef Share* best = NULL
    cdef double weight, most = 0
    cdef uint32_t i
    if tally.room == 2:  # without a branch to mispredict
        weight = exact_value(&tally.shares[1].weight) - exact_value(&tally.shares[0].weight)
        if weight != 0:
            return &tally.shares[weight > 0]
    for i in range(tally.room):
        weight = exact_value(&tally.shares[i].weight)
        if rarely(weight == most and best != NULL):
            if precedes(labels, tally.shares[i].tag - 1, best.tag - 1):
                best = &tally.shares[i]
        best = &tally.shares[i] if weight > most else best
        most = max(most, weight)
    return best


cdef inline void tally_free(Tally* tally, Pool* pool) noexcept nogil:
    cdef uint32_t i
    for i in range(tally.room):
        exact_free(&tally.shares[i].weight, pool)
    pool_give(pool, tally.shares, tally.room * sizeof(Share))
    exact_free(&tally.weight, pool)
    exact_free(&tally.total, pool)
