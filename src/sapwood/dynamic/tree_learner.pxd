from libc.stdint cimport int32_t

from sapwood.dynamic.tree_set cimport TreeSet
from sapwood.splitting.node cimport Tree
from sapwood.store.keyed cimport KeyedLearner


cdef enum Chore:
    CATCH_UP
    RETAKE_STALE
    REBUILD


cdef class TreeLearner(KeyedLearner):
    cdef TreeSet* forest
    cdef readonly object settings
    cdef bint smooths  # `shrinkage="auto"`

    cdef TreeSet* plant_trees(self) except NULL
    cdef Tree* tree_at(self, int32_t index) except NULL
    cdef int tend(self, Chore chore) except -1
    cdef int compact(self) except -1
