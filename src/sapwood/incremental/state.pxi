"""A tree as plain values, from which it continues exactly as the original would.

The tree is one array of numbers: its known columns, then its nodes in preorder. Each `write_`
function has a `read_` function that takes the same numbers in the same order.
"""

cdef int64_t LARGEST_COUNT = 2**53


@cython.final
cdef class Tape:
    cdef double[::1] numbers
    cdef Py_ssize_t at

    cdef int put_all(self, const double* values, Py_ssize_t count) except -1:
        if self.at + count > self.numbers.shape[0]:
            longer = np.empty(2 * (self.at + count))
            longer[:self.at] = self.numbers.base[:self.at]
            self.numbers = longer
        if count:
            memcpy(&self.numbers[self.at], values, count * sizeof(double))
        self.at += count
        return 0

    cdef int put(self, double value) except -1:
        return self.put_all(&value, 1)

    cdef int put_codes(self, const int32_t* codes, int32_t count) except -1:
        cdef int32_t i
        self.put(count)
        for i in range(count):
            self.put(codes[i])
        return 0

    cdef int require(self, bint condition, str what) except -1:
        if not condition:
            raise ValueError(f"the saved tree is damaged: bad {what} at number {self.at:,}")
        return 0

    cdef int expect(self, int64_t count) except -1:
        """Before allocating for this many numbers, see that they are there."""
        return self.require(count <= self.numbers.shape[0] - self.at, "length")

    cdef double take(self) except? -1:
        self.expect(1)
        self.at += 1
        return self.numbers[self.at - 1]

    cdef double real(self, double low, str what) except? -1:
        cdef double value = self.take()
        self.require(low <= value <= DBL_MAX, what)
        return value

    cdef int64_t whole(self, int64_t high, str what) except -1:
        cdef double value = self.take()
        self.require(0 <= value <= high and value == floor(value), what)
        return <int64_t>value

    cdef int32_t code(self, const Lexicon* lexicon, const Keys* taken) except -1:
        """A code that has a value, and is not taken yet."""
        cdef int32_t code = self.whole(lexicon.size - 1, "code")
        self.require(word_at(lexicon, code).value != NULL, "code")
        self.require(not taken or keys_find(taken, code) < 0, "code")
        return code


cdef dict tree_state(TreeState* tree):
    cdef Tape tape = Tape()
    cdef Walk walk = walk_from(tree.root, True)
    tape.numbers = np.empty(256)
    for count in (
        tree.events.splits,
        tree.events.revisions,
        tree.events.restructurings,
        tree.events.swaps,
        tree.until_review,
        tree.features.random >> 32,
        tree.features.random & 0xFFFFFFFFU,
        tree.root != NULL,
    ):
        tape.put(count)
    write_features(tape, &tree.features)
    while step(&walk):
        if not walk.leaving:
            write_node(tape, walk.node)
    return {"numbers": tape.numbers.base[:tape.at].copy()}


cdef int tree_restore(TreeState* tree, object state) except -1:
    """Take `tree_state` back, checking all of it. If that fails, the tree stays as it was."""
    cdef TreeState fresh
    memset(&fresh, 0, sizeof(TreeState))
    fresh.settings, fresh.features.layout = tree.settings, tree.features.layout
    fresh.features.max_multiway = tree.features.max_multiway
    fresh.features.subset = tree.features.subset
    try:
        read_tree(&fresh, state)
        tree[0], fresh = fresh, tree[0]
    finally:
        clear(&fresh)
    return 0


