"""When an ensemble is fitted again, and how the updates in between reach it.

The live ensemble takes every update in its leaves. Before its staleness passes its limit, a new fit
takes its place. Under the amortized schedule that fit is made at once. Under the worst-case
schedule it is a shadow: it starts a quarter of epsilon early on the rows of that moment, each
update pays for a slice of it, and it then replays the updates that came meanwhile.

Changes that make up much of the loss bring the fit forward; see `surprise.pxd`.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t

from sapwood.boosting.ensemble cimport Ensemble, Guess, Page, Recipe
from sapwood.boosting.job cimport Fit
from sapwood.kernels.carving cimport Workspace
from sapwood.kernels.exact cimport ExactSum
from sapwood.kernels.memory cimport Chunks
from sapwood.store.rows cimport Store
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
    Chunks notes       # by slot; see `note_of`
    Guess* arrivals    # a ring of RECENT, in which `arrived` have been written
    int64_t arrived
    Workspace workspace
    Page* spent_pages
    int64_t work

cdef Booster* booster_new(const Recipe* recipe, Store* store) except NULL
cdef void booster_free(Booster* booster) noexcept nogil
# Apply the changes that wait in the store's history.
cdef int apply_history(Booster* booster, int32_t threads) except -1 nogil
# Fit all the rows in the store now. If that fails or is interrupted, the old trees stay.
cdef int refit(Booster* booster, int32_t threads) except -1 nogil

# Make a shadow that is due ready to land at the next update. A file can hold no fit in progress, so
# this comes before saving; otherwise the loaded model would have to start that fit again, too late.
cdef int complete_shadow(Booster* booster, int32_t threads) except -1 nogil
cdef void drop_shadow(Booster* booster) noexcept nogil

# For loading. Make an ensemble the shadow, which has seen every update.
cdef void adopt_shadow(Booster* booster, Ensemble* ensemble) noexcept nogil
# Note that a stored row is one of an ensemble's, with its lead if it came after the witness.
cdef int restore_row(Booster* booster, Ensemble* e, uint32_t slot, const double* lead) except -1
# Count a stored row in an ensemble's leaves, or take it out, as `count_row` does.
cdef double count_stored(
    Booster* booster, Ensemble* e, uint32_t slot, int sign, bint arrives
) noexcept nogil
cdef Guess* next_arrival(Booster* booster) except NULL nogil
# Start or stop counting an ensemble as a user of its categories and labels.
cdef void hold_codes(Booster* booster, Ensemble* e, bint holds) noexcept nogil
