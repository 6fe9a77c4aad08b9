"""The learner of boosted models. It checks new rows, and keeps the trees level with the store."""

from libc.stdint cimport int8_t

from sapwood.boosting.booster cimport ScoringTrees, apply_history, hold_codes, refit
from sapwood.boosting.ensemble cimport MAX_CLASSES
from sapwood.store.rows cimport store_disown

from functools import partial

import numpy as np

from sapwood.boosting import checks
from sapwood.boosting.state import restore_state, save_state


cdef class BoostingLearner(ScoringTrees):
    cdef const int8_t[::1] directions  # what the recipe points to
    cdef double lowest_target          # that the loss takes
    cdef bint awaits_columns           # whether a constrained column has yet to show its type

    def __cinit__(self, schema, settings):
        self.lowest_target = settings.loss.lowest_target
        self.awaits_columns = bool(settings.monotonic)
        if settings.date_parts:  # a constrained date has none, since they fall as well as rise
            schema.divide_dates(partial(checks.directions, settings))

    # Refusing input

    def check_batch(self, batch):
        checks.check_batch(self.settings, batch)

    cdef int check_one(self, x, y) except -1:
        if self.schema.target < self.lowest_target:
            checks.check_targets(self.settings, np.array([self.schema.target]), in_batch=False)
        if self.schema.target < 0 and self.schema.layout.labels:  # a new label has no code yet
            checks.check_class_room(self.settings, self.schema, 1)
        if self.awaits_columns:
            self.awaits_columns = checks.check_row_types(self.settings, self.schema, x)
        return 0

    cdef int find_directions(self) except -1:
        """Constraints name columns, and columns may come late."""
        directions = np.zeros(self.schema.layout.width, dtype=np.int8)
        directions[self.schema.sources] = checks.directions(self.settings, self.schema.features)
        self.directions = directions
        self.booster.recipe.directed_columns = self.directions.shape[0]
        self.booster.recipe.directions = &self.directions[0] if self.directions.shape[0] else NULL
        return 0

    # Following the store

    cdef int catch_up(self) except -1 nogil:
        if self.booster.recipe.directed_columns != self.schema.layout.width:
            with gil:
                self.find_directions()
        return apply_history(self.booster, self.threads)

    cdef int catch_up_batch(self) except -1:
        if self.store.histories.log.count - self.store.histories.applied.count <= 2:
            return self.catch_up()  # taking the GIL back could take longer than this does
        with nogil:
            return self.catch_up()

    cdef int renew(self) except -1:
        """A sparse store's rows move to a new one, which replaces it only when all is done."""
        cdef BoostingLearner fresh = self
        if self.rows.is_sparse:
            fresh = BoostingLearner(self.schema, self.settings)
        try:
            if fresh is not self:
                self.rows.copy_to(fresh.rows)
            fresh.find_directions()
            with nogil:
                refit(fresh.booster, self.threads)
            fresh.booster.arrived = 0  # those guesses came of rows that may have gone
            if fresh is not self:
                fresh.store.work += self.work
                self.booster, fresh.booster = fresh.booster, self.booster
                self.rows, fresh.rows = fresh.rows, self.rows
                self.store, fresh.store = fresh.store, self.store
                self.directions = fresh.directions
        finally:
            if fresh is not self:
                hold_codes(fresh.booster, fresh.booster.live, False)
                if fresh.booster.shadow:
                    hold_codes(fresh.booster, fresh.booster.shadow, False)
                store_disown(fresh.store)
        return 0

    @property
    def work(self):
        return self.store.work + self.booster.work

    def state(self):
        return save_state(self)

    def restore(self, state):
        self.find_directions()
        restore_state(self, state)
        self.unsettled = False


assert checks.MAX_CLASSES == MAX_CLASSES
