"""A radix sort of one column that can pause anywhere.

It turns a column of order keys into entries: a row's rank in the high half, its id in the low.
Equal values get equal ranks, and missing values come last. Only the leading bits in which the keys
differ are sorted at first; rows that these leave tied are sorted again on their own.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from sapwood.kernels.carving cimport Workspace, carve_lines
from sapwood.kernels.hashing cimport bits_of, double_of
from sapwood.kernels.intrinsics cimport bit_length


cdef extern from "<stdint.h>":
    const uint32_t MISSING_RANK "UINT32_MAX"
    const uint64_t MISSING_KEY "UINT64_MAX"

cdef enum:
    FEW = 32  # up to here, counting the smaller keys beats any table
    MOST_PASSES = 3

cdef struct Span:
    int32_t start
    int32_t stop

cdef struct Sorter:
    const uint64_t* keys  # by id
    uint64_t* entries     # the result
    uint64_t* spare       # as long as the column
    uint32_t* counts      # MOST_PASSES << widest_digit(rows)
    Span* waiting         # rows / FEW + 1 spans that are still tied
    int32_t waiting_count
    int32_t touched       # how much of `spare` has its pages
    int32_t rows
    int stage
    Span span             # being sorted
    int32_t at
    uint64_t lowest
    uint64_t highest
    uint64_t varying      # all the keys or-ed, for the low bits that none has
    int shift
    int digit_bits
    int passes
    int passes_done
    bint exact            # whether the digits hold every bit that varies
    int32_t run_start
    uint32_t run_digits


cdef inline uint64_t order_key(double value) noexcept nogil:
    """An integer in the order of the doubles, which keeps their trailing zeros.

    Both zeros get the same key, and every NaN gets MISSING_KEY.
    """
    cdef uint64_t bits = bits_of(value), top = (<uint64_t>1) << 63
    cdef uint64_t negative = -(bits >> 63)
    return (top + (((bits & ~top) ^ negative) - negative)) | -<uint64_t>(value != value)


cdef inline double value_of_key(uint64_t key) noexcept nogil:
    cdef uint64_t top = (<uint64_t>1) << 63
    return double_of(key - top if key >= top else (top - key) | top)


cdef inline uint64_t entry(uint64_t rank, uint64_t row) noexcept nogil:
    return rank << 32 | row


cdef inline uint32_t rank_of(uint64_t entry) noexcept nogil:
    return entry >> 32


cdef inline uint32_t id_of(uint64_t entry) noexcept nogil:
    return <uint32_t>entry


cdef inline bint ends_run(const uint64_t* entries, int64_t place) noexcept nogil:
    return rank_of(entries[place]) != rank_of(entries[place + 1])


cdef inline int widest_digit(int32_t rows) noexcept nogil:
    return min(11 if rows >> 19 else 10, bit_length(rows | 1) + 1)


cdef inline void sorter_lay_out(Sorter* sorter, Workspace* space, size_t rows) noexcept nogil:
    """The caller provides `spare`, which it may also use between two sorts."""
    sorter.counts = <uint32_t*>carve_lines(space, 4 * MOST_PASSES << widest_digit(rows))
    sorter.waiting = <Span*>carve_lines(space, (rows // FEW + 1) * sizeof(Span))


cdef void sort_begin(
    Sorter* sorter, const uint64_t* keys, uint64_t* entries, int32_t rows
) noexcept nogil
# Spends from `budget`; gives whether the column is sorted.
cdef bint sort_run(Sorter* sorter, int64_t* budget) noexcept nogil
