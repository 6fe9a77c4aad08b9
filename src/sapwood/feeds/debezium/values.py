"""Debezium's encodings of values. Dates and times become seconds, as a model holds them."""

import base64
import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from sapwood.feeds.times import READERS
from sapwood.table.types import ValueType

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
_NESTED_MARKERS = [
    *([marker] for marker in (*MARKERS, _UUID_MARKER)),
    list(_MARKER.encode()),
    {_MARKER: _MARKER},
]

_ENDLESS = 9223372036825200000  # PostgreSQL's infinite timestamps are at least this far out
_ENDLESS_DAYS = 2**31 - 1_000_000
DAYS = range(10_000, 40_000)  # since 1970: the years 1997 to 2079
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)")
# The name of a temporal type gives its unit, or says that it is sent as text.
_TEMPORAL = re.compile(
    r"(?:io\.debezium\.time|org\.apache\.kafka\.connect\.data)\."
    r"(?P<unit>Micro|Nano|Zoned|Iso)?(?P<type>Date|Timestamp|Time|Duration|Interval)"
)
_PER_SECOND = {None: 10**3, "Micro": 10**6, "Nano": 10**9}
_TYPES = {"Date": ValueType.DATE, "Timestamp": ValueType.DATE, "Time": ValueType.TIME}
_TYPES |= dict.fromkeys(("Duration", "Interval"), ValueType.DURATION)


def is_nested_marker(value: Any) -> bool:
    return value in _NESTED_MARKERS


def temporal_type(field: dict[str, Any]) -> ValueType | None:
    """Whether a field of an event's schema holds dates, times of day or durations."""
    match = _TEMPORAL.fullmatch(field.get("name") or "")
    return _TYPES[match["type"]] if match else None


def _temporal_decoder(unit: str | None, type_name: str) -> Decoder:
    def decode(value: Any) -> float | None:
        if unit in ("Zoned", "Iso") or type_name == "Interval":
            return READERS[_TYPES[type_name]](value)
        if type(value) is not int and type_name != "Duration":
            raise ValueError("expected a whole number")
        if type_name == "Date":
            return None if abs(value) >= _ENDLESS_DAYS else value * 86400.0
        return None if abs(value) >= _ENDLESS else float(value / _PER_SECOND[unit])

    return decode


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
    if match := _TEMPORAL.fullmatch(name or ""):
        return _temporal_decoder(*match.groups())
    if field.get("type") in ("float", "double", "float32", "float64"):
        return float  # NaN comes as a string
    if parameters.get("__debezium.source.column.type", "").upper() in ("NUMERIC", "DECIMAL"):
        return float
    return None


def guess_seconds(count: float) -> float:
    """A time since 1970 in an unstated unit: the coarsest that puts it before the year 5000."""
    for per_second in (1, 10**3, 10**6):
        if abs(count) < 10**11 * per_second:
            return count / per_second
    return count / 10**9
