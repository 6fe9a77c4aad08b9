"""Predicting from live trees. A forest answers with the mean of its trees with rows."""

from libc.math cimport NAN
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from sapwood.dynamic.descent cimport (
    ABREAST,
    TREES_ABREAST,
    add_shares,
    walk,
    walk_abreast,
    walk_trees,
)
from sapwood.dynamic.shrinkage cimport add_shrunk_shares, shrunk_mean
from sapwood.dynamic.smoothing cimport overall_shares, smooth_shares
from sapwood.dynamic.tree_set cimport tree_set_free, tree_set_new
from sapwood.splitting.node cimport (
    COUNT,
    ENTROPY,
    GINI,
    LOG2,
    SHARE,
    SQRT,
    SQUARED_ERROR,
    Node,
    Rule,
    Tree,
)
from sapwood.splitting.tally cimport Share, tally_majority, tally_mean
from sapwood.store.contents cimport RowStore
from sapwood.table.vocabulary cimport Lexicon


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


cdef inline bint answers_from_one_leaf(const TreeSet* forest) noexcept nogil:
    return forest.count == 1 and not forest.rule.shrinkage


cdef int32_t poll(
    const TreeSet* forest, const double* x, const Lexicon* labels, double* out
) noexcept nogil:
    """Add a forest's answers for one row, and give how many trees had one."""
    cdef const Node* nodes[TREES_ABREAST]
    cdef int32_t lane, count, index = 0, voters = 0
    while index < forest.count:
        count = 0
        while index < forest.count and count < TREES_ABREAST:
            nodes[count] = forest.trees[index].root
            count += forest.trees[index].history.rows > 0
            index += 1
        walk_trees(nodes, count, x)
        for lane in range(count):
            add_answer(nodes[lane], labels, out)
        voters += count
    return voters


cdef void add_answers(
    const Tree* tree, const double* x, Py_ssize_t rows, double* out, Py_ssize_t stride
) noexcept nogil:
    """Of one tree that has rows."""
    cdef const Lexicon* labels = tree.store.layout.labels
    cdef Py_ssize_t row, group, lane, width = tree.store.layout.width
    cdef const Node* ends[ABREAST]
    cdef double shrinkage = tree.rule.shrinkage
    if shrinkage:
        for row in range(rows):
            if labels:
                add_shrunk_shares(tree.root, x + row * width, shrinkage, out + row * stride)
            else:
                out[row] += shrunk_mean(tree.root, x + row * width, shrinkage)
        return
    for group in range(rows // ABREAST):
        walk_abreast(tree, x + group * ABREAST * width, width, ends)
        for lane in range(ABREAST):
            add_answer(ends[lane], labels, out + (group * ABREAST + lane) * stride)
    for row in range(rows - rows % ABREAST, rows):
        add_answer(walk(tree.root, x + row * width), labels, out + row * stride)


cdef class VotingTrees(KeyedLearner):
    def __cinit__(self, schema, settings):
        if (settings.criterion == "squared_error") != (self.schema.labels is None):
            raise ValueError("the criterion does not suit the kind of model")
        self.settings, self.smooths = settings, settings.shrinkage == "auto"
        self.forest = self.plant_trees()

    def __dealloc__(self):
        tree_set_free(self.forest)

    cdef TreeSet* plant_trees(self) except NULL:
        cdef Rule rule
        s = self.settings
        criteria = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR}
        rule.criterion = criteria[s.criterion]
        rule.max_depth = 2**31 - 1 if s.max_depth is None else s.max_depth
        rule.min_samples_split, rule.min_rows = s.min_samples_split, s.min_rows
        rule.min_samples_leaf = s.min_samples_leaf
        rule.tries_subsets = s.categorical_splits == "subset"
        rule.shrinkage = 0 if self.smooths else s.shrinkage
        rule.min_gain, rule.max_error = s.min_gain, s.max_error
        rule.epsilon, rule.worst_case = s.epsilon, s.schedule == "worst-case"
        rule.is_alone = s.tree_count == 1
        # A forest has many shadows at once, and short ones take less memory.
        rule.shadow_span = 0.25 if rule.is_alone else 0.125
        if isinstance(s.max_features, str):
            rule.feature_mode = SQRT if s.max_features == "sqrt" else LOG2
            rule.max_features = 0
        else:
            rule.feature_mode = COUNT if isinstance(s.max_features, int) else SHARE
            rule.max_features = s.max_features
        if rule.max_depth < 1:
            raise ValueError("the settings are out of range")
        self.hold(RowStore(self.schema, s, s.tree_count, s.trees_per_row, s.seed))
        return tree_set_new(&rule, self.store)

    cdef bint vote(
        self, const double* x, Py_ssize_t rows, double* out, Py_ssize_t stride
    ) noexcept nogil:
        cdef const TreeSet* forest = self.forest
        cdef const Lexicon* labels = self.schema.layout.labels
        cdef Py_ssize_t row, width = self.schema.layout.width
        cdef int32_t index, voters = 0
        if self.smooths and forest.count == 1:
            for row in range(rows if forest.trees.root.tally.rows else 0):
                smooth_shares(forest.trees.root, x + row * width, labels, out + row * stride)
            return forest.trees.root.tally.rows > 0
        if self.smooths and rows:
            overall_shares(forest, labels.size, out)
            for row in range(1, rows):
                memcpy(out + row * stride, out, stride * sizeof(double))
        if rows == 1 and width and forest.count > 1 and not forest.rule.shrinkage:
            voters = poll(forest, x, labels, out)
        else:
            for index in range(forest.count):
                if forest.trees[index].root.tally.rows:
                    add_answers(&forest.trees[index], x, rows, out, stride)
                    voters += 1
        for row in range(rows * stride if voters + self.smooths > 1 else 0):
            out[row] /= voters + self.smooths
        return voters > 0

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        self.vote(x, 1, out, self.schema.layout.labels.size)

    cdef void proba_rows(
        self, const double* x, Py_ssize_t rows, double* out, Py_ssize_t stride
    ) noexcept nogil:
        self.vote(x, rows, out, stride)

    cdef double predict_row(self, const double* x) noexcept nogil:
        cdef double answer
        if answers_from_one_leaf(self.forest):
            return answer_of(walk(self.forest.trees.root, x), self.schema.layout.labels)
        self.predict_rows(x, 1, &answer)
        return answer

    cdef void predict_rows(self, const double* x, Py_ssize_t rows, double* out) noexcept nogil:
        cdef const Lexicon* labels = self.schema.layout.labels
        cdef Py_ssize_t row = 0, lane, width = self.schema.layout.width
        cdef const Node* ends[ABREAST]
        if answers_from_one_leaf(self.forest):
            while row + ABREAST <= rows:
                walk_abreast(self.forest.trees, x + row * width, width, ends)
                for lane in range(ABREAST):
                    out[row + lane] = answer_of(ends[lane], labels)
                row += ABREAST
            for row in range(rows - rows % ABREAST, rows):
                out[row] = self.predict_row(x + row * width)
        elif not labels:
            memset(out, 0, rows * sizeof(double))
            if not self.vote(x, rows, out, 1):
                for row in range(rows):
                    out[row] = NAN
        else:
            self.predict_by_vote(x, rows, out)
