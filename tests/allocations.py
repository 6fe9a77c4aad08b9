"""Running a block while the native code runs out of memory."""

from contextlib import contextmanager
from types import SimpleNamespace

from sapwood.kernels.memory import fail_allocations


@contextmanager
def memory_for(allocations):
    """Only this many allocations succeed. `ran_out` then says whether the block failed."""
    outcome = SimpleNamespace(ran_out=False)
    fail_allocations(allocations)
    try:
        yield outcome
    except MemoryError:
        outcome.ran_out = True
    finally:
        fail_allocations(None)
