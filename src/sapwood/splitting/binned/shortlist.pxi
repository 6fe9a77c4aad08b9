"""The items that a scan sweeps in a binned column, given the bins that a screen has left in.

The rows of such a bin are read and sorted if it is mixed. Each stretch of other bins becomes one
group for each label; a stretch of categories is left out. The best split, and every split that ties
with it, thus lies between two items whose values are known.
"""

cdef struct Shortlist:
    const Screen* screen
    const Bins* bins
    uint32_t* picked     # the ids of the rows that are read, and then their slots
    uint8_t* labels      # theirs
    uint64_t* keys       # their values, in the same order
    uint64_t* entries    # their places in that order, once sorted
    int32_t picked_count
    int32_t listed_count
    int step
    int32_t run
    int32_t at
    int32_t next_listed
    int32_t next_bin     # those before it have become groups
    uint16_t listed[MOST_CATEGORY_BINS]  # the bins that are left in
    uint8_t is_read[MOST_BINS]


cdef enum:
    PICK
    READ
    SORT_PICKED
    GROUP_PICKED

cdef enum:
    READING_WORK = 8  # of a row, which may be anywhere in the store
    GROUPING_WORK = 6  # of a row, whose group may be the first to touch its pages


cdef void shortlist_lay_out(Shortlist* s, size_t rows, Workspace* space) noexcept nogil:
    s.picked = <uint32_t*>carve(space, 4 * rows)
    s.labels = <uint8_t*>carve(space, rows)
    s.keys = <uint64_t*>carve(space, 8 * rows)
    s.entries = <uint64_t*>carve(space, 8 * rows)


cdef void shortlist_begin(
    Shortlist* s, const Bins* bins, Groups* groups, bint keeps_all
) noexcept nogil:
    """With `keeps_all`, every category is left in."""
    cdef float floor = -1 if keeps_all and bins.is_categorical else s.screen.floor
    cdef const float* ceilings = bins.ceilings
    cdef int32_t i, first, count = 0, size = bins.scale.size
    cdef bint reads = False
    cdef uint64_t marks
    for first in range(0, size, 16):
        marks = 0
        for i in range(16):
            marks |= <uint64_t>(ceilings[first + i] >= floor) << i
        while marks:
            s.listed[count], marks = first + trailing_zeros(marks), marks & (marks - 1)
            count += 1
    count -= count > 0 and s.listed[count - 1] == size - 1  # the missing values are always left in
    if not bins.is_categorical:
        for i in range(size):
            s.is_read[i] = False
        for i in range(count):
            s.is_read[s.listed[i]] = bins.scale.is_mixed[s.listed[i]]
            reads |= bins.scale.is_mixed[s.listed[i]]
    s.bins, s.listed_count, s.step = bins, count, PICK if reads else GROUP_PICKED
    s.run = s.at = s.picked_count = s.next_listed = s.next_bin = groups.count = 0


cdef inline uint64_t mark(const Shortlist* s, const uint32_t* ids, int rows) noexcept nogil:
    """A bit for each row that is to be read. With no store among them, the loads overlap."""
    cdef const uint16_t* cells = s.bins.cells
    cdef uint64_t marks = 0
    cdef int i
    for i in range(rows - 1, -1, -1):
        marks = 2 * marks + s.is_read[cells[ids[i]]]
    return marks


cdef inline bint pick(Shortlist* s, int64_t* budget) noexcept nogil:
    cdef const uint32_t* ids = s.screen.ids + s.screen.node.start
    cdef const uint32_t* slots = s.screen.binner.slots
    cdef const Runs* runs = s.screen.runs
    cdef int32_t place, at = s.at, stop = pause_at(s.at, s.screen.node.built_rows, budget)
    cdef uint32_t* picked = s.picked
    cdef uint8_t* labels = s.labels
    cdef size_t run = s.run, count = s.picked_count
    cdef uint64_t marks
    cdef int part
    while at < stop:
        if at + 64 <= stop:
            marks = 0
            for part in range(4):
                marks |= mark(s, ids + at + 16 * part, 16) << 16 * part
        else:
            marks = mark(s, ids + at, stop - at)
        while marks:
            place, marks = at + trailing_zeros(marks), marks & (marks - 1)
            while place >= runs.starts[run + 1]:
                run += 1
            prefetch(slots + ids[place])
            picked[count], labels[count] = ids[place], runs.labels[run]
            count += 1
        at += 64
    s.at, s.run, s.picked_count = stop, run, count
    return stop == s.screen.node.built_rows


