"""The gains, as sums that move one row at a time from a split's right side to its left.

Every sum is an integer, so the order of the rows never shows. A `score` is the node's weight times
the gain, in the units of those integers. To add a gain, add a type to `Gain` and a case to `move`
and `score`, and let the builder choose it.
"""

from libc.math cimport M_LN2, log1p, log2
from libc.stdint cimport int64_t, uint32_t

from sapwood.kernels.intrinsics cimport int128, rarely


cdef extern from *:
    const double TOLERANCE "1e-10"  # scores tie within this share of the node's loss

cdef enum GainKind:
    TWO_CLASS_GINI  # unit weights
    UNIT_GINI
    WEIGHTED_GINI
    INFORMATION
    VARIANCE

cdef enum:
    LOG_TABLE = 1 << 16
    # Among more classes than this, only one with at least this part of the node's weight gives an
    # order of categories (see `subsets`). That keeps a node's work linear in its rows.
    MOST_ORDERINGS = 64

# Only their types matter: they make Cython compile each loop once per gain.
cdef struct TwoClassGini:
    char unused
cdef struct UnitGini:
    char unused
cdef struct WeightedGini:
    char unused
cdef struct Information:
    char unused
cdef struct Variance:
    char unused

ctypedef fused Gain:
    TwoClassGini
    UnitGini
    WeightedGini
    Information
    Variance

# One class's weight in the node, and on the left side. `left` is valid only while `stamp` equals
# that of the `Sides`, so a new stamp there resets every class in one step.
cdef struct ClassSums:
    int64_t total
    int64_t left
    int64_t stamp
    int64_t missing  # what `left` resets to, under `missing_stamp`
    int64_t missing_stamp

# What a scan moves, by id: the node's rows, or groups of them.
cdef struct Items:
    const int64_t* weights   # NULL where all are 1
    const int64_t* sizes
    const int64_t* targets
    const uint32_t* classes  # places in `Totals.by_class`

# The node.
cdef struct Totals:
    int64_t weight
    int64_t size        # rows, as `min_samples_leaf` counts them
    int64_t least_size  # of a side
    int64_t sum         # of the centred targets, or the weight of the flagged class
    double loss         # weight times impurity
    Items items
    uint32_t flagged        # of two classes, the label of one
    ClassSums* by_class
    uint32_t class_count    # its length
    bint by_label           # whether a class's place is its label, or else that in the node's tally
    uint32_t majority       # entropy keeps this class apart, or its terms would drown the others
    double term_scale
    const double* x_log_x

cdef struct Sides:
    int64_t weight  # on the left, as are the next two
    int64_t size
    int64_t sum
    int64_t left    # Gini: weight of the pairs of unlike rows; entropy: sum of x log x
    int64_t right
    int128 wide_left
    int128 wide_right
    int64_t stamp
    int64_t missing_stamp


cdef inline double x_log_x(const Totals* t, int64_t x) noexcept nogil:
    return t.x_log_x[x] if x < LOG_TABLE else x * log2(x)


cdef inline int64_t entropy_term(const Totals* t, int64_t x) noexcept nogil:
    return <int64_t>(x_log_x(t, x) * t.term_scale)


cdef inline double entropy_loss(
    const Totals* t, int64_t weight, int64_t majority, int64_t terms
) noexcept nogil:
    cdef double others = weight - majority, rest = terms / t.term_scale
    if weight < LOG_TABLE or majority == 0:
        return x_log_x(t, weight) - x_log_x(t, majority) - rest
    return majority * log1p(others / majority) / M_LN2 + others * log2(weight) - rest


cdef inline void set_majority(Totals* t, uint32_t majority, int64_t weight) noexcept nogil:
    t.majority, t.sum, t.term_scale = majority, weight, 2.0 ** 55 / (t.weight - weight)


cdef inline double narrow(int128 wide) noexcept nogil:
    """Faster than the compiler's own conversion."""
    cdef int64_t unit = (<int64_t>1) << 62
    return <double><int64_t>(wide >> 62) * unit + <double>(<int64_t>wide & (unit - 1))


cdef inline uint32_t class_index(const Totals* t, uint32_t label, uint32_t place) noexcept nogil:
    """A class's place in `by_class`, given also its place in the node's tally."""
    return label if t.by_label else place


cdef inline int64_t flagged_weight(const Totals* t, uint32_t item) noexcept nogil:
    """Of two classes. Their rows weigh 1, so items that have weights are groups."""
    cdef int64_t is_flagged = t.items.classes[item] == t.flagged
    return t.items.weights[item] & -is_flagged if t.items.weights else is_flagged


