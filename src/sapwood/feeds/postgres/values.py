"""PostgreSQL's text for a value, to the value. The snapshot and the stream share these."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from sapwood.feeds.times import clock_seconds, duration_seconds
from sapwood.table.cells import Kind
from sapwood.table.forms import Form

Decoder = Callable[[bytes], Any]

_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
_ERA = timedelta(days=146_097)  # the calendar repeats every 400 years
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_ESCAPED = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


def _timestamp(raw: bytes) -> float | None:
    text = raw.decode().replace("+00", "")
    try:
        return (datetime.fromisoformat(text) - _EPOCH) / _SECOND if text[-1] != "C" else _far(text)
    except ValueError:
        return None if text.endswith("infinity") else _far(text)


def _far(text: str) -> float:
    """A date before the year 1 or after 9999."""
    digits, rest = text.removesuffix(" BC").split("-", 1)
    eras, year = divmod((1 - int(digits) if text.endswith("BC") else int(digits)) - 2000, 400)
    since = datetime.fromisoformat(f"{2000 + year}-{rest}") - _EPOCH
    return since / _SECOND + eras * (_ERA / _SECOND)


def _interval(raw: bytes) -> float | None:
    return None if raw.endswith(b"infinity") else duration_seconds(raw.decode())


def _clock(raw: bytes) -> float:
    return clock_seconds(raw.decode())


def _money(raw: bytes) -> float:
    return float(raw.translate(None, b"$,").replace(b"(", b"-").rstrip(b")"))


_INTEGERS = ("int2", "int4", "int8", "oid")
FORMS: dict[str, Form] = {
    "date": "date",
    "timestamp": "date",
    "timestamptz": "date",
    "time": "time",
    "timetz": "time",
    "interval": "duration",
}
_TEMPORAL = {"date": _timestamp, "time": _clock, "duration": _interval}
_NUMBERS: dict[str, Decoder] = {
    **dict.fromkeys(_INTEGERS, int),
    **dict.fromkeys(("float4", "float8", "numeric"), float),
    **{base: _TEMPORAL[form] for base, form in FORMS.items()},
    "money": _money,
}


def kind_of_type(base: str) -> Kind:
    return Kind.NUMBER if base in _NUMBERS else Kind.CATEGORY


def measures(base: str) -> bool:
    return base in _NUMBERS and base not in _INTEGERS


def decoder_of(base: str, is_key: bool = False) -> Decoder:
    """For a built-in type's name. Any other type is text, as is a key that is no integer."""
    if is_key:
        return int if base in _INTEGERS else bytes.decode
    return b"t".__eq__ if base == "bool" else _NUMBERS.get(base, bytes.decode)


def split_copied(line: bytes) -> list[bytes | None]:
    """The cells of a row in COPY's text format."""
    cells: list[Any] = line[:-1].split(b"\t")
    if b"\\" not in line:
        return cells
    return [None if cell == b"\\N" else _ESCAPE.sub(_unescape, cell) for cell in cells]


def _unescape(match: re.Match[bytes]) -> bytes:
    return _ESCAPED.get(match[1], match[1])
