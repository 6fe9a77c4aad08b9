"""Where rows are only counted, a node's ids are kept together by label: one *run* for each."""

cdef enum:
    FEW_LABELS = 64  # up to here, classes are kept in arrays by label

cdef struct Runs:
    int32_t count
    int32_t starts[FEW_LABELS + 1]  # from the node's first row; the last is its number of rows
    uint32_t labels[FEW_LABELS]


cdef inline int32_t run_length(const Runs* runs, int32_t run) noexcept nogil:
    return runs.starts[run + 1] - runs.starts[run]


cdef inline void find_runs(
    Runs* runs, const uint32_t* labels, const uint32_t* ids, int32_t rows
) noexcept nogil:
    """`labels` is by id, and `ids` are the node's own."""
    cdef int32_t half, span, at = 0, count = 0
    cdef uint32_t label
    while at < rows:
        label, span = labels[ids[at]], rows - at
        runs.labels[count], runs.starts[count] = label, at
        while span > 1:  # a binary search for the run's last row
            half = span >> 1
            at += half * (labels[ids[at + half]] == label)
            span -= half
        at, count = at + 1, count + 1
    runs.count, runs.starts[count] = count, rows
