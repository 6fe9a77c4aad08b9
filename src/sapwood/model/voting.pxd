"""How an ensemble's probabilities become its label."""

from libc.math cimport NAN
from libc.stdint cimport int32_t

from sapwood.table.vocabulary cimport Lexicon, precedes


cdef inline double likeliest(const double* proba, const Lexicon* labels) noexcept nogil:
    """The code of the likeliest label, the lowest among equals; NaN if none has a chance."""
    cdef int32_t code, best = -1
    cdef double most = 0
    for code in range(labels.size):
        if proba[code] > most or (proba[code] == most > 0 and precedes(labels, code, best)):
            best, most = code, proba[code]
    return NAN if best < 0 else best
