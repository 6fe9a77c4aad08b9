from sapwood.dynamic.tree_set cimport TreeSet
from sapwood.store.keyed cimport KeyedLearner


cdef class VotingTrees(KeyedLearner):
    cdef TreeSet* forest
    cdef readonly object settings
    cdef bint smooths  # `shrinkage="auto"`

    cdef TreeSet* plant_trees(self) except NULL
    # Write the trees' mean probabilities or value to the zeroed `out`. False if no tree has rows.
    cdef bint vote(
        self, const double* x, Py_ssize_t rows, double* out, Py_ssize_t stride
    ) noexcept nogil
