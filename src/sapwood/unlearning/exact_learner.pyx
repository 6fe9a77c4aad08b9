"""The learner of a forest with `n_thresholds`. Only the upkeep of its trees is its own."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from sapwood.dynamic.tree_learner cimport CATCH_UP, TreeLearner
from sapwood.dynamic.tree_set cimport tidy, total_work
from sapwood.splitting.node cimport Tree
from sapwood.unlearning.foresight cimport ABREAST, foresee_paths
from sapwood.unlearning.job cimport Plan
from sapwood.unlearning.leaves cimport list_slots
from sapwood.unlearning.revising cimport bring_level

import numpy as np

from sapwood.store.state import require, restore_rows, save_rows
from sapwood.unlearning.settings import MAX_THRESHOLDS


cdef inline bint lags(const Tree* tree) noexcept nogil:
    return tree.overdue or tree.history.applied.count < tree.history.log.count


cdef class ExactLearner(TreeLearner):
    cdef Plan plan
    cdef int32_t width  # how many columns the trees drew theirs from

    def __cinit__(self, schema, settings):
        if not 1 <= settings.n_thresholds <= MAX_THRESHOLDS or self.forest.rule.worst_case:
            raise ValueError("the settings are out of range")
        size_cap = max(settings.min_samples_split, settings.min_samples_leaf)
        self.plan = Plan(
            thresholds=settings.n_thresholds,
            sized=settings.min_samples_leaf > 1,
            size_cap=size_cap,
            size_unit=2 ** (32 - size_cap.bit_length()),  # so that 2^31 rows cannot overflow
        )

    cdef bint notice_columns(self) noexcept nogil:
        """A new column changes every node's draw. Gives whether one has come."""
        cdef int32_t index
        if self.width == self.store.layout.width:
            return False
        for index in range(self.forest.count):
            self.forest.trees[index].overdue = True
        self.width = self.store.layout.width
        return True

    cpdef int settle(self) except -1:
        # A batch without rows may still bring a column.
        self.unsettled |= self.width != self.store.layout.width
        return TreeLearner.settle(self)

    cdef int catch_up(self) except -1 nogil:
        cdef Tree* lagging[ABREAST]
        cdef int32_t lane, count, index = 0
        self.notice_columns()
        while index < self.forest.count:
            count = 0
            while index < self.forest.count and count < ABREAST:
                lagging[count] = &self.forest.trees[index]
                count += lags(lagging[count])
                index += 1
            foresee_paths(lagging, count)
            for lane in range(count):
                bring_level(lagging[lane], &self.plan)
        tidy(self.forest, False)
        return 0

    cdef int catch_up_batch(self) except -1:
        return self.tend(CATCH_UP) if self.notice_columns() else TreeLearner.catch_up_batch(self)

    def _tend_tree(self, int chore, int32_t index):
        """A tree that is level is also fresh, so every chore is the same."""
        with nogil:
            if lags(&self.forest.trees[index]):
                bring_level(&self.forest.trees[index], &self.plan)

    cdef int renew(self) except -1:
        if self.rows.is_sparse:
            self.compact()
        self.catch_up_batch()
        tidy(self.forest, True)
        return 0

    def members(self, int32_t index):
        """The slots of the rows that a tree holds."""
        if not 0 <= index < self.forest.count:
            raise IndexError(index)
        cdef const Tree* tree = &self.forest.trees[index]
        cdef uint32_t[::1] slots = np.empty(tree.root.tally.rows + 1, dtype=np.uint32)
        return slots.base[:list_slots(tree.root, &slots[0])]

    # The trees follow from the rows, so only the rows are saved.

    def state(self):
        return {**save_rows(self.rows), "work": self.work}

    def restore(self, state):
        work = state["work"]
        require(type(work) is int and 0 <= work < 2**62, "the count of work is out of range")
        restore_rows(self, state)
        self.settle()
        self.store.work += <int64_t>work - total_work(self.forest)
        self.forest.tidied_work = work
