"""The compiled half of an estimator. A subclass supplies the per-row methods, on encoded rows."""

from sapwood.kernels.lock cimport Lock
from sapwood.table.schema cimport Schema


cdef class Learner:
    cdef readonly Schema schema
    cdef readonly Lock lock  # held by every call; the batch calls rely on their caller for it
    cdef public object parameters  # the estimator's, when this learner was made
    cdef public int threads  # for batches; above 1, the calls that predict many rows may overlap
    # The trees as they were compiled for a batch, or None; the state in which they were; and the
    # rows of batches that the live nodes have answered in that state.
    cdef object compiled, compiled_state
    cdef Py_ssize_t rows_walked
    cdef public double worth_freezing  # the rows of a write from which `stand_in.py` freezes

    # Learn one row of `schema.layout.width` values. If it raises, the learner is still valid.
    cdef int learn_row(self, const double* x, double target, double weight) except -1 nogil
    # The mean, or the likeliest label's code (the lowest label among equals); NaN for no answer.
    cdef double predict_row(self, const double* x) noexcept nogil
    # Write each label's probability at its code. `out` comes zeroed; leave it so for "no idea".
    cdef void proba_row(self, const double* x, double* out) noexcept nogil

    # An ensemble's `predict_row`: the likeliest label by `proba_row`.
    cdef double predict_by_vote(self, const double* x) noexcept nogil
    # Finish whatever an interrupted call left undone. Runs before every prediction.
    cpdef int settle(self) except -1

    cdef int check_width(self, const double[:, ::1] values) except -1
    cdef object in_class_order(self, object by_code)


cdef inline const double* row_in(const double[:, ::1] values, Py_ssize_t row) noexcept nogil:
    return &values[row, 0] if values.shape[1] else NULL
