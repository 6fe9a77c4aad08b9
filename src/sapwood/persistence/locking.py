"""The lock that keeps two processes from changing one model file or directory."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from sapwood.persistence.atomic import unless_unsupported


@contextmanager
def holding(path: str | os.PathLike[str], when_busy: Callable[[], object]) -> Iterator[None]:
    """Hold the lock file at `path`. If another holds it, call `when_busy`, and then wait.

    `when_busy` may raise instead. The system frees a killed holder's lock, and any thread may
    end the block. On a file system without locks, the block runs without one.
    """
    lock = FileLock(path, thread_local=False)
    with ExitStack() as held:
        try:
            with unless_unsupported():
                held.enter_context(lock.acquire(blocking=False))
        except Timeout:
            when_busy()
            held.enter_context(lock.acquire())
        yield
