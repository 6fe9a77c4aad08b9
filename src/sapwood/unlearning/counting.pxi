"""Making a node's counts from its rows, and taking one row into or out of them."""


cdef inline void add_entry(
    int64_t* sums, const Entry* entry, int64_t sign, bint regresses, int size_lane
) noexcept nogil:
    """`size_lane` is 0 where bins have no size."""
    sums[entry.lane] += sign * entry.weight
    if regresses:
        sums[1] += sign * entry.pull
    if size_lane:
        sums[size_lane] += sign * entry.size


cdef inline int size_lane_of(const Job* job, const Counts* counts) noexcept nogil:
    return counts.stride - 1 if job.plan.sized else 0


cdef extern from *:
    const double WHOLE "0x1p60"  # what `weight_unit` counts as


cdef inline double weight_unit_of(const Node* node) noexcept nogil:
    """It doubles at random weights, or a window could sit at one and keep crossing it."""
    cdef double stretch = 1 + (node.path & 0xFFFFFFFFULL) / 4294967296.0
    return power_of_two_above(min(exact_value(&node.tally.weight), 1e307) * stretch)


cdef bint keeps_scale(const Node* node) noexcept nogil:
    """Whether counts that have followed every update still have the scale of new ones."""
    return counts_of(node).counts_rows or counts_of(node).weight_unit == weight_unit_of(node)


cdef inline Entry entry_of(const Plan* plan, const Counts* counts, const Row* row) noexcept nogil:
    cdef Entry entry
    if counts.counts_rows:
        entry = Entry(1, 0, <int64_t>plan.size_unit, 0)
        entry.lane = count_below(labels_of(counts), counts.classes, row.target)
        return entry
    entry.weight = max(llrint(row.weight / counts.weight_unit * WHOLE), 1)  # every row counts
    # The size is rounded up, so that five rows of weight 1.2 are enough where six are needed.
    entry.size = <int64_t>(min(max(row.weight, 1.0), plan.size_cap) * plan.size_unit + 0.999)
    entry.lane = entry.pull = 0
    if counts.classes:
        entry.lane = count_below(labels_of(counts), counts.classes, row.target)
    elif counts.reach:
        entry.pull = llrint(entry.weight * ((row.target - counts.centre) / counts.reach))
    return entry


cdef inline void add_to_totals(
    const Job* job, Counts* counts, const Row* row, const Entry* entry, int sign
) noexcept nogil:
    cdef double offset
    add_entry(totals_of(counts), entry, sign, not counts.classes, size_lane_of(job, counts))
    counts.weight += sign * entry.weight
    counts.size += sign * entry.size
    if not counts.classes:
        offset = row.target - counts.centre
        counts.centre_copies += sign * (offset == 0)
        if counts.reach:
            counts.far_rows += sign * (fabs(offset) >= counts.reach / 2)
            counts.squares += sign * llrint(entry.pull * (offset / counts.reach))


# From the rows

cdef bint may_count_rows(const Job* job) noexcept nogil:
    """Scaling by a power of two changes no decision, so a classifier may leave weights of 1."""
    cdef bint all_one = job.tree.rule.criterion != SQUARED_ERROR
    cdef int32_t i
    if job.all_one or not all_one:
        return all_one
    for i in range(job.rows):
        all_one &= job.items[i].row.weight == 1
    return all_one


cdef inline int add_rows(Tally* tally, uint32_t label, int32_t rows, Pool* pool) except -1 nogil:
    """Rows of weight 1, in a tally that has no others."""
    cdef Share* share
    if rows:
        share = tally_share(tally, label, pool)
        share.rows += rows
        tally.rows += rows
        share.weight.high, tally.weight.high = share.rows, tally.rows
    return 0


