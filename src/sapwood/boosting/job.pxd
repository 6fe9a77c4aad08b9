"""The state of a fit, and how it is run so that it can pause anywhere and can use threads.

A fit is a list of `Step`s, which `fitting.pyx` begins with. A step itself does little. It can start
one *pass*, a `Task` over a range of items such as rows or columns, or else hand over to a list of
smaller steps. A pass is what pauses, and what threads share: each lane has its own part of the
items. The lanes' results are integer sums, so they do not depend on how many lanes there are.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from sapwood.boosting.ensemble cimport MAX_MEMBERS, Ensemble, Plan, Recipe
from sapwood.boosting.losses cimport Batch, BatchTotals, GradientScale, Sums, Targets
from sapwood.kernels.exact cimport ExactSum
from sapwood.kernels.memory cimport Chunks
from sapwood.kernels.sorting cimport Sorter
from sapwood.store.rows cimport History, Store
from sapwood.store.update_log cimport Cursor
from sapwood.table.vocabulary cimport Lexicon


cdef extern from * nogil:
    """
    typedef unsigned long long sw_pair __attribute__((vector_size(16), aligned(8), may_alias));
    #define sw_load_pair(p) (*(const sw_pair*)(p))
    #define sw_add_pair(p, v) (*(sw_pair*)(p) += (v))
    """
    ctypedef struct Pair "sw_pair":
        pass
    # Both halves of a `Sums` in one instruction.
    Pair load_pair "sw_load_pair"(const void* sums)
    void add_pair "sw_add_pair"(void* sums, Pair pair)

cdef enum:
    MAX_LANES = 64
    MAX_NESTING = 16        # of lists of steps
    MAX_CATEGORIES = 65000  # of one column that get a bin, whose number must fit in 16 bits
    NO_FOLD = 255
    MOST_WILD = 32          # rows whose errors `sum_errors` sets aside

# A column that can split the rows. Bin number `bins` holds its missing values. In a column of
# categories, the bin before that holds all those that are too rare to have their own.
cdef struct BinnedColumn:
    int32_t column
    int32_t bins
    int32_t first             # its place in a histogram of all the columns
    int32_t common            # a bin so full that rows do not list it; -1 if there is none
    int32_t direction
    const Lexicon* categories
    bint is_closed            # whether its categories are few, and nearly all rows' have a bin
    double* marks             # by bin: its upper edge, or its category's code
    uint16_t* by_row

# One column's part of a node's histogram. Only the bins that have rows are listed.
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
    int32_t cut
    bint missing_left

# A node of the tree that is being grown.
cdef struct GrowingNode:
    Sums total
    Span* spans      # by column
    double merit     # what its best split is compared with; see `search`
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
    Sums* histogram     # of all bins; zero between uses
    Ranked* ranked
    Range unsorted      # of a partition: the places that no row has yet
    int32_t offset      # of a selection: from a row's place to its residual's
    int32_t longest     # these three are results of a pass
    BatchTotals totals
    int64_t weight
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
    uint32_t* hashes  # of each row's values, by which samples are drawn; NULL if there are none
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
    void* listed         # each row's bins, numbered across all columns, `stride` to a row
    int32_t stride
    bint lists_are_wide  # whether those numbers take 32 bits, not 16

# What `binning` keeps about the column at hand.
cdef struct Binner:
    int32_t given        # how many columns there are to try
    int32_t at
    double* values       # by row; these four borrow the rounds' memory
    uint64_t* unsorted   # the order keys of the values that are not missing
    uint64_t* entries    # what the sort makes of those
    uint64_t* keys       # the distinct ones, in order
    Sorter sorter
    int32_t* numbering   # by code: first a count of rows, then ~bin, which is negative
    int32_t present      # rows with a value
    int32_t counts[256]
    int32_t run          # the length so far of a run of equal values
    int32_t longest
    double commonest
    int32_t distinct
    double wide_gap      # see `width_of_gap`
    double least_width   # of a gap that gets an edge
    int32_t reserved     # bins for the wide gaps and heavy values to come; those fill a bin alone
    int32_t light_rows   # rows of all other values that no finished bin holds
    int32_t filled       # rows in the bin that is being filled, or in all the categories' bins
    int32_t least_rows   # that a category needs for a bin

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
    uint8_t* sides         # by bin, for the split at hand

# One member in the making, or a probe of one.
cdef struct Member:
    Ensemble* result   # which gets its trees
    Plan plan
    int32_t round
    uint8_t fold       # the one whose rows a probe scores but does not learn; otherwise NO_FOLD
    int64_t grown      # how many trees the fit has grown, probes' too
    double* scores     # by output, then by row
    double* errors     # by row: summed over the trees so far, by their `emphasis`
    double* notes      # see `Batch`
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

# What `tuning` keeps.
cdef struct Tuner:
    uint32_t* order  # the rows by time and key
    uint32_t* spare  # for sorting them, and then those that are held out
    int64_t run      # these three are the sort's
    int64_t left
    int64_t right
    int32_t rises    # how often the target rises from one row to the next, and falls
    int32_t falls
    int32_t fold_count
    int32_t held_out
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
    Chunks* notes
    bint all_at_once        # whether it will run without a pause

    Rows rows
    Binner binner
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


# Do `budget` of the work, or a little more. Gives 1 when the fit is done, 0 if it is paused, and -1
# if memory ran out.
cdef int fit_run(Fit* fit, int64_t budget) noexcept nogil
# The same without a budget, in threads if there are several lanes. It heeds Ctrl-C.
cdef int fit_finish(Fit* fit) except -1 nogil

# Start a pass. `in_order` gives all the items to one lane, `shared` divides them among the lanes,
# and `on_node` gives each lane its own rows of one node. `cost` is the work of one item.
cdef Outcome in_order(Fit* fit, Task task, int64_t items, int64_t cost) noexcept nogil
cdef Outcome shared(Fit* fit, Task task, int64_t items, int64_t cost) noexcept nogil
cdef Outcome on_node(Fit* fit, Task task, int32_t node, int64_t cost) noexcept nogil
cdef Outcome on_riders(Fit* fit, Task task, int32_t node, int64_t cost) noexcept nogil


cdef inline Outcome on_rows(Fit* fit, Task task, int64_t cost) noexcept nogil:
    return shared(fit, task, fit.rows.count, cost)


cdef inline Outcome may_pause(Fit* fit) noexcept nogil:
    """An empty pass, for a loop of steps that would otherwise have none."""
    return in_order(fit, NULL, 0, 1)


cdef inline Outcome take(Fit* fit, const Step* steps) noexcept nogil:
    """Hand over to a list of steps, which ends in NULL."""
    fit.next_steps[fit.nesting] = steps
    fit.nesting += 1
    return NEXT


cdef inline Outcome repeat(Fit* fit, const Step* steps) noexcept nogil:
    """The same, but the caller is then asked again."""
    take(fit, steps)
    return AGAIN


cdef inline int32_t rows_in(const Grower* grower, Sums sums) noexcept nogil:
    return sums.h & ((<int64_t>1 << grower.count_bits) - 1)


cdef inline const uint32_t* rows_of_node(const Grower* grower, int32_t node) noexcept nogil:
    """The order in which the lanes' ranges of this node lie."""
    return grower.orders[grower.nodes[node].depth & 1]


cdef inline int32_t fewest_category_rows(const Grower* grower) noexcept nogil:
    """A rarer category says too little, and stays with the unknown ones."""
    return min(grower.min_samples_leaf, 4)


cdef inline Sums plus(Sums a, Sums b) noexcept nogil:
    return Sums(a.g + b.g, a.h + b.h)


cdef inline Sums minus(Sums a, Sums b) noexcept nogil:
    return Sums(a.g - b.g, a.h - b.h)


cdef inline double* scores_at_hand(const Fit* fit) noexcept nogil:
    """Each row's score for the output of the tree that is being grown."""
    cdef const Ensemble* result = fit.member.result
    return fit.member.scores + <size_t>(result.trees % result.outputs) * fit.rows.count
