# An ensemble as arrays, and back. `state.py` checks whatever comes in.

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
    int64_t g
    int64_t h
    int64_t weight

# A `Guess` as it is saved. `row` is a place among the rows held, in order of arrival.
cdef packed struct SavedGuess:
    int32_t row
    int32_t label
    double answer

NODE_FIELDS = np.dtype(
    [(name, "i4") for name in ("child", "column", "missing", "subset")]
    + [(name, "f8") for name in "low high gain fitted step reach floor ceiling".split()]
    + [(name, "i8") for name in ("g", "h", "weight")]
)
GUESS_FIELDS = np.dtype([("row", "i4"), ("label", "i4"), ("answer", "f8")])


# Reading

def read_ensemble(BoostedTrees learner not None, bint of_shadow=False):
    """A class is its code, its rank, and its rows then and since. `added` are the places of the
    rows that came after the witness.
    """
    cdef Ensemble* e = learner.booster.shadow if of_shadow else learner.booster.live
    if not e:
        return None
    nodes, sets = read_nodes(e)
    added, leads = read_leads(learner, e)
    return {
        "width": e.width,
        "radius": e.scale.radius if e.witness_rows else 1.0,
        "base": [e.base[at] for at in range(e.outputs)],
        "classes": [
            [entry.code, entry.rank, entry.witness_rows, entry.added, entry.weight]
            for entry in e.classes[:e.class_count]
        ],
        "plans": [e.plans[at] for at in range(e.members)],
        "witness_rows": e.witness_rows,
        "witness_weight": e.witness_weight,
        "stale_rows": e.stale_rows,
        "stale_weight": e.stale_weight,
        "limit": e.limit,
        "l2_unit": e.scale.l2_unit,
        "witness_error": e.witness_error,
        "base_error": e.base_error,
        "wild_share": e.wild_share,
        "optimism": e.optimism,
        "surprise": e.surprise,
        "fit_work": e.fit_work,
        "nodes": nodes,
        "roots": np.array([e.roots[at] for at in range(e.trees)], dtype=np.int32),
        "sets": sets,
        "added": added,
        "leads": leads,
        "held_out": place_guesses(learner, e.held_out, 0, e.held_out_count, e.held_out_count),
    }


cdef read_nodes(const Ensemble* e):
    """And the sets of categories: each a count and then its codes."""
    cdef Saved[::1] nodes = np.zeros(e.node_count, dtype=NODE_FIELDS)
    cdef const BoostNode* node
    cdef int32_t at
    sets = []
    for at in range(e.node_count):
        node = &e.nodes[at]
        nodes[at] = Saved(
            node.child, node.split.column, node.split.missing, -1, node.split.low, node.split.high,
            node.gain, node.fitted, node.step, node.reach, node.low, node.high, node.g, node.h,
            node.weight,
        )
        if node.split.subset:
            nodes[at].subset = len(sets)
            sets.append(node.split.subset.count)
            sets += [code for code in set_codes(node.split.subset)[:node.split.subset.count]]
    return nodes.base, np.array(sets, dtype=np.int32)


cdef read_leads(BoostedTrees learner, const Ensemble* e):
    cdef const Booster* b = learner.booster
    cdef const uint32_t[::1] slots = learner.rows.slots()
    cdef Py_ssize_t row
    cdef const int64_t[::1] added = np.array([
        row
        for row in range(slots.shape[0])
        if row_at(b.store, slots[row]).weight and lead_of(b, e, slots[row])
    ], dtype=np.int64)
    cdef double[:, ::1] leads = np.empty((added.shape[0], e.outputs))
    for row in range(added.shape[0] if e.outputs else 0):
        memcpy(&leads[row, 0], lead_of(b, e, slots[added[row]]), 8 * e.outputs)
    return added.base, leads.base


cdef inline bint is_held(const Booster* b, const Guess* guess) noexcept:
    return (
        row_at(b.store, guess.slot).died == ALIVE
        and serial_of(b.store, guess.slot) == guess.serial
    )


