# Shortcuts for the usual values of one row, which the general ways to read them would slow.

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport isinf

from sapwood.table.vocabulary cimport word_at


cdef inline bint read_plainly(Schema schema, int32_t column, object value, double* out) except -1:
    """The quick way for a finite float or a machine integer, in a column of plain numbers."""
    cdef int overflow = 0
    if schema.layout.columns[column].kind != NUMBER or had(schema)[column] & HAD_DATES:
        return False
    if type(value) is int:
        out[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow
    if not isinstance(value, float):
        return False
    out[0] = PyFloat_AS_DOUBLE(value)
    return not isinf(out[0])


cdef inline int32_t find_label(Vocabulary labels, object label, uint64_t call) except -2:
    """Booleans, small integers and literal strings come back as the very object first learned."""
    cdef int32_t code
    for code in range(min(labels.lexicon.size, 8)):
        if word_at(&labels.lexicon, code).value == <void*>label:
            word_at(&labels.lexicon, code).call = call
            return code
    if type(label) is not str and type(label) is not int and kind_of(label) == UNTYPED:
        raise ValueError("the label is missing")
    return labels.find(label, call)
