"""One row's answer in the user's terms. Live and frozen learners share this."""

from libc.math cimport isnan

from sapwood.table.vocabulary cimport Vocabulary


cdef inline object as_prediction(Vocabulary labels, double answer):
    """None for no answer."""
    if isnan(answer):
        return None
    return answer if labels is None else labels.value_of(<int>answer)


cdef inline dict as_probabilities(Vocabulary labels, const double* by_code):
    """Empty for no answer."""
    cdef double total = 0
    cdef int code
    cdef dict probabilities = {}
    for code in range(labels.lexicon.size):
        total += by_code[code]
    if total:
        for code in labels.codes():
            probabilities[labels.value_of(code)] = by_code[code]
    return probabilities
