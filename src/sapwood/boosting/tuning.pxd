"""How a fit chooses its members: their shapes, their rounds and their shares.

Some rows are held out. Each shape is *probed*: boosted quickly on the other rows, until the loss on
the held-out ones stops falling. Forward selection (Caruana et al., 2004) then blends the probes,
and those in the blend become the members, which are fitted on all the rows at a lower rate.

The held-out rows are runs of neighbours, by time and then by key. Scattered rows would reward a
model that memorises wherever neighbours are alike, and the rows that come next would suffer for it.
"""

from sapwood.boosting.ensemble cimport tunes_on
from sapwood.boosting.job cimport Fit, Outcome
from sapwood.kernels.carving cimport Workspace


cdef enum:
    MOST_GUESSES = 10000  # of held-out rows, that an ensemble keeps

# Write the result's plans.
cdef Outcome tune(Fit* fit) noexcept nogil
cdef void lay_out_tuning(Fit* fit, Workspace* space, size_t outputs) noexcept nogil
# The most that the probes still to come and the members may cost.
cdef double tuning_work(const Fit* fit, double outputs, double bins, double width) noexcept nogil


cdef inline bint tunes(const Fit* fit) noexcept nogil:
    return tunes_on(fit.recipe, fit.rows.count)
