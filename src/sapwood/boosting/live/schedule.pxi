# When an ensemble is fitted again, and how the updates in between reach it.
#
# The live ensemble takes every update in its leaves. Before its staleness passes its limit, a new
# fit takes its place. Under the amortized schedule that fit is made at once. Under the worst-case
# schedule it is a shadow: it starts a quarter of epsilon early on the rows of that moment, each
# update pays for a slice of it, and it then replays the updates that came meanwhile.
#
# Changes that make up much of the loss bring the fit forward; see `live/surprise.pxi`.

cdef enum:
    RECENT = 4096  # new rows whose guesses a regressor keeps, for its intervals

cdef struct Booster:
    Recipe recipe
    Store* store
    Ensemble* live
    Ensemble* shadow
    Fit fit            # the shadow's fit
    bint fitting       # whether that fit is under way
    Cursor replayed    # how far the shadow has come in the history
    double span        # how much staler the live ensemble could get when the shadow started
    double left        # the part of `span` that updates have not used up yet
    double surprise    # the live ensemble's, when the shadow started
    double pace_rows   # one row, and one unit of weight, as a share of the smaller witness
    double pace_weight
    int32_t rows       # these three are as of the last update applied
    ExactSum weight
    int64_t tick
    bint overdue       # whether an update failed halfway; the next call then fits anew
    Sparse leads[2]    # by an ensemble's parity, and by slot; see `lead_of`
    Guess* arrivals    # a ring of RECENT, in which `arrived` have been written
    int64_t arrived
    Workspace workspace
    Page* spent_pages
    int64_t work

cdef enum:
    TREE_WORK = 60        # of one row's way through one tree
    # The memory that one update gives back: deleted rows, pages of old ensembles, large blocks.
    RELEASES = 8
    PAGES = 2
    TRIM_BYTES = 1 << 18

cdef double SHADOW_SPAN = 0.25  # of epsilon
cdef double MOST_DEARER = 2     # a tuned fit is expected to cost at most this many times the last


cdef Booster* booster_new(const Recipe* recipe, Store* store) except NULL:
    cdef Booster* b = <Booster*>allocate(sizeof(Booster))
    memset(b, 0, sizeof(Booster))
    b.recipe, b.store = recipe[0], store
    b.live = ensemble_new(&b.recipe, &store.pool, 0)
    if not b.live:
        free(b)
        raise MemoryError
    return b


cdef void booster_free(Booster* b) noexcept nogil:
    """The ensembles are in the store's pool, and go with it."""
    if b:
        sparse_destroy(&b.leads[0])
        sparse_destroy(&b.leads[1])
        free(b)


# One update

cdef inline bint is_due(const Ensemble* e) noexcept nogil:
    """The margin covers rounding in the sum of weights."""
    cdef bint counts_rows = e.stale_weight == e.stale_rows and e.witness_weight == e.witness_rows
    return staleness(e) > e.limit * (1 if counts_rows else 1 - 1e-9) or e.surprise > allowance(e)


cdef inline void hurry(Booster* b, Ensemble* e) noexcept nogil:
    """Bring the next fit forward. A shadow waits until it lands, to leave that fit a whole span."""
    if e == b.live:
        e.limit = min(e.limit, staleness(e) + SHADOW_SPAN * e.recipe.epsilon)


cdef inline bint is_outgrown(const Class* entry) noexcept nogil:
    """The trees know little of a class that has mostly come since their witness."""
    return entry.added > entry.witness_rows


cdef inline double* lead_of(const Booster* b, const Ensemble* e, uint32_t slot) noexcept nogil:
    """The lead of a row added since the ensemble's witness; NULL for other rows."""
    return <double*><size_t>sparse_get(&b.leads[e.parity], slot)


cdef inline double* new_lead(Booster* b, Ensemble* e, uint32_t slot) except NULL nogil:
    cdef double* lead = <double*>ensemble_take(e, e.outputs * sizeof(double))
    if not lead:
        with gil:
            raise MemoryError
    sparse_set(&b.leads[e.parity], slot, <size_t>lead)
    return lead


cdef double count_stored(
    Booster* b, Ensemble* e, uint32_t slot, int sign, bint arrives
) noexcept nogil:
    cdef const Row* row = row_at(b.store, slot)
    read_row(b.store, slot, e.width, e.row)
    b.work += TREE_WORK * e.trees + e.width
    return count_row(
        e, b.store.layout.labels, row.target, row.weight, sign, lead_of(b, e, slot), arrives
    )


