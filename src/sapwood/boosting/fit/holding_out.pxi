# Which rows the tuning holds out. It sorts them by time and key, and deals runs of them to folds.

cdef double LIKE_A_DATE = 1e7  # in seconds, or written as 20240131
cdef double GROUP_JUMP = 1.15  # times the usual one between neighbours, at least
cdef double FEW_RETURNS = 1.1  # stretches for each id; a measurement's values come back more often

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
    return in_order(fit, merge, fit.rows.count, 24)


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
    cdef int32_t place
    fit.tuner.target = Course(NAN, 0, 0, 0, 0)
    for place in range(fit.bins.column_count):
        fit.tuner.courses[place] = fit.tuner.target
    return in_order(fit, follow_rows, fit.rows.count, 8 + 6 * fit.bins.column_count)


cdef void follow_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef const Ensemble* e = fit.member.result
    cdef Tuner* t = &fit.tuner
    cdef int64_t at, row, place
    cdef double jump, value
    for at in range(begin, end):
        row = t.order[at]
        jump = fabs(fit.rows.targets[row] - t.target.last) if at else 0
        jump = min(jump, 1.0) if e.class_count else jump
        follow(&t.target, fit.rows.targets[row], jump)
        for place in range(fit.bins.column_count):
            value = value_at(fit.store, e.slots[row], fit.bins.columns[place].column)
            follow(&t.courses[place], value, jump)


cdef inline void follow(Course* course, double value, double jump) noexcept nogil:
    cdef bint rises = value > course.last, falls = value < course.last
    course.rises += rises
    course.falls += falls
    course.stays += value == course.last
    course.jumps += jump if rises | falls else 0
    course.last = value if value == value else course.last


cdef inline bint is_sorted(const Course* course, int32_t turns) noexcept nogil:
    return min(course.rises, course.falls) <= turns + (course.rises + course.falls) // 50


cdef inline bint target_jumps(const Fit* fit, const Course* course) noexcept nogil:
    """Whether it moves further where this column does, and by more than chance explains."""
    cdef double moves = course.rises + course.falls, usual = fit.tuner.target.jumps / fit.rows.count
    return course.jumps > max(GROUP_JUMP, 1 + 3 / sqrt(moves)) * usual * moves


cdef int32_t count_groups(const Fit* fit) noexcept nogil:
    """How many groups, such as shops, the table lists one after the other; 0 if it goes by time.

    A column names them if each of its values has one stretch of rows. Numbers must be whole. Sorted
    ones might instead count days, so the target must then jump between stretches.
    """
    cdef const Tuner* t = &fit.tuner
    cdef const uint32_t* slots = fit.member.result.slots
    cdef uint32_t first = slots[t.order[0]], last = slots[t.order[fit.rows.count - 1]]
    cdef const Course* course
    cdef int32_t place, moves, groups = 0
    cdef bint names_groups
    if time_of(fit.store, first) != time_of(fit.store, last):
        return 0
    for place in range(fit.bins.column_count):
        course = &t.courses[place]
        moves = course.rises + course.falls
        if moves + 1 < FEWEST_GROUPS:
            continue
        if fit.bins.columns[place].categories:
            names_groups = moves <= 2 * fit.bins.columns[place].bins
        elif is_sorted(course, 0) and fabs(course.last) > LIKE_A_DATE:
            return 0
        else:
            names_groups = moves <= FEW_RETURNS * fit.bins.columns[place].distinct
            names_groups &= course.last == ceil(course.last)
            names_groups &= not is_sorted(course, 0) or target_jumps(fit, course)
        if names_groups and course.stays >= 2 * moves:
            groups = max(groups, moves + 1)
    return groups


cdef int32_t find_short_run(const Fit* fit) noexcept nogil:
    """If the table is sorted by its target or by groups, a long run would hide some of them wholly.

    No probe could then predict that run, though the model will be asked about those very groups.
    """
    cdef int32_t groups = count_groups(fit)
    if is_sorted(&fit.tuner.target, fit.member.result.class_count):
        return 1
    return max(fit.rows.count // FOLDS // groups, 1) if groups else 0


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
    fit.tuner.short_run = find_short_run(fit)
    return in_order(fit, assign_folds, fit.rows.count, 4)


cdef void assign_folds(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """The first fold has the latest long run.

    Each deal of five runs begins at another fold than the last, or for short runs at a random one,
    so that rows which repeat in a cycle do not all go to one fold.
    """
    cdef Tuner* t = &fit.tuner
    cdef int64_t at, run, rows = fit.rows.count
    for at in range(begin, end):
        if t.short_run:
            run = at // t.short_run
            run += mix(run // FOLDS) % FOLDS
        else:
            run = at * FOLDS * RUNS // rows
            run += RUNS - 1 - run // FOLDS
        fit.rows.folds[t.order[at]] = FOLDS - 1 - run % FOLDS
        if fit.rows.folds[t.order[at]] < t.fold_count:
            t.spare[t.held_out] = t.order[at]
            t.held_out += 1
