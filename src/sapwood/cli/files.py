"""Files that commands write: checked before the work, replaced in one step, and locked."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO

from sapwood.cli.console import say
from sapwood.persistence.atomic import replacing
from sapwood.persistence.locking import holding_beside

if TYPE_CHECKING:
    from sapwood.model.base import Model

_TABLE_NAME = re.compile(r"(?i)\.(arff|bz2|csv|gz|jsonl?|ndjson|parquet|tsv|txt|xlsx|xz)$")


def check_output(path: str, *inputs: str) -> None:
    """As `check_model_output`, for any other output, which must not take a model's place."""
    from sapwood.persistence.overwriting import check_holds_no_model

    check_model_output(path, *inputs)
    check_holds_no_model(path)


def check_model_output(path: str, *inputs: str) -> None:
    """Refuse now what would fail after the work, or would overwrite its input."""
    if os.path.isdir(path) or not os.path.basename(path):
        raise ValueError(f"{path or repr(path)} is a folder; name a file")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise ValueError(f"{path}: there is no folder {folder}")
    if os.path.isfile(path):
        for other in filter(os.path.exists, inputs):
            if os.path.samefile(path, other):
                raise ValueError(f"{path} is also this command's input; write to another file")


def check_replaceable(path: str, way_on: str = "delete that one first") -> None:
    """Refuse to put a new model in the place of what cannot be made again."""
    from sapwood.persistence.overwriting import is_ours

    if not os.path.isfile(path):
        return
    if feed := saved_feed(path):
        release = "release it with follow --drop-slot, " * bool(feed.get("slot"))
        raise ValueError(
            f"{path} holds a model that follows a table, and its place there would be lost; "
            f"write to another file, {release}or {way_on}"
        )
    if _TABLE_NAME.search(path) and os.path.getsize(path) and not is_ours(path):
        raise ValueError(
            f"{path} holds data, which would be lost; write to another file, or {way_on}"
        )


def saved_feed(path: str) -> dict[str, Any]:
    """The position of the model in this file, if it follows a table. Its rows are not read."""
    from sapwood.persistence.format import read_header

    # Whatever is wrong with the file is for `load` to say.
    with open(path, "rb") as file, suppress(LookupError, TypeError, ValueError, RecursionError):
        return dict(read_header(file)["metadata"]["feed"])
    return {}


def is_private(path: str) -> bool:
    return os.path.isfile(path) and not os.stat(path).st_mode & stat.S_IROTH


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
def writing(path: str, private: bool = False) -> Iterator[BinaryIO]:
    """After an error the old file is still there. A pipe or a device is written directly."""
    special = os.path.exists(path) and (not os.path.isfile(path) or path.startswith("/dev/std"))
    with _named(path), open(path, "ab") if special else replacing(path, private=private) as file:
        yield file


def save_model(model: "Model[Any]", path: str | os.PathLike[str], **options: bool) -> None:
    from sapwood.persistence.overwriting import OverwriteError

    try:
        with _named(path):
            model.save(path, **options)
    except OverwriteError as error:  # without the way on that only Python has
        raise ValueError(error.cause) from None


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold a model file, which need not exist yet, against other commands that change it."""
    waiting = f"waiting for another sapwood command to finish with {os.fspath(path)}"
    with ExitStack() as held:
        with _named(path):
            held.enter_context(holding_beside(path, "lock", lambda: say(waiting)))
        yield
