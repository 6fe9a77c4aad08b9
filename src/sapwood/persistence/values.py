"""Python values as JSON and back. What JSON lacks is written as `{"$": tag, "value": ...}`."""

import datetime as dt
import math
import sys
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from sapwood.table.cells import Kind, kind_of, to_number

RAW_DTYPES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")

_PLAIN = {str, int, bool, type(None)}


def _read_datetime(text: str, zone: str | None) -> dt.datetime:
    moment = dt.datetime.fromisoformat(text)
    try:
        return moment if zone is None else moment.astimezone(ZoneInfo(zone))
    except (KeyError, OSError):  # this machine does not know the zone; the instant is the same
        return moment


def _read_generator(keys: list[int], at: int, ready: int, gauss: float) -> np.random.RandomState:
    if len(keys) != 624 or not 0 <= at <= 624:
        raise ValueError("a random generator's state is out of range")
    generator = np.random.RandomState()
    generator.set_state(("MT19937", np.array(keys, dtype=np.uint32), at, ready, gauss))
    return generator


def _read_numpy(dtype: str, value: Any) -> Any:
    if dtype not in (*RAW_DTYPES, "U") and dtype[:2] not in ("M8", "m8"):
        raise ValueError(f"unknown NumPy type {dtype!r:.60}")
    if type(value) not in (str, int, float, bool) or "," in dtype:
        raise ValueError("a NumPy scalar is malformed")
    with np.errstate(over="raise"):
        return np.array(value, dtype=dtype)[()]


def _read_objects(dtype: str, items: list[Any]) -> NDArray[Any]:
    if dtype == "U":  # each is padded to the longest, which a short file could exploit
        lengths = [str.__len__(item) for item in items]
        if len(items) * max(lengths, default=0) > 2**24 + 16 * sum(lengths):
            raise ValueError("an array of text is too sparse")
    objects = np.fromiter(items, dtype=object, count=len(items))
    return objects.astype({"U": str, "O": object}[dtype])


def _read_pandas(value: Any, nanoseconds: int) -> Any:
    try:
        import pandas as pd
    except ImportError:
        return value
    whole = pd.Timestamp(value) if isinstance(value, dt.datetime) else pd.Timedelta(value)
    return whole + pd.Timedelta(nanoseconds, "ns") if nanoseconds else whole


# For each type: its tag, the parts that stand for a value, and the value from those parts.
_TYPES: dict[type, tuple[str, Callable[[Any], Any], Callable[..., Any]]] = {
    float: ("float", lambda value: [repr(value)], float),
    dict: ("dict", lambda value: [[*pair] for pair in value.items()], lambda *pairs: dict(pairs)),
    tuple: ("tuple", list, lambda *items: items),
    set: ("set", lambda value: sorted(value, key=repr), lambda *items: set(items)),
    range: ("range", lambda value: [value.start, value.stop, value.step], range),
    bytes: ("bytes", lambda value: [value.hex()], bytes.fromhex),
    Decimal: ("decimal", lambda value: [str(value)], Decimal),
    Fraction: ("fraction", lambda value: [*value.as_integer_ratio()], lambda a, b: Fraction(a, b)),
    UUID: ("uuid", lambda value: [str(value)], UUID),
    dt.date: ("date", lambda value: [value.isoformat()], dt.date.fromisoformat),
    dt.time: ("time", lambda value: [value.isoformat()], dt.time.fromisoformat),
    dt.datetime: (
        "datetime",
        lambda value: [value.isoformat(), getattr(value.tzinfo, "key", None)],
        _read_datetime,
    ),
    dt.timedelta: (
        "timedelta",
        lambda value: [value.days, value.seconds, value.microseconds],
        dt.timedelta,
    ),
    np.random.RandomState: (
        "random-state",
        lambda value: [value.get_state()[1].tolist(), *value.get_state()[2:]],
        _read_generator,
    ),
}
_READERS: dict[str, Callable[..., Any]] = {
    **{tag: read for tag, _, read in _TYPES.values()},
    "numpy": _read_numpy,
    "objects": _read_objects,
    "pandas": _read_pandas,
}


