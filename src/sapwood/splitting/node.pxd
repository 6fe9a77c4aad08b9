"""The nodes and trees that the builder makes and the schedules keep fresh."""

from libc.math cimport INFINITY, log2, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memset

from sapwood.kernels.hashing cimport mix
from sapwood.kernels.intrinsics cimport prefetch
from sapwood.kernels.memory cimport Pool, pool_give, pool_require
from sapwood.kernels.workspace cimport Shelf
from sapwood.splitting.tally cimport Tally
from sapwood.store.rows cimport History, Row, Store, value_at
from sapwood.store.update_log cimport DELETION, Log
from sapwood.table.vocabulary cimport count_use
from sapwood.tree.split cimport CategorySet, Split, branch, set_codes, set_size


cdef enum Criterion:
    GINI
    ENTROPY
    SQUARED_ERROR

cdef enum FeatureMode:
    SHARE
    COUNT
    SQRT
    LOG2

cdef enum:
    # A node that may take fewer updates than this is small: rebuilding it at once costs
    # O(1 / epsilon) rows, about what one step of a shadow does.
    FEWEST_UPDATES = 16

# The construction rule, and how closely to follow it.
cdef struct Rule:
    Criterion criterion
    int32_t max_depth
    int32_t min_samples_split
    int32_t min_samples_leaf
    int32_t min_rows       # in a node that splits, whatever they weigh
    double min_gain
    double max_error       # above 0, the boosting rule: balance the classes, stop at half of this
    double max_features    # the columns tried at a node, as a SHARE or a COUNT
    FeatureMode feature_mode
    bint tries_subsets     # whether a split may test a set of categories
    double shrinkage       # it changes the answers, and no decision
    double epsilon
    bint worst_case
    bint is_alone          # not one of a forest
    double shadow_span     # the share of epsilon in which a shadow must finish

# The slots of the rows that one build saw, ordered so that each of its nodes has a range.
cdef struct Base:
    int64_t users
    size_t size
    uint32_t* slots

# A node's rows are its range of `base`, plus the inserts in its log, less those that have died.
cdef struct Node:
    Split split
    Node* children[2]  # NULL in a leaf
    Tally tally        # it begins in the first cache line, which is all that a prediction reads
    Node* parent
    int32_t depth
    bint marked            # in a shadow, whether it is to be rebuilt
    int32_t start          # where its range of `base` begins
    int32_t built_rows     # how many slots its range of `base` has
    int32_t witness_rows   # how many rows it had when it was decided: the paper's n0
    int32_t stale_rows     # how many rows have come or gone since: the paper's k
    double witness_weight  # the same two clocks, counted in weight
    double stale_weight
    double witness_low     # the range of its targets, or in a classifier of its weights
    double witness_high
    int64_t tick           # the store's count of deletions when it was decided
    uint64_t path          # a hash of the tree's seed and the way here
    Base* base
    Log log
    void* shadow
    Node* twin             # during a refresh, the old node that has the same rows
    Node* next             # in whichever work list holds it

cdef struct Tree:
    Node* root
    const Rule* rule
    Store* store
    Pool* pool
    Pool* scratch     # for builders' workspaces, which all trees take in turn
    Shelf* shelf      # the large ones among them that are kept for the next build
    uint64_t seed
    History* history  # the store's record of the updates meant for this tree
    int64_t owed      # how many of those updates the next tidying may release
    int64_t tick      # of the last deletion applied
    int32_t height    # an upper bound on the depth of its leaves
    bint overdue      # a rebuild failed or was interrupted; the next call rebuilds the root
    Node* garbage     # dead subtrees, freed a little at a time
    int64_t work
    double phase      # its place among the trees, in [0, 1)
    double early      # the share by which its root's next shadow starts early
    char apart[64]    # so that two threads' trees share no cache line


