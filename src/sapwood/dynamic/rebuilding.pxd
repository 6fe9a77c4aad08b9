"""What both schedules do to a tree: count an update, rebuild at once, and free what is dead."""

from libc.stdint cimport int64_t, uint32_t

from sapwood.splitting.job cimport Builder, Scope
from sapwood.splitting.node cimport Node, Tree
from sapwood.store.update_log cimport Cursor


cdef extern from *:
    const int64_t UNLIMITED "(1LL << 62)"

cdef enum:
    MOST_ROUNDS = 32

# A moment in a shadow's window. Time is a share of the node's witness.
cdef struct Clock:
    int round
    double left       # of the window
    double round_end  # the value of `left` at which this round is due

# A node's replacement in the making: DELAY-APX (Algorithm 3). See fudy_wc.
cdef struct Shadow:
    Node* root           # NULL during the first round
    Builder job
    bint building        # whether `job` is under way
    Node* rebuilt        # the node of the shadow that `job` replaces
    int64_t tick         # of the last deletion replayed
    Cursor replayed      # in the log of the node that it shadows
    int64_t batch        # updates to replay in this round
    Node* marked
    Node* topmost        # those marked that have no marked ancestor
    int64_t bound        # on the work of this round's builds
    int64_t noise_bound  # the same if their labels prove to be noise; 0 in a forest
    int64_t spent
    int64_t foreseen     # the part of `bound` that was meant for that, in binned builds
    int height           # of its deepest build
    int rounds
    double window        # its whole time
    Clock now
    Clock done           # how far its work has come, which may be behind
    int64_t batch_ends[MOST_ROUNDS + 1]  # by round, the length of the log when that began

# Update every node on the row's path, or, if memory runs out, none.
cdef int count_path(Tree* tree, uint32_t update) except -1 nogil
# `build_run` that raises, and heeds Ctrl-C on a large budget. Gives whether the job is done.
cdef int advance_build(Builder* job, int64_t* budget) except -1 nogil
# Replace a subtree now. If that fails or is interrupted, the old one stays.
cdef int rebuild(Tree* tree, Node* node, Scope scope) except -1 nogil
cdef void collect_garbage(Tree* tree, int64_t budget) noexcept nogil
