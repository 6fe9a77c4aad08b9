"""Reads the replication stream, and tells the server what has been saved."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from sapwood.feeds.mirror import Mirror
from sapwood.feeds.postgres import pgoutput
from sapwood.feeds.postgres.census import Census
from sapwood.feeds.postgres.link import Link, Stopped
from sapwood.feeds.postgres.pgoutput import BEGIN, BODY, COMMIT, RELATION, TRUNCATE
from sapwood.feeds.postgres.selection import Selection
from sapwood.feeds.postgres.table import Stale
from sapwood.feeds.postgres.transaction import Transaction

REPORT_EVERY = 1.0  # seconds; well within any wal_sender_timeout
CHECK_EVERY = 2.0
LOOK_EVERY = 0.05  # the fewest seconds between looks at the table's shape
_POSITION = """
    SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
    ELSE pg_current_wal_flush_lsn() END
"""
_ROWS = (pgoutput.INSERT, pgoutput.UPDATE, pgoutput.DELETE)


@dataclass
class Progress:
    """Positions in the server's log. The model has every commit up to `applied`."""

    applied: int
    saved: int  # the server may be told of this one
    in_file: int  # the one in the model's file, which a bookmark may be ahead of
    torn: bool = False  # a transaction failed halfway, so the model must not be saved


@dataclass
class Stream:
    """`feed` has started to replicate; `link` is for look-ups. `save` also tells the server.

    `look` raises if the table's shape has changed.
    """

    feed: Link
    link: Link
    selection: Selection
    mirror: Mirror
    progress: Progress
    census: Census | None
    save: Callable[[], None]
    look: Callable[[], None]
    _open: Transaction | None = None
    _idle: bool = False
    _looked_at: int = 0  # the shape was the snapshot's when the log had come this far
    _next_look: float = 0.0
    _stranger: bool = False  # whether the next row is from a table that is no known partition

    def run(self, check: Callable[[], None], goal: int | None) -> None:
        """Until the goal, or the request to stop. `check` is called now and then."""
        feed, progress = self.feed, self.progress
        next_report, next_check = 0.0, time.monotonic() + CHECK_EVERY
        try:
            while not feed.stopping.is_set():
                if goal is not None and progress.applied >= goal:
                    self.mirror.lag = 0.0
                    return
                self._read()
                self.mirror.forget_some()
                self.mirror.publish(self.selection.roles)
                now = time.monotonic()
                if self.mirror.due():
                    self.save()
                if now >= next_report:
                    feed.write(pgoutput.status_update(progress.applied, ask_reply=True))
                    next_report = now + REPORT_EVERY
                if now >= next_check:
                    check()
                    next_check = now + CHECK_EVERY
        finally:
            if self._open is not None:
                self._open.close()

    def _read(self) -> None:
        message = self.feed.read()
        if message is None:
            raise ConnectionError("PostgreSQL: the server ended the stream")
        if not message:
            if self._idle:
                self.mirror.lag = 0.0
            self.feed.wait()
        elif message[0] == pgoutput.DATA:
            self._idle = False
            self._take_data(message)
        elif message[0] == pgoutput.KEEPALIVE:
            self._take_keepalive(*pgoutput.read_keepalive(message))

    def _take_keepalive(self, sent: int, urgent: bool) -> None:
        if self._open is None:  # the log moved on without the table, and need not be kept for it
            self.progress.applied, self._idle = max(self.progress.applied, sent), True
        if urgent:  # a server that is shutting down waits to hear that all it sent has arrived
            self.feed.write(pgoutput.status_update(self.progress.applied))

    def _take_data(self, message: bytes) -> None:
        kind, oid, transaction = message[BODY], self.selection.table.oid, self._open
        if kind == BEGIN:
            committed, xid = pgoutput.read_begin(message)
            if committed >= self._looked_at:
                self._look()
            self._open = Transaction(xid, self.selection, self.mirror, self.link, self.census)
        elif transaction is None:
            return
        elif kind in _ROWS:
            if pgoutput.read_table(message) == oid:
                if self._stranger:  # it may be gone again, and have left no mark
                    raise Stale("rows came from a partition that its snapshot lacked")
                transaction.add(message)
            self._stranger = False
        elif kind == COMMIT:
            self._commit(transaction, *pgoutput.read_commit(message))
        elif kind == RELATION and (described := pgoutput.read_table(message)) == oid:
            self.selection.take_relation(pgoutput.read_relation(message))
        elif kind == RELATION:  # a partition is described before its first row
            self._stranger = all(part.oid != described for part in self.selection.table.parts)
        elif kind == TRUNCATE:
            self._stranger = False
            if oid in pgoutput.read_truncate(message):
                transaction.add_truncate(pgoutput.read_position(message))

    def _look(self) -> None:
        """No commit is applied until the shape has been seen after it, so the model never holds
        rows that the table did not have together. One look serves all the commits before it."""
        if self.feed.stopping.wait(self._next_look - time.monotonic()):
            raise Stopped
        began = time.monotonic()
        position = pgoutput.lsn_number(self.link.query(_POSITION)[0][0])
        self.look()
        rest = min(max(LOOK_EVERY, 4 * (time.monotonic() - began)), CHECK_EVERY)
        self._looked_at, self._next_look = position, time.monotonic() + rest

    def _commit(self, transaction: Transaction, end: int, seconds: float) -> None:
        progress = self.progress
        if end > progress.applied:
            transaction.check(seconds)
            progress.torn = True
            transaction.apply()
            progress.applied, progress.torn = end, False
            self.mirror.lag = max(time.time() - seconds, 0.0)
        transaction.close()
        self._open = None
