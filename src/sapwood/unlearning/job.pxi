"""One tree's catching up: the rule that it follows, and the memory that it works in."""

# The part of the rule that only these forests have.
cdef struct Plan:
    int32_t thresholds  # tried in each drawn column
    bint sized          # whether bins have a size, which only `min_samples_leaf` needs
    double size_cap     # no row need count as more rows than this
    double size_unit    # the size of one row

# A row, with its place in the store looked up.
cdef struct Item:
    const Row* row
    uint32_t slot
    uint32_t label  # 0 in regression

# One column of some items. A loop keeps it in registers.
cdef struct Reader:
    const Item* items
    size_t column
    const Store* store  # NULL unless some of the rows are older than the column

# A row, as the integers that it adds to a bin.
cdef struct Entry:
    int64_t weight
    int64_t pull  # the weight times the centred target
    int64_t size
    int32_t lane  # which sum takes the weight

cdef struct Buffer:
    void* data
    size_t size

cdef struct Job:
    Tree* tree
    const Plan* plan
    int64_t signals_due   # the tree's work at which to look for Ctrl-C
    Node* sprouts[2]      # subtrees being grown, which the tree does not hold yet
    # The rows of one node
    const Node* loaded    # that node, or NULL
    Item* items
    int32_t rows
    int32_t narrowest     # the fewest columns that any of them has in the store
    bint all_one          # whether they are known to be a classifier's, with weights of 1
    bint weighed          # whether `entries` has been filled in for them
    Entry* entries
    # Memory
    Buffer for_slots
    Buffer for_items
    Buffer for_entries
    Buffer for_column     # whatever one pass over the rows needs
    Buffer for_groups     # a column's categories, while they are drawn
    Buffer for_orders     # a draw's categories in order, while sets of them are tried
    Buffer for_draws
    Buffer for_scores


cdef inline Reader reader_of(const Job* job, int32_t column) noexcept nogil:
    cdef Reader reader = Reader(job.items, column, NULL)
    if column >= job.narrowest:
        reader.store = job.tree.store
    return reader


cdef inline double read(const Reader* reader, size_t index) noexcept nogil:
    if rarely(reader.store != NULL):
        return value_at(reader.store, reader.items[index].slot, reader.column)
    return values_of(reader.items[index].row)[reader.column]


cdef inline Pool* pool_for(const Job* job, size_t size) noexcept nogil:
    """All trees share the scratch pool. Under threads, small buffers would contend for its lock."""
    return job.tree.pool if size <= 1 << 16 and job.tree.pool.shared else job.tree.scratch


cdef inline void release(const Job* job, Buffer* buffer) noexcept nogil:
    if buffer.data:
        pool_give(pool_for(job, buffer.size), buffer.data, buffer.size)
        if buffer.size > 1 << 20:
            pool_trim(job.tree.scratch, 2 * buffer.size)
        buffer.data, buffer.size = NULL, 0


cdef inline void* reserve(const Job* job, Buffer* buffer, size_t size) except NULL nogil:
    """At least this much memory. What the buffer held may be lost."""
    if size > buffer.size or not buffer.data:
        release(job, buffer)
        size = max(size, 4096)
        buffer.data = pool_require(pool_for(job, size), size)
        buffer.size = size
    return buffer.data


cdef inline int spend(Job* job, int64_t work) except -1 nogil:
    job.tree.work += work
    if rarely(job.tree.work > job.signals_due):
        job.signals_due = job.tree.work + BETWEEN_SIGNALS
        with gil:
            PyErr_CheckSignals()
    return 0
