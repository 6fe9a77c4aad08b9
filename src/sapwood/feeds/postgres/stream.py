"""Reads the replication stream, and tells the server what has been saved."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from sapwood.feeds.mirror import Mirror
from sapwood.feeds.postgres import pgoutput
from sapwood.feeds.postgres.link import Link
from sapwood.feeds.postgres.partitions import Partitions
from sapwood.feeds.postgres.pgoutput import BEGIN, BODY, COMMIT, RELATION, TRUNCATE
from sapwood.feeds.postgres.selection import Selection
from sapwood.feeds.postgres.transaction import Transaction

REPORT_EVERY = 1.0  # seconds; well within any wal_sender_timeout
CHECK_EVERY = 2.0
_ROWS = (pgoutput.INSERT, pgoutput.UPDATE, pgoutput.DELETE)


@dataclass
class Progress:
    """Positions in the server's log. The model has every commit up to `applied`."""

    applied: int
    saved: int  # the server may be told of this one
    in_file: int  # the one in the model's file, which a bookmark may be ahead of
    goal: int | None = None  # where to stop
    torn: bool = False  # a transaction failed halfway, so the model must not be saved


@dataclass
class Stream:
    """`feed` has started to replicate; `link` is for look-ups. `save` also tells the server."""

    feed: Link
    link: Link
    selection: Selection
    mirror: Mirror
    progress: Progress
    partitions: Partitions
    save: Callable[[], None]
    _open: Transaction | None = None
    _idle: bool = False

    def run(self, check: Callable[[], None]) -> None:
        """Until the goal, or the request to stop. `check` is called now and then."""
        feed, progress = self.feed, self.progress
        next_report, next_check = 0.0, time.monotonic() + CHECK_EVERY
        try:
            while not feed.stopping.is_set():
                self.partitions.judge(progress.applied)
                if progress.goal is not None and progress.applied >= progress.goal:
                    self.mirror.lag = 0.0
                    return
                self._read()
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
            xid = pgoutput.read_begin(message)
            self._open = Transaction(xid, self.selection, self.mirror, self.link)
        elif transaction is None:
            return
        elif kind in _ROWS and pgoutput.read_table(message) == oid:
            transaction.add(message)
        elif kind == COMMIT:
            self._commit(transaction, *pgoutput.read_commit(message))
        elif kind == RELATION and pgoutput.read_table(message) == oid:
            self.selection.take_relation(pgoutput.read_relation(message))
        elif kind == TRUNCATE and oid in pgoutput.read_truncate(message):
            transaction.add_truncate(pgoutput.read_position(message))

    def _commit(self, transaction: Transaction, end: int, seconds: float) -> None:
        progress = self.progress
        if end > progress.applied:
            progress.torn = True
            transaction.apply()
            progress.applied, progress.torn = end, False
            if transaction.truncates:
                self.partitions.table_was_truncated(transaction.xid)
            self.mirror.lag = max(time.time() - seconds, 0.0)
        transaction.close()
        self._open = None
