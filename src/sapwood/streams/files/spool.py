"""Parsed batches, set aside until the end of the input has settled the schema."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pyarrow as pa

IN_MEMORY = 32 * 2**20
Row = TypeVar("Row")


def in_lists(rows: Iterable[tuple[Row, int]], most: Callable[[], int]) -> Iterator[list[Row]]:
    """Rows, each given with the length of its text, in lists that are small enough to parse."""
    taken, size = [], 0
    for row, length in rows:
        taken.append(row)
        if (size := size + length) > 2**22 or len(taken) >= most():
            yield taken
            taken, size = [], 0
    if taken:
        yield taken


class Spool:
    """Holds batches, whose schemas may differ: the first in memory, the rest in a nameless file."""

    def __init__(self) -> None:
        self.n_rows = 0
        self._held: list[pa.RecordBatch] = []
        self._room = IN_MEMORY
        self._spans: list[tuple[int, int]] = []
        self._lock = threading.Lock()

    def add(self, batch: pa.RecordBatch) -> None:
        self.n_rows += batch.num_rows
        self._room -= batch.get_total_buffer_size()
        if self._room >= 0:
            self._held.append(batch)
            return
        if not self._spans:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
            writer.write_batch(batch)
        start = self._file.seek(0, os.SEEK_END)
        self._spans.append((start, self._file.write(sink.getvalue())))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self._held
        for start, size in self._spans:
            with self._lock:
                self._file.seek(start)
                data = self._file.read(size)
            yield pa.ipc.open_stream(data).read_next_batch()
