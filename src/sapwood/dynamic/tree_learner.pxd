from libc.stdint cimport int32_t, int64_t

from sapwood.kernels.memory cimport Pool
from sapwood.kernels.workspace cimport Shelf
from sapwood.splitting.node cimport Rule, Tree
from sapwood.store.keyed cimport KeyedLearner
from sapwood.store.rows cimport Store


cdef enum:
    # A forest's trees take turns among a few pools. With one, threads would queue for it; with one
    # each, no tree could reuse what another has freed.
    POOLS = 4

cdef struct TreeSet:
    Rule rule
    Store* store
    Pool pools[POOLS]
    Shelf shelf
    Tree* trees
    int32_t count
    int64_t tidied_work  # the trees' work when memory was last given back

# Free dead subtrees, for about this much work.
cdef void collect_garbage(Tree* tree, int64_t budget) noexcept nogil
# Give back memory in proportion to the work since the last call, or all that can be.
cdef void tidy(TreeSet* forest, bint wholly) noexcept nogil
cdef int64_t total_work(const TreeSet* forest) noexcept nogil


cdef enum Chore:
    CATCH_UP
    RETAKE_STALE
    REBUILD


cdef class TreeLearner(KeyedLearner):
    cdef TreeSet* forest
    cdef readonly object settings
    cdef bint smooths  # `shrinkage="auto"`

    cdef int plant_trees(self) except -1
    cdef Tree* tree_at(self, int32_t index) except NULL
    cdef int tend(self, Chore chore) except -1
    cdef int compact(self) except -1
