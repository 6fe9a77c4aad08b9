"""The learner of dynamic trees and forests: it keeps the trees level with the store."""

from libc.stdint cimport int32_t, int64_t

from sapwood.dynamic.tree_set cimport (
    TreeSet,
    catch_up_all,
    catch_up_tree,
    refresh_tree,
    share_pools,
    tidy,
    total_work,
    tree_set_disown,
)
from sapwood.kernels.exact cimport exact_value
from sapwood.splitting.node cimport features_wanted

from functools import partial

from sapwood.dynamic import freezing, snapshot
from sapwood.dynamic.state import restore_state, save_state
from sapwood.model.threads import run_all


cdef enum:
    WORTH_THREADS = 256  # updates, over all trees


cdef class TreeLearner(VotingTrees):
    cdef int catch_up(self) except -1 nogil:
        catch_up_all(self.forest)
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

    def held_weight(self):
        return exact_value(&self.forest.trees.root.tally.weight)

    @property
    def work(self):
        return total_work(self.forest)

    def flatten(self, along=None):
        return freezing.flatten(self, along)

    def members(self, index):
        """The slots of the rows that a tree holds."""
        return snapshot.read_members(self, index)

    def freezing_pays(self, rows):
        if self.smooths and self.forest.count == 1:
            # Its probabilities read every node on the path, which compiled ones need not.
            return rows >= 10_000 and rows >= 16 * self.count_nodes()
        # A tree has nodes in proportion to its rows, and freezing one costs about two walks.
        return self.forest.count >= 4 and rows >= max(self.forest.trees.root.tally.rows // 3, 1000)

    def count_nodes(self):
        return sum([snapshot.count_nodes(self, index) for index in range(self.forest.count)])

    def state(self):
        return save_state(self)

    def restore(self, state):
        restore_state(self, state)
        self.unsettled = False
