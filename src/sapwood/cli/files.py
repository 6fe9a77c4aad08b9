"""Files that commands write: checked before the work, replaced in one step, and locked."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from sapwood.cli.console import say


def check_output(path: str, *inputs: str) -> None:
    """Refuse now what would fail after the work, or would overwrite its input."""
    if os.path.isdir(path) or not os.path.basename(path):
        raise ValueError(f"{path or repr(path)} is a folder; name a file")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise ValueError(f"{path}: there is no folder {folder}")
    if os.path.isfile(path):
        for other in filter(os.path.exists, inputs):
            if os.path.samefile(path, other):
                raise ValueError(f"{path} is also this command's input; write to another file")


@contextmanager
def _named(path: str | os.PathLike[str]) -> Iterator[None]:
    """A failed write names no file, or a draft that the user has never heard of."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.errno == errno.EPIPE:
            raise
        raise OSError(f"cannot write {os.fspath(path)}: {os.strerror(error.errno)}") from None


@contextmanager
def writing(path: str) -> Iterator[BinaryIO]:
    """After an error the old file is still there. A pipe or a device is written directly."""
    from sapwood.persistence.atomic import replacing

    special = os.path.exists(path) and (not os.path.isfile(path) or path.startswith("/dev/std"))
    with _named(path), open(path, "ab") if special else replacing(path) as file:
        yield file


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    with _named(path):
        model.save(path)


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold a model file, which need not exist yet, against other commands that change it.

    Saving replaces the model's file, so the lock is on a hidden file beside it.
    """
    target = Path(os.path.realpath(path))
    lock = target.with_name(f".{target.name[:50]}.lock")
    with _named(path):
        handle = _acquire(lock, path)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.unlink()
        os.close(handle)


def _acquire(lock: Path, path: str | os.PathLike[str]) -> int:
    said = False
    while True:
        # Another user's lock file may be read-only to us, but NFS locks only what is writable.
        access = os.O_RDONLY if lock.exists() and not os.access(lock, os.W_OK) else os.O_RDWR
        handle = os.open(lock, access | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not said:
                    say(f"waiting for another sapwood command to finish with {os.fspath(path)}")
                said = True
                fcntl.flock(handle, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(handle), lock.stat()):
                    return handle
        except BaseException:
            os.close(handle)
            raise
        os.close(handle)  # its last holder removed it
