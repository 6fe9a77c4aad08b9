"""The state of one build, which holds all that is needed to go on after a pause."""

cdef enum:
    ALLOCATE
    COLLECT    # the snapshot's rows
    COUNT      # them by label
    ARRANGE    # their ids, by label where there are to be runs
    TALLY      # from here on, once per node
    WEIGH
    GATHER     # the values, when a node first needs them
    RENUMBER
    CHOOSE     # the columns to try, preparing each on its first use
    SCAN
    SPLIT
    ROUTE      # each row to its side
    PARTITION  # each sorted column
    PUBLISH    # a leaf's rows, in the base
    DELEGATE   # a node's whole subtree to `inner`
    DONE

cdef enum:
    # Work is counted in steps of a scan. Collecting a row reads it from anywhere in the store.
    COLLECT_WORK = 16
    NODE_WORK = 32

cdef struct Builder:
    Build* build
    Tree* tree
    const Node* source     # whose rows are read; it must outlive the job
    Scope scope
    int64_t tick           # rows deleted later still count
    Cursor logged          # in the source's log
    int64_t logged_end
    Cursor unapplied       # in the tree's history
    int64_t unapplied_end
    int32_t rows
    int32_t width
    int32_t wanted         # how many columns a node tries

    int stage
    int32_t at
    int32_t found          # rows collected, or columns chosen
    int32_t drawn          # columns considered
    Node* top              # the result
    Node* node             # being decided
    Node* waiting
    Base* base

    Workspace space
    uint32_t* slots        # by id, a row's number within the job
    uint32_t* ids[2]       # for even and odd depths; ordered so that each node has a range
    uint8_t* is_chosen     # by column
    int32_t* draw          # the columns, shuffled as far as needed
    int32_t* chosen
    int32_t* by_label      # how many rows each has, and then where its ids begin
    bint has_weights
    bint only_counts       # whether ids are kept in runs by label
    bint compares_pairs
    bint gathered
    bint is_tiny           # whether `pairs` decides the node

    Features features
    Weigher weigher
    Scan scan
    Cutter cutter
    Renumberer renumberer
    Screen* screen         # NULL unless columns are binned
    Pairs* pairs           # NULL unless it may decide tiny nodes

    # Where a screen rules out too little, an inner job builds the subtree from sorted columns.
    Builder* inner
    const Builder* outer   # of such a job; it has no `source`
    int32_t offset         # of an inner job's rows in the base; added to each finished node's start


cdef inline uint32_t* ids_at(const Builder* job, const Node* node) noexcept nogil:
    """The array in which this node and its sibling have their ranges."""
    return job.ids[(node.depth - job.top.depth) & 1]


cdef inline void enter(Builder* job, int stage) noexcept nogil:
    job.stage = stage
    job.at = job.found = job.drawn = 0
