"""The trees grown on one store of rows: a single tree, or a forest.

Each tree is a reader of the store. `catch_up_tree` brings it level with its history, update by
update or, if that is long, by one rebuild. Trees may catch up in parallel; all else is for one
thread.
"""

from libc.stdint cimport int32_t, int64_t

from sapwood.kernels.memory cimport Pool
from sapwood.kernels.workspace cimport Shelf
from sapwood.splitting.node cimport Rule, Tree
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

cdef TreeSet* tree_set_new(const Rule* rule, Store* store) except NULL
cdef void tree_set_free(TreeSet* forest) noexcept nogil
# Stop counting these trees' and rows' uses of categories and labels, for a schema that lives on.
cdef void tree_set_disown(TreeSet* forest) noexcept nogil

cdef void share_pools(TreeSet* forest, bint among_threads) noexcept nogil
cdef int catch_up_tree(Tree* tree) except -1 nogil
# The same for every tree, in one thread.
cdef int catch_up_all(TreeSet* forest) except -1 nogil
cdef int refresh_tree(Tree* tree, bint wholly) except -1 nogil
# Give back memory in proportion to the work since the last call, or all that can be.
cdef void tidy(TreeSet* forest, bint wholly) noexcept nogil
cdef int64_t total_work(const TreeSet* forest) noexcept nogil