cdef place_guesses(BoostedTrees learner, const Guess* ring, int64_t begin, int64_t end, int size):
    """Those of the rows that are still held, as they are saved."""
    cdef SavedGuess[::1] found = np.empty(end - begin, GUESS_FIELDS)
    cdef int32_t[::1] places = np.empty(learner.store.last_slot + 1, np.int32)
    cdef const Guess* guess
    cdef int64_t at, count = 0
    if begin < end:
        places.base[learner.rows.slots()] = np.arange(learner.store.rows, dtype=np.int32)
    for at in range(begin, end):
        guess = ring + at % size
        if is_held(learner.booster, guess):
            found[count] = SavedGuess(places[guess.slot], guess.label, guess.answer)
            count += 1
    return found.base[:count]


def read_arrivals(BoostedTrees learner not None):
    cdef const Booster* b = learner.booster
    return place_guesses(learner, b.arrivals, max(b.arrived - RECENT, 0), b.arrived, RECENT)


def read_outcomes(BoostedTrees learner not None, bint of_arrivals):
    """The guesses for the rows held out, or for the latest new rows, without a pass over all rows.

    Each is the row's target and given weight, and the guess's label and answer.
    """
    cdef const Booster* b = learner.booster
    cdef int64_t at, count = 0, end = b.arrived if of_arrivals else b.live.held_out_count
    cdef int64_t begin = max(end - RECENT, 0) if of_arrivals else 0
    cdef double[:, ::1] found = np.empty((end - begin, 4))
    cdef const Guess* guess
    for at in range(begin, end):
        guess = b.arrivals + at % RECENT if of_arrivals else b.live.held_out + at
        if is_held(b, guess):
            found[count, 0] = row_at(b.store, guess.slot).target
            found[count, 1] = given_weight_of(b.store, guess.slot)
            found[count, 2], found[count, 3] = guess.label, guess.answer
            count += 1
    return found.base[:count].T


def read_scale(BoostedTrees learner not None):
    return learner.booster.live.scale


def read_values(BoostedTrees learner not None):
    """What each node adds to the raw score now."""
    cdef const Ensemble* e = learner.booster.live
    return np.array([e.values[at] for at in range(e.node_count)])


