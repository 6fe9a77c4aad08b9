"""Each class's total weight, which tells when "balanced" class weights must be worked out again.

That costs a fit, so it is rationed. A store saves up for MOST_FITS of them, and earns one for each
share 1 / FITS_PER_TURNOVER of its rows that comes or goes.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from sapwood.kernels.memory cimport reallocate


cdef enum:
    MOST_FITS = 16
    FITS_PER_TURNOVER = 10
    TOLERANCE_PERCENT = 20

cdef struct ClassTotal:
    int64_t rows   # of a weight above 0
    double weight  # as it was given. Rounding only moves the moment at which factors are renewed
    double factor

cdef struct Balance:
    bint is_kept
    ClassTotal* classes  # by code
    int32_t room
    double fits          # how many are saved up


cdef inline int balance_reserve(Balance* balance, int32_t code) except -1 nogil:
    if code < balance.room:
        return 0
    cdef int32_t room = code + code // 2 + 2
    balance.classes = <ClassTotal*>reallocate(balance.classes, room * sizeof(ClassTotal))
    memset(balance.classes + balance.room, 0, (room - balance.room) * sizeof(ClassTotal))
    balance.room = room
    return 0


cdef inline void balance_count(
    Balance* balance, int32_t code, double weight, double factor, int change, int64_t held
) noexcept nogil:
    """Add a row to its class, or with a `change` of -1 take it out."""
    cdef ClassTotal* total = &balance.classes[code]
    if weight:
        total.rows += change
        total.weight = total.weight + change * weight if total.rows else 0
        total.factor = factor
    balance.fits = min(balance.fits + <double>FITS_PER_TURNOVER / max(held, 1), <double>MOST_FITS)


cdef inline bint balance_is_due(const Balance* balance) noexcept nogil:
    """Whether some class is too far from an equal share, and a fit can be afforded."""
    cdef double held, share = 0, tolerance = 1 + TOLERANCE_PERCENT / 100.0
    cdef int32_t code, classes = 0
    if not balance.is_kept or balance.fits < 1:
        return False
    for code in range(balance.room):
        share += balance.classes[code].weight
        classes += balance.classes[code].rows > 0
    share /= max(classes, 1)
    for code in range(balance.room):
        held = balance.classes[code].weight * balance.classes[code].factor
        if balance.classes[code].rows and not share / tolerance <= held <= share * tolerance:
            return True
    return False
