# The trees of one fit, and the sums that keep their leaves current until the next fit.

cdef extern from *:
    const double ABSENT "(-1e6)"  # the score of a class without rows; its probability is exactly 0

cdef enum:
    MAX_CLASSES = 1000
    MAX_MEMBERS = 8
    FEWEST_ROWS = 32  # a smaller table can judge no tuning, and gets plain boosting
    OTHER_BIT = 62
    MISSING_BIT = 63
    KEYS = 3          # of one value; see `PackedNode`
    DETOUR = -1

# How one member of an ensemble is fitted. Plain boosting has a single member, with a share of 1.
cdef struct Plan:
    double share  # of the raw score, which is the weighted mean of the members' own
    int32_t rounds
    double learning_rate
    int32_t max_leaves
    int32_t min_samples_leaf
    double max_features
    double subsample
    bint draws_thresholds  # whether a node tries one random threshold in each column, not all

# How a fit chooses its members; see `fit/tuning.pxi`.
cdef struct Effort:
    double probe_rate
    int32_t probe_rounds  # at most
    int32_t patience      # a probe ends after this many rounds without gain
    int32_t picks         # the most steps of the forward selection
    int32_t evidence      # a table with fewer rows gets more than one fold
    int32_t least_rounds  # a member that needs fewer gets a lower learning rate instead
    double margin         # the share of the loss by which a larger blend must be better
    double l2_regularization
    double stretch        # how much further a member goes than its probe, which saw fewer rows

# The estimator's parameters.
cdef struct Recipe:
    Loss loss
    Plan plain                # the only member, unless the fit tunes itself
    Plan shapes[MAX_MEMBERS]  # those that it then chooses among; their rounds are not set
    int32_t shape_count       # 0 in plain boosting
    Effort effort
    bint auto_rate            # whether the fit may change a plan's learning rate
    bint auto_leaf            # and on a small table, its `min_samples_leaf`
    int32_t max_depth
    double l2_regularization  # of plain boosting
    int32_t max_bins
    uint64_t seed
    double epsilon
    double responsiveness
    bint worst_case
    const int8_t* directions  # by column: 1 or -1 where predictions must rise or fall with it
    int32_t directed_columns  # the length of `directions`

# A leaf's value is `fitted`, moved by the change of its Newton step since the fit. Both are on the
# scale of its own member, before that member's share.
cdef struct BoostNode:
    Split split
    int32_t child   # the index of child 0, which child 1 follows; 0 in a leaf
    double gain
    int64_t g       # this and the next two are sums over the rows in a leaf now
    int64_t h
    int64_t weight  # as a share of `GradientScale.weight_unit`, times G_SCALE
    double fitted
    double step     # its `live_step` at the fit
    double reach    # what a step is multiplied by: the learning rate, and a quantile's spread
    double low      # the interval that monotone constraints allow
    double high

# A node in the form that is walked without a branch. A row takes child 1 if one of its keys, under
# the mask, is above the limit. A value's first two keys keep its order, and put a missing one
# lowest or highest. The third has a category's bit: its code, or OTHER_BIT for a higher or unknown
# one. A set with such a code has no mask, and sends the walk on a DETOUR to its `Split`.
cdef struct PackedNode:
    uint64_t mask
    uint64_t limit
    int32_t key
    int32_t child  # a leaf points to itself

cdef struct Class:
    int32_t code
    int32_t rank          # among the witness's classes, in the labels' order; -1 for a late class
    int32_t witness_rows
    int32_t added         # rows since the witness
    int64_t weight        # of a late class's rows, on the scale of `BoostNode.weight`

# What a model that had not seen a row predicted for it.
cdef struct Guess:
    int64_t serial  # the row's, which tells it from a later one in the same slot
    uint32_t slot
    int32_t label   # the code of the likeliest class
    double answer   # a regressor's prediction, or the probability given to the row's own class

