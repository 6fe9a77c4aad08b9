"""The columns that a model takes from a table, and how their cells become a change."""

from collections.abc import Sequence
from dataclasses import replace

from sapwood.feeds.changes import UNCHANGED, Change, Key, Notes, Row, change_to, key_of
from sapwood.feeds.postgres.collisions import Mark
from sapwood.feeds.postgres.pgoutput import Cells, Field
from sapwood.feeds.postgres.table import Stale, Table
from sapwood.feeds.postgres.values import decoder_of, time_decoder
from sapwood.feeds.remembered import without_markers
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType

TAKING_IN = "--resnapshot with --features takes a column in"


class Selection:
    """The columns that are read, and how. A row's cells may be in any order that is `arranged`."""

    def __init__(
        self, table: Table, roles: Roles, features: Sequence[str], expected: Expected, grows: bool
    ) -> None:
        self.grows = grows  # whether a column that is added to the table becomes a feature
        self.expected = expected
        self.table, self.roles, self.features = table, roles, list(features)
        self.names = list(dict.fromkeys([*roles.needed(), *features]))
        self.decoders = {
            name: decoder_of(table.columns[name].base, name in roles.key) for name in self.names
        }
        if roles.time is not None:
            self._read_time = time_decoder(table.columns[roles.time].base, expected)
            if roles.time not in roles.key:
                self.decoders[roles.time] = self._read_time
        self._notes = Notes()
        self._identity: list[int] = []  # the places of the cells that a delete carries
        self.arrange(self.names)

    def types(self) -> dict[str, ValueType]:
        return {name: self.table.type_of(name) for name in self.features}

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
            now = field and replace(column, type=field.type, modifier=field.modifier)
            if now is None or now.signature() != column.signature():
                raise Stale(f"its column {name!r} was altered")
            if name in self.roles.key and not sent[name].identifies:
                raise Stale(f"its column {name!r} left the replica identity")
        generated = [name for name, column in self.table.columns.items() if column.generated]
        for name in sent.keys() - {*self.names, *self.roles.drop, *generated}:
            if self.grows:
                raise Stale(f"it has the new column {name!r}")
            self._notes.say(f"the model goes on without the new column %r; {TAKING_IN}", name)
        self.arrange(list(sent))
        # The stream announces the whole table's identity, but a partition may send less than that.
        carried = self.table.identity()
        self._identity = [self.places[n] for n in self.names if sent[n].identifies and n in carried]

    def decode(self, cells: Cells, key_only: bool = False) -> Row:
        row = {}
        for name, place, decoder in self._key if key_only else self._all:
            cell = cells[place]
            try:
                row[name] = cell if cell is None or cell is UNCHANGED else decoder(cell)
            except ValueError as error:
                cause = f": {error}" if name == self.roles.time else ""
                raise ValueError(f"column {name!r}: cannot read {cell!r:.60}{cause}") from None
        return row

    def key(self, cells: Cells | None) -> Key | None:
        return None if cells is None else key_of(self.decode(cells, key_only=True), self.roles.key)

    def mark(self, cells: Cells | None) -> Mark | None:
        """What tells a row from another with the same key."""
        if cells is None:
            return None
        return self.key(cells), hash(tuple(cells[place] for place in self._identity))

    def change(self, cells: Cells, old_key: Key | None = None, unsent: Row | None = None) -> Change:
        """`unsent` has the values of the cells that are `UNCHANGED`."""
        row, time = self.decode(cells), self.roles.time
        change = change_to(row | unsent if unsent else row, self.roles, old_key)
        change = without_markers(change, self.expected)
        if time is not None and time in self.roles.key:  # and so was read as a key is
            return change._replace(time=self._read_time(cells[self.places[time]]))
        return change
