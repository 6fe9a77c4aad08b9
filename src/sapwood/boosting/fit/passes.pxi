# How a fit is run, so that it can pause anywhere and can use threads.
#
# A fit is a list of `Step`s. A step itself does little. It can start one *pass*, a `Task` over a
# range of items such as rows or columns, or else hand over to a list of smaller steps. A pass is
# what pauses, and what threads share: each lane has its own part of the items. The lanes' results
# are integer sums, so they do not depend on how many lanes there are.

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    int pthread_create(pthread_t* thread, void* options, void* (*body)(void*) noexcept, void* given)
    int pthread_join(pthread_t thread, void** result)

cdef extern from "<sched.h>" nogil:
    """
    #define sw_read(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define sw_write(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
    """
    int64_t read_shared "sw_read"(int64_t* place)
    void write_shared "sw_write"(int64_t* place, int64_t value)
    bint exchange "__sync_bool_compare_and_swap"(int64_t* place, int64_t old, int64_t new)
    int sched_yield()

cdef enum:
    PASS_WORK = 24        # of going from one pass to the next
    WORTH_SHARING = 2048  # work; a smaller pass is over before another thread hears of it
    SPINS = 4096          # before a waiting thread offers its core to others


# Passes. `in_order` gives all the items to one lane, `shared` divides them among the lanes,
# and `on_node` gives each lane its own rows of one node. `cost` is the work of one item.

cdef inline Outcome start_pass(Fit* fit, Task task, int64_t cost) noexcept nogil:
    fit.task, fit.cost, fit.in_pass = task, max(cost, 1), True
    return NEXT


cdef Outcome in_order(Fit* fit, Task task, int64_t items, int64_t cost) noexcept nogil:
    fit.lanes[0].begin, fit.lanes[0].end = 0, items  # the other lanes have nothing left to do
    return start_pass(fit, task, cost)


cdef Outcome shared(Fit* fit, Task task, int64_t items, int64_t cost) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].begin = items * at // fit.lane_count
        fit.lanes[at].end = items * (at + 1) // fit.lane_count
    return start_pass(fit, task, cost)


cdef Outcome on_node(Fit* fit, Task task, int32_t node, int64_t cost) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].begin = fit.lanes[at].ranges[node].start
        fit.lanes[at].end = fit.lanes[at].ranges[node].stop
    return start_pass(fit, task, cost)


cdef Outcome on_riders(Fit* fit, Task task, int32_t node, int64_t cost) noexcept nogil:
    cdef int32_t at
    if not fit.grower.has_riders:
        return NEXT
    for at in range(fit.lane_count):
        fit.lanes[at].begin = fit.lanes[at].riders[node].start
        fit.lanes[at].end = fit.lanes[at].riders[node].stop
    return start_pass(fit, task, cost)


cdef inline Outcome on_rows(Fit* fit, Task task, int64_t cost) noexcept nogil:
    return shared(fit, task, fit.rows.count, cost)


cdef inline Outcome may_pause(Fit* fit) noexcept nogil:
    """An empty pass, for a loop of steps that would otherwise have none."""
    return in_order(fit, NULL, 0, 1)


cdef inline Outcome take(Fit* fit, const Step* steps) noexcept nogil:
    """Hand over to a list of steps, which ends in NULL."""
    fit.next_steps[fit.nesting] = steps
    fit.nesting += 1
    return NEXT


cdef inline Outcome repeat(Fit* fit, const Step* steps) noexcept nogil:
    """The same, but the caller is then asked again."""
    take(fit, steps)
    return AGAIN


cdef inline Outcome take_steps(Fit* fit) noexcept nogil:
    """Up to the next pass, or to the end of the fit."""
    cdef Outcome outcome = NEXT
    cdef int32_t level
    while fit.nesting and not fit.in_pass and outcome != NO_MEMORY:
        level = fit.nesting - 1
        if fit.next_steps[level][0] == NULL:
            fit.nesting = level
        else:
            outcome = fit.next_steps[level][0](fit)
            fit.next_steps[level] += outcome == NEXT
    return outcome


# Threads. Passes last microseconds, so the threads spin between them rather than sleep.

cdef inline void run_lane(Lane* lane, int64_t items) noexcept nogil:
    if items:
        lane.fit.task(lane.fit, lane, lane.begin, lane.begin + items)
        lane.begin += items


cdef inline void claim_lane(Lane* lane, int64_t epoch) noexcept nogil:
    if exchange(&lane.claimed, epoch - 1, epoch):
        run_lane(lane, lane.end - lane.begin)
        write_shared(&lane.done, epoch)


cdef inline int64_t wait_for_change(int64_t* place, int64_t old) noexcept nogil:
    cdef int64_t spins = 0, value = read_shared(place)
    while value == old:
        spins += 1
        if spins > SPINS:
            sched_yield()
        value = read_shared(place)
    return value


cdef void* help_out(void* given) noexcept nogil:
    cdef Lane* lane = <Lane*>given
    cdef int64_t epoch = 0
    while True:
        epoch = wait_for_change(&lane.fit.epoch, epoch)
        if epoch < 0:
            return NULL
        claim_lane(lane, epoch)


cdef int64_t run_pass(Fit* fit) noexcept nogil:
    """All lanes of one pass. This thread does any lane that another has not taken in time."""
    cdef int64_t items = 0, epoch = fit.epoch + 1
    cdef int32_t at
    for at in range(fit.lane_count):
        items += fit.lanes[at].end - fit.lanes[at].begin
    if items * fit.cost < WORTH_SHARING:
        for at in range(fit.lane_count):
            run_lane(&fit.lanes[at], fit.lanes[at].end - fit.lanes[at].begin)
        return items
    write_shared(&fit.epoch, epoch)
    for at in range(fit.lane_count):
        claim_lane(&fit.lanes[at], epoch)
    for at in range(fit.lane_count):
        wait_for_change(&fit.lanes[at].done, epoch - 1)
    return items


cdef int fit_run(Fit* fit, int64_t budget) noexcept nogil:
    """Do `budget` of the work, or a little more. Gives 1 if done, 0 if paused, -1 if it fails."""
    cdef int64_t items, stop = fit.spent + budget
    cdef Lane* lane = fit.lanes
    while True:
        if take_steps(fit) == NO_MEMORY:
            return -1
        if not fit.in_pass:
            return 1
        if fit.spent >= stop:
            return 0
        if fit.lane_count > 1:
            items = run_pass(fit)
        else:
            budget = stop - fit.spent
            items = pause_for(fit.cost, lane.begin, lane.end, &budget) - lane.begin
            run_lane(lane, items)
        fit.spent += items * fit.cost
        if fit.failed:
            return -1
        if lane.begin == lane.end:
            fit.in_pass = False
            fit.spent += PASS_WORK


cdef int fit_finish(Fit* fit) except -1 nogil:
    """The same without a budget, in threads if there are several lanes. It heeds Ctrl-C."""
    cdef pthread_t[MAX_LANES] threads
    cdef int32_t at, started = 0
    cdef int progress
    for at in range(1, fit.lane_count):
        started += pthread_create(&threads[started], NULL, help_out, &fit.lanes[at]) == 0
    try:
        while True:
            progress = fit_run(fit, BETWEEN_SIGNALS)
            if progress < 0:
                raise MemoryError
            if progress:
                return 0
            with gil:
                PyErr_CheckSignals()
    finally:
        write_shared(&fit.epoch, -1)
        for at in range(started):
            pthread_join(threads[at], NULL)