cdef int apply_update(Booster* b, Ensemble* e, uint32_t update) except -1 nogil:
    """An ensemble that is due only counts the update: its sums have no room for more weight."""
    cdef uint32_t slot = update & ~DELETION
    cdef const Row* row = row_at(b.store, slot)
    cdef int sign = -1 if update & DELETION else 1
    cdef double error, surprise
    cdef Class* entry
    e.stale_rows += 1
    e.stale_weight += row.weight
    if is_due(e):
        return 0
    cdef const double* lead = new_lead(b, e, slot) if sign > 0 else lead_of(b, e, slot)
    error = count_stored(b, e, slot, sign, sign > 0)
    surprise = surprise_of(e, row.target, row.weight, error, lead != NULL)
    # A new row that goes again leaves no trace in the leaves, so it takes its surprise along.
    e.surprise = max(e.surprise + (sign * surprise if lead else surprise), 0.0)
    if b.store.layout.labels:
        entry = class_of(e, b.store.layout.labels, <int32_t>row.target)
        if entry and lead:
            entry.added += sign
            if is_outgrown(entry):
                hurry(b, e)
    return 0


cdef int apply_history(Booster* b, int32_t threads) except -1 nogil:
    """Apply the changes that wait in the store's history."""
    cdef History* history = b.store.histories
    cdef int64_t waiting = history.log.count - history.applied.count
    cdef const Row* row
    cdef uint32_t update
    cdef bint has_started = False
    if b.live.outputs and not b.store.layout.labels and not b.overdue:
        guess_arrivals(b)
    # So many updates would cost a fit anyway.
    if b.overdue or waiting > max(b.recipe.epsilon * b.live.witness_rows / 2, 2.0):
        return refit(b, threads)
    b.overdue = True  # unless all goes well
    while history.applied.count < history.log.count:
        update = log_read(&history.log, &history.applied)
        row = row_at(b.store, update & ~DELETION)
        b.rows += -1 if update & DELETION else 1
        b.tick = row.died if update & DELETION else b.tick
        if exact_add(&b.weight, -row.weight if update & DELETION else row.weight, b.live.pool) < 0:
            raise MemoryError
        apply_update(b, b.live, update)
        if not b.shadow and wants_shadow(b):
            if has_started and waiting > 2:  # or one surprising batch could cost dozens of fits
                return refit(b, threads)
            start_shadow(b, 1, False)
            has_started = True
        if b.shadow and b.live.surprise <= allowance(b.live):
            advance_shadow(b, max(b.pace_rows, b.pace_weight * row.weight, arrears(b)))
        if is_due(b.live):
            return refit(b, threads)
        tidy(b, 1)
    b.overdue = False
    return 0


cdef int guess_arrivals(Booster* b) except -1 nogil:
    """Predict the new rows of a call before any of them is learned, as its caller could have.

    A corrected row is passed over, since the trees may know it already. So is a call that more than
    doubles a self-tuned model's rows: the fit that follows is far better, and holds rows out.
    """
    cdef const History* history = b.store.histories
    cdef Cursor cursor = history.applied
    cdef uint32_t before, slot = 0
    cdef Guess* guess
    if tunes_on(&b.recipe, history.rows) and history.rows // 2 > b.live.witness_rows:
        return 0
    while cursor.count < history.log.count:
        before, slot = slot, log_read(&history.log, &cursor)
        if slot & DELETION or history.log.count - cursor.count >= 2 * RECENT:
            continue
        if before & DELETION and share_key(b.store, before & ~DELETION, slot):
            continue
        read_row(b.store, slot, b.live.width, b.live.row)
        score_row(b.live, b.live.row, b.live.scores)
        guess = next_arrival(b)
        guess[0] = Guess(serial_of(b.store, slot), slot, 0, 0)
        apply_link(b.recipe.loss.link, b.live.scores, 1, NULL, &guess.answer)
        b.work += TREE_WORK // 3 * b.live.trees
    return 0


cdef Guess* next_arrival(Booster* b) except NULL nogil:
    if not b.arrivals:
        b.arrivals = <Guess*>pool_require(&b.store.pool, RECENT * sizeof(Guess))
    b.arrived += 1
    return b.arrivals + (b.arrived - 1) % RECENT


cdef inline bint share_key(const Store* store, uint32_t first, uint32_t second) noexcept nogil:
    cdef Key a = key_of(store, first), b = key_of(store, second)
    return same_key(&a, &b)


