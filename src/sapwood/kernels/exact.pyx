from libc.stdint cimport uint64_t
from libc.string cimport memset

from sapwood.kernels.hashing cimport bits_of
from sapwood.kernels.intrinsics cimport uint128
from sapwood.kernels.memory cimport pool_destroy, pool_take


cdef int spill_open(ExactSum* total, Pool* pool) noexcept nogil:
    if not total.spill:
        total.spill = <Spill*>pool_take(pool, sizeof(Spill))
        if not total.spill:
            return -1
        memset(total.spill, 0, sizeof(Spill))
    return 0


cdef void spill_add(Spill* spill, double term) noexcept nogil:
    cdef uint64_t bits = bits_of(term)
    cdef int64_t sign = -1 if bits >> 63 else 1
    cdef int i, exponent = (bits >> 52) & 0x7FF
    cdef uint128 digits = bits & 0xFFFFFFFFFFFFFULL
    if exponent:
        digits |= 0x10000000000000ULL
        exponent -= 1
    digits <<= exponent & 31
    for i in range(3):
        spill.limbs[(exponent >> 5) + i] += sign * <int64_t>((digits >> 32 * i) & 0xFFFFFFFFULL)


cdef int64_t carry_through(Spill* spill, int64_t sign) noexcept nogil:
    cdef int64_t carry = 0
    cdef int i
    for i in range(LIMBS):
        carry += sign * spill.limbs[i]
        spill.limbs[i] = carry & 0xFFFFFFFFLL
        carry >>= 32
    return carry


cdef double spilled_value(const ExactSum* total) noexcept nogil:
    cdef Spill whole = total.spill[0]
    cdef uint128 digits = 0
    cdef double sign = 1
    cdef int i, top = LIMBS - 1
    spill_add(&whole, total.high)
    spill_add(&whole, total.low)
    if carry_through(&whole, 1) < 0:
        carry_through(&whole, -1)
        sign = -1
    while top > 2 and whole.limbs[top] == 0:
        top -= 1
    for i in range(3):
        digits = digits << 32 | <uint64_t>whole.limbs[top - i]
    for i in range(top - 2):
        digits |= whole.limbs[i] != 0  # enough to round a tie the right way
    return sign * ldexp(<double>digits, 32 * (top - 2) - 1074)


def exact_sum(terms):
    """For tests: the sum of `terms` through an `ExactSum`."""
    cdef Pool pool
    cdef ExactSum total = ExactSum(0, 0, NULL)
    memset(&pool, 0, sizeof(Pool))
    try:
        for term in terms:
            if exact_add(&total, term, &pool) < 0:
                raise MemoryError
        return exact_value(&total)
    finally:
        pool_destroy(&pool)
