# How a fit chooses its members: their shapes, their rounds and their shares.
#
# Some rows are held out. Each shape is *probed*: boosted quickly on the other rows, until the loss
# on the held-out ones stops falling. Forward selection (Caruana et al., 2004) then blends the
# probes, and those in the blend become the members, which are fitted on all the rows at a lower
# rate.
#
# The held-out rows are runs of neighbours, by time and then by key. Scattered rows would reward a
# model that memorises wherever neighbours are alike, and the rows that come next would suffer for
# it.

cdef enum:
    FOLDS = 5
    RUNS = 10                # of neighbours, in each fold
    FEWEST_GROUPS = 25       # with fewer, a group is longer than two runs
    FOLD_SCORES = 1 << 23    # several folds may keep this many scores between them
    MOST_TREES = 8000        # of a member or a probe, so that many classes get fewer rounds
    ROUNDS_ANYWAY = 100      # but no fewer than these
    MOST_ROUNDS = 10000
    MOST_GUESSES = 10000     # of held-out rows, that an ensemble keeps
    LOSS_WORK = 20           # for one score

cdef double LEAST_PROGRESS = 1e-5  # of a round, as a share of the probe's gain so far
cdef double MOST_OPTIMISM = 10

cdef Step[7] TUNING = [
    hold_out, place_scores, next_probe, next_pick, keep_guesses, write_plans, NULL
]
cdef Step[6] PROBE = [next_start, judge_round, next_probe_round, sum_probe_errors, end_probe, NULL]
cdef Step[3] FOLD_START = [clear_errors, start_member, NULL]
cdef Step[3] PROBE_ROUND = [next_fold, judge_round, NULL]
cdef Step[2] FOLD_ROUND = [add_round, NULL]
cdef Step[3] JUDGING = [find_probe_loss, keep_if_best, NULL]
cdef Step[3] PICK = [next_candidate, end_pick, NULL]
cdef Step[3] CANDIDATE = [find_blend_loss, compare_blend, NULL]


cdef inline bint tunes(const Fit* fit) noexcept nogil:
    return tunes_on(fit.recipe, fit.rows.count)


cdef void lay_out_tuning(Fit* fit, Workspace* space, size_t outputs) noexcept nogil:
    """This comes last: most fits use one fold, and pages that nothing touches cost no memory."""
    cdef size_t rows = fit.rows.count * tunes(fit), one_fold = rows * outputs
    cdef size_t scores = max(one_fold, min(FOLDS * one_fold, <size_t>FOLD_SCORES))
    # A fold can be too large by one short run, or by a row for each of its long ones.
    cdef size_t held_out = scores // FOLDS + scores // (FOLDS * FEWEST_GROUPS)
    held_out += FOLDS * RUNS * outputs
    cdef size_t total = scores + min(FOLDS * rows, scores) + fit.recipe.shape_count * held_out
    cdef Tuner* t = &fit.tuner
    if not rows:
        return
    t.order = <uint32_t*>carve_lines(space, 4 * rows)
    t.spare = <uint32_t*>carve_lines(space, 4 * rows)
    t.courses = <Course*>carve_lines(space, fit.rows.width * sizeof(Course))
    fit.rows.folds = <uint8_t*>carve_lines(space, rows)
    t.scores = <double*>carve_lines(space, 8 * total)


cdef Outcome place_scores(Fit* fit) noexcept nogil:
    """Now that the folds are known, their errors and the probes' scores follow without a gap."""
    cdef Tuner* t = &fit.tuner
    cdef size_t rows = <size_t>t.fold_count * fit.rows.count, outputs = fit.member.result.outputs
    cdef int32_t at
    t.errors = t.scores + rows * outputs
    for at in range(fit.recipe.shape_count):
        t.probes[at].scores = t.errors + rows + outputs * t.held_out * at
    return NEXT


cdef inline int32_t most_rounds(double outputs) noexcept nogil:
    return max(<int32_t>(MOST_TREES / outputs), <int32_t>ROUNDS_ANYWAY)


