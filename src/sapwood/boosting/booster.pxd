"""When an ensemble is fitted again, and how the updates in between reach it.

The live ensemble takes every update in its leaves. Before its staleness passes its limit, a new fit
takes its place. Under the amortized schedule that fit is made at once. Under the worst-case
schedule it is a shadow: it starts a quarter of epsilon early on the rows of that moment, each
update pays for a slice of it, and it then replays the updates that came meanwhile.

Changes that make up much of the loss bring the fit forward; see `surprise.pxd`.
"""

from libc.stdint cimport int32_t, int64_t

from sapwood.boosting.ensemble cimport Ensemble, Guess, Page, Recipe
from sapwood.boosting.job cimport Fit
from sapwood.kernels.carving cimport Workspace
from sapwood.kernels.exact cimport ExactSum
from sapwood.store.keyed cimport KeyedLearner
from sapwood.store.rows cimport Store
from sapwood.store.sparse cimport Sparse
from sapwood.store.update_log cimport Cursor


cdef enum:
    RECENT = 4096  # new rows whose guesses a regressor keeps, for its intervals

cdef struct Booster:
    Recipe recipe
    Store* store
    Ensemble* live
    Ensemble* shadow
    Fit fit            # the shadow's fit
    bint fitting       # whether that fit is under way
    Cursor replayed    # how far the shadow has come in the history
    double span        # how much staler the live ensemble could get when the shadow started
    double left        # the part of `span` that updates have not used up yet
    double surprise    # the live ensemble's, when the shadow started
    double pace_rows   # one row, and one unit of weight, as a share of the smaller witness
    double pace_weight
    int32_t rows       # these three are as of the last update applied
    ExactSum weight
    int64_t tick
    bint overdue       # whether an update failed halfway; the next call then fits anew
    Sparse leads[2]    # by an ensemble's parity, and by slot; see `lead_of`
    Guess* arrivals    # a ring of RECENT, in which `arrived` have been written
    int64_t arrived
    Workspace workspace
    Page* spent_pages
    int64_t work

# Apply the changes that wait in the store's history.
cdef int apply_history(Booster* booster, int32_t threads) except -1 nogil
# Fit all the rows in the store now. If that fails or is interrupted, the old trees stay.
cdef int refit(Booster* booster, int32_t threads) except -1 nogil
# Start or stop counting an ensemble as a user of its categories and labels.
cdef void hold_codes(Booster* booster, Ensemble* e, bint holds) noexcept nogil


cdef class ScoringTrees(KeyedLearner):
    cdef Booster* booster
    cdef readonly object settings
