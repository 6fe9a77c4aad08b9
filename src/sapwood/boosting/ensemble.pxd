"""The trees of one fit, and the sums that keep their leaves current until the next fit."""

from libc.math cimport ldexp
from libc.stdint cimport int8_t, int32_t, int64_t, uint32_t, uint64_t

from sapwood.boosting.losses cimport (
    GradientScale,
    Loss,
    Slope,
    clamp,
    live_step,
    power_of_two_above,
)
from sapwood.kernels.memory cimport Pool
from sapwood.store.update_log cimport Cursor
from sapwood.table.vocabulary cimport Lexicon
from sapwood.tree.link cimport LOGISTIC
from sapwood.tree.split cimport Split


cdef extern from *:
    const double ABSENT "(-1e6)"  # the score of a class without rows; its probability is exactly 0
    const uint64_t EVERY_BIT "(~0ULL)"

cdef enum:
    MAX_CLASSES = 1000
    MAX_MEMBERS = 8
    FEWEST_ROWS = 32  # a smaller table can judge no tuning, and gets plain boosting
    OTHER_BIT = 62
    MISSING_BIT = 63

# How one member of an ensemble is fitted. Plain boosting has a single member, with a share of 1.
cdef struct Plan:
    double share  # of the raw score, which is the weighted mean of the members' own
    int32_t rounds
    double learning_rate
    int32_t max_leaves
    int32_t min_samples_leaf
    double max_features
    double subsample
    bint draws_thresholds  # whether a node tries one random threshold in each column, not all

# How a fit chooses its members; see `tuning.pxd`.
cdef struct Effort:
    double probe_rate
    int32_t probe_rounds  # at most
    int32_t patience      # a probe ends after this many rounds without gain
    int32_t picks         # the most steps of the forward selection
    int32_t evidence      # a table with fewer rows gets more than one fold
    int32_t least_rounds  # a member that needs fewer gets a lower learning rate instead
    double margin         # the share of the loss by which a larger blend must be better
    double l2_regularization
    double stretch        # how much further a member goes than its probe, which saw fewer rows

# The estimator's parameters.
cdef struct Recipe:
    Loss loss
    Plan plain                # the only member, unless the fit tunes itself
    Plan shapes[MAX_MEMBERS]  # those that it then chooses among; their rounds are not set
    int32_t shape_count       # 0 in plain boosting
    Effort effort
    bint auto_rate            # whether the fit may change a plan's learning rate
    bint auto_leaf            # and on a small table, its `min_samples_leaf`
    int32_t max_depth
    double l2_regularization  # of plain boosting
    int32_t max_bins
    uint64_t seed
    double epsilon
    double responsiveness
    bint worst_case
    const int8_t* directions  # by column: 1 or -1 where predictions must rise or fall with it
    int32_t directed_columns  # the length of `directions`

# A leaf's value is `fitted`, moved by the change of its Newton step since the fit. Both are on the
# scale of its own member, before that member's share.
cdef struct BoostNode:
    Split split
    int32_t child   # the index of child 0, which child 1 follows; 0 in a leaf
    double gain
    int64_t g       # this and the next two are sums over the rows in a leaf now
    int64_t h
    int64_t weight  # as a share of `GradientScale.weight_unit`, times G_SCALE
    double fitted
    double step     # its `live_step` at the fit
    double reach    # what a step is multiplied by: the learning rate, and a quantile's spread
    double low      # the interval that monotone constraints allow
    double high

# A node in the form that is walked without a branch. A row takes child 1 if its value is above
# the threshold or its bit is in the mask. A category's bit is its code, or OTHER_BIT for a higher
# or unknown one. A subset with such a code has no mask: EVERY_BIT sends the walk to its `Split`.
cdef struct PackedNode:
    double threshold
    uint64_t mask
    int32_t column
    int32_t child  # a leaf points to itself

cdef struct Class:
    int32_t code
    int32_t rank          # among the witness's classes, in the labels' order; -1 for a late class
    int32_t witness_rows
    int32_t added         # rows since the witness
    int64_t weight        # of a late class's rows, on the scale of `BoostNode.weight`

# What a model that had not seen a row predicted for it.
cdef struct Guess:
    int64_t serial  # the row's, which tells it from a later one in the same slot
    uint32_t slot
    int32_t label   # the code of the likeliest class
    double answer   # a regressor's prediction, or the probability given to the row's own class

cdef struct Page:
    Page* next
    size_t size

