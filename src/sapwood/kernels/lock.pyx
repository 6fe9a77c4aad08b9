cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    NOWAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)

import os
import weakref


cdef extern from "pythread.h" nogil:
    enum:
        PY_LOCK_ACQUIRED
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long micros, int interruptible)


cdef enum:
    LOOK_AGAIN = 500  # microseconds for which a reader sleeps before it looks for a stand-in

cdef object every_lock = weakref.WeakSet()


@cython.final
cdef class Lock:
    def __cinit__(self):
        self.gate = PyThread_allocate_lock()
        if not self.gate:
            raise MemoryError
        every_lock.add(self)

    def __dealloc__(self):
        if self.gate:
            PyThread_free_lock(self.gate)

    cdef object wait(self, bint only_reads):
        cdef int outcome
        cdef long long patience = LOOK_AGAIN if only_reads else -1
        # An owner that met nobody left the gate open, so close it in its name.
        if self.depth and not self.gate_closed:
            self.gate_closed = PyThread_acquire_lock(self.gate, NOWAIT_LOCK)
        self.waiting += 1
        try:
            while not only_reads or self.stand_in is None:
                if self.orphaned:
                    raise RuntimeError(
                        "this process was forked while another thread was using the model; fork "
                        "before starting threads, or give the new process model.freeze() or a file"
                    )
                with nogil:
                    outcome = PyThread_acquire_lock_timed(self.gate, patience, True)
                if outcome == PY_LOCK_ACQUIRED:
                    self.gate_closed = True
                    return None
                PyErr_CheckSignals()
            return self.stand_in
        finally:
            self.waiting -= 1

    cdef void open_gate(self) noexcept:
        self.gate_closed = False
        PyThread_release_lock(self.gate)

    def __enter__(self):
        self.acquire()

    def __exit__(self, kind, error, traceback):
        if self.depth == 1:
            self.stand_in = None
        self.release()

    def times_held(self):
        """How many times over this thread holds the lock."""
        return self.depth if self.owner == PyThread_get_thread_ident() else 0

    def wait_until_free(self):
        """Not even Ctrl-C ends this wait, for the holder uses what the caller will change."""
        interruption = None
        while True:
            try:
                self.acquire()
                break
            except BaseException as error:
                if self.orphaned:
                    raise
                interruption = error
        self.release()
        if interruption is not None:
            raise interruption

    def take_to_read(self):
        """`acquire_to_read`, for Python. After None, the caller must call `give_back`."""
        return self.acquire_to_read()

    def give_back(self):
        self.release()


def _after_fork():
    """Only the forking thread lives on in the child, so nobody may wait for another."""
    cdef Lock lock
    for lock in every_lock:
        lock.orphaned = lock.depth and lock.owner != PyThread_get_thread_ident()
        if lock.orphaned:
            lock.owner = 0  # a new thread may be given the lost one's number
        if lock.waiting:  # one of them may have been passing the gate
            PyThread_acquire_lock(lock.gate, NOWAIT_LOCK)
            PyThread_release_lock(lock.gate)
            lock.gate_closed = lock.waiting = 0


os.register_at_fork(after_in_child=_after_fork)
