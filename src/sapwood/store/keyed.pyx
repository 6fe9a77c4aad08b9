"""The calls that change a model's rows. Each checks all its input before it changes anything."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT64_MAX, int64_t, uint32_t

from sapwood.kernels.hashing cimport index_prefetch
from sapwood.model.learner cimport row_in
from sapwood.store.changes cimport delete_row, expire_rows, put_row
from sapwood.store.keys cimport Key, Keys, key_object, read_key
from sapwood.store.rows cimport (
    ALIVE,
    NO_TIME,
    find_key,
    find_oldest_copy,
    hash_row,
    hide_copy,
    keeps_ages,
    row_at,
    show_copy,
    store_expect,
)
from sapwood.table.cells cimport to_microseconds

import numpy as np

from sapwood.store import limits
from sapwood.table.errors import located


cdef enum:
    BETWEEN_SIGNALS = 1 << 14  # a batch looks for Ctrl-C after this many rows
    LOOKAHEAD = 8              # how many rows ahead a batch starts loading the index's buckets


cdef inline void look_ahead(
    const Store* store, const double* x, double target, uint32_t* hashes, size_t row
) noexcept nogil:
    """Hash a row that comes later and start loading its bucket, and an earlier one's chain."""
    hashes[row % LOOKAHEAD] = hash_row(store, x, target)
    index_prefetch(&store.by_value, hashes[row % LOOKAHEAD], False)
    index_prefetch(&store.by_value, hashes[(row + LOOKAHEAD // 2) % LOOKAHEAD], True)


cdef class KeyedLearner(Learner):
    cdef int hold(self, RowStore rows) except -1:
        self.rows, self.store = rows, &rows.store
        self.limited = rows.settings.max_rows is not None or rows.settings.label_range is not None
        return 0

    # What a subclass supplies

    cdef int catch_up(self) except -1 nogil:
        raise NotImplementedError

    cdef int catch_up_batch(self) except -1:
        return self.catch_up()

    cdef int renew(self) except -1:
        raise NotImplementedError

    def held_weight(self):
        """The rows' total weight. Only a learner that takes `max_rows` needs it."""
        raise NotImplementedError

    @property
    def work(self):
        return self.store.work

    # Keeping the learner level with the store

    cpdef int settle(self) except -1:
        if not self.unsettled:
            return 0
        if self.busy:
            raise RuntimeError("the model was used by a signal handler in the middle of a call")
        expire_rows(self.store)
        self.busy = True
        try:
            self.catch_up_batch()
        finally:
            self.busy = False
        self.unsettled = False
        return 0

    def refresh(self):
        self.settle()
        self.unsettled = self.busy = True
        try:
            self.renew()
        finally:
            self.busy = False
        self.unsettled = False
        for vocabulary in [*self.schema.vocabularies, self.schema.labels]:
            if vocabulary is not None:
                vocabulary.drop_unused()

    # One row

    cdef int learn_row(self, const double* x, double target, double weight) except -1 nogil:
        cdef Key key = Key(NULL, self.store.next_key)
        cdef uint32_t hashed = hash_row(self.store, x, target)
        if self.store.window_micros:
            raise ValueError(NEEDS_TIME)
        if not self.store.keys_left:
            raise ValueError(NO_KEYS_LEFT)
        self.unsettled = self.busy = True
        try:
            put_row(self.store, x, target, hashed, weight, &key, NO_TIME, 0)
            expire_rows(self.store)
            self.catch_up()
        finally:
            self.busy = False
        self.unsettled = False
        return 0

    cdef object put_one(self, x, y, weight, key, time, bint replaces, bint only_checks):
        cdef Key native
        cdef int64_t micros = NO_TIME
        cdef uint32_t old = 0
        self.lock.acquire()
        try:
            self.settle()
            if time is not None:
                try:
                    micros = to_microseconds(time)
                except ValueError as error:
                    raise located(error, "time") from None
            self.schema.check_example(x, y, weight)
            if key is None and not replaces:
                if not self.store.keys_left:
                    raise ValueError(NO_KEYS_LEFT)
                native = Key(NULL, self.store.next_key)
            else:
                read_key(key, &native)
                old = find_key(self.store, &native)
            if old and not replaces:
                raise already_held(&native)
            if self.store.window_micros and time is None and not old:
                raise ValueError(NEEDS_TIME)
            if self.limited:
                limits.check_row(
                    self.rows, self.held_weight(), self.schema.target, self.schema.weight,
                    key_object(&native), old, None if time is None else micros,
                )
            if not only_checks:
                self.schema.adopt_example(x, y)
                self.unsettled = True
                put_row(
                    self.store, self.schema.row, self.schema.target,
                    hash_row(self.store, self.schema.row, self.schema.target), self.schema.weight,
                    &native, micros, old,
                )
                self.settle()
            return key if type(key) is str else key_object(&native)
        finally:
            self.lock.release()

    def learn_one(self, x, y, weight, key=None, time=None):
        return self.put_one(x, y, weight, key, time, False, False)

    def upsert_one(self, x, y, weight, key, time, bint only_checks):
        self.put_one(x, y, weight, key, time, True, only_checks)

    def discard_one(self, key):
        """Delete a row; gives whether it was held."""
        cdef Key native
        cdef uint32_t slot
        read_key(key, &native)
        self.lock.acquire()
        try:
            self.settle()
            slot = find_key(self.store, &native)
            if slot:
                self.unsettled = True
                delete_row(self.store, slot)
                self.settle()
            return slot != 0
        finally:
            self.lock.release()

    # Batches

    def find(self, Keys keys not None):
        """Each key's slot, or 0."""
        cdef uint32_t[::1] slots = np.empty(keys.count, dtype=np.uint32)
        cdef Py_ssize_t row
        for row in range(keys.count):
            slots[row] = find_key(self.store, &keys.items[row])
        return slots.base

    def new_keys(self, count):
        if count and (not self.store.keys_left or self.store.next_key > INT64_MAX - count + 1):
            raise ValueError(NO_KEYS_LEFT)
        return Keys(self.store.next_key + np.arange(count, dtype=np.int64))

    def learn(self, batch):
        self.put(batch, self.new_keys(len(batch)), None, False)

    def test_then_train(self, batch, first, delay, with_proba):
        if self.limited:
            self.settle()
            learned = max(len(batch) - delay, 0)
            targets, weights = batch.targets[:learned], batch.weights[:learned]
            limits.check_rows(self.rows, self.held_weight(), targets, weights)
        return Learner.test_then_train(self, batch, first, delay, with_proba)

    def put(self, batch, Keys keys not None, times, bint replaces):
        """Add or replace a `Batch`. Gives how many rows were added, replaced and unchanged."""
        self.settle()
        if not replaces:
            keys.check_distinct(ValueError)
        if not replaces or (self.store.window_micros and times is None):
            held = self.find(keys) != 0
            if not replaces and held.any():
                raise already_held(&keys.items[<Py_ssize_t>held.argmax()])
            if self.store.window_micros and times is None and not held.all():
                raise ValueError(NEEDS_TIME)
        if self.limited:
            held = (keys.array().tolist(), self.find(keys).tolist()) if replaces else (None, ())
            limits.check_rows(
                self.rows, self.held_weight(), batch.targets, batch.weights, *held, times
            )
        batch.adopt()
        counts = self.write(batch.values, batch.targets, batch.weights, keys, times, replaces)
        self.settle()
        return counts

    def write(
        self,
        const double[:, ::1] values not None,
        const double[::1] targets not None,
        const double[::1] weights not None,
        Keys keys not None,
        const int64_t[::1] times,
        bint replaces,
    ):
        """Put encoded rows in the store, leaving the rest to `settle`."""
        cdef Store* store = self.store
        cdef Py_ssize_t row = 0, ahead, stop, rows = values.shape[0]
        cdef int64_t[3] counts = [0, 0, 0]
        cdef uint32_t[LOOKAHEAD] hashes
        cdef uint32_t hashed, old = 0
        cdef bint timed = times is not None
        if {rows} != {len(targets), len(weights), keys.count, len(times) if timed else rows}:
            raise ValueError("the rows' parts differ in length")
        self.check_width(values)
        for ahead in range(min(rows, <Py_ssize_t>LOOKAHEAD)):
            hashes[ahead] = hash_row(store, row_in(values, ahead), targets[ahead])
        if not store.last_slot and not keeps_ages(store):
            store_expect(store, min(rows, 1 << 30))
        while row < rows:
            stop = min(row + BETWEEN_SIGNALS, rows)
            self.unsettled = self.busy = True
            try:
                with nogil:
                    while row < stop:
                        hashed, ahead = hashes[row % LOOKAHEAD], row + LOOKAHEAD
                        if ahead < rows:
                            look_ahead(store, row_in(values, ahead), targets[ahead], hashes, ahead)
                        if replaces:
                            old = find_key(store, &keys.items[row])
                        counts[put_row(
                            store, row_in(values, row), targets[row], hashed, weights[row],
                            &keys.items[row], times[row] if timed else NO_TIME, old,
                        )] += 1
                        expire_rows(store)
                        row += 1
                PyErr_CheckSignals()
            finally:
                self.busy = False
            # The slots of rows that have left the window are freed only once the learner has seen
            # them go, so it catches up before they fill the memory.
            if store.buried > store.rows + BETWEEN_SIGNALS:
                self.settle()
        return counts[0], counts[1], counts[2]

    def find_copies(self, batch):
        """The slot of each row's oldest copy. A row that is given again gets its next copy."""
        cdef const double[:, ::1] values = batch.values
        cdef const double[::1] targets = batch.targets
        cdef uint32_t[::1] slots = np.zeros(values.shape[0], dtype=np.uint32)
        cdef Py_ssize_t row, found = 0
        cdef int64_t work = self.store.work
        while found < values.shape[0]:
            slots[found] = find_oldest_copy(
                self.store, row_in(values, found), values.shape[1], targets[found]
            )
            if not slots[found]:
                break
            hide_copy(self.store, slots[found])
            found += 1
        for row in range(found):
            show_copy(self.store, slots[row])
        self.store.work = work  # a refused call changes nothing
        if found < values.shape[0]:
            raise KeyError(f"row {found} is not held, or not that many times")
        return slots.base

    def delete(self, const uint32_t[::1] slots not None):
        """Delete the rows in these slots, passing over any that is not held. Gives how many."""
        cdef Store* store = self.store
        cdef Py_ssize_t row
        cdef uint32_t slot, before
        self.settle()
        before = store.rows
        self.unsettled = True
        with nogil:
            for row in range(slots.shape[0]):
                slot = slots[row]
                if 0 < slot <= store.last_slot and row_at(store, slot).died == ALIVE:
                    delete_row(store, slot)
        self.settle()
        return before - store.rows

    def clear(self):
        self.delete(self.rows.slots())

    def expire(self, int64_t now):
        self.settle()
        before = self.store.rows
        self.store.latest = max(self.store.latest, now)
        self.unsettled = True
        self.settle()
        return before - self.store.rows


NEEDS_TIME = "the window is a duration, so each new row needs a time"
NO_KEYS_LEFT = "the default keys have reached the largest 64-bit integer; give keys"


cdef object already_held(const Key* key):
    return ValueError(f"the key {key_object(key)!r} is already held; use upsert to replace its row")
