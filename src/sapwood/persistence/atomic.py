"""Replace a file so that a kill or a power cut leaves the old contents or the new."""

import errno
import fcntl
import glob
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY, errno.ENOSYS, errno.ENOLCK)


@contextmanager
def replacing(
    path: str | os.PathLike[str], *, private: bool = False, anew: bool = False
) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error.

    The draft is written in a private folder beside `path`, so that it gets the usual permissions
    of a new file, and yet nobody else can read it. With `private`, a new file is for its owner
    alone. A file that is replaced keeps its permissions, unless `anew` is set.
    """
    target = Path(os.path.realpath(path))
    old, prefix = _existing(target), f".{target.name[:50]}."
    for folder in target.parent.glob(f"{glob.escape(prefix)}*.saving"):
        _remove_if_abandoned(folder)
    mode = 0o600 if private else 0o666
    with (
        tempfile.TemporaryDirectory(
            suffix=".saving", prefix=prefix, dir=target.parent, ignore_cleanup_errors=True
        ) as drafts,
        open(Path(drafts, "draft"), "wb", opener=partial(os.open, mode=mode)) as file,
    ):
        # The lock shows other writers that this one is alive. filelock does not serve here: it
        # opens its file for writing, and they must test a draft that may already be read-only.
        with unless_unsupported():
            fcntl.flock(file, fcntl.LOCK_EX)
        with open(file.fileno(), "wb", closefd=False) as lent:  # the caller may close this one
            yield lent
        if old is not None and not anew:
            _inherit(file.fileno(), old)
        _sync(file.fileno())
        os.replace(file.name, target)
    sync_folder(target.parent)


def sync_folder(folder: str | os.PathLike[str]) -> None:
    """Make the names in a folder survive a power cut."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with unless_unsupported():
            _sync(handle)
    finally:
        os.close(handle)


def _sync(handle: int) -> None:
    os.fsync(handle)
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync leaves the data in the drive's cache
        with unless_unsupported():
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)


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
def unless_unsupported() -> Iterator[None]:
    """Some network and foreign file systems have no locks, owners or folder syncs."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def _remove_if_abandoned(folder: Path) -> None:
    """A killed writer's draft may hold rows that have been erased since, so it must not stay."""
    draft = folder / "draft"
    with suppress(OSError):
        if draft.is_file() and draft.stat().st_size:
            with open(draft, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                shutil.rmtree(folder)
        # The writer of an empty draft may not have taken its lock yet, so only age can tell.
        elif time.time() - folder.stat().st_mtime > 24 * 3600:
            shutil.rmtree(folder)


def _inherit(handle: int, old: os.stat_result) -> None:
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):  # only root may give a file away
            os.fchown(handle, owner, group)
    with suppress(PermissionError), unless_unsupported():
        os.fchmod(handle, stat.S_IMODE(old.st_mode))
