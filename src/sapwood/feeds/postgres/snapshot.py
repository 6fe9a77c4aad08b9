"""Reads the table, as it was when a new slot began, into a new model."""

from collections.abc import Iterator

from psycopg import sql

from sapwood.feeds.changes import Change
from sapwood.feeds.mirror import Mirror
from sapwood.feeds.postgres.link import Link, Stopped
from sapwood.feeds.postgres.pgoutput import lsn_number
from sapwood.feeds.postgres.selection import Selection
from sapwood.feeds.postgres.values import split_copied
from sapwood.store.interface import KeyedHandle

BATCH_BYTES = 1 << 19

# A table that ALTER TABLE has rewritten looks empty to an earlier snapshot.
_REWRITTEN = """
    SELECT FROM pg_class WHERE relfilenode <> pg_relation_filenode(oid)
    AND (oid = {0} OR oid IN (SELECT relid FROM pg_partition_tree({0}::oid::regclass)))
"""


def read_snapshot(
    link: Link, slot: str, selection: Selection, mirror: Mirror
) -> tuple[KeyedHandle, int]:
    """Create a temporary slot. Gives a model of the rows before it, and the slot's position."""
    twin = mirror.empty_twin(selection.types())
    link.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")
    create = "CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT"
    position = lsn_number(link.query(create, sql.Identifier(slot))[0][1])
    query = selection.table.select(selection.names)
    if twin.model.get_params().get("window") is not None:  # a window keeps the rows that come last
        roles = selection.roles
        order = map(sql.Identifier, ([] if roles.time is None else [roles.time]) + [*roles.key])
        query += sql.SQL(" ORDER BY ") + sql.SQL(", ").join(order)
    link.query("COPY ({}) TO STDOUT", query)
    selection.arrange(selection.names)
    for lines in _batches(link):
        _load(twin, lines, selection, mirror)
    if link.query(_REWRITTEN, selection.table.oid):
        raise ConnectionError(f"{selection.table.title} was rewritten as its snapshot began")
    link.query("COMMIT")
    twin.model.refresh()
    return twin, position


def _batches(link: Link) -> Iterator[list[bytes]]:
    lines: list[bytes] = []
    size = 0
    while (line := link.read()) is not None:
        if link.stopping.is_set():
            raise Stopped
        if not line:
            link.wait()
            continue
        lines.append(line)
        size += len(line)
        if size >= BATCH_BYTES:
            yield lines
            lines, size = [], 0
    yield lines


def _load(twin: KeyedHandle, lines: list[bytes], selection: Selection, mirror: Mirror) -> None:
    def refuse(key: object, error: Exception) -> None:
        mirror.refuse(f"{selection.table.title}, the row with key {key!r:.60}", error)

    changes: list[Change] = []
    for line in lines:
        cells = split_copied(line)
        try:
            changes.append(selection.change(cells))
        except ValueError as error:
            refuse(selection.key(cells), error)
    labelled = [change for change in changes if change.y is not None]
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
