"""The trees grown on one store of rows: a single tree, or a forest.

Each tree is a reader of the store. `catch_up_tree` brings it level with its history, update by
update or, if that is long, by one rebuild. Trees may catch up in parallel; all else is for one
thread.
"""

from libc.stdint cimport int32_t, int64_t

from sapwood.kernels.memory cimport Pool
from sapwood.kernels.workspace cimport Shelf
from sapwood.splitting.builder cimport Build
from sapwood.splitting.node cimport Node, Rule, Tree
from sapwood.store.rows cimport Store
from sapwood.store.update_log cimport Cursor


cdef enum:
    # A forest's trees take turns among a few pools. With one, threads would queue for it; with one
    # each, no tree could reuse what another has freed.
    POOLS = 4
    MOST_ROUNDS = 32  # of a shadow

# A moment in a shadow's window. Time is a share of the node's witness.
cdef struct Clock:
    int round
    double left       # of the window
    double round_end  # the value of `left` at which this round is due

# A node's replacement in the making: DELAY-APX (Algorithm 3). See fudy_wc.
cdef struct Shadow:
    Node* root           # NULL during the first round
    Build build
    Node* rebuilt        # the node of the shadow that `build` replaces
    int64_t tick         # of the last deletion replayed
    Cursor replayed      # in the log of the node that it shadows
    int64_t batch        # updates to replay in this round
    Node* marked
    Node* topmost        # those marked that have no marked ancestor
    int64_t bound        # on the work of this round's builds
    int64_t noise_bound  # the same if their labels prove to be noise; 0 in a forest
    int64_t spent
    int rounds
    double window        # its whole time
    Clock now
    Clock done           # how far its work has come, which may be behind
    int64_t batch_ends[MOST_ROUNDS + 1]  # by round, the length of the log when that began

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
# After loading: build the shadows that should be under way, so that no update has to.
cdef int resume_shadows(Tree* tree) except -1 nogil
# Free dead subtrees, for about this much work.
cdef void collect_garbage(Tree* tree, int64_t budget) noexcept nogil
# Give back memory in proportion to the work since the last call, or all that can be.
cdef void tidy(TreeSet* forest, bint wholly) noexcept nogil
cdef int64_t total_work(const TreeSet* forest) noexcept nogil
