"""The one definition of the question that an inner node asks of a row."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from sapwood.kernels.intrinsics cimport rarely


# The head of a block in which `count` categories' codes follow, in ascending order.
cdef struct CategorySet:
    int32_t count

# What a stream tree's split has in place of a child for missing values.
cdef enum:
    STOPS = -1     # a row with a missing value ends at the node
    MULTIWAY = -2  # each category of the subset has its own child, and all other rows end here

# Values from `low` to `high` take child 0, and others child 1. So a threshold has low = -inf, one
# category has low = high, and "is missing" has both infinite. Where there is a `subset`, its
# categories take child 0 instead. Whoever holds the split owns the subset's memory.
cdef struct Split:
    double low
    double high
    int32_t column
    int32_t missing  # the child for a missing value
    const CategorySet* subset


cdef inline size_t set_size(int32_t count) noexcept nogil:
    """The bytes that a set of this many categories takes."""
    return sizeof(CategorySet) + count * sizeof(int32_t)


cdef inline int32_t* set_codes(const CategorySet* subset) noexcept nogil:
    return <int32_t*>(subset + 1)


cdef inline int32_t set_find(const CategorySet* subset, double code) noexcept nogil:
    """The code's position in the set, or -1."""
    cdef const int32_t* first = set_codes(subset)
    cdef int32_t half, count = subset.count
    while count > 1:
        half = count >> 1
        first += half * (first[half] <= code)
        count -= half
    return first - set_codes(subset) if count == 1 and first[0] == code else -1


cdef inline bint set_holds(const CategorySet* subset, double code) noexcept nogil:
    return set_find(subset, code) >= 0


cdef inline int branch(const Split* split, double value) noexcept nogil:
    """The child that an encoded value takes, at a split where no row can end."""
    if rarely(split.subset != NULL) and value == value:
        return not set_holds(split.subset, value)
    return (value < split.low) | (value > split.high) | ((value != value) & split.missing)


cdef inline int32_t follow(const Split* split, double value) noexcept nogil:
    """The child that an encoded value takes at any split; -1 where the row ends there."""
    if split.missing == MULTIWAY:
        return set_find(split.subset, value)
    return -1 if split.missing == STOPS and value != value else branch(split, value)


cdef inline int32_t count_branches(const Split* split) noexcept nogil:
    return split.subset.count if split.missing == MULTIWAY else 2


cdef inline bint tests_category(const Split* split) noexcept nogil:
    return split.low != -INFINITY or split.subset != NULL
