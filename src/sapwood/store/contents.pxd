"""The Python object that owns a `Store`, and reads its rows out as arrays."""

cimport cython

from sapwood.store.rows cimport Store
from sapwood.table.schema cimport Schema


@cython.final
cdef class RowStore:
    cdef Store store
    cdef readonly Schema schema
    cdef readonly object settings
