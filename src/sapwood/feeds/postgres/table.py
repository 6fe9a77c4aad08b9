"""What the server's catalog says of a table."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from psycopg import sql

from sapwood.feeds.postgres.link import NO_PRIVILEGE, Link, ServerError
from sapwood.feeds.postgres.values import TYPES
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType
from sapwood.table.wording import listed, suggest

AFRESH = "--resnapshot reads the table afresh"

# The table with the name {1}, or else the one with the id {0}, which has been renamed.
BY_NAME_OR_ID = """
    pg_class WHERE oid IN ({0}, to_regclass({1})) AND relkind IN ('r', 'p')
    ORDER BY oid = {0} LIMIT 1
"""

_TABLE = """
    SELECT c.oid, n.nspname, c.relname, format('%I.%I', n.nspname, c.relname), c.relkind,
           c.relpersistence
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass({})
"""
# A domain is read as the type that it is built on.
_COLUMNS = """
    WITH RECURSIVE found AS (
        SELECT attnum, attname, atttypid, atttypmod, attgenerated, atttypid AS base
        FROM pg_attribute WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped
      UNION ALL
        SELECT attnum, attname, atttypid, atttypmod, attgenerated, typbasetype
        FROM found JOIN pg_type t ON t.oid = base WHERE typtype = 'd'
    )
    SELECT attname, attnum, atttypid, atttypmod,
           CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname ELSE '' END,
           attgenerated <> ''
    FROM found JOIN pg_type t ON t.oid = base WHERE typtype <> 'd' ORDER BY attnum
"""
_UNIQUE = """
    SELECT json_agg(attname ORDER BY place), indisprimary, indimmediate
    FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS part(number, place)
    LEFT JOIN pg_attribute ON attrelid = {0} AND attnum = number
    WHERE indrelid = {0} AND indisunique AND indisvalid AND indpred IS NULL AND place <= indnkeyatts
    GROUP BY indexrelid, indisprimary, indimmediate ORDER BY indexrelid
"""
# `pg_partition_tree` would lock each partition, and so could hold up the application's DDL.
_PARTS = """
    WITH RECURSIVE tree(oid) AS (
        SELECT {}::oid
      UNION ALL
        SELECT c.oid FROM tree JOIN pg_inherits ON inhparent = tree.oid
        JOIN pg_class c ON c.oid = inhrelid WHERE relispartition
    )
    SELECT oid, oid::regclass, relkind <> 'p', relkind <> 'f' AND relpersistence = 'p', (
        SELECT json_object_agg(attname, attgenerated::text) FROM pg_attribute
        WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped AND (relreplident = 'f' OR EXISTS (
            SELECT FROM pg_index WHERE indrelid = oid AND indimmediate
            AND attnum = ANY((indkey::int2[])[:indnkeyatts - 1])
            AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
        ))
    ) FROM tree JOIN pg_class USING (oid) ORDER BY 1
"""
_HEIRS = """
    SELECT oid::regclass FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = {} AND NOT relispartition ORDER BY 1
