"""One row's answer from live trees. A forest answers with the mean of its trees with rows."""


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
