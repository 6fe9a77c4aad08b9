# A fit's last stage, for `live/surprise.pxi`. It finds `witness_error`: the sum of the rows'
# errors, each times its share of the scale's `weight_unit`. `base_error` is the like sum before any
# tree, and `wild_share` the largest share of `witness_error` that several rows each have.

cdef enum:
    ROWS_PER_WILD = 50
    SEVERAL = 4

cdef double WILD_SHARE = 0.03

cdef Step[3] SUMMING = [add_tame_errors, add_wild_errors, NULL]


cdef Outcome sum_errors(Fit* fit) noexcept nogil:
    """A few wild targets must not make the sum so large that no other change is ever noticed."""
    if not fit.member.errors:
        fit.member.result.witness_error = fit.member.total_error
        return NEXT
    fit.member.wild_rows = min(fit.rows.count // ROWS_PER_WILD, <int32_t>MOST_WILD)
    return take(fit, SUMMING)


cdef Outcome add_tame_errors(Fit* fit) noexcept nogil:
    return in_order(fit, add_errors, fit.rows.count, 12)


cdef void add_errors(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Each error joins the largest so far at their low end, and the lowest of those is added."""
    cdef Member* member = &fit.member
    cdef double* wild = member.wild_errors
    cdef double error
    cdef int64_t row
    cdef int32_t at
    for row in range(begin, end):
        wild[0], at = min(share_of(fit, row) * member.errors[row], 1e200), 0
        while at < member.wild_rows and wild[at] > wild[at + 1]:
            wild[at], wild[at + 1] = wild[at + 1], wild[at]
            at += 1
        fit.failed |= exact_add(&member.tame_errors, wild[0], member.result.pool) < 0
        error = share_of(fit, row) * base_error_of(member.result, fit.rows.targets[row])
        fit.failed |= exact_add(&member.base_errors, error, member.result.pool) < 0


cdef Outcome add_wild_errors(Fit* fit) noexcept nogil:
    cdef Member* member = &fit.member
    cdef double total = exact_value(&member.tame_errors)
    cdef int32_t at
    for at in range(1, member.wild_rows + 1):
        total += min(member.wild_errors[at], WILD_SHARE * total)
    member.result.witness_error, member.result.base_error = total, exact_value(&member.base_errors)
    if member.wild_rows >= SEVERAL:
        at = member.wild_rows + 1 - SEVERAL
        member.result.wild_share = min(member.wild_errors[at] / max(total, 1e-300), 1.0)
    return NEXT
