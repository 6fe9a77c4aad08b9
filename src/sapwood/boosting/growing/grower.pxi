# Growing one tree best-first, from the gradients in `Grower.gradients` (Ke et al., 2017).

cdef Step[3] GROWTH = [search_new_nodes, keep_splitting, NULL]
cdef Step[4] SEARCH = [build_histogram, find_splits, queue_new_nodes, NULL]
cdef Step[4] SPLIT = [split_best_node, divide_node, search_new_nodes, NULL]

cdef double LEAST_GAIN = 1e-18  # a smaller one may come of rounding alone


cdef inline int32_t rows_in(const Grower* grower, Sums sums) noexcept nogil:
    return sums.h & ((<int64_t>1 << grower.count_bits) - 1)


cdef inline const uint32_t* rows_of_node(const Grower* grower, int32_t node) noexcept nogil:
    """The order in which the lanes' ranges of this node lie."""
    return grower.orders[grower.nodes[node].depth & 1]


cdef inline int32_t fewest_category_rows(const Grower* grower) noexcept nogil:
    """A rarer category says too little, and stays with the unknown ones."""
    return min(grower.min_samples_leaf, 4)


cdef inline Sums plus(Sums a, Sums b) noexcept nogil:
    return Sums(a.g + b.g, a.h + b.h)


cdef inline Sums minus(Sums a, Sums b) noexcept nogil:
    return Sums(a.g - b.g, a.h - b.h)


cdef Outcome grow_tree(Fit* fit) noexcept nogil:
    """The root's rows are the lanes' `ranges[0]`, and their sums the lanes' `totals`."""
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
    node.merit = merit_of(
        allowed_step(g, node, total), total.g, curvature(g.scale, total.h >> g.count_bits)
    )


cdef inline const Bundle* bundle_of(const Grower* g, int32_t place) noexcept nogil:
    return &g.bins.bundles[g.bins.columns[place].bundle]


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
    cdef int64_t columns = fit.bins.column_count, bundles = fit.bins.bundle_count
    cdef int64_t work = COLUMN_WORK * columns + BIN_WORK * reserve_spans(g) + g.bins.mapped_codes
    fit.spent += 4 * columns
    draw_columns(fit, g.smaller, g.drawn)
    draw_columns(fit, g.larger, g.drawn + columns)
    return shared(fit, search_bundles, bundles, work // bundles)


cdef vectorized search_bundles(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef const Bundle* bundle
    cdef Pair* counted
    cdef int32_t at, place, child, choice
    for at in range(begin, end):
        bundle = &g.bins.bundles[at]
        counted, place = gather_lanes(g, bundle), bundle.place
        while place >= 0:
            list_column(g, lane, place, counted)
            for child in range(2):
                choice = child * g.bins.column_count + place
                g.candidates[choice].gain = 0
                if g.drawn[choice]:
                    search_column(
                        g, lane, &g.nodes[g.larger if child else g.smaller], place,
                        &g.candidates[choice],
                    )
            place = g.bins.columns[place].next
        if bundle.members > 1:
            memset(counted, 0, bundle.size * sizeof(Sums))


cdef Outcome queue_new_nodes(Fit* fit) noexcept nogil:
    cdef Grower* g = &fit.grower
    cdef const SplitInfo* candidates
    cdef int32_t child, place, best
    for child in range(2):
        candidates, best = g.candidates + child * fit.bins.column_count, 0
        for place in range(1, fit.bins.column_count):
            if candidates[place].gain > candidates[best].gain * (1 + DIGITS):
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


cdef int choose_ranked(Fit* fit, const GrowingNode* node, Split* split) noexcept nogil:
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


cdef int32_t choose_threshold(const Grower* g, GrowingNode* node) noexcept nogil:
    """Give the last bin on the left, which is midway through those that are empty here.

    Without missing values to learn from, those go with the most rows.
    """
    cdef Span span = node.spans[node.best.place]
    cdef int64_t below = span.start + node.best.cut, above = below + 1
    while g.entries[below].h == g.entries[below - 1].h:
        below -= 1
    while g.entries[above].h == g.entries[below].h:
        above += 1
    if g.entries[span.start + span.count - 1].h == node.total.h:
        node.best.missing_left = 2 * rows_in(g, node.best.left) > rows_in(g, node.total)
    return (g.entry_bins[below] + g.entry_bins[above] - 1) // 2


cdef int make_split(Fit* fit, GrowingNode* node, Split* split) noexcept nogil:
    """Also write each bin's child to `Grower.sides`."""
    cdef Grower* g = &fit.grower
    cdef const BinnedColumn* column = &g.bins.columns[node.best.place]
    cdef int32_t last = choose_threshold(g, node) if node.best.kind == THRESHOLD else 0
    split[0] = Split(-INFINITY, INFINITY, column.column, not node.best.missing_left, NULL)
    memset(g.sides, node.best.kind != IS_MISSING, column.bins)
    g.sides[column.bins] = split.missing
    if node.best.kind == THRESHOLD:
        memset(g.sides, 0, last + 1)
        split.high = column.marks[last]
    elif node.best.kind == ALL_CATEGORIES:
        return choose_all_categories(fit, column, split)
    elif node.best.kind != IS_MISSING:
        return choose_ranked(fit, node, split)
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


cdef Outcome divide_node(Fit* fit) noexcept nogil:
    """In a bundle of several columns, each code takes the side of its bin."""
    cdef Grower* g = &fit.grower
    cdef int32_t code, place = g.nodes[g.parent].best.place
    cdef const Bundle* bundle = bundle_of(g, place)
    cdef uint8_t[BYTE_CODES] by_bin
    if bundle.members > 1:
        memcpy(by_bin, g.sides, BYTE_CODES)
        for code in range(bundle.size):
            g.sides[code] = by_bin[g.bins.maps[place].bins[code]]
    return take(fit, PARTITION)
