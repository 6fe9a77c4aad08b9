"""The lines of a file that may grow or be replaced, or of a pipe, and the position among them."""

import errno
import glob
import hashlib
import os
import select
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sapwood.feeds.changes import log
from sapwood.feeds.source import POLL

BLOCK = 1 << 18
MAX_LINE = 64 << 20  # a longer line is cut short just past this
SIGNED = 4096  # a file is known by this many bytes at its start and before the position


class Lines:
    """`fill` adds to `waiting`; `advance` takes the first of those off, and moves the position."""

    def __init__(self, name: str) -> None:
        self.path = None if name == "-" else name
        self.name = self.path or "standard input"
        self.waiting: deque[bytes] = deque()
        self._open()

    def _open(self) -> None:
        # Opening a named pipe would otherwise wait for its writer.
        flags = os.O_RDONLY | os.O_NONBLOCK
        handle = os.dup(0) if self.path is None else os.open(self.path, flags)
        mode = os.fstat(handle).st_mode
        if stat.S_ISDIR(mode):
            os.close(handle)
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), self.name)
        self.handle = handle
        self.resumable = self.path is not None and stat.S_ISREG(mode)
        self.offset = self.number = 0  # the bytes and the line ends that were passed
        self.at_end = False
        self._unfinished = bytearray()
        self._cut: deque[int] = deque()  # the true lengths of the waiting lines that are too long
        self._dropped = self._read = 0
        self._first = self._last = b""  # what was read at either end, to notice a rewrite by

    def close(self) -> None:
        os.close(self.handle)

    def _ends(self, offset: int) -> tuple[bytes, bytes]:
        """The bytes that the file starts with, and those just before this offset."""
        size = min(offset, SIGNED)
        return os.pread(self.handle, size, 0), os.pread(self.handle, size, offset - size)

    def _signature(self, offset: int) -> str:
        return hashlib.sha256(b"".join(self._ends(offset))).hexdigest()

    def position(self) -> dict[str, Any]:
        if not self.resumable or self._rewritten():
            return {}
        signature = self._signature(self.offset)
        return {"offset": self.offset, "line": self.number, "signature": signature}

    def resume(self, position: dict[str, Any]) -> bool:
        """Go to a position, if it is one in this file."""
        offset = position.get("offset")
        if not self.resumable or not offset:
            return False
        if self._signature(offset) != position.get("signature"):
            self._check_none_is_unread(position)
            log.warning("%s is not the file that was read last; reading all of it", self.name)
            return False
        self.offset = self._read = os.lseek(self.handle, offset, os.SEEK_SET)
        self.number = position["line"]
        self._first, self._last = self._ends(offset)
        return True

    def _check_none_is_unread(self, position: dict[str, Any]) -> None:
        """The file that was read last may have been rotated since, with more events at its end."""
        path, offset = Path(self.name), position["offset"]
        for other in path.parent.glob(f"{glob.escape(path.stem)}*"):
            if other.is_file() and other.stat().st_size > offset:
                with suppress(OSError), closing(Lines(str(other))) as lines:
                    if lines._signature(offset) == position.get("signature"):
                        raise ValueError(
                            f"the file that was read last is now {other}, and has events that were "
                            f"not applied; follow that one first, and then {self.name}"
                        )

    def fill(self) -> bool:
        """Read what has arrived, and say whether anything had."""
        if not select.select([self.handle], [], [], POLL)[0]:
            return False
        try:
            block = b"" if self._rewritten() else os.read(self.handle, BLOCK)
        except BlockingIOError:
            return False
        self.at_end = not block
        self._read += len(block)
        self._first += block[: SIGNED - len(self._first)]
        self._last = (self._last + block[-SIGNED:])[-SIGNED:]
        first, end, rest = block.partition(b"\n")
        self._extend(first)
        if end:
            self._finish(end)
            *whole, last = rest.split(b"\n")
            self.waiting.extend([line + end for line in whole])
            self._extend(last)
        return bool(block)

    def _extend(self, piece: bytes) -> None:
        room = MAX_LINE + 1 - len(self._unfinished)
        self._unfinished += piece[:room]
        self._dropped += max(len(piece) - room, 0)

    def _finish(self, end: bytes) -> None:
        line = bytes(self._unfinished + end)
        if len(line) > MAX_LINE:
            self._cut.append(len(line) + self._dropped)
        self.waiting.append(line)
        self._unfinished, self._dropped = bytearray(), 0

    def take_unfinished(self) -> bool:
        """Count a last line that has no line end, and say whether there was one."""
        if found := bool(self._unfinished):
            self._finish(b"")
        return found

    def advance(self) -> None:
        line = self.waiting.popleft()
        self.offset += len(line) if len(line) <= MAX_LINE else self._cut.popleft()
        self.number += line[-1] == 10

    def passed(self) -> Iterator[bytes]:
        """The lines before the position, read again."""
        if self.resumable and not self._rewritten():
            try:
                with open(self.handle, "rb", closefd=False) as file:
                    file.seek(0)
                    while file.tell() < self.offset and (line := file.readline(MAX_LINE + 1)):
                        yield line
            finally:
                os.lseek(self.handle, self._read, os.SEEK_SET)

    def _rewritten(self) -> bool:
        return self.resumable and self._ends(self._read) != (self._first, self._last)

    def reopen_if_replaced(self) -> None:
        """At the end of a file that was rotated or rewritten, turn to the new one."""
        if not self.resumable:
            return
        try:
            now, old = os.stat(self.name), os.fstat(self.handle)
            moved = not os.path.samestat(now, old) and old.st_size <= self._read
            if moved or self._rewritten():
                handle = self.handle
                self._open()
                os.close(handle)
                log.warning("%s was replaced; reading the new file", self.name)
        except FileNotFoundError:
            pass  # between the two steps of a rotation
