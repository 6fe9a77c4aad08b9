from libc.math cimport INFINITY, ceil
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from sapwood.boosting.ensemble cimport add_leaf, ensemble_take, set_split
from sapwood.boosting.histograms cimport count_rows, list_column, reserve_spans
from sapwood.boosting.job cimport (
    HIGHEST_CATEGORIES,
    IS_MISSING,
    ONE_CATEGORY,
    THRESHOLD,
    BinnedColumn,
    Bud,
    Candidate,
    Lane,
    Range,
    Ranked,
    in_order,
    minus,
    on_bud,
    rows_in,
    shared,
)
from sapwood.boosting.losses cimport G_SCALE
from sapwood.boosting.search cimport (
    BETTER,
    allowed_merit,
    allowed_step,
    rank_categories,
    search_column,
)
from sapwood.kernels.hashing cimport mix
from sapwood.tree.split cimport CategorySet, Split, set_codes, set_size


cdef double LEAST_GAIN = 1e-18  # a smaller one may come of rounding alone


cdef inline double real_gain(const Fit* fit, const Candidate* candidate) noexcept nogil:
    """With the weight as a share of `Scale.weight_unit`, and residuals as one of the radius."""
    return candidate.gain * fit.result.scale.h_scale / G_SCALE / G_SCALE


cdef int grow_tree(Fit* fit, Sums total, Sequel sequel) noexcept nogil:
    cdef int32_t at
    cdef int64_t rows = fit.rows
    fit.root = fit.result.roots[fit.result.trees] = add_leaf(fit.result)
    fit.after_growing = sequel
    fit.at = fit.smaller = fit.queued = fit.spans_used = fit.entries_used = 0
    fit.larger = -1
    for at in range(fit.lane_count):
        fit.lanes[at].ranges[0] = Range(
            rows * at // fit.lane_count, rows * (at + 1) // fit.lane_count
        )
    start_bud(fit, &fit.buds[0], total, 0, -INFINITY, INFINITY)
    return start_counting(fit)


cdef inline void start_bud(
    Fit* fit, Bud* bud, Sums total, int32_t depth, double low, double high
) noexcept nogil:
    bud.total, bud.depth, bud.low, bud.high = total, depth, low, high
    bud.merit = allowed_merit(fit, bud, total)


cdef inline bint is_full(const Fit* fit) noexcept nogil:
    return fit.result.node_count - fit.root >= 2 * fit.max_leaves - 1


cdef inline bint may_split(const Fit* fit, int32_t at) noexcept nogil:
    return (
        at >= 0
        and fit.buds[at].depth < fit.recipe.max_depth
        and rows_in(fit, fit.buds[at].total) // 2 >= fit.min_samples_leaf
    )


# Finding the best splits of two new buds

