"""Keeps a save from destroying work that only the file holds."""

import hashlib
import io
import os
from contextlib import AbstractContextManager
from typing import Any

from sapwood.persistence.format import MAGIC, FilePath, read_header, read_stamp
from sapwood.persistence.locking import holding_beside

# The files that a model has read or written: each one's absolute path, or in a pickle a digest of
# that, and its stamp then.
Files = tuple[tuple[str, bytes], ...]


class OverwriteError(ValueError):
    """A save that was refused. `cause` is the message without its last way on."""

    def __init__(self, cause: str, way_on: str) -> None:
        super().__init__(f"{cause}, or {way_on}")
        self.cause, self.way_on = cause, way_on

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.way_on)


def writing_alone(path: FilePath) -> AbstractContextManager[None]:
    """Keep other saves away from a file, from the look at what it holds until it is replaced.

    This is not the lock of a command, which holds that one from its load to its save.
    """
    return holding_beside(path, "writing")


def stamp_of(path: FilePath, data: bytes | None = None) -> bytes | None:
    """What tells a file, or its `data`, from others. It is empty if that is damaged or foreign."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") if data is None else io.BytesIO(data) as file:
        try:
            return read_stamp(file)
        except ValueError:
            return b""


def noting(files: Files, path: FilePath, stamp: bytes | None) -> Files:
    """The record after a model has read or written this file. Files that have gone are dropped."""
    kept = {name: old for name, old in files if os.path.exists(name) or not os.path.isabs(name)}
    if stamp:
        for name in _names(path):
            kept.pop(_digest(name), None)
            kept[name] = stamp
    return tuple(kept.items())


def without_paths(files: Files) -> Files:
    """The record for a pickle, which must not tell of this machine's users and folders."""
    return tuple((_digest(name) if os.path.isabs(name) else name, stamp) for name, stamp in files)


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()


def _names(path: FilePath) -> list[str]:
    """A link may come to point elsewhere, and another link may lead to the same file."""
    return [os.path.abspath(path), os.path.realpath(path)]


def check_may_replace(path: FilePath, files: Files) -> None:
    """Raise unless a model that has read or written these files may replace this one.

    A model that has never seen the file may, as when a script is run again. But a model that
    follows a table holds its position in the feed, without which the server's slot is orphaned.
    """
    known, stamp = dict(files), stamp_of(path)
    if stamp is None or stamp in known.values():
        return
    if any(name in known or _digest(name) in known for name in _names(path)):
        raise OverwriteError(
            f"{os.fspath(path)} has changed since this model read or wrote it, and saving would "
            "undo that; load it again and repeat your change, write to another file",
            "pass overwrite=True",
        )
    metadata = (_header(path) or {}).get("metadata")
    if isinstance(metadata, dict) and "feed" in metadata:
        raise OverwriteError(
            f"{os.fspath(path)} holds a model that follows a table, and its position there would "
            "be lost; write to another file",
            "pass overwrite=True",
        )


def check_holds_no_model(path: FilePath, way_on: str = "delete that one first") -> None:
    """Raise if a model is saved in this file, which something else is about to replace.

    A predictor can be made again from its model, but a model's file may be the only copy of its
    rows and of its position in a feed.
    """
    if not (os.path.isfile(path) and is_ours(path)):
        return
    header = _header(path)
    if header is None or header.get("class") != "Predictor":
        holds = "may hold" if header is None else "holds"
        raise OverwriteError(
            f"{os.fspath(path)} {holds} a saved model, which would be lost; write to another file",
            way_on,
        )


def is_ours(path: FilePath) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def holds_predictor(path: FilePath, files: Files) -> bool:
    """Whether a predictor is saved here. Those of `files` that are unchanged need no reading."""
    if not (stamp := stamp_of(path)) or stamp in dict(files).values():
        return False
    return (_header(path) or {}).get("class") == "Predictor"


def _header(path: FilePath) -> dict[str, Any] | None:
    """None for a file that is foreign, damaged or of a newer format."""
    with open(path, "rb") as file:
        try:
            header = read_header(file)
        except (ValueError, RecursionError):
            return None
    return header if isinstance(header, dict) else None