cdef int read_tree(TreeState* tree, object state) except -1:
    """Fill an empty tree that has its settings and layout. Every value is checked as it is read;
    after an error the tree is fit only to be cleared."""
    cdef Tape tape = Tape()
    cdef Adwin detector
    numbers = state.get("numbers") if isinstance(state, dict) else None
    if not (isinstance(numbers, np.ndarray) and numbers.dtype == np.float64 and numbers.ndim == 1):
        raise ValueError("the saved tree is damaged: it is not an array of numbers")
    tape.numbers = np.require(numbers, requirements=["C", "A", "W"])
    tree.events.splits = tape.whole(LARGEST_COUNT, "count")
    tree.events.revisions = tape.whole(LARGEST_COUNT, "count")
    tree.events.restructurings = tape.whole(LARGEST_COUNT, "count")
    tree.events.swaps = tape.whole(LARGEST_COUNT, "count")
    tree.until_review = tape.whole(LARGEST_COUNT, "count")
    tree.features.random = tape.whole(0xFFFFFFFFU, "seed")
    tree.features.random = tree.features.random << 32 | tape.whole(0xFFFFFFFFU, "seed")
    if tape.whole(1, "flag"):
        memset(&detector, 0, sizeof(Adwin))
        tree.root = new_node(tree, NULL if tree.settings.adaptation == STATIC else &detector)
    read_features(tape, &tree.features)
    cdef Walk walk = walk_from(tree.root, True)
    while step(&walk):  # into the children that each node has just been given
        if not walk.leaving:
            read_node(tape, tree, walk.node)
    return tape.require(tape.at == tape.numbers.shape[0], "length")


cdef int write_features(Tape tape, const Features* features) except -1:
    cdef const Keys* values
    cdef int32_t i
    tape.put(features.n_known)
    for i in range(features.n_known):
        values = &features.by_column[features.known[i]].values
        tape.put(features.known[i])
        tape.put_codes(values.codes, values.count)
    return 0


cdef int read_features(Tape tape, Features* features) except -1:
    cdef const Lexicon* categories
    cdef int32_t i, column, code
    for i in range(tape.whole(features.layout.width, "count")):
        column = tape.whole(features.layout.width - 1, "column")
        categories = features.layout.columns[column].categories
        note_value(features, column, NAN)
        tape.require(features.layout.columns[column].kind != UNTYPED, "column")
        tape.require(features.n_known == i + 1, "column")
        for _ in range(tape.whole(categories.size if categories else 0, "count")):
            code = tape.code(categories, &features.by_column[column].values)
            note_value(features, column, code)
    return 0


cdef int32_t read_column(Tape tape, const Features* features, bint categorical) except -1:
    cdef int32_t column = tape.whole(features.width - 1, "column")
    tape.require(features.by_column[column].known, "column")
    tape.require((features.layout.columns[column].categories != NULL) == categorical, "column")
    return column


cdef int write_node(Tape tape, const StreamNode* node) except -1:
    cdef int32_t i, present = 0
    tape.put(node.clock)
    tape.put(node.n)
    tape.put(node.bayes_lead)
    tape.put(node.dormant)
    tape.put(node.alarmed)
    tape.put(node.counts.labels.count)
    for i in range(node.counts.labels.count):
        tape.put(node.counts.labels.codes[i])
        tape.put(node.counts.weights[i])
    write_observers(tape, &node.observers)
    if node.detector:
        state = adwin_state(node.detector)
        for item in (len(state), *state):
            tape.put(item)
        tape.put(node.challenger != NULL)
    tape.put(<int>node.test.form)
    if node.test.form:
        tape.put(node.test.column)
        if node.test.form != MULTIWAY:
            tape.put(node.test.value)
        for i in range(node.width):
            present += node.children[i] != NULL
        tape.put(present)
        for i in range(node.width):
            if node.children[i]:
                tape.put(outcome_at(node, i))
    return 0


cdef int read_node(Tape tape, TreeState* tree, StreamNode* node) except -1:
    cdef const Lexicon* labels = tree.features.layout.labels
    cdef int32_t label
    cdef double weight
    node.clock = tape.real(0, "weight")
    node.n = tape.real(0, "weight")
    node.bayes_lead = tape.real(-DBL_MAX, "weight")
    node.dormant = tape.whole(1, "flag")
    node.alarmed = tape.whole(1, "flag")
    for _ in range(tape.whole(labels.size, "count")):
        label = tape.code(labels, &node.counts.labels)
        weight = tape.real(0, "weight")
        tape.require(weight > 0, "weight")
        counts_add(&tree.node_memory, &node.counts, label, weight)
    read_observers(tape, &tree.features, &node.observers)
    if node.detector:
        length = tape.whole(1000, "count")
        adwin_restore(node.detector, [tape.whole(LARGEST_COUNT, "count") for _ in range(length)])
        if tape.whole(tree.settings.adaptation == EVERY_NODE or node == tree.root, "flag"):
            start_challenger(tree, node, node.detector)
    return read_test(tape, tree, node)


