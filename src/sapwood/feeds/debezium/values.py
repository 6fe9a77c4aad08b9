"""Debezium's encodings of values. Dates and times become seconds, as a model holds them."""

import base64
import json
import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from sapwood.feeds.times import clock_seconds, duration_seconds
from sapwood.table.cells import to_number
from sapwood.table.forms import Form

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


def is_nested_marker(value: Any) -> bool:
    return value in _NESTED_MARKERS


def _counted(per_second: int) -> Decoder:
    def decode(count: Any) -> float | None:
        if type(count) is not int:
            raise ValueError("expected a whole number")
        return None if abs(count) >= _ENDLESS else count / per_second

    return decode


def _days(days: Any) -> float | None:
    if type(days) is not int:
        raise ValueError("expected a whole number")
    return None if abs(days) >= _ENDLESS_DAYS else days * 86400.0


def timestamp(text: str) -> float | None:
    return None if text.endswith("infinity") else to_number(datetime.fromisoformat(text))


def _date(text: str) -> float | None:
    return None if text.endswith("infinity") else to_number(date.fromisoformat(text.rstrip("Z")))


def _time(text: str) -> float:
    time.fromisoformat(text)
    return clock_seconds(text)


_TEMPORAL: dict[str, Decoder] = {
    "io.debezium.time.Date": _days,
    "io.debezium.time.Time": _counted(10**3),
    "io.debezium.time.MicroTime": _counted(10**6),
    "io.debezium.time.NanoTime": _counted(10**9),
    "io.debezium.time.Timestamp": _counted(10**3),
    "io.debezium.time.MicroTimestamp": _counted(10**6),
    "io.debezium.time.NanoTimestamp": _counted(10**9),
    "io.debezium.time.MicroDuration": lambda micros: micros / 10**6,
    "io.debezium.time.NanoDuration": lambda nanos: nanos / 10**9,
    "io.debezium.time.Interval": duration_seconds,
    "io.debezium.time.ZonedTimestamp": timestamp,
    "io.debezium.time.ZonedTime": _time,
    "io.debezium.time.IsoDate": _date,
    "io.debezium.time.IsoTime": _time,
    "io.debezium.time.IsoTimestamp": timestamp,
    "org.apache.kafka.connect.data.Date": _days,
    "org.apache.kafka.connect.data.Time": _counted(10**3),
    "org.apache.kafka.connect.data.Timestamp": _counted(10**3),
}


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
    if name in _TEMPORAL:
        return _TEMPORAL[name]
    if field.get("type") in ("float", "double", "float32", "float64"):
        return float  # NaN comes as a string
    if parameters.get("__debezium.source.column.type", "").upper() in ("NUMERIC", "DECIMAL"):
        return float
    return None


def form_of(field: dict[str, Any]) -> Form | None:
    name = field.get("name")
    if name not in _TEMPORAL:
        return None
    if name.endswith(("Date", "Timestamp")):
        return "date"
    return "time" if name.endswith("Time") else "duration"


def guess_seconds(count: float) -> float:
    """A time since 1970 in an unstated unit: the coarsest that puts it before the year 5000."""
    for per_second in (1, 10**3, 10**6):
        if abs(count) < 10**11 * per_second:
            return count / per_second
    return count / 10**9
