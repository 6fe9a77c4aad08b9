"""The learner of dynamic trees and forests: it keeps the trees level with the store."""

from libc.math cimport INFINITY, NAN, ceil, floor, ldexp
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memset

from sapwood.kernels.exact cimport exact_value
from sapwood.kernels.hashing cimport mix
from sapwood.kernels.intrinsics cimport bit_length, prefetch
from sapwood.kernels.memory cimport allocate, pool_destroy, pool_give, pool_require, pool_trim
from sapwood.kernels.pausing cimport UNLIMITED
from sapwood.kernels.workspace cimport empty_shelf
from sapwood.model.smoothing cimport Descent, end_descent, pass_node, start_descent
from sapwood.splitting.builder cimport (
    STALE_NODES,
    SUBTREE,
    WHOLE_TREE,
    Build,
    Scope,
    build_begin,
    build_bound,
    build_end,
    build_run,
)
from sapwood.splitting.node cimport (
    COUNT,
    ENTROPY,
    GINI,
    LOG2,
    SHARE,
    SQRT,
    SQUARED_ERROR,
    Base,
    Node,
    child_for,
    copy_subset,
    count_split,
    decides,
    discard,
    features_wanted,
    is_past,
    is_small,
    is_stub,
    new_node,
    next_below,
    prefetch_node,
    prefetch_totals,
    release_base,
    replace,
    shrink_subset,
    signed_weight,
)
from sapwood.splitting.tally cimport (
    Share,
    Tally,
    probe,
    tally_add,
    tally_free,
    tally_majority,
    tally_mean,
    tally_reserve,
)
from sapwood.store.rows cimport (
    ALIVE,
    Row,
    RowStore,
    release_rows,
    row_at,
    store_disown,
    value_at,
    values_of,
)
from sapwood.store.update_log cimport (
    DELETION,
    Cursor,
    log_append,
    log_drop_page,
    log_end,
    log_peek,
    log_read,
    log_reserve,
    log_step,
)
from sapwood.table.vocabulary cimport Lexicon
from sapwood.tree.flattening cimport Answer, Buffer, FlatNode, Flattener
from sapwood.tree.split cimport Split, branch, set_codes

from functools import partial

import numpy as np

from sapwood.dynamic.state import NODE_FIELDS, check_trees, save_trees
from sapwood.model.learner import smoothed
from sapwood.model.threads import run_all
from sapwood.store.state import restore_rows, save_rows

# Keeping the trees current. Start reading at `tree_set`.
include "rebuilding.pxi"
include "fudy_adt.pxi"
include "fudy_wc.pxi"
include "tree_set.pxi"

# Reading them
include "shrinkage.pxi"
include "smoothing.pxi"
include "voting.pxi"
include "freezing.pxi"
include "snapshot.pxi"


cdef enum:
    WORTH_THREADS = 256  # updates, over all trees


