"""A stream tree as a Python object, and the learner that holds one."""

cimport cython

from sapwood.incremental.class_factors cimport ClassFactors
from sapwood.incremental.nodes cimport TreeState
from sapwood.incremental.units cimport Units
from sapwood.model.learner cimport Learner
from sapwood.table.schema cimport Schema


# Owns a `TreeState`, on which `learning.pxd` works without the GIL. Many may share one schema.
@cython.final
cdef class StreamTree:
    cdef TreeState tree
    cdef readonly Schema schema


@cython.final
cdef class StreamLearner(Learner):
    cdef readonly StreamTree member
    cdef ClassFactors factors  # None without `class_weight`
    cdef Units units
    cdef bint smooths
