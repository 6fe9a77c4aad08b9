"""Changing a store's rows. Each change also goes to the history of every reader of that row."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from sapwood.store.balance cimport Balance
from sapwood.store.keys cimport Key
from sapwood.store.rows cimport History, Store


cdef enum Outcome:
    ADDED
    REPLACED
    UNCHANGED


cdef inline bint is_too_old(const Store* store, int64_t time, int64_t now) noexcept nogil:
    return (
        store.window_micros > 0
        and time < now
        and <uint64_t>now - <uint64_t>time > <uint64_t>store.window_micros
    )


# Add a row, which replaces the one in the slot `old` unless that is 0. `hashed` is its `hash_row`.
# Gives an Outcome. A failure changes nothing.
cdef int put_row(
    Store* store,
    Balance* balance,
    const double* x,
    double target,
    uint32_t hashed,
    double given_weight,
    const Key* key,
    int64_t time,
    uint32_t old,
) except -1 nogil
cdef int delete_row(Store* store, Balance* balance, uint32_t slot) except -1 nogil
# Delete what the window has left behind; gives how many rows.
cdef int64_t expire_rows(Store* store, Balance* balance) except -1 nogil
# How many rows would leave a window of time that ended at `now`. Their slots go to `slots`, unless
# that is NULL.
cdef int64_t find_expiring(const Store* store, int64_t now, uint32_t* slots) noexcept nogil
# Go through at most `limit` changes that the reader has applied, and let go of the rows that they
# deleted at or before `tick`. Gives how many changes it passed. Not for threads.
cdef int64_t release_rows(
    Store* store, History* history, int64_t tick, int64_t limit
) noexcept nogil
