"""One row store and the trees grown on it: a single tree, or a forest.

A change goes to the store and to the history of each tree that holds the row. `catch_up` then
brings a tree level with its history, update by update or, if that is long, by one rebuild. Trees
may catch up in parallel; all else is for one thread.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from sapwood.dynamic.keys cimport Key
from sapwood.dynamic.node cimport Rule, Tree
from sapwood.dynamic.store cimport Store, hash_value
from sapwood.kernels.memory cimport Pool
from sapwood.table.schema cimport Layout


cdef enum Outcome:
    ADDED
    REPLACED
    UNCHANGED

cdef enum:
    # A forest's trees take turns among a few pools. With one, threads would queue for it; with one
    # each, no tree could reuse what another has freed.
    POOLS = 4

cdef struct Plan:
    Rule rule
    int32_t tree_count
    int32_t trees_per_row
    uint64_t seed
    int64_t window_rows    # 0 for no such window
    int64_t window_micros

cdef struct Grove:
    Plan plan
    Store store
    Pool pool
    Pool pools[POOLS]
    Tree* trees
    Tree** members         # of the row at hand
    int64_t latest         # time seen
    int64_t next_serial
    int64_t next_key       # above every integer key so far
    bint keys_left
    int64_t tidied_work    # the trees' work when memory was last given back

cdef Grove* grove_new(const Plan* plan, const Layout* layout, uint64_t secret) except NULL
cdef void grove_free(Grove* grove) noexcept nogil
# Stop counting this grove's uses of categories and labels, for a schema that outlives it.
cdef void grove_disown(Grove* grove) noexcept nogil

cdef inline uint32_t hash_row(const Grove* grove, const double* x, double target) noexcept nogil:
    return hash_value(&grove.store, x, grove.store.layout.width, target)

# Add a row, given its `hash_row`, in the place of `old` unless that is 0. Gives an Outcome. A
# failure changes nothing.
cdef int put_row(
    Grove* grove,
    const double* x,
    double target,
    uint32_t hashed,
    double weight,
    const Key* key,
    int64_t time,
    uint32_t old,
) except -1 nogil
cdef int delete_row(Grove* grove, uint32_t slot) except -1 nogil
# Delete what the window has left behind; gives how many rows.
cdef int64_t expire_rows(Grove* grove) except -1 nogil

cdef void share_pools(Grove* grove, bint among_threads) noexcept nogil
cdef int catch_up(Tree* tree) except -1 nogil
cdef int refresh_tree(Tree* tree, bint wholly) except -1 nogil
# Give back memory in proportion to the work since the last call, or all that can be.
cdef void tidy(Grove* grove, bint wholly) noexcept nogil
cdef int64_t total_work(const Grove* grove) noexcept nogil
