"""PostgreSQL's text for a value, to the value. The snapshot and the stream share these."""

import re
from collections.abc import Callable
from typing import Any

from sapwood.feeds.times import READERS
from sapwood.table.converters import TimeNumbers
from sapwood.table.expected import Expected
from sapwood.table.types import ValueType

Decoder = Callable[[bytes], Any]

_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_ESCAPED = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


def _money(raw: bytes) -> float:
    return float(raw.translate(None, b"$,").replace(b"(", b"-").rstrip(b")"))


# By the name of a built-in type. Any other type is text.
TYPES = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), ValueType.INTEGER),
    **dict.fromkeys(("float4", "float8", "numeric", "money"), ValueType.REAL),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), ValueType.DATE),
    **dict.fromkeys(("time", "timetz"), ValueType.TIME),
    "interval": ValueType.DURATION,
    "bool": ValueType.BOOLEAN,
}
_PLAIN: dict[ValueType, Decoder] = {ValueType.REAL: float, ValueType.BOOLEAN: b"t".__eq__}


def decoder_of(base: str, is_key: bool = False) -> Decoder:
    """For a built-in type's name. A key that is no integer is text."""
    found = TYPES.get(base, ValueType.TEXT)
    if found is ValueType.INTEGER:
        return int
    if is_key or found is ValueType.TEXT:
        return bytes.decode
    if read := READERS.get(found):
        return lambda raw: read(raw.decode())
    return _money if base == "money" else _PLAIN[found]


def time_decoder(base: str, expected: Expected) -> Decoder:
    """For the column of times, where a number such as 20250101 must not pass for seconds."""
    decode = decoder_of(base)
    if TYPES.get(base) not in (ValueType.INTEGER, ValueType.REAL):
        return decode
    read = TimeNumbers(expected.roles.time or "", expected.time_counts)
    return lambda raw: read(decode(raw))


def split_copied(line: bytes) -> list[bytes | None]:
    """The cells of a row in COPY's text format."""
    cells: list[Any] = line[:-1].split(b"\t")
    if b"\\" not in line:
        return cells
    return [None if cell == b"\\N" else _ESCAPE.sub(_unescape, cell) for cell in cells]


def _unescape(match: re.Match[bytes]) -> bytes:
    return _ESCAPED.get(match[1], match[1])