cdef struct Page:
    Page* next
    size_t size

cdef struct Ensemble:
    const Recipe* recipe
    Pool* pool
    GradientScale scale
    int32_t width      # how many columns there were at the fit
    int32_t outputs    # scores, and so trees in a round: 0 if there was nothing to tell apart
    Plan plans[MAX_MEMBERS]
    int32_t members
    int32_t trees      # member after member; tree t adds to output t % outputs
    int32_t node_count
    int32_t* roots
    BoostNode* nodes
    PackedNode* packed_nodes
    double* values     # by node: what a leaf adds to the raw score now
    double* base       # by output
    double log_total   # the log of the sum of e^base over the witness's classes
    Guess* held_out    # rows that the tuning held out, in the order of their times and keys
    int32_t held_out_count
    int64_t fit_work

    Class classes[MAX_CLASSES]  # in the labels' order
    int32_t class_count
    int32_t witness_classes

    # The witness, and how much has changed since
    int64_t witness_rows
    int64_t stale_rows
    double witness_weight
    double stale_weight
    double limit          # the staleness by which the next fit must land; at most epsilon
    double witness_error  # see `live/surprise.pxi` for these five
    double base_error
    double wild_share
    double optimism
    double surprise

    # Its rows are `slots` and the inserts that follow `cursor` in the history, less the deleted.
    uint32_t* slots
    int32_t slot_count
    Cursor cursor
    int64_t tick          # of the last deletion before `cursor`
    int parity            # which of a slot's two leads is this ensemble's
    bint holds_codes      # whether it counts as a user of its categories and labels

    # Memory
    size_t rows_size      # of the block that begins with `base`
    size_t trees_size     # and of the one that begins with `nodes`
    Page* pages           # for subsets, and for the leads of rows added since the witness
    Page* first_page      # the end of that list
    size_t page_used
    int32_t* leaves       # scratch for one row
    double* row
    double* scores
    double* led_scores
    Slope* slopes


cdef inline bint tunes_on(const Recipe* recipe, int64_t rows) noexcept nogil:
    return recipe.shape_count and rows >= FEWEST_ROWS


cdef inline double weight_unit(const Ensemble* ensemble) noexcept nogil:
    return min(power_of_two_above(ensemble.witness_weight), ldexp(1, 1023))  # never infinite


cdef inline int32_t count_outputs(const Ensemble* ensemble) noexcept nogil:
    cdef int32_t classes = ensemble.witness_classes
    if ensemble.recipe.loss.link != LOGISTIC:
        return ensemble.witness_rows > 0
    return classes if classes > 2 else classes // 2


cdef inline double damping_of(const Ensemble* ensemble, const Plan* plan) noexcept nogil:
    """How far a leaf follows the change of its step."""
    return ensemble.recipe.responsiveness / max(1.0, plan.rounds * plan.learning_rate)


cdef inline double current_value(
    const Ensemble* ensemble, const BoostNode* leaf, double damping
) noexcept nogil:
    cdef double change = live_step(&ensemble.scale, leaf.g, leaf.h) - leaf.step
    return clamp(leaf.fitted + change * damping * leaf.reach, leaf.low, leaf.high)


cdef inline double staleness(const Ensemble* ensemble) noexcept nogil:
    """The share of the witness that has been inserted or deleted since, in rows or in weight."""
    if not ensemble.witness_rows:
        return 2 * ensemble.stale_rows  # any change is too much
    return max(
        ensemble.stale_rows / <double>ensemble.witness_rows,
        ensemble.stale_weight / ensemble.witness_weight,
    )


cdef enum:
    SMALLEST_PAGE = 1 << 16

# No value may pass this, so that a sum over all the trees stays finite.
cdef double LARGEST_VALUE = 1e303


