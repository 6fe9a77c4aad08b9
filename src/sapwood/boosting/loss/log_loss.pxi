# The logistic loss for two classes, with one score for the second, and the softmax loss for more.

cdef double log_loss_start(const Targets* targets, double* base) noexcept nogil:
    cdef int32_t rank
    if targets.classes == 2:
        base[0] = log(targets.class_weights[1]) - log(targets.class_weights[0])
        return 1
    for rank in range(targets.classes):
        base[rank] = log(targets.class_weights[rank]) - log(targets.weight)
    return 1


cdef inline Slope class_slope(double p, double y, double factor) noexcept nogil:
    return Slope(p - y, p * (1 - p) * factor, (p - y) * (p - y))


cdef inline double softmax_factor(int32_t outputs) noexcept nogil:
    """Of several scores one is redundant, so the steps overshoot; Friedman's factor mends that."""
    return outputs / (outputs - 1.0) if outputs > 1 else 1


cdef inline Slope logistic_slope(const GradientScale* s, double score, double y) noexcept nogil:
    return class_slope(1 / (1 + portable_exp(-score)), y, 1)


cdef void softmax_row(const double* scores, int32_t n, double target, Slope* out) noexcept nogil:
    cdef double top = scores[0], total = 0
    cdef int32_t output
    for output in range(n):
        top = max(top, scores[output])
    for output in range(n):
        out[output].g = portable_exp(scores[output] - top)
        total += out[output].g
    for output in range(n):
        out[output] = class_slope(out[output].g / total, target == output, softmax_factor(n))


cdef vectorized find_chances(const Batch* batch, int64_t begin, int64_t end) noexcept nogil:
    """All of a round's trees take their gradients at the scores with which the round began."""
    cdef double[TILE] tops, totals
    cdef const double* scores
    cdef double* chances
    cdef int64_t output, at, count
    while begin < end:
        count = min(<int64_t>TILE, end - begin)
        for at in range(count):
            tops[at], totals[at] = -INFINITY, 0
        for output in range(batch.outputs):
            scores = batch.scores + output * batch.rows + begin
            for at in range(count):
                tops[at] = max(tops[at], scores[at])
        for output in range(batch.outputs):
            scores = batch.scores + output * batch.rows + begin
            chances = batch.chances + output * batch.rows + begin
            for at in range(count):
                chances[at] = portable_exp(scores[at] - tops[at])
                totals[at] += chances[at]
        for output in range(batch.outputs):
            chances = batch.chances + output * batch.rows + begin
            for at in range(count):
                chances[at] /= totals[at]
        begin += count


cdef vectorized log_loss_slopes(
    const Batch* given, int64_t begin, int64_t end, BatchTotals* sums
) noexcept nogil:
    """With two classes the odds come first, in a loop so short that its slow steps can overlap."""
    cdef Batch batch = given[0]
    cdef const double* shares = batch.shares + (begin & batch.share_mask)
    cdef const double* targets = batch.targets + begin
    cdef double y, h_scale = batch.scale.h_scale
    cdef double own_class = batch.output if batch.outputs > 1 else 1
    cdef double factor = softmax_factor(batch.outputs)
    cdef double[TILE] found
    cdef const double* p = found
    cdef BatchTotals totals = sums[0]
    cdef int64_t at
    if batch.outputs > 1:
        p = batch.chances + batch.output * batch.rows + begin
    else:
        for at in range(end - begin):
            found[at] = portable_exp(-batch.scores[begin + at])
        for at in range(end - begin):
            found[at] = 1 / (1 + found[at])
    for at in range(end - begin):
        y = 1.0 if targets[at] == own_class else 0.0
        put_slope(&batch, begin + at, shares[at], h_scale, class_slope(p[at], y, factor), &totals)
    for at in range(end - begin if batch.errors else 0):
        y = 1.0 if targets[at] == own_class else 0.0
        batch.errors[begin + at] += batch.emphasis * class_slope(p[at], y, factor).error
    sums[0] = totals


cdef double log_loss_value(
    const GradientScale* s, const double* scores, int32_t n, double y
) noexcept nogil:
    cdef double top = scores[0], total = 0
    cdef int32_t output
    if n == 1:
        return log(1 + portable_exp(-scores[0] if y else scores[0]))
    for output in range(n):
        top = max(top, scores[output])
    for output in range(n):
        total += portable_exp(scores[output] - top)
    return log(total) + top - scores[<int32_t>y]


cdef Loss log_loss(double unused) noexcept:
    cdef Loss loss = usual_loss(LOGISTIC)
    loss.start, loss.slope = log_loss_start, logistic_slope
    loss.slopes = log_loss_slopes
    loss.class_slopes = softmax_row
    loss.start_round = find_chances
    loss.value, loss.max_step = log_loss_value, 10
    loss.allowance = 0.75  # its errors come in lumps, so its surprise wanders further by chance
    return loss


register("log_loss", log_loss)
