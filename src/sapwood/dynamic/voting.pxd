from sapwood.dynamic.tree_set cimport TreeSet
from sapwood.store.keyed cimport KeyedLearner


cdef class VotingTrees(KeyedLearner):
    cdef TreeSet* forest
    cdef readonly object settings

    cdef TreeSet* plant_trees(self) except NULL
    cdef void vote(
        self, const double* x, Py_ssize_t rows, double* out, Py_ssize_t stride
    ) noexcept nogil
