"""Quick looks at one row, which decide whether the full checks in Python need to see it."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from sapwood.store.changes cimport find_expiring
from sapwood.store.keys cimport Key
from sapwood.store.rows cimport Store, value_at


cdef inline bint may_jump(const Store* store, int64_t time, int64_t far, int64_t many) noexcept:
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
