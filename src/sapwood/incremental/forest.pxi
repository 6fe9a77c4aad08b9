"""Adaptive random forests (Gomes et al., 2017) over stream trees.

Each member learns a row a Poisson number of times. Two detectors watch its errors: a warning starts
a background tree, and a drift puts that tree in its place. Members share nothing, so a batch may go
through them one after another, or in threads, with the same result.
"""

cdef enum:
    ABREAST = 16
    FEW_CLASSES = 256     # whose scratch fits on the stack
    WORTH_THREADS = 2048  # rows times members
    FIRST_STRIDE = 32768  # the same; threads wait for one another at the end of each stride

cdef double FADING = 0.1  # the latest row's part in a member's accuracy

cdef struct Member:
    TreeState tree
    TreeState background
    bint warned  # whether the background tree is growing
    double accuracy
    Units units  # the same in every member, but each meets the rows in its own time
    uint64_t random
    int64_t warnings
    int64_t swaps
    Adwin warning
    Adwin drift
    char apart[64]  # so that two threads' members share no cache line

cdef struct Policy:
    double rate
    double chance_of_none  # exp(-rate)
    double warning_confidence
    double drift_confidence
    const int32_t* subsets  # the columns that a node watches, by how many there are


cdef int train(
    Member* member, const Policy* policy, const double* x, int32_t label, double weight
) except -1 nogil:
    if weight == 0:
        return 0
    cdef double factor = note_weight(&member.units, weight)
    if factor != 1:
        rescale(&member.tree, factor)
        rescale(&member.background, factor)
    cdef bint error = predict(&member.tree, x) != label
    member.accuracy += FADING * ((not error) - member.accuracy)
    weight = in_rows(&member.units, weight) * poisson(&member.random, policy)
    train_tree(&member.tree, policy, x, label, weight)
    if member.warned:
        train_tree(&member.background, policy, x, label, weight)
    if adwin_add(&member.warning, error, policy.warning_confidence):
        clear(&member.background)
        memset(&member.warning, 0, sizeof(Adwin))
        member.warned = True
        member.warnings += 1
    if adwin_add(&member.drift, error, policy.drift_confidence):
        member.tree, member.background = member.background, member.tree
        clear(&member.background)
        memset(&member.warning, 0, sizeof(Adwin))
        memset(&member.drift, 0, sizeof(Adwin))
        member.warned = False
        member.swaps += 1
    return 0


cdef inline int train_tree(
    TreeState* tree, const Policy* policy, const double* x, int32_t label, double weight
) except -1 nogil:
    if weight == 0:
        return 0
    # The schema may be ahead of the rows, so the subset follows the columns that the tree has met.
    if tree.features.n_known < tree.features.layout.width:
        note_row(&tree.features, x)
    tree.features.subset = policy.subsets[tree.features.n_known]
    return learn(tree, x, label, weight)


cdef inline int poisson(uint64_t* random, const Policy* policy) noexcept nogil:
    cdef double chance = policy.chance_of_none, left
    cdef int count = 0
    random[0] = mix(random[0])
    left = (random[0] >> 11) / 9007199254740992.0
    while left >= chance > 0:
        left -= chance
        count += 1
        chance *= policy.rate / count
    return count


cdef inline double vote_of(const Member* member) noexcept nogil:
    """Never quite 0 for a tree with rows, so that a forest with rows always has an answer."""
    return member.accuracy * member.accuracy + 1e-9 if member.tree.root else 0


cdef bint overall_shares(
    const Member* members, int32_t size, int32_t classes, double* out
) noexcept nogil:
    """The mean of the roots' shares, which vote beside the trees. False if no root has any."""
    cdef const Counts* counts
    cdef double total
    cdef int32_t index, k, voters = 0
    for index in range(size):
        if members[index].tree.root:
            counts = &members[index].tree.root.counts
            total, voters = counts_total(counts), voters + (counts.labels.count > 0)
            for k in range(counts.labels.count):
                out[counts.labels.codes[k]] += counts.weights[k] / total
    for k in range(classes if voters else 0):
        out[k] /= voters
    return voters > 0


