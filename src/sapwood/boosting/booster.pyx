"""A live ensemble as a learner that predicts. The parts in `live/` keep it current, and save it."""

from libc.math cimport NAN, log
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from sapwood.boosting.ensemble cimport (
    ABSENT,
    EVERY_BIT,
    MAX_CLASSES,
    MAX_MEMBERS,
    OTHER_BIT,
    BoostNode,
    Class,
    PackedNode,
    Plan,
    add_leaf,
    class_of,
    current_value,
    damping_of,
    ensemble_free,
    ensemble_new,
    ensemble_take,
    reserve_outputs,
    reserve_trees,
    set_scale,
    set_split,
    staleness,
    tunes_on,
)
from sapwood.boosting.fitting cimport fit_begin, fit_end, fit_finish, fit_run
from sapwood.boosting.losses cimport (
    G_SCALE,
    Batch,
    BatchTotals,
    LossKind,
    Slope,
    Sums,
    live_step,
    to_integer,
)
from sapwood.boosting.surprise cimport allowance, emphasis, surprise_of
from sapwood.kernels.exact cimport exact_add, exact_free, exact_value
from sapwood.kernels.intrinsics cimport prefetch, rarely
from sapwood.kernels.memory cimport (
    allocate,
    pool_give,
    pool_require,
    pool_trim,
)
from sapwood.kernels.pausing cimport UNLIMITED
from sapwood.store.keys cimport Key, same_key
from sapwood.store.rows cimport (
    ALIVE,
    History,
    Row,
    RowStore,
    given_weight_of,
    key_of,
    read_row,
    release_rows,
    row_at,
    serial_of,
)
from sapwood.store.sparse cimport sparse_destroy, sparse_get, sparse_set
from sapwood.store.update_log cimport DELETION, log_end, log_read
from sapwood.table.vocabulary cimport Lexicon, count_use
from sapwood.tree.flattening cimport Flattener
from sapwood.tree.link cimport LOGISTIC, SOFTMAX, apply_link
from sapwood.tree.split cimport CategorySet, Split, branch, set_codes, set_size, tests_category

import numpy as np

from sapwood.tree.flat import LINKS
from sapwood.tree.flattening import no_trees

include "live/row_path.pxi"
include "live/schedule.pxi"
include "live/arrays.pxi"


cdef Recipe recipe_of(settings) except *:
    cdef Recipe recipe
    memset(&recipe, 0, sizeof(Recipe))
    recipe.loss = (<LossKind?>settings.loss).make(settings.loss_parameter)
    recipe.plain, recipe.effort = vars(settings.plain), vars(settings.effort)
    for shape in settings.shapes[:MAX_MEMBERS]:
        recipe.shapes[recipe.shape_count] = vars(shape)
        recipe.shape_count += 1
    recipe.auto_rate, recipe.auto_leaf = settings.auto_rate, settings.auto_leaf
    recipe.max_depth, recipe.max_bins = settings.max_depth, settings.max_bins
    recipe.l2_regularization, recipe.seed = settings.l2_regularization, settings.seed
    recipe.epsilon, recipe.responsiveness = settings.epsilon, settings.responsiveness
    recipe.worst_case = settings.schedule == "worst-case"
    return recipe


cdef void score_classes(
    const Ensemble* e, const double* x, double* scores, int32_t* codes
) noexcept nogil:
    """The raw score and the code of each of the ensemble's classes."""
    cdef double[MAX_CLASSES] by_output
    cdef int32_t at, output
    score_row(e, x, by_output)
    for at in range(e.class_count):
        output, codes[at] = output_of(e, &e.classes[at]), e.classes[at].code
        scores[at] = by_output[output] if output >= 0 else constant_score(e, &e.classes[at])


