"""A stream tree and the edits to it. Trees can be very deep, so nothing recurses.

Whatever allocates gives -1 or NULL on failure, and leaves the tree valid.
"""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t

from sapwood.incremental.adwin cimport Adwin
from sapwood.incremental.observers cimport Features, Observers
from sapwood.incremental.proposals cimport EQUALS, MULTIWAY, THRESHOLD, StreamTest
from sapwood.incremental.storage cimport Account, Counts, Keys, keys_find


cdef enum Revision:
    NEVER
    REPLACE      # EFDT
    RESTRUCTURE  # PLASTIC

cdef enum Adaptation:
    STATIC
    EVERY_NODE  # EFHAT
    WHOLE_TREE  # PLASTIC-A: the root's challenger is the background tree

cdef enum LeafRule:
    MAJORITY
    NAIVE_BAYES
    ADAPTIVE

cdef struct Settings:
    bint eager  # whether a split need only beat not splitting, rather than the runner-up
    Revision revision
    Adaptation adaptation
    LeafRule predictor
    double grace_period
    double reevaluation_period
    double split_confidence
    double tie_threshold
    double revision_tie_threshold
    double revision_margin
    double drift_confidence
    double swap_confidence
    int64_t min_window
    int64_t max_bytes
    int32_t max_depth
    int32_t max_branch_length

cdef struct StreamNode:
    StreamTest test
    StreamNode** children  # NULL where one is absent
    Counts counts          # with the weights that it inherited when its parent split
    double clock           # the weight observed since it last looked for a test
    double n               # the weight observed since the last revision
    int32_t width          # the length of `children`; 0 in a leaf
    int32_t depth
    Adwin* detector
    StreamNode* challenger
    Observers observers
    Keys outcomes          # under a multiway test, each child's category
    StreamNode* parent     # of a challenger, the node that it challenges
    int32_t position       # among the parent's children; -1 for a challenger
    bint dormant           # whether the memory cap took its observers
    bint alarmed
    int32_t agreed         # while tidying: the label that all leaves below predict
    double bayes_lead      # how much more weight naive Bayes has got right here than the majority
    StreamNode* waiting    # the next challenger that has yet to learn the current row

cdef struct Events:
    int64_t splits
    int64_t revisions
    int64_t restructurings
    int64_t swaps

# Nothing points to this record, so two trees can be exchanged by value.
cdef struct TreeState:
    StreamNode* root      # NULL before the first row
    Settings settings
    Features features
    Events events
    Account node_memory   # all but the observers
    int64_t until_review  # rows until dormant nodes may wake; 0 while there are none

# Meets each node twice: before its children, and `leaving` after them.
cdef struct Walk:
    StreamNode* top
    StreamNode* node
    bint leaving      # set it to pass over the node's children
    bint challengers  # whether they count as last children


cdef inline Walk walk_from(StreamNode* top, bint challengers) noexcept nogil:
    return Walk(top, NULL, False, challengers)


cdef inline int32_t outcome_of(const StreamTest* test, const double* x) noexcept nogil:
    """-1 where the row stops: a missing value, or an unknown category at a multiway test."""
    cdef double value = x[test.column]
    if isnan(value):
        return -1
    if test.form == THRESHOLD:
        return value > test.value
    return value != test.value if test.form == EQUALS else <int32_t>value


cdef inline int32_t outcome_at(const StreamNode* node, int32_t position) noexcept nogil:
    return node.outcomes.codes[position] if node.test.form == MULTIWAY else position


cdef inline StreamNode* child_for(const StreamNode* node, int32_t outcome) noexcept nogil:
    if node.test.form == MULTIWAY:
        outcome = keys_find(&node.outcomes, outcome)
    return node.children[outcome] if outcome >= 0 else NULL


cdef inline const StreamNode* next_on_path(const StreamNode* node, const double* x) noexcept nogil:
    cdef int32_t outcome = outcome_of(&node.test, x) if node.test.form else -1
    return child_for(node, outcome) if outcome >= 0 else NULL
