"""The base of every learner that holds its rows. It owns the store, and makes the changes to it.

A subclass gives `hold` a store when it is made. After each change it is asked to catch up with its
histories in that store.
"""

from libc.stdint cimport int64_t, uint32_t

from sapwood.model.learner cimport Learner
from sapwood.store.rows cimport RowStore, Store


# What a window of time has lost during a call, for the warnings at its end.
cdef struct Losses:
    int64_t too_old  # rows that were dropped as they came
    int64_t expired  # the most rows that one row expired, if that was over half of them
    int64_t held     # how many there were before that row
    int64_t time     # that row's time


cdef class KeyedLearner(Learner):
    cdef readonly RowStore rows
    cdef Store* store    # that of `rows`
    cdef bint unsettled  # whether the learner may lag behind the store
    cdef bint busy       # whether a change is under way, which a signal handler must not disturb
    cdef bint limited    # whether `max_rows` or `label_range` is set
    cdef Losses losses
    # The learner that took this one's place in the model. A thread that was waiting for the lock
    # takes its change there.
    cdef public KeyedLearner successor

    cdef int hold(self, RowStore rows) except -1
    # Apply the changes that wait in the histories. After a failure it is called again.
    cdef int catch_up(self) except -1 nogil
    # The same, where the changes may be many: it may release the GIL and use threads.
    cdef int catch_up_batch(self) except -1
    # Become what a fit on the rows held would be.
    cdef int renew(self) except -1
    # Refuse one row, which `schema.check_example` has just read, before anything changes.
    cdef int check_one(self, x, y) except -1

    cdef int check_limits(self, y, key, uint32_t old, time) except -1
    cdef int warn_of_losses(self) except -1
    cdef object put_one(self, x, y, weight, key, time, bint replaces, bint only_checks)
