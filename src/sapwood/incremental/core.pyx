"""Stream trees and their forest, compiled as one module. Start reading at `learning`."""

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
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcpy, memset

from sapwood.kernels.hashing cimport mix
from sapwood.kernels.intrinsics cimport bit_length, prefetch, rarely
from sapwood.kernels.memory cimport (
    Pool,
    allocate,
    pool_destroy,
    pool_give,
    pool_require,
    reallocate,
)
from sapwood.model.learner cimport Learner, row_in
from sapwood.model.smoothing cimport Descent, end_descent, pass_node, start_descent
from sapwood.table.cells cimport UNTYPED
from sapwood.table.schema cimport Layout, Schema
from sapwood.table.vocabulary cimport Lexicon, Vocabulary, precedes, word_at
from sapwood.tree cimport split as splits
from sapwood.tree.evidence cimport multiply, multiply_by_density, settle_odds
from sapwood.tree.flattening cimport Buffer, Flattener
from sapwood.tree.split cimport STOPS, CategorySet, Split, set_codes

from functools import partial

import numpy as np

from sapwood.incremental.options import ADAPTATIONS, PREDICTORS, REVISIONS
from sapwood.model.learner import smoothed
from sapwood.model.parameters import number, whole
from sapwood.model.threads import run_all, strides
from sapwood.store.class_weights import check_named_labels
from sapwood.table.schema import MAX_CLASSES, MAX_MAGNITUDE

include "storage.pxi"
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
include "forest.pxi"


cdef int open_tree(TreeState* tree, Schema schema, options, uint64_t seed) except -1:
    """Give a zeroed tree its settings. Many trees may share one schema."""
    if schema.labels is None:
        raise ValueError("a stream tree needs a schema with labels")
    megabytes = options.max_memory_mb
    tree.settings = vars(options) | {  # Cython fills each field from the entry of that name
        "revision": REVISIONS.index(options.revision),
        "adaptation": ADAPTATIONS.index(options.adaptation),
        "predictor": PREDICTORS.index(options.leaf_prediction),
        "max_depth": INT32_MAX if options.max_depth is None else options.max_depth,
        "max_bytes": INT64_MAX if megabytes is None else int(min(megabytes * 2**20, 2**62)),
    }
    tree.features.layout, tree.features.random = &schema.layout, seed
    tree.features.max_multiway = options.max_multiway or 0
    return 0


@cython.final
cdef class StreamLearner(WeighingLearner):
    """With a `subset`, each node watches that many columns, drawn at random from `seed`."""

    cdef TreeState tree
    cdef Units units
    cdef bint smooths

    def __cinit__(self, schema, options, uint32_t subset=0, uint64_t seed=0):
        open_tree(&self.tree, schema, options, seed)
        self.tree.features.subset, self.units = subset, new_units()
        # Naive Bayes has probabilities of its own.
        self.smooths = options.shrinkage == "auto" and options.leaf_prediction == "majority"

    def __dealloc__(self):
        clear(&self.tree)

    cdef int learn_row(self, const double* x, double target, double weight) except -1 nogil:
        weight = weigh(self, <int32_t>target, weight)
        cdef double factor = note_weight(&self.units, weight) if weight else 1
        if factor != 1:
            rescale(&self.tree, factor)
        return learn(&self.tree, x, <int32_t>target, in_rows(&self.units, weight))

    cdef double predict_row(self, const double* x) noexcept nogil:
        cdef int32_t label = predict(&self.tree, x)
        return NAN if label < 0 else label

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        if self.smooths:
            smooth_proba(&self.tree, x, out)
        else:
            add_proba(&self.tree, x, 1, out)

    def flatten(self, along=None):
        flattener = Flattener(self.schema, along)
        add_tree(flattener, &self.tree, 1)
        flat = flattener.finish("single", "entropy", bayes=self.tree.settings.predictor != MAJORITY)
        if self.smooths:
            flat = smoothed(flat, self.schema, flat.nodes["weight"].copy())
        return in_given_weights(flat, &self.units)

    def events(self):
        return self.tree.events

    def count_bytes(self):
        """What the memory cap is compared with."""
        return self.tree.node_memory.bytes + self.tree.features.observer_memory.bytes

    def state(self):
        return tree_state(&self.tree) | units_state(&self.units)

    def restore(self, state):
        tree_restore(&self.tree, state)
        self.units = read_units(state)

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
