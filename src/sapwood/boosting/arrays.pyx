"""The live ensemble as arrays, and back. `state.py` checks whatever comes in."""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

from sapwood.boosting.ensemble cimport (
    Class,
    Ensemble,
    BoostNode,
    add_leaf,
    class_of,
    current_value,
    ensemble_free,
    ensemble_new,
    ensemble_reserve,
    ensemble_take,
    set_scale,
    set_split,
)
from sapwood.boosting.fitting cimport note_of
from sapwood.boosting.losses cimport Slope
from sapwood.boosting.schedule cimport Booster, hold_codes, restore_row, resume_shadow
from sapwood.boosting.scoring cimport ScoringTrees
from sapwood.store.rows cimport row_at
from sapwood.store.update_log cimport log_end
from sapwood.tree.split cimport CategorySet, Split, set_codes, set_size

import numpy as np


# A node as it is saved. `subset` is the place of its set of categories, or -1.
cdef packed struct Saved:
    int32_t child
    int32_t column
    int32_t missing
    int32_t subset
    double low
    double high
    double gain
    double fitted
    double step
    double reach
    double floor
    double ceiling

NODE_FIELDS = np.dtype(
    [(name, "i4") for name in ("child", "column", "missing", "subset")]
    + [(name, "f8") for name in "low high gain fitted step reach floor ceiling".split()]
)


def read_facts(ScoringTrees learner not None):
    """All that is not a node or a row. A class is its code, rank, and rows then and since."""
    cdef Ensemble* e = learner.booster.live
    return {
        "width": e.width,
        "radius": e.scale.radius if e.witness_rows else 1.0,
        "base": [e.base[at] for at in range(e.outputs)],
        "classes": [
            [entry.code, entry.rank, entry.witness_rows, entry.added]
            for entry in e.classes[:e.class_count]
        ],
        "witness_rows": e.witness_rows,
        "witness_weight": e.witness_weight,
        "stale_rows": e.stale_rows,
        "stale_weight": e.stale_weight,
        "limit": e.limit,
        "l2_unit": e.scale.l2_unit,
        "witness_error": e.witness_error,
        "base_error": e.base_error,
        "wild_share": e.wild_share,
        "surprise": e.surprise,
    }


def read_scale(ScoringTrees learner not None):
    cdef dict scale = learner.booster.live.scale
    return {**scale, "damping": learner.booster.live.damping}


def find_slopes(
    ScoringTrees learner not None,
    const double[:, ::1] scores not None,
    const double[::1] targets not None,
):
    """By row and output: the gradient and the hessian that the loss gives for a unit of weight."""
    cdef const Ensemble* e = learner.booster.live
    cdef double[:, :, ::1] found = np.empty((targets.shape[0], e.outputs, 3))
    cdef Slope* slopes
    cdef Py_ssize_t row
    if (scores.shape[0], scores.shape[1]) != (targets.shape[0], e.outputs) or not e.outputs:
        raise ValueError("the scores do not suit the targets or the trees")
    for row in range(targets.shape[0]):
        slopes = <Slope*>&found[row, 0, 0]
        if e.outputs > 1:
            e.recipe.loss.class_slopes(&scores[row, 0], e.outputs, targets[row], slopes)
        else:
            slopes[0] = e.recipe.loss.slope(&e.scale, scores[row, 0], targets[row])
    return found.base[..., 0], found.base[..., 1]


def read_trees(ScoringTrees learner not None):
    """The nodes, each tree's root, and the sets of categories: each a count and then its codes."""
    cdef const Ensemble* e = learner.booster.live
    cdef Saved[::1] nodes = np.zeros(e.node_count, dtype=NODE_FIELDS)
    cdef const BoostNode* node
    cdef int32_t at
    sets = []
    for at in range(e.node_count):
        node = &e.nodes[at]
        nodes[at] = Saved(
            node.child, node.split.column, node.split.missing, -1, node.split.low, node.split.high,
            node.gain, node.fitted, node.step, node.reach, node.low, node.high,
        )
        if node.split.subset:
            nodes[at].subset = len(sets)
            sets.append(node.split.subset.count)
            sets += [code for code in set_codes(node.split.subset)[:node.split.subset.count]]
    roots = [e.roots[at] for at in range(e.trees)]
    return nodes.base, np.array(roots, dtype=np.int32), np.array(sets, dtype=np.int32)


def read_sums(ScoringTrees learner not None):
    """By node: a leaf's g, h and weight; and its value."""
    cdef const Ensemble* e = learner.booster.live
    cdef int64_t[:, ::1] sums = np.empty((e.node_count, 3), dtype=np.int64)
    cdef double[::1] values = np.empty(e.node_count)
    cdef int32_t at
    for at in range(e.node_count):
        sums[at, 0], sums[at, 1], sums[at, 2] = e.nodes[at].g, e.nodes[at].h, e.nodes[at].weight
        values[at] = e.values[at]
    return sums.base, values.base


