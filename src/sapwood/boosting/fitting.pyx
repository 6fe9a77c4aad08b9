from libc.math cimport INFINITY, log
from libc.stdint cimport int64_t, uint8_t, uint16_t
from libc.string cimport memset

from sapwood.boosting.binning cimport BINNING_WORK, bin_columns
from sapwood.boosting.ensemble cimport (
    MAX_CLASSES,
    Class,
    Ensemble,
    class_of,
    count_outputs,
    ensemble_reserve,
    set_scale,
)
from sapwood.boosting.job cimport (
    MAX_CATEGORIES,
    MAX_LANES,
    BinnedColumn,
    Bud,
    Candidate,
    Lane,
    Range,
    Ranked,
    Span,
    Sums,
    fewest_category_rows,
    in_order,
    on_rows,
)
from sapwood.boosting.losses cimport LOG_LOSS, POISSON, QUANTILE, power_of_two_above
from sapwood.boosting.quantiles cimport find_quantiles
from sapwood.boosting.rounds cimport start_rounds
from sapwood.kernels.carving cimport CACHE_LINE, carve_lines
from sapwood.kernels.exact cimport ExactSum, exact_add, exact_free, exact_value
from sapwood.kernels.intrinsics cimport bit_length
from sapwood.kernels.memory cimport pool_give, pool_take, pool_take_huge
from sapwood.store.rows cimport Row, row_at
from sapwood.store.update_log cimport DELETION, log_read
from sapwood.table.cells cimport UNTYPED
from sapwood.table.vocabulary cimport Lexicon


cdef enum:
    COLLECT_WORK = 40
    ROWS_PER_LANE = 4096  # with fewer, threads would mostly wait for each other


# Memory

