"""The Python object that owns a `Store`, and reads its rows out as arrays."""

cimport cython

from sapwood.store.rows cimport Store
from sapwood.table.schema cimport Schema
from sapwood.table.vocabulary cimport Vocabulary


@cython.final
cdef class RowStore:
    cdef Store store
    cdef readonly Schema schema
    cdef readonly object settings
    cdef readonly dict class_weights  # by label: those in force, also where they are "balanced"
    cdef Vocabulary weighted_labels
    cdef list factors                 # by code in `weighted_labels`
    cdef readonly set declared        # the codes of the labels that are kept even without rows
    cdef public object unused_index   # "integer" or "text" if a frame's index was not used as keys