cdef void tidy(Booster* b, int64_t updates) noexcept nogil:
    """Give back as much memory as this many updates may."""
    cdef History* history = b.store.histories
    cdef int64_t pages = PAGES * updates
    cdef Page* page
    # The next fit reads the history from the live ensemble's cursor, so that part must stay.
    b.work += release_rows(
        b.store, history, b.live.tick,
        min(RELEASES * updates, b.live.cursor.count - history.released.count),
    )
    while b.spent_pages and pages:
        page, b.spent_pages, pages = b.spent_pages, b.spent_pages.next, pages - 1
        pool_give(&b.store.pool, page, page.size)
    if b.store.pool.retired:
        b.work += pool_trim(&b.store.pool, TRIM_BYTES * updates) // 32


# The next fit

cdef inline bint wants_shadow(const Booster* b) noexcept nogil:
    cdef double start = b.live.limit - SHADOW_SPAN * b.recipe.epsilon - 1e-12
    if not b.recipe.worst_case or is_due(b.live):
        return False
    return staleness(b.live) > max(start, 0.0) or b.live.surprise > allowance(b.live) / 2


cdef int start_shadow(Booster* b, int32_t threads, bint all_at_once) except -1 nogil:
    cdef History* history = b.store.histories
    b.shadow = ensemble_new(&b.recipe, &b.store.pool, b.rows)
    if not b.shadow:
        raise MemoryError
    b.shadow.cursor = b.replayed = history.applied
    b.shadow.tick, b.shadow.parity = b.tick, not b.live.parity
    memset(&b.fit, 0, sizeof(Fit))
    b.fit.recipe, b.fit.store, b.fit.history, b.fit.leads = &b.recipe, b.store, history, b.leads
    b.fit.source, b.fit.member.result, b.fit.all_at_once = b.live, b.shadow, all_at_once
    b.fitting = True
    if fit_begin(&b.fit, &b.workspace, &b.store.pool, threads) < 0:
        raise MemoryError
    set_pace(b)
    return 0


cdef void set_pace(Booster* b) noexcept nogil:
    b.span = min(b.live.limit - staleness(b.live), SHADOW_SPAN * b.recipe.epsilon)
    b.span = b.left = max(b.span, 1e-300)
    b.surprise = b.live.surprise
    b.pace_rows = 1.0 / max(min(b.live.witness_rows, b.rows), 1)
    b.pace_weight = 1 / max(min(b.live.witness_weight, exact_value(&b.weight)), 1e-308)


cdef void stop_fitting(Booster* b) noexcept nogil:
    if b.fitting:
        b.fitting, b.shadow.fit_work = False, b.fit.spent
        fit_end(&b.fit)


cdef int finish_fit(Booster* b) except -1 nogil:
    cdef int64_t before = b.fit.spent
    try:
        fit_finish(&b.fit)
    finally:
        b.work += b.fit.spent - before
    stop_fitting(b)
    return 0


cdef inline double arrears(const Booster* b) noexcept nogil:
    """How much more of its span the shadow must have used, to land before the surprise is too much.

    The square leaves the chance ups and downs of an ordinary stream without effect on the pace.
    """
    cdef double rise = max(b.live.surprise - b.surprise, 0.0)
    rise /= max(allowance(b.live) - b.surprise, 1e-300)
    return b.left - b.span * (1 - rise * rise)


cdef double budget_for(const Booster* b, double share) noexcept nogil:
    """The work that an update owes which takes this share of the staleness allowed.

    Until a tuned fit has its plan, its bound is far above what it is likely to cost. So it goes by
    the last fit, and by the bound only once half of its span has gone.
    """
    cdef const Fit* fit = &b.fit
    cdef double trees = max(b.shadow.trees, b.live.trees, b.recipe.plain.rounds)
    cdef double replays = TREE_WORK * trees * (b.span / b.pace_rows + 2)
    cdef double rest, budget, work = fit.bound
    if b.recipe.shape_count and b.live.fit_work:
        work = min(work, MOST_DEARER * b.live.fit_work)
    budget = (work + replays) * share / b.span
    if b.fitting and fit.passed and (b.shadow.members or b.left < b.span / 2):
        # The rounds so far show how the estimates compare with the true work.
        rest = fit.bound - fit.fixed_work - fit.passed
        rest *= max(fit.spent - fit.fixed_work, 0) / <double>fit.passed
        budget = max(budget, 1.25 * (rest + replays) * share / max(b.left, share))
    return budget