cdef inline int32_t most_picks(const Fit* fit, double outputs) noexcept nogil:
    return min(fit.recipe.effort.picks, max(<int32_t>(MOST_TREES / outputs) // ROUNDS_ANYWAY, 1))


cdef Plan probe_of(const Fit* fit, int32_t shape, double outputs) noexcept nogil:
    cdef Plan plan = suit_plan(fit, fit.recipe.shapes[shape])
    plan.learning_rate = max(plan.learning_rate, fit.recipe.effort.probe_rate)
    plan.share, plan.rounds = 1, min(fit.recipe.effort.probe_rounds, most_rounds(outputs))
    return plan


cdef Plan member_of(const Fit* fit, int32_t shape, int32_t probed, double outputs) noexcept nogil:
    """It goes a little further than its probe did in `probed` rounds, and in smaller steps."""
    cdef const Effort* effort = &fit.recipe.effort
    cdef Plan plan = suit_plan(fit, fit.recipe.shapes[shape])
    cdef double way = effort.stretch * probed * probe_of(fit, shape, outputs).learning_rate
    cdef double rounds = ceil(way / plan.learning_rate - 1e-9)
    plan.rounds = <int32_t>min(max(rounds, 1.0), <double>MOST_ROUNDS)
    if fit.recipe.auto_rate and probed:
        plan.rounds = min(max(plan.rounds, effort.least_rounds), most_rounds(outputs))
        if plan.rounds != rounds:
            plan.learning_rate = way / plan.rounds
    return plan


cdef double tuning_work(const Fit* fit, double outputs, double bins, double width) noexcept nogil:
    """The most that the probes still to come and the members may cost."""
    cdef double tree, work = 0, members = 0, dearest = 0
    cdef int32_t shape, folds = fit.tuner.fold_count or count_folds(fit, fit.rows.count, outputs)
    cdef Plan plan
    for shape in range(fit.recipe.shape_count):
        plan = probe_of(fit, shape, outputs)
        tree = tree_work(fit, &plan, bins, width)
        if shape < fit.tuner.shape:
            plan.rounds = fit.tuner.probes[shape].rounds
        else:
            work += folds * plan.rounds * tree
        tree *= member_of(fit, shape, plan.rounds, outputs).rounds
        members, dearest = members + tree, max(dearest, tree)
    return outputs * (work + min(members, most_picks(fit, outputs) * dearest))


cdef Outcome tune(Fit* fit) noexcept nogil:
    """A probe keeps only the round at hand."""
    cdef Ensemble* e = fit.member.result
    if reserve_trees(e, e.outputs, e.outputs * (2 * <int64_t>fit.grower.max_leaves - 1)) < 0:
        return NO_MEMORY
    fit.tuner.member_scores, fit.tuner.member_errors = fit.member.scores, fit.member.errors
    limit_single_rows(fit)
    return take(fit, TUNING)


cdef void limit_single_rows(Fit* fit) noexcept nogil:
    """No probe can predict a row that is like no other. If that row decided, a constant would win.

    So weights are truncated as in importance sampling (Ionides, 2008). Under the exp link a row's
    loss also grows with its target, and one with a quarter of all the targets' sum is left out.
    """
    cdef const Ensemble* e = fit.member.result
    cdef double weight = e.witness_weight / weight_unit(e)
    fit.tuner.heaviest = weight / sqrt(fit.rows.count)
    fit.tuner.wild = weight * exp(e.base[0]) / 4 if e.recipe.loss.link == EXP else INFINITY


# Probes. All folds take each round together, and are judged by the sum of their losses.

cdef Outcome next_probe(Fit* fit) noexcept nogil:
    cdef Ensemble* e = fit.member.result
    cdef Tuner* t = &fit.tuner
    cdef double work = tuning_work(fit, e.outputs, fit.bins.total_bins, fit.bins.bundle_count)
    fit.bound = <int64_t>min(fit.fixed_work + fit.passed + work, 4e18)
    t.round, t.fold, t.least = 0, 0, INFINITY
    if t.shape == fit.recipe.shape_count:
        return NEXT
    fit.member.plan = e.plans[0] = probe_of(fit, t.shape, e.outputs)
    return repeat(fit, PROBE)


cdef inline bint take_next_fold(Fit* fit) noexcept nogil:
    """False after the last, and then it begins again."""
    cdef Tuner* t = &fit.tuner
    cdef size_t skipped = <size_t>t.fold * fit.rows.count
    if t.fold == t.fold_count:
        t.fold = 0
        return False
    fit.member.fold, fit.member.round = t.fold, t.round
    fit.member.scores = t.scores + skipped * fit.member.result.outputs
    fit.member.errors = t.errors + skipped
    t.fold += 1
    return True


cdef Outcome next_start(Fit* fit) noexcept nogil:
    return repeat(fit, FOLD_START) if take_next_fold(fit) else NEXT


cdef Outcome clear_errors(Fit* fit) noexcept nogil:
    return in_order(fit, zero_errors, fit.rows.count, 1)


cdef void zero_errors(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    memset(fit.member.errors + begin, 0, (end - begin) * sizeof(double))


cdef Outcome next_probe_round(Fit* fit) noexcept nogil:
    """A probe that has gained for long gains slowly, and chance can hide that for longer."""
    cdef Tuner* t = &fit.tuner
    cdef int32_t best = t.probes[t.shape].rounds
    cdef int32_t patience = max(fit.recipe.effort.patience, best // 5)
    if t.round == min(fit.member.plan.rounds, best + patience):
        return NEXT
    return repeat(fit, PROBE_ROUND)


cdef Outcome next_fold(Fit* fit) noexcept nogil:
    cdef Ensemble* e = fit.member.result
    e.trees, e.node_count, e.page_used = 0, 0, sizeof(Page)
    if take_next_fold(fit):
        return repeat(fit, FOLD_ROUND)
    fit.tuner.round += 1
    return NEXT


cdef Outcome judge_round(Fit* fit) noexcept nogil:
    return take(fit, JUDGING)


cdef inline Outcome on_held_out(Fit* fit, Task task, int64_t cost) noexcept nogil:
    """One lane sums them in their fixed order, so that rounding is the same in every fit."""
    fit.tuner.loss = 0
    return in_order(fit, task, fit.tuner.held_out, cost * fit.member.result.outputs)


cdef inline void read_scores(const Fit* fit, uint32_t row, double* scores) noexcept nogil:
    """From the fold that holds the row out."""
    cdef size_t output, outputs = fit.member.result.outputs, rows = fit.rows.count
    for output in range(outputs):
        scores[output] = fit.tuner.scores[(fit.rows.folds[row] * outputs + output) * rows + row]


cdef inline double loss_at(const Ensemble* e, const double* scores, double y) noexcept nogil:
    if e.recipe.loss.value:
        return e.recipe.loss.value(&e.scale, scores, e.outputs, y)
    return e.recipe.loss.slope(&e.scale, scores[0], y).error


cdef inline double weighted_loss(const Fit* fit, uint32_t row, const double* scores) noexcept nogil:
    """A regressor's counts from the base score's, or one wild target would drown all the others."""
    cdef const Ensemble* e = fit.member.result
    cdef double loss = loss_at(e, scores, fit.rows.targets[row])
    if share_of(fit, row) * fit.rows.targets[row] > fit.tuner.wild:
        return 0
    if e.recipe.loss.link != LOGISTIC:
        loss -= loss_at(e, e.base, fit.rows.targets[row])
    return min(share_of(fit, row), fit.tuner.heaviest) * loss


cdef Outcome find_probe_loss(Fit* fit) noexcept nogil:
    return on_held_out(fit, add_probe_losses, LOSS_WORK)


cdef void add_probe_losses(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef double* scores = fit.member.result.scores
    cdef int64_t at
    for at in range(begin, end):
        read_scores(fit, fit.tuner.spare[at], scores)
        fit.tuner.loss += weighted_loss(fit, fit.tuner.spare[at], scores)


cdef Outcome keep_if_best(Fit* fit) noexcept nogil:
    cdef Tuner* t = &fit.tuner
    if not t.round:
        t.first = t.loss
    elif not t.loss < t.least - LEAST_PROGRESS * (t.first - t.least):
        return NEXT
    t.least, t.probes[t.shape].rounds = t.loss, t.round
    return on_held_out(fit, keep_scores, 2)


cdef void keep_scores(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef double* kept = fit.tuner.probes[fit.tuner.shape].scores
    cdef int64_t at
    for at in range(begin, end):
        read_scores(fit, fit.tuner.spare[at], kept + at * fit.member.result.outputs)


cdef Outcome sum_probe_errors(Fit* fit) noexcept nogil:
    memset(fit.tuner.sums, 0, sizeof(fit.tuner.sums))
    return in_order(fit, add_probe_errors, fit.rows.count, 4 * fit.tuner.fold_count)


cdef void add_probe_errors(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Tuner* t = &fit.tuner
    cdef double* sums
    cdef int64_t at, row, fold
    for at in range(begin, end):
        row = t.order[at]
        for fold in range(t.fold_count):
            sums = t.sums[fit.rows.folds[row] == fold]
            sums[0] += share_of(fit, row) * t.errors[fold * fit.rows.count + row]
            sums[1] += share_of(fit, row)


cdef Outcome end_probe(Fit* fit) noexcept nogil:
    """A wild row on one side can make the ratio anything, so it is kept within reason."""
    cdef Tuner* t = &fit.tuner
    cdef double ratio = t.sums[1][0] / t.sums[1][1] / (t.sums[0][0] / t.sums[0][1])
    t.probes[t.shape].optimism = min(ratio, MOST_OPTIMISM) if ratio > 1 else 1
    t.shape += 1
    return NEXT


# The blend. Each pick adds the probe that helps most, which may be one that it has already.

cdef Outcome next_pick(Fit* fit) noexcept nogil:
    cdef Tuner* t = &fit.tuner
    if t.picks == most_picks(fit, fit.member.result.outputs):
        return NEXT
    t.shape, t.chosen, t.first = 0, 0, INFINITY
    return repeat(fit, PICK)


cdef Outcome next_candidate(Fit* fit) noexcept nogil:
    if fit.tuner.shape == fit.recipe.shape_count:
        return NEXT
    fit.tuner.probes[fit.tuner.shape].picks += 1
    return repeat(fit, CANDIDATE)


cdef inline void blend(const Fit* fit, int64_t at, double* scores) noexcept nogil:
    """The scores of one held-out row, by the picks so far."""
    cdef int32_t output, shape, picks = 0, outputs = fit.member.result.outputs
    cdef const Probe* probe
    memset(scores, 0, outputs * sizeof(double))
    for shape in range(fit.recipe.shape_count):
        probe = &fit.tuner.probes[shape]
        picks += probe.picks
        for output in range(outputs if probe.picks else 0):
            scores[output] += probe.picks * probe.scores[at * outputs + output]
    for output in range(outputs):
        scores[output] /= picks


cdef Outcome find_blend_loss(Fit* fit) noexcept nogil:
    return on_held_out(fit, add_blend_losses, 2 * LOSS_WORK)


cdef void add_blend_losses(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef double* scores = fit.member.result.scores
    cdef int64_t at
    for at in range(begin, end):
        blend(fit, at, scores)
        fit.tuner.loss += weighted_loss(fit, fit.tuner.spare[at], scores)


cdef Outcome compare_blend(Fit* fit) noexcept nogil:
    cdef Tuner* t = &fit.tuner
    if t.loss < t.first:
        t.first, t.chosen = t.loss, t.shape
    t.probes[t.shape].picks -= 1
    t.shape += 1
    return NEXT


cdef Outcome end_pick(Fit* fit) noexcept nogil:
    """More members slow every update and prediction, so a larger blend must be clearly better.

    The margin is a share of the loss, and only a classifier's is known in full. A table that is
    small enough for several folds gains most from a blend, and has no margin.
    """
    cdef Tuner* t = &fit.tuner
    cdef bint is_frugal = fit.rows.label_codes and t.fold_count == 1
    cdef double margin = fit.recipe.effort.margin * t.least if is_frugal else 0
    cdef int32_t shape
    t.probes[t.chosen].picks += 1
    t.picks += 1
    if t.picks == 1 or t.first < t.least - margin:
        t.least = t.first
        for shape in range(fit.recipe.shape_count):
            t.probes[shape].kept = t.probes[shape].picks
    return NEXT


# The result

cdef Outcome keep_guesses(Fit* fit) noexcept nogil:
    """Of the best blend, for an even spread of the held-out rows."""
    cdef Ensemble* e = fit.member.result
    cdef int32_t shape, count = min(fit.tuner.held_out, <int32_t>MOST_GUESSES)
    for shape in range(fit.recipe.shape_count):
        fit.tuner.probes[shape].picks = fit.tuner.probes[shape].kept
    e.held_out = <Guess*>ensemble_take(e, count * sizeof(Guess))
    if not e.held_out:
        return NO_MEMORY
    e.held_out_count = count
    return in_order(fit, write_guesses, count, 3 * LOSS_WORK * e.outputs)


cdef void write_guesses(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Ensemble* e = fit.member.result
    cdef Guess* guess
    cdef int64_t i, at, row
    cdef int32_t output, best
    for i in range(begin, end):
        at = i * fit.tuner.held_out // e.held_out_count
        row, guess = fit.tuner.spare[at], &e.held_out[i]
        guess[0] = Guess(serial_of(fit.store, e.slots[row]), e.slots[row], 0, 0)
        blend(fit, at, e.scores)
        if e.recipe.loss.link != LOGISTIC:
            apply_link(e.recipe.loss.link, e.scores, 1, NULL, &guess.answer)
            continue
        best = e.outputs == 1 and e.scores[0] > 0
        for output in range(1, e.outputs):
            best = output if e.scores[output] > e.scores[best] else best
        guess.label = e.classes[best].code
        guess.answer = exp(-loss_at(e, e.scores, fit.rows.targets[row]))


cdef Outcome write_plans(Fit* fit) noexcept nogil:
    cdef Ensemble* e = fit.member.result
    cdef Tuner* t = &fit.tuner
    cdef int32_t shape, picks = 0
    cdef Plan* plan
    for shape in range(fit.recipe.shape_count):
        picks += t.probes[shape].picks
    e.optimism = 0
    for shape in range(fit.recipe.shape_count):
        if t.probes[shape].picks:
            plan = &e.plans[e.members]
            plan[0] = member_of(fit, shape, t.probes[shape].rounds, e.outputs)
            plan.share = t.probes[shape].picks / <double>picks
            e.optimism += plan.share * t.probes[shape].optimism
            e.members += 1
    fit.member.fold = NO_FOLD
    fit.member.scores, fit.member.errors = t.member_scores, t.member_errors
    return NEXT
