"""What the server's catalog says of a table, and the columns that a model takes from it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from psycopg import sql

from sapwood.feeds.changes import UNCHANGED, Change, Key, Notes, Row, change_to, key_of
from sapwood.feeds.postgres.link import NO_PRIVILEGE, Link, ServerError
from sapwood.feeds.postgres.pgoutput import Cells, Field
from sapwood.feeds.postgres.values import TYPES, decoder_of
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType
from sapwood.table.wording import listed, suggest

AFRESH = "--resnapshot reads the table afresh"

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
    SELECT indisprimary, json_agg(attname ORDER BY place)
    FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS part(number, place)
    LEFT JOIN pg_attribute ON attrelid = {0} AND attnum = number
    WHERE indrelid = {0} AND indisunique AND indpred IS NULL AND place <= indnkeyatts
    GROUP BY indexrelid, indisprimary ORDER BY indisprimary
"""
# The table or its partitions, where deletes would not carry all of the key.
_KEYLESS = """
    SELECT c.oid::regclass FROM pg_class c
    WHERE (
        c.oid = {0}
        OR c.oid IN (SELECT relid FROM pg_partition_tree({0}::oid::regclass) WHERE isleaf)
    ) AND c.relreplident <> 'f' AND NOT {1}::name[] <@ ARRAY(
        SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
        WHERE indrelid = c.oid AND indimmediate AND attnum = ANY((indkey::int2[])[:indnkeyatts - 1])
        AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
    )
"""


@dataclass(frozen=True)
class Column:
    name: str
    number: int
    type: int
    modifier: int
    base: str  # the built-in type's name, or empty
    generated: bool

    def signature(self) -> list[int]:
        """What must stay the same. A longer `varchar` alters no value; another precision may."""
        return [self.number, self.type, -1 if self.base == "varchar" else self.modifier]


@dataclass(frozen=True)
class Table:
    oid: int
    schema: str
    name: str
    title: str  # as it is written in SQL
    partitioned: bool
    columns: dict[str, Column]
    primary_key: tuple[str, ...]
    unique: list[set[str]]

    @property
    def rows(self) -> sql.Composable:
        """Without the tables that inherit from it, whose changes are their own."""
        return sql.SQL("" if self.partitioned else "ONLY ") + sql.Identifier(self.schema, self.name)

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
        column: Column(column, int(number), int(type_), int(modifier), base, generated == "t")
        for column, number, type_, modifier, base, generated in link.query(_COLUMNS, int(oid))
    }
    unique = {tuple(json.loads(names)): main for main, names in link.query(_UNIQUE, int(oid))}
    primary = next((names for names, main in unique.items() if main == "t"), ())
    return Table(int(oid), schema, name, title, kind == "p", columns, primary, [*map(set, unique)])


def find_again(link: Link, oid: int, title: str) -> Table:
    """A table that was followed before, under whatever name it has now."""
    found = link.query("SELECT oid::regclass FROM pg_class WHERE oid = {}", oid)
    return find_table(link, found[0][0] if found else title)


def with_key(link: Link, table: Table, roles: Roles) -> Roles:
    """The roles, with the primary key as the default key, once they are known to suit the table."""
    roles = replace(roles, key=roles.key or table.primary_key)
    if not roles.key:
        raise ValueError(f"{table.title} has no primary key; name a unique column with --key")
    if roles.target in roles.key:
        raise ValueError(f"the target {roles.target!r} is part of the key")
    require(table, roles.needed())
    # Publishing a table that has no replica identity would also make its users' updates fail.
    key = sql.SQL("ARRAY[{}]").format(sql.SQL(", ").join(map(sql.Literal, roles.key)))
    if keyless := link.query(_KEYLESS, table.oid, key):
        raise ValueError(
            f"deletes from {table.title} would not say which {listed(roles.key)} went; use the "
            f"primary key, or run: ALTER TABLE {keyless[0][0]} REPLICA IDENTITY FULL"
        )
    return roles


def require(table: Table, names: Sequence[Any], sent: bool = True) -> None:
    for name in names:
        if name not in table.columns:
            hint = suggest(str(name), table.columns) or f", only {listed(list(table.columns))}"
            raise ValueError(f"{table.title} has no column {name!r}{hint}")
        if sent and table.columns[name].generated:
            raise ValueError(f"the column {name!r} is generated, so its changes are not sent")


def changed_column(table: Table, name: str, how: str) -> ValueError:
    return ValueError(f"the column {name!r} of {table.title} {how}; {AFRESH}")


class Selection:
    """The columns that are read, and how. A row's cells may be in any order that is `arranged`."""

    def __init__(self, table: Table, roles: Roles, features: Sequence[str]) -> None:
        self.table, self.roles, self.features = table, roles, list(features)
        self.names = list(dict.fromkeys([*roles.needed(), *features]))
        self.decoders = {
            name: decoder_of(table.columns[name].base, name in roles.key) for name in self.names
        }
        self._notes = Notes()
        self.arrange(self.names)

    def types(self) -> dict[str, ValueType]:
        return {name: self.table.type_of(name) for name in self.features}

    def signature(self) -> dict[str, list[int]]:
        return {name: self.table.columns[name].signature() for name in self.names}

    def select(self, names: Sequence[str] | None = None) -> sql.Composed:
        columns = sql.SQL(", ").join(map(sql.Identifier, names or self.names))
        return sql.SQL("SELECT {} FROM {}").format(columns, self.table.rows)

    def arrange(self, names: Sequence[str]) -> None:
        places = {name: place for place, name in enumerate(names)}
        self.places = {name: places[name] for name in self.names}
        self._all = [(name, places[name], self.decoders[name]) for name in self.names]
        self._key = self._all[: len(self.roles.key)]

    def take_relation(self, fields: list[Field]) -> None:
        """Arrange for the columns that the stream announces, unless one that is read changed."""
        sent = {field.name: field for field in fields}
        for name in self.names:
            column, field = self.table.columns[name], sent.get(name)
            if field is None:
                raise changed_column(self.table, name, "was dropped or renamed")
            now = replace(column, type=field.type, modifier=field.modifier)
            if now.signature() != column.signature():
                raise changed_column(self.table, name, "changed its type")
            if name in self.roles.key and not field.identifies:
                raise changed_column(self.table, name, "left the replica identity")
        for name in sent.keys() - self.decoders.keys() - set(self.roles.drop):
            self._notes.say(f"the model goes on without the new column %r; {AFRESH}", name)
        self.arrange(list(sent))

    def decode(self, cells: Cells, key_only: bool = False) -> Row:
        row = {}
        for name, place, decoder in self._key if key_only else self._all:
            cell = cells[place]
            try:
                row[name] = cell if cell is None or cell is UNCHANGED else decoder(cell)
            except ValueError:
                raise ValueError(f"column {name!r}: cannot read {cell!r:.60}") from None
        return row

    def key(self, cells: Cells | None) -> Key | None:
        return None if cells is None else key_of(self.decode(cells, key_only=True), self.roles.key)

    def change(self, cells: Cells, old_key: Key | None = None, unsent: Row | None = None) -> Change:
        """`unsent` has the values of the cells that are `UNCHANGED`."""
        row, time = self.decode(cells), self.roles.time
        change = change_to(row | unsent if unsent else row, self.roles, old_key)
        if time is not None and time in self.roles.key:  # and so was read as a key is
            decoder = decoder_of(self.table.columns[time].base)
            return change._replace(time=decoder(cells[self.places[time]]))
        return change
