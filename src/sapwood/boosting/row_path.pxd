"""One row's way through an ensemble: to predict it, or to add it to the leaves or take it out."""

from libc.stdint cimport int32_t

from sapwood.boosting.ensemble cimport Class, Ensemble
from sapwood.table.vocabulary cimport Lexicon


# Write the ensemble's `outputs` raw scores for a row.
cdef void score_row(const Ensemble* ensemble, const double* x, double* scores) noexcept nogil
# The output that scores a class; -1 if its score is a constant.
cdef int32_t output_of(const Ensemble* ensemble, const Class* entry) noexcept nogil
cdef double constant_score(const Ensemble* ensemble, const Class* entry) noexcept nogil

# Add the row in `ensemble.row` to its leaves, or with a sign of -1 take it out. Its gradients are
# taken at the scores in `noted`, one for each tree, or without those at the scores of the fit.
# If it `arrives`, it takes the scores that it meets, and writes them to `noted`.
cdef void count_row(
    Ensemble* ensemble,
    const Lexicon* labels,
    double target,
    double weight,
    int sign,
    double* noted,
    bint arrives,
) noexcept nogil
