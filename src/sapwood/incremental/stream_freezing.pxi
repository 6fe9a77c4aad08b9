"""Stream trees as flat arrays, for predictors and views."""


cdef int add_tree(Flattener flattener, const TreeState* tree, double vote) except -1:
    cdef Buffer codes = Buffer(sizeof(int32_t)), children = Buffer(sizeof(void*))
    cdef bint always_bayes = tree.settings.predictor == NAIVE_BAYES
    cdef const StreamNode* node
    with nogil:
        flattener.add_tree(tree.root, vote)
        while flattener.next_node():
            node = <const StreamNode*>flattener.node
            if not node:
                continue  # an absent child becomes a leaf without weight
            add_counts(flattener, node)
            if node.test.form:
                add_test(flattener, node, codes, children)
            elif node.observers.classes.count and (always_bayes or node.bayes_lead > 0):
                add_evidence(flattener, node, codes)
    return 0


cdef object in_given_weights(flat, const Units* units):
    """Turn the trees' weights into those that the user gave."""
    flat.nodes["weight"] *= units.unit
    flat.answers["amount"] *= units.unit
    return flat


cdef int add_counts(Flattener flattener, const StreamNode* node) except -1 nogil:
    cdef double weight, total = counts_total(&node.counts)
    cdef int32_t k
    flattener.set_weight(total)
    for k in range(node.counts.labels.count):
        weight = node.counts.weights[k]
        flattener.add_answer(node.counts.labels.codes[k], weight, weight / total)
    return 0


cdef int add_test(
    Flattener flattener, const StreamNode* node, Buffer codes, Buffer children
) except -1 nogil:
    cdef Split split = Split(node.test.value, node.test.value, node.test.column, STOPS, NULL)
    cdef int32_t k
    if node.test.form != MULTIWAY:
        split.low = -INFINITY if node.test.form == THRESHOLD else split.low
        return flattener.add_split(&split, <const void**>node.children, 0)
    split.missing, split.subset = splits.MULTIWAY, in_order(&node.outcomes, codes)
    children.count = 0
    for k in range(split.subset.count):
        (<const StreamNode**>children.append(1))[0] = child_for(node, set_codes(split.subset)[k])
    return flattener.add_split(&split, <const void**>children.data, 0)


cdef int add_evidence(Flattener flattener, const StreamNode* leaf, Buffer codes) except -1 nogil:
    cdef const Observers* observers = &leaf.observers
    cdef int32_t i, j, k, position, n = observers.classes.count
    cdef double* numbers = flattener.add_evidence(-1, NULL, 0, 1 + 2 * n)
    cdef double low, high
    cdef const Tally* tally
    cdef const int32_t* values
    numbers[0] = n
    for k in range(n):
        numbers[1 + 2 * k] = observers.classes.codes[k]
        numbers[2 + 2 * k] = prior(&leaf.counts, observers.classes.codes[k])
    for i in range(observers.n_numeric):
        low, high = range_of(observers, i)
        if low < high:
            numbers = flattener.add_evidence(observers.numeric[i], NULL, 0, 1 + 2 * n)
            numbers[0] = high - low
            for k in range(n):
                numbers[1 + 2 * k], numbers[2 + 2 * k] = bell(&observers.gaussians[k][i], low, high)
    for i in range(observers.n_tallies):
        tally = &observers.tallies[i]
        if tally.values.count:
            values = set_codes(in_order(&tally.values, codes))
            numbers = flattener.add_evidence(
                tally.column, values, tally.values.count, <size_t>tally.values.count * n
            )
            for j in range(tally.values.count):
                position = keys_find(&tally.values, values[j])
                for k in range(n):
                    numbers[<size_t>j * n + k] = likelihood(tally, position, k)
    return 0


cdef const CategorySet* in_order(const Keys* keys, Buffer room) except NULL nogil:
    """The keys as a set, which lasts until `room` is used again."""
    room.count = 0
    cdef CategorySet* subset = <CategorySet*>room.append(1 + keys.count)
    subset.count = keys.count
    if keys.count:
        memcpy(set_codes(subset), keys.codes, keys.count * sizeof(int32_t))
        qsort(set_codes(subset), keys.count, sizeof(int32_t), compare_codes)
    return subset


cdef int compare_codes(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]
