"""A stream tree and the edits to it. Trees can be very deep, so nothing recurses.

A failed allocation leaves the tree valid.
"""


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


cdef bint step(Walk* walk) noexcept nogil:
    cdef StreamNode* node = walk.node
    cdef int32_t position, first = 0
    if not node:
        walk.node = walk.top
        return walk.top != NULL
    if walk.leaving:
        if node == walk.top:
            return False
        if node.position < 0:
            walk.node = node.parent
            return True
        first, node = node.position + 1, node.parent
    for position in range(first, node.width):
        if node.children[position]:
            walk.node, walk.leaving = node.children[position], False
            return True
    walk.leaving = not (walk.challengers and node.challenger)
    walk.node = node if walk.leaving else node.challenger
    return True


cdef StreamNode* new_node(TreeState* tree, const Adwin* detector) except NULL nogil:
    """An empty leaf, with a copy of the detector if one is given."""
    cdef StreamNode* node = NULL
    resize(&tree.node_memory, &node, sizeof(StreamNode))
    if detector:
        try:
            resize(&tree.node_memory, &node.detector, sizeof(Adwin))
        finally:
            release(&tree.node_memory, NULL if node.detector else node)
        node.detector[0] = detector[0]
    return node


cdef void destroy(TreeState* tree, StreamNode* top) noexcept nogil:
    """Free a node with all that is below it."""
    cdef StreamNode* node = top
    cdef StreamNode* other
    while node:
        if node.challenger:
            other, node.challenger = node.challenger, NULL
        elif node.width:
            node.width -= 1
            other = node.children[node.width] if node.children[node.width] else node
        else:
            other = NULL if node == top else node.parent
            observers_clear(&tree.features, &node.observers)
            counts_clear(&tree.node_memory, &node.counts)
            release(&tree.node_memory, node.children)
            release(&tree.node_memory, node.outcomes.codes)
            release(&tree.node_memory, node.detector)
            release(&tree.node_memory, node)
        node = other


cdef void clear(TreeState* tree) noexcept nogil:
    """Forget all but the events and the state of the random numbers."""
    destroy(tree, tree.root)
    features_clear(&tree.features)
    tree.root, tree.until_review = NULL, 0


cdef int set_test(TreeState* tree, StreamNode* node, StreamTest test) except -1 nogil:
    """Give a childless node a test, with no children yet."""
    resize(&tree.node_memory, &node.children, 2 * sizeof(StreamNode*))
    node.test, node.width = test, 0 if test.form == MULTIWAY else 2
    return 0


cdef StreamNode* sprout(TreeState* tree, StreamNode* node, int32_t outcome) except NULL nogil:
    """The child for an outcome, made as an empty leaf if it is absent."""
    cdef StreamNode* child = child_for(node, outcome)
    cdef int32_t position = outcome
    if child:
        return child
    child = new_node(tree, node.detector if tree.settings.adaptation == EVERY_NODE else NULL)
    if node.test.form == MULTIWAY:
        position = node.width
        try:
            resize(&tree.node_memory, &node.children, room_for(position + 1) * sizeof(void*))
            node.width = 1 + keys_add(&tree.node_memory, &node.outcomes, outcome)
        finally:
            destroy(tree, child if node.width == position else NULL)
    node.children[position] = child
    child.parent, child.position, child.depth = node, position, node.depth + 1
    return child


cdef StreamNode* start_challenger(
    TreeState* tree, StreamNode* node, const Adwin* detector
) except NULL nogil:
    cdef StreamNode* challenger = new_node(tree, detector)
    drop_challenger(tree, node)
    node.challenger = challenger
    challenger.parent, challenger.position, challenger.depth = node, -1, node.depth
    return challenger


cdef int seed_children(
    TreeState* tree, StreamNode* node, const Observers* observers
) except -1 nogil:
    """Give each outcome a child, and each empty child its share of `observers`."""
    cdef const Tally* tally = tally_of(observers, node.test.column)
    cdef bint multiway = node.test.form == MULTIWAY
    cdef int32_t i, outcome
    cdef StreamNode* child
    for i in range(2 if not multiway else tally.values.count if tally else 0):
        outcome = tally.values.codes[i] if multiway else i
        child = sprout(tree, node, outcome)
        if not child.counts.labels.count:
            estimate(observers, node.test, outcome, &tree.node_memory, &child.counts)
    return 0


cdef int split(TreeState* tree, StreamNode* node, StreamTest test) except -1 nogil:
    """Install a test with new leaves, in place of whatever was below."""
    cdef StreamNode* draft = new_node(tree, node.detector)
    draft.depth = node.depth
    try:
        set_test(tree, draft, test)
        seed_children(tree, draft, &node.observers)
        swap_below(node, draft)
    finally:
        destroy(tree, draft)
    return 0


cdef void claim_children(StreamNode* node) noexcept nogil:
    cdef int32_t position
    for position in range(node.width):
        if node.children[position]:
            node.children[position].parent = node


cdef void swap_below(StreamNode* a, StreamNode* b) noexcept nogil:
    """Exchange two nodes' tests and children."""
    a.test, b.test = b.test, a.test
    a.children, b.children = b.children, a.children
    a.width, b.width = b.width, a.width
    a.outcomes, b.outcomes = b.outcomes, a.outcomes
    claim_children(a)
    claim_children(b)


cdef int sum_children(TreeState* tree, StreamNode* node) except -1 nogil:
    """Give a node its children's summed counts, if they have any. A failure changes nothing."""
    cdef Counts summed = Counts(Keys(NULL, 0), NULL)
    cdef int32_t position
    try:
        for position in range(node.width):
            if node.children[position]:
                counts_merge(&tree.node_memory, &summed, &node.children[position].counts, 1)
        if summed.labels.count:
            node.counts, summed = summed, node.counts
    finally:
        counts_clear(&tree.node_memory, &summed)
    return 0


cdef void collapse(TreeState* tree, StreamNode* node) noexcept nogil:
    """Make a node a leaf."""
    cdef int32_t position
    for position in range(node.width):
        destroy(tree, node.children[position])
    release(&tree.node_memory, node.children)
    release(&tree.node_memory, node.outcomes.codes)
    memset(&node.test, 0, sizeof(StreamTest))
    node.children, node.width, node.outcomes = NULL, 0, Keys(NULL, 0)


cdef void drop_challenger(TreeState* tree, StreamNode* node) noexcept nogil:
    destroy(tree, node.challenger)
    node.challenger = NULL


cdef void promote(TreeState* tree, StreamNode* node) noexcept nogil:
    """The challenger takes the node's place. The node's detector stays where it is."""
    cdef StreamNode* old = node.challenger
    node.challenger = NULL
    node[0], old[0] = old[0], node[0]
    node.parent, node.position = old.parent, old.position
    node.detector, old.detector = old.detector, node.detector
    claim_children(node)
    claim_children(old)
    if node.challenger:
        node.challenger.parent = node
    destroy(tree, old)