cdef int tally_rows(const Job* job, Node* node) except -1 nogil:
    """Count the job's rows into a new node's tally."""
    cdef bint classifies = job.tree.rule.criterion != SQUARED_ERROR
    cdef Tally* tally = &node.tally
    cdef const Row* row
    cdef int32_t i, ones = 0
    if not may_count_rows(job):
        for i in range(job.rows):
            row = job.items[i].row
            tally_add(tally, classifies, row.target, row.weight, job.tree.pool)
        return 0
    if job.tree.store.layout.labels.size > 2:
        for i in range(job.rows):
            add_rows(tally, job.items[i].label, 1, job.tree.pool)
        return 0
    for i in range(job.rows):
        ones += job.items[i].label
    add_rows(tally, 0, job.rows - ones, job.tree.pool)
    return add_rows(tally, 1, ones, job.tree.pool)


cdef void find_centre(const Job* job, const Node* node, Counts* counts) noexcept nogil:
    cdef uint64_t lot, lowest = UINT64_MAX, salt = salt_for(node, TARGET)
    cdef double target, furthest = 0
    cdef int32_t i
    for i in range(job.rows):
        target = job.items[i].row.target
        lot = lot_of(target, NULL, salt)
        if lot <= lowest:
            lowest, counts.centre = lot, target
    for i in range(job.rows):
        furthest = max(furthest, fabs(job.items[i].row.target - counts.centre))
    counts.reach = power_of_two_above(furthest) if furthest else 0


cdef void list_labels(const Tally* tally, Counts* counts) noexcept nogil:
    cdef uint32_t i, found = 0
    for i in range(tally.room):
        if tally.shares[i].rows:
            labels_of(counts)[found] = tally.shares[i].tag - 1
            found += 1
    sort_values(labels_of(counts), found)


cdef void copy_tally(const Job* job, const Tally* tally, Counts* counts) noexcept nogil:
    """The totals of rows whose weights are all 1."""
    cdef int32_t lane
    for lane in range(counts.classes):
        totals_of(counts)[lane] = probe(
            tally.shares, tally.room, <uint32_t>labels_of(counts)[lane] + 1
        ).rows
    counts.weight, counts.size = tally.rows, tally.rows * <int64_t>job.plan.size_unit
    if job.plan.sized:
        totals_of(counts)[counts.classes] = counts.size


cdef int count_rows(Job* job, Node* node) except -1 nogil:
    """Give a node its scales and totals, but no draws. Its rows must be the job's."""
    cdef int32_t i, classes = count_classes(&node.tally)
    cdef int32_t stride = (classes if classes else 2) + job.plan.sized
    cdef Counts* counts = <Counts*>pool_require(job.tree.pool, counts_size(stride, classes))
    memset(counts, 0, counts_size(stride, classes))
    counts.classes, counts.stride, counts.counts_rows = classes, stride, may_count_rows(job)
    node.shadow, job.weighed = counts, False
    if classes:
        list_labels(&node.tally, counts)
    else:
        find_centre(job, node, counts)
    if counts.counts_rows:
        counts.plain = not job.plan.sized and labels_of(counts)[classes - 1] == classes - 1
        copy_tally(job, &node.tally, counts)
        return 0
    counts.weight_unit = weight_unit_of(node)
    weigh_rows(job, counts)
    for i in range(job.rows):
        add_to_totals(job, counts, job.items[i].row, &job.entries[i], 1)
    return 0


cdef int weigh_rows(Job* job, const Counts* counts) except -1 nogil:
    """Make sure of the job's `entries`."""
    cdef int32_t i
    if job.weighed:
        return 0
    job.entries = <Entry*>reserve(job, &job.for_entries, job.rows * sizeof(Entry))
    for i in range(job.rows):
        job.entries[i] = entry_of(job.plan, counts, job.items[i].row)
    job.weighed = True
    return spend(job, 2 * <int64_t>job.rows)


# One update

