"""A re-entrant lock that costs almost nothing until two threads meet. Use it holding the GIL."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident, PyThread_type_lock


@cython.final
cdef class Lock:
    cdef PyThread_type_lock gate  # what waiting threads sleep on
    cdef bint gate_closed
    cdef bint orphaned  # whether a fork left its owner behind in the parent process
    cdef long owner
    cdef int depth
    cdef int waiting
    cdef public object stand_in  # what the owner offers to other threads that only want to read
    cdef object __weakref__

    cdef object wait(self, bint only_reads)
    cdef void open_gate(self) noexcept

    cdef inline int acquire(self) except -1:
        cdef long thread = PyThread_get_thread_ident()
        if (self.depth and self.owner != thread) or (not self.depth and self.waiting):
            self.wait(False)
        self.owner = thread
        self.depth += 1
        return 0

    cdef inline object acquire_to_read(self):
        """Take the lock and give None, or else give its owner's stand-in without taking it."""
        cdef long thread = PyThread_get_thread_ident()
        if (self.depth and self.owner != thread) or (not self.depth and self.waiting):
            stand_in = self.wait(True)
            if stand_in is not None:
                return stand_in
        self.owner = thread
        self.depth += 1

    cdef inline void release(self) noexcept:
        self.depth -= 1
        if not self.depth and self.gate_closed:
            self.open_gate()
