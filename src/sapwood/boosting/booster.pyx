"""Boosting's native code, compiled as one module.

`ensemble.pxi` has the trees. `fit/`, `bins/` and `growing/` fit them: start at `fit/fitting.pxi`.
`live/` keeps them current between fits, predicts with them, and saves them.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN, ceil, exp, fabs, isnan, ldexp, log, sqrt
from libc.stdint cimport INT32_MAX, UINT64_MAX, int32_t, int64_t, int8_t
from libc.stdint cimport uint16_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport free, llabs, qsort
from libc.string cimport memcmp, memcpy, memmove, memset

from sapwood.boosting.losses cimport (
    G_SCALE,
    ROUNDER,
    TILE,
    Batch,
    BatchTotals,
    GradientScale,
    Loss,
    LossKind,
    Slope,
    Sums,
    Targets,
    clamp,
    curvature,
    live_step,
    newton_step,
    to_integer,
)
from sapwood.kernels.carving cimport CACHE_LINE, Workspace, carve_lines
from sapwood.kernels.exact cimport ExactSum, exact_add, exact_free, exact_value, power_of_two_above
from sapwood.kernels.hashing cimport bits_of, double_of, hash_text, mix
from sapwood.kernels.intrinsics cimport bit_length, prefetch, rarely, vectorized
from sapwood.kernels.memory cimport (
    Pool,
    allocate,
    pool_give,
    pool_require,
    pool_take,
    pool_take_huge,
    pool_trim,
)
from sapwood.kernels.pausing cimport BETWEEN_SIGNALS, UNLIMITED, pause_for
from sapwood.kernels.sorting cimport (
    MISSING_KEY,
    Sorter,
    ends_run,
    id_of,
    order_key,
    sort_begin,
    sort_run,
    sorter_lay_out,
    value_of_key,
)
from sapwood.store.keyed cimport KeyedLearner
from sapwood.store.keys cimport Key, same_key
from sapwood.store.rows cimport (
    ALIVE,
    History,
    Row,
    RowStore,
    Store,
    given_weight_of,
    key_of,
    place_of,
    read_row,
    release_rows,
    row_at,
    serial_of,
    store_disown,
    time_of,
    value_at,
)
from sapwood.store.sparse cimport Sparse, sparse_destroy, sparse_get, sparse_set
from sapwood.store.update_log cimport DELETION, Cursor, log_end, log_read
from sapwood.table.cells cimport UNTYPED
from sapwood.table.vocabulary cimport Lexicon, Spelling, count_use, precedes, word_at
from sapwood.tree.flattening cimport Flattener
from sapwood.tree.link cimport EXP, IDENTITY, LOGISTIC, SOFTMAX, apply_link
from sapwood.tree.split cimport CategorySet, Split, branch, set_codes, set_size, tests_category

from functools import partial

import numpy as np

from sapwood.boosting import checks
from sapwood.tree.flat import LINKS
from sapwood.tree.flattening import no_trees

include "ensemble.pxi"
include "live/surprise.pxi"
include "fit/job.pxi"
include "fit/passes.pxi"
include "bins/binning.pxi"
include "bins/numbers.pxi"
include "bins/categories.pxi"
include "bins/bundles.pxi"
include "fit/rounds.pxi"
include "growing/packing.pxi"
include "growing/counting.pxi"
include "growing/lists.pxi"
include "growing/search.pxi"
include "growing/partition.pxi"
include "growing/grower.pxi"
include "growing/quantiles.pxi"
include "growing/leaves.pxi"
include "fit/tuning.pxi"
include "fit/holding_out.pxi"
include "fit/errors.pxi"
include "fit/fitting.pxi"
include "live/row_path.pxi"
include "live/schedule.pxi"
include "live/learner.pxi"
include "live/arrays.pxi"
