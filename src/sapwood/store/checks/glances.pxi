"""Quick looks at one row, which decide whether the full checks in Python need to see it."""

cdef enum:
    SIZEABLE = 20  # rows, from which a class is never left out of balance


cdef inline bint may_jump(const Store* store, int64_t time, int64_t day, int64_t many) noexcept:
    cdef int64_t far = min(max(store.window_micros, day), 366 * day)
    return store.window_micros > 0 and time > store.latest and (
        <uint64_t>time - <uint64_t>store.latest > <uint64_t>far
        or many <= store.rows < 2 * find_expiring(store, time, NULL)
    )


cdef inline bint has_other_keys(const Store* store, const Key* key) noexcept:
    return store.text_keys < store.rows if key.text else store.text_keys > 0


cdef inline bint loses_values(const Store* store, uint32_t old, const double* x) noexcept:
    cdef int32_t column
    for column in range(store.layout.width):
        if isnan(x[column]) and not isnan(value_at(store, old, column)):
            return True
    return False


cdef inline bint is_lopsided(const Balance* balance) noexcept nogil:
    """Whether two sizeable classes are further apart than the tolerance lets any be.

    That calls for a fit beyond the ration, which is there for the tiny classes that come and go.
    """
    cdef double held, least = INFINITY, most = 0, tolerance = 1 + TOLERANCE_PERCENT / 100.0
    cdef int32_t code
    for code in range(balance.room if balance.fits < 1 else 0):
        if balance.classes[code].rows >= SIZEABLE:
            held = balance.classes[code].weight * balance.classes[code].factor
            least, most = min(least, held), max(most, held)
    return most / (tolerance * tolerance) > least
