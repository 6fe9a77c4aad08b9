"""One row's way through a tree, without the GIL. One thread at a time may use a tree."""

cdef double LEAST_GAIN = 1e-10
cdef Adwin NEW_DETECTOR  # all zeros

cdef struct Example:
    const double* x
    int32_t label
    double weight
    StreamNode* challengers  # those that have yet to learn it
    Events* events


# Predicting

cdef inline Counts answer(TreeState* tree, StreamNode* node, const double* x) noexcept nogil:
    """The odds where the row ends; an empty node leaves them to its nearest ancestor with rows."""
    cdef StreamNode* speaker = node
    cdef Counts odds
    while node.test.form:
        node = child_for(node, outcome_of(&node.test, x))
        if not node:
            return speaker.counts
        speaker = node if node.counts.labels.count else speaker
    if tree.settings.predictor == NAIVE_BAYES or node.bayes_lead > 0:
        odds = posterior(&tree.features, &node.observers, &node.counts, x)
        if odds.labels.count:
            return odds
    return speaker.counts


cdef inline int32_t label_from(TreeState* tree, StreamNode* node, const double* x) noexcept nogil:
    cdef Counts odds = answer(tree, node, x)
    return majority(&odds, tree.features.layout.labels)


cdef int32_t predict(TreeState* tree, const double* x) noexcept nogil:
    """The likeliest label's code; -1 before any row."""
    return label_from(tree, tree.root, x) if tree.root else -1


cdef void add_proba(TreeState* tree, const double* x, double scale, double* out) noexcept nogil:
    """Add `scale` times each label's probability to `out`, at the label's code."""
    if not tree.root:
        return
    cdef Counts odds = answer(tree, tree.root, x)
    cdef double total = counts_total(&odds)
    cdef int32_t k
    for k in range(odds.labels.count):
        out[odds.labels.codes[k]] += scale * (odds.weights[k] / total)


cdef void smooth_proba(TreeState* tree, const double* x, double* out) noexcept nogil:
    """Write the smoothed probabilities to the zeroed `out`."""
    cdef const Lexicon* labels = tree.features.layout.labels
    cdef const StreamNode* node = tree.root
    cdef const StreamNode* last = NULL
    cdef Descent descent
    cdef double total
    cdef int32_t k, passed = 0
    if not start_descent(&descent, out, labels.size):
        return
    while node:
        if node.counts.labels.count:
            last, passed, total = node, passed + 1, counts_total(&node.counts)
            for k in range(node.counts.labels.count):
                descent.own[node.counts.labels.codes[k]] = node.counts.weights[k] / total
            pass_node(&descent, total)
        node = next_on_path(node, x)
    end_descent(&descent, majority(&last.counts, labels) if passed > 1 else -1)


# Learning

cdef int learn(TreeState* tree, const double* x, int32_t label, double weight) except -1 nogil:
    """If memory runs out, the tree is valid, and may have counted the row in part."""
    cdef Example example = Example(x, label, weight, NULL, &tree.events)
    cdef Events unseen = Events(0, 0, 0, 0)
    cdef StreamNode* challenger
    if weight == 0:
        return 0
    if not tree.root:
        tree.root = new_node(tree, NULL if tree.settings.adaptation == STATIC else &NEW_DETECTOR)
    note_row(&tree.features, x)
    if tree.settings.adaptation == WHOLE_TREE:
        adapt_tree(tree, &example)
    descend(tree, tree.root, &example)
    example.events = &unseen
    while example.challengers:
        challenger = example.challengers
        example.challengers = challenger.waiting
        descend(tree, challenger, &example)
    return keep_cap(tree)


cdef int descend(TreeState* tree, StreamNode* node, Example* example) except -1 nogil:
    """Each node learns the row and takes its decision, then passes the row on."""
    cdef bint monitored = tree.settings.adaptation == EVERY_NODE
    cdef bint error = monitored and errs(tree, node, example)
    cdef int32_t outcome
    cdef StreamNode* child
    while True:
        if monitored:
            adapt_node(tree, node, example, &error)
        if node.challenger:
            node.challenger.waiting, example.challengers = example.challengers, node.challenger
        visit(tree, node, example)
        outcome = outcome_of(&node.test, example.x) if node.test.form else -1
        if outcome < 0:
            return 0
        child = child_for(node, outcome)
        node = child if child else sprout(tree, node, outcome)


cdef inline int visit(TreeState* tree, StreamNode* node, const Example* example) except -1 nogil:
    cdef const Settings* settings = &tree.settings
    cdef bint inner = node.test.form != 0
    cdef bint observing = not node.dormant and (not inner or settings.revision != NEVER)
    if observing and not inner and settings.predictor == ADAPTIVE:
        score_predictors(tree, node, example)
    counts_add(&tree.node_memory, &node.counts, example.label, example.weight)
    if not observing:
        return 0
    observe(
        &tree.features, &node.observers, node.test.column if inner else -1,
        example.x, example.label, example.weight,
    )
    node.n += example.weight
    node.clock += example.weight
    if node.clock < (settings.reevaluation_period if inner else settings.grace_period):
        return 0
    node.clock = 0
    return revise(tree, node, example.events) if inner else grow(tree, node, example.events)