cdef int advance_shadow(Booster* b, double share) except -1 nogil:
    cdef History* history = b.store.histories
    cdef double budget = budget_for(b, share)
    cdef int64_t before = b.fit.spent, stop = UNLIMITED
    cdef int progress
    b.left -= share
    if not is_due(b.live) and budget < b.fit.bound:  # the deadline always wins
        stop = b.work + <int64_t>budget + 1
    if b.fitting and stop == UNLIMITED:
        finish_fit(b)
    elif b.fitting:
        progress = fit_run(&b.fit, stop - b.work)
        b.work += b.fit.spent - before
        if progress < 0:
            raise MemoryError
        if not progress:
            return 0
        stop_fitting(b)
    while b.replayed.count < history.applied.count:
        if b.work >= stop:
            return 0
        apply_update(b, b.shadow, log_read(&history.log, &b.replayed))
    if is_due(b.shadow) and not is_due(b.live):
        drop_shadow(b)  # it was fitted to a wild row that has gone since
    else:
        land(b)
    return 0


cdef void drop_shadow(Booster* b) noexcept nogil:
    stop_fitting(b)
    if b.shadow:
        hold_codes(b, b.shadow, False)
        ensemble_free(b.shadow, &b.spent_pages)
        b.shadow = NULL


cdef void land(Booster* b) noexcept nogil:
    cdef int32_t at
    hold_codes(b, b.live, False)
    ensemble_free(b.live, &b.spent_pages)
    b.live, b.shadow = b.shadow, NULL
    for at in range(b.live.class_count):
        if is_outgrown(&b.live.classes[at]):
            hurry(b, b.live)


cdef int refit(Booster* b, int32_t threads) except -1 nogil:
    """Fit all the rows in the store now. If that fails or is interrupted, the old trees stay."""
    cdef History* history = b.store.histories
    b.overdue = True
    drop_shadow(b)
    history.applied, b.rows, b.tick = log_end(&history.log), history.rows, b.store.tick
    start_shadow(b, threads, True)
    finish_fit(b)
    land(b)
    exact_free(&b.weight, &b.store.pool)
    b.weight, b.overdue = ExactSum(b.live.witness_weight, 0, NULL), False
    if not b.recipe.worst_case:
        pool_give(&b.store.pool, b.workspace.block, b.workspace.room)
        b.workspace = Workspace(NULL, 0, 0)
    tidy(b, <int64_t>1 << 40)
    return 0


# Saving and loading

cdef int ready_shadow(Booster* b, int32_t threads) except -1 nogil:
    """Make a shadow that is due ready to land at the next update.

    A file can hold no fit in progress, and a loaded model could not start one again in time. A
    shadow whose witness has lost rows starts again here, as it may name categories of theirs.
    """
    cdef History* history = b.store.histories
    if is_due(b.live):
        return refit(b, threads)
    if not b.shadow and not wants_shadow(b):
        return 0
    if b.shadow and b.shadow.tick == b.tick:
        if b.fitting:
            finish_fit(b)
        while b.replayed.count < history.applied.count:
            apply_update(b, b.shadow, log_read(&history.log, &b.replayed))
        if not is_due(b.shadow):
            return 0
    drop_shadow(b)
    start_shadow(b, threads, True)
    return finish_fit(b)


cdef int restore_row(Booster* b, Ensemble* e, uint32_t slot, const double* lead) except -1:
    """Note that a stored row is one of the ensemble's, with its lead if it has one."""
    if lead:
        memcpy(new_lead(b, e, slot), lead, e.outputs * sizeof(double))
    if e == b.live:
        b.rows += 1
        if exact_add(&b.weight, row_at(b.store, slot).weight, e.pool) < 0:
            raise MemoryError
    return 0


cdef void hold_codes(Booster* b, Ensemble* e, bint holds) noexcept nogil:
    """Keep the codes that a loaded ensemble names from being given to other values.

    For a fitted ensemble its witness's rows do that, even the deleted ones. A file lacks those.
    """
    cdef int32_t at, i, change = 1 if holds else -1
    cdef const Split* split
    cdef Lexicon* categories
    if e.holds_codes == holds:
        return
    e.holds_codes = holds
    for at in range(e.class_count):
        if e.classes[at].rank >= 0:
            count_use(b.store.layout.labels, e.classes[at].code, change)
    for at in range(e.node_count):
        split = &e.nodes[at].split
        if e.nodes[at].child and tests_category(split):
            categories = b.store.layout.columns[split.column].categories
            if not split.subset:
                count_use(categories, <int32_t>split.low, change)
            for i in range(split.subset.count if split.subset else 0):
                count_use(categories, set_codes(split.subset)[i], change)
    b.work += e.node_count
