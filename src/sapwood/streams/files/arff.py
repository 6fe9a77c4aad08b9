"""Weka's ARFF, dense and sparse."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.files.columnar import check_stored_text, conform
from sapwood.streams.files.spool import Spool, in_lists
from sapwood.streams.files.text import Text
from sapwood.streams.options import Options
from sapwood.streams.stream import Stream, batch_rows, check_width
from sapwood.table.parsing import dates
from sapwood.table.types import ValueType
from sapwood.table.wording import quote

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+")
_VALUE = rf"""({_QUOTED}|(?!['"])[^,]*+)\s*+(?:,|$)"""
_DENSE = re.compile(rf"\s*+{_VALUE}")
_SPARSE = re.compile(rf"\s*+([0-9]{{1,9}})\s++{_VALUE}")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# Java's date letters, longest first, as strptime's.
_DATE_CODES = {
    **{"yyyy": "%Y", "yyy": "%Y", "yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m"},
    **{"EEEE": "%A", "E": "%a", "d": "%d", "D": "%j", "H": "%H", "h": "%I", "m": "%M"},
    **{"s": "%S", "S": "%f", "a": "%p", "Z": "%z", "X": "%z", "z": "%Z"},
}
Cells = list[str | None]
Parsed = TypeVar("Parsed")


@dataclass
class _Attribute:
    name: str
    type: pa.DataType
    zero: str | None  # what a sparse row means by leaving it out
    levels: pa.Array | None = None
    date_format: str | None = None

    def convert(self, cells: Cells) -> pa.Array:
        if self.type == dates.TIMESTAMP:
            parsed = {cell: self._date(cell) for cell in set(cells) if cell is not None}
            return pa.array([parsed.get(cell or "") for cell in cells], self.type)
        values = pa.array(cells, pa.string())
        if self.levels is not None and pc.is_in(values.drop_null(), self.levels).false_count:
            raise ValueError
        return values.cast(self.type)

    def _date(self, cell: str) -> datetime:
        if self.date_format is None:
            date = datetime.fromisoformat(cell)
        else:
            date = datetime.strptime(cell, self.date_format)
        return date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date

    def expected(self) -> str:
        if self.type == dates.TIMESTAMP:
            return "a date in the declared format"
        return "a number" if self.levels is None else "one of the declared values"


def _unquote(token: str) -> str | None:
    if token[:1] in ("'", '"'):
        return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), token[1:-1])
    return None if (token := token.strip()) in ("?", "") else token


def _items(pattern: re.Pattern[str], line: str) -> Iterator[re.Match[str]]:
    position = 0
    while position < len(line):
        if not (match := pattern.match(line, position)):
            raise ValueError(f"cannot read a value at {quote(line[position:].strip())}")
        yield match
        position = match.end()


def _values(line: str) -> Cells:
    if "'" in line or '"' in line:
        return [_unquote(match[1]) for match in _items(_DENSE, line)]
    cells = line.removesuffix(",").split(",") if "," in line or "\t" not in line else line.split()
    return [None if cell in ("?", "") else cell for cell in map(str.strip, cells)]


def _date_format(java: str) -> str:
    def translate(match: re.Match[str]) -> str:
        if not match[1]:
            return (match[0].strip("'") or "'").replace("%", "%%")
        for letters, code in _DATE_CODES.items():
            if match[0].startswith(letters):
                return code
        raise ValueError(f"the letter {match[1]} in the date format {quote(java)} is not supported")

    return re.sub(r"([A-Za-z])\1*|'[^']*'|%", translate, java)


def _attribute(line: str) -> _Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise ValueError(f"expected @attribute with a name and a type, or @data, not {quote(line)}")
    name, kind = _unquote(match[1]) or match[1], match[2]
    if kind.startswith("{") and kind.endswith("}"):
        levels = _values(kind[1:-1].strip()) or [None]
        return _Attribute(name, pa.string(), levels[0], pa.array(levels, pa.string()))
    word, *rest = kind.split(maxsplit=1)
    match word.lower():
        case "numeric" | "real" | "integer":
            return _Attribute(name, pa.float64(), "0")
        case "string":
            return _Attribute(name, pa.string(), None)
        case "date":
            layout = _date_format(_unquote(rest[0]) or "") if rest else None
            return _Attribute(name, dates.TIMESTAMP, None, date_format=layout)
    raise ValueError(f"the type {quote(kind)} of {quote(name)} is not supported")


def _row(line: str, zeros: Cells) -> Cells:
    if line.endswith("}") and line.rfind("{") > 0 and re.search(r",\s*+\{[^{},]*+\}$", line):
        raise ValueError("rows with weights are not supported")
    if not line.startswith("{"):
        cells = _values(line)
        if len(cells) != len(zeros):
            raise ValueError(f"there are {len(cells)} values for {len(zeros)} attributes")
        return cells
    if not line.endswith("}"):
        raise ValueError("the sparse row does not end with }")
    cells = zeros.copy()
    for match in _items(_SPARSE, line[1:-1].strip()):
        if int(match[1]) >= len(cells):
            raise ValueError(f"there is no attribute {match[1]}")
        cells[int(match[1])] = _unquote(match[2])
    return cells


def _statements(text: Text) -> Iterator[tuple[int, str]]:
    for number, line in text.lines():
        if "%" in line and (match := _BEFORE_COMMENT.match(line)):
            line = match[0].rstrip()
        if line:
            yield number, line


def _on_line(number: int, parse: Callable[..., Parsed], *arguments: object) -> Parsed:
    try:
        return parse(*arguments)
    except ValueError as error:
        raise ValueError(f"line {number:,}: {error}") from None


def _column(attribute: _Attribute, cells: Cells, numbers: list[int], options: Options) -> pa.Array:
    if (words := options.missing_words) and attribute.name != options.key:
        cells = [None if cell is None or cell.lower() in words else cell for cell in cells]
    errors = (ValueError, OverflowError, re.error)  # strptime's, on a repeated field
    try:
        return attribute.convert(cells)
    except errors:
        for number, cell in zip(numbers, cells, strict=True):
            try:
                attribute.convert([cell])
            except errors:
                raise ValueError(
                    f"line {number:,}: {quote(cell or '')} in column {quote(attribute.name)} "
                    f"is not {attribute.expected()}"
                ) from None
        raise


def read_arff(text: Text, options: Options) -> Stream:
    statements = _statements(text)
    attributes: list[_Attribute] = []
    for number, line in statements:
        if line.lower() == "@data":
            break
        if not line.lower().startswith("@relation"):
            attributes.append(_on_line(number, _attribute, line))
            check_width(len(attributes))
    else:
        raise ValueError("there is no @data line, so this is not ARFF; check --format")
    for attribute, name in zip(attributes, options.meet([a.name for a in attributes]), strict=True):
        attribute.name = name
    names = set(options.kept([attribute.name for attribute in attributes]))
    for attribute in attributes:
        is_text = options.types.get(attribute.name) is ValueType.TEXT
        if attribute.type == pa.float64() and (is_text or attribute.name == options.key):
            attribute.type = pa.string()  # a float would round a long key
        elif attribute.type == pa.float64() and options.is_exact(attribute.name):
            attribute.type = pa.string()  # or merge long ids; it is read as numbers below
            options.types = {**options.types, attribute.name: ValueType.REAL}
    kept = [(i, attribute) for i, attribute in enumerate(attributes) if attribute.name in names]
    schema = pa.schema([(attribute.name, attribute.type) for _, attribute in kept])
    zeros = [attribute.zero for attribute in attributes]

    spool = Spool()
    data = ((item, len(item[1])) for item in islice(statements, options.limit))
    for lines in in_lists(data, lambda: batch_rows(len(zeros))):
        numbers = [number for number, _ in lines]
        rows = [_on_line(number, _row, line, zeros) for number, line in lines]
        arrays = [_column(a, [row[i] for row in rows], numbers, options) for i, a in kept]
        spool.add(pa.record_batch(arrays, schema=schema))
    stream = conform(Stream(schema, spool.n_rows, spool.__iter__), options, schema.names)
    check_stored_text(stream, options, [a.name for _, a in kept if a.levels is None])
    return stream
