"""Batches of rows to CSV, TSV, JSON Lines or Parquet."""

import csv
import functools
import io
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from sapwood.cli.console import printable
from sapwood.cli.files import writing

Writer = Callable[[BinaryIO, Iterator[pa.RecordBatch]], None]

# Where a spreadsheet may see a formula begin. It may also part cells at another mark than ours.
_FORMULA = re.compile(r'(?:^|(?<=[;,\t\r\n]))(?=[\s"]*[-=+@＝＋－＠])|^(?=[\t\r])')  # noqa: RUF001
_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")


def as_text(cell: str) -> str:
    """The cell with an apostrophe wherever a spreadsheet would run it."""
    return cell if _NUMBER.fullmatch(cell) else _FORMULA.sub("'", cell)


def _cells(values: list[Any], terminal: bool) -> list[Any]:
    texts = {value: as_text(value) for value in set(values) if isinstance(value, str)}
    if terminal:
        texts = {value: printable(text) for value, text in texts.items()}
    return [texts.get(value, value) for value in values] if texts else values


def _delimited(separator: str, file: BinaryIO, batches: Iterator[pa.RecordBatch]) -> None:
    def put(rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
        file.write(text.getvalue().encode(errors="backslashreplace"))

    terminal = file.isatty()
    put([_cells(next(batches).schema.names, terminal)])
    for batch in batches:
        put(zip(*(_cells(column.to_pylist(), terminal) for column in batch.columns), strict=True))


def _json_lines(file: BinaryIO, batches: Iterator[pa.RecordBatch]) -> None:
    for batch in batches:
        file.write(
            "".join(json.dumps(row, default=str) + "\n" for row in batch.to_pylist()).encode()
        )


def _parquet(file: BinaryIO, batches: Iterator[pa.RecordBatch]) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(file, next(batches).schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


_WRITERS: dict[str, Writer] = {
    ".tsv": functools.partial(_delimited, "\t"),
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".parquet": _parquet,
}
_MISLEADING = (".arff", ".bz2", ".gz", ".json", ".xls", ".xlsx", ".xz", ".zip")


def for_file(path: str) -> Writer:
    ending = os.path.splitext(path)[1].lower()
    if ending in _MISLEADING:
        raise ValueError(f"cannot write {ending} files; use .csv, .tsv, .jsonl or .parquet")
    return _WRITERS.get(ending, functools.partial(_delimited, ","))


def write(writer: Writer, path: str, batches: Iterator[pa.RecordBatch], private: bool) -> None:
    """`batches` starts with an empty one, which has the schema. The path - is standard output."""
    # Most faults show in the first rows, and should do so before a header is out.
    ahead = list(itertools.islice(batches, 2))
    if path == "-":
        return writer(sys.stdout.buffer, itertools.chain(ahead, batches))
    with writing(path, private) as file:
        writer(file, itertools.chain(ahead, batches))