cdef void lay_out(Fit* fit, Workspace* space) noexcept nogil:
    """Give every array its place in the workspace. Without a block, this only measures them."""
    cdef size_t rows = fit.rows, width = fit.width, leaves = fit.max_leaves
    cdef size_t room, entries, bins = 0, number_bins = 0, widest = 0, codes = 0
    cdef size_t outputs = min(fit.label_codes, <int32_t>MAX_CLASSES) if fit.label_codes > 2 else 1
    cdef const Lexicon* categories
    cdef BinnedColumn column
    cdef Lane lane
    cdef int32_t at
    fit.columns = <BinnedColumn*>carve_lines(space, width * sizeof(BinnedColumn))
    fit.column_count = 0
    for at in range(fit.width):
        if fit.store.layout.columns[at].kind == UNTYPED:
            continue
        categories = fit.store.layout.columns[at].categories
        memset(&column, 0, sizeof(BinnedColumn))
        column.column, column.categories = at, categories
        if at < fit.recipe.directed_columns and not categories:
            column.direction = fit.recipe.directions[at]
        if categories:
            room = min(categories.size, fit.rows // fewest_category_rows(fit))
            room, codes = min(room, <size_t>MAX_CATEGORIES) + 2, max(codes, <size_t>categories.size)
        else:
            room = min(fit.recipe.max_bins, fit.rows) + 2
            number_bins += room
        bins, widest = bins + room, max(widest, room)
        column.marks = <double*>carve_lines(space, 8 * room)
        column.by_row = <uint16_t*>carve_lines(space, 2 * rows)
        if space.block:
            fit.columns[fit.column_count] = column
        fit.column_count += 1
    fit.lanes = <Lane*>carve_lines(space, fit.lane_count * sizeof(Lane))
    for at in range(fit.lane_count):
        memset(&lane, 0, sizeof(Lane))
        lane.fit = fit
        lane.ranges = <Range*>carve_lines(space, 2 * leaves * sizeof(Range))
        lane.histogram = <Sums*>carve_lines(space, (bins + width) * sizeof(Sums))
        lane.ranked = <Ranked*>carve_lines(space, widest * sizeof(Ranked))
        if space.block:
            fit.lanes[at] = lane
    fit.targets = <double*>carve_lines(space, 8 * rows)
    fit.shares = <double*>carve_lines(space, 8 * rows)
    fit.scores = <double*>carve_lines(space, 8 * rows * outputs)
    fit.tops = <double*>carve_lines(space, 8 * rows * (outputs > 1))
    fit.totals = <double*>carve_lines(space, 8 * rows * (outputs > 1))
    fit.errors = <double*>carve_lines(space, 8 * rows)
    fit.gradients = <Sums*>carve_lines(space, rows * sizeof(Sums))
    for at in range(2):
        fit.orders[at] = <uint32_t*>carve_lines(space, 4 * rows)
    fit.listed = carve_lines(space, rows * width * (4 if bins + width > 0xFFFF else 2))
    fit.class_weights = <ExactSum*>carve_lines(space, fit.label_codes * sizeof(ExactSum))
    fit.class_rows = <int32_t*>carve_lines(space, 4 * fit.label_codes)
    fit.binner.numbering = <int32_t*>carve_lines(space, 4 * codes)
    fit.buds = <Bud*>carve_lines(space, 2 * leaves * sizeof(Bud))
    fit.queue = <int32_t*>carve_lines(space, 4 * leaves)
    fit.spans = <Span*>carve_lines(space, leaves * width * sizeof(Span))
    # A row is in a smaller child at most log2(leaves) / 2 times, on average.
    entries = min(leaves * bins, bins + width * rows * bit_length(leaves) // 2) + leaves * width
    fit.entries = <Sums*>carve_lines(space, entries * sizeof(Sums))
    fit.entry_bins = <uint16_t*>carve_lines(space, 2 * entries)
    fit.candidates = <Candidate*>carve_lines(space, 2 * width * sizeof(Candidate))
    fit.drawn = <uint8_t*>carve_lines(space, 2 * width)
    fit.sides = <uint8_t*>carve_lines(space, widest)
    fit.fixed_work = COLLECT_WORK * rows_to_read(fit) + width * BINNING_WORK * rows
    # Labels and categories may have no rows any more, or none yet. They must not set the pace, so
    # categories count only in the estimate that follows the binning.
    outputs = min(outputs, <size_t>fit.source.class_count if fit.source.class_count > 2 else 1)
    estimate_work(fit, outputs, number_bins, width)


cdef inline int64_t rows_to_read(const Fit* fit) noexcept nogil:
    return fit.source.slot_count + fit.result.cursor.count - fit.source.cursor.count


cdef void estimate_work(Fit* fit, double outputs, double bins, double stride) noexcept nogil:
    """A tree may be deeper than this allows for; the schedule then speeds the fit up."""
    cdef double rows = fit.rows, leaves = fit.max_leaves
    cdef double halvings = bit_length(fit.max_leaves - 1) if fit.max_leaves > 1 else 0
    cdef double levels = min(leaves - 1, <double>fit.recipe.max_depth, 4 * halvings)
    cdef double tree = rows * (11 + levels + (1 + halvings / 2) * (3 + stride / 2))
    tree += 5 * min(leaves * bins, bins + levels * rows * fit.column_count)
    tree += leaves * (400 + 44 * fit.column_count)
    if fit.recipe.loss == QUANTILE:
        tree += 40 * rows + 2000 * leaves
    fit.bound = <int64_t>min(fit.fixed_work + fit.recipe.rounds * outputs * tree, 4e18)


cdef inline int32_t usual_leaf(int32_t rows) noexcept nogil:
    """20 rows, but from 100 down ever fewer, or a small table could not be split at all."""
    return 20 if rows >= 100 else max(rows * rows // 500, 1)


cdef int fit_begin(Fit* fit, Workspace* workspace, Pool* pool, int32_t threads) noexcept nogil:
    cdef const Lexicon* labels = fit.store.layout.labels
    cdef Workspace measured = Workspace(NULL, 0, 0)
    cdef size_t size
    fit.rows, fit.width = fit.result.slot_count, fit.store.layout.width
    fit.count_bits = bit_length(fit.rows | 1)
    fit.lane_count = max(min(threads, fit.rows // ROWS_PER_LANE, <int32_t>MAX_LANES), 1)
    fit.min_samples_leaf = fit.recipe.min_samples_leaf or usual_leaf(fit.rows)
    fit.max_leaves = max(min(fit.recipe.max_leaves, fit.rows // fit.min_samples_leaf), 1)
    if fit.recipe.max_depth < 31:
        fit.max_leaves = min(fit.max_leaves, 1 << fit.recipe.max_depth)
    fit.label_codes = labels.size if labels else 0
    lay_out(fit, &measured)
    size = measured.size + CACHE_LINE
    if not size <= workspace.room <= 4 * size:
        pool_give(pool, workspace.block, workspace.room)
        workspace.room = size + size // 4
        if fit.all_at_once:
            workspace.block = <char*>pool_take_huge(pool, workspace.room)
        else:
            workspace.block = <char*>pool_take(pool, workspace.room)
        if not workspace.block:
            workspace.room = fit.label_codes = 0  # so that `fit_end` has no class weights to free
            return -1
    workspace.size = -<size_t>workspace.block % CACHE_LINE  # skip to the start of a line
    lay_out(fit, workspace)
    memset(fit.class_weights, 0, fit.label_codes * sizeof(ExactSum))
    memset(fit.class_rows, 0, fit.label_codes * sizeof(int32_t))
    fit.reading, fit.equal_weights = fit.source.cursor, True
    fit.lowest_target, fit.highest_target, fit.least_size = INFINITY, -INFINITY, INFINITY
    return in_order(fit, collect_rows, rows_to_read(fit), COLLECT_WORK, sum_up_rows)


cdef void fit_end(Fit* fit) noexcept nogil:
    cdef int32_t code
    exact_free(&fit.weight, fit.result.pool)
    exact_free(&fit.weighted_targets, fit.result.pool)
    exact_free(&fit.log_sizes, fit.result.pool)
    exact_free(&fit.base_errors, fit.result.pool)
    exact_free(&fit.tame_errors, fit.result.pool)
    for code in range(fit.label_codes):
        exact_free(&fit.class_weights[code], fit.result.pool)


# The rows

cdef inline int size_up(Fit* fit, const Row* row) noexcept nogil:
    """Note the log of a row's size: its weight, times its target under the Poisson loss."""
    cdef double size = 0 if row.weight == 1 else log(row.weight)
    if fit.recipe.loss == POISSON:
        if not row.target:
            return 0
        size += log(row.target)
    fit.sized_rows += 1
    fit.least_size = min(fit.least_size, size)
    return exact_add(&fit.log_sizes, size, fit.result.pool)


cdef inline double l2_unit(const Fit* fit) noexcept nogil:
    """The L2 term counts in rows, so that the units of the weights and targets do not matter.

    The unit is the smallest row, so that weights which count copies act as those copies would.
    But it is at least a quarter of the geometric mean, or one tiny row would switch the term off.
    """
    if not fit.sized_rows:
        return 0
    return max(fit.least_size, exact_value(&fit.log_sizes) / fit.sized_rows - log(4))


cdef void collect_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Pool* pool = fit.result.pool
    cdef const Row* row
    cdef uint32_t slot
    cdef int64_t at
    for at in range(begin, end):
        if at < fit.source.slot_count:
            slot = fit.source.slots[at]
        else:
            slot = log_read(&fit.history.log, &fit.reading)
        if slot & DELETION or row_at(fit.store, slot).died <= fit.result.tick:
            continue
        row = row_at(fit.store, slot)
        note_of(fit.notes, slot, fit.result.parity)[0] = NULL
        fit.result.slots[fit.collected] = slot
        fit.targets[fit.collected], fit.shares[fit.collected] = row.target, row.weight
        fit.collected += 1
        fit.equal_weights &= row.weight == fit.shares[0]
        fit.failed |= exact_add(&fit.weight, row.weight, pool) < 0 or size_up(fit, row) < 0
        if fit.label_codes:
            fit.class_rows[<int32_t>row.target] += 1
            fit.failed |= exact_add(&fit.class_weights[<int32_t>row.target], row.weight, pool) < 0
        else:
            fit.lowest_target = min(fit.lowest_target, row.target)
            fit.highest_target = max(fit.highest_target, row.target)
            fit.failed |= exact_add(&fit.weighted_targets, row.weight * row.target, pool) < 0


cdef int sum_up_rows(Fit* fit) noexcept nogil:
    """Find the classes, the best constant scores, and the scale of the gradients."""
    cdef Ensemble* e = fit.result
    cdef double mean, radius = 1
    cdef int64_t trees
    cdef int32_t at
    cdef Class* entry
    e.witness_rows, e.witness_weight = fit.rows, exact_value(&fit.weight)
    for at in range(fit.label_codes):
        if fit.class_rows[at]:
            entry = class_of(e, fit.store.layout.labels, at)
            if not entry:
                return -1
            entry.witness_rows = fit.class_rows[at]
    e.witness_classes = e.class_count
    trees = <int64_t>fit.recipe.rounds * count_outputs(e, fit.recipe.loss == LOG_LOSS)
    if ensemble_reserve(e, fit.width, trees * (2 * <int64_t>fit.max_leaves - 1)) < 0:
        return -1
    for at in range(e.class_count):
        # From here on, `class_rows` maps each code to its rank.
        e.classes[at].rank = fit.class_rows[e.classes[at].code] = at
        if e.outputs > 1:
            e.base[at] = log_weight(fit, at) - log(e.witness_weight)
    if e.class_count == 2:
        e.base[0] = log_weight(fit, 1) - log_weight(fit, 0)
    elif fit.recipe.loss != LOG_LOSS and fit.rows:
        mean = e.base[0] = exact_value(&fit.weighted_targets) / e.witness_weight
        radius = power_of_two_above(fit.highest_target - fit.lowest_target)
        if fit.recipe.loss == POISSON:
            radius = power_of_two_above(2 * fit.highest_target)
            e.base[0] = log(max(mean, radius * 1e-15, 1e-300))
    set_scale(e, radius, l2_unit(fit))
    return bin_columns(fit, start_preparing) if e.outputs else 0


cdef inline double log_weight(const Fit* fit, int32_t rank) noexcept nogil:
    return log(exact_value(&fit.class_weights[fit.result.classes[rank].code]))


cdef int start_preparing(Fit* fit) noexcept nogil:
    estimate_work(fit, fit.result.outputs, fit.total_bins, fit.stride)
    return on_rows(fit, prepare_rows, 4, find_base if fit.recipe.loss == QUANTILE else start_rounds)


cdef void prepare_rows(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int64_t row
    for row in range(begin, end):
        fit.shares[row] /= fit.result.scale.weight_unit
        fit.orders[0][row], fit.scores[row], fit.errors[row] = row, 0, 0
        if fit.label_codes:
            fit.targets[row] = fit.class_rows[<int32_t>fit.targets[row]]


cdef int find_base(Fit* fit) noexcept nogil:
    """The best constant is the quantile of all the targets: that of a root, at scores of 0."""
    cdef int32_t at
    for at in range(fit.lane_count):
        fit.lanes[at].ranges[0] = Range(0, fit.rows if at == 0 else 0)
    fit.at = fit.buds[0].depth = 0
    return find_quantiles(fit, 1, take_base)


cdef int take_base(Fit* fit) noexcept nogil:
    fit.result.base[0] = fit.selection.found[0]
    return start_rounds(fit)
