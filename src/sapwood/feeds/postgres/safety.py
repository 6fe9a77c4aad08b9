"""Keeps a follower from harming the database, or the application that writes to it.

Two things could. Once a table is published, PostgreSQL refuses its updates and deletes unless it
can send their replica identity, which is the columns that say which row was meant. And a server
makes commits wait for any replication client whose name is in `synchronous_standby_names`.
"""

import re

from psycopg import sql

from sapwood.feeds.changes import log
from sapwood.feeds.postgres.link import NO_PRIVILEGE, Link, ServerError
from sapwood.feeds.postgres.table import AFRESH, Table

# Each publication of the table that a follower made, and whether it leaves generated columns out.
_PUBLICATIONS = """
    SELECT pubname, to_jsonb(p) ->> 'pubgencols' = 'n'
    FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
    WHERE prrelid = {0} AND pubname ~ ('^sapwood_.*_' || {0} || '$')
"""
_STANDBYS = """
    SELECT current_setting('synchronous_standby_names'), current_setting('application_name')
"""
_STANDBY_NAME = re.compile(r'"((?:[^"]|"")*)"|([^\s,()"]+)')


def check_server(link: Link) -> None:
    if link.pq.server_version < 130_000:
        raise ValueError("following needs PostgreSQL 13 or later")
    level = link.query("SHOW wal_level")[0][0]
    if level != "logical":
        raise ValueError(
            f"the server's wal_level is {level!r}, but following needs 'logical'; run "
            "ALTER SYSTEM SET wal_level = logical and restart it, or turn on logical "
            "replication in your hosted service's settings"
        )
    check_not_standby(link)


def check_not_standby(link: Link) -> None:
    """Raise if the server would take this follower for a synchronous standby.

    The setting is read, because `pg_stat_replication.sync_state` tells only once the harm has
    begun, and is hidden from most roles.
    """
    [[setting, own_name]] = link.query(_STANDBYS)
    names = {(a.replace('""', '"') or b).lower() for a, b in _STANDBY_NAME.findall(setting)}
    if names & {"*", own_name.lower()}:
        remedy = "list the real standbys there by name"
        raise ValueError(
            f"synchronous_standby_names is {setting!r}, so the server would count this follower as "
            "a synchronous standby, and commits would wait for it; "
            + (remedy if "*" in names else "give the URL another application_name")
        )


def _harm(table: Table) -> str | None:
    """Why the table's updates and deletes fail while it is published, and the remedy."""
    for part in table.parts:
        if part.holds_rows and not part.identity:
            return (
                f"{part.name} has no replica identity; give it a primary key, or run: "
                f"ALTER TABLE {part.name} REPLICA IDENTITY FULL"
            )
        virtual = [name for name, generated in part.identity.items() if generated == "v"]
        if part.holds_rows and virtual:
            return (
                f"the replica identity of {part.name} has the virtual generated column "
                f"{virtual[0]!r}, which PostgreSQL cannot send; make the column STORED, or follow "
                f"by the primary key after: ALTER TABLE {part.name} REPLICA IDENTITY DEFAULT"
            )
    return None


def check_publishable(table: Table) -> None:
    """Refuse a table whose writers would suffer from its being published; warn if they may."""
    if harm := _harm(table):
        raise ValueError(f"following {table.title} would make its updates and deletes fail: {harm}")
    if table.partitioned and not any(index.primary and index.immediate for index in table.indexes):
        log.warning(
            "a new partition of %s will have no replica identity, and its updates and deletes will "
            "fail while the table is published; give each one REPLICA IDENTITY FULL as it is made, "
            "or give the table a primary key that is not deferrable",
            table.title,
        )


def protect_writers(link: Link, table: Table) -> None:
    """If a change to a published table makes its writes fail, put an end to that at once."""
    harm = _harm(table)
    stored = any("s" in part.identity.values() for part in table.parts)
    if not harm and not stored:
        return
    for name, leaves_out_generated in link.query(_PUBLICATIONS, table.oid):
        publication = sql.Identifier(name).as_string()
        if harm:
            _mend(link, table, f"DROP PUBLICATION IF EXISTS {publication}")
            raise ValueError(
                f"updates and deletes of {table.title} were failing, so its publication was "
                f"dropped, and they work again. The cause: {harm}. Then {AFRESH}; or --drop-slot "
                "ends the following"
            )
        if leaves_out_generated == "t":  # from version 18, which a server may be upgraded to
            option = "publish_generated_columns = stored"
            _mend(link, table, f"ALTER PUBLICATION {publication} SET ({option})")
            log.warning("set %s on the publication %s, so that writes do not fail", option, name)


def _mend(link: Link, table: Table, statement: str) -> None:
    try:
        link.query("{}", sql.SQL(statement))
    except ServerError as error:
        if error.state != NO_PRIVILEGE:
            raise
        raise PermissionError(
            f"updates and deletes of {table.title} are failing because it is published; have the "
            f"publication's owner run at once: {statement}"
        ) from None
