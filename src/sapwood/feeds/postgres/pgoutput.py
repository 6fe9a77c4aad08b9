"""The messages of streaming replication, and those of the `pgoutput` plugin (version 1) inside."""

import struct
import time
from typing import Any, NamedTuple

from sapwood.feeds.changes import UNCHANGED

Cells = list[Any]  # each is bytes, None or UNCHANGED

DATA, KEEPALIVE = b"wk"
BEGIN, COMMIT, RELATION, INSERT, UPDATE, DELETE, TRUNCATE = b"BCRIUDT"
_TEXT, _NULL, _NEW = b"tnN"
BODY = 25  # a data message's own kind is here, after its header

_EPOCH = 946_684_800  # 2000-01-01
_word = struct.Struct(">I").unpack_from


class Field(NamedTuple):
    name: str
    identifies: bool  # whether deletes carry it
    type: int
    modifier: int


def lsn_number(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def lsn_text(number: int) -> str:
    return f"{number >> 32:X}/{number & 0xFFFFFFFF:X}"


def status_update(applied: int, saved: int = 0, ask_reply: bool = False) -> bytes:
    """The server may discard its log up to `saved`. Zero says that nothing is saved."""
    now = int((time.time() - _EPOCH) * 1e6)
    return struct.pack(">cQQQq?", b"r", applied, saved, applied, now, ask_reply)


def read_keepalive(message: bytes) -> tuple[int, bool]:
    """How far the server has sent, and whether it wants an answer at once."""
    sent, _, urgent = struct.unpack_from(">Qq?", message, 1)
    return sent, urgent


def read_position(message: bytes) -> int:
    return int.from_bytes(message[1:9])


def read_begin(message: bytes) -> tuple[int, int]:
    """The position of the transaction's commit, and its id."""
    committed, _, xid = struct.unpack_from(">QqI", message, BODY + 1)
    return committed, xid


def read_commit(message: bytes) -> tuple[int, float]:
    """The position after the transaction, and its time in seconds since 1970."""
    end, micros = struct.unpack_from(">Qq", message, BODY + 10)
    return end, micros / 1e6 + _EPOCH


def read_table(message: bytes) -> int:
    """The table of a relation, an insert, an update or a delete."""
    return int(_word(message, BODY + 1)[0])


def read_truncate(message: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f">{_word(message, BODY + 1)[0]}I", message, BODY + 6)


def read_relation(message: bytes) -> list[Field]:
    at = message.index(0, message.index(0, BODY + 5) + 1) + 2  # past two names and the identity
    count, fields = int.from_bytes(message[at : at + 2]), []
    at += 2
    for _ in range(count):
        end = message.index(0, at + 1)
        name, identifies = message[at + 1 : end].decode(), bool(message[at] & 1)
        fields.append(Field(name, identifies, *struct.unpack_from(">Ii", message, end + 1)))
        at = end + 9
    return fields


def read_rows(message: bytes) -> tuple[Cells | None, Cells | None]:
    """The old and the new row of an insert, an update or a delete. The old may be just its key."""
    at, old = BODY + 5, None
    if message[at] != _NEW:
        old, at = _read_cells(message, at + 1)
    return old, _read_cells(message, at + 1)[0] if at < len(message) else None


def _read_cells(message: bytes, at: int) -> tuple[Cells, int]:
    cells: Cells = []
    count = message[at] << 8 | message[at + 1]
    at += 2
    for _ in range(count):
        kind = message[at]
        if kind == _TEXT:
            start = at + 5
            at = start + _word(message, at + 1)[0]
            cells.append(message[start:at])
        else:
            cells.append(None if kind == _NULL else UNCHANGED)
            at += 1
    return cells, at
