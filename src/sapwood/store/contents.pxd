"""The Python object that owns a `Store`, and reads its rows out as arrays."""

cimport cython
from libc.stdint cimport int64_t

from sapwood.store.balance cimport Balance
from sapwood.store.keys cimport Key
from sapwood.store.rows cimport Store
from sapwood.table.schema cimport Schema
from sapwood.table.vocabulary cimport Vocabulary


# The key borrows the text of `value`.
cdef int read_key(object value, Key* key) except -1
cdef object key_object(Key key)


@cython.final
cdef class Keys:
    cdef Key* items  # NULL where the keys are an array
    cdef const int64_t[:] numbers
    cdef Py_ssize_t count
    cdef readonly object source  # an int64 array, or a list that owns the texts

    cdef inline Key at(self, Py_ssize_t row) noexcept nogil:
        return self.items[row] if self.items else Key(NULL, self.numbers[row])


@cython.final
cdef class RowStore:
    cdef Store store
    cdef Balance balance
    cdef readonly Schema schema
    cdef readonly object settings
    cdef readonly dict class_weights  # by label: those in force, also where they are "balanced"
    cdef Vocabulary weighted_labels
    cdef list factors                 # by code in `weighted_labels`
    cdef readonly set declared        # the codes of the labels that are kept even without rows
    cdef public dict next_weights     # if set, the class weights that a copy of the rows gets
    cdef public object keys_given     # whether the first rows came with keys; None if unknown
    cdef public object unused_index   # from `key_checks.mark_index`
    # Whether a row was deleted on request since the learner equalled a fresh fit.
    cdef public bint shows_deleted
