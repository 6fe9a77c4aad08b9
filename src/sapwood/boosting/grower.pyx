from libc.math cimport INFINITY, ceil
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from sapwood.boosting.ensemble cimport Ensemble, add_leaf, ensemble_take, set_split
from sapwood.boosting.histograms cimport count_rows, list_column, reserve_spans
from sapwood.boosting.job cimport (
    ALL_CATEGORIES,
    HIGHEST_CATEGORIES,
    IS_MISSING,
    NEXT,
    NO_MEMORY,
    ONE_CATEGORY,
    THRESHOLD,
    BinnedColumn,
    Grower,
    GrowingNode,
    Lane,
    Range,
    Ranked,
    SplitInfo,
    Step,
    may_pause,
    minus,
    on_node,
    on_riders,
    plus,
    repeat,
    rows_in,
    rows_of_node,
    shared,
    take,
)
from sapwood.boosting.losses cimport G_SCALE, Sums
from sapwood.boosting.search cimport (
    BETTER,
    allowed_merit,
    allowed_step,
    rank_categories,
    search_column,
)
from sapwood.kernels.hashing cimport mix
from sapwood.tree.split cimport CategorySet, Split, set_codes, set_size


cdef Step[3] GROWTH = [search_new_nodes, keep_splitting, NULL]
cdef Step[4] SEARCH = [build_histogram, find_splits, queue_new_nodes, NULL]
cdef Step[7] SPLIT = [
    split_best_node, partition_rows, give_rows, partition_riders, give_riders, search_new_nodes,
    NULL,
]

cdef double LEAST_GAIN = 1e-18  # a smaller one may come of rounding alone


cdef Outcome grow_tree(Fit* fit) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef Ensemble* result = fit.member.result
    cdef Sums total = Sums(0, 0)
    cdef int32_t at
    for at in range(g.lane_count):
        total = plus(total, g.lanes[at].totals.sums)
    g.root = result.roots[result.trees] = add_leaf(result)
    g.parent = g.smaller = g.queued = g.spans_used = g.entries_used = 0
    g.larger = -1
    start_node(g, &g.nodes[0], total, 0, -INFINITY, INFINITY)
    return take(fit, GROWTH)


cdef Outcome keep_splitting(Fit* fit) noexcept nogil:
    return NEXT if is_full(fit) or not fit.grower.queued else repeat(fit, SPLIT)


cdef inline void start_node(
    const Grower* g, GrowingNode* node, Sums total, int32_t depth, double low, double high
) noexcept nogil:
    node.total, node.depth, node.low, node.high = total, depth, low, high
    node.merit = allowed_merit(g, node, total)


cdef inline double real_gain(const Grower* g, const SplitInfo* split) noexcept nogil:
    """With the weight as a share of the scale's unit, and residuals as one of the radius."""
    return split.gain * g.scale.h_scale / G_SCALE / G_SCALE


cdef inline bint is_full(const Fit* fit) noexcept nogil:
    return fit.member.result.node_count - fit.grower.root >= 2 * fit.grower.max_leaves - 1


cdef inline bint may_split(const Fit* fit, int32_t at) noexcept nogil:
    cdef const Grower* g = &fit.grower
    return (
        at >= 0
        and g.nodes[at].depth < fit.recipe.max_depth
        and rows_in(g, g.nodes[at].total) // 2 >= g.min_samples_leaf
    )


# Finding the best splits of the root, or of two new children

cdef Outcome search_new_nodes(Fit* fit) noexcept nogil:
    if is_full(fit) or not fit.bins.column_count or not may_split(fit, max(fit.grower.larger, 0)):
        return may_pause(fit)
    return take(fit, SEARCH)


