"""One row's way through an ensemble: to predict it, or to add it to the leaves or take it out."""

from libc.stdint cimport int32_t

from sapwood.boosting.ensemble cimport Class, Ensemble
from sapwood.table.vocabulary cimport Lexicon


# Write the ensemble's `outputs` raw scores for a row.
cdef void score_row(const Ensemble* ensemble, const double* x, double* scores) noexcept nogil
# The output that scores a class; -1 if its score is a constant.
cdef int32_t output_of(const Ensemble* ensemble, const Class* entry) noexcept nogil
cdef double constant_score(const Ensemble* ensemble, const Class* entry) noexcept nogil

# Add the row in `ensemble.row` to its leaves, or with a sign of -1 take it out. To leave no trace,
# a row must go with the gradients that it came with. So in each round they are taken at the score
# that the leaves gave as they were fitted, plus the row's `lead` in each output. That is how far
# its live score was ahead of its fitted one when it came. A row that `arrives` has its lead written
# here, and a row of the witness passes NULL.
# Gives the row's error for a unit of weight, summed over the trees by their `emphasis`.
cdef double count_row(
    Ensemble* ensemble,
    const Lexicon* labels,
    double target,
    double weight,
    int sign,
    double* lead,
    bint arrives,
) noexcept nogil
