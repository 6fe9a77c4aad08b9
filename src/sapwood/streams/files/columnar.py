"""Sources whose columns already have types: Parquet, and the options applied to any of them."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.files.percents import check_percents
from sapwood.streams.options import Options
from sapwood.streams.stream import Stream, batch_rows, check_width, converted
from sapwood.table.parsing.inference import Converter, Evidence, TextColumn, without_values
from sapwood.table.parsing.numerals import matches, stray_word
from sapwood.table.types import ValueType, type_of_arrow
from sapwood.table.wording import quote


def read_parquet(file: IO[bytes], options: Options, name: str) -> Stream:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(
        file, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
    )
    schema = parquet.schema_arrow
    check_width(len(schema))
    if parquet.metadata.num_rows < 0:
        raise ValueError("the Parquet file is damaged: its row count is negative")
    # pandas stores a frame's index last, where it would be taken for the target, or, if it counts
    # in even steps, only as a description.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        str(part["name"]): range(part["start"], part["stop"], part["step"])
        for part in index
        if isinstance(part, dict) and part["name"] not in (None, *schema.names)
    }
    ranges = {n: keys for n, keys in ranges.items() if len(keys) == parquet.metadata.num_rows}
    header = [*ranges, *schema.names]
    met = dict(zip(header, options.meet(header), strict=True))
    kept = set(options.kept([met[name] for name in header]))
    names = [name for name in header if met[name] in kept]
    names = [n for n in names if not n.startswith("__index_level_")]
    names.sort(key=lambda n: n not in index and n not in ranges)
    stored = [n for n in names if n not in ranges]
    schema = pa.schema((met[n], pa.int64() if n in ranges else schema.field(n).type) for n in names)
    for field in schema:
        if pa.types.is_nested(field.type):
            raise ValueError(
                f"column {quote(field.name)} holds nested values ({field.type}); "
                "leave it out with --drop"
            )

    def batches() -> Iterator[pa.RecordBatch]:
        end = 0
        try:
            for batch in parquet.iter_batches(
                batch_rows(len(names)), columns=stored, use_threads=False
            ):
                start, end = end, end + batch.num_rows
                arrays = [ranges[n][start:end] if n in ranges else batch.column(n) for n in names]
                yield pa.record_batch(arrays, schema=schema)
            if end < parquet.metadata.num_rows:
                raise ValueError("it holds fewer rows than it declares")
        except (pa.ArrowException, OSError, ValueError) as error:
            raise ValueError(f"{name}: the Parquet file is damaged: {error}") from None

    stream = conform(Stream(schema, parquet.metadata.num_rows, batches), options, schema.names)
    check_stored_text(stream, options, stream.schema.names)
    return stream


def check_stored_text(stream: Stream, options: Options, names: list[str]) -> None:
    """A frame's column of numbers with one word among them is saved as text."""
    said = {*options.types, *options.categorical, options.key}
    fields = (stream.schema.field(name) for name in names if name not in said)
    names = [field.name for field in fields if field.type in (pa.string(), pa.large_string())]
    names, done = list(filter(options.is_new, names)), 0
    for batch in stream if names else ():
        # A column is looked at until its first word, which shows what it holds.
        for name in [name for name in names if matches(batch[name], ".").false_count]:
            names.remove(name)
            values = pc.unique(batch[name]).drop_null().to_pylist()
            if (at := stray_word(values)) is not None:
                row = done + pc.index(batch[name], values[at]).as_py() + 1
                raise ValueError(
                    f"column {quote(name)} has numbers stored as text, and row {row:,} has "
                    f"{quote(values[at])}; list the column in --numbers, with that in --missing if "
                    "it means no value, or in --text if it holds categories"
                )
        if not names:
            break
        done += len(batch)


def conform(stream: Stream, options: Options, kept: list[str] | None = None) -> Stream:
    """Apply the options to a stream of typed columns. `kept` is given if `drop` is done with."""
    source = Stream(stream.schema, options.cap(stream.n_rows), stream.__iter__)
    if kept is None:
        options.meet(stream.schema.names)
    names = kept or options.kept(stream.schema.names)
    notes = list(stream.notes)
    columns = {name: _conformed(source, name, options, notes) for name in names}
    return converted(source, source.n_rows, columns, options, notes)


def _conformed(
    source: Stream, name: str, options: Options, notes: list[str]
) -> tuple[pa.DataType, Converter]:
    """A column of another type than it must have is spelt out, and read as a file's cells are."""
    arrow = source.schema.field(name).type
    found, wanted = type_of_arrow(arrow), options.types.get(name)
    if wanted is ValueType.TEXT:
        fits = found is wanted and arrow not in (pa.null(), pa.binary(), pa.large_binary())
        return (arrow, lambda cells: cells) if fits else (pa.string(), _as_text)
    is_other = wanted not in (None, found) and (
        found is ValueType.TEXT or wanted is ValueType.BOOLEAN
    )
    if not (is_other or (name == options.key and not pa.types.is_integer(arrow))):
        if found in (ValueType.INTEGER, ValueType.REAL):
            unmarked = partial(without_values, words=options.missing_words)
            notes += check_percents(name, False, source, unmarked, options)
        return arrow, lambda cells: cells
    column, row = TextColumn(name, options.rules(name)), 1
    for batch in source:
        column.see(_as_text(batch.column(name)), row)
        row += batch.num_rows
    to, convert = column.settle(Evidence(remembered=options.conventions))
    options.shown |= {name: column.shown} if column.shown else {}

    def read(cells: pa.Array) -> pa.Array:
        return convert(_as_text(cells))

    if name != options.key and to in (pa.int64(), pa.float64()):
        notes += check_percents(name, column.has_percents, source, read, options)
    return to, read


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    return values.cast(pa.string())