cdef struct Ensemble:
    const Recipe* recipe
    Pool* pool
    GradientScale scale
    int32_t width      # how many columns there were at the fit
    int32_t outputs    # scores, and so trees in a round: 0 if there was nothing to tell apart
    Plan plans[MAX_MEMBERS]
    int32_t members
    int32_t trees      # member after member; tree t adds to output t % outputs
    int32_t node_count
    int32_t* roots
    BoostNode* nodes
    PackedNode* packed_nodes
    double* values     # by node: what a leaf adds to the raw score now
    double* base       # by output
    double log_total   # the log of the sum of e^base over the witness's classes
    Guess* held_out    # rows that the tuning held out, in the order of their times and keys
    int32_t held_out_count
    int64_t fit_work

    Class classes[MAX_CLASSES]  # in the labels' order
    int32_t class_count
    int32_t witness_classes

    # The witness, and how much has changed since
    int64_t witness_rows
    int64_t stale_rows
    double witness_weight
    double stale_weight
    double limit          # the staleness by which the next fit must land; at most epsilon
    double witness_error  # see `surprise.pxd` for these five
    double base_error
    double wild_share
    double optimism
    double surprise

    # Its rows are `slots` and the inserts that follow `cursor` in the history, less the deleted.
    uint32_t* slots
    int32_t slot_count
    Cursor cursor
    int64_t tick          # of the last deletion before `cursor`
    int parity            # which of a slot's two leads is this ensemble's
    bint holds_codes      # whether it counts as a user of its categories and labels

    # Memory
    size_t rows_size      # of the block that begins with `base`
    size_t trees_size     # and of the one that begins with `nodes`
    Page* pages           # for subsets, and for the leads of rows added since the witness
    Page* first_page      # the end of that list
    size_t page_used
    int32_t* leaves       # scratch for one row
    double* row
    double* scores
    double* led_scores
    Slope* slopes


cdef Ensemble* ensemble_new(const Recipe* recipe, Pool* pool, int32_t slots) noexcept nogil
# Make room for the base scores and for one row, once `witness_classes` is known.
cdef int reserve_outputs(Ensemble* ensemble, int32_t width) noexcept nogil
# Make room for trees, in place of any that there are.
cdef int reserve_trees(Ensemble* ensemble, int64_t trees, int64_t nodes) noexcept nogil
cdef void* ensemble_take(Ensemble* ensemble, size_t size) noexcept nogil
# Its pages are many, so they join a list that the caller gives back a few at a time.
cdef void ensemble_free(Ensemble* ensemble, Page** spent) noexcept nogil
cdef void set_scale(Ensemble* ensemble, double radius, double l2_unit) noexcept nogil
# Add a leaf with empty sums, and give its index.
cdef int32_t add_leaf(Ensemble* ensemble) noexcept nogil
# Give a leaf a split, and the children `child` and `child + 1`.
cdef void set_split(Ensemble* e, int32_t at, const Split* split, int32_t child) noexcept nogil
# The class with this code, entered as a late one if it is new; NULL if there are too many.
cdef Class* class_of(Ensemble* ensemble, const Lexicon* labels, int32_t code) noexcept nogil


cdef inline bint tunes_on(const Recipe* recipe, int64_t rows) noexcept nogil:
    return recipe.shape_count and rows >= FEWEST_ROWS


cdef inline double weight_unit(const Ensemble* ensemble) noexcept nogil:
    return min(power_of_two_above(ensemble.witness_weight), ldexp(1, 1023))  # never infinite


cdef inline int32_t count_outputs(const Ensemble* ensemble) noexcept nogil:
    cdef int32_t classes = ensemble.witness_classes
    if ensemble.recipe.loss.link != LOGISTIC:
        return ensemble.witness_rows > 0
    return classes if classes > 2 else classes // 2


cdef inline double damping_of(const Ensemble* ensemble, const Plan* plan) noexcept nogil:
    """How far a leaf follows the change of its step."""
    return ensemble.recipe.responsiveness / max(1.0, plan.rounds * plan.learning_rate)


cdef inline double current_value(
    const Ensemble* ensemble, const BoostNode* leaf, double damping
) noexcept nogil:
    cdef double change = live_step(&ensemble.scale, leaf.g, leaf.h) - leaf.step
    return clamp(leaf.fitted + change * damping * leaf.reach, leaf.low, leaf.high)


cdef inline double staleness(const Ensemble* ensemble) noexcept nogil:
    """The share of the witness that has been inserted or deleted since, in rows or in weight."""
    if not ensemble.witness_rows:
        return 2 * ensemble.stale_rows  # any change is too much
    return max(
        ensemble.stale_rows / <double>ensemble.witness_rows,
        ensemble.stale_weight / ensemble.witness_weight,
    )