cdef inline void renew(ClassSums* sums, const Sides* s) noexcept nogil:
    """Make `left` valid."""
    if rarely(sums.stamp != s.stamp):
        sums.stamp = s.stamp
        sums.left = sums.missing if sums.missing_stamp == s.missing_stamp else 0


cdef inline void move(
    Gain* gain, const Totals* t, Sides* s, uint32_t item, bint weighted
) noexcept nogil:
    """`weighted` says whether the items have weights. As a constant it saves a test in a loop."""
    cdef int64_t weight = 1, left, right
    cdef ClassSums* sums
    if weighted:
        weight = t.items.weights[item]
        if Gain is not TwoClassGini and Gain is not UnitGini:
            s.size += t.items.sizes[item]
    if Gain is TwoClassGini:
        s.sum += weight & -<int64_t>(t.items.classes[item] == t.flagged)
    elif Gain is Variance:
        s.sum += t.items.targets[item]
    else:
        sums = &t.by_class[t.items.classes[item]]
        renew(sums, s)
        left, right = sums.left, sums.total - sums.left
        sums.left = left + weight
        if Gain is UnitGini:
            s.left += weight * (s.weight - left)
            s.right -= weight * (t.weight - s.weight - right)
        elif Gain is WeightedGini:
            s.wide_left += <int128>weight * (s.weight - left)
            s.wide_right -= <int128>weight * (t.weight - s.weight - right)
        elif t.items.classes[item] == t.majority:
            s.sum += weight
        else:
            s.left += entropy_term(t, left + weight) - entropy_term(t, left)
            s.right += entropy_term(t, right - weight) - entropy_term(t, right)
    s.weight += weight


cdef inline double contrast(Gain* gain, const Totals* t, const Sides* s) noexcept nogil:
    """The difference of the sides' means, times both their weights."""
    if Gain is TwoClassGini:
        return s.sum * t.weight - s.weight * t.sum
    else:
        return <double>s.sum * (t.weight - s.weight) - <double>(t.sum - s.sum) * s.weight


cdef inline double contrast_score(
    Gain* gain, const Totals* t, double difference, double left, double right
) noexcept nogil:
    """Gini of two classes is twice the variance of a target that is 0 or 1."""
    return difference * difference / (left * right * t.weight) * (1 if Gain is Variance else 2)


cdef inline double score(Gain* gain, const Totals* t, const Sides* s) noexcept nogil:
    cdef double left = s.weight, right = t.weight - s.weight
    if Gain is TwoClassGini or Gain is Variance:
        return contrast_score(gain, t, contrast(gain, t, s), left, right)
    elif Gain is UnitGini:
        return t.loss - 2 * (s.left / left + s.right / right)
    elif Gain is WeightedGini:
        return t.loss - 2 * (narrow(s.wide_left) / left + narrow(s.wide_right) / right)
    else:
        return t.loss - (
            entropy_loss(t, s.weight, s.sum, s.left)
            + entropy_loss(t, t.weight - s.weight, t.sum - s.sum, s.right)
        )


cdef inline double hurdle_for(Gain* gain, const Totals* t, double bar) noexcept nogil:
    """What `may_reach` compares with: a hair lenient, so that `score` has the last word."""
    bar -= 1e-14 * t.loss
    if Gain is TwoClassGini or Gain is Variance:
        return bar * t.weight * (1 if Gain is Variance else 0.5)
    elif Gain is Information:
        return bar
    else:
        return (t.loss - bar) / 2


cdef inline bint may_reach(
    Gain* gain, const Totals* t, const Sides* s, double hurdle
) noexcept nogil:
    """Whether the score may reach the bar, without a division."""
    cdef double left = s.weight, right = t.weight - s.weight, difference
    if Gain is TwoClassGini:
        difference = contrast(gain, t, s)
        return difference * difference >= hurdle * (s.weight * (t.weight - s.weight))
    elif Gain is Variance:
        difference = contrast(gain, t, s)
        return difference * difference >= hurdle * (left * right)
    elif Gain is UnitGini:
        return s.left * right + s.right * left <= hurdle * (left * right)
    elif Gain is WeightedGini:
        return narrow(s.wide_left) * right + narrow(s.wide_right) * left <= hurdle * (left * right)
    else:
        return score(gain, t, s) >= hurdle


cdef inline bint sides_are_large_enough(Gain* gain, const Totals* t, const Sides* s) noexcept nogil:
    cdef int64_t size = s.weight
    if Gain is not TwoClassGini and Gain is not UnitGini and t.items.weights:
        size = s.size
    return min(size, t.size - size) >= t.least_size
