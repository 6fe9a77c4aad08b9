"""Debezium's encodings of values, and its stand-ins for those that it lacks."""

import base64
import json
import re
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

from sapwood.feeds.debezium import temporal
from sapwood.table.parsing import numerals

Decoder = Callable[[Any], Any]

_MARKER = "__debezium_unavailable_value"
# As text, as bytes in each binary handling mode, as an hstore, and as a UUID made from it.
MARKERS = frozenset(
    {
        _MARKER,
        base64.b64encode(_MARKER.encode()).decode(),
        _MARKER.encode().hex(),
        json.dumps({_MARKER: _MARKER}, separators=(",", ":")),
    }
)
_UUID_MARKER = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
NESTED_MARKERS = [
    *([marker] for marker in (*MARKERS, _UUID_MARKER)),
    list(_MARKER.encode()),
    {_MARKER: _MARKER},
]

# Zero, where it is sent as text: a decimal, JSON, a UUID, and the start of 1970 or of a day.
BLANKS = frozenset(
    {"AA==", "0", "{}", "00000000-0000-0000-0000-000000000000", "1970-01-01Z"}
    | {f"{day}00:00:00{dot}Z" for day in ("", "1970-01-01T") for dot in ("", ".000", ".000000")}
)

# A decimal without its schema is the base64 of a few bytes, which is padded unless they come in
# threes. Then it has + or /, mixes its cases, or starts with the A that small numbers start with.
BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,4}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}")
_UNLIKE_WORDS = re.compile(r"[=+/]|[a-z].*[A-Z]|.[A-Z].*[a-z]|^A.*[A-Z]|^[A-D].*\d.*[a-zA-Z]")


def may_be_decimal(value: Any) -> bool:
    return type(value) is str and bool(BASE64.fullmatch(value) and _UNLIKE_WORDS.search(value))


def are_decimals(cells: Collection[str]) -> bool:
    """Whether a column's different strings are decimals in base64."""
    if not all(map(BASE64.fullmatch, cells)):
        return False
    unlike = sum(bool(_UNLIKE_WORDS.search(cell)) for cell in cells)
    is_padded = any(cell.endswith("=") for cell in cells)
    return is_padded or unlike == len(cells) >= 4 or (len(cells) >= 8 and 2 * unlike > len(cells))


def are_quantities(cells: list[str], typed: bool) -> bool:
    """Whether a column's different strings, which all spell numbers or dates, are no mere codes.

    Decimals come as strings in one of the connector's modes, even with a schema.
    """
    if numerals.are_codes(cells):
        return False
    is_many, are_digits = len(cells) >= 10, all(map(str.isdigit, cells))
    if are_digits:
        return not typed and is_many and len(set(map(len, cells))) > 1
    return is_many or not typed


def _decimal(value: Any, scale: int) -> int | float:
    """Unscaled, big-endian two's complement in base64; or a number, if the converter is set so."""
    if isinstance(value, int | float):
        return value
    raw = base64.b64decode(value, validate=True)
    if not 0 < len(raw) <= 1024 or abs(scale) > 20_000:
        raise ValueError("the decimal is out of range")
    unscaled = int.from_bytes(raw, signed=True)
    return unscaled if scale == 0 else float(Decimal(f"{unscaled}e{-scale}"))


def variable_decimal(value: dict[str, Any]) -> int | float:
    return _decimal(value["value"], value["scale"])


def decoder_of(field: dict[str, Any], is_key: bool) -> Decoder | None:
    """How to read a field of an event's schema; None if JSON's own value is right."""
    name, parameters = field.get("name"), field.get("parameters") or {}
    if name == "org.apache.kafka.connect.data.Decimal":
        scale = int(parameters.get("scale", 0))
        return lambda value: _decimal(value, scale)
    if is_key:
        return None
    if decoder := temporal.decoder_of(field):
        return decoder
    if field.get("type") in ("float", "double", "float32", "float64"):
        return float  # NaN comes as a string
    if parameters.get("__debezium.source.column.type", "").upper() in ("NUMERIC", "DECIMAL"):
        return float
    return None
