# The state of a fit. `fit/passes.pxi` says how it is run.

cdef enum:
    MAX_LANES = 64
    MAX_NESTING = 16        # of lists of steps
    MAX_CATEGORIES = 65000  # of one column that get a bin, whose number must fit in 16 bits
    BYTE_CODES = 256
    PITCH = 260             # between narrow bundles in a histogram; 256 would crowd the cache
    BLOCK = 32              # narrow bundles that are counted in one go
    NO_FOLD = 255
    MOST_WILD = 32          # rows whose errors `sum_errors` sets aside

# A column that can split the rows. Bin number `bins` holds its missing values. In a column of
# categories, the bin before that holds all those that are too rare to have their own.
cdef struct BinnedColumn:
    int32_t column
    int32_t bins
    int32_t distinct          # values, in a column of numbers
    int32_t common            # the fullest bin
    double spread             # the share of the rows that are in the others
    int32_t direction
    const Lexicon* categories
    bint is_closed            # whether its categories are few, and nearly all rows' have a bin
    double* marks             # by bin: its upper edge, or its category's code
    int32_t bundle
    int32_t next              # the place of another column of that bundle; -1 after the last

# One or more columns, for whose bins each row has one code. A wide bundle is a single column with
# too many bins for a byte.
cdef struct Bundle:
    void* by_row
    int32_t size     # how many codes it has
    int32_t first    # its place in a histogram
    int32_t place    # of its first column
    int32_t members

# How the codes of a bundle of several columns stand for one column's bins.
cdef struct CodeMap:
    uint8_t bins[BYTE_CODES]    # by code
    uint8_t by_bin[BYTE_CODES]  # the codes in the order of their bins, without the fullest bin's
    uint8_t stops[BYTE_CODES]   # by bin: where its codes end in that list

# A node's list for one column, in `Grower.entries`: for each listed bin, the sums of the rows up to
# it. A zero comes before the first. The first and the last have rows, and those left out have
# none. The bin of missing values is not listed: it has the rest of the node's total.
cdef struct Span:
    int64_t start
    int32_t count

cdef enum CutKind:
    THRESHOLD
    IS_MISSING
    ALL_CATEGORIES      # those that have a bin
    ONE_CATEGORY
    LOWEST_CATEGORIES   # the first `cut` of them, ordered by their mean gradient
    HIGHEST_CATEGORIES

cdef struct SplitInfo:
    double gain      # 0 where there is no split
    Sums left
    CutKind kind
    int32_t place    # of its column, in `BinnedRows.columns`
    int32_t cut      # for a threshold, the last entry of the list on its left
    bint missing_left

# A node of the tree that is being grown.
cdef struct GrowingNode:
    Sums total
    Span* spans      # by column
    double merit     # what its best split is compared with; see `search.pxi`
    SplitInfo best
    double low       # the steps that monotone constraints allow below it
    double high
    int32_t depth

cdef struct Range:
    int32_t start
    int32_t stop

cdef struct Ranked:
    double ratio
    int32_t entry
    int32_t code

cdef struct Lane:
    Fit* fit
    int64_t begin       # the items of this pass that it has yet to do
    int64_t end
    Range* ranges       # by node: where this lane's rows of it lie in `Grower.orders`
    Range* riders       # likewise for the rows outside the sample, which choose no split
    Sums* histogram     # by the codes of all bundles; zero between uses
    uint64_t* packed    # the same for packed gradients, and how many rows it holds
    int32_t packed_rows
    Sums* sums          # these two are scratch for one column
    Ranked* ranked
    Sums* leaf_sums     # `WAYS` for each node
    Range unsorted      # of a partition: the places that no row has yet
    int32_t offset      # of a selection: from a row's place to its residual's
    BatchTotals totals
    Sums rounded        # the packed gradients' sums, in steps
    Sums resolved       # how many of them have RESOLVED steps or more
    int64_t weight      # of its rows in the leaf at hand
    int64_t claimed     # the last shared pass that a thread took on, and the last that it finished
    int64_t done
    char apart[64]      # so that two lanes share no cache line

ctypedef void (*Task)(Fit* fit, Lane* lane, int64_t begin, int64_t end) noexcept nogil

# What follows a step, once its pass or its smaller steps are done.
cdef enum Outcome:
    NEXT
    AGAIN
    NO_MEMORY

ctypedef Outcome (*Step)(Fit* fit) noexcept nogil

# The witness's rows. All members of a fit share these, and their bins.
cdef struct Rows:
    int32_t count
    int32_t width
    double* targets  # in a classifier, the class's code until `prepare_rows`, and then its rank
    double* shares   # the weight until then, and then its share of `GradientScale.weight_unit`
    int64_t share_mask  # of a row's place in those; where all weigh 1, only TILE are kept
    uint32_t* hashes  # of each row's values, for samples and for rounding; NULL if not needed
    uint8_t* folds    # which of a probe's folds holds each row out; NULL in plain boosting
    Targets summary
    bint equal_weights

    Cursor reading
    int32_t collected
    ExactSum weight
    ExactSum weighted_targets
    ExactSum log_sizes       # these three are for `l2_unit`
    double least_size
    int32_t sized
    int32_t label_codes
    ExactSum* class_weights  # these three are by code
    int32_t* class_rows
    int32_t* class_ranks

cdef struct BinnedRows:
    BinnedColumn* columns
    int32_t column_count
    int32_t total_bins
    bint constrained
    CodeMap* maps          # by column
    int32_t mapped_codes   # in all their lists
    Bundle* bundles
    int32_t bundle_count
    int32_t narrow_count
    int32_t wide_bins
    uint8_t* blocks        # the narrow bundles' codes again: by block, then by row, then by bundle

