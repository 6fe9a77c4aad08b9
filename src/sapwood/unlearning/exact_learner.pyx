"""The learner of a forest with `n_thresholds`. Only the upkeep of its trees is its own.

Its parts are compiled as one module. Each builds on those before it; `revising` is the place to
start reading.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, llrint
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport llabs, qsort
from libc.string cimport memcpy, memset

from sapwood.dynamic.tree_learner cimport CATCH_UP, TreeLearner, collect_garbage, tidy, total_work
from sapwood.kernels.exact cimport exact_value, power_of_two_above
from sapwood.kernels.hashing cimport bits_of, double_of, hash_text, mix
from sapwood.kernels.intrinsics cimport bit_length, int128, prefetch, rarely
from sapwood.kernels.memory cimport Pool, pool_give, pool_require, pool_trim
from sapwood.kernels.pausing cimport BETWEEN_SIGNALS, UNLIMITED
from sapwood.kernels.sorting cimport FEW
from sapwood.splitting.builder cimport x_log_x_table
from sapwood.splitting.gains cimport (
    MOST_ORDERINGS,
    TOLERANCE,
    Information,
    Sides,
    Totals,
    TwoClassGini,
    Variance,
    WeightedGini,
    contrast_score,
    entropy_loss,
    entropy_term,
    narrow,
    score,
    set_majority,
)
from sapwood.splitting.node cimport (
    ENTROPY,
    SQUARED_ERROR,
    Base,
    Node,
    Tree,
    child_for,
    copy_subset,
    count_split,
    decides,
    discard,
    features_wanted,
    is_same_test,
    new_node,
    next_below,
    release_base,
    shrink_subset,
    shuffle_column,
    signed_weight,
)
from sapwood.splitting.tally cimport Share, Tally, probe, tally_add, tally_share
from sapwood.store.rows cimport ALIVE, Row, Store, row_at, value_at, values_of, width_of
from sapwood.store.update_log cimport DELETION, Cursor, log_end, log_peek, log_read, log_step
from sapwood.table.vocabulary cimport Lexicon, Spelling, precedes, word_at
from sapwood.tree.split cimport CategorySet, Split, branch, set_codes, set_size

import numpy as np

from sapwood.store.state import restore_rows, save_rows
from sapwood.unlearning.settings import MAX_THRESHOLDS

include "job.pxi"
include "grid.pxi"
include "counts.pxi"
include "leaves.pxi"
include "counting.pxi"
include "drawing.pxi"
include "scores.pxi"
include "category_sets.pxi"
include "choosing.pxi"
include "deciding.pxi"
include "growing.pxi"
include "revising.pxi"
include "foresight.pxi"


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
        cdef const Tree* tree = self.tree_at(index)
        cdef uint32_t[::1] slots = np.empty(tree.root.tally.rows + 1, dtype=np.uint32)
        return slots.base[:list_slots(tree.root, &slots[0])]

    # The trees follow from the rows, so only the rows are saved.

    def state(self):
        return save_rows(self)

    def restore(self, state):
        restore_rows(self, state)
        self.settle()
        self.store.work += <int64_t>state["work"] - total_work(self.forest)
        self.forest.tidied_work = state["work"]
