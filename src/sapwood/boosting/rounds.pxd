"""Boosting's loop. `ROUND` in the .pyx file lists the stages by which each tree is made.

Those stages are in `growing/`, one to a file.
"""

from libc.stdint cimport int32_t

from sapwood.boosting.binning cimport BinRoom
from sapwood.boosting.ensemble cimport Plan
from sapwood.boosting.job cimport Fit, Outcome
from sapwood.kernels.carving cimport Workspace


# Give the grower's arrays their places: first those by row, and then those that depend on the bins.
cdef void lay_out_rows(Fit* fit, Workspace* space) noexcept nogil
cdef void lay_out_nodes(Fit* fit, Workspace* space, BinRoom room) noexcept nogil
# Whether trees of this many leaves would be grown from packed gradients, which need `Rows.hashes`.
cdef bint may_pack(const Fit* fit, int32_t leaves, int32_t bundles) noexcept nogil
# Begin the member or the probe in `fit.member.plan`, with each row at the base scores.
cdef Outcome start_member(Fit* fit) noexcept nogil
# Give it one more round.
cdef Outcome add_round(Fit* fit) noexcept nogil
# Of a node of the grower, into `Selection.found`: the loss's quantile, and then one on each side of
# it. This overwrites the gradients.
cdef Outcome find_quantiles(Fit* fit, int32_t node) noexcept nogil
# The plan as it applies to the fit's rows: a small table gets smaller leaves.
cdef Plan suit_plan(const Fit* fit, Plan plan) noexcept nogil
# An estimate, from above, of one tree's work.
cdef double tree_work(const Fit* fit, const Plan* plan, double bins, double bundles) noexcept nogil


cdef inline int32_t most_leaves(const Fit* fit, const Plan* plan) noexcept nogil:
    cdef int32_t leaves = max(min(plan.max_leaves, fit.rows.count // plan.min_samples_leaf), 1)
    return min(leaves, 1 << fit.recipe.max_depth) if fit.recipe.max_depth < 31 else leaves


cdef inline double round_work(const Fit* fit, const Plan* plan) noexcept nogil:
    """The same for a round, once the columns are binned."""
    cdef int32_t outputs = fit.member.result.outputs
    return outputs * tree_work(fit, plan, fit.bins.total_bins, fit.bins.bundle_count)
