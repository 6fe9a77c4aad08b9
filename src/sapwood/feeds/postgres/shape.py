"""Notices what changes a table's rows without a word in the stream.

Such a change leaves a mark in the catalog, even if it is undone later: a new file, or the id of
another transaction on an entry. The *shape* is a digest of those marks. A model equals its table
as long as the shape is that of its snapshot.
"""

import hashlib
from typing import Any

from psycopg import sql

from sapwood.feeds.postgres.link import Link
from sapwood.feeds.postgres.selection import Selection
from sapwood.feeds.postgres.table import BY_NAME_OR_ID, Stale

Shape = dict[str, str]

_CAUSES = {
    "table": "another table has taken its name",
    "partitions": "a partition was added, attached, detached or dropped",
    "columns": "a column was replaced or changed its type",
    "files": "it or a partition was truncated or rewritten",
    "types": "an enum or a composite type in it was altered",
    "unique": "the indexes that make its key unique have changed",
    "publication": "its publication was altered",
}
# A value for each cause, and then who last altered each column.
# It locks no table, and so cannot hold up the application's DDL.
_SHAPE = f"""
    WITH RECURSIVE parts(oid, joined) AS (
        SELECT {{0}}::oid, ''
      UNION ALL
        SELECT inhrelid, i.xmin::text FROM parts JOIN pg_inherits i ON inhparent = parts.oid
        JOIN pg_class c ON c.oid = inhrelid WHERE relispartition
    ), used AS (
        SELECT attname, attnum, atttypid, xmin AS altered_by,
               CASE WHEN atttypid = 'varchar'::regtype THEN -1 ELSE atttypmod END AS modifier
        FROM pg_attribute WHERE attrelid = {{0}} AND attname = ANY({{2}}::name[])
    ), types(oid) AS (
        SELECT atttypid FROM used
      UNION
        SELECT within FROM types JOIN pg_type t USING (oid), unnest(
            ARRAY[typbasetype, typelem]
            || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
            || ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)
        ) AS within
    )
    SELECT (SELECT oid FROM {BY_NAME_OR_ID}),
        ARRAY(SELECT (oid, joined) FROM parts ORDER BY oid),
        ARRAY(SELECT (attname, attnum, atttypid, modifier) FROM used ORDER BY attnum),
        ARRAY(SELECT (SELECT relfilenode FROM pg_class c WHERE c.oid = p.oid) FROM parts p
              ORDER BY p.oid),
        ARRAY(SELECT (e.oid, 0, e.xmin)::text FROM types JOIN pg_enum e ON enumtypid = types.oid
            UNION ALL
              SELECT (attrelid, attnum, a.xmin)::text FROM types JOIN pg_type USING (oid)
              JOIN pg_attribute a ON attrelid = typrelid AND attnum > 0 ORDER BY 1),
        ARRAY(SELECT indexrelid FROM pg_index
              WHERE indrelid = {{0}} AND indisunique AND indisvalid AND indpred IS NULL
              AND (indkey::int2[])[:indnkeyatts - 1]
                  <@ ARRAY(SELECT attnum FROM used WHERE attname = ANY({{3}}::name[])) ORDER BY 1),
        ARRAY(SELECT (p.xmin, r.oid) FROM pg_publication p JOIN pg_publication_rel r
              ON prpubid = p.oid WHERE pubname = {{4}} AND prrelid = {{0}}),
        ARRAY(SELECT altered_by FROM used ORDER BY attnum)
"""
# Files and catalog entries take their numbers from one counter, so the older has the lower.
_AS_PUBLISHED = """
    SELECT FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
    WHERE r.oid = {0} AND p.xmin = r.xmin AND age(r.xmin) >= 0
    AND age(r.xmin) < ALL(SELECT age(xmin) FROM pg_inherits WHERE inhparent = ANY({1}::oid[]))
    AND (r.oid > ALL(SELECT relfilenode FROM pg_class WHERE oid = ANY({1}::oid[])) OR NOT {2}
        AND age(r.xmin) < ALL(SELECT age(xmin) FROM pg_attribute WHERE attrelid = prrelid))
"""


def read_shape(link: Link, selection: Selection, title: str, publication: str) -> Shape:
    """`title` is the name that the table is followed by, which it may have lost."""
    columns = selection.names, list(selection.roles.key)
    [marks] = link.query(_SHAPE, selection.table.oid, title, *columns, publication)
    return dict(zip([*_CAUSES, "altered"], map(_digest, marks), strict=True))


def _digest(marks: str | None) -> str:
    return "" if marks in (None, "{}") else hashlib.sha256(str(marks).encode()).hexdigest()[:16]


def check_shape(now: Shape, then: Shape, partitioned: bool) -> None:
    # A table without partitions sends its truncates, so only ALTER COLUMN rewrites its rows unseen.
    may_get_new_file = not partitioned and now["altered"] == then["altered"]
    for name, cause in _CAUSES.items():
        if now[name] != then[name] and not (name == "files" and may_get_new_file):
            raise Stale(cause)


def check_unrecorded(link: Link, selection: Selection, now: Shape, origin: dict[str, Any]) -> None:
    """For a position without a shape: raise, unless nothing has left a mark since publishing."""
    table, oids = selection.table, [part.oid for part in selection.table.parts]
    columns = {name: table.columns[name].signature() for name in selection.names}
    partitions = {table.oid, *map(int, origin.get("partitions") or ())}
    is_same = columns == origin["columns"] and partitions == set(oids)
    marks = origin["membership"], oids, table.partitioned
    if not (is_same and now["unique"] and not now["types"] and link.query(_AS_PUBLISHED, *marks)):
        raise Stale("the model's file does not say enough of how it was")


def check_row_count(link: Link, selection: Selection, held: int) -> None:
    """A partition that went before the shape was recorded has left no mark, except in the model."""
    target = sql.Identifier(selection.roles.target)
    [[count]] = link.query("SELECT count({}) FROM {}", target, selection.table.rows)
    if int(count) != held:
        raise Stale("it has another number of rows than the model")
