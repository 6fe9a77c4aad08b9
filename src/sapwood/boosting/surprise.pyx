from libc.stdint cimport int64_t

from sapwood.boosting.job cimport MOST_WILD, Lane, in_order
from sapwood.kernels.exact cimport exact_add, exact_value


cdef enum:
    ROWS_PER_WILD = 50

cdef double WILD_SHARE = 0.03


cdef int sum_errors(Fit* fit) noexcept nogil:
    """A few wild targets must not make the sum so large that no other change is ever noticed."""
    if fit.recipe.loss != LOG_LOSS:  # whose errors are at most 1
        fit.wild_rows = min(fit.rows // ROWS_PER_WILD, <int32_t>MOST_WILD)
    return in_order(fit, add_errors, fit.rows, 4, add_wild_errors)


cdef void add_errors(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Each error joins the largest so far at their low end, and the lowest of those is added."""
    cdef double* wild = fit.wild_errors
    cdef double error
    cdef int64_t row
    cdef int32_t at
    for row in range(begin, end):
        wild[0], at = min(fit.shares[row] * fit.errors[row], 1e200), 0
        while at < fit.wild_rows and wild[at] > wild[at + 1]:
            wild[at], wild[at + 1] = wild[at + 1], wild[at]
            at += 1
        fit.failed |= exact_add(&fit.tame_errors, wild[0], fit.result.pool) < 0
        error = fit.shares[row] * base_error_of(fit.result, fit.targets[row])
        fit.failed |= exact_add(&fit.base_errors, error, fit.result.pool) < 0


cdef int add_wild_errors(Fit* fit) noexcept nogil:
    cdef double total = exact_value(&fit.tame_errors)
    cdef int32_t at
    for at in range(1, fit.wild_rows + 1):
        total += min(fit.wild_errors[at], WILD_SHARE * total)
    fit.result.witness_error, fit.result.base_error = total, exact_value(&fit.base_errors)
    return 0