cdef inline bint read(Shortlist* s, int64_t* budget) noexcept nogil:
    """Each step has a short loop of its own, so that many of its cache misses overlap."""
    cdef const Store* store = s.screen.binner.store
    cdef const uint32_t* slots = s.screen.binner.slots
    cdef int32_t i, column = s.bins.column
    cdef int32_t stop = pause_for(READING_WORK, s.at, s.picked_count, budget)
    for i in range(s.at, stop):
        s.picked[i] = slots[s.picked[i]]
    read_column(store, s.picked + s.at, stop - s.at, column, <double*>s.entries + s.at)
    for i in range(s.at, stop):
        s.keys[i] = order_key((<double*>s.entries)[i])
    s.at = stop
    return stop == s.picked_count


cdef inline void add_bins(
    const Shortlist* s, Groups* groups, int32_t stop, double value, bint is_missing
) noexcept nogil:
    """Make a group for each label from the bins up to `stop`. The next overwrites an empty one."""
    cdef const Runs* runs = s.screen.runs
    cdef uint32_t rank = MISSING_RANK if is_missing else <uint32_t>groups.count
    cdef int32_t run, rows, place = groups.count
    cdef const int32_t* counts
    for run in range(runs.count):
        counts = counts_of(s.bins, runs.labels[run])
        rows = counts[stop - 1] - (0 if s.bins.is_categorical else counts[s.next_bin - 1])
        groups.entries[place], groups.weights[place] = entry(rank, place), rows
        groups.classes[place], groups.values[place] = runs.labels[run], value
        place += rows > 0
    groups.count = place


cdef inline bint group_sorted_rows(
    Shortlist* s, Groups* groups, int32_t last_bin, int64_t* budget
) noexcept nogil:
    """Make a group of each sorted row up to the end of this bin. Gives False if it pauses."""
    cdef int32_t i = s.at, shift = groups.count - s.at
    cdef int32_t stop = min(i + max(budget[0] // GROUPING_WORK, 1), <int64_t>s.picked_count)
    cdef uint64_t key, top = order_key(s.bins.scale.tops[last_bin])
    cdef uint64_t item
    cdef Groups g = groups[0]
    while i < stop:
        item = s.entries[i]
        key = s.keys[id_of(item)]
        if key > top:
            break
        g.entries[i + shift], g.weights[i + shift] = entry(rank_of(item) + shift, i + shift), 1
        g.classes[i + shift], g.values[i + shift] = s.labels[id_of(item)], value_of_key(key)
        i += 1
    budget[0] -= GROUPING_WORK * <int64_t>(i - s.at)
    groups.count, s.at = i + shift, i
    return i < stop or i == s.picked_count


cdef inline bint group(Shortlist* s, Groups* groups, int64_t* budget) noexcept nogil:
    cdef const Bins* bins = s.bins
    cdef int32_t listed, missing = bins.scale.size - 1
    while s.next_listed < s.listed_count:
        listed = s.listed[s.next_listed]
        if bins.is_categorical:
            add_bins(s, groups, listed + 1, listed, False)
        else:
            if s.next_bin < listed:
                add_bins(s, groups, listed, NAN, False)
                s.next_bin = listed
            if not s.is_read[listed]:
                add_bins(s, groups, listed + 1, bins.scale.tops[listed], False)
            elif not group_sorted_rows(s, groups, listed, budget):
                return False
        s.next_listed, s.next_bin = s.next_listed + 1, listed + 1
        budget[0] -= 2 * s.screen.runs.count
    if not bins.is_categorical:
        add_bins(s, groups, missing, NAN, False)
    s.next_bin = missing
    add_bins(s, groups, missing + 1, NAN, True)
    budget[0] -= bins.scale.size // 2
    return True


cdef bint shortlist_run(Shortlist* s, Groups* groups, int64_t* budget) noexcept nogil:
    """Spends from `budget`; gives whether the groups are made."""
    if s.step == PICK:
        if not pick(s, budget):
            return False
        s.step, s.at = READ, 0
    if s.step == READ:
        if not read(s, budget):
            return False
        sort_begin(s.screen.binner.sorter, s.keys, s.entries, s.picked_count)
        s.step, s.at = SORT_PICKED, 0
    if s.step == SORT_PICKED:
        if not sort_run(s.screen.binner.sorter, budget):
            return False
        s.step = GROUP_PICKED
    return group(s, groups, budget)