cdef class ScoringTrees(KeyedLearner):
    def __cinit__(self, schema, settings):
        cdef Recipe recipe = recipe_of(settings)
        if settings.loss.classifies == (self.schema.labels is None):
            raise ValueError("the loss does not suit the kind of model")
        self.settings = settings
        self.hold(RowStore(self.schema, settings, packs=True))
        self.booster = booster_new(&recipe, self.store)

    def __dealloc__(self):
        booster_free(self.booster)

    cdef void proba_row(self, const double* x, double* out) noexcept nogil:
        cdef const Ensemble* e = self.booster.live
        cdef double[MAX_CLASSES] scores
        cdef int32_t[MAX_CLASSES] codes
        score_classes(e, x, scores, codes)
        if e.class_count == 2:
            scores[0] = scores[1] - scores[0]
        apply_link(LOGISTIC if e.class_count == 2 else SOFTMAX, scores, e.class_count, codes, out)

    cdef double predict_row(self, const double* x) noexcept nogil:
        cdef const Ensemble* e = self.booster.live
        cdef double score, answer = NAN
        if self.schema.layout.labels:
            answer = self.predict_by_vote(x)
        elif e.outputs:
            score_row(e, x, &score)
            apply_link(e.recipe.loss.link, &score, 1, NULL, &answer)
        return answer

    def flatten(self, along=None):
        cdef const Ensemble* e = self.booster.live
        cdef Flattener flattener = Flattener(self.schema, along)
        cdef int32_t at, output
        cdef int32_t[::1] places = np.zeros(e.outputs + 1, dtype=np.int32)  # by output, in `base`
        if not e.witness_rows:
            return no_trees(self.schema)
        link, base, labels = LINKS[e.recipe.loss.link], [e.base[0] if e.outputs else 0.0], []
        if self.schema.labels is not None:
            link, labels = "softmax", self.schema.labels.codes()
            base, place_of = [ABSENT] * len(labels), {code: at for at, code in enumerate(labels)}
            for at in range(e.class_count):
                place, output = place_of[e.classes[at].code], output_of(e, &e.classes[at])
                base[place] = e.base[output] if output >= 0 else constant_score(e, &e.classes[at])
                if output >= 0 and len(labels) > 2:
                    places[output] = place
            if len(labels) == 2:
                link, base = "logistic", [base[1] - base[0]]
        add_trees(e, flattener, &places[0])
        return flattener.finish("summed", "gain", link=link, base=base, labels=labels)

    def freezing_pays(self, rows):
        return rows >= 500

    @property
    def plans(self):
        cdef const Ensemble* e = self.booster.live
        return [e.plans[at] for at in range(e.members)]

    @property
    def progress(self):
        """The share of the fit under way that is done, at least. Any thread may ask at any time."""
        cdef const Fit* fit = &self.booster.fit
        return min(fit.passed / max(<double>(fit.bound - fit.fixed_work), 1.0), 1.0)

    def count_nodes(self):
        return self.booster.live.node_count


cdef int add_trees(const Ensemble* e, Flattener flattener, const int32_t* places) except -1:
    """An inner node's value is the mean over the rows that are below it now."""
    cdef double[::1] weights = np.empty(e.node_count), values = np.empty(e.node_count)
    cdef const void* children[2]
    cdef const BoostNode* node
    cdef int32_t tree, at, child
    cdef double share
    for at in range(e.node_count - 1, -1, -1):
        child = e.nodes[at].child
        if child:
            weights[at] = weights[child] + weights[child + 1]
            share = weights[child] / weights[at] if weights[at] else 0.5
            values[at] = share * values[child] + (1 - share) * values[child + 1]
        else:
            weights[at] = e.nodes[at].weight / G_SCALE * e.scale.weight_unit
            values[at] = e.values[at]
    for tree in range(e.trees):
        flattener.add_tree(e.nodes + e.roots[tree], 1)
        while flattener.next_node():
            node = <const BoostNode*>flattener.node
            at = node - e.nodes
            flattener.set_weight(weights[at])
            flattener.add_answer(places[tree % e.outputs], values[at], values[at])
            if node.child:
                children[0], children[1] = e.nodes + node.child, e.nodes + node.child + 1
                flattener.add_split(&node.split, children, node.gain)
    return 0