cdef inline void prefetch_node(const Node* node) noexcept nogil:
    cdef size_t line
    for line in range(sizeof(Node) // 64):
        prefetch(<const void*>(<size_t>node + 64 * line))  # NULL is harmless


cdef inline void prefetch_totals(const Node* node) noexcept nogil:
    """What an update writes outside the node itself."""
    prefetch(node.tally.shares)
    prefetch(node.log.last)


cdef inline Node* child_for(const Tree* tree, const Node* node, uint32_t slot) noexcept nogil:
    if not node.children[0]:
        return NULL
    return node.children[branch(&node.split, value_at(tree.store, slot, node.split.column))]


cdef inline Node* next_below(const Node* top, Node* node) noexcept nogil:
    """The next node in the preorder of `top`'s subtree, or NULL."""
    if node.children[0]:
        return node.children[0]
    while node != top and node == node.parent.children[1]:
        node = node.parent
    return NULL if node == top else node.parent.children[1]


cdef inline double threshold_between(double value, double above) noexcept nogil:
    """Midway, unless that rounds up to the higher value."""
    cdef double middle = value / 2 + above / 2
    return middle if value <= middle < above else value


cdef inline bint is_same_test(const Split* a, const Split* b) noexcept nogil:
    """Whether two splits divide the rows that have a value alike."""
    if a.column != b.column or a.low != b.low or a.high != b.high:
        return False
    if not a.subset or not b.subset or a.subset.count != b.subset.count:
        return a.subset == b.subset
    return not memcmp(a.subset, b.subset, set_size(a.subset.count))


cdef inline void count_split(const Tree* tree, const Split* split, int change) noexcept nogil:
    """A test of one category keeps its code from being given to another value."""
    if split.low != -INFINITY:
        count_use(tree.store.layout.columns[split.column].categories, <int32_t>split.low, change)


# A set of categories keeps their codes likewise. It may be long, so it is filled and emptied a code
# at a time. The number that it has room for is kept just before it.

cdef inline int open_subset(const Tree* tree, Split* split, int32_t room) except -1 nogil:
    """Give the split an empty set."""
    cdef int32_t* block = <int32_t*>pool_require(tree.pool, sizeof(int32_t) + set_size(room))
    block[0], block[1] = room, 0
    split.low, split.high, split.subset = -INFINITY, -INFINITY, <CategorySet*>(block + 1)
    return 0


cdef inline void add_to_subset(const Tree* tree, Split* split, int32_t code) noexcept nogil:
    """Codes must come in ascending order."""
    cdef CategorySet* subset = <CategorySet*>split.subset
    set_codes(subset)[subset.count] = code
    subset.count += 1
    count_use(tree.store.layout.columns[split.column].categories, code, 1)


cdef inline int copy_subset(
    const Tree* tree, Split* split, const int32_t* codes, int32_t count
) except -1 nogil:
    cdef int32_t i
    open_subset(tree, split, count)
    for i in range(count):
        add_to_subset(tree, split, codes[i])
    return 0


cdef inline void shrink_subset(const Tree* tree, Split* split) noexcept nogil:
    """Take one code out of a dead node's set, or free the set once it is empty."""
    cdef CategorySet* subset = <CategorySet*>split.subset
    cdef int32_t* block = <int32_t*>subset - 1
    if subset.count:
        subset.count -= 1
        count_use(
            tree.store.layout.columns[split.column].categories, set_codes(subset)[subset.count], -1
        )
    else:
        pool_give(tree.pool, block, sizeof(int32_t) + set_size(block[0]))
        split.subset = NULL


cdef inline Node* new_node(const Tree* tree, Node* parent, int side) except NULL nogil:
    cdef Node* node = <Node*>pool_require(tree.pool, sizeof(Node))
    memset(node, 0, sizeof(Node))
    node.split.low = -INFINITY
    node.parent = parent
    node.depth = parent.depth + 1 if parent else 0
    node.path = mix(parent.path + side) if parent else tree.seed
    return node


cdef inline int32_t features_wanted(const Rule* rule, int32_t width) noexcept nogil:
    cdef double wanted = rule.max_features * (width if rule.feature_mode == SHARE else 1)
    if rule.feature_mode == SQRT or rule.feature_mode == LOG2:
        wanted = sqrt(width) if rule.feature_mode == SQRT else log2(width + (width == 0))
    return <int32_t>min(max(wanted, 1.0), <double>width)


cdef inline void shuffle_column(
    const Node* node, int32_t* columns, int32_t place, int32_t width
) noexcept nogil:
    """Take one step of the shuffle by which a forest's node draws its columns."""
    cdef int32_t other = place + mix(node.path + 2 + place) % (width - place)
    columns[place], columns[other] = columns[other], columns[place]


cdef inline bint decides(const Tree* tree, const Node* node) noexcept nogil:
    """A leaf at the depth limit has no decision to retake, so it keeps no clocks and no rows."""
    return node.depth < tree.rule.max_depth


cdef inline bint is_small(const Tree* tree, const Node* node) noexcept nogil:
    return tree.rule.epsilon * node.witness_rows < FEWEST_UPDATES


cdef inline bint is_past(const Node* node, double share) noexcept nogil:
    """Whether k > share * n0 on either clock. The margin covers rounding in the weight's sum."""
    cdef double margin = 1.0 if node.stale_weight == node.stale_rows else 1 - 1e-9
    return (
        node.stale_rows > share * node.witness_rows
        or node.stale_weight > share * node.witness_weight * margin
    )


cdef inline double signed_weight(const Row* row, uint32_t update) noexcept nogil:
    return -row.weight if update & DELETION else row.weight


cdef inline bint is_stub(const Node* node) noexcept nogil:
    """In a refresh, whether a new node only stands for its twin, the old node with the same rows.

    No update has reached the twin, so its whole subtree is kept.
    """
    cdef const Node* twin = node.twin
    return twin and twin.base and not twin.stale_rows and twin.built_rows == node.built_rows


cdef inline void release_base(const Tree* tree, Base* base) noexcept nogil:
    if base:
        base.users -= 1
        if not base.users:
            pool_give(tree.pool, base, base.size)


cdef inline void discard(Tree* tree, Node* subtree) noexcept nogil:
    if subtree:
        subtree.next, tree.garbage = tree.garbage, subtree


cdef inline void replace(Tree* tree, Node** root, Node* old, Node* new) noexcept nogil:
    """Put `new` where `old` is, in the tree (or shadow) whose top is `root`."""
    new.parent = old.parent
    if old == root[0]:
        root[0] = new
    else:
        old.parent.children[old.parent.children[1] == old] = new
    discard(tree, old)
