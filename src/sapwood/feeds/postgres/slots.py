"""What a follower keeps on the server: a publication of the table, and a replication slot."""

import hashlib
import os
import re
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from psycopg import sql

from sapwood.feeds.changes import log
from sapwood.feeds.postgres.bookmark import Bookmark
from sapwood.feeds.postgres.link import (
    DUPLICATE,
    IN_USE,
    NO_PRIVILEGE,
    Link,
    ServerError,
    Stopped,
    parse_url,
)
from sapwood.feeds.postgres.pgoutput import lsn_number, lsn_text
from sapwood.feeds.postgres.table import AFRESH, Table, find_table
from sapwood.feeds.source import POLL

PATIENCE = 5.0  # seconds for the server to notice that a slot's last user has gone

# Columns that only later versions have are read from JSON: here, a filter on rows or on columns.
_MEMBERSHIP = """
    SELECT r.oid FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
    WHERE pubname = {} AND prrelid = {} AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
    AND (pubviaroot OR NOT {})
    AND to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL
"""
_SLOT = """
    SELECT confirmed_flush_lsn, wal_status, to_jsonb(s) ->> 'invalidation_reason'
    FROM pg_replication_slots s WHERE slot_name = {} AND database = current_database()
"""
_LOSSES = {
    "wal_removed": "it fell further behind than max_slot_wal_keep_size allows",
    "idle_timeout": "it went unused for longer than idle_replication_slot_timeout allows",
    "rows_removed": "the primary removed rows that this standby needed; see hot_standby_feedback",
    "wal_level_insufficient": "the primary's wal_level was lowered",
}


def publication_name(table: Table) -> str:
    return f"sapwood_{re.sub('[^a-z0-9]+', '_', table.name.lower())[:24]}_{table.oid}"


def slot_name(publication: str, path: str | os.PathLike[str]) -> str:
    """The same for the same file, so that a deleted model's slot is found and not left behind."""
    place = os.fsencode(f"{socket.gethostname()}:{os.path.realpath(path)}")
    return f"{publication}_{hashlib.sha256(place).hexdigest()[:12]}"


def temporary_name(publication: str) -> str:
    return f"{publication}_tmp{secrets.token_hex(6)}"


def _has_every_change(link: Link, table: Table, publication: str) -> bool:
    return bool(link.query(_MEMBERSHIP, publication, table.oid, table.partitioned))


def check_published(link: Link, table: Table, publication: str) -> None:
    """Whoever ended or narrowed the publication may have had a reason, so that is not undone."""
    if not _has_every_change(link, table, publication):
        raise ValueError(
            f"the publication {publication} was dropped or altered, so changes may be missing; "
            + AFRESH
        )


def publish(link: Link, table: Table, publication: str) -> bool:
    """Create the publication if it is absent, and say whether it was."""
    if _has_every_change(link, table, publication):
        return False
    options = ["publish_via_partition_root = true"] if table.partitioned else []
    if link.pq.server_version >= 180_000:
        # Otherwise writes fail once such a column is in the replica identity, now or later.
        options.append("publish_generated_columns = stored")
    create = sql.SQL("CREATE PUBLICATION {} FOR TABLE {}").format(
        sql.Identifier(publication), table.rows
    ) + sql.SQL(f" WITH ({', '.join(options)})" if options else "")
    try:
        link.query("{}", create)
    except ServerError as error:
        if error.state == NO_PRIVILEGE:
            raise PermissionError(
                f"{error}; have the table's owner run: {create.as_string()}"
            ) from None
        if error.state not in (DUPLICATE, "23505"):
            raise
        if not _has_every_change(link, table, publication):
            raise ValueError(
                f"the publication {publication} does not have every change to {table.title}; "
                f"run: DROP PUBLICATION {publication}"
            ) from None
        return False
    return True


def exists(link: Link, slot: str) -> bool:
    return bool(link.query(_SLOT, slot))


def check_slot(link: Link, slot: str, position: int) -> None:
    """Raise unless the slot still has every change after this position."""
    found = link.query(_SLOT, slot)
    if not found:
        raise ValueError(
            f"the replication slot {slot} is gone, and with it the changes since the model was "
            f"saved; {AFRESH}"
        )
    confirmed, status, reason = found[0]
    if reason or status == "lost":  # before version 17, the server gives no reason
        cause = _LOSSES.get(reason or "wal_removed", reason)
        raise ValueError(f"the replication slot {slot} is lost: {cause}; {AFRESH}")
    if confirmed is None or lsn_number(confirmed) > position:
        raise ValueError(
            f"the replication slot {slot} is at {confirmed}, past the model's position, "
            f"{lsn_text(position)}: the model is an older copy, or another used the slot; {AFRESH}"
        )


def when_free(link: Link, slot: str, use: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            use()
        except ServerError as error:
            if error.state != IN_USE:
                raise
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"another follower is using the replication slot {slot} ({error.message})"
                ) from None
            if link.stopping.wait(POLL):
                raise Stopped from None
        else:
            return


def drop_slot(link: Link, slot: str) -> bool:
    """Says whether there was one."""
    if not exists(link, slot):
        return False
    when_free(link, slot, lambda: link.query("SELECT pg_drop_replication_slot({})", slot))
    return True


def make_lasting(link: Link, temporary: str, slot: str) -> None:
    """Put a copy of this session's temporary slot in the place of any slot of that name."""
    if drop_slot(link, slot):
        log.info("replaced the replication slot %s", slot)
    link.query("SELECT pg_copy_logical_replication_slot({}, {}, false)", temporary, slot)
    link.query("SELECT pg_drop_replication_slot({})", temporary)


def drop_former(link: Link, slot: str, position: int) -> None:
    """Drop the slot that a model has left, unless a copy of the model has gone on with it."""
    ours = "SELECT FROM pg_replication_slots WHERE slot_name = {} AND confirmed_flush_lsn <= {}"
    if link.query(ours + " AND NOT active", slot, lsn_text(position)):
        drop_slot(link, slot)


def unpublish(link: Link, publication: str, leaving: str = "") -> None:
    """Drop the publication, unless another follower's slot needs it or it is another role's."""
    users = "SELECT FROM pg_replication_slots WHERE starts_with(slot_name, {}) AND slot_name <> {}"
    if not link.query(users, publication + "_", leaving):
        with suppress(ServerError):
            link.query("SET lock_timeout = '2s'")
            link.query("DROP PUBLICATION IF EXISTS {}", sql.Identifier(publication))


def release(
    url: str, position: dict[str, Any], table: str | None, path: str | os.PathLike[str]
) -> tuple[str, bool]:
    """Drop a model's slot, even if its file is gone. Gives its name, and whether it was there."""
    with closing(Link(parse_url(url))) as link:
        if position.get("slot"):
            publication, slot = position["publication"], position["slot"]
        elif table is None:
            raise ValueError("the model has no slot; if its file was lost, give --table as well")
        else:
            publication = publication_name(find_table(link, table))
            slot = slot_name(publication, path)
        dropped = drop_slot(link, slot)
        unpublish(link, publication)
        Bookmark(path, slot).remove()
        return slot, dropped
