"""The stream that every source becomes, the options that steer reading, and the limits."""

import codecs
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from sapwood.table import dates
from sapwood.table.cells import Kind
from sapwood.table.conventions import MARKS, Conventions
from sapwood.table.expected import Expected
from sapwood.table.inference import MISSING, Converter, Rules, without_values
from sapwood.table.schema import MAX_COLUMNS
from sapwood.table.types import ValueType
from sapwood.table.wording import quote, suggest

MAX_LINE = 16 * 2**20  # characters
FORMATS = ("csv", "tsv", "parquet", "jsonl", "arff", "libsvm", "xlsx")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Stream:
    """Batches of rows with one schema. `read` makes one; each iteration starts from the top.

    Attributes
    ----------
    schema : pyarrow.Schema
        The schema of every batch.
    n_rows : int
        The number of rows in all batches together.
    notes : list of str
        What the reader assumed or left out, as sentences for the user.

    Examples
    --------
    >>> from sapwood.streams import read
    >>> stream = read("sea", limit=10_000)
    >>> sum(batch.num_rows for batch in stream) == stream.n_rows
    True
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
        """Read all the rows at once.

        Returns
        -------
        pyarrow.Table
            The whole stream, in memory.
        """
        return pa.Table.from_batches(self, self.schema)

    def __repr__(self) -> str:
        return f"<Stream of {self.n_rows:,} rows and {len(self.schema):,} columns>"


def converted(
    batches: Iterable[pa.RecordBatch],
    n_rows: int,
    columns: Mapping[str, tuple[pa.DataType, Converter]],
    options: "Options",
    notes: Iterable[str],
) -> Stream:
    """A stream of these columns of the batches, each converted to its type.

    Where a batch lacks a column, its values are missing.
    """
    schema = pa.schema([(name, to) for name, (to, _) in columns.items()])

    def blanked(name: str, values: pa.Array) -> pa.Array:
        words = options.missing_words
        return without_values(values, words) if words and name != options.key else values

    def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
        cells = dict(zip(batch.schema.names, batch.columns, strict=True))
        arrays = [
            blanked(name, converter(cells[name])) if name in cells else pa.nulls(len(batch), to)
            for name, (to, converter) in columns.items()
        ]
        return pa.record_batch(arrays, schema=schema)

    return Stream(schema, n_rows, lambda: map(convert, batches), notes)


class IfPresent(str):
    """A name in `drop` that the source need not have, such as one that a model remembers."""


@dataclass
class Options:
    """The arguments of `read`, checked, and what a command knows of the table beforehand."""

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
    missing: Collection[str] = ()
    footer: bool | None = None

    target: str | None = None  # empty if it is the last column
    types: Mapping[str, ValueType] = field(default_factory=dict)  # `text` and `numbers` join these
    categorical: Collection[object] = ()  # the columns that a new model declares so
    expected: Expected | None = None
    holds: Callable[[str], bool] = lambda key: False  # a row whose key is held is always data
    # The reader fills these in: the decimal mark or the date order of each column that showed
    # one, and the columns of `text` in which words such as NA were kept.
    shown: dict[str, str] = field(default_factory=dict)
    as_written: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for flag, value, allowed in [
            ("--format", self.format, FORMATS),
            ("--decimal", self.decimal, MARKS),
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
        asked |= dict.fromkeys(self.numbers, ValueType.REAL)
        if self.key is not None and self.key in self.types:  # 7 and "7" are different keys
            asked.pop(self.key, None)
        self.types = {**self.types, **asked}
        self.conventions = Conventions() if self.expected is None else self.expected.conventions
        self.missing_words = frozenset(
            word.strip().lower() for word in [*self.missing, *self.conventions.missing]
        )

    @property
    def native_decimal(self) -> str:
        """How to spell a format's real numbers, so that they agree with those written as text."""
        return self.decimal or self.conventions.decimal or "."

    def remembered(self, native: bool) -> Conventions:
        """The model's conventions, as they apply to this file.

        `native` says that the format stores real numbers, as JSON and xlsx do. Their decimal mark
        is then not in doubt, whatever the model's other files were like.
        """
        if not native:
            return self.conventions
        orders = {name: r for name, r in self.conventions.readings.items() if r not in MARKS}
        decimal = self.conventions.decimal if self.conventions.complete else self.native_decimal
        return replace(self.conventions, decimal=decimal, readings=orders)

    def is_exact(self, name: str) -> bool:
        """Whether the column's numbers are categories or classes, which must not be rounded."""
        expected = self.expected
        return name in self.categorical or bool(expected and expected.kind(name) == Kind.CATEGORY)

    def rules(self, name: str, native: bool = False) -> Rules:
        """What the options and the model say about one column. `native` is as in `remembered`."""
        markers = MISSING if self.expected is None else MISSING - self.expected.known_markers(name)
        if name in self.conventions.text:
            markers = frozenset([""])
        return Rules(
            wanted=self.types.get(name),
            is_key=name == self.key,
            decimal="," if native and self.native_decimal == "," else self.decimal,
            date_order=self.date_order,
            missing=self.missing_words,
            markers=markers,
            as_written=name in self.text and name != self.key,
            exact=self.is_exact(name),
        )

    def found(self) -> Conventions:
        """How the file that was read is written: as the options say, and as its values showed."""
        said = Conventions(
            self.decimal, self.date_order, {}, [*self.missing], self.as_written, self.encoding
        )
        return said.over(Conventions.shown_by(self.shown))

    def kept(self, names: Sequence[str]) -> list[str]:
        """The names that `drop` leaves. It is an error if none is left, or if two are the same."""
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
        """How many of these rows `limit` allows."""
        return n_rows if self.limit is None else min(n_rows, self.limit)


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS + 3:  # a target, a key and a time are not features
        raise ValueError(f"there are {n_columns:,} columns or more; the limit is {MAX_COLUMNS:,}")


def batch_rows(n_columns: int) -> int:
    """Rows in a batch: about a million cells, but enough rows to repay the cost of a column."""
    return max(256, min(65_536, 2**20 // max(1, n_columns)))
