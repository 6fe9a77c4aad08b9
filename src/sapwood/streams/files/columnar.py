"""Sources whose columns already have types: Parquet, and the options applied to any of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.streams.stream import Options, Stream, batch_rows, check_width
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
    names = options.kept([*ranges, *schema.names])
    names = [n for n in names if not n.startswith("__index_level_")]
    names.sort(key=lambda n: n not in index and n not in ranges)
    stored = [n for n in names if n not in ranges]
    schema = pa.schema([(n, pa.int64() if n in ranges else schema.field(n).type) for n in names])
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

    stream = Stream(schema, parquet.metadata.num_rows, batches)
    return conform(stream, replace(options, drop=frozenset()))


def conform(stream: Stream, options: Options) -> Stream:
    """Apply `limit`, `drop`, `key` and the wanted types to a stream of typed columns."""
    source = Stream(stream.schema, options.cap(stream.n_rows), stream.__iter__)
    types = {name: stream.schema.field(name).type for name in options.kept(stream.schema.names)}
    converters = {}
    for name, kind in types.items():
        wanted, found = options.types.get(name), type_of_arrow(kind)
        if wanted is ValueType.TEXT:
            if found is not wanted or kind == pa.null() or pa.types.is_binary(kind):
                types[name], converters[name] = pa.string(), lambda cells: cells
        elif (name == options.key and not pa.types.is_integer(kind)) or _must_be_read(
            found, wanted
        ):
            column, row = options.column(name), 1
            for batch in source:
                column.see(_as_text(batch.column(name)), row)
                row += batch.num_rows
            types[name], converters[name] = column.settle(set(), trust_point=True)
    schema = pa.schema(types.items())

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in source:
            arrays = [
                converters[n](_as_text(batch.column(n))) if n in converters else batch.column(n)
                for n in types
            ]
            yield pa.record_batch(arrays, schema=schema)

    return Stream(schema, source.n_rows, batches, stream.notes)


def _must_be_read(found: ValueType, wanted: ValueType | None) -> bool:
    """Whether a column is spelt out and read as cells are, to get the type that it must have."""
    return wanted not in (None, found) and (found is ValueType.TEXT or wanted is ValueType.BOOLEAN)


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    return values.cast(pa.string())
