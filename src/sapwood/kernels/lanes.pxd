"""Short vectors, for the few loops that a compiler does not vectorize by itself.

Their operators work lane by lane, and take a plain number for all lanes. Use them within a
`vectorized` function. They are GCC's and Clang's own types, and so compile for any processor.
"""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy


cdef extern from * nogil:
    """
    typedef unsigned char sw_bytes __attribute__((vector_size(32), aligned(1), may_alias));
    typedef double sw_doubles __attribute__((vector_size(32), aligned(8), may_alias));
    typedef float sw_floats __attribute__((vector_size(32), aligned(4), may_alias));
    typedef int sw_ints __attribute__((vector_size(32), aligned(4), may_alias));
    typedef long long sw_flags __attribute__((vector_size(32)));
    #define sw_no_bytes() ((sw_bytes){0})
    #define sw_no_ints() ((sw_ints){0})
    #define sw_as_floats(x) __builtin_convertvector(x, sw_floats)
    #define sw_spread(x) ((sw_doubles){x, x, x, x})
    #define sw_at_most(a, b) ((sw_flags)((a) <= (b)))
    #define sw_equal(a, b) ((sw_flags)((a) == (b)))
    #define sw_where(flags, a, b) \
        ((sw_doubles)(((flags) & (sw_flags)(a)) | (~(flags) & (sw_flags)(b))))
    #define sw_count_where(flags, counts) ((sw_doubles)((sw_flags)(counts) - (flags)))
    """
    ctypedef uint8_t Bytes "sw_bytes"
    ctypedef double Doubles "sw_doubles"
    ctypedef float Floats "sw_floats"
    ctypedef int Ints "sw_ints"
    ctypedef long long Flags "sw_flags"  # one for each of the Doubles

    Bytes no_bytes "sw_no_bytes"()
    Ints no_ints "sw_no_ints"()
    Floats as_floats "sw_as_floats"(Ints values)
    Doubles spread "sw_spread"(double value)
    Flags at_most "sw_at_most"(Doubles a, Doubles b)
    Flags equal "sw_equal"(Doubles a, Doubles b)
    Doubles where "sw_where"(Flags flags, Doubles a, Doubles b)
    # Add 1 where a flag is set. `counts` must have begun at COUNT_BASE, where a double's last bit
    # is worth 1, since this adds to the bits.
    Doubles count_where "sw_count_where"(Flags flags, Doubles counts)
    const double COUNT_BASE "0x1p52"

cdef enum:
    BYTE_LANES = 32
    FLOAT_LANES = 8
    DOUBLE_LANES = 4


# A float that is not negative has the order of its bits. A loop can take the greatest of some
# integers with vector instructions, which it may not do for floats.

cdef inline int32_t float_bits(float value) noexcept nogil:
    cdef int32_t bits
    memcpy(&bits, &value, 4)
    return bits


cdef inline float float_of(int32_t bits) noexcept nogil:
    cdef float value
    memcpy(&value, &bits, 4)
    return value
