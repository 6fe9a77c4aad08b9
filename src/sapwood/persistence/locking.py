"""The lock that keeps two processes from changing one model file or directory."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sapwood.persistence.atomic import unless_unsupported


@contextmanager
def holding(path: str | os.PathLike[str], when_busy: Callable[[], object]) -> Iterator[None]:
    """Hold the lock file at `path`. If another holds it, call `when_busy`, and then wait.

    `when_busy` may raise instead. The system frees a killed holder's lock, and any thread may
    end the block. On a file system without locks, the block runs without one.
    """
    from filelock import FileLock, Timeout  # slow to import

    lock = FileLock(path, thread_local=False)
    with ExitStack() as held:
        try:
            with unless_unsupported():
                held.enter_context(lock.acquire(blocking=False))
        except Timeout:
            when_busy()
            held.enter_context(lock.acquire())
        yield


@contextmanager
def holding_beside(
    path: str | os.PathLike[str], ending: str, when_busy: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """The same for a file that saving replaces, so that the lock is on a hidden file beside it."""
    target = Path(os.path.realpath(path))
    target.parent.stat()  # or filelock would make a mistyped folder
    lock = target.parent / f".{target.name[:50]}.{ending}"
    with holding(lock, when_busy):
        try:
            yield
        finally:
            with suppress(OSError):  # filelock starts again if the file that it locked has gone
                lock.unlink()
