cimport cython
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, uint64_t
from libc.string cimport memset

from sapwood.incremental cimport plastic
from sapwood.incremental.stream_freezing cimport flatten_trees
from sapwood.incremental.learning cimport add_proba, learn, predict, smooth_proba
from sapwood.incremental.nodes cimport StreamNode, Settings, child_for, clear
from sapwood.incremental.proposals cimport EQUALS, MULTIWAY, THRESHOLD, StreamTest
from sapwood.incremental.state cimport tree_restore, tree_state
from sapwood.incremental.units cimport (
    in_rows,
    new_units,
    note_weight,
    read_units,
    rescale,
    units_state,
)

from sapwood.incremental.options import ADAPTATIONS, PREDICTORS, REVISIONS
from sapwood.store.class_weights import check_named_labels


cdef Settings settings_of(options) except *:
    """Cython fills each field of the struct from the dict's entry of that name."""
    megabytes = options.max_memory_mb
    return vars(options) | {
        "revision": REVISIONS.index(options.revision),
        "adaptation": ADAPTATIONS.index(options.adaptation),
        "predictor": PREDICTORS.index(options.leaf_prediction),
        "max_depth": INT32_MAX if options.max_depth is None else options.max_depth,
        "max_bytes": INT64_MAX if megabytes is None else int(min(megabytes * 2**20, 2**62)),
    }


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
        return self.tree.node_memory.bytes + self.tree.features.observer_memory.bytes

    def state(self):
        return tree_state(&self.tree)

    def restore(self, state):
        """Take `state()` back, checking all of it. If that fails, the tree stays as it was."""
        cdef TreeState fresh
        memset(&fresh, 0, sizeof(TreeState))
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
        """For tests: at the inner node that these outcomes lead to, adopt a view's test.

        `stage` is "all", or "decouple" and then "rebuild".
        """
        cdef StreamNode* node = self.tree.root
        cdef StreamTest wanted = StreamTest(MULTIWAY, test.column, 0)
        for outcome in path:
            node = child_for(node, outcome)
        if test.threshold is not None:
            wanted = StreamTest(THRESHOLD, test.column, test.threshold)
        elif not test.multiway:
            wanted = StreamTest(EQUALS, test.column, test.codes[0])
        if stage == "decouple":
            return plastic.decouple(&self.tree, node, wanted)
        if stage == "rebuild":
            return plastic.reorder_and_rebuild(&self.tree, node, wanted)
        return plastic.restructure(&self.tree, node, wanted)


@cython.final
cdef class StreamLearner(Learner):
    def __cinit__(self, Schema schema not None, options, subset=0, seed=0):
        self.member = StreamTree(schema, options, subset, seed)
        self.units = new_units()
        # Naive Bayes has probabilities of its own.
        self.smooths = options.shrinkage == "auto" and options.leaf_prediction == "majority"
        if options.class_weight:
            self.factors = ClassFactors(schema.labels, options.class_weight)

    cdef int learn_row(self, const double* x, double target, double weight) except -1 nogil:
        if self.factors is not None:
            weight = self.factors.weigh(<int32_t>target, weight)
        cdef double factor = note_weight(&self.units, weight) if weight else 1
        if factor != 1:
            rescale(&self.member.tree, factor)
        if learn(&self.member.tree, x, <int32_t>target, in_rows(&self.units, weight)) < 0:
            raise MemoryError
        return 0

    cdef double predict_row(self, const double* x) noexcept nogil:
        cdef int32_t label = predict(&self.member.tree, x)
        return NAN if label < 0 else label

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        if self.smooths:
            smooth_proba(&self.member.tree, x, out)
        else:
            add_proba(&self.member.tree, x, 1, out)

    def check_labels(self, labels):
        if self.factors is not None:
            check_named_labels(self.parameters["class_weight"], labels)

    def flatten(self, along=None):
        cdef const TreeState* tree = &self.member.tree
        return flatten_trees(self.schema, &tree, NULL, 1, self.smooths, self.units.unit, along)

    def state(self):
        return self.member.state() | units_state(&self.units)

    def restore(self, state):
        self.member.restore(state)
        self.units = read_units(state)
