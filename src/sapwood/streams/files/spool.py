"""Parsed batches, set aside until the end of the input has settled the schema."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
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
    """Holds batches, whose schemas may differ: in memory, and past a size in a nameless file."""

    def __init__(self) -> None:
        self.n_rows = 0
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._ends = [0]
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def add(self, batch: pa.RecordBatch) -> None:
        self.n_rows += batch.num_rows
        codec = "lz4" if self._ends[-1] > IN_MEMORY else None
        options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
        self._file.seek(self._ends[-1])  # it may have been read meanwhile
        with pa.ipc.new_stream(self._file, batch.schema, options=options) as writer:
            writer.write_batch(batch)
        self._ends.append(self._file.tell())

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for start, end in pairwise(self._ends):
            with self._lock:
                self._file.seek(start)
                data = self._file.read(end - start)
            yield pa.ipc.open_stream(data).read_next_batch()