cdef Ensemble* ensemble_new(const Recipe* recipe, Pool* pool, int32_t slots) noexcept nogil:
    cdef Ensemble* ensemble = <Ensemble*>pool_take(pool, sizeof(Ensemble))
    if not ensemble:
        return NULL
    memset(ensemble, 0, sizeof(Ensemble))
    ensemble.slots = <uint32_t*>pool_take(pool, 4 * <size_t>slots)
    if not ensemble.slots:
        pool_give(pool, ensemble, sizeof(Ensemble))
        return NULL
    ensemble.recipe, ensemble.pool, ensemble.slot_count = recipe, pool, slots
    ensemble.limit, ensemble.optimism = recipe.epsilon, 1
    return ensemble


cdef int reserve_outputs(Ensemble* e, int32_t width) noexcept nogil:
    """Make room for the base scores and for one row, once `witness_classes` is known."""
    cdef int32_t outputs = count_outputs(e)
    cdef size_t size = 8 * (3 * outputs + width + 1) + outputs * sizeof(Slope)
    e.base = <double*>pool_take(e.pool, size)
    if not e.base:
        return -1
    e.rows_size, e.width, e.outputs = size, width, outputs
    e.scores = e.base + outputs
    e.led_scores = e.scores + outputs
    e.slopes = <Slope*>(e.led_scores + outputs)
    e.row = <double*>(e.slopes + outputs)
    return 0


cdef int reserve_trees(Ensemble* e, int64_t trees, int64_t nodes) noexcept nogil:
    """Make room for trees, in place of any that there are."""
    cdef size_t size = nodes * (sizeof(BoostNode) + sizeof(PackedNode) + 8) + 8 * (trees + 1)
    pool_give(e.pool, e.nodes, e.trees_size)
    e.trees = e.node_count = 0
    e.nodes = <BoostNode*>pool_take(e.pool, size) if nodes < 1LL << 31 else NULL
    if not e.nodes:
        return -1
    e.trees_size = size
    e.packed_nodes = <PackedNode*>(e.nodes + nodes)
    e.values = <double*>(e.packed_nodes + nodes)
    e.roots = <int32_t*>(e.values + nodes)
    e.leaves = e.roots + trees
    return 0


cdef void* ensemble_take(Ensemble* e, size_t size) noexcept nogil:
    cdef size_t page_size = SMALLEST_PAGE
    cdef Page* page
    size = (size + 7) // 8 * 8
    if not e.pages or e.page_used + size > e.pages.size:
        while page_size < 8 * size:  # so that at most an eighth of a page goes unused
            page_size *= 2
        page = <Page*>pool_take(e.pool, page_size)
        if not page:
            return NULL
        page[0] = Page(e.pages, page_size)
        e.pages, e.page_used = page, sizeof(Page)
        if not page.next:
            e.first_page = page
    e.page_used += size
    return <char*>e.pages + e.page_used - size


cdef void ensemble_free(Ensemble* e, Page** spent) noexcept nogil:
    """Its pages are many, so they join a list that the caller gives back a few at a time."""
    if e.pages:
        e.first_page.next, spent[0] = spent[0], e.pages
    pool_give(e.pool, e.base, e.rows_size)
    pool_give(e.pool, e.nodes, e.trees_size)
    pool_give(e.pool, e.slots, 4 * <size_t>e.slot_count)
    pool_give(e.pool, e, sizeof(Ensemble))


