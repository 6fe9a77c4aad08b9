"""`class_weight` in the stream models, which multiplies each row's weight as it is learned."""

cimport cython
from libc.stdint cimport int32_t

from sapwood.table.vocabulary cimport Vocabulary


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
