"""From a request's body to rows that a predictor takes, and the limits on that body."""

import json
from dataclasses import dataclass, field
from typing import Any

from sapwood.table.cells import Kind
from sapwood.table.converters import ColumnConverter
from sapwood.table.errors import InColumn, RowValueError, located
from sapwood.table.expected import Expected
from sapwood.table.spellings import folded
from sapwood.table.wording import suggest

MAX_BYTES = 8 * 2**20
MAX_ROWS = 10_000
MAX_EXPLAINED = 1_000
MAX_PATHS = 100_000  # rows times the model's trees, which bounds the time to explain
MAX_CELLS = 2_000_000  # rows times the model's columns and classes, which bounds work and answer
MAX_NESTING = 3  # the body, its list of rows, and a row

Row = dict[str | int, Any]

_NOT_NESTED = "a value must be a number, text, true, false or null"
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 20_000, 64  # texts in all columns, and characters in one
_UNREAD = object()


class Refusal(Exception):
    """A request that gets an error status. `details` go into the answer beside the message."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self.details = status, details


def request_in(body: bytes, most: int, optional: str = "") -> dict[str, Any]:
    """A request with a list of `rows`, and no other field but the optional one."""
    try:
        request = json.loads(body)
    except RecursionError:
        raise Refusal(400, f"the JSON is nested too deeply; the limit is {MAX_NESTING}") from None
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    is_known = type(request) is dict and len(request) == 1 + bool(optional and optional in request)
    if not is_known or type(rows := request.get("rows")) is not list:
        more = f'no more but "{optional}"' if optional else "no more"
        raise Refusal(422, 'the body must be {"rows": [{"column": value, ...}, ...]} and ' + more)
    if len(rows) > most:
        raise Refusal(413, f"the request has {len(rows):,} rows; the limit is {most:,}")
    return dict(request)


@dataclass(frozen=True, slots=True)
class Feature:
    heading: str  # its name in JSON
    name: str | int  # its name in the schema
    key: str | int  # its name in a row that the predictor is given
    convert: ColumnConverter
    plain: tuple[type, ...]  # the Python types that need no closer look
    required: bool  # the model has learned no missing value here, so a row must have the column
    texts: dict[str, Any] = field(default_factory=dict)  # what some texts were converted to

    def describe(self) -> dict[str, str]:
        kind = self.convert.kind
        if kind == Kind.NUMBER:
            return {"name": self.heading, "type": self.convert.form or "number"}
        return {"name": self.heading, "type": "category" if kind else "unknown"}


class RowReader:
    """Reads JSON rows as a model expects them. JSON has no dates, and only text as a name."""

    def __init__(self, expected: Expected) -> None:
        self.expected, schema = expected, expected.schema
        headings = {name: heading for heading, name in schema.headings.items()}
        # Where a frame was labelled with numbers, a dict's keys are taken for those labels.
        by_heading = headings and not isinstance(schema.names[0], str)
        optional = set(schema.learned_missing)
        self.features: dict[str, Feature] = {}
        for column, name in zip(schema.sources, schema.features, strict=True):
            convert = ColumnConverter(expected, heading := headings.get(name, str(name)))
            key = heading if by_heading else name
            required = column not in optional and convert.kind != Kind.UNTYPED
            self.features[heading] = Feature(heading, name, key, convert, convert.plain, required)
        self._required = [feature for feature in self.features.values() if feature.required]
        self._room = _MOST_REMEMBERED // max(len(self.features), 1)
        # A row straight from the table also has its key, its target and so on.
        self.ignored = {*expected.roles.needed(), *expected.roles.drop}
        self._alike: dict[str, list[str]] = {}
        for heading in {*self.features, *self.ignored}:
            self._alike.setdefault(folded(heading), []).append(heading)

    def read(self, given: Any) -> Row:
        """The row without its missing values. A RowError says what is wrong with it."""
        if type(given) is not dict:
            given = self._by_order(given)
        row: Row = {}
        find = self.features.get
        for heading, value in given.items():
            feature = find(heading)
            if feature is None:
                if self._meant(heading) != heading:
                    return self.read(self._renamed(given))
                self._check_ignored(heading, value)
                continue
            if type(value) not in feature.plain:
                known = feature.texts.get(value, _UNREAD) if type(value) is str else _UNREAD
                value = self._convert(feature, value) if known is _UNREAD else known
            if value is not None and value == value:
                row[feature.key] = value
        if len(row) < len(self.features):
            self._check_absent(given)
        return row

    def _by_order(self, given: Any) -> dict[str, Any]:
        if self.expected.schema.named:
            raise RowValueError('a row must be an object, {"column": value, ...}', None, 0)
        if type(given) is not list or len(given) != len(self.features):
            raise RowValueError(f"a row must be a list of {len(self.features)} values", None, 0)
        return dict(zip(self.features, given, strict=True))

    def _meant(self, heading: str) -> str:
        """The one column that a name differs from only in case or spaces, or else that name."""
        if heading in self.ignored or heading in self.features:
            return heading
        alike = self._alike.get(folded(heading), ())
        return alike[0] if len(alike) == 1 else heading

    def _renamed(self, given: dict[str, Any]) -> dict[str, Any]:
        renamed = {}
        for heading, value in given.items():
            if (meant := self._meant(heading)) in renamed:
                raise RowValueError("the row has it twice, in two spellings", InColumn(meant))
            renamed[meant] = value
        return renamed

    def _check_ignored(self, heading: str, value: Any) -> None:
        if not (heading in self.ignored or self.expected.schema.adds_columns):
            cause = f"the model has no such column{suggest(heading[:100], self.features)}"
            raise RowValueError(cause, InColumn(heading[:100]))
        if isinstance(value, list | dict):
            raise RowValueError(_NOT_NESTED, InColumn(heading[:100]))

    def _check_absent(self, given: dict[str, Any]) -> None:
        for feature in self._required:
            if feature.heading not in given:
                raise RowValueError(
                    "the row lacks it, and the model has learned no missing values there; send its "
                    "value, or null if that is unknown",
                    InColumn(feature.name),
                )

    def _convert(self, feature: Feature, value: Any) -> Any:
        try:
            if isinstance(value, list | dict):
                raise ValueError(_NOT_NESTED)
            converted = feature.convert(value)
        except ValueError as error:
            raise located(error, InColumn(feature.name)) from None
        is_short_text = type(value) is str and len(value) <= _LONGEST_REMEMBERED
        if is_short_text and len(feature.texts) < self._room:
            feature.texts[value] = converted
        return converted
