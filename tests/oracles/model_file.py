"""The model file as docs/file-format.md describes it, without sapwood."""

import json
import math
import struct
import zlib

import numpy as np

MAGIC = b"\x89SAPWOOD\r\n\x1a\n"


def sealed(part):
    return part + struct.pack("<I", zlib.crc32(part))


def join(index, contents, raw, version=1):
    """A file with valid checksums, whatever its parts say."""
    index, contents = (
        p if isinstance(p, bytes) else json.dumps(p).encode() for p in (index, contents)
    )
    preamble = MAGIC + struct.pack("<IQQQ", version, len(index), len(contents), len(raw))
    return sealed(preamble) + sealed(index + contents) + sealed(raw)


def assemble(contents, arrays):
    index = [[array.dtype.str[1:], array.shape] for array in arrays]
    return join(index, contents, b"".join(array.tobytes() for array in arrays))


def take_apart(data):
    """The JSON contents, still with their tags, and the arrays."""
    index_size, text_size, _ = struct.unpack_from("<QQQ", data, 16)
    index = json.loads(data[44 : 44 + index_size])
    contents = json.loads(data[44 + index_size : 44 + index_size + text_size])
    arrays, start = [], 48 + index_size + text_size
    for dtype, shape in index:
        arrays.append(
            np.frombuffer(data, "<" + dtype, math.prod(shape), start).reshape(shape).copy()
        )
        start += arrays[-1].nbytes
    return contents, arrays