cdef inline bint fits_scales(const Node* node, const Counts* counts, const Row* row) noexcept nogil:
    """Whether a new row can be counted as the others were."""
    cdef uint64_t salt
    cdef int32_t lane
    if counts.counts_rows:
        if row.weight != 1:
            return False
    elif row.weight > counts.weight_unit or counts.weight > WHOLE:  # the sums must not overflow
        return False
    if counts.classes:
        lane = count_below(labels_of(counts), counts.classes, row.target)
        return lane < counts.classes and labels_of(counts)[lane] == row.target
    if row.target == counts.centre:
        return True
    salt = salt_for(node, TARGET)
    return (
        fabs(row.target - counts.centre) < counts.reach
        and lot_of(row.target, NULL, salt) > lot_of(counts.centre, NULL, salt)
    )


cdef inline int64_t find_bin(
    const Job* job, const Node* node, const Draw* draw, int32_t stride, double value
) noexcept nogil:
    """A value's bin; -1 if it would change the draw."""
    cdef const Lexicon* categories
    cdef int64_t place
    if value != value:
        return missing_bin(draw)
    if not draw.of_categories:
        if not is_on_grid(&draw.grid, value):
            return -1
        place = cell_of(&draw.grid, value) - draw.grid.first
        return place if 0 <= place < draw.count else -1
    if draw.by_code:
        return <int64_t>value if value < draw.count else -1
    place = count_below(codes_of(draw, stride), draw.count, value)
    if place < draw.count and codes_of(draw, stride)[place] == value:
        return place
    categories = job.tree.store.layout.columns[draw.column].categories
    if lot_of(value, categories, salt_for(node, draw.column)) <= draw.last_lot:
        return -1
    return draw.count


cdef bint outlives_bin(const Plan* plan, const Draw* draw, int32_t stride) noexcept nogil:
    """Whether a draw still stands, now that one of its bins has lost its last row."""
    cdef int32_t i, first = draw.count, last = -1
    for i in range(draw.count):
        if has_rows(draw, i, stride):
            first, last = min(first, i), i
    if draw.of_categories:
        return draw.last_lot == UINT64_MAX and last > first
    return last - first >= cuts_needed(plan.thresholds)


cdef inline void follow_in_draw(
    const Job* job, const Node* node, Draw* draw, double value, const Entry* entry, int sign
) noexcept nogil:
    cdef const Counts* counts = counts_of(node)
    cdef int64_t place = find_bin(job, node, draw, counts.stride, value)
    cdef int64_t* sums
    if place < 0:
        draw.outdated = True
        return
    sums = bin_at(draw, place, counts.stride)
    add_entry(sums, entry, sign, not counts.classes, size_lane_of(job, counts))
    if not sums[entry.lane] and not has_rows(draw, place, counts.stride):
        draw.outdated = not outlives_bin(job.plan, draw, counts.stride)


cdef bint follow_update(const Job* job, const Node* node, uint32_t slot, int sign) noexcept nogil:
    """`sign` is 1 for a row that comes and -1 for one that goes. False: the counts are spoilt."""
    cdef const Store* store = job.tree.store
    cdef const Row* row = row_at(store, slot)
    cdef Counts* counts = counts_of(node)
    cdef int32_t i
    cdef double value
    cdef Entry entry
    cdef Draw* draw
    if sign > 0 and not fits_scales(node, counts, row):
        return False
    entry = entry_of(job.plan, counts, row)
    add_to_totals(job, counts, row, &entry, sign)
    if not totals_of(counts)[entry.lane]:
        return False
    if not counts.classes and (not counts.centre_copies or (counts.reach and not counts.far_rows)):
        return False
    for i in range(counts.draw_count):
        draw = &counts.draws[i]
        value = value_at(store, slot, draw.column)
        if not draw.bins:
            if value != draw.constant and (value == value or draw.constant == draw.constant):
                return False
        elif not draw.outdated:
            follow_in_draw(job, node, draw, value, &entry, sign)
    job.tree.work += 4 * counts.draw_count
    return True
