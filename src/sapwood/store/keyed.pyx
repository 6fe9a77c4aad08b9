"""The calls that change a model's rows. Each checks all its input before it changes anything."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, isnan
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t, uint64_t

from sapwood.kernels.hashing cimport index_prefetch
from sapwood.model.learner cimport row_in
from sapwood.store.balance cimport MOST_FITS, TOLERANCE_PERCENT, Balance, balance_is_due
from sapwood.store.keys cimport Key
from sapwood.store.rows cimport (
    ALIVE,
    NO_TIME,
    Keys,
    delete_row,
    expire_rows,
    find_expiring,
    find_key,
    hash_row,
    is_too_old,
    keeps_ages,
    key_object,
    put_row,
    read_key,
    row_at,
    store_make_room,
    value_at,
)
from sapwood.table.cells cimport to_microseconds

import numpy as np

from sapwood.store import class_weights, key_checks, window
from sapwood.store.checks import admission, inputs, limits, wiping
from sapwood.store.rows import TOO_HEAVY
from sapwood.table.errors import RowValueError, located
from sapwood.table.pieces import as_doubles
from sapwood.table.schema import MAX_MAGNITUDE

include "checks/glances.pxi"


cdef enum:
    BETWEEN_LOOKS = 1 << 14  # rows of a batch, after which it looks how many have left the window
    MOST_IN_PART = 1 << 15   # values of a batch that are written at a time
    FEWEST_IN_PART = 64      # rows
    LOOKAHEAD = 8            # how many rows ahead a batch starts loading the index's buckets

cdef int64_t DAY = window.DAY, FEWEST_GUARDED = window.FEWEST_GUARDED
cdef int64_t LEAST_DATE = inputs.EIGHT_DIGITS[0], MOST_DATE = inputs.EIGHT_DIGITS[1]


cdef inline void look_ahead(
    const Store* store, const double* x, double target, uint32_t* hashes, size_t row
) noexcept nogil:
    """Hash a row that comes later and start loading its bucket, and an earlier one's chain."""
    hashes[row % LOOKAHEAD] = hash_row(store, x, target)
    index_prefetch(&store.by_value, hashes[row % LOOKAHEAD], False)
    index_prefetch(&store.by_value, hashes[(row + LOOKAHEAD // 2) % LOOKAHEAD], True)


cdef inline int slide_window(Store* store, int64_t time, Losses* losses) except -1 nogil:
    """Expire what the row just put has pushed out, and note any loss that deserves a warning."""
    cdef int64_t held = <int64_t>store.rows - 1
    cdef int64_t expired = expire_rows(store)
    if store.window_micros and time != NO_TIME:
        losses.too_old += is_too_old(store, time, store.latest)
        if held < min(2 * expired, FEWEST_GUARDED) and expired > losses.expired:
            losses.expired, losses.held, losses.time = expired, held, time
    return 0


cdef inline int keep_balance(KeyedLearner learner) except -1 nogil:
    if balance_is_due(&learner.store.balance) or is_lopsided(&learner.store.balance):
        with gil:
            learner.store.balance.fits = max(learner.store.balance.fits - 1, 0)
            if (factors := class_weights.new_balance(learner.rows)) is not None:
                learner._renew(factors)
    return 0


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

    cdef int check_one(self, x, y) except -1:
        return 0

    def check_batch(self, batch):
        """Refuse a `Batch`, whose new columns and labels the schema has not adopted yet."""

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

    def revision(self):
        return self.rows.version, self.work

    def _renew(self, factors=None):
        """Become a fresh fit, with other class weights if `factors` gives them."""
        self.forget_compiled()
        self.rows.next_weights = factors
        self.unsettled = self.busy = True
        try:
            self.renew()
        finally:
            self.busy, self.rows.next_weights = False, None
        self.unsettled = False

    def refresh(self):
        self.settle()
        self._renew(class_weights.new_balance(self.rows) if self.store.changed else None)
        for vocabulary in [*self.schema.vocabularies, self.schema.labels]:
            if vocabulary is not None:
                vocabulary.drop_unused()
        if self.store.changed and self.schema.learned_missing:
            slots, self.schema.learned_missing = self.rows.slots(), []
            part = MOST_IN_PART // self.store.layout.width + FEWEST_IN_PART
            for start in range(0, len(slots), part):
                self.schema.note_missing(self.rows.read(slots[start:start + part])[1])
        self.store.changed = self.rows.shows_deleted = False
        self.store.balance.fits = MOST_FITS

    def hand_over(self, KeyedLearner successor not None):
        """Give way to another learner. They share the lock, so waiting threads keep their turn."""
        self.forget_compiled()
        successor.lock, self.successor = self.lock, successor

    def carry_on(self, int64_t latest, int64_t work):
        """Take the clock and the count of work from the learner whose rows this one was given."""
        self.store.latest = max(self.store.latest, latest)
        self.store.work += work

    cdef int warn_of_losses(self) except -1:
        cdef Losses losses = self.losses
        self.losses = Losses(0, 0, 0, 0)
        if losses.expired:
            window.warn_of_expiry(losses.expired, losses.held, losses.time)
        if losses.too_old:
            window.warn_of_old_rows(losses.too_old, self.store.latest)
        return 0

    # One row

    cdef int learn_row(self, const double* x, double target, double weight) except -1 nogil:
        cdef Key key = Key(NULL, self.store.next_key)
        cdef uint32_t hashed = hash_row(self.store, x, target)
        if self.store.window_micros:
            raise ValueError(admission.NEEDS_TIME)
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
        return keep_balance(self)

    cdef int check_limits(self, y, key, uint32_t old, time) except -1:
        """Check the weight and the target of the row that the schema has just read."""
        weight = self.schema.weight * (self.rows.class_weight(y) if self.rows.factors else 1)
        if weight > MAX_MAGNITUDE:
            raise RowValueError(TOO_HEAVY, "weight")
        if self.limited:
            target = self.schema.target
            limits.check_row(self.rows, self.held_weight(), target, weight, key, old, time)
        return 0

    cdef object put_one(self, x, y, weight, key, time, bint replaces, bint only_checks):
        cdef Key native
        cdef int64_t micros = NO_TIME
        cdef uint32_t old = 0
        self.lock.acquire()
        try:
            if self.successor is not None:
                return self.successor.put_one(x, y, weight, key, time, replaces, only_checks)
            self.settle()
            if time is not None:
                try:
                    micros = to_microseconds(time)
                except ValueError as error:
                    raise located(error, "time") from None
                if LEAST_DATE <= micros < MOST_DATE:
                    inputs.check_not_dates(self.rows, [time], "time")
            self.schema.check_example(x, y, weight)
            self.check_one(x, y)
            if self.store.weighted_classes and self.schema.target < 0:
                class_weights.check_named_labels(self.rows.settings.class_weight, [y])
            if key is None and not replaces:
                if not self.store.keys_left:
                    raise ValueError(NO_KEYS_LEFT)
                native = Key(NULL, self.store.next_key)
            else:
                read_key(key, &native)
                old = find_key(self.store, &native)
                if not old and has_other_keys(self.store, &native) or (
                    replaces and self.rows.unused_index is not None
                ):
                    key_checks.check_key(self.rows, self.find, key, replaces)
            if old and not replaces:
                raise admission.already_held(key_object(native))
            if old and loses_values(self.store, old, self.schema.row):
                wiping.check_row(self.rows, x, old)
            if self.store.window_micros and time is None and not old:
                raise ValueError(admission.NEEDS_TIME)
            if may_jump(self.store, micros, DAY, FEWEST_GUARDED):
                window.check_time(self.rows, micros, old)
            if self.limited or self.store.weighted_classes:
                self.check_limits(y, key_object(native), old, None if time is None else micros)
            if not only_checks:
                self.schema.adopt_example(x, y)
                if not self.store.rows:
                    self.rows.keys_given = key is not None
                self.unsettled = True
                put_row(
                    self.store, self.schema.row, self.schema.target,
                    hash_row(self.store, self.schema.row, self.schema.target), self.schema.weight,
                    &native, micros, old,
                )
                slide_window(self.store, micros, &self.losses)
                self.settle()
                keep_balance(self)
                self.warn_of_losses()
            if key is None and self.rows.unused_index is not None:
                return key_checks.OwnKey(native.number)
            return key if type(key) is str else key_object(native)
        finally:
            self.lock.release()

    def learn_one(self, x, y, weight, key=None, time=None):
        return self.put_one(x, y, weight, key, time, False, False)

    def upsert_one(self, x, y, weight, key, time, bint only_checks):
        self.put_one(x, y, weight, key, time, True, only_checks)

    def holds(self, key):
        cdef Key native
        read_key(key, &native)
        self.lock.acquire()
        try:
            if self.successor is not None:
                return self.successor.holds(key)
            self.settle()
            return find_key(self.store, &native) != 0
        finally:
            self.lock.release()

    def discard_one(self, key):
        """Delete a row; gives whether it was held."""
        cdef Key native
        cdef uint32_t slot
        read_key(key, &native)
        self.lock.acquire()
        try:
            if self.successor is not None:
                return self.successor.discard_one(key)
            self.settle()
            slot = find_key(self.store, &native)
            if self.rows.unused_index is not None or not slot:
                key_checks.check_key(self.rows, self.find, key, True)
            if slot:
                self.unsettled = self.rows.shows_deleted = True
                delete_row(self.store, slot)
                self.settle()
                keep_balance(self)
            return slot != 0
        finally:
            self.lock.release()

    # Batches

    def find(self, Keys keys not None):
        """Each key's slot, or 0."""
        cdef uint32_t[::1] slots = np.empty(keys.count, dtype=np.uint32)
        cdef Py_ssize_t row
        cdef Key key
        for row in range(keys.count):
            key = keys.at(row)
            slots[row] = find_key(self.store, &key)
        return slots.base

    def new_keys(self, count):
        if count and (not self.store.keys_left or self.store.next_key > INT64_MAX - count + 1):
            raise ValueError(NO_KEYS_LEFT)
        return Keys(self.store.next_key + np.arange(count, dtype=np.int64))

    def learn(self, batch):
        keys = self.new_keys(len(batch))
        with key_checks.noting_keys(self.rows, batch, keys, given=False):
            self.put(batch, keys, None, False)

    def test_then_train(self, batch, first, delay, with_proba):
        self.check_batch(batch)
        class_weights.check_new_labels(self.rows, batch)
        weights = class_weights.effective_weights(self.rows, batch)
        if self.limited:
            self.settle()
            learned = max(len(batch) - delay, 0)
            targets, weights = batch.targets[:learned], weights[:learned]
            limits.check_rows(self.rows, self.held_weight(), targets, weights)
        return Learner.test_then_train(self, batch, first, delay, with_proba)

    def fit(self, batch, Keys keys not None, times, trusted=NO_TIME):
        """Give an empty learner all its rows. No time up to `trusted` is taken for a mistake."""
        if self.rows.settings.class_weight == "balanced":
            kept = window.rows_kept(self.rows.settings, times)
            self.rows.weigh_classes(class_weights.balanced_weights(batch, kept))
        elif self.rows.class_weights:
            class_weights.check_some_weight(self.rows, batch)
        admission.check(self, batch, keys, times, False, trusted)
        admission.adopt(self.rows, batch)
        self.write(batch.cells, batch.targets, batch.weights, keys, times, False)
        # Under a window, a long table is learned in parts, and the last may be a mere update.
        in_parts = any([self.store.histories[i].applied.count for i in range(self.store.readers)])
        self.settle()
        if in_parts:
            self._renew()
        self.store.changed = False
        self.warn_of_losses()

    def put(self, batch, Keys keys not None, times, bint replaces):
        """Add or replace a `Batch`. Gives how many rows were added, replaced and unchanged."""
        self.settle()
        is_first = not (self.store.last_slot or self.store.changed)
        admission.check(self, batch, keys, times, replaces, NO_TIME)
        admission.adopt(self.rows, batch)
        counts = self.write(batch.cells, batch.targets, batch.weights, keys, times, replaces)
        self.settle()
        keep_balance(self)
        if is_first and not self.store.tick and self.rows.settings.class_weight != "balanced":
            self.store.changed = False  # this is all that `fit` would have done
        self.warn_of_losses()
        return counts

    def write(
        self,
        cells,
        const double[::1] targets not None,
        const double[::1] weights not None,
        Keys keys not None,
        const int64_t[::1] times,
        bint replaces,
    ):
        """Put encoded rows in the store, leaving the rest to `settle`.

        `cells` is a matrix, or `Columns`. It is read in slices that fit the cache.
        """
        cdef Store* store = self.store
        cdef Py_ssize_t row = 0, start, ahead, stop, rows = len(cells), part = BETWEEN_LOOKS
        cdef const double[:, ::1] values
        cdef int64_t[3] counts = [0, 0, 0]
        cdef uint32_t[LOOKAHEAD] hashes
        cdef uint32_t hashed, old = 0
        cdef int64_t time
        cdef Key key
        cdef bint timed = times is not None
        if {rows} != {len(targets), len(weights), keys.count, len(times) if timed else rows}:
            raise ValueError("the rows' parts differ in length")
        while part > FEWEST_IN_PART and part * store.layout.width > MOST_IN_PART:
            part //= 2
        if not (store.last_slot or keeps_ages(store) or replaces):
            store_make_room(store, min(rows, 1 << 30))
        while row < rows:
            start, stop = row, min(row + part, rows)
            values = as_doubles(cells[start:stop])
            self.check_width(values)
            self.unsettled = self.busy = True
            try:
                with nogil:
                    for ahead in range(start, min(start + LOOKAHEAD, stop)):
                        hashes[ahead % LOOKAHEAD] = hash_row(
                            store, row_in(values, ahead - start), targets[ahead]
                        )
                    while row < stop:
                        hashed, ahead = hashes[row % LOOKAHEAD], row + LOOKAHEAD
                        if ahead < stop:
                            look_ahead(
                                store, row_in(values, ahead - start), targets[ahead], hashes, ahead
                            )
                        key, time = keys.at(row), times[row] if timed else NO_TIME
                        if replaces:
                            old = find_key(store, &key)
                        counts[put_row(
                            store, row_in(values, row - start), targets[row], hashed,
                            weights[row], &key, time, old,
                        )] += 1
                        if keeps_ages(store):
                            slide_window(store, time, &self.losses)
                        row += 1
                PyErr_CheckSignals()
            finally:
                self.busy = False
            # The slots of rows that have left the window are freed only once the learner has seen
            # them go, so it catches up before they fill the memory.
            if row % BETWEEN_LOOKS == 0 or row == rows:
                if store.buried > store.rows + BETWEEN_LOOKS:
                    self.settle()
        return counts[0], counts[1], counts[2]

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
                    self.rows.shows_deleted = True
                    delete_row(store, slot)
        self.settle()
        keep_balance(self)
        return before - self.store.rows

    def clear(self):
        self.delete(self.rows.slots())
        self.store.latest, self.rows.unused_index = NO_TIME, None
        self.rows.shows_deleted |= self.store.changed  # the rows may have expired before

    def expire(self, int64_t now):
        self.settle()
        before = self.store.rows
        self.store.latest = max(self.store.latest, now)
        self.unsettled = True
        self.settle()
        keep_balance(self)
        return before - self.store.rows


NO_KEYS_LEFT = "the default keys have reached the largest 64-bit integer; give keys"
