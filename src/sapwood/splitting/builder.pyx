"""The builder's parts, compiled as one module. Each part builds on those before it."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, frexp, ldexp, llrint, log2, nextafter, sqrtf
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from sapwood.kernels.carving cimport Workspace, carve
from sapwood.kernels.exact cimport ExactSum, exact_add, exact_value, lost
from sapwood.kernels.hashing cimport bits_of
from sapwood.kernels.intrinsics cimport (
    bit_length,
    int128,
    prefetch,
    rarely,
    trailing_zeros,
    vectorized,
)
from sapwood.kernels.lanes cimport (
    BYTE_LANES,
    COUNT_BASE,
    DOUBLE_LANES,
    FLOAT_LANES,
    Bytes,
    Doubles,
    Floats,
    Ints,
    as_floats,
    at_most,
    count_where,
    equal,
    float_bits,
    float_of,
    no_bytes,
    no_ints,
    spread,
    where,
)
from sapwood.kernels.memory cimport Pool, pool_give, pool_require, pool_trim
from sapwood.kernels.pausing cimport BETWEEN_SIGNALS, pause_at, pause_for
from sapwood.kernels.sorting cimport (
    MISSING_RANK,
    Sorter,
    ends_run,
    entry,
    id_of,
    order_key,
    rank_of,
    sort_begin,
    sort_run,
    sorter_lay_out,
    value_of_key,
)
from sapwood.kernels.workspace cimport give_block, take_block
from sapwood.splitting.gains cimport (
    INFORMATION,
    LOG_TABLE,
    MOST_ORDERINGS,
    TOLERANCE,
    TWO_CLASS_GINI,
    UNIT_GINI,
    VARIANCE,
    WEIGHTED_GINI,
    ClassSums,
    Gain,
    GainKind,
    Information,
    Items,
    Sides,
    Totals,
    TwoClassGini,
    UnitGini,
    Variance,
    WeightedGini,
    class_index,
    entropy_loss,
    entropy_term,
    flagged_weight,
    hurdle_for,
    may_reach,
    move,
    narrow,
    score,
    set_majority,
    sides_are_large_enough,
)
from sapwood.splitting.node cimport (
    ENTROPY,
    GINI,
    SQUARED_ERROR,
    Base,
    Node,
    Rule,
    Tree,
    add_to_subset,
    count_split,
    decides,
    discard,
    features_wanted,
    is_same_test,
    is_stub,
    new_node,
    open_subset,
    release_base,
    shuffle_column,
    threshold_between,
)
from sapwood.splitting.tally cimport (
    Share,
    Tally,
    probe,
    tally_add,
    tally_majority,
    tally_mean,
    tally_share,
)
from sapwood.store.rows cimport Row, Store, row_at, value_at, values_of, width_of
from sapwood.store.update_log cimport DELETION, Cursor, log_read
from sapwood.table.vocabulary cimport Lexicon, precedes
from sapwood.tree.split cimport Split, branch, set_codes, tests_category

# The columns in their three forms, and the items that a scan sweeps in each
include "runs.pxi"
include "binned/bins.pxi"
include "binned/bin_counts.pxi"
include "binned/screen.pxi"
include "features.pxi"
include "binned/renumbering.pxi"
include "grouping.pxi"
include "binned/shortlist.pxi"

# One node's best split
include "subsets.pxi"
include "leaps.pxi"
include "scan.pxi"
include "fixed_point.pxi"
include "cuts.pxi"
include "binned/pairs.pxi"

# A whole build. Start reading at `stages`.
include "job.pxi"
include "planning.pxi"
include "collecting.pxi"
include "stages.pxi"


cdef int build_begin(
    Build* build, Tree* tree, const Node* source, int64_t tick, Scope scope
) except -1 nogil:
    cdef Builder* job = <Builder*>pool_require(tree.pool, sizeof(Builder))
    memset(job, 0, sizeof(Builder))
    build.job, job.build = job, build
    job.tree, job.source, job.tick, job.scope = tree, source, tick, scope
    job.rows, job.width = source.tally.rows, tree.store.layout.width
    job.wanted = features_wanted(tree.rule, job.width)
    job.logged_end = source.log.count
    if scope == WHOLE_TREE:
        job.rows, job.unapplied = tree.history.rows, tree.history.applied
        job.unapplied_end = tree.history.log.count
    return 0


cdef int build_run(Build* build, int64_t* budget) except -1 nogil:
    cdef Builder* job = build.job
    cdef int64_t granted, left
    while True:
        granted = left = min(budget[0], <int64_t>BETWEEN_SIGNALS)
        run_stages(job, &left)
        budget[0] -= granted - left
        job.tree.work += granted - left
        if job.stage == DONE or budget[0] <= 0:
            return job.stage == DONE
        with gil:
            PyErr_CheckSignals()


cdef Node* build_end(Build* build, bint trims) noexcept nogil:
    cdef Builder* job = build.job
    cdef Node* built = job.top if job.stage == DONE else NULL
    if job.stage == DELEGATE:
        free_workspace(job.inner)
    free_workspace(job)
    release_base(job.tree, job.base)
    if not built:
        discard(job.tree, job.top)
    if trims and job.space.size > 1 << 20:
        pool_trim(job.tree.scratch, 2 * job.space.size)
    pool_give(job.tree.pool, job, sizeof(Builder))
    build.job = NULL
    return built
