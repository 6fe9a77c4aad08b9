"""Replace a file so that a kill or a power cut leaves the old contents or the new."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error.

    On Linux it has no name until it is complete. It then passes through one fixed draft name,
    locked by its writer, so the next writer can tell a killed one's draft and remove it.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:50]}.saving")
    old = _existing(target)
    with ExitStack() as stack:
        folder = os.open(target.parent, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, folder)
        mode = 0o666 if old is None else 0o600
        nameless = _open_nameless(folder, mode)
        handle = _open_draft(draft, mode) if nameless is None else nameless
        stack.callback(os.close, handle)
        stack.callback(_remove_own, draft, handle)
        with open(handle, "wb", closefd=False) as file:
            yield file
        if old is not None:
            _inherit(handle, old)
        os.fsync(handle)
        if nameless is not None:
            _name(handle, draft, folder)
        os.replace(draft, target)
        with _unless_unsupported():
            os.fsync(folder)


def _existing(target: Path) -> os.stat_result | None:
    try:
        old = target.stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(old.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(target))
    return old


@contextmanager
def _unless_unsupported() -> Iterator[None]:
    """Some network and foreign file systems have no locks, owners or folder syncs."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.ENOLCK):
            raise


def _lock(handle: int) -> None:
    with _unless_unsupported():
        fcntl.flock(handle, fcntl.LOCK_EX)


def _open_nameless(folder: int, mode: int) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, mode, dir_fd=folder)
    return None


def _open_draft(draft: Path, mode: int) -> int:
    while True:
        try:
            handle = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        except FileExistsError:
            _outwait(draft)
            continue
        _lock(handle)
        if _is_named(handle, draft):  # or else it was taken for a dead writer's before the lock
            return handle
        os.close(handle)


def _name(handle: int, draft: Path, folder: int) -> None:
    _lock(handle)
    while True:
        try:
            return os.link(f"/proc/self/fd/{handle}", draft.name, dst_dir_fd=folder)
        except FileExistsError:
            _outwait(draft)


def _outwait(draft: Path) -> None:
    """Wait for the draft's writer, and remove the draft if that writer died."""
    try:
        # NFS locks only files that are open for writing.
        access = os.O_RDWR if os.access(draft, os.W_OK) else os.O_RDONLY
        handle = os.open(draft, access | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return
    try:
        _lock(handle)
        _remove_own(draft, handle)
    finally:
        os.close(handle)


def _is_named(handle: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(handle), path.lstat())
    except FileNotFoundError:
        return False


def _remove_own(draft: Path, handle: int) -> None:
    if _is_named(handle, draft):
        draft.unlink(missing_ok=True)


def _inherit(handle: int, old: os.stat_result) -> None:
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):  # only root may give a file away
            os.fchown(handle, owner, group)
    with suppress(PermissionError), _unless_unsupported():
        os.fchmod(handle, stat.S_IMODE(old.st_mode))
