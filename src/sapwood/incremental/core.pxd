"""A stream tree as a Python object, the learner that holds one, and what a forest needs of it.

One thread at a time may use a tree. Each function is described in the part that defines it.
"""

cimport cython
from libc.stdint cimport int32_t

from sapwood.incremental.adwin cimport Adwin
from sapwood.incremental.nodes cimport TreeState
from sapwood.incremental.observers cimport Features
from sapwood.model.learner cimport Learner
from sapwood.table.schema cimport Schema
from sapwood.table.vocabulary cimport Vocabulary


# learning
cdef int learn(TreeState* tree, const double* x, int32_t label, double weight) noexcept nogil
cdef int32_t predict(TreeState* tree, const double* x) noexcept nogil
cdef void add_proba(TreeState* tree, const double* x, double scale, double* out) noexcept nogil
# nodes and observers
cdef void clear(TreeState* tree) noexcept nogil
cdef int note_row(Features* features, const double* x) noexcept nogil
# adwin
cdef bint adwin_add(Adwin* detector, bint error, double confidence) noexcept nogil
cdef list adwin_state(const Adwin* detector)
cdef int adwin_restore(Adwin* detector, list state) except -1
# stream_freezing
cdef object flatten_trees(
    Schema schema, const TreeState** trees, const double* votes, int count, bint smooths,
    double unit, along,
)

# units
cdef struct Units:
    double unit
    bint follows  # a model that was stored without units keeps the unit 1
    double rows, total, logarithms  # of the weights so far

cdef Units new_units() noexcept nogil
cdef double note_weight(Units* units, double weight) noexcept nogil
cdef double in_rows(const Units* units, double weight) noexcept nogil
cdef void rescale(TreeState* tree, double factor) noexcept nogil
cdef dict units_state(const Units* units)
cdef Units read_units(state) except *


@cython.final
cdef class ClassFactors:
    cdef Vocabulary labels  # the model's, whose codes never change in a stream model
    cdef Vocabulary named   # those that were given a factor
    cdef dict given         # by code in `named`
    cdef double[::1] by_code
    cdef int32_t known      # how many labels `by_code` covers
    cdef double largest

    cdef int catch_up(self) except -1

    cdef inline double weigh(self, int32_t label, double weight) except -1 nogil:
        if label >= self.known:
            with gil:
                self.catch_up()
        return min(weight * self.by_code[label], self.largest)


# Owns a `TreeState`, on which `learning` works without the GIL. Many may share one schema.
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