def _parts(value: Any, arrays: list[NDArray[Any]]) -> tuple[str, list[Any]]:
    kind, pandas = type(value), sys.modules.get("pandas")
    if kind in _TYPES:
        return _TYPES[kind][0], _TYPES[kind][1](value)
    if kind is np.ndarray and value.dtype.str[1:] in RAW_DTYPES:
        arrays.append(value)
        return "array", [len(arrays) - 1]
    if kind is np.ndarray and value.dtype.kind in "UO" and value.ndim == 1:
        return "objects", [value.dtype.kind, value.tolist()]
    if isinstance(value, np.datetime64 | np.timedelta64):
        return "numpy", [value.dtype.str[1:], value.astype(np.int64).item()]
    if isinstance(value, np.str_):
        return "numpy", ["U", value.item()]
    if isinstance(value, np.generic) and value.dtype.str[1:] in RAW_DTYPES:
        return "numpy", [value.dtype.str[1:], value.item()]
    if pandas and kind is pandas.Timestamp:
        return "pandas", [value.to_pydatetime(warn=False), value.nanosecond]
    if pandas and kind is pandas.Timedelta:
        whole = dt.timedelta(value.days, value.seconds, value.microseconds)
        return "pandas", [whole, value.nanoseconds]
    raise TypeError(f"{value!r:.60} is of type {kind.__name__}, which a model file cannot hold")


def pack(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """The value as JSON holds it. Numeric arrays go to `arrays`, and leave their index."""
    kind = type(value)
    if kind in _PLAIN or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return value if set(map(type, value)) <= _PLAIN else [pack(v, arrays) for v in value]
    if kind is dict and "$" not in value and all(type(key) is str for key in value):
        return {key: pack(item, arrays) for key, item in value.items()}
    tag, parts = _parts(value, arrays)
    return {"$": tag, "value": pack(parts, arrays)}


def unpack(entry: dict[str, Any], take_array: Callable[[int], NDArray[Any]]) -> Any:
    """The value of one JSON object whose members are already unpacked."""
    if "$" not in entry:
        return entry
    tag, parts = entry["$"], entry["value"]
    if type(parts) is not list or (tag != "array" and tag not in _READERS):
        raise ValueError(f"unknown kind of value {tag!r:.60}")
    return take_array(*parts) if tag == "array" else _READERS[tag](*parts)


def can_pack(value: Any) -> bool:
    try:
        pack(value, [])
    except TypeError:
        return False
    return True


def check_storable(place: str, value: Any) -> None:
    try:
        pack(value, [])
    except TypeError as error:
        raise TypeError(f"cannot save {place}: {error}") from None
    except RecursionError:
        raise ValueError(f"cannot save {place}: it is circular or nested too deeply") from None


def storable_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters, checked, with other kinds of dict and list turned into plain ones."""
    held = {}
    for name, value in parameters.items():
        if isinstance(value, Mapping):
            value = dict(value)  # such as a Counter of labels
        elif isinstance(value, Collection) and not isinstance(value, str) and not can_pack(value):
            value = list(value)  # such as a frame's columns
        check_storable(f"the parameter {name}", value)
        held[name] = value
    return held


def storable_metadata(metadata: Any) -> dict[str, Any]:
    if not isinstance(metadata, dict):
        raise TypeError(f"metadata_ must be a dict, not {type(metadata).__name__}")
    check_storable("metadata_", metadata)
    return metadata


def storable_schema(state: dict[str, Any]) -> dict[str, Any]:
    """What `Schema.state` gave, checked, and with each category in a type that a file can hold."""
    check_storable("a label", state["labels"])
    check_storable("a column's name", state["names"])
    return {**state, "categories": [c and storable_categories(c) for c in state["categories"]]}


def storable_categories(values: list[Any]) -> list[Any]:
    return values if can_pack(values) else [v if can_pack(v) else _matching(v) for v in values]


def _matching(category: Any) -> str | int | float:
    """The plain value that a vocabulary takes for the same category."""
    if isinstance(category, str):
        return str.__str__(category)
    if isinstance(category, int):
        return int(category)
    if kind_of(category) == Kind.CATEGORY:
        return str(category)
    value: Any = category
    is_whole = isinstance(category, Real) and value == int(value)
    return int(value) if is_whole else to_number(value)  # so that large ids stay apart
