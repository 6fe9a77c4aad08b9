"""Reads the table, as it was when a new slot began, into a new model."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np
from psycopg import sql

from sapwood.feeds.changes import Change, Key
from sapwood.feeds.clock import Jump, find_jump, micros_of
from sapwood.feeds.mirror import Mirror
from sapwood.feeds.postgres.census import Census
from sapwood.feeds.postgres.link import Link, Stopped
from sapwood.feeds.postgres.pgoutput import lsn_number
from sapwood.feeds.postgres.selection import Selection
from sapwood.feeds.postgres.shape import Shape
from sapwood.feeds.postgres.table import Stale, find_again
from sapwood.feeds.postgres.values import split_copied
from sapwood.feeds.scores.ledger import Ledger
from sapwood.store.interface import KeyedHandle
from sapwood.table.wording import listed

BATCH_BYTES = 1 << 19


class Snapshot(NamedTuple):
    twin: KeyedHandle  # a model of the rows before the slot
    position: int
    shape: Shape
    census: Census | None  # unless an index makes the key unique
    ledger: Ledger
    deleted: list[Key]  # the model's keys that the table has lost, if receipts are wanted


class _Sequel:
    """Collects what is needed of the rows once the twin has learned them all."""

    def __init__(self, mirror: Mirror, file: IO[bytes]) -> None:
        self._ledger, self._file, self._count = mirror.scores.ledger, file, 0
        wanted = mirror.receipts is not None and mirror.handle.keys_are_given
        self.deleted = dict.fromkeys(mirror.held_keys() if wanted else ())

    def note(self, changes: list[Change]) -> None:
        knows = self._ledger.knows
        kept = [each for each in changes if each.y is None or knows(each.key)]
        pickle.dump(kept, self._file)
        self._count += 1

    def changes(self, feed: Link) -> Iterator[Change]:
        self._file.seek(0)
        for _ in range(self._count):
            if feed.stopping.is_set():
                raise Stopped
            yield from pickle.load(self._file)


def read_snapshot(
    feed: Link,
    link: Link,
    slot: str,
    selection: Selection,
    mirror: Mirror,
    read_shape: Callable[[Link], Shape],
) -> Snapshot:
    """Create a temporary slot on `feed`, and learn the rows before it."""
    twin, table, roles = mirror.empty_twin(selection.types()), selection.table, selection.roles
    feed.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")
    create = "CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT"
    position = lsn_number(feed.query(create, sql.Identifier(slot))[0][1])
    shape, query = read_shape(feed), table.select(selection.names)
    if mirror.has_window:  # a window keeps the rows that come last
        order = map(sql.Identifier, ([] if roles.time is None else [roles.time]) + [*roles.key])
        query += sql.SQL(" ORDER BY ") + sql.SQL(", ").join(order)
    feed.query("COPY ({}) TO STDOUT", query)
    # Until COPY had its locks, the table could be rewritten, which looks empty to a snapshot.
    if find_again(link, table.oid, table.title) != table or read_shape(link) != shape:
        raise Stale("it was altered as its snapshot began")
    selection.arrange(selection.names)
    census, events, skipped = None if shape["unique"] else Census(), mirror.events, mirror.skipped
    with tempfile.TemporaryFile() as spool, tempfile.TemporaryFile() as later:
        sequel = _Sequel(mirror, later)
        spool.writelines(_copied(feed))  # so that the application's DDL waits for no learning
        feed.query("COMMIT")
        jump = _set_clock(twin, spool, selection, mirror) if twin.needs_times else None
        for lines in _batches(spool):
            if feed.stopping.is_set():
                raise Stopped
            _load(twin, lines, selection, mirror, census, jump, sequel)
        if mirror.skipped > skipped and mirror.events == events:
            raise ValueError(f"every row of {table.title} is malformed, so nothing was learned")
        twin.model.refresh()
        ledger = mirror.scores.ledger.after_snapshot(twin, sequel.changes(feed))
    return Snapshot(twin, position, shape, census, ledger, list(sequel.deleted))


def _copied(feed: Link) -> Iterator[bytes]:
    while (line := feed.read()) is not None:
        if feed.stopping.is_set():
            raise Stopped
        if line:
            yield line
        else:
            feed.wait()


def _batches(spool: IO[bytes]) -> Iterator[list[bytes]]:
    spool.seek(0)
    return iter(lambda: spool.readlines(BATCH_BYTES), [])


def _set_clock(
    twin: KeyedHandle, spool: IO[bytes], selection: Selection, mirror: Mirror
) -> Jump | None:
    """Move the window to where it will end. The rows' times are judged together, as in `fit`."""
    times = []
    spool.seek(0)
    for line in spool:
        with suppress(ValueError):  # it is refused when it is loaded
            change = selection.change(split_copied(line))
            if change.y is not None and (micros := micros_of(change.time)) is not None:
                times.append(micros)
    jump = find_jump(twin.new_learner().rows, times, trusted=mirror.handle.clock)
    if times := [micros for micros in times if jump is None or micros < jump.start]:
        twin.model.expire(np.datetime64(max(times), "us"))
    return jump


def _count(key: Key | None, census: Census, selection: Selection) -> None:
    if key in census.keys:
        raise ValueError(
            f"the key {listed(selection.roles.key)} is not unique in {selection.table.title}: "
            f"several rows have {key!r:.60}; give --key the columns that tell its rows apart, or "
            "remove the duplicates"
        )
    if key is not None:
        census.keys.add(key)


def _load(
    twin: KeyedHandle,
    lines: list[bytes],
    selection: Selection,
    mirror: Mirror,
    census: Census | None,
    jump: Jump | None,
    sequel: _Sequel,
) -> None:
    def refuse(key: object, error: Exception) -> None:
        mirror.refuse(f"{selection.table.title}, the row with key {key!r:.60}", error)

    changes: list[Change] = []
    labelled: list[Change] = []
    start = None if not twin.needs_times or twin.clock is None else twin.clock - twin.window_micros
    for line in lines:
        cells = split_copied(line)
        if census is not None:
            _count(selection.key(cells), census, selection)
        if sequel.deleted and (key := selection.key(cells)) is not None:
            sequel.deleted.pop(key, None)
        try:
            change, has_expired = selection.change(cells), False
            if start is not None and change.y is not None:
                micros = micros_of(change.time)
                if micros is not None and jump and micros >= jump.start:
                    raise ValueError(jump.cause)
                has_expired = micros is not None and micros < start
            changes.append(change)
            if change.y is not None and not has_expired:
                labelled.append(change)
        except ValueError as error:
            refuse(selection.key(cells), error)
    sequel.note(changes)
    mirror.events += len(changes) - len(labelled)
    if not labelled:
        return
    _, keys, X, y, times, weights = map(list, zip(*labelled, strict=True))
    try:
        twin.upsert(X, y, weights, keys, None if selection.roles.time is None else times)
        mirror.events += len(labelled)
    except (TypeError, ValueError):  # nothing was changed; find the rows that are at fault
        for _, key, x, label, time, weight in labelled:
            try:
                twin.upsert_one(x, label, key, time, weight)
                mirror.events += 1
            except (TypeError, ValueError) as error:
                refuse(key, error)
