from sapwood.dynamic.grove cimport Grove
from sapwood.model.learner cimport Learner


cdef class Predictor(Learner):
    cdef Grove* grove
    cdef readonly object settings

    cdef Grove* new_grove(self) except NULL
    cdef void vote(
        self, const double* x, Py_ssize_t rows, double* out, Py_ssize_t stride
    ) noexcept nogil