cdef void score_predictors(
    TreeState* tree, StreamNode* leaf, const Example* example
) noexcept nogil:
    cdef Counts odds = posterior(&tree.features, &leaf.observers, &leaf.counts, example.x)
    if odds.labels.count:
        leaf.bayes_lead += example.weight * (
            <int>(majority(&odds, tree.features.layout.labels) == example.label)
            - <int>(majority(&leaf.counts, tree.features.layout.labels) == example.label)
        )


cdef double hoeffding_bound(const TreeState* tree, const StreamNode* node) noexcept nogil:
    cdef double span = log2(<double>max(2, node.counts.labels.count))
    return span * sqrt(-log(tree.settings.split_confidence) / (2 * node.n))


# Growth

cdef int grow(TreeState* tree, StreamNode* leaf, Events* events) except -1 nogil:
    cdef const Settings* settings = &tree.settings
    if leaf.counts.labels.count < 2 or leaf.depth >= settings.max_depth:
        return 0
    cdef Proposal best = propose(&tree.features, &leaf.observers, &leaf.counts, not settings.eager)
    cdef double bound = hoeffding_bound(tree, leaf)
    cdef double lead = best.gain if settings.eager else best.gain - best.runner_up
    if not (best.gain >= LEAST_GAIN and (lead > bound or bound < settings.tie_threshold)):
        return 0
    split(tree, leaf, best.test)
    if settings.revision == NEVER:
        observers_clear(&tree.features, &leaf.observers)
    leaf.bayes_lead = 0
    events.splits += 1
    return 0


# Revision

cdef int revise(TreeState* tree, StreamNode* node, Events* events) except -1 nogil:
    cdef const Settings* settings = &tree.settings
    if settings.revision == RESTRUCTURE and node.counts.labels.count < 2:
        return 0
    cdef Proposal best = propose(&tree.features, &node.observers, &node.counts, False)
    cdef double lead = best.gain - gain_of(&tree.features, &node.observers, &node.counts, node.test)
    cdef double bound = hoeffding_bound(tree, node), tie = settings.revision_tie_threshold
    if not (lead > bound or (bound < tie and lead > settings.revision_margin * tie)):
        return 0
    cdef bint only_threshold = best.test.form == THRESHOLD and best.test.column == node.test.column
    node.n = 0
    events.revisions += 1
    if settings.revision == RESTRUCTURE and settings.max_branch_length > 1:
        events.restructurings += not only_threshold
        return restructure(tree, node, best.test)
    if settings.revision == REPLACE and only_threshold and keeps_a_majority(tree, node, best.test):
        node.test = best.test
        return 0
    return split(tree, node, best.test)


cdef int keeps_a_majority(TreeState* tree, const StreamNode* node, StreamTest test) except -1 nogil:
    """Whether on either side the proposed child would predict what the present one does."""
    cdef Counts share = Counts(Keys(NULL, 0), NULL)
    cdef int32_t side, label
    for side in range(2):
        try:
            estimate(&node.observers, test, side, &tree.node_memory, &share)
            label = majority(&share, tree.features.layout.labels)
        finally:
            counts_clear(&tree.node_memory, &share)
        if node.children[side]:
            if label == majority(&node.children[side].counts, tree.features.layout.labels):
                return 1
    return 0


# Adaptation

cdef inline bint errs(TreeState* tree, StreamNode* node, const Example* example) noexcept nogil:
    return label_from(tree, node, example.x) != example.label


cdef bint compare(TreeState* tree, StreamNode* node, Events* events) noexcept nogil:
    """Promote or discard the node's challenger, if the evidence allows. True for a promotion."""
    cdef int verdict = adwin_compare(
        node.detector,
        node.challenger.detector,
        tree.settings.swap_confidence,
        tree.settings.min_window,
    )
    if verdict > 0:
        promote(tree, node)
        events.swaps += 1
    elif verdict < 0:
        drop_challenger(tree, node)
    return verdict > 0


cdef int adapt_node(
    TreeState* tree, StreamNode* node, const Example* example, bint* error
) except -1 nogil:
    """EFHAT: an alarm at an inner node starts a challenger for its subtree."""
    node.alarmed |= adwin_add(node.detector, error[0], tree.settings.drift_confidence)
    if node.test.form and node.alarmed:
        node.alarmed = False
        start_challenger(tree, node, node.detector)
    elif node.challenger and compare(tree, node, example.events):
        error[0] = errs(tree, node, example)
    return 0


cdef int adapt_tree(TreeState* tree, const Example* example) except -1 nogil:
    """PLASTIC-A: an alarm starts a background tree, and one of its own restarts it."""
    cdef StreamNode* root = tree.root
    cdef StreamNode* background = root.challenger
    cdef double confidence = tree.settings.drift_confidence
    cdef bint alarm = adwin_add(root.detector, errs(tree, root, example), confidence)
    if background:
        alarm = adwin_add(background.detector, errs(tree, background, example), confidence)
    if alarm:
        start_challenger(tree, root, &NEW_DETECTOR)
    elif background:
        compare(tree, root, example.events)
    return 0
