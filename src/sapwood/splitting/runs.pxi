"""Where rows are only counted, a node's ids are kept together by label: one *run* for each."""

cdef enum:
    FEW_LABELS = 64   # up to here, classes are kept in arrays by label
    SHORT_RANGE = 64  # rows, which are sooner read than searched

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
    cdef int32_t run, half, span, at = 0, count = 0
    cdef uint32_t label, before = FEW_LABELS
    cdef uint64_t firsts = 0  # a bit for each row that begins a run
    if rows <= SHORT_RANGE:
        for at in range(rows):
            label = labels[ids[at]]
            firsts, before = firsts | <uint64_t>(label != before) << at, label
        while firsts:
            runs.starts[count], firsts = trailing_zeros(firsts), firsts & (firsts - 1)
            count += 1
    else:
        while at < rows:
            label, runs.starts[count], span = labels[ids[at]], at, rows - at
            while span > 1:
                half = span >> 1
                at += half * (labels[ids[at + half]] == label)
                span -= half
            at, count = at + 1, count + 1
    runs.count, runs.starts[count] = count, rows
    for run in range(count):
        runs.labels[run] = labels[ids[runs.starts[run]]]