cdef Outcome build_histogram(Fit* fit) noexcept nogil:
    return on_node(fit, count_rows, fit.grower.smaller, 3 + fit.bins.stride // 2)


cdef void draw_columns(Fit* fit, int32_t at, uint8_t* drawn) noexcept nogil:
    """The columns that a node may use depend on the seed, the tree and the node's number alone."""
    cdef uint64_t place, count = fit.bins.column_count
    cdef uint64_t wanted = <uint64_t>ceil(fit.grower.max_features * count)
    cdef uint64_t state = mix(fit.grower.seed + at)
    if wanted >= count or not may_split(fit, at):
        memset(drawn, may_split(fit, at), count)
        return
    for place in range(count):
        drawn[place] = (mix(state + place) >> 32) * (count - place) >> 32 < wanted
        wanted -= drawn[place]


cdef Outcome find_splits(Fit* fit) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef int64_t columns = fit.bins.column_count, bins = reserve_spans(g)
    fit.spent += 2 * columns
    draw_columns(fit, g.smaller, g.drawn)
    draw_columns(fit, g.larger, g.drawn + columns)
    return shared(fit, search_columns, columns, 40 + 5 * bins // columns)


cdef void search_columns(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef int32_t place, child, at
    for place in range(begin, end):
        list_column(g, place)
        for child in range(2):
            at = child * fit.bins.column_count + place
            g.candidates[at].gain = 0
            if g.drawn[at]:
                g.candidates[at] = search_column(
                    g, lane, &g.nodes[g.larger if child else g.smaller], place
                )


cdef Outcome queue_new_nodes(Fit* fit) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef const SplitInfo* candidates
    cdef int32_t child, place, best
    for child in range(2):
        candidates, best = g.candidates + child * fit.bins.column_count, 0
        for place in range(1, fit.bins.column_count):
            if candidates[place].gain > candidates[best].gain * BETTER:
                best = place
        if real_gain(g, &candidates[best]) > LEAST_GAIN:
            g.nodes[g.larger if child else g.smaller].best = candidates[best]
            push(g, g.larger if child else g.smaller)
    return NEXT


# The queue of nodes

cdef inline bint goes_first(const Grower* g, int32_t a, int32_t b) noexcept nogil:
    """Gains are compared in single precision, so that near ties go to the older node."""
    cdef float first = g.nodes[a].best.gain, second = g.nodes[b].best.gain
    return first > second or (first == second and a < b)


cdef void push(Grower* g, int32_t node) noexcept nogil:
    cdef int32_t at = g.queued
    g.queued += 1
    while at and goes_first(g, node, g.queue[(at - 1) // 2]):
        g.queue[at] = g.queue[(at - 1) // 2]
        at = (at - 1) // 2
    g.queue[at] = node


cdef int32_t pop(Grower* g) noexcept nogil:
    cdef int32_t* queue = g.queue
    cdef int32_t top = queue[0], at = 0, child = 1
    g.queued -= 1
    while child < g.queued:
        child += child + 1 < g.queued and goes_first(g, queue[child + 1], queue[child])
        if goes_first(g, queue[g.queued], queue[child]):
            break
        queue[at] = queue[child]
        at, child = child, 2 * child + 1
    queue[at] = queue[g.queued]
    return top


# Splitting a node

cdef int compare_codes(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]


cdef int choose_categories(Fit* fit, const GrowingNode* node, Split* split) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef const SplitInfo* best = &node.best
    cdef const uint16_t* bins = g.entry_bins + node.spans[best.place].start
    cdef Ranked* ranked = g.lanes[0].ranked
    cdef int32_t i, count = rank_categories(g, node, best.place, ranked)
    cdef int32_t size = 1 if best.kind == ONE_CATEGORY else best.cut
    if best.kind == ONE_CATEGORY:
        ranked += best.cut
    elif best.kind == HIGHEST_CATEGORIES:
        ranked += count - size
    for i in range(size):
        g.sides[bins[ranked[i].entry]] = 0
    fit.spent += 8 * count
    return test_categories(fit, ranked, size, split)


cdef int choose_all_categories(Fit* fit, const BinnedColumn* column, Split* split) noexcept nogil:
    cdef Ranked* ranked = fit.lanes[0].ranked
    cdef int32_t i, size = column.bins - 1
    for i in range(size):
        ranked[i].code, fit.grower.sides[i] = <int32_t>column.marks[i], 0
    fit.spent += 8 * size
    return test_categories(fit, ranked, size, split)


cdef int test_categories(Fit* fit, const Ranked* ranked, int32_t size, Split* split) noexcept nogil:
    cdef CategorySet* subset
    cdef int32_t i
    if size == 1:
        split.low = split.high = ranked[0].code
        return 0
    split.subset = subset = <CategorySet*>ensemble_take(fit.member.result, set_size(size))
    if not subset:
        return -1
    subset.count = size
    for i in range(size):
        set_codes(subset)[i] = ranked[i].code
    qsort(set_codes(subset), size, sizeof(int32_t), compare_codes)
    return 0


cdef int make_split(Fit* fit, const GrowingNode* node, Split* split) noexcept nogil:
    """Also write each bin's child to `Grower.sides`."""
    cdef Grower* g = &fit.grower
    cdef const BinnedColumn* column = &g.bins.columns[node.best.place]
    split[0] = Split(-INFINITY, INFINITY, column.column, not node.best.missing_left, NULL)
    memset(g.sides, node.best.kind != IS_MISSING, column.bins)
    g.sides[column.bins] = split.missing
    if node.best.kind == THRESHOLD:
        memset(g.sides, 0, node.best.cut + 1)
        split.high = column.marks[node.best.cut]
    elif node.best.kind == ALL_CATEGORIES:
        return choose_all_categories(fit, column, split)
    elif node.best.kind != IS_MISSING:
        return choose_categories(fit, node, split)
    return 0


cdef Outcome split_best_node(Fit* fit) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef Ensemble* result = fit.member.result
    cdef int32_t direction, child = result.node_count - g.root
    cdef double middle
    cdef GrowingNode* node
    cdef Sums right
    cdef Split split
    g.parent = pop(g)
    node = &g.nodes[g.parent]
    if make_split(fit, node, &split) < 0:
        return NO_MEMORY
    set_split(result, g.root + g.parent, &split, add_leaf(result))
    add_leaf(result)
    result.nodes[g.root + g.parent].gain = real_gain(g, &node.best)
    right = minus(node.total, node.best.left)
    direction = g.bins.columns[node.best.place].direction if node.best.kind == THRESHOLD else 0
    middle = (allowed_step(g, node, node.best.left) + allowed_step(g, node, right)) / 2
    start_node(
        g, &g.nodes[child], node.best.left, node.depth + 1,
        middle if direction < 0 else node.low, middle if direction > 0 else node.high,
    )
    start_node(
        g, &g.nodes[child + 1], right, node.depth + 1,
        middle if direction > 0 else node.low, middle if direction < 0 else node.high,
    )
    g.smaller = child + (rows_in(g, right) < rows_in(g, node.best.left))
    g.larger = 2 * child + 1 - g.smaller
    fit.spent += 100
    return NEXT


cdef Outcome partition_rows(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].unsorted = fit.lanes[at].ranges[fit.grower.parent]
    return on_node(fit, partition, fit.grower.parent, 1)


cdef void partition(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Child 0 fills the node's range of the other order from the front, and child 1 from the back.

    Each row is written to both places, which is cheaper than a branch that cannot be predicted.
    """
    cdef const Grower* g = &fit.grower
    cdef const GrowingNode* node = &g.nodes[g.parent]
    cdef const uint32_t* rows = rows_of_node(g, g.parent)
    cdef const uint16_t* bins = fit.bins.columns[node.best.place].by_row
    cdef const uint8_t* sides = g.sides
    cdef uint32_t* target = g.orders[~node.depth & 1]
    cdef int64_t i, side, left = lane.unsorted.start, right = lane.unsorted.stop
    cdef uint32_t row
    for i in range(begin, end):
        row = rows[i]
        side = sides[bins[row]]
        target[left] = target[right - 1] = row
        left += 1 - side
        right -= side
    lane.unsorted = Range(left, right)


cdef Outcome give_rows(Fit* fit) noexcept nogil:
    cdef int32_t at, parent = fit.grower.parent, child = min(fit.grower.smaller, fit.grower.larger)
    cdef Lane* lane
    for at in range(fit.lane_count):
        lane = &fit.lanes[at]
        lane.ranges[child] = Range(lane.ranges[parent].start, lane.unsorted.start)
        lane.ranges[child + 1] = Range(lane.unsorted.start, lane.ranges[parent].stop)
    return NEXT


cdef Outcome partition_riders(Fit* fit) noexcept nogil:
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].unsorted = fit.lanes[at].riders[fit.grower.parent]
    return on_riders(fit, partition, fit.grower.parent, 1)


cdef Outcome give_riders(Fit* fit) noexcept nogil:
    cdef int32_t at, parent = fit.grower.parent, child = min(fit.grower.smaller, fit.grower.larger)
    cdef Lane* lane
    for at in range(fit.lane_count):
        lane = &fit.lanes[at]
        lane.riders[child] = Range(lane.riders[parent].start, lane.unsorted.start)
        lane.riders[child + 1] = Range(lane.unsorted.start, lane.riders[parent].stop)
    return NEXT
