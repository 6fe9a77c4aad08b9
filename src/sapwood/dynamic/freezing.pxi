"""Dynamic trees as flat arrays, for predictors and views."""


cdef flatten_trees(TreeLearner learner, along):
    cdef Flattener flattener = Flattener(learner.schema, along)
    cdef const TreeSet* forest = learner.forest
    cdef bint classifies = learner.schema.labels is not None
    cdef const Node* node
    cdef const Share* shares
    cdef int32_t index
    cdef bint smooths_alone = learner.smooths and forest.count == 1
    cdef bint repeats = weighs_repeats(forest.trees.root)
    cdef Buffer rows = Buffer(sizeof(double))  # by node
    with nogil:
        for index in range(forest.count):
            node = forest.trees[index].root
            flattener.add_tree(node, node.tally.rows > 0)
            while flattener.next_node():
                if flattener.upcoming(8):
                    shares = (<const Node*>flattener.upcoming(8)).tally.shares
                    prefetch(shares)
                    prefetch(<const char*>shares + 63)
                node = <const Node*>flattener.node
                if node.tally.rows and node.parent and forest.rule.shrinkage:
                    add_shrunk_answers(flattener, node, forest.rule.shrinkage, classifies)
                elif node.tally.rows:
                    add_answers(flattener, &node.tally, classifies)
                if smooths_alone:
                    (<double*>rows.append(1))[0] = rows_at(node, repeats)
                if node.children[0]:
                    flattener.add_split(&node.split, <const void**>node.children, 0)
    criterion = learner.settings.criterion
    if forest.count == 1:
        flat = flattener.finish("single", criterion)
        return smoothed(flat, learner.schema, rows.items(np.float64)) if smooths_alone else flat
    cdef int32_t classes = learner.schema.layout.labels.size if learner.smooths else 0
    cdef double[::1] base = np.zeros(classes + 1)
    if learner.smooths:
        overall_shares(forest, classes, &base[0])
    labels = np.flatnonzero(base)
    return flattener.finish("averaged", criterion, base=base.base[labels], labels=labels)


cdef inline int add_answers(
    Flattener flattener, const Tally* tally, bint classifies
) except -1 nogil:
    cdef double amount, weight = exact_value(&tally.weight)
    cdef const Share* share
    cdef uint32_t i
    flattener.set_weight(weight)
    if not classifies:
        amount = tally_mean(tally)
        return flattener.add_answer(0, amount, amount)
    for i in range(tally.room):
        share = &tally.shares[i]
        if share.rows:
            amount = exact_value(&share.weight)
            flattener.add_answer(share.tag - 1, amount, amount / weight)
    return 0


cdef inline int add_shrunk_answers(
    Flattener flattener, const Node* node, double shrinkage, bint classifies
) except -1 nogil:
    """One answer for each that the parent has, since a class absent here keeps a share."""
    cdef const FlatNode* parent = flattener.parent()
    cdef double change, answer
    cdef Answer above
    cdef int32_t place
    flattener.set_weight(exact_value(&node.tally.weight))
    for place in range(parent.first_answer, parent[1].first_answer):
        above = (<Answer*>flattener.answers.data)[place]
        if classifies:
            change = own_share(node, above.output) - own_share(node.parent, above.output)
            answer = step_share(above.answer, change, step_scale(node, shrinkage))
            flattener.add_answer(above.output, class_weight(node, above.output), answer)
        else:
            answer = step_mean(above.answer, node, shrinkage)
            flattener.add_answer(0, tally_mean(&node.tally), answer)
    return 0
