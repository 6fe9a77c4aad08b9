cimport cython
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memset

from sapwood.incremental cimport plastic
from sapwood.incremental.learning cimport add_proba, learn, predict
from sapwood.incremental.nodes cimport (
    MAJORITY,
    Node,
    Settings,
    Walk,
    child_for,
    clear,
    step,
    walk_from,
)
from sapwood.incremental.proposals cimport EQUALS, MULTIWAY, THRESHOLD, Test
from sapwood.incremental.state cimport tree_restore, tree_state
from sapwood.incremental.storage cimport counts_total
from sapwood.table.vocabulary cimport Vocabulary

from functools import cmp_to_key

from sapwood.incremental.options import ADAPTATIONS, PREDICTORS, REVISIONS
from sapwood.tree import structure


cdef Settings settings_of(options) except *:
    cdef Settings settings
    settings.eager = options.eager
    settings.revision = REVISIONS.index(options.revision)
    settings.adaptation = ADAPTATIONS.index(options.adaptation)
    settings.predictor = PREDICTORS.index(options.leaf_prediction)
    settings.grace_period = options.grace_period
    settings.reevaluation_period = options.reevaluation_period
    settings.split_confidence = options.split_confidence
    settings.tie_threshold = options.tie_threshold
    settings.revision_tie_threshold = options.revision_tie_threshold
    settings.revision_margin = options.revision_margin
    settings.drift_confidence = options.drift_confidence
    settings.swap_confidence = options.swap_confidence
    settings.min_window = options.min_window
    settings.max_depth = INT32_MAX if options.max_depth is None else options.max_depth
    settings.max_branch_length = options.max_branch_length
    settings.max_bytes = INT64_MAX
    if options.max_memory_mb is not None:
        settings.max_bytes = int(min(options.max_memory_mb * 2**20, 2**62))
    return settings


@cython.final
cdef class StreamTree:
    """With a `subset`, each node watches that many columns, drawn at random from `seed`."""

    def __cinit__(self, Schema schema not None, options, int32_t subset=0, uint64_t seed=0):
        if schema.labels is None or subset < 0:
            raise ValueError("a stream tree needs a schema with labels, and a subset of 0 or more")
        self.schema = schema
        self.tree.settings = settings_of(options)
        self.tree.features.layout = &schema.layout
        self.tree.features.max_multiway = options.max_multiway or 0
        self.tree.features.subset, self.tree.features.random = subset, seed

    def __dealloc__(self):
        clear(&self.tree)

    def events(self):
        return self.tree.events

    def count_bytes(self):
        """What the memory cap is compared with."""
        return self.tree.node_bytes + self.tree.features.observer_bytes

    def count_nodes(self):
        """As many as the snapshot has."""
        cdef Walk walk = walk_from(self.tree.root, False)
        cdef int64_t count = 1
        while step(&walk):
            count += 0 if walk.leaving else walk.node.width
        return count

    def snapshot(self):
        """An absent child of a binary test appears as a leaf without weight."""
        cdef Vocabulary labels = self.schema.labels
        cdef const Node* node
        cdef int32_t k
        ranks = {code: rank for rank, code in enumerate(labels.codes())}
        classes = [labels.value_of(code) for code in labels.codes()]
        found, pending = [], [(<size_t>self.tree.root, [])]
        while pending:
            address, siblings = pending.pop()
            node = <const Node*><size_t>address
            siblings.append(len(found))
            if not node:
                found.append((0.0, {}, None, ()))
                continue
            weights = sorted([
                (ranks[node.counts.labels.codes[k]], node.counts.weights[k])
                for k in range(node.counts.labels.count)
            ])
            test, outcomes = describe_test(self.schema, node)
            children = []
            value = {classes[rank]: weight for rank, weight in weights}
            found.append((counts_total(&node.counts), value, test, children))
            for outcome in reversed(outcomes):
                pending.append((<size_t>child_for(node, outcome), children))
        nodes = [structure.Node(*entry[:3], tuple(entry[3])) for entry in found]
        bayes = self.tree.settings.predictor != MAJORITY
        names, forms = list(self.schema.names), self.schema.forms
        return structure.Tree(nodes, names, classes, "entropy", naive_bayes=bayes, forms=forms)

    def state(self):
        return tree_state(&self.tree)

    def restore(self, state):
        """Take `state()` back, checking all of it. If that fails, the tree stays as it was."""
        cdef Tree fresh
        memset(&fresh, 0, sizeof(Tree))
        fresh.settings, fresh.features.layout = self.tree.settings, self.tree.features.layout
        fresh.features.max_multiway = self.tree.features.max_multiway
        fresh.features.subset = self.tree.features.subset
        try:
            tree_restore(&fresh, state)
            self.tree, fresh = fresh, self.tree
        finally:
            clear(&fresh)

    def _clear(self):
        """For tests, which then look for leaks."""
        clear(&self.tree)

    def _restructure(self, path, test, stage):
        """For tests: at the inner node that these outcomes lead to, adopt a snapshot's `Test`.

        `stage` is "all", or "decouple" and then "rebuild".
        """
        cdef Node* node = self.tree.root
        cdef Test wanted = Test(MULTIWAY, test.column, 0)
        for outcome in path:
            node = child_for(node, outcome)
        if test.threshold is not None:
            wanted = Test(THRESHOLD, test.column, test.threshold)
        elif not test.multiway:
            wanted = Test(EQUALS, test.column, test.codes[0])
        if stage == "decouple":
            return plastic.decouple(&self.tree, node, wanted)
        if stage == "rebuild":
            return plastic.reorder_and_rebuild(&self.tree, node, wanted)
        return plastic.restructure(&self.tree, node, wanted)


cdef tuple describe_test(Schema schema, const Node* node):
    """The node's test in the user's terms, and its outcomes in the order of the children."""
    cdef int32_t i, column = node.test.column
    if not node.test.form:
        return None, ()
    if node.test.form == THRESHOLD:
        return structure.Test(column, None, node.test.value), (0, 1)
    cdef Vocabulary vocabulary = schema.vocabularies[column]
    if node.test.form == EQUALS:
        codes = (<int32_t>node.test.value,)
    else:
        held = [node.outcomes.codes[i] for i in range(node.width)]
        codes = tuple(sorted(held, key=cmp_to_key(vocabulary._compare)))
    categories = tuple([vocabulary.value_of(code) for code in codes])
    test = structure.Test(column, None, None, categories, codes, node.test.form == MULTIWAY)
    return test, codes if test.multiway else (0, 1)


@cython.final
cdef class StreamLearner(Learner):
    def __cinit__(self, Schema schema not None, options, subset=0, seed=0):
        self.member = StreamTree(schema, options, subset, seed)

    cdef int learn_row(self, const double* x, double target, double weight) except -1 nogil:
        if learn(&self.member.tree, x, <int32_t>target, weight) < 0:
            raise MemoryError
        return 0

    cdef double predict_row(self, const double* x) noexcept nogil:
        cdef int32_t label = predict(&self.member.tree, x)
        return NAN if label < 0 else label

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        add_proba(&self.member.tree, x, 1, out)

    def trees(self):
        return [self.member.snapshot()]

    def count_nodes(self):
        return self.member.count_nodes()

    def state(self):
        return self.member.state()

    def restore(self, state):
        self.member.restore(state)
