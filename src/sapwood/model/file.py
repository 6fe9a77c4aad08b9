"""The model file: a preamble, a JSON header and raw arrays. docs/file-format.md describes it."""

import io
import json
import math
import os
import struct
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sapwood.persistence.atomic import replacing
from sapwood.persistence.values import RAW_DTYPES, can_pack, pack, unpack
from sapwood.table.cells import Kind, kind_of, to_number

if TYPE_CHECKING:
    from sapwood.model.base import Model

VERSION = 1
MAGIC = b"\x89SAPWOOD\r\n\x1a\n"  # as in PNG, a transfer as text spoils it
# The magic and version, then the lengths of the index, the contents and the arrays.
_PREAMBLE = struct.Struct("<12sIQQQ")
_CHECKSUM = struct.Struct("<I")
_BLOCK = 1 << 18  # checksummed while it is in the cache

FilePath = str | os.PathLike[str]


def save(model: "Model[Any]", path: FilePath) -> None:
    kind = type(model)
    if not kind.__module__.startswith("sapwood."):
        raise TypeError(f"only sapwood's own classes can be loaded again; pickle {kind.__name__}")
    if not isinstance(model.metadata_, dict):
        raise TypeError(f"metadata_ must be a dict, not {type(model.metadata_).__name__}")
    learned = model._learned()
    if learned is not None:
        schema = learned["schema"]
        schema["categories"] = [each and _categories(each) for each in schema["categories"]]
        _check_held("a label", schema["labels"])
        _check_held("a column's name", schema["names"])
        learned["parameters"] = _parameters(learned["parameters"])
    parameters = _parameters(model.get_params(deep=False))
    _check_held("metadata_", model.metadata_)
    contents = {"class": kind.__name__, "parameters": parameters, "metadata": model.metadata_}
    with replacing(path) as file:
        write(file, {**contents, "learned": learned})


def load(path: FilePath, find_class: Callable[[str], type["Model[Any]"]]) -> "Model[Any]":
    with open(os.fspath(path), "rb") as file, _refusing(path):
        contents = read(file if file.seekable() else io.BytesIO(file.read()))
        model = find_class(contents["class"])(**contents["parameters"])
        if type(contents["metadata"]) is not dict:
            raise ValueError("its metadata is not a dict")
        model.metadata_ = contents["metadata"]
        model._relearn(contents["learned"])
        return model


@contextmanager
def _refusing(path: FilePath) -> Iterator[None]:
    """Contents of the wrong shape can fail in any way; callers get one kind of error."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        cause = str(error) if type(error) is ValueError else f"it is malformed ({error!r:.200})"
        raise ValueError(f"cannot load {os.fspath(path)}: {cause}") from error


def _check_held(place: str, value: Any) -> None:
    try:
        pack(value, [])
    except TypeError as error:
        raise TypeError(f"cannot save {place}: {error}") from None
    except RecursionError:
        raise ValueError(f"cannot save {place}: it is circular or nested too deeply") from None


def _parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    held = {}
    for name, value in parameters.items():
        if isinstance(value, Collection) and not isinstance(value, str) and not can_pack(value):
            value = list(value)  # such as a frame's columns
        _check_held(f"the parameter {name}", value)
        held[name] = value
    return held


def _categories(values: list[Any]) -> list[Any]:
    return values if can_pack(values) else [v if can_pack(v) else _matching(v) for v in values]


def _matching(category: Any) -> str | int | float:
    """The plain value that a vocabulary takes for the same category."""
    if isinstance(category, str):
        return str.__str__(category)
    if isinstance(category, int):
        return int(category)
    return str(category) if kind_of(category) == Kind.CATEGORY else to_number(category)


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
