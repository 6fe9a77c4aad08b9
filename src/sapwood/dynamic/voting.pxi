"""One row's answer from live trees. A forest answers with the mean of its trees with rows."""

cdef enum:
    TREES_ABREAST = 64


cdef inline const Node* speaker(const Node* node) noexcept nogil:
    """An empty leaf answers with its nearest ancestor that has rows."""
    while not node.tally.rows and node.parent:
        node = node.parent
    return node


cdef inline const Node* walk(const Node* node, const double* x) noexcept nogil:
    while node.children[0]:
        node = node.children[branch(&node.split, x[node.split.column])]
    return speaker(node)


cdef inline void walk_trees(const Node** nodes, int count, const double* x) noexcept nogil:
    """One row down many trees at once, from `nodes`, which become the nodes that answer."""
    cdef const Node* child
    cdef int[TREES_ABREAST] lanes
    cdef int i, lane, kept, moving = count
    for i in range(count):
        lanes[i] = i
    while moving:
        kept = 0
        for i in range(moving):
            lane = lanes[i]
            child = nodes[lane].children[branch(&nodes[lane].split, x[nodes[lane].split.column])]
            prefetch(child)
            nodes[lane] = child if child else nodes[lane]
            lanes[kept] = lane
            kept += child != NULL
        moving = kept
    for i in range(count):
        nodes[i] = speaker(nodes[i])
        prefetch(&nodes[i].tally.weight)
        prefetch(nodes[i].tally.shares)


cdef inline void add_shares(const Node* node, double* out) noexcept nogil:
    """Add each class's probability at its code."""
    cdef double weight = exact_value(&node.tally.weight)
    cdef const Share* share
    cdef uint32_t i
    for i in range(node.tally.room):
        share = &node.tally.shares[i]
        # A class without rows adds 0 anywhere, which is cheaper than a mispredicted branch.
        out[(share.tag - 1) * (share.rows > 0)] += exact_value(&share.weight) / weight


cdef inline double answer_of(const Node* node, const Lexicon* labels) noexcept nogil:
    cdef const Share* majority
    if not node.tally.rows:
        return NAN
    if not labels:
        return tally_mean(&node.tally)
    majority = tally_majority(&node.tally, labels)
    return majority.tag - 1


cdef inline void add_answer(const Node* node, const Lexicon* labels, double* out) noexcept nogil:
    if labels:
        add_shares(node, out)
    else:
        out[0] += tally_mean(&node.tally)


cdef int32_t poll(
    const TreeSet* forest, const double* x, const Lexicon* labels, double* out
) noexcept nogil:
    """Add a forest's answers for one row, and give how many trees had one."""
    cdef const Node* nodes[TREES_ABREAST]
    cdef int32_t lane, count, index = 0, voters = 0
    cdef double shrinkage = forest.rule.shrinkage
    while index < forest.count:
        count = 0
        while index < forest.count and count < TREES_ABREAST:
            nodes[count] = forest.trees[index].root
            count += forest.trees[index].history.rows > 0
            index += 1
        if forest.store.layout.width and not shrinkage:  # without columns, roots are leaves
            walk_trees(nodes, count, x)
        for lane in range(count):
            if not shrinkage:
                add_answer(nodes[lane], labels, out)
            elif labels:
                add_shrunk_shares(nodes[lane], x, shrinkage, out)
            else:
                out[0] += shrunk_mean(nodes[lane], x, shrinkage)
        voters += count
    return voters


cdef bint vote(const TreeSet* forest, bint smooths, const double* x, double* out) noexcept nogil:
    """Write the trees' mean probabilities or value to the zeroed `out`. False if none has rows."""
    cdef const Lexicon* labels = forest.store.layout.labels
    cdef const Node* root = forest.trees.root
    cdef int32_t output, voters
    if forest.count == 1 and not forest.rule.shrinkage:
        if root.tally.rows and smooths:
            smooth_shares(root, x, labels, out)
        elif root.tally.rows:
            add_answer(walk(root, x), labels, out)
        return root.tally.rows > 0
    if smooths:
        overall_shares(forest, labels.size, out)
    voters = poll(forest, x, labels, out)
    for output in range((labels.size if labels else 1) if voters else 0):
        out[output] /= voters + smooths
    return voters > 0
