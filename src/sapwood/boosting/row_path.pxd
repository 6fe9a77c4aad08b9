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
# a row must go with the gradients that it came with, and those depend on its score at each tree:
# - a new row (`arrives`) is scored by the leaves as they are now, and `noted` gets those scores;
# - a row that came after the fit passes the scores that it was given, in `noted`;
# - a row of the witness passes NULL, and is scored by the leaves as they were fitted.
# Gives the row's error for a unit of weight, summed over the trees by their `emphasis`.
cdef double count_row(
    Ensemble* ensemble,
    const Lexicon* labels,
    double target,
    double weight,
    int sign,
    double* noted,
    bint arrives,
) noexcept nogil