"""


class Stale(Exception):
    """The stream cannot make the model equal the table, but a new snapshot can."""


@dataclass(frozen=True)
class ServerColumn:
    name: str
    number: int
    type: int
    modifier: int
    base: str  # the built-in type's name, or empty
    generated: bool

    def signature(self) -> list[int]:
        """What must stay the same. A longer `varchar` alters no value; another precision may."""
        return [self.number, self.type, -1 if self.base == "varchar" else self.modifier]


class Index(NamedTuple):
    """A unique index. One that is not `immediate` lets rows share a value for a while."""

    columns: tuple[str, ...]
    primary: bool
    immediate: bool


class Part(NamedTuple):
    """The table itself, or one of its partitions."""

    oid: int
    name: str
    holds_rows: bool  # rather than further partitions
    logged: bool
    identity: dict[str, str]  # the columns that a delete carries: "s"tored, "v"irtual or plain ""


@dataclass(frozen=True)
class Table:
    oid: int
    schema: str
    name: str
    title: str  # as it is written in SQL
    partitioned: bool
    columns: dict[str, ServerColumn]
    indexes: list[Index]
    parts: list[Part]
    heirs: list[str]  # the tables that inherit from it, other than partitions

    @property
    def rows(self) -> sql.Composable:
        """Without the tables that inherit from it, whose changes are their own."""
        return sql.SQL("" if self.partitioned else "ONLY ") + sql.Identifier(self.schema, self.name)

    def select(self, names: Sequence[str]) -> sql.Composed:
        columns = sql.SQL(", ").join(map(sql.Identifier, names))
        return sql.SQL("SELECT {} FROM {}").format(columns, self.rows)

    def indexes_on(self, key: Sequence[str]) -> list[Index]:
        """The indexes that make this key unique."""
        return [index for index in self.indexes if set(index.columns) <= set(key)]

    def identity(self) -> set[str]:
        """The columns that a delete carries, whichever partition it is from."""
        return set(self.columns).intersection(
            *(part.identity for part in self.parts if part.holds_rows)
        )

    def type_of(self, name: str) -> ValueType:
        return TYPES.get(self.columns[name].base, ValueType.TEXT)


def find_table(link: Link, name: str) -> Table:
    """`name` is as in SQL, or else the exact name of a table, with or without its schema."""
    spellings = [sql.Identifier(*parts).as_string() for parts in ([name], name.split(".", 1))]
    for spelling in (spellings[0], name, spellings[1]):
        try:
            if found := link.query(_TABLE, spelling):
                break
        except ServerError as error:  # otherwise, not a name in SQL's syntax
            if error.state == NO_PRIVILEGE:
                raise PermissionError(f"{error}; the role needs USAGE on that schema") from None
    else:
        raise ValueError(f"the database has no table {name!r}")
    oid, schema, name, title, kind, persistence = found[0]
    if kind not in "rp" or persistence != "p":
        raise ValueError(
            f"{title} is not an ordinary, logged table, so it has no changes to follow"
        )
    columns = {
        column: ServerColumn(column, int(number), int(type_), int(modifier), base, generated == "t")
        for column, number, type_, modifier, base, generated in link.query(_COLUMNS, int(oid))
    }
    indexes = [
        Index(tuple(json.loads(names)), primary == "t", immediate == "t")
        for names, primary, immediate in link.query(_UNIQUE, int(oid))
    ]
    parts = [
        Part(int(number), part, leaf == "t", logged == "t", json.loads(sent or "{}"))
        for number, part, leaf, logged, sent in link.query(_PARTS, int(oid))
    ]
    heirs = [heir for (heir,) in link.query(_HEIRS, int(oid))]
    return Table(int(oid), schema, name, title, kind == "p", columns, indexes, parts, heirs)


def find_again(link: Link, oid: int, title: str) -> Table:
    """A table that was followed before: the one that has its name now, or else itself, renamed."""
    found = link.query(f"SELECT oid::regclass FROM {BY_NAME_OR_ID}", oid, title)
    return find_table(link, found[0][0] if found else title)


def with_key(table: Table, roles: Roles) -> Roles:
    """The roles, with the primary key as the default key, once they are known to suit the table."""
    primary = next((index.columns for index in table.indexes if index.primary), ())
    roles = replace(roles, key=roles.key or primary)
    if not roles.key:
        raise ValueError(f"{table.title} has no primary key; name a unique column with --key")
    if roles.target in roles.key:
        raise ValueError(f"the target {roles.target!r} is part of the key")
    require(table, roles.needed())
    return roles


def check_changes_are_sent(table: Table, key: Sequence[str], then: str = "") -> None:
    """Raise unless the stream has each change to each partition, and says which row it is to."""
    for part in table.parts:
        if part.holds_rows and not part.logged:
            raise ValueError(
                f"the partition {part.name} is unlogged or foreign, so it sends no changes{then}"
            )
        if not part.identity.keys() >= set(key):
            raise ValueError(
                f"deletes from {table.title} would not say which {listed(key)} went; use a primary "
                f"key that is not deferrable, or run: ALTER TABLE {part.name} REPLICA IDENTITY "
                f"FULL{then}"
            )


def check_no_heirs(table: Table) -> None:
    if table.heirs:
        raise ValueError(
            f"a query of {table.title} also gives the rows of {listed(table.heirs)}, by "
            "inheritance, and their changes are not sent with its own; to follow the table "
            f"without them, give --table 'ONLY {table.title}'"
        )


def require(table: Table, names: Sequence[Any], sent: bool = True) -> None:
    for name in names:
        if name not in table.columns:
            hint = suggest(str(name), table.columns) or f", only {listed(list(table.columns))}"
            raise ValueError(f"{table.title} has no column {name!r}{hint}")
        if sent and table.columns[name].generated:
            raise ValueError(f"the column {name!r} is generated, so its changes are not sent")
