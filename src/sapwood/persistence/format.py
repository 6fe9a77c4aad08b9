"""A saved file: a preamble, a JSON header and raw arrays. docs/file-format.md describes it."""

import io
import json
import math
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sapwood.persistence.atomic import replacing
from sapwood.persistence.values import RAW_DTYPES, pack, unpack

VERSION = 4
MAGIC = b"\x89SAPWOOD\r\n\x1a\n"  # as in PNG, a transfer as text spoils it
# The magic and version, then the lengths of the index, the contents and the arrays.
_PREAMBLE = struct.Struct("<12sIQQQ")
_CHECKSUM = struct.Struct("<I")
_BLOCK = 1 << 18  # checksummed while it is in the cache

FilePath = str | os.PathLike[str]


def save(path: FilePath, contents: Any, *, private: bool = False, anew: bool = False) -> None:
    """Write plain values and arrays to a file. A kill leaves the old file or the new."""
    with replacing(path, private=private, anew=anew) as file:
        write(file, contents)


@contextmanager
def loading(path: FilePath, data: bytes | None = None) -> Iterator[Any]:
    """A file's contents, for a block that checks them and builds something from them.

    `data` is the file's bytes, if they have been read already.
    Contents of the wrong shape can fail in any way, so the block's errors become one ValueError.
    """
    try:
        with open(os.fspath(path), "rb") if data is None else io.BytesIO(data) as file:
            yield read(file if file.seekable() else io.BytesIO(file.read()))
    except (OSError, MemoryError):
        raise
    except Exception as error:
        cause = str(error) if type(error) is ValueError else f"it is malformed ({error!r:.200})"
        raise ValueError(f"cannot load {os.fspath(path)}: {cause}") from error


def _json(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def _blocks(array: NDArray[Any]) -> Iterator[memoryview]:
    raw = array.reshape(-1).view(np.uint8).data
    return (raw[start : start + _BLOCK] for start in range(0, len(raw), _BLOCK))


def write(file: BinaryIO, contents: Any) -> None:
    arrays: list[NDArray[Any]] = []
    text = _json(pack(contents, arrays))
    index = _json([[array.dtype.str[1:], array.shape] for array in arrays])
    size = sum(array.nbytes for array in arrays)
    preamble = _PREAMBLE.pack(MAGIC, VERSION, len(index), len(text), size)
    file.write(preamble + _CHECKSUM.pack(zlib.crc32(preamble)))
    file.writelines([index, text, _CHECKSUM.pack(zlib.crc32(text, zlib.crc32(index)))])
    checksum = 0
    for array in arrays:
        for block in _blocks(np.ascontiguousarray(array, array.dtype.newbyteorder("<"))):
            checksum = zlib.crc32(block, checksum)
            file.write(block)
    file.write(_CHECKSUM.pack(checksum))


def read(file: Any) -> Any:
    """The contents of a seekable binary file. No more is allocated than the file's size allows."""
    index_size, text_size, arrays_size = _read_preamble(file)
    index, text = file.read(index_size), file.read(text_size)
    _verify(file, zlib.crc32(text, zlib.crc32(index)), "header")
    arrays = dict(enumerate(_read_arrays(file, json.loads(index), arrays_size)))
    return json.loads(text.decode(), object_hook=lambda entry: unpack(entry, arrays.pop))


def read_header(file: BinaryIO) -> Any:
    """The contents as plain JSON, which is quick because it leaves the arrays unread."""
    index_size, text_size, _ = _read_preamble(file)
    index, text = file.read(index_size), file.read(text_size)
    _verify(file, zlib.crc32(text, zlib.crc32(index)), "header")
    return json.loads(text.decode())


def read_stamp(file: BinaryIO) -> bytes:
    """A file's lengths and checksums, by which it can be told from another without reading it."""
    index_size, text_size, arrays_size = _read_preamble(file)
    file.seek(0)
    stamp = file.read(_PREAMBLE.size + _CHECKSUM.size)
    for size in (index_size + text_size, arrays_size):
        file.seek(size, os.SEEK_CUR)
        stamp += file.read(_CHECKSUM.size)
    return stamp


def _read_preamble(file: BinaryIO) -> list[int]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    preamble = file.read(_PREAMBLE.size)
    if not preamble:
        raise ValueError("the file is empty")
    if not MAGIC.startswith(preamble[: len(MAGIC)]):
        raise ValueError("it is not a sapwood model file")
    if size < _PREAMBLE.size + _CHECKSUM.size:
        raise ValueError(f"the file is truncated, at {size} bytes")
    _, version, *lengths = _PREAMBLE.unpack(preamble)
    if version > VERSION:
        raise ValueError(
            f"its format is version {version}, newer than this sapwood reads ({VERSION}); "
            "upgrade sapwood"
        )
    _verify(file, zlib.crc32(preamble), "preamble")
    if version < 1:
        raise ValueError("there is no format version 0")
    whole = _PREAMBLE.size + sum(lengths) + 3 * _CHECKSUM.size
    if size != whole:
        state = "truncated" if size < whole else "corrupt"
        raise ValueError(f"the file is {state}: it has {size:,} bytes and should have {whole:,}")
    return lengths


def _verify(file: BinaryIO, checksum: int, part: str) -> None:
    if file.read(_CHECKSUM.size) != _CHECKSUM.pack(checksum):
        raise ValueError(f"the file is corrupt: the checksum of its {part} does not match")


def _read_arrays(file: Any, index: Any, size: int) -> list[NDArray[Any]]:
    for dtype, shape in index:
        if dtype not in RAW_DTYPES or len(shape) > 32:
            raise ValueError("an array is of an unknown type")
        if not all(type(length) is int and 0 <= length < 2**40 for length in shape):
            raise ValueError("an array has an impossible shape")
    if sum(math.prod(shape) * int(dtype[1]) for dtype, shape in index) != size:
        raise ValueError("the arrays do not match their index")
    arrays, checksum = [], 0
    for dtype, shape in index:
        array = np.empty(shape, "<" + dtype)
        for block in _blocks(array):
            if file.readinto(block) != len(block):
                raise ValueError("the file was truncated while it was read")
            checksum = zlib.crc32(block, checksum)
        arrays.append(array.astype(dtype, copy=False))
    _verify(file, checksum, "arrays")
    if any(array.dtype == bool and array.view(np.uint8).max(initial=0) > 1 for array in arrays):
        raise ValueError("an array of booleans holds other values")
    return arrays