cdef double doubt_of(const Member* members, int32_t size) noexcept nogil:
    """The vote of `overall_shares`. It is large only where the trees err nearly as often."""
    cdef const Counts* counts
    cdef double total, share, errors = 0, rows = 1, by_chance = 1e-9
    cdef int32_t index, k
    for index in range(size):
        errors += members[index].drift.errors
        rows += members[index].drift.width
        if members[index].tree.root:
            counts = &members[index].tree.root.counts
            total = counts_total(counts)
            for k in range(counts.labels.count):
                share = counts.weights[k] / total
                by_chance += share * (1 - share) / size
    share = min(errors / rows / by_chance, 1.0)
    return 0.1 + 3 * share * share * share * share


cdef void warm_paths(const Member* members, int32_t size, const double* x) noexcept nogil:
    """Walk the trees abreast, so that their cache misses overlap."""
    cdef const StreamNode* nodes[ABREAST]
    cdef int32_t lane, kept, moving, index = 0
    while index < size:
        moving = 0
        while index < size and moving < ABREAST:
            nodes[moving] = members[index].tree.root
            moving += nodes[moving] != NULL
            index += 1
        while moving:
            kept = 0
            for lane in range(moving):
                nodes[kept] = next_on_path(nodes[lane], x)
                prefetch(nodes[kept])
                kept += nodes[kept] != NULL
            moving = kept


