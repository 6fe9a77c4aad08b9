"""From raw scores to probabilities, and on to a label. Live and frozen models share this."""

from libc.math cimport NAN, exp
from libc.stdint cimport int32_t

from sapwood.table.vocabulary cimport Lexicon, precedes


# In the order of `flat.LINKS`.
cdef enum Link:
    IDENTITY
    EXP
    LOGISTIC  # one score, for the second of two classes
    SOFTMAX   # one score for each class


cdef inline void apply_link(
    Link link, const double* raw, int32_t outputs, const int32_t* labels, double* out
) noexcept nogil:
    """Write the predicted value to `out[0]`, or each class's probability at its label's code.

    `labels` has the codes of the negative and the positive class, or of each output's class.
    The other places of `out` are left as they are, and `out` must not be `raw`.
    """
    cdef double odds, top, total = 0
    cdef int32_t k
    if link == IDENTITY:
        out[0] = raw[0]
    elif link == EXP:
        out[0] = exp(min(raw[0], 709.0))  # the largest whole power that is finite
    elif link == LOGISTIC:
        odds = exp(-raw[0] if raw[0] > 0 else raw[0])  # of the less likely class
        out[labels[raw[0] > 0]] = 1 / (1 + odds)
        out[labels[not raw[0] > 0]] = odds / (1 + odds)
    elif outputs:
        top = raw[0]
        for k in range(outputs):
            top = max(top, raw[k])
        for k in range(outputs):
            out[labels[k]] = exp(raw[k] - top)
            total += out[labels[k]]
        for k in range(outputs):
            out[labels[k]] /= total


cdef inline double likeliest(const double* proba, const Lexicon* labels) noexcept nogil:
    """The code of the likeliest label, the lowest among equals; NaN if none has a chance."""
    cdef int32_t code, best = -1
    cdef double most = 0
    for code in range(labels.size):
        if proba[code] > most or (proba[code] == most > 0 and precedes(labels, code, best)):
            best, most = code, proba[code]
    return NAN if best < 0 else best
