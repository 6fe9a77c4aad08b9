"""A build's snapshot: the rows that a node had at one tick, each with an id within the job."""

cdef enum:
    AHEAD = 16  # rows to prefetch
    PLACING_WORK = 2  # of a row, in a pass that may be the first to touch the pages it writes


cdef bint collect_rows(Builder* job, int64_t* budget) noexcept nogil:
    """The stages from COLLECT to ARRANGE. True once the ids are ready, and False if it paused."""
    if job.outer:
        return inherit(job, budget)
    while budget[0] > 0:
        if job.stage == COLLECT:
            collect(job, budget)
        elif job.stage == COUNT:
            count_labels(job, budget)
        elif arrange(job, budget):
            return True
    return False


cdef bint inherit(Builder* job, int64_t* budget) noexcept nogil:
    """An inner job takes its top's rows from the outer one, where they are in runs already."""
    cdef const Builder* outer = job.outer
    cdef const uint32_t* ids = ids_at(outer, job.top) + job.offset
    cdef int32_t i, stop = pause_for(4, job.at, job.rows, budget)
    for i in range(job.at, stop):
        job.slots[i], job.weigher.labels[i] = outer.slots[ids[i]], outer.weigher.labels[ids[i]]
        job.ids[0][i], job.cutter.sides[i] = i, 0
    job.at = stop
    return stop == job.rows


cdef inline void consider(Builder* job, uint32_t update) noexcept nogil:
    cdef const Row* row
    cdef int32_t number = job.found
    if update & DELETION:
        return
    row = row_at(job.tree.store, update)
    if row.died > job.tick:
        job.slots[number] = update
        if job.cutter.sides:  # a later step writes all over it, so its pages must arrive now
            job.cutter.sides[number] = 0
        if job.weigher.weights:
            job.weigher.weights[number] = row.weight
            job.weigher.all_unit &= row.weight == 1
        if job.tree.rule.criterion == SQUARED_ERROR:
            job.weigher.targets[number] = row.target
        else:
            job.weigher.labels[number] = <uint32_t>row.target
        job.found += 1


cdef void collect(Builder* job, int64_t* budget) noexcept nogil:
    cdef const Store* store = job.tree.store
    cdef const Node* source = job.source
    cdef const uint32_t* slots
    cdef uint32_t update
    cdef int32_t i, stop
    if job.at < source.built_rows:
        slots = source.base.slots + source.start
        stop = pause_for(COLLECT_WORK, job.at, source.built_rows, budget)
        for i in range(job.at, min(job.at + AHEAD, stop)):  # most builds have no more rows
            prefetch(row_at(store, slots[i]))
            prefetch(<const char*>row_at(store, slots[i]) + 64)
        for i in range(job.at, stop):
            prefetch(row_at(store, slots[min(i + AHEAD, stop - 1)]))
            consider(job, slots[i])
        job.at = stop
        return
    while budget[0] > 0:
        budget[0] -= COLLECT_WORK
        if job.logged.count < job.logged_end:
            consider(job, log_read(&source.log, &job.logged))
        elif job.unapplied.count < job.unapplied_end:
            update = log_read(&job.tree.history.log, &job.unapplied)
            # A batch's rows lie in slots that follow one another.
            prefetch(row_at(store, min((update & ~DELETION) + 2 * AHEAD, store.last_slot)))
            consider(job, update)
        else:
            enter(job, COUNT if job.by_label else ARRANGE)
            return


cdef void count_labels(Builder* job, int64_t* budget) noexcept nogil:
    """Also note, in the spare ids, how many rows of its label come before each."""
    cdef int32_t* counts = job.by_label
    cdef const uint32_t* labels = job.weigher.labels
    cdef uint32_t* places = job.ids[1]
    cdef int32_t i, before = 0, stop = pause_for(PLACING_WORK, job.at, job.rows, budget)
    for i in range(job.at, stop):
        places[i] = counts[labels[i]]
        counts[labels[i]] = places[i] + 1
    job.at = stop
    if stop == job.rows:
        for i in range(job.weigher.few_labels):
            counts[i], before = before, before + counts[i]
        enter(job, ARRANGE)


cdef bint arrange(Builder* job, int64_t* budget) noexcept nogil:
    cdef const int32_t* firsts = job.by_label
    cdef const uint32_t* labels = job.weigher.labels
    cdef const uint32_t* places = job.ids[1]
    cdef uint32_t* ids = job.ids[0]
    cdef int32_t i, stop = pause_for(PLACING_WORK, job.at, job.rows, budget)
    if firsts:
        for i in range(job.at, stop):
            ids[firsts[labels[i]] + places[i]] = i
    else:
        for i in range(job.at, stop):
            ids[i] = i
    job.at = stop
    return stop == job.rows
