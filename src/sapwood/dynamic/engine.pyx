"""The calls that change a dynamic model. Each checks all its input before it changes anything."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t

from sapwood.dynamic.grove cimport (
    Grove,
    catch_up,
    delete_row,
    expire_rows,
    grove_disown,
    hash_row,
    put_row,
    refresh_tree,
    share_pools,
    tidy,
    total_work,
)
from sapwood.dynamic.keys cimport Key, Keys, key_object, read_key
from sapwood.dynamic.node cimport features_wanted
from sapwood.dynamic.predictor cimport Predictor
from sapwood.dynamic.snapshot cimport copy_rows, live_slots
from sapwood.dynamic.store cimport (
    ALIVE,
    NO_TIME,
    find_key,
    find_oldest_copy,
    hide_copy,
    row_at,
    show_copy,
    store_expect,
)
from sapwood.kernels.hashing cimport index_prefetch
from sapwood.model.learner cimport row_in
from sapwood.table.cells cimport to_microseconds

from functools import partial

import numpy as np

from sapwood.dynamic import describe, limits, snapshot
from sapwood.dynamic.state import restore_state, save_state
from sapwood.model.threads import run_all
from sapwood.table.cells import located


cdef enum:
    BETWEEN_SIGNALS = 1 << 14  # rows
    FORESIGHT = 8              # rows whose buckets are being loaded
    WORTH_THREADS = 256        # updates, over all trees

cdef enum Chore:
    CATCH_UP
    RETAKE_STALE
    REBUILD


cdef inline void foresee(
    const Grove* grove, const double* x, double target, uint32_t* hashes, size_t row
) noexcept nogil:
    """Hash a row that comes later and start loading its bucket, and an earlier one's chain."""
    hashes[row % FORESIGHT] = hash_row(grove, x, target)
    index_prefetch(&grove.store.by_value, hashes[row % FORESIGHT], False)
    index_prefetch(&grove.store.by_value, hashes[(row + FORESIGHT // 2) % FORESIGHT], True)


cdef class Engine(Predictor):
    cdef bint unsettled  # the trees may lag behind the store
    cdef bint busy
    cdef bint limited

    def __cinit__(self, schema, settings):
        self.limited = settings.max_rows is not None or settings.label_range is not None

    # Keeping the trees level with the store

    cdef inline int begin(self) except -1:
        if self.unsettled:
            self.settle()
        return 0

    cpdef int settle(self) except -1:
        if not self.unsettled:
            return 0
        if self.busy:
            raise RuntimeError("the model was used by a signal handler in the middle of a call")
        expire_rows(self.grove)
        self.tend(CATCH_UP)
        return 0

    cdef int tend(self, Chore chore) except -1:
        cdef Grove* grove = self.grove
        cdef int64_t waiting = 0
        cdef int32_t index, lanes = 1
        for index in range(grove.plan.tree_count):
            waiting += grove.trees[index].history.count - grove.trees[index].applied.count
        self.unsettled = self.busy = True
        try:
            if chore == CATCH_UP and waiting < WORTH_THREADS:
                self.tend_lane(chore, 0, 1)
            else:
                lanes = min(self.threads, grove.plan.tree_count)
                share_pools(grove, lanes > 1)
                run_all(partial(self._tend_tree, chore), range(grove.plan.tree_count), lanes)
        finally:
            self.busy = False
            share_pools(grove, False)
        tidy(grove, chore != CATCH_UP)
        self.unsettled = False
        return 0

    cdef int tend_lane(self, Chore chore, int32_t lane, int32_t lanes) except -1 nogil:
        while lane < self.grove.plan.tree_count:
            if chore == CATCH_UP:
                catch_up(&self.grove.trees[lane])
            else:
                refresh_tree(&self.grove.trees[lane], chore == REBUILD)
            lane += lanes
        return 0

    def _tend_tree(self, int chore, int32_t index):
        with nogil:
            self.tend_lane(<Chore>chore, index, self.grove.plan.tree_count)

    # One row

    cdef int learn_row(self, const double* x, double target, double weight) except -1 nogil:
        cdef Key key = Key(NULL, self.grove.next_key)
        cdef uint32_t hashed = hash_row(self.grove, x, target)
        if self.grove.plan.window_micros:
            raise ValueError(NEEDS_TIME)
        if not self.grove.keys_left:
            raise ValueError(NO_KEYS_LEFT)
        self.unsettled = self.busy = True
        try:
            put_row(self.grove, x, target, hashed, weight, &key, NO_TIME, 0)
            expire_rows(self.grove)
            self.tend_lane(CATCH_UP, 0, 1)
        finally:
            self.busy = False
        tidy(self.grove, False)
        self.unsettled = False
        return 0

    cdef object put_one(self, x, y, weight, key, time, bint replaces, bint only_checks):
        cdef Key native
        cdef int64_t micros = NO_TIME
        cdef uint32_t old = 0
        self.lock.acquire()
        try:
            self.begin()
            if time is not None:
                try:
                    micros = to_microseconds(time)
                except ValueError as error:
                    raise located(error, "time") from None
            self.schema.check_example(x, y, weight)
            if key is None and not replaces:
                if not self.grove.keys_left:
                    raise ValueError(NO_KEYS_LEFT)
                native = Key(NULL, self.grove.next_key)
            else:
                read_key(key, &native)
                old = find_key(&self.grove.store, &native)
            if old and not replaces:
                raise already_held(&native)
            if self.grove.plan.window_micros and time is None and not old:
                raise ValueError(NEEDS_TIME)
            if self.limited:
                limits.check_row(
                    self, self.schema.target, self.schema.weight, key_object(&native), old,
                    None if time is None else micros,
                )
            if not only_checks:
                self.schema.adopt_example(x, y)
                self.unsettled = True
                put_row(
                    self.grove, self.schema.row, self.schema.target,
                    hash_row(self.grove, self.schema.row, self.schema.target), self.schema.weight,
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
            self.begin()
            slot = find_key(&self.grove.store, &native)
            if slot:
                self.unsettled = True
                delete_row(self.grove, slot)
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
            slots[row] = find_key(&self.grove.store, &keys.items[row])
        return slots.base

    def new_keys(self, count):
        if count and (not self.grove.keys_left or self.grove.next_key > INT64_MAX - count + 1):
            raise ValueError(NO_KEYS_LEFT)
        return Keys(self.grove.next_key + np.arange(count, dtype=np.int64))

    def learn(self, batch):
        self.put(batch, self.new_keys(len(batch)), None, False)

    def test_then_train(self, batch, first, delay, with_proba):
        if self.limited:
            self.begin()
            learned = max(len(batch) - delay, 0)
            limits.check_rows(self, batch.targets[:learned], batch.weights[:learned])
        return Predictor.test_then_train(self, batch, first, delay, with_proba)

    def put(self, batch, Keys keys not None, times, bint replaces):
        """Add or replace a `Batch`. Gives how many rows were added, replaced and unchanged."""
        self.begin()
        if not replaces:
            keys.check_distinct(ValueError)
        if not replaces or (self.grove.plan.window_micros and times is None):
            held = self.find(keys) != 0
            if not replaces and held.any():
                raise already_held(&keys.items[<Py_ssize_t>held.argmax()])
            if self.grove.plan.window_micros and times is None and not held.all():
                raise ValueError(NEEDS_TIME)
        if self.limited:
            held = (keys.array().tolist(), self.find(keys).tolist()) if replaces else (None, ())
            limits.check_rows(self, batch.targets, batch.weights, *held, times)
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
        """Put encoded rows in the store, leaving the trees to `settle`."""
        cdef Grove* grove = self.grove
        cdef Py_ssize_t row = 0, ahead, stop, rows = values.shape[0]
        cdef int64_t[3] counts = [0, 0, 0]
        cdef uint32_t[FORESIGHT] hashes
        cdef uint32_t hashed, old = 0
        cdef bint timed = times is not None
        if not rows == targets.shape[0] == weights.shape[0] == keys.count:
            raise ValueError("the rows' parts differ in length")
        if timed and times.shape[0] != rows:
            raise ValueError("the rows' parts differ in length")
        self.check_width(values)
        for ahead in range(min(rows, <Py_ssize_t>FORESIGHT)):
            hashes[ahead] = hash_row(grove, row_in(values, ahead), targets[ahead])
        if not grove.store.last_slot and not grove.store.keeps_ages:
            store_expect(&grove.store, min(rows, 1 << 30))
        while row < rows:
            stop = min(row + BETWEEN_SIGNALS, rows)
            self.unsettled = self.busy = True
            try:
                with nogil:
                    while row < stop:
                        hashed, ahead = hashes[row % FORESIGHT], row + FORESIGHT
                        if ahead < rows:
                            foresee(grove, row_in(values, ahead), targets[ahead], hashes, ahead)
                        if replaces:
                            old = find_key(&grove.store, &keys.items[row])
                        counts[put_row(
                            grove, row_in(values, row), targets[row], hashed, weights[row],
                            &keys.items[row], times[row] if timed else NO_TIME, old,
                        )] += 1
                        expire_rows(grove)
                        row += 1
                PyErr_CheckSignals()
            finally:
                self.busy = False
            # Rows that a window has already dropped must not pile up.
            if grove.store.buried > grove.store.rows + BETWEEN_SIGNALS:
                self.settle()
        return counts[0], counts[1], counts[2]

    def find_copies(self, batch):
        """The slot of the oldest copy of each row, another for each repeat."""
        cdef const double[:, ::1] values = batch.values
        cdef const double[::1] targets = batch.targets
        cdef uint32_t[::1] slots = np.zeros(values.shape[0], dtype=np.uint32)
        cdef Py_ssize_t row, found = 0
        cdef int64_t work = self.grove.store.work
        while found < values.shape[0]:
            slots[found] = find_oldest_copy(
                &self.grove.store, row_in(values, found), values.shape[1], targets[found]
            )
            if not slots[found]:
                break
            hide_copy(&self.grove.store, slots[found])
            found += 1
        for row in range(found):
            show_copy(&self.grove.store, slots[row])
        self.grove.store.work = work  # a refused call changes nothing
        if found < values.shape[0]:
            raise KeyError(f"row {found} is not held, or not that many times")
        return slots.base

    def delete(self, const uint32_t[::1] slots not None):
        """Delete the rows in these slots, passing over any that is not held. Gives how many."""
        cdef Grove* grove = self.grove
        cdef Py_ssize_t row
        cdef uint32_t slot, before
        self.begin()
        before = grove.store.rows
        self.unsettled = True
        with nogil:
            for row in range(slots.shape[0]):
                slot = slots[row]
                if 0 < slot <= grove.store.last_slot and row_at(&grove.store, slot).died == ALIVE:
                    delete_row(grove, slot)
        self.settle()
        return before - grove.store.rows

    def clear(self):
        self.delete(live_slots(self.grove))

    def expire(self, int64_t now):
        self.begin()
        before = self.grove.store.rows
        self.grove.latest = max(self.grove.latest, now)
        self.unsettled = True
        self.settle()
        return before - self.grove.store.rows

    def refresh(self):
        cdef const Grove* grove = self.grove
        cdef int32_t width = self.schema.layout.width
        self.begin()
        if grove.store.last_slot > grove.store.rows + grove.store.rows // 4 + 1024:
            self.compact()
        elif self.schema.adds_columns and features_wanted(&grove.plan.rule, width) < width:
            self.tend(REBUILD)  # a new column changes every node's draw
        else:
            self.tend(RETAKE_STALE)
        for vocabulary in [*self.schema.vocabularies, self.schema.labels]:
            if vocabulary is not None:
                vocabulary.drop_unused()

    cdef int compact(self) except -1:
        """Move the rows to a new grove, which the old one replaces only when it is whole."""
        cdef Engine other = Engine(self.schema, self.settings)
        self.unsettled = self.busy = True
        try:
            other.threads = self.threads
            copy_rows(self.grove, other.grove)
            other.tend(REBUILD)
            other.grove.store.work += total_work(self.grove)
            self.grove, other.grove = other.grove, self.grove
        finally:
            self.unsettled = self.busy = False
            grove_disown(other.grove)
        return 0

    # Reading

    @property
    def n_rows(self):
        return self.grove.store.rows

    @property
    def work(self):
        return total_work(self.grove)

    def trees(self):
        return describe.describe_trees(self)

    def trees_along(self, row):
        return describe.describe_trees(self, np.array(row, dtype=np.float64))

    def count_nodes(self):
        return sum([snapshot.count_nodes(self, i) for i in range(self.grove.plan.tree_count)])

    def state(self):
        return save_state(self)

    def restore(self, state):
        restore_state(self, state)
        self.unsettled = False


NEEDS_TIME = "the window is a duration, so each new row needs a time"
NO_KEYS_LEFT = "the default keys have reached the largest 64-bit integer; give keys"


cdef object already_held(const Key* key):
    return ValueError(f"the key {key_object(key)!r} is already held; use upsert to replace its row")
