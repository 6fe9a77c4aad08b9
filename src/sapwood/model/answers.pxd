"""One row's answer in the user's terms. Live and frozen learners share this."""

from libc.math cimport isnan

from sapwood.table.vocabulary cimport Vocabulary


cdef inline object as_prediction(Vocabulary labels, double answer):
    """Without an answer: 0, the lowest label, or else None."""
    if labels is None:
        return 0.0 if isnan(answer) else answer
    if not isnan(answer):
        return labels.value_of(<int>answer)
    return labels.value_of(labels.codes()[0]) if labels.index.count else None


cdef inline dict as_probabilities(Vocabulary labels, const double* by_code):
    """Without an answer, all labels are equally likely."""
    cdef double total = 0
    cdef int code
    cdef dict probabilities = {}
    for code in range(labels.lexicon.size):
        total += by_code[code]
    for code in labels.codes():
        probabilities[labels.value_of(code)] = by_code[code] if total else 1.0 / labels.index.count
    return probabilities
