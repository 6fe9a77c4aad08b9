"""From a request's body to rows that a predictor takes, and the limits on that body."""

import datetime as dt
import json
import re
from dataclasses import dataclass
from typing import Any

from sapwood.table.cells import Kind
from sapwood.table.errors import InColumn, RowValueError, located
from sapwood.table.expected import Expected
from sapwood.table.types import ValueType
from sapwood.table.wording import quote, suggest

MAX_BYTES = 8 * 2**20
MAX_ROWS = 10_000
MAX_EXPLAINED = 1_000
MAX_PATHS = 100_000  # rows times the model's trees, which bounds the time to explain
MAX_CELLS = 2_000_000  # rows times the model's columns and classes, which bounds work and answer
MAX_NESTING = 3  # the body, its list of rows, and a row

Row = dict[str | int, Any]

_NOT_NESTED = "a value must be a number, text, true, false or null"
_EXAMPLES = {ValueType.DATE: "2024-03-20 or 2024-03-20T09:30:00Z", ValueType.TIME: "09:30:00"}
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_BOOLEANS = {"true": True, "t": True, "false": False, "f": False}


class Refusal(Exception):
    """A request that gets an error status. `details` go into the answer beside the message."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self.details = status, details


def rows_in(body: bytes, most: int) -> list[Any]:
    try:
        request = json.loads(body)
    except RecursionError:
        raise Refusal(400, f"the JSON is nested too deeply; the limit is {MAX_NESTING}") from None
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    rows = request.get("rows") if type(request) is dict and len(request) == 1 else None
    if type(rows) is not list:
        raise Refusal(422, 'the body must be {"rows": [{"column": value, ...}, ...]} and no more')
    if len(rows) > most:
        raise Refusal(413, f"the request has {len(rows):,} rows; the limit is {most:,}")
    return rows


@dataclass(frozen=True, slots=True)
class Feature:
    heading: str  # its name in JSON
    name: str | int  # its name in the schema
    key: str | int  # its name in a row that the predictor is given
    kind: Kind
    type: ValueType | None
    plain: tuple[Any, ...]  # the Python types that need no closer look

    def describe(self) -> dict[str, str]:
        if self.kind == Kind.NUMBER:
            return {"name": self.heading, "type": (self.type and self.type.form) or "number"}
        return {"name": self.heading, "type": "category" if self.kind else "unknown"}


class RowReader:
    """Reads JSON rows as a model expects them. JSON has no dates, and only text as a name."""

    def __init__(self, expected: Expected) -> None:
        self.expected, schema = expected, expected.schema
        headings = {name: heading for heading, name in schema.headings.items()}
        # Where a frame was labelled with numbers, a dict's keys are taken for those labels.
        by_heading = headings and not isinstance(schema.names[0], str)
        self.features: dict[str, Feature] = {}
        for column, name in enumerate(schema.names):
            heading, kind = headings.get(name, str(name)), Kind(schema.kind(column))
            found = expected.type(heading)
            plain: tuple[Any, ...] = (bool, int) if kind == Kind.CATEGORY else (int, float)
            if found is ValueType.TEXT:
                plain = (str,)
            conventions = expected.conventions
            if found in _EXAMPLES or conventions.missing or heading in conventions.percent:
                plain = ()
            key = heading if by_heading else name
            self.features[heading] = Feature(heading, name, key, kind, found, plain)
        # A row straight from the table also has its key, its target and so on.
        self.ignored = {*expected.roles.needed(), *expected.roles.drop}

    def read(self, given: Any) -> Row:
        """The row without its missing values. A RowError says what is wrong with it."""
        if type(given) is not dict:
            given = self._by_order(given)
        row: Row = {}
        find = self.features.get
        for heading, value in given.items():
            feature = find(heading)
            if feature is None:
                self._check_ignored(heading, value)
                continue
            if type(value) not in feature.plain:
                try:
                    value = self._convert(feature, value)
                except ValueError as error:
                    raise located(error, InColumn(feature.name)) from None
            if value is not None and value == value:
                row[feature.key] = value
        return row

    def _by_order(self, given: Any) -> dict[str, Any]:
        if self.expected.schema.named:
            raise RowValueError('a row must be an object, {"column": value, ...}', None, 0)
        if type(given) is not list or len(given) != len(self.features):
            raise RowValueError(f"a row must be a list of {len(self.features)} values", None, 0)
        return dict(zip(self.features, given, strict=True))

    def _check_ignored(self, heading: str, value: Any) -> None:
        if not (heading in self.ignored or self.expected.schema.adds_columns):
            cause = f"the model has no such column{suggest(heading[:100], self.features)}"
            raise RowValueError(cause, InColumn(heading[:100]))
        if isinstance(value, list | dict):
            raise RowValueError(_NOT_NESTED, InColumn(heading[:100]))

    def _convert(self, feature: Feature, value: Any) -> Any:
        if isinstance(value, list | dict):
            raise ValueError(_NOT_NESTED)
        if self.expected.is_missing(value):
            return None
        is_percent = feature.heading in self.expected.conventions.percent
        if isinstance(value, str):
            if is_percent and "%" in value:
                return self.expected.read_text(feature.heading, value)
            return _from_text(feature, value)
        if is_percent and type(value) in (int, float) and abs(value) > 1:
            raise ValueError(
                f"{value!r:.20} is in doubt, since the model's files had percent signs here; send "
                'a fraction up to 1, or text such as "10%" or "150%"'
            )
        if feature.type in _EXAMPLES and value is not None and value == value:
            # It may count days, seconds or milliseconds, and a wrong guess would not show.
            raise _not_a_moment(feature.type, value)
        if feature.type is ValueType.TEXT and type(value) in (int, float) and value % 1 == 0:
            # A code such as "20" or "020", which the sender took for a number.
            code = str(int(value))
            return self.expected.match_codes(feature.heading, [code]).get(code, code)
        return value


def _from_text(feature: Feature, text: str) -> Any:
    if feature.type is ValueType.BOOLEAN:
        if text.lower() not in _BOOLEANS:
            raise ValueError(f"expected true or false, got {quote(text)}")
        return _BOOLEANS[text.lower()]
    has_numbers = feature.type in (ValueType.INTEGER, ValueType.REAL)
    if has_numbers and feature.kind == Kind.CATEGORY and _NUMBER.fullmatch(text):
        return float(text) if "." in text else int(text)
    if feature.type is None or feature.type not in _EXAMPLES:
        return text
    is_date = feature.type is ValueType.DATE
    try:
        return dt.datetime.fromisoformat(text) if is_date else dt.time.fromisoformat(text)
    except ValueError:
        raise _not_a_moment(feature.type, text) from None


def _not_a_moment(wanted: ValueType, value: Any) -> ValueError:
    return ValueError(f"expected a {wanted} such as {_EXAMPLES[wanted]}, got {value!r:.60}")