# How far to shift the fields of a packed gradient, for the scale of `Sums`.
cdef struct Packing:
    uint64_t g_shift
    uint64_t h_shift

# What `quantiles` keeps about the search at hand.
cdef struct Selection:
    int32_t node
    int32_t rows
    int32_t at           # how many quantiles are `found`
    double found[3]
    int64_t total
    int64_t rank         # the weight still to pass
    uint64_t lowest      # of all the rows
    uint64_t highest
    uint64_t low         # of the first `count` rows, which hold the answer
    uint64_t high
    int32_t count
    uint64_t origin      # this and `shift` map a key to its bucket
    int shift
    int32_t bucket
    int32_t kept
    int64_t weights[256]

# Grows one tree after another from gradients, and knows nothing of the loss.
cdef struct Grower:
    const BinnedRows* bins
    const GradientScale* scale
    Lane* lanes
    int32_t lane_count
    int32_t max_leaves
    int32_t min_samples_leaf
    double max_features
    bint draws_thresholds
    uint64_t seed          # of the tree at hand
    bint has_riders
    int count_bits
    Sums* gradients        # by row
    uint64_t* packed       # the same in few bits; NULL in a fit that is too small for that
    bint is_packed         # whether the tree at hand is grown from those
    Packing packing
    uint32_t* leaves       # by row, once the tree is grown: the node that it ends in
    double noise           # the gain that a split of pure noise is expected to have
    uint32_t* orders[2]    # a node at depth d has its rows in orders[d % 2]

    int32_t root           # the tree's place in the ensemble; nodes are numbered from there
    GrowingNode* nodes
    int32_t* queue         # a heap of the nodes that can split, the best first
    int32_t queued
    int32_t parent         # the node that was split last
    int32_t smaller        # its children, of which the smaller gets a histogram by counting
    int32_t larger         # -1 for a root
    Span* spans
    int64_t spans_used
    Sums* entries
    uint16_t* entry_bins
    int64_t entries_used
    SplitInfo* candidates  # by column, for each of the two children
    uint8_t* drawn         # likewise: whether the child may use the column
    uint8_t* sides         # by its bundle's code, for the split at hand

# One member in the making, or a probe of one.
cdef struct Member:
    Ensemble* result   # which gets its trees
    Plan plan
    int32_t round
    uint8_t fold       # the one whose rows a probe scores but does not learn; otherwise NO_FOLD
    int64_t grown      # how many trees the fit has grown, probes' too
    double* scores     # by output, then by row
    double* errors     # by row: summed over the trees so far, by their `emphasis`
    double total_error  # a classifier has no wild errors, so it keeps only their weighted sum
    double* chances    # see `Batch`
    Batch batch        # of the tree at hand
    int32_t leaf       # the one at hand, as a node of the grower

    ExactSum base_errors
    ExactSum tame_errors
    double wild_errors[MOST_WILD + 1]  # the largest, in rising order
    int32_t wild_rows

# How one shape did on the held-out rows.
cdef struct Probe:
    int32_t rounds   # at its lowest loss
    double optimism  # its error on the held-out rows, over that on the rows that it learned
    double* scores   # after those rounds: by held-out row, then by output
    int32_t picks    # how often the blend has chosen it
    int32_t kept     # and how often, in the best blend so far

# How a column's value, or the target, moves from each row to the next.
cdef struct Course:
    double last     # missing values are passed over
    int32_t rises
    int32_t falls
    int32_t stays
    double jumps    # the sum of the target's moves where this value moves

# What `tuning` keeps.
cdef struct Tuner:
    uint32_t* order  # the rows by time and key
    uint32_t* spare  # for sorting them, and then those that are held out
    int64_t run      # these three are the sort's
    int64_t left
    int64_t right
    Course target
    Course* courses  # by place in `BinnedRows.columns`
    int32_t short_run  # the rows in a run, where ten runs to a fold would be too long; otherwise 0
    int32_t fold_count
    int32_t held_out
    double heaviest  # the most weight that a held-out row is judged with
    double wild      # a row's weight times its target, from which on it is not judged
    double* scores   # a member's for each fold
    double* errors
    double* member_scores  # the member's own, while it points to those
    double* member_errors
    Probe probes[MAX_MEMBERS]
    int32_t shape    # the one at hand
    int32_t fold
    int32_t round
    int32_t picks
    int32_t chosen   # the best shape at this pick
    double loss      # these three are of the held-out rows
    double least
    double first
    double sums[2][2]  # the error and the weight of the rows learned, and of those held out

cdef struct Fit:
    # Given, with `member.result`
    const Recipe* recipe
    const Store* store
    const History* history
    const Ensemble* source  # the rows are those of this ensemble as of the result's cursor
    Sparse* leads
    bint all_at_once        # whether it will run without a pause

    Rows rows
    void* binner            # these two are private to `bins/`
    void* bundler
    BinnedRows bins
    Grower grower
    Member member
    Selection selection
    Tuner tuner
    int32_t next_member

    # Running it
    const Step* next_steps[MAX_NESTING]  # in each list that is under way
    int32_t nesting
    bint in_pass
    Task task
    int64_t cost        # of an item
    int64_t spent
    int64_t bound       # an estimate, from above, of all the work
    int64_t fixed_work  # the part of that before the first tree
    int64_t passed      # and the part that stands for the rounds so far
    bint failed         # whether a task ran out of memory
    Lane* lanes
    int32_t lane_count
    int64_t epoch       # counts the passes that threads share; -1 tells the threads to end
