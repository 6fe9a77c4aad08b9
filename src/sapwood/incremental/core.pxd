"""A stream tree as a Python object, and the learner that holds one."""

cimport cython

from sapwood.incremental.nodes cimport Tree
from sapwood.model.learner cimport Learner
from sapwood.table.schema cimport Schema


# Owns a `Tree`, on which `learning.pxd` works without the GIL. Many may share one schema.
@cython.final
cdef class StreamTree:
    cdef Tree tree
    cdef readonly Schema schema


@cython.final
cdef class StreamLearner(Learner):
    cdef readonly StreamTree member