cdef int start_counting(Fit* fit) noexcept nogil:
    if is_full(fit) or not fit.column_count or not may_split(fit, max(fit.larger, 0)):
        return in_order(fit, NULL, 0, 1, split_best)
    return on_bud(fit, count_rows, fit.smaller, 3 + fit.stride // 2, start_search)


cdef void draw_columns(Fit* fit, int32_t at, uint8_t* drawn) noexcept nogil:
    """The columns that a bud may use depend on the seed, the tree and the bud's number alone."""
    cdef uint64_t place, count = fit.column_count
    cdef uint64_t wanted = <uint64_t>ceil(fit.recipe.max_features * count)
    cdef uint64_t state = mix(mix(mix(fit.recipe.seed) + fit.result.trees) + at)
    if wanted >= count or not may_split(fit, at):
        memset(drawn, may_split(fit, at), count)
        return
    for place in range(count):
        drawn[place] = (mix(state + place) >> 32) * (count - place) >> 32 < wanted
        wanted -= drawn[place]


cdef int start_search(Fit* fit) noexcept nogil:
    reserve_spans(fit)
    draw_columns(fit, fit.smaller, fit.drawn)
    draw_columns(fit, fit.larger, fit.drawn + fit.column_count)
    return shared(
        fit, search_columns, fit.column_count, 40 + 5 * fit.entries_at_hand // fit.column_count,
        queue_buds,
    )


cdef void search_columns(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int32_t place, child, at
    for place in range(begin, end):
        list_column(fit, place)
        for child in range(2):
            at = child * fit.column_count + place
            fit.candidates[at].gain = 0
            if fit.drawn[at]:
                fit.candidates[at] = search_column(
                    fit, lane, &fit.buds[fit.larger if child else fit.smaller], place
                )


cdef int queue_buds(Fit* fit) noexcept nogil:
    cdef const Candidate* candidates
    cdef int32_t child, place, best
    for child in range(2):
        candidates, best = fit.candidates + child * fit.column_count, 0
        for place in range(1, fit.column_count):
            if candidates[place].gain > candidates[best].gain * BETTER:
                best = place
        if real_gain(fit, &candidates[best]) > LEAST_GAIN:
            fit.buds[fit.larger if child else fit.smaller].best = candidates[best]
            push(fit, fit.larger if child else fit.smaller)
    return split_best(fit)


# The queue of buds

cdef inline bint goes_first(const Fit* fit, int32_t a, int32_t b) noexcept nogil:
    """Gains are compared in single precision, so that near ties go to the older bud."""
    cdef float first = fit.buds[a].best.gain, second = fit.buds[b].best.gain
    return first > second or (first == second and a < b)


cdef void push(Fit* fit, int32_t bud) noexcept nogil:
    cdef int32_t at = fit.queued
    fit.queued += 1
    while at and goes_first(fit, bud, fit.queue[(at - 1) // 2]):
        fit.queue[at] = fit.queue[(at - 1) // 2]
        at = (at - 1) // 2
    fit.queue[at] = bud


cdef int32_t pop(Fit* fit) noexcept nogil:
    cdef int32_t* queue = fit.queue
    cdef int32_t top = queue[0], at = 0, child = 1
    fit.queued -= 1
    while child < fit.queued:
        child += child + 1 < fit.queued and goes_first(fit, queue[child + 1], queue[child])
        if goes_first(fit, queue[fit.queued], queue[child]):
            break
        queue[at] = queue[child]
        at, child = child, 2 * child + 1
    queue[at] = queue[fit.queued]
    return top


# Splitting a bud

cdef int compare_codes(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]


cdef int choose_categories(Fit* fit, const Bud* bud, Split* split) noexcept nogil:
    cdef const Candidate* best = &bud.best
    cdef const uint16_t* bins = fit.entry_bins + bud.spans[best.place].start
    cdef Ranked* ranked = fit.lanes[0].ranked
    cdef int32_t i, count = rank_categories(fit, bud, best.place, ranked)
    cdef int32_t size = 1 if best.kind == ONE_CATEGORY else best.cut
    cdef CategorySet* subset
    if best.kind == ONE_CATEGORY:
        ranked += best.cut
    elif best.kind == HIGHEST_CATEGORIES:
        ranked += count - size
    for i in range(size):
        fit.sides[bins[ranked[i].entry]] = 0
    fit.spent += 8 * count
    if size == 1:
        split.low = split.high = ranked[0].code
        return 0
    split.subset = subset = <CategorySet*>ensemble_take(fit.result, set_size(size))
    if not subset:
        return -1
    subset.count = size
    for i in range(size):
        set_codes(subset)[i] = ranked[i].code
    qsort(set_codes(subset), size, sizeof(int32_t), compare_codes)
    return 0


cdef int make_split(Fit* fit, const Bud* bud, Split* split) noexcept nogil:
    """Also write each bin's child to `fit.sides`."""
    cdef const BinnedColumn* column = &fit.columns[bud.best.place]
    split[0] = Split(-INFINITY, INFINITY, column.column, not bud.best.missing_left, NULL)
    memset(fit.sides, bud.best.kind != IS_MISSING, column.bins)
    fit.sides[column.bins] = split.missing
    if bud.best.kind == THRESHOLD:
        memset(fit.sides, 0, bud.best.cut + 1)
        split.high = column.marks[bud.best.cut]
    elif bud.best.kind != IS_MISSING:
        return choose_categories(fit, bud, split)
    return 0


cdef int split_best(Fit* fit) noexcept nogil:
    cdef int32_t at, child = fit.result.node_count - fit.root
    cdef int32_t direction
    cdef double middle
    cdef Bud* bud
    cdef Sums right
    cdef Split split
    if is_full(fit) or not fit.queued:
        return fit.after_growing(fit)
    fit.at = pop(fit)
    bud = &fit.buds[fit.at]
    if make_split(fit, bud, &split) < 0:
        return -1
    set_split(fit.result, fit.root + fit.at, &split, add_leaf(fit.result))
    add_leaf(fit.result)
    fit.result.nodes[fit.root + fit.at].gain = real_gain(fit, &bud.best)
    right = minus(bud.total, bud.best.left)
    direction = fit.columns[bud.best.place].direction if bud.best.kind == THRESHOLD else 0
    middle = (allowed_step(fit, bud, bud.best.left) + allowed_step(fit, bud, right)) / 2
    start_bud(
        fit, &fit.buds[child], bud.best.left, bud.depth + 1,
        middle if direction < 0 else bud.low, middle if direction > 0 else bud.high,
    )
    start_bud(
        fit, &fit.buds[child + 1], right, bud.depth + 1,
        middle if direction > 0 else bud.low, middle if direction < 0 else bud.high,
    )
    fit.smaller = child + (rows_in(fit, right) < rows_in(fit, bud.best.left))
    fit.larger = 2 * child + 1 - fit.smaller
    for at in range(fit.lane_count):
        fit.lanes[at].left = fit.lanes[at].ranges[fit.at].start
        fit.lanes[at].right = fit.lanes[at].ranges[fit.at].stop
    fit.spent += 100
    return on_bud(fit, partition, fit.at, 1, end_partition)


cdef void partition(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Child 0 fills the bud's range of the other order from the front, and child 1 from the back.

    Each row is written to both places, which is cheaper than a branch that cannot be predicted.
    """
    cdef const Bud* bud = &fit.buds[fit.at]
    cdef const uint32_t* rows = fit.orders[bud.depth & 1]
    cdef const uint16_t* bins = fit.columns[bud.best.place].by_row
    cdef const uint8_t* sides = fit.sides
    cdef uint32_t* target = fit.orders[~bud.depth & 1]
    cdef int64_t i, side, left = lane.left, right = lane.right
    cdef uint32_t row
    for i in range(begin, end):
        row = rows[i]
        side = sides[bins[row]]
        target[left] = target[right - 1] = row
        left += 1 - side
        right -= side
    lane.left, lane.right = left, right


cdef int end_partition(Fit* fit) noexcept nogil:
    cdef int32_t at, child = min(fit.smaller, fit.larger)
    cdef Lane* lane
    for at in range(fit.lane_count):
        lane = &fit.lanes[at]
        lane.ranges[child] = Range(lane.ranges[fit.at].start, lane.left)
        lane.ranges[child + 1] = Range(lane.left, lane.ranges[fit.at].stop)
    return start_counting(fit)
