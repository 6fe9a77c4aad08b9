# Which rows the tuning holds out. It sorts them by time and key, and deals runs of them to folds.

cdef Step[5] HOLDING_OUT = [list_all_rows, next_merge, survey_order, deal_rows, NULL]
cdef Step[3] MERGE = [merge_runs, end_merge, NULL]


cdef Outcome hold_out(Fit* fit) noexcept nogil:
    return take(fit, HOLDING_OUT)


cdef Outcome list_all_rows(Fit* fit) noexcept nogil:
    fit.tuner.run = 1
    return in_order(fit, number_rows, fit.rows.count, 1)


cdef void number_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t row
    for row in range(begin, end):
        fit.tuner.order[row] = row


cdef inline bint comes_before(const Fit* fit, uint32_t first, uint32_t second) noexcept nogil:
    """Shorter text comes first, so that "order-9" is before "order-10"."""
    first, second = fit.member.result.slots[first], fit.member.result.slots[second]
    cdef Key a = key_of(fit.store, first), b = key_of(fit.store, second)
    if time_of(fit.store, first) != time_of(fit.store, second):
        return time_of(fit.store, first) < time_of(fit.store, second)
    if (a.text == NULL) != (b.text == NULL):
        return a.text == NULL
    if a.text and a.number == b.number:
        return memcmp(a.text, b.text, a.number) < 0
    return a.number < b.number


cdef Outcome next_merge(Fit* fit) noexcept nogil:
    return repeat(fit, MERGE) if fit.tuner.run < fit.rows.count else NEXT


cdef Outcome merge_runs(Fit* fit) noexcept nogil:
    return in_order(fit, merge, fit.rows.count, 8)


cdef void merge(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """One level of a merge sort. Keys may be text of any length, which a radix sort cannot take."""
    cdef Tuner* t = &fit.tuner
    cdef int64_t at, start, middle, stop, rows = fit.rows.count
    for at in range(begin, end):
        start = at & -(2 * t.run)
        middle, stop = min(start + t.run, rows), min(start + 2 * t.run, rows)
        if at == start:
            t.left, t.right = start, middle
        if t.right == stop or (
            t.left < middle and comes_before(fit, t.order[t.left], t.order[t.right])
        ):
            t.spare[at], t.left = t.order[t.left], t.left + 1
        else:
            t.spare[at], t.right = t.order[t.right], t.right + 1


cdef Outcome end_merge(Fit* fit) noexcept nogil:
    fit.tuner.order, fit.tuner.spare = fit.tuner.spare, fit.tuner.order
    fit.tuner.run *= 2
    return NEXT


cdef Outcome survey_order(Fit* fit) noexcept nogil:
    return in_order(fit, count_turns, fit.rows.count - 1, 4)


cdef void count_turns(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Tuner* t = &fit.tuner
    cdef int64_t at
    for at in range(begin, end):
        t.rises += fit.rows.targets[t.order[at]] < fit.rows.targets[t.order[at + 1]]
        t.falls += fit.rows.targets[t.order[at]] > fit.rows.targets[t.order[at + 1]]


cdef inline int32_t count_folds(const Fit* fit, int64_t evidence, double outputs) noexcept nogil:
    """A fifth of a small table says too little, so it is probed on several fifths."""
    cdef int32_t wanted = min((fit.recipe.effort.evidence - 1) // evidence + 1, <int64_t>FOLDS)
    return max(min(wanted, <int32_t>(FOLD_SCORES / outputs / fit.rows.count)), 1)


cdef Outcome deal_rows(Fit* fit) noexcept nogil:
    """Where one class has nearly all the rows, the evidence is in the others."""
    cdef const Ensemble* e = fit.member.result
    cdef int64_t evidence = fit.rows.count
    cdef int32_t at
    for at in range(e.class_count):
        evidence = min(evidence, 4 * <int64_t>(fit.rows.count - e.classes[at].witness_rows))
    fit.tuner.fold_count = count_folds(fit, evidence, e.outputs)
    return in_order(fit, assign_folds, fit.rows.count, 4)


cdef void assign_folds(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """The first fold has the latest run.

    If the table is sorted by its target, its order is not that of time, and a run would take all
    the rows of some targets away. Its rows are then dealt one by one, beginning each deal at a
    random fold, so that targets which repeat in a cycle do not all go to one.
    """
    cdef Tuner* t = &fit.tuner
    cdef int32_t turns = fit.member.result.class_count + (<int64_t>t.rises + t.falls) // 50
    cdef int64_t at, run, rows = fit.rows.count
    for at in range(begin, end):
        run = at * FOLDS * RUNS // rows
        if min(t.rises, t.falls) <= turns:
            run = at + mix(at // FOLDS) % FOLDS
        fit.rows.folds[t.order[at]] = FOLDS - 1 - run % FOLDS
        if fit.rows.folds[t.order[at]] < t.fold_count:
            t.spare[t.held_out] = t.order[at]
            t.held_out += 1
