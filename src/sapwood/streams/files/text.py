"""From a source's bytes to blocks of whole lines: compression, encodings and line ends."""

import codecs
import io
import json
from collections.abc import Iterator
from typing import IO, Any

from xopen import xopen

from sapwood.streams.stream import MAX_LINE

BLOCK = 2**20
_WESTERN = ("utf", "cp1252", "windows-1252", "latin1", "latin-1")
_HEAD = 4096


class _Rejoined(io.RawIOBase):
    """A pipe with the bytes already taken from it put back in front."""

    def __init__(self, head: bytes, rest: IO[bytes], unpacks: bool = False) -> None:
        self._head, self._rest = head, rest
        self._damage = (Exception,) if unpacks else ()  # each decompressor has its own errors

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._head[: len(buffer)] or self._rest.read(len(buffer))
        except self._damage as error:
            raise ValueError(f"the compressed data is cut short or damaged: {error}") from None
        self._head = self._head[len(data) :]
        buffer[: len(data)] = data
        return len(data)


def unpack(file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """Give the first bytes of the decompressed contents, and a file with all of them.

    That file can seek only if the given one can, and is not compressed.
    """
    rewinds = file.seekable() and file.tell() == 0
    # Without the file's name, xopen goes by the contents: a browser may have unpacked a .gz.
    packed = io.BufferedReader(_Rejoined(file.read(_HEAD), file))
    unpacked = xopen(packed, "rb", threads=0)
    contents = io.BufferedReader(_Rejoined(b"", unpacked, unpacked is not packed))
    head = contents.peek(_HEAD)[:_HEAD]
    if unpacked is packed and rewinds:
        file.seek(0)
        return head, file
    return head, contents


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Read a byte that is not UTF-8 as Windows-1252, unless the text is hardly Western."""
    assert isinstance(error, UnicodeDecodeError)
    run = error.object[error.start : error.start + 4]
    if len(run) == 4 and min(run) >= 0x80:
        raise error
    return run[:1].decode("cp1252"), error.start + 1


codecs.register_error("sapwood-windows", _as_windows)


class Text:
    """Decoded text with every line ending in a line feed, and a count of the lines handed out."""

    def __init__(
        self, file: IO[bytes], head: bytes, encoding: str | None, earlier: str | None
    ) -> None:
        """`earlier` is the encoding of the model's earlier files, if they needed one named."""
        # JSON's rule suits any table: UTF-16 and UTF-32 show by their mark or their zero bytes.
        self._encoding = encoding or json.detect_encoding(head).removesuffix("-sig")
        self._advice = (
            f"the model's files were in {earlier}" if earlier else "such as cp1251 or shift-jis"
        )
        western = earlier is None or earlier.lower().startswith(_WESTERN)
        guessed = encoding is None and self._encoding == "utf-8" and western
        self._file = io.TextIOWrapper(
            _Rejoined(b"", file),  # type: ignore[type-var]
            self._encoding,
            errors="sapwood-windows" if guessed else "strict",
        )
        self.line = 0
        self.is_ended = True  # False once a last line without a line break has been met
        self._ahead = ""
        self.start = self.chunk(BLOCK).lstrip("\ufeff")  # to tell the format by
        self.put_back(self.start)

    def chunk(self, size: int) -> str:
        """The next text, of about `size` characters, wherever that ends; empty at the end."""
        chunk, self._ahead = self._ahead or self._read(size), ""
        self.line += chunk.count("\n")
        return chunk

    def block(self, size: int = BLOCK) -> str:
        """The next whole lines, of about `size` characters; empty at the end."""
        block = self.chunk(min(size, MAX_LINE))
        if block and not block.endswith("\n"):
            block += self._read(MAX_LINE + 1, to_line_end=True)
            if not block.endswith("\n"):
                self.is_ended = block.endswith("\x1a") or not block.rpartition("\n")[2].strip()
                block = block.removesuffix("\x1a") + "\n"  # the end-of-file mark of DOS
            self.line += 1
            if len(block) - block.rfind("\n", 0, -1) - 2 > MAX_LINE:
                raise ValueError(
                    f"line {self.line:,} is longer than the limit of {MAX_LINE:,} characters"
                )
        return block

    def put_back(self, lines: str) -> None:
        self._ahead = lines + self._ahead
        self.line -= lines.count("\n")

    def peek(self) -> str:
        self.put_back(block := self.block())
        return block

    def lines(self) -> Iterator[tuple[int, str]]:
        """The remaining lines that are not blank, numbered and stripped."""
        while block := self.block():
            lines = block.split("\n")[:-1]
            for number, line in enumerate(lines, self.line - len(lines) + 1):
                if line := line.strip():
                    yield number, line

    def _read(self, size: int, to_line_end: bool = False) -> str:
        try:
            text = self._file.readline(size) if to_line_end else self._file.read(size)
        except UnicodeError:
            raise ValueError(
                f"the text is not in {self._encoding}; name its encoding with --encoding "
                f"({self._advice})"
            ) from None
        if "\0" in text:
            line = self.line + text.count("\n", 0, text.index("\0")) + 1
            raise ValueError(
                f"line {line:,} holds a zero byte, so this is not text in {self._encoding}; "
                "if it is a table, name its --format or its --encoding"
            )
        return text
