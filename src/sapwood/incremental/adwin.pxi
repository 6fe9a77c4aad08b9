"""ADWIN (Bifet and Gavaldà, 2007) over errors of 0 or 1.

A detector owns no memory: all zeros is an empty one, and assignment copies it.
"""


cdef enum:
    LEVELS = 32   # a bucket of level i sums 2**i inputs
    BUCKETS = 5   # kept on each level
    PERIOD = 32   # inputs between looks for a cut
    SHORTEST = 5  # inputs on either side of a cut

cdef struct Adwin:
    int64_t width   # inputs in the window
    int64_t errors  # ones among them
    int32_t clock   # inputs since the last look for a cut
    uint8_t filled[LEVELS]
    uint32_t buckets[LEVELS][BUCKETS + 1]  # each one's errors, the oldest first


cdef inline double adwin_estimate(const Adwin* detector) noexcept nogil:
    return <double>detector.errors / detector.width if detector.width else 0


cdef inline void shift(Adwin* detector, int level, int count) noexcept nogil:
    """Remove a level's oldest buckets."""
    cdef int i
    detector.filled[level] -= count
    for i in range(BUCKETS + 1 - count):
        detector.buckets[level][i] = detector.buckets[level][i + count]


cdef void drop_oldest(Adwin* detector) noexcept nogil:
    cdef int level = LEVELS - 1
    while not detector.filled[level]:
        level -= 1
    detector.width -= (<int64_t>1) << level
    detector.errors -= detector.buckets[level][0]
    shift(detector, level, 1)


cdef inline void append(Adwin* detector, uint32_t errors) noexcept nogil:
    cdef int level
    detector.width += 1
    detector.errors += errors
    for level in range(LEVELS):
        detector.buckets[level][detector.filled[level]] = errors
        detector.filled[level] += 1
        if detector.filled[level] <= BUCKETS:
            return
        if level == LEVELS - 1:
            drop_oldest(detector)
            return
        errors = detector.buckets[level][0] + detector.buckets[level][1]
        shift(detector, level, 2)


cdef bint has_cut(const Adwin* detector, double confidence) noexcept nogil:
    """Whether some older part of the window differs from the rest."""
    cdef double mean = adwin_estimate(detector), variance = mean * (1 - mean)
    cdef double old = 0, old_errors = 0, new, m, gap
    cdef int level, i
    if variance == 0:
        return False
    cdef double surprise = log(2 * log(<double>detector.width) / confidence)
    for level in range(LEVELS - 1, -1, -1):
        for i in range(detector.filled[level]):
            old += (<int64_t>1) << level
            old_errors += detector.buckets[level][i]
            new = detector.width - old
            if old < SHORTEST or new < SHORTEST:
                continue
            m = 1 / (old - SHORTEST + 1) + 1 / (new - SHORTEST + 1)
            gap = fabs(old_errors / old - (detector.errors - old_errors) / new)
            if gap > sqrt(2 * m * variance * surprise) + 2.0 / 3 * surprise * m:
                return True
    return False


cdef bint adwin_add(Adwin* detector, bint error, double confidence) noexcept nogil:
    """Add one input. True for an alarm: a cut that raised the error estimate."""
    cdef int64_t errors = detector.errors, width = detector.width
    cdef bint cut = False
    append(detector, error != 0)
    detector.clock += 1
    if detector.clock < PERIOD:
        return False
    detector.clock = 0
    while has_cut(detector, confidence):
        drop_oldest(detector)
        cut = True
    return cut and adwin_estimate(detector) > <double>errors / width


cdef int adwin_compare(
    const Adwin* incumbent, const Adwin* challenger, double confidence, int64_t min_window
) noexcept nogil:
    """1 if the challenger errs significantly less than the incumbent, -1 if more, or else 0."""
    if incumbent.width <= min_window or challenger.width <= min_window:
        return 0
    cdef double error = adwin_estimate(incumbent), lead = error - adwin_estimate(challenger)
    cdef double m = 1.0 / incumbent.width + 1.0 / challenger.width
    cdef double bound = sqrt(2 * error * (1 - error) * log(2 / confidence) * m)
    return (lead > bound) - (-lead > bound)


cdef list adwin_state(const Adwin* detector):
    """The detector as a list of integers."""
    cdef int level, i
    state = [detector.clock]
    for level in range(LEVELS):
        if detector.filled[level]:
            state.append(detector.filled[level])
            state += [detector.buckets[level][i] for i in range(detector.filled[level])]
    return state


cdef int adwin_restore(Adwin* detector, list state) except -1:
    """A list that no detector gives is a ValueError."""
    cdef int level = 0, i
    cdef Py_ssize_t at = 1
    damaged = ValueError("a drift detector is damaged")
    if not state or any([type(item) is not int or item < 0 for item in state]):
        raise damaged
    if state[0] >= PERIOD:
        raise damaged
    memset(detector, 0, sizeof(Adwin))
    detector.clock = state[0]
    while at < len(state):
        if level == LEVELS or not 1 <= state[at] <= min(BUCKETS, len(state) - at - 1):
            raise damaged
        detector.filled[level] = state[at]
        for i in range(detector.filled[level]):
            if state[at + 1 + i] > (<int64_t>1) << level:
                raise damaged
            detector.buckets[level][i] = state[at + 1 + i]
            detector.width += (<int64_t>1) << level
            detector.errors += detector.buckets[level][i]
        at += 1 + detector.filled[level]
        level += 1
    return 0


def _trace(errors, double confidence):
    """For tests: whether each input raised an alarm, and the window's width and mean after it."""
    cdef Adwin detector
    memset(&detector, 0, sizeof(Adwin))
    steps = []
    for error in errors:
        alarm = adwin_add(&detector, error, confidence)
        steps.append((alarm, detector.width, adwin_estimate(&detector)))
    return steps
