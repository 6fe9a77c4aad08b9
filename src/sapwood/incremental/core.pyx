"""The stream trees' parts, compiled as one module. `learning` is the place to start reading."""

cimport cython
from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport (
    INFINITY,
    M_LN2,
    M_SQRT1_2,
    NAN,
    erfc,
    exp,
    fabs,
    floor,
    isinf,
    isnan,
    log,
    log2,
    sqrt,
)
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memcpy, memset

from sapwood.incremental.adwin cimport BUCKETS, LEVELS, Adwin, adwin_estimate
from sapwood.incremental.nodes cimport (
    ADAPTIVE,
    EVERY_NODE,
    MAJORITY,
    NAIVE_BAYES,
    NEVER,
    REPLACE,
    RESTRUCTURE,
    STATIC,
    WHOLE_TREE,
    Events,
    Settings,
    StreamNode,
    TreeState,
    Walk,
    child_for,
    next_on_path,
    outcome_at,
    outcome_of,
    walk_from,
)
from sapwood.incremental.observers cimport (
    Feature,
    Features,
    Gaussian,
    Observers,
    Tally,
    cell,
    deviation,
    is_heavy,
    is_substantial,
    numeric_position,
    range_of,
    row_of,
    tally_of,
)
from sapwood.incremental.proposals cimport (
    EQUALS,
    MULTIWAY,
    NO_TEST,
    THRESHOLD,
    Form,
    Proposal,
    StreamTest,
)
from sapwood.incremental.storage cimport (
    Account,
    Counts,
    Keys,
    counts_add,
    counts_clear,
    counts_merge,
    counts_total,
    keys_add,
    keys_find,
    majority,
    release,
    resize,
    room_for,
)
from sapwood.kernels.hashing cimport mix
from sapwood.kernels.intrinsics cimport rarely
from sapwood.kernels.memory cimport allocate
from sapwood.model.smoothing cimport Descent, end_descent, pass_node, start_descent
from sapwood.table.cells cimport UNTYPED
from sapwood.table.schema cimport Schema
from sapwood.table.vocabulary cimport Lexicon, precedes, word_at
from sapwood.tree cimport split as splits
from sapwood.tree.evidence cimport multiply, multiply_by_density, settle_odds
from sapwood.tree.flattening cimport Buffer, Flattener
from sapwood.tree.split cimport STOPS, CategorySet, Split, set_codes

import numpy as np

from sapwood.incremental.options import ADAPTATIONS, PREDICTORS, REVISIONS
from sapwood.model.parameters import number
from sapwood.model.learner import smoothed
from sapwood.store.class_weights import check_named_labels
from sapwood.table.schema import MAX_CLASSES, MAX_MAGNITUDE

include "adwin.pxi"
include "observers.pxi"
include "screening.pxi"
include "proposals.pxi"
include "bayes.pxi"
include "nodes.pxi"
include "plastic.pxi"
include "memory_cap.pxi"
include "learning.pxi"
include "units.pxi"
include "class_factors.pxi"
include "state.pxi"
include "stream_freezing.pxi"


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
            return decouple(&self.tree, node, wanted)
        if stage == "rebuild":
            return reorder_and_rebuild(&self.tree, node, wanted)
        return restructure(&self.tree, node, wanted)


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
