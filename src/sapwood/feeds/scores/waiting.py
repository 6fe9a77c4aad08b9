"""The predictions for rows that wait for a label, in a few dozen bytes each.

A dict would take over a hundred bytes a row, so records of one length are packed into many short
byte arrays. A record starts with the digest of its row's key, which chooses the array and is then
searched for in it.
"""

import hashlib
import struct
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood.feeds.changes import Key
from sapwood.feeds.scores.leaks import WATCHED

MOST_ROWS, MOST_BYTES = 1_100_000, 48_000_000
DIGEST = 8  # bytes
_BUCKETS = 1 << 14
_SERIALS = 1 << 32  # the numbers that tell the order of arrival wrap around here
_HEAD = struct.Struct(f"<{DIGEST}sI?H{WATCHED}s")


class Wait(NamedTuple):
    was_learned: bool  # the row has had a label before, so it must not be predicted again
    group: int  # which of the columns `marks` is of
    marks: bytes
    answer: bytes


def digest_of(key: Key) -> bytes:
    """7 and "7" are one key here, since a model may hold either for the other."""
    return hashlib.blake2b(str(key).encode(errors="surrogatepass"), digest_size=DIGEST).digest()


class Waiting:
    """Past a limit, the oldest rows leave. Each answer has `width` bytes, and ends in zeros."""

    def __init__(self, width: int) -> None:
        self._buckets = defaultdict[int, bytearray](bytearray)  # each has its oldest record first
        self._size = _HEAD.size + width
        self.count = self._serial = 0

    def _bucket(self, digest: bytes) -> bytearray:
        return self._buckets[(digest[0] << 8 | digest[1]) % _BUCKETS]

    def get(self, digest: bytes, remove: bool = False) -> Wait | None:
        if not self.count or (at := (bucket := self._bucket(digest)).find(digest)) < 0:
            return None
        _, _, was_learned, group, marks = _HEAD.unpack_from(bucket, at)
        answer = bytes(bucket[at + _HEAD.size : at + self._size])
        if remove:
            del bucket[at : at + self._size]
            self.count -= 1
        return Wait(was_learned, group, marks, answer)

    def add(self, digest: bytes, wait: Wait) -> None:
        """The row must not be here already."""
        self._serial = (self._serial + 1) % _SERIALS
        record = _HEAD.pack(digest, self._serial, *wait[:3]) + wait.answer
        if len(record) > self._size:
            self._widen(len(record))
        self._bucket(digest).extend(record.ljust(self._size, b"\0"))
        self.count += 1
        self._make_room(self._size)

    def _widen(self, size: int) -> None:
        """A new class makes the answers longer."""
        self._make_room(size)
        for bucket in self._buckets.values():
            starts = range(0, len(bucket), self._size)
            bucket[:] = b"".join(bucket[at : at + self._size].ljust(size, b"\0") for at in starts)
        self._size = size

    def _make_room(self, size: int) -> None:
        """An eleventh leaves at a time, since finding the oldest takes a pass over all."""
        if self.count <= MOST_ROWS and self.count * size <= MOST_BYTES:
            return
        self.count = min(MOST_ROWS, MOST_BYTES // size) * 10 // 11
        ages = [np.uint32(self._serial) - self._serials(each) for each in self._buckets.values()]
        too_old = np.partition(np.concatenate(ages), self.count)[self.count]
        for bucket, age in zip(self._buckets.values(), ages, strict=True):
            del bucket[: np.count_nonzero(age >= too_old) * self._size]

    def _serials(self, records: bytearray) -> NDArray[np.uint32]:
        table = np.frombuffer(records, np.uint8).reshape(-1, self._size)
        return table[:, DIGEST : DIGEST + 4].copy().view("<u4")[:, 0]

    def state(self) -> tuple[NDArray[np.uint8], int]:
        """A table of the records, a bucket after another, and the latest serial number."""
        records = b"".join(bucket for _, bucket in sorted(self._buckets.items()))
        return np.frombuffer(records, np.uint8).reshape(-1, self._size), self._serial

    def restore(self, table: NDArray[np.uint8], serial: int) -> None:
        (self.count, self._size), self._serial = table.shape, serial % _SERIALS
        if table.dtype != np.uint8 or self._size < _HEAD.size:
            raise ValueError("the waiting rows are malformed")
        numbers = (table[:, 0].astype(np.uint16) << 8 | table[:, 1]) % _BUCKETS
        ends = np.flatnonzero(np.diff(numbers, append=np.uint16(_BUCKETS))) + 1
        for start, end in zip([0, *ends], ends, strict=False):
            self._buckets[int(numbers[start])] += table[start:end].tobytes()
