cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    NOWAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)


cdef extern from "pythread.h" nogil:
    enum:
        PY_LOCK_ACQUIRED
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long micros, int interruptible)


@cython.final
cdef class Lock:
    def __cinit__(self):
        self.gate = PyThread_allocate_lock()
        if not self.gate:
            raise MemoryError

    def __dealloc__(self):
        if self.gate:
            PyThread_free_lock(self.gate)

    cdef int wait(self) except -1:
        cdef int outcome
        # An owner that met nobody left the gate open, so close it in its name.
        if self.depth and not self.gate_closed:
            self.gate_closed = PyThread_acquire_lock(self.gate, NOWAIT_LOCK)
        self.waiting += 1
        try:
            while True:
                with nogil:
                    outcome = PyThread_acquire_lock_timed(self.gate, -1, True)
                if outcome == PY_LOCK_ACQUIRED:
                    self.gate_closed = True
                    return 0
                PyErr_CheckSignals()
        finally:
            self.waiting -= 1

    cdef void open_gate(self) noexcept:
        self.gate_closed = False
        PyThread_release_lock(self.gate)

    def __enter__(self):
        self.acquire()

    def __exit__(self, kind, error, traceback):
        self.release()