cdef void set_scale(Ensemble* e, double radius, double l2_unit) noexcept nogil:
    """From the witness's size and its base scores."""
    cdef GradientScale* scale = &e.scale
    cdef const Loss* loss = &e.recipe.loss
    cdef double total = e.witness_classes <= 2, h_unit = 1, step_unit = 1
    cdef double l2 = e.recipe.l2_regularization
    cdef int output
    if tunes_on(e.recipe, e.witness_rows):
        l2 = e.recipe.effort.l2_regularization
    scale.parameter, scale.radius, scale.l2_unit = loss.parameter, radius, l2_unit
    scale.weight_unit, scale.base, scale.level = weight_unit(e), e.base[0] if e.outputs else 0, 1
    if loss.link == EXP:
        scale.level = min(exp(scale.base) / radius, 1.0)
        h_unit = radius * exp((loss.degree - 1) * scale.base)
    elif loss.link == IDENTITY and not loss.quantile_leaves:
        step_unit = radius  # a quantile's step is a share of the weight; see `BoostNode.reach`
    # A fit keeps a count of rows in the low bits of each sum of h.
    scale.h_scale = ldexp(1, min(49, 61 - bit_length(e.witness_rows | 1)))
    scale.ridge = 1 / scale.weight_unit / h_unit
    if l2_unit:  # in logs, as a weight times a target may be too small for a double
        scale.ridge = exp(l2_unit - log(scale.weight_unit) - log(h_unit))
    scale.ridge = min(l2 * min(scale.ridge, 1e60) * scale.h_scale, 1e60)
    scale.to_step, scale.max_step = scale.h_scale / G_SCALE * step_unit, loss.max_step * step_unit
    scale.row_h = e.witness_weight / scale.weight_unit / max(e.witness_rows, 1) * scale.h_scale
    scale.row_h *= scale.level
    # Where a model is sure of itself its hessians vanish, and a plain Newton step has no bound.
    scale.least_live = max(1.0, scale.row_h if loss.flattens else 0)
    scale.least = max(1.0, scale.least_live / 1000)
    # With two classes the first has no output. Its score is 0, so `total` began with its e^0.
    for output in range(e.outputs if loss.link == LOGISTIC else 0):
        total += exp(e.base[output])
    e.log_total = log(total)


cdef int32_t add_leaf(Ensemble* e) noexcept nogil:
    """Add a leaf with empty sums, and give its index."""
    cdef int32_t at = e.node_count
    memset(&e.nodes[at], 0, sizeof(BoostNode))
    e.nodes[at].low, e.nodes[at].high = -LARGEST_VALUE, LARGEST_VALUE
    e.packed_nodes[at] = PackedNode(0, 0, 0, at)
    e.values[at] = 0
    e.node_count += 1
    return at


cdef PackedNode pack_node(const Split* split, int32_t child) noexcept nogil:
    cdef int32_t single, at, count = split.subset.count if split.subset else 1
    cdef const int32_t* codes = set_codes(split.subset) if split.subset else &single
    cdef uint64_t mask = UINT64_MAX
    if not tests_category(split):
        return PackedNode(mask, order_key(split.high), KEYS * split.column + split.missing, child)
    single = 0 if split.subset else <int32_t>split.low
    if codes[count - 1] >= OTHER_BIT:
        return PackedNode(0, 0, DETOUR, child)
    for at in range(count):
        mask &= ~(<uint64_t>1 << codes[at])
    return PackedNode(mask, 0, KEYS * split.column + 2, child)


cdef void set_split(Ensemble* e, int32_t at, const Split* split, int32_t child) noexcept nogil:
    """Give a leaf a split, and the children `child` and `child + 1`."""
    e.nodes[at].split, e.nodes[at].child = split[0], child
    e.packed_nodes[at] = pack_node(split, child)


cdef Class* class_of(Ensemble* e, const Lexicon* labels, int32_t code) noexcept nogil:
    """The class with this code, entered as a late one if it is new; NULL if there are too many."""
    cdef int32_t at
    for at in range(e.class_count):
        if e.classes[at].code == code:
            return &e.classes[at]
    if e.class_count == MAX_CLASSES:
        return NULL
    at = e.class_count
    while at and precedes(labels, code, e.classes[at - 1].code):
        at -= 1
    memmove(e.classes + at + 1, e.classes + at, (e.class_count - at) * sizeof(Class))
    e.classes[at] = Class(code, -1, 0, 0, 0)
    e.class_count += 1
    return &e.classes[at]
