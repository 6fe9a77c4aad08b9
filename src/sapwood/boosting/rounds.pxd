"""Boosting's loop. `ROUND` in the .pyx file lists the stages by which each tree is made."""

from libc.stdint cimport int32_t

from sapwood.boosting.ensemble cimport Plan
from sapwood.boosting.job cimport Fit, Outcome


# Begin the member or the probe in `fit.member.plan`, with each row at the base scores.
cdef Outcome start_member(Fit* fit) noexcept nogil
# Give it one more round.
cdef Outcome add_round(Fit* fit) noexcept nogil
# The plan as it applies to the fit's rows: a small table gets smaller leaves.
cdef Plan suit_plan(const Fit* fit, Plan plan) noexcept nogil
# An estimate, from above, of one tree's work.
cdef double tree_work(const Fit* fit, const Plan* plan, double bins, double stride) noexcept nogil


cdef inline int32_t most_leaves(const Fit* fit, const Plan* plan) noexcept nogil:
    cdef int32_t leaves = max(min(plan.max_leaves, fit.rows.count // plan.min_samples_leaf), 1)
    return min(leaves, 1 << fit.recipe.max_depth) if fit.recipe.max_depth < 31 else leaves


cdef inline double round_work(const Fit* fit, const Plan* plan) noexcept nogil:
    """The same for a round, once the columns are binned."""
    cdef int32_t outputs = fit.member.result.outputs
    return outputs * tree_work(fit, plan, fit.bins.total_bins, fit.bins.stride)
