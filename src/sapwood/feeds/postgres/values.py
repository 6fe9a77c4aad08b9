"""PostgreSQL's text for a value, to the value. The snapshot and the stream share these."""

import re
from collections.abc import Callable
from typing import Any

from sapwood.feeds.times import READERS
from sapwood.table.cells import Kind
from sapwood.table.forms import Form

Decoder = Callable[[bytes], Any]

_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_ESCAPED = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


def _money(raw: bytes) -> float:
    return float(raw.translate(None, b"$,").replace(b"(", b"-").rstrip(b")"))


_INTEGERS = ("int2", "int4", "int8", "oid")
_FORMS: dict[str, Form] = {
    "date": "date",
    "timestamp": "date",
    "timestamptz": "date",
    "time": "time",
    "timetz": "time",
    "interval": "duration",
}
_NUMBERS: dict[str, Decoder] = {
    **dict.fromkeys(_INTEGERS, int),
    **dict.fromkeys(("float4", "float8", "numeric"), float),
    "money": _money,
}


def column_type(base: str) -> tuple[Kind, Form | None]:
    """How a model holds a column of this built-in type."""
    return Kind.NUMBER if base in _NUMBERS or base in _FORMS else Kind.CATEGORY, _FORMS.get(base)


def measures(base: str) -> bool:
    return column_type(base)[0] == Kind.NUMBER and base not in _INTEGERS


def decoder_of(base: str, is_key: bool = False) -> Decoder:
    """For a built-in type's name. Any other type is text, as is a key that is no integer."""
    if is_key:
        return int if base in _INTEGERS else bytes.decode
    if base in _FORMS:
        read = READERS[_FORMS[base]]
        return lambda raw: read(raw.decode())
    return b"t".__eq__ if base == "bool" else _NUMBERS.get(base, bytes.decode)


def split_copied(line: bytes) -> list[bytes | None]:
    """The cells of a row in COPY's text format."""
    cells: list[Any] = line[:-1].split(b"\t")
    if b"\\" not in line:
        return cells
    return [None if cell == b"\\N" else _ESCAPE.sub(_unescape, cell) for cell in cells]


def _unescape(match: re.Match[bytes]) -> bytes:
    return _ESCAPED.get(match[1], match[1])