@cython.final
cdef class AdaptiveForest(WeighingLearner):
    cdef Member* members
    cdef int32_t size
    cdef Policy policy
    cdef const int32_t[::1] subsets
    cdef bint smooths

    def __cinit__(
        self, schema, options, int32_t size, const int32_t[::1] subsets, double rate,
        double warning_confidence, double drift_confidence, uint64_t seed,
    ):
        cdef Member* member
        cdef int32_t index
        self.policy = Policy(rate, exp(-rate), warning_confidence, drift_confidence, &subsets[0])
        self.subsets, self.smooths = subsets, options.shrinkage == "auto"
        self.members = <Member*>allocate(size * sizeof(Member))
        memset(self.members, 0, size * sizeof(Member))
        self.size = size
        for index in range(size):
            member = &self.members[index]
            member.random, member.units = mix(mix(seed) + index), new_units()
            open_tree(&member.tree, schema, options, mix(member.random + 1))
            open_tree(&member.background, schema, options, mix(member.random + 2))

    def __dealloc__(self):
        cdef int32_t index
        for index in range(self.size):
            clear(&self.members[index].tree)
            clear(&self.members[index].background)
        free(self.members)

    # Learning

    cdef int learn_row(self, const double* x, double target, double weight) except -1 nogil:
        cdef int32_t index
        weight = weigh(self, <int32_t>target, weight)
        for index in range(self.size):
            train(&self.members[index], &self.policy, x, <int32_t>target, weight)
        return 0

    def learn(self, batch):
        """In strides that every member finishes, so that Ctrl-C leaves them all at one row."""
        self.check_batch(batch)
        batch.adopt()
        weights = self.weigh_all(batch.targets, batch.weights)
        for part in strides(len(batch), max(FIRST_STRIDE // self.size, 1)):
            rows = batch.values[part], batch.targets[part], weights[part]
            threads = self.threads if 2 * len(rows[0]) * self.size > WORTH_THREADS else 1
            waiting = list(range(self.size))
            task = partial(self._train_waiting, *rows, waiting)
            try:
                run_all(task, range(min(threads, self.size)), threads)
            except KeyboardInterrupt:
                task(0)
                raise

    def _train_waiting(
        self, const double[:, ::1] values, const double[::1] targets, const double[::1] weights,
        list waiting, lane,
    ):
        cdef Member* member
        cdef Py_ssize_t row
        cdef int32_t label
        self.check_width(values)
        if not values.shape[0] == targets.shape[0] == weights.shape[0]:
            raise ValueError("the rows' parts differ in length")
        while waiting:
            member = &self.members[<int32_t>waiting.pop()]
            with nogil:
                for row in range(values.shape[0]):
                    label = <int32_t>targets[row]
                    train(member, &self.policy, row_in(values, row), label, weights[row])

    # Predicting

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        cdef size_t classes = self.schema.layout.labels.size
        cdef double[2 * FEW_CLASSES] room
        cdef size_t size = 2 * classes * sizeof(double)
        cdef double* work = &room[0] if classes <= FEW_CLASSES else <double*>malloc(size)
        cdef double vote, total = 0
        cdef int32_t index
        cdef TreeState copy
        cdef TreeState* tree
        warm_paths(self.members, self.size, x)
        cdef double doubt = doubt_of(self.members, self.size) if self.smooths else 1
        if self.smooths:
            total = overall_shares(self.members, self.size, classes, out)
        for index in range(self.size if work else 0):
            tree, vote = &self.members[index].tree, vote_of(&self.members[index]) / doubt
            if tree.settings.predictor != MAJORITY:
                # Naive Bayes needs scratch of its own, for other threads may be asking this tree.
                copy = tree[0]
                copy.features.work, tree = work, &copy
            add_proba(tree, x, vote, out)
            total += vote
        for index in range(classes if total else 0):
            out[index] /= total  # last, so that rounding never takes a probability past 1
        if work != room:
            free(work)

    cdef double predict_row(self, const double* x) noexcept nogil:
        return self.predict_by_vote(x)

    # Reading and saving

    def freezing_pays(self, rows):
        return rows >= 2000 + 16 * self.members.tree.events.splits  # as a guide to the trees' size

    def flatten(self, along=None):
        cdef double doubt = doubt_of(self.members, self.size) if self.smooths else 1
        cdef double[::1] base = np.zeros(self.schema.layout.labels.size + 1)
        cdef int32_t index
        flattener = Flattener(self.schema, along)
        for index in range(self.size):
            add_tree(flattener, &self.members[index].tree, vote_of(&self.members[index]) / doubt)
        if self.smooths:
            overall_shares(self.members, self.size, base.shape[0], &base[0])
        labels, bayes = np.flatnonzero(base), self.members.tree.settings.predictor != MAJORITY
        flat = flattener.finish(
            "averaged", "entropy", base=base.base[labels], labels=labels, bayes=bayes
        )
        return in_given_weights(flat, &self.members.units)

    def events(self):
        return {
            "warnings": sum([self.members[index].warnings for index in range(self.size)]),
            "swaps": sum([self.members[index].swaps for index in range(self.size)]),
        }

    def state(self):
        return {"members": [self.member_state(index) for index in range(self.size)]}

    cdef dict member_state(self, int32_t index):
        cdef Member* member = &self.members[index]
        return {
            "tree": tree_state(&member.tree),
            "background": tree_state(&member.background),
            "warned": member.warned,
            "accuracy": member.accuracy,
            "random": member.random,
            "warnings": member.warnings,
            "swaps": member.swaps,
            "warning": adwin_state(&member.warning),
            "drift": adwin_state(&member.drift),
            **units_state(&member.units),
        }

    def restore(self, state):
        try:
            if len(state["members"]) != self.size:
                raise ValueError("the number of trees is wrong")
            for index in range(self.size):
                self.restore_member(index, state["members"][index])
        except (KeyError, TypeError, IndexError) as error:
            raise ValueError(f"the saved forest is damaged ({error!r:.100})") from None

    cdef int restore_member(self, int32_t index, dict saved) except -1:
        cdef Member* member = &self.members[index]
        tree_restore(&member.tree, saved["tree"])
        tree_restore(&member.background, saved["background"])
        if type(saved["warned"]) is not bool or (member.background.root and not saved["warned"]):
            raise ValueError("a background tree does not match its warning")
        member.warned, member.units = saved["warned"], read_units(saved)
        member.accuracy = number("a tree's accuracy", saved["accuracy"], "[0, 1]")
        member.random = whole("a tree's seed", saved["random"], 0, 2**64 - 1)
        member.warnings = whole("a count of warnings", saved["warnings"], 0, 2**62)
        member.swaps = whole("a count of swaps", saved["swaps"], 0, 2**62)
        adwin_restore(&member.warning, saved["warning"])
        return adwin_restore(&member.drift, saved["drift"])
