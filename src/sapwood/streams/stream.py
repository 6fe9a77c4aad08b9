"""The stream that every source becomes, and the limits on its size."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import pyarrow as pa

from sapwood.streams.options import Options
from sapwood.table.parsing.inference import Converter, without_values
from sapwood.table.schema import MAX_COLUMNS

MAX_LINE = 16 * 2**20  # characters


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
    options: Options,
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


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS + 3:  # a target, a key and a time are not features
        raise ValueError(f"there are {n_columns:,} columns or more; the limit is {MAX_COLUMNS:,}")


def batch_rows(n_columns: int) -> int:
    """Rows in a batch: about a million cells, but enough rows to repay the cost of a column."""
    return max(256, min(65_536, 2**20 // max(1, n_columns)))
