# The bins of a column of categories. Each pass is over the rows, so that codes without rows do not
# change a fit's work.

cdef Step[6] CATEGORIES = [
    read_column, start_counts, count_codes, choose_categories, end_categories, NULL
]


cdef inline int32_t* number_of(Binner* binner, int64_t row) noexcept nogil:
    """The row's place in `numbering`; NULL if its value is missing."""
    if binner.keys[row] == MISSING_KEY:
        return NULL
    return binner.numbering + <int32_t>value_of_key(binner.keys[row])


cdef Outcome start_counts(Fit* fit) noexcept nogil:
    return in_order(fit, clear_counts, fit.rows.count, 1)


cdef void clear_counts(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef int32_t* number
    cdef int64_t row
    for row in range(begin, end):
        number = number_of(binner_of(fit), row)
        if number:
            number[0] = 0


cdef Outcome count_codes(Fit* fit) noexcept nogil:
    return in_order(fit, count_categories, fit.rows.count, 3)


cdef void count_categories(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    """Also count, in `counts[k]`, the categories that reach 2^k rows."""
    cdef Binner* binner = binner_of(fit)
    cdef int32_t* rows
    cdef int64_t row
    for row in range(begin, end):
        rows = number_of(binner, row)
        if rows:
            rows[0] += 1
            if not rows[0] & (rows[0] - 1):
                binner.counts[bit_length(rows[0]) - 1] += 1
            binner.present += 1


cdef Outcome choose_categories(Fit* fit) noexcept nogil:
    cdef int power = 0
    while binner_of(fit).counts[power] > MAX_CATEGORIES:
        power += 1
    binner_of(fit).least_rows = max(fewest_category_rows(&fit.grower), 1 << power)
    return in_order(fit, number_categories, fit.rows.count, 2)


cdef void number_categories(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Binner* binner = binner_of(fit)
    cdef BinnedColumn* column = &binner.column
    cdef int32_t* number
    cdef int32_t rows
    cdef int64_t row
    for row in range(begin, end):
        number = number_of(binner, row)
        if not number or number[0] < 0:
            continue
        rows, number[0] = number[0], ~(<int32_t>MAX_CATEGORIES)
        if rows >= binner.least_rows:
            if rows > binner.fullest:
                binner.fullest, column.common = rows, column.bins
            binner.filled += rows
            number[0], column.marks[column.bins] = ~column.bins, number - binner.numbering
            column.bins += 1


cdef Outcome end_categories(Fit* fit) noexcept nogil:
    cdef Binner* binner = binner_of(fit)
    cdef BinnedColumn* column = &binner.column
    if not column.bins:
        binner.fullest = binner.present
    column.is_closed = 0 < column.bins < 256 and binner.filled >= 0.99 * binner.present
    column.bins += 1  # for all the rarer ones
    return in_order(fit, assign_categories, fit.rows.count, 2)


cdef void assign_categories(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil:
    cdef Binner* binner = binner_of(fit)
    cdef int32_t bins = binner.column.bins
    cdef int32_t* number
    cdef int64_t row
    for row in range(begin, end):
        number = number_of(binner, row)
        binner.by_row[row] = min(~number[0], bins - 1) if number else bins
