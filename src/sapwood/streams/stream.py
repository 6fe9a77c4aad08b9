"""The stream that every source becomes, the options that steer reading, and the limits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from sapwood.table.wording import quote as quote
from sapwood.table.wording import suggest as suggest

MAX_COLUMNS = 10_000  # features; a target, a key and a time may come on top
MAX_LINE = 16 * 2**20  # characters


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


class IfPresent(str):
    """A name in `drop` that the source need not have, such as one that a model remembers."""


@dataclass(frozen=True)
class Options:
    """The arguments of `read` that the readers of the formats need."""

    separator: str | None
    decimal: str | None
    encoding: str | None
    header: bool | None
    sheet: str | int | None
    date_order: str | None
    key: str | None
    drop: frozenset[str]
    text: frozenset[str]
    numbers: frozenset[str]
    limit: int | None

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
    if n_columns > MAX_COLUMNS + 3:
        raise ValueError(f"there are {n_columns:,} columns or more; the limit is {MAX_COLUMNS:,}")


def batch_rows(n_columns: int) -> int:
    """Rows in a batch: about a million cells, but enough rows to repay the cost of a column."""
    return max(256, min(65_536, 2**20 // max(1, n_columns)))
