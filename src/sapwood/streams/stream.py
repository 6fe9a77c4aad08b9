"""The stream that every source becomes, the options that steer reading, and the limits."""

import codecs
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from sapwood.table import dates
from sapwood.table.inference import Converter, TextColumn
from sapwood.table.schema import MAX_COLUMNS
from sapwood.table.types import ValueType
from sapwood.table.wording import quote, suggest

MAX_LINE = 16 * 2**20  # characters
FORMATS = ("csv", "tsv", "parquet", "jsonl", "arff", "libsvm", "xlsx")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Stream:
    """Batches of rows with one schema. Each iteration starts from the first row.

    Attributes
    ----------
    schema : pyarrow.Schema
        The schema of every batch.
    n_rows : int
        The number of rows in all batches together.
    notes : list of str
        What the reader assumed or left out, as sentences for the user.
    """

    def __init__(
        self,
        schema: pa.Schema,
        n_rows: int,
        batches: Callable[[], Iterable[pa.RecordBatch]],
        notes: Iterable[str] = (),
    ) -> None:
        self.schema = schema
        self.n_rows = n_rows
        self.notes = list(notes)
        self._batches = batches

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        left = self.n_rows
        batches = iter(self._batches())
        while left and (batch := next(batches, None)) is not None:
            if batch.num_rows:
                yield batch.slice(0, left)
                left -= min(left, batch.num_rows)

    def read_all(self) -> pa.Table:
        """Return all the rows as one table in memory."""
        return pa.Table.from_batches(self, self.schema)

    def __repr__(self) -> str:
        return f"<Stream of {self.n_rows:,} rows and {len(self.schema):,} columns>"


def converted(
    batches: Iterable[pa.RecordBatch],
    n_rows: int,
    columns: Mapping[str, tuple[pa.DataType, Converter]],
    notes: Iterable[str],
) -> Stream:
    """These columns of the batches, each converted to its type; missing where a batch lacks it."""
    schema = pa.schema([(name, to) for name, (to, _) in columns.items()])

    def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
        cells = dict(zip(batch.schema.names, batch.columns, strict=True))
        arrays = [
            converter(cells[name]) if name in cells else pa.nulls(len(batch), to)
            for name, (to, converter) in columns.items()
        ]
        return pa.record_batch(arrays, schema=schema)

    return Stream(schema, n_rows, lambda: map(convert, batches), notes)


class IfPresent(str):
    """A name in `drop` that the source need not have, such as one that a model remembers."""


@dataclass
class Options:
    """The arguments of `read`, checked, and the types of the columns that a model knows."""

    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    date_order: str | None = None
    key: str | None = None
    drop: frozenset[str] = frozenset()
    text: Collection[str] = ()
    numbers: Collection[str] = ()
    limit: int | None = None
    seed: int = 0
    types: Mapping[str, ValueType] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for flag, value, allowed in [
            ("--format", self.format, FORMATS),
            ("--decimal", self.decimal, (".", ",")),
            ("--date-order", self.date_order, dates.ORDERS),
        ]:
            if value is not None and value not in allowed:
                raise ValueError(f"{flag} must be one of {' '.join(allowed)} and not {value!r}")
        for flag, count in [("--limit", self.limit), ("--seed", self.seed)]:
            if count is not None and operator.index(count) < 0:
                raise ValueError(f"{flag} must not be negative")
        if self.separator is not None:
            self.separator = mark = _SEPARATORS.get(self.separator, self.separator)
            if len(mark) != 1 or mark in '"\r\n':
                raise ValueError(f"--separator must be one character, tab or space, not {mark!r}")
        elif self.format == "tsv":
            self.separator = "\t"
        try:
            "".encode(codecs.lookup("utf-8" if self.encoding is None else self.encoding).name)
        except (LookupError, UnicodeError):
            raise ValueError(f"--encoding: there is no encoding {self.encoding!r:.60}") from None
        for both in sorted(set(self.text).intersection(self.numbers)):
            raise ValueError(f"column {quote(both)} cannot be both text and numbers")
        asked = dict.fromkeys(self.text, ValueType.TEXT)
        self.types = {**self.types, **asked, **dict.fromkeys(self.numbers, ValueType.REAL)}

    def column(self, name: str) -> TextColumn:
        wanted = self.types.get(name)
        return TextColumn(name, wanted, name == self.key, self.decimal, self.date_order)

    def kept(self, names: Sequence[str]) -> list[str]:
        """The names that `drop` leaves, each of which must be that of one column."""
        for name in sorted(self.drop.difference(names)):
            if not isinstance(name, IfPresent):
                raise ValueError(f"--drop: there is no column {quote(name)}{suggest(name, names)}")
        kept = [name for name in names if name not in self.drop]
        if not kept:
            raise ValueError("--drop leaves no columns" if names else "there are no columns")
        seen = set()
        for name in kept:
            if name in seen:
                raise ValueError(
                    f"two columns are named {quote(name)}; rename one, or leave both out "
                    "with --drop"
                )
            seen.add(name)
        return kept

    def cap(self, n_rows: int) -> int:
        return n_rows if self.limit is None else min(n_rows, self.limit)


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS + 3:  # a target, a key and a time are not features
        raise ValueError(f"there are {n_columns:,} columns or more; the limit is {MAX_COLUMNS:,}")


def batch_rows(n_columns: int) -> int:
    """Rows in a batch: about a million cells, but enough rows to repay the cost of a column."""
    return max(256, min(65_536, 2**20 // max(1, n_columns)))
