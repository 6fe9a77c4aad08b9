"""A re-entrant lock that costs almost nothing until two threads meet. Use it holding the GIL."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident, PyThread_type_lock


@cython.final
cdef class Lock:
    cdef PyThread_type_lock gate  # what waiting threads sleep on
    cdef bint gate_closed
    cdef long owner
    cdef int depth
    cdef int waiting

    cdef int wait(self) except -1
    cdef void open_gate(self) noexcept

    cdef inline int acquire(self) except -1:
        cdef long thread = PyThread_get_thread_ident()
        if (self.depth and self.owner != thread) or (not self.depth and self.waiting):
            self.wait()
        self.owner = thread
        self.depth += 1
        return 0

    cdef inline void release(self) noexcept:
        self.depth -= 1
        if not self.depth and self.gate_closed:
            self.open_gate()