cdef class TreeLearner(KeyedLearner):
    def __cinit__(self, schema, settings):
        if (settings.criterion == "squared_error") != (self.schema.labels is None):
            raise ValueError("the criterion does not suit the kind of model")
        self.settings, self.smooths = settings, settings.shrinkage == "auto"
        self.plant_trees()

    def __dealloc__(self):
        tree_set_free(self.forest)

    cdef int plant_trees(self) except -1:
        cdef Rule rule
        s = self.settings
        criteria = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR}
        rule.criterion = criteria[s.criterion]
        rule.max_depth = 2**31 - 1 if s.max_depth is None else s.max_depth
        rule.min_samples_split, rule.min_rows = s.min_samples_split, s.min_rows
        rule.min_samples_leaf = s.min_samples_leaf
        rule.tries_subsets = s.categorical_splits == "subset"
        rule.shrinkage = 0 if self.smooths else s.shrinkage
        rule.min_gain, rule.max_error = s.min_gain, s.max_error
        rule.epsilon, rule.worst_case = s.epsilon, s.schedule == "worst-case"
        rule.is_alone = s.tree_count == 1
        # A forest has many shadows at once, and short ones take less memory.
        rule.shadow_span = 0.25 if rule.is_alone else 0.125
        if isinstance(s.max_features, str):
            rule.feature_mode = SQRT if s.max_features == "sqrt" else LOG2
            rule.max_features = 0
        else:
            rule.feature_mode = COUNT if isinstance(s.max_features, int) else SHARE
            rule.max_features = s.max_features
        if rule.max_depth < 1:
            raise ValueError("the settings are out of range")
        self.hold(RowStore(self.schema, s, s.tree_count, s.trees_per_row, s.seed))
        return tree_set_open(&self.forest, &rule, self.store)

    cdef int catch_up(self) except -1 nogil:
        cdef int32_t index
        for index in range(self.forest.count):
            catch_up_tree(&self.forest.trees[index])
        tidy(self.forest, False)
        return 0

    cdef int catch_up_batch(self) except -1:
        cdef int64_t waiting = 0
        cdef int32_t index
        for index in range(self.store.readers):
            waiting += self.store.histories[index].log.count
            waiting -= self.store.histories[index].applied.count
        return self.catch_up() if waiting < WORTH_THREADS else self.tend(CATCH_UP)

    cdef int tend(self, Chore chore) except -1:
        """Do one chore on every tree, in threads."""
        cdef TreeSet* forest = self.forest
        threads = min(self.threads, forest.count)
        share_pools(forest, threads > 1)
        try:
            run_all(partial(self._tend_tree, chore), range(forest.count), threads)
        finally:
            share_pools(forest, False)
        tidy(forest, chore != CATCH_UP)
        return 0

    def _tend_tree(self, int chore, int32_t index):
        with nogil:
            if chore == CATCH_UP:
                catch_up_tree(&self.forest.trees[index])
            else:
                refresh_tree(&self.forest.trees[index], chore == REBUILD)

    cdef int renew(self) except -1:
        cdef int32_t width = self.schema.layout.width
        if self.rows.is_sparse:
            return self.compact()
        if self.schema.adds_columns and features_wanted(&self.forest.rule, width) < width:
            return self.tend(REBUILD)  # a new column changes every node's draw
        return self.tend(RETAKE_STALE)

    cdef int compact(self) except -1:
        """Grow new trees on a new store. They replace the old ones only when they are whole."""
        cdef TreeLearner other = type(self)(self.schema, self.settings)
        try:
            other.threads = self.threads
            self.rows.copy_to(other.rows)
            other.tend(REBUILD)
            other.store.work += total_work(self.forest)
            self.forest, other.forest = other.forest, self.forest
            self.rows, other.rows = other.rows, self.rows
            self.store, other.store = other.store, self.store
        finally:
            tree_set_disown(other.forest)
        return 0

    # Reading

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        vote(self.forest, self.smooths, x, out)

    cdef double predict_row(self, const double* x) noexcept nogil:
        cdef double mean = 0
        if self.forest.count == 1 and not self.forest.rule.shrinkage:
            return answer_of(walk(self.forest.trees.root, x), self.schema.layout.labels)
        if self.schema.layout.labels:
            return self.predict_by_vote(x)
        cdef bint has_answer = vote(self.forest, False, x, &mean)
        return mean if has_answer else NAN

    cdef Tree* tree_at(self, int32_t index) except NULL:
        if not 0 <= index < self.forest.count:
            raise IndexError(index)
        return &self.forest.trees[index]

    def held_weight(self):
        return exact_value(&self.forest.trees.root.tally.weight)

    @property
    def work(self):
        return total_work(self.forest)

    def flatten(self, along=None):
        return flatten_trees(self, along)

    def members(self, index):
        """The slots of the rows that a tree holds."""
        return read_members(self.tree_at(index))

    def nodes(self, index):
        return read_nodes(self.tree_at(index))

    def shadows(self, index):
        return read_shadows(self.tree_at(index))

    def freezing_pays(self, rows):
        # Compiling a node costs about as much as two walks. Rows and depth bound the nodes.
        cdef const Tree* tree = self.forest.trees
        cdef int64_t depth = min(tree.rule.max_depth, 32)
        cdef int64_t leaves = min(tree.root.tally.rows // 4, (<int64_t>1) << depth)
        return rows >= max(leaves, 10_000 // self.forest.count, 256)

    def count_nodes(self):
        return sum([count_nodes(self.tree_at(index)) for index in range(self.forest.count)])

    def state(self):
        trees, subsets = [], []
        for index in range(self.forest.count):
            trees.append(read_nodes(self.tree_at(index)))
            subsets += read_subsets(self.tree_at(index))
        return save_rows(self) | save_trees(trees, subsets, self.schema.labels is None)

    def restore(self, state):
        trees, subsets = check_trees(state, self.schema, self.forest.count)
        restore_rows(self, state)
        for index, nodes in enumerate(trees):
            plant(self.tree_at(index), nodes, subsets)
        tidy(self.forest, True)
        self.store.work += <int64_t>state["work"] - total_work(self.forest)
        self.forest.tidied_work, self.unsettled = state["work"], False