def read_notes(ScoringTrees learner not None):
    """The places, in order of arrival, of the rows added since the witness; and their scores."""
    cdef const Booster* b = learner.booster
    cdef const uint32_t[::1] slots = learner.rows.slots()
    cdef Py_ssize_t row
    cdef const int64_t[::1] added = np.array([
        row
        for row in range(slots.shape[0])
        if row_at(b.store, slots[row]).weight and note_of(&b.notes, slots[row], b.live.parity)[0]
    ], dtype=np.int64)
    cdef double[:, ::1] scores = np.empty((added.shape[0], b.live.trees))
    for row in range(added.shape[0] if b.live.trees else 0):
        memcpy(
            &scores[row, 0], note_of(&b.notes, slots[added[row]], b.live.parity)[0],
            b.live.trees * sizeof(double),
        )
    return added.base, scores.base


def has_shadow(ScoringTrees learner not None):
    return learner.booster.shadow != NULL


def plant(
    ScoringTrees learner not None,
    facts,
    const Saved[::1] nodes not None,
    const int32_t[::1] roots not None,
    const int32_t[::1] sets not None,
):
    """Give a learner that has applied nothing these checked trees, with empty leaves."""
    cdef Booster* b = learner.booster
    cdef Ensemble* e = ensemble_new(&b.recipe, &b.store.pool, b.store.histories.rows)
    cdef Class* entry
    cdef int32_t at
    if not e:
        raise MemoryError
    ensemble_free(b.live, &b.spent_pages)
    b.live = e
    e.witness_rows, e.witness_weight = facts["witness_rows"], facts["witness_weight"]
    e.stale_rows, e.stale_weight = facts["stale_rows"], facts["stale_weight"]
    e.limit, e.surprise, e.wild_share = facts["limit"], facts["surprise"], facts["wild_share"]
    e.witness_error, e.base_error = facts["witness_error"], facts["base_error"]
    for code, rank, witness_rows, added in facts["classes"]:
        if rank < 0 and not added:
            continue  # a late class that has gone again: no row keeps its code from being reused
        entry = class_of(e, b.store.layout.labels, code)
        entry.rank, entry.witness_rows, entry.added = rank, witness_rows, added
        e.witness_classes += entry.rank >= 0
    if ensemble_reserve(e, facts["width"], nodes.shape[0]) < 0:
        raise MemoryError
    for at in range(e.outputs):
        e.base[at] = facts["base"][at]
    set_scale(e, facts["radius"], facts["l2_unit"])
    for at in range(nodes.shape[0]):
        plant_node(e, &nodes[at], &sets[nodes[at].subset] if nodes[at].subset >= 0 else NULL)
    for at in range(roots.shape[0]):
        e.roots[at] = roots[at]
    e.trees = roots.shape[0]
    hold_codes(b, True)


cdef int plant_node(Ensemble* e, const Saved* saved, const int32_t* codes) except -1:
    cdef int32_t at = add_leaf(e)
    cdef BoostNode* node = &e.nodes[at]
    cdef Split split = Split(saved.low, saved.high, saved.column, saved.missing, NULL)
    if codes:
        split.subset = <CategorySet*>ensemble_take(e, set_size(codes[0]))
        if not split.subset:
            raise MemoryError
        memcpy(<void*>split.subset, codes, set_size(codes[0]))
    node.gain, node.fitted, node.step = saved.gain, saved.fitted, saved.step
    node.reach, node.low, node.high = saved.reach, saved.floor, saved.ceiling
    if saved.child:
        set_split(e, at, &split, saved.child)
    else:
        e.values[at] = current_value(e, node)
    return 0


def count_rows(
    ScoringTrees learner not None,
    const int64_t[::1] added not None,
    const double[:, ::1] scores not None,
    int64_t work,
):
    """Add the store's rows, which have the slots from 1 in order, to the leaves just planted.

    Where the witness's error is not known, that of its rows that are still held stands in for it.
    """
    cdef Booster* b = learner.booster
    cdef const double* noted
    cdef double error, witness_error = 0, nothing = 0
    cdef Py_ssize_t passed = 0
    cdef uint32_t slot
    b.store.histories.applied = b.live.cursor = log_end(&b.store.histories.log)
    with nogil:
        for slot in range(1, b.store.last_slot + 1):
            noted = NULL
            if passed < added.shape[0] and added[passed] + 1 == slot:
                noted = &scores[passed, 0] if scores.shape[1] else &nothing
                passed += 1
            if row_at(b.store, slot).weight:
                error = restore_row(b, slot, noted)
                witness_error += 0 if noted else error
        if b.live.witness_error < 0:
            b.live.witness_error = witness_error
        resume_shadow(b, learner.threads)
    b.work = work - b.store.work
