"""A grove as a `Learner` that predicts. A forest answers with the mean of its trees with rows."""

from libc.math cimport NAN
from libc.stdint cimport int32_t
from libc.string cimport memset

from sapwood.dynamic.grove cimport Plan, grove_free, grove_new
from sapwood.dynamic.node cimport (
    COUNT,
    ENTROPY,
    GINI,
    LOG2,
    SHARE,
    SQRT,
    SQUARED_ERROR,
    Node,
)
from sapwood.dynamic.tally cimport Share, tally_majority, tally_mean
from sapwood.dynamic.walk cimport ABREAST, TREES_ABREAST, add_shares, walk, walk_abreast, walk_trees
from sapwood.table.vocabulary cimport Lexicon

import os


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


cdef void poll(
    const Grove* grove, const double* x, const Lexicon* labels, double* out, Py_ssize_t stride
) noexcept nogil:
    """A forest's vote on one row."""
    cdef const Node* nodes[TREES_ABREAST]
    cdef int32_t lane, count, index = 0, voters = 0
    while index < grove.plan.tree_count:
        count = 0
        while index < grove.plan.tree_count and count < TREES_ABREAST:
            nodes[count] = grove.trees[index].root
            count += grove.trees[index].rows > 0
            index += 1
        walk_trees(nodes, count, x)
        for lane in range(count):
            add_answer(nodes[lane], labels, out)
        voters += count
    for lane in range(stride if voters else 0):
        out[lane] /= voters


cdef class Predictor(Learner):
    def __cinit__(self, schema, settings):
        if (settings.criterion == "squared_error") != (self.schema.labels is None):
            raise ValueError("the criterion does not suit the kind of model")
        self.settings = settings
        self.grove = self.new_grove()

    def __dealloc__(self):
        grove_free(self.grove)

    cdef Grove* new_grove(self) except NULL:
        cdef Plan plan
        s = self.settings
        criteria = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR}
        plan.rule.criterion = criteria[s.criterion]
        plan.rule.max_depth = 2**31 - 1 if s.max_depth is None else s.max_depth
        plan.rule.min_samples_split = s.min_samples_split
        plan.rule.min_samples_leaf = s.min_samples_leaf
        plan.rule.min_gain, plan.rule.max_error = s.min_gain, s.max_error
        plan.rule.epsilon, plan.rule.worst_case = s.epsilon, s.schedule == "worst-case"
        # A forest has many shadows at once, and short ones take less memory.
        plan.rule.window = 0.25 if s.tree_count == 1 else 0.125
        if isinstance(s.max_features, str):
            plan.rule.feature_mode = SQRT if s.max_features == "sqrt" else LOG2
            plan.rule.max_features = 0
        else:
            plan.rule.feature_mode = COUNT if isinstance(s.max_features, int) else SHARE
            plan.rule.max_features = s.max_features
        plan.tree_count, plan.trees_per_row, plan.seed = s.tree_count, s.trees_per_row, s.seed
        plan.window_rows, plan.window_micros = s.window_rows, s.window_micros
        if not 1 <= plan.trees_per_row <= plan.tree_count or plan.rule.max_depth < 1:
            raise ValueError("the settings are out of range")
        return grove_new(&plan, &self.schema.layout, int.from_bytes(os.urandom(8)))

    cdef void vote(
        self, const double* x, Py_ssize_t rows, double* out, Py_ssize_t stride
    ) noexcept nogil:
        """Write the trees' mean probabilities, or their mean value, to the zeroed `out`."""
        cdef const Lexicon* labels = self.schema.layout.labels
        cdef Py_ssize_t row, group, lane, width = self.schema.layout.width
        cdef const Node* root
        cdef const Node* ends[ABREAST]
        cdef int32_t index, voters = 0
        if rows == 1 and width and self.grove.plan.tree_count > 1:
            poll(self.grove, x, labels, out, stride)
            return
        for index in range(self.grove.plan.tree_count):
            root = self.grove.trees[index].root
            if not root.tally.rows:
                continue
            voters += 1
            for group in range(rows // ABREAST):
                walk_abreast(&self.grove.trees[index], x + group * ABREAST * width, width, ends)
                for lane in range(ABREAST):
                    add_answer(ends[lane], labels, out + (group * ABREAST + lane) * stride)
            for row in range(rows - rows % ABREAST, rows):
                add_answer(walk(root, x + row * width), labels, out + row * stride)
        if voters > 1:
            for row in range(rows * stride):
                out[row] /= voters

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        self.vote(x, 1, out, self.schema.layout.labels.size)

    cdef void proba_rows(
        self, const double* x, Py_ssize_t rows, double* out, Py_ssize_t stride
    ) noexcept nogil:
        self.vote(x, rows, out, stride)

    cdef double predict_row(self, const double* x) noexcept nogil:
        cdef double answer
        if self.grove.plan.tree_count == 1:
            return answer_of(walk(self.grove.trees.root, x), self.schema.layout.labels)
        self.predict_rows(x, 1, &answer)
        return answer

    cdef void predict_rows(self, const double* x, Py_ssize_t rows, double* out) noexcept nogil:
        cdef const Lexicon* labels = self.schema.layout.labels
        cdef Py_ssize_t row = 0, lane, width = self.schema.layout.width
        cdef const Node* ends[ABREAST]
        if self.grove.plan.tree_count == 1:
            while row + ABREAST <= rows:
                walk_abreast(self.grove.trees, x + row * width, width, ends)
                for lane in range(ABREAST):
                    out[row + lane] = answer_of(ends[lane], labels)
                row += ABREAST
            for row in range(rows - rows % ABREAST, rows):
                out[row] = self.predict_row(x + row * width)
        elif not labels:
            memset(out, 0, rows * sizeof(double))
            self.vote(x, rows, out, 1)
            if not self.grove.store.rows:
                for row in range(rows):
                    out[row] = NAN
        else:
            self.predict_by_vote(x, rows, out)