cdef int read_test(Tape tape, TreeState* tree, StreamNode* node) except -1:
    cdef StreamTest test = StreamTest(<Form>tape.whole(MULTIWAY, "test"), 0, 0)
    cdef int32_t outcome
    if test.form == NO_TEST:
        return 0
    tape.require(node.depth < tree.settings.max_depth, "depth")
    test.column = read_column(tape, &tree.features, test.form != THRESHOLD)
    cdef const Lexicon* categories = tree.features.layout.columns[test.column].categories
    if test.form == THRESHOLD:
        test.value = tape.real(-DBL_MAX, "threshold")
    elif test.form != MULTIWAY:
        test.value = tape.code(categories, NULL)
    set_test(tree, node, test)
    cdef int64_t present = tape.whole(categories.size if test.form == MULTIWAY else 2, "count")
    tape.require(present > 0, "count")
    for _ in range(present):
        outcome = tape.code(categories, NULL) if test.form == MULTIWAY else tape.whole(1, "child")
        tape.require(child_for(node, outcome) == NULL, "child")
        sprout(tree, node, outcome)
    return 0


cdef int write_observers(Tape tape, const Observers* observers) except -1:
    cdef const Tally* tally
    cdef int32_t i
    tape.put(observers.offered)
    tape.put_codes(observers.numeric, observers.n_numeric)
    tape.put(observers.classes.count)
    for i in range(observers.classes.count):
        tape.put(observers.classes.codes[i])
        tape.put_all(<double*>observers.gaussians[i], 5 * observers.n_numeric)
    tape.put(observers.n_tallies)
    for i in range(observers.n_tallies):
        tally = &observers.tallies[i]
        tape.put(tally.column)
        tape.put(tally.stride)
        if tally.stride:
            tape.put_codes(tally.values.codes, tally.values.count)
            tape.put(tally.reach)
            tape.put_all(tally.cells, <Py_ssize_t>(tally.values.count + 1) * tally.stride)
    return 0


cdef int read_observers(Tape tape, Features* features, Observers* observers) except -1:
    cdef int32_t i, k, label
    observers.offered = tape.whole(features.n_known, "count")
    for _ in range(tape.whole(observers.offered, "count")):
        watch(features, observers, read_column(tape, features, False))
    for k in range(tape.whole(features.layout.labels.size, "count")):
        label = tape.code(features.layout.labels, &observers.classes)
        add_class(features, observers, label)
        for i in range(observers.n_numeric):
            read_gaussian(tape, &observers.gaussians[k][i])
    for i in range(tape.whole(observers.offered - observers.n_numeric, "count")):
        watch(features, observers, read_column(tape, features, True))
        read_tally(tape, features, &observers.tallies[i], observers.classes.count)
    return 0


cdef int read_gaussian(Tape tape, Gaussian* gaussian) except -1:
    gaussian.weight = tape.real(0, "weight")
    gaussian.mean = tape.take()  # moments overflow on huge values, so any number is allowed
    gaussian.squares = tape.take()
    gaussian.low = tape.real(-DBL_MAX, "range")
    gaussian.high = tape.real(gaussian.low, "range")
    return 0


cdef int read_tally(Tape tape, Features* features, Tally* tally, int32_t classes) except -1:
    cdef const Lexicon* categories = features.layout.columns[tally.column].categories
    cdef int64_t i, stride = tape.whole(1 + room_for(classes), "width")
    if not stride:
        return 0
    tape.require(stride > 1 and <size_t>stride == 1 + room_for(stride - 1), "width")
    cdef int64_t values = tape.whole(categories.size, "count")
    tape.expect((values + 1) * stride)
    widen(features, tally, stride - 1)
    for i in range(values):
        add_value(features, tally, tape.code(categories, &tally.values))
    tally.reach = tape.whole(values, "count")
    for i in range((values + 1) * stride):
        tally.cells[i] = tape.real(0, "weight")
    return 0