def find_slopes(
    BoostedTrees learner not None,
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


def has_shadow(BoostedTrees learner not None):
    return learner.booster.shadow != NULL


def complete_shadow(BoostedTrees learner not None):
    try:
        with nogil:
            ready_shadow(learner.booster, learner.threads)
    except BaseException:
        drop_shadow(learner.booster)  # the next update starts another
        raise


# Writing, into a learner whose store has its rows in the slots from 1, in order

def plant(BoostedTrees learner not None, saved, bint as_shadow=False):
    """Give the learner a checked ensemble, which has seen every one of those rows."""
    cdef Booster* b = learner.booster
    cdef Ensemble* e = ensemble_new(&b.recipe, &b.store.pool, b.store.histories.rows)
    cdef Class* entry
    cdef int32_t at
    if not e:
        raise MemoryError
    b.store.histories.applied = e.cursor = log_end(&b.store.histories.log)
    if as_shadow:
        e.parity = not b.live.parity
        b.shadow, b.replayed = e, e.cursor
        set_pace(b)
    else:
        ensemble_free(b.live, &b.spent_pages)
        b.live = e
    e.witness_rows, e.witness_weight = saved["witness_rows"], saved["witness_weight"]
    e.stale_rows, e.stale_weight = saved["stale_rows"], saved["stale_weight"]
    e.limit, e.surprise, e.wild_share = saved["limit"], saved["surprise"], saved["wild_share"]
    e.witness_error, e.base_error = saved["witness_error"], saved["base_error"]
    e.optimism, e.fit_work = saved["optimism"], saved["fit_work"]
    for code, rank, witness_rows, added, weight in saved["classes"]:
        if rank < 0 and not added:
            continue  # a late class that has gone again: no row keeps its code from being reused
        entry = class_of(e, b.store.layout.labels, code)
        entry[0] = Class(code, rank, witness_rows, added, weight)
        e.witness_classes += entry.rank >= 0
    for plan in saved["plans"]:
        e.plans[e.members] = plan
        e.members += 1
    if reserve_outputs(e, saved["width"]) < 0:
        raise MemoryError
    for at in range(e.outputs):
        e.base[at] = saved["base"][at]
    set_scale(e, saved["radius"], saved["l2_unit"])
    plant_trees(e, saved["nodes"], saved["roots"], saved["sets"])
    hold_codes(b, e, True)
    plant_rows(b, e, saved["added"], saved["leads"])
    e.held_out = <Guess*>ensemble_take(e, len(saved["held_out"]) * sizeof(Guess))
    if not e.held_out:
        raise MemoryError
    e.held_out_count = len(saved["held_out"])
    plant_guesses(b, saved["held_out"], e.held_out)


cdef int plant_trees(
    Ensemble* e, const Saved[::1] nodes, const int32_t[::1] roots, const int32_t[::1] sets
) except -1:
    cdef int32_t at
    if reserve_trees(e, roots.shape[0], nodes.shape[0]) < 0:
        raise MemoryError
    for at in range(nodes.shape[0]):
        plant_node(e, &nodes[at], &sets[nodes[at].subset] if nodes[at].subset >= 0 else NULL)
    for at in range(roots.shape[0]):
        e.roots[at] = roots[at]
    e.trees = roots.shape[0]
    find_values(e)
    return 0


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
    node.g, node.h, node.weight = saved.g, saved.h, saved.weight
    if saved.child:
        set_split(e, at, &split, saved.child)
    return 0


cdef void find_values(Ensemble* e) noexcept:
    cdef int32_t member, at, first, tree = 0
    cdef double damping
    for member in range(e.members):
        first, damping = e.roots[tree], damping_of(e, &e.plans[member])
        tree += e.plans[member].rounds * e.outputs
        for at in range(first, e.roots[tree] if tree < e.trees else e.node_count):
            if not e.nodes[at].child:
                e.values[at] = e.plans[member].share * current_value(e, &e.nodes[at], damping)


cdef int plant_rows(
    Booster* b, Ensemble* e, const int64_t[::1] added, const double[:, ::1] leads
) except -1:
    cdef const double* lead
    cdef Py_ssize_t passed = 0, count = 0
    cdef uint32_t slot
    for slot in range(1, b.store.last_slot + 1):
        lead = NULL
        if passed < added.shape[0] and added[passed] + 1 == slot:
            lead = &leads[passed, 0] if e.outputs else e.base
            passed += 1
        if row_at(b.store, slot).weight:
            restore_row(b, e, slot, lead)
            e.slots[count] = slot
            count += 1
    return 0


cdef int plant_guesses(Booster* b, const SavedGuess[::1] saved, Guess* place) except -1:
    """Without a place, they join the arrivals."""
    cdef Guess* guess
    cdef uint32_t slot
    cdef Py_ssize_t at
    for at in range(saved.shape[0]):
        guess, slot = place + at if place else next_arrival(b), saved[at].row + 1
        guess[0] = Guess(serial_of(b.store, slot), slot, saved[at].label, saved[at].answer)
    return 0


def finish_loading(BoostedTrees learner not None, arrivals, int64_t work):
    learner.find_directions()
    plant_guesses(learner.booster, arrivals, NULL)
    if not learner.booster.shadow:
        complete_shadow(learner)
    learner.booster.work, learner.unsettled = work - learner.store.work, False


def fill_leaves(BoostedTrees learner not None):
    """For an ensemble that was stored without its sums: add its rows to its empty leaves.

    Where the witness's error is not known, that of its rows that are still held stands in for it.
    """
    cdef Booster* b = learner.booster
    cdef Ensemble* e = b.live
    cdef double error, witness_error = 0
    cdef int32_t at
    with nogil:
        for at in range(e.slot_count):
            error = count_stored(b, e, e.slots[at], 1, False)
            if not lead_of(b, e, e.slots[at]):
                witness_error += error * row_at(b.store, e.slots[at]).weight / e.scale.weight_unit
    if e.witness_error < 0:
        e.witness_error = witness_error


def shift_steps(BoostedTrees learner not None, const int64_t[:, :] surplus not None):
    """Give each leaf the value that it would have with this much more g and h, by node."""
    cdef Ensemble* e = learner.booster.live
    cdef BoostNode* leaf
    cdef int32_t at
    for at in range(min(e.node_count, surplus.shape[1])):
        leaf = &e.nodes[at]
        leaf.step += live_step(&e.scale, leaf.g, leaf.h) - live_step(
            &e.scale, leaf.g + surplus[0, at], leaf.h + surplus[1, at]
        )
    find_values(e)
