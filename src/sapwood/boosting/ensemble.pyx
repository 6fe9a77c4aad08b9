from libc.math cimport INFINITY, exp, ldexp, log
from libc.string cimport memmove, memset

from sapwood.boosting.losses cimport G_SCALE
from sapwood.kernels.intrinsics cimport bit_length
from sapwood.kernels.memory cimport pool_give, pool_take
from sapwood.table.vocabulary cimport precedes
from sapwood.tree.link cimport EXP, IDENTITY, LOGISTIC
from sapwood.tree.split cimport set_codes, tests_category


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
    cdef int32_t at = e.node_count
    memset(&e.nodes[at], 0, sizeof(BoostNode))
    e.nodes[at].low, e.nodes[at].high = -LARGEST_VALUE, LARGEST_VALUE
    e.packed_nodes[at] = PackedNode(INFINITY, 0, 0, at)
    e.values[at] = 0
    e.node_count += 1
    return at


cdef PackedNode pack_node(const Split* split, int32_t child) noexcept nogil:
    cdef int32_t single, at, count = split.subset.count if split.subset else 1
    cdef const int32_t* codes = set_codes(split.subset) if split.subset else &single
    cdef uint64_t mask = EVERY_BIT
    if not tests_category(split):
        return PackedNode(split.high, <uint64_t>split.missing << MISSING_BIT, split.column, child)
    single = 0 if split.subset else <int32_t>split.low
    for at in range(count if codes[count - 1] < OTHER_BIT else 0):
        mask &= ~(<uint64_t>1 << codes[at])
    return PackedNode(INFINITY, mask, split.column, child)


cdef void set_split(Ensemble* e, int32_t at, const Split* split, int32_t child) noexcept nogil:
    e.nodes[at].split, e.nodes[at].child = split[0], child
    e.packed_nodes[at] = pack_node(split, child)


cdef Class* class_of(Ensemble* e, const Lexicon* labels, int32_t code) noexcept nogil:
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
