"""Collects a transaction's changes, so that they are applied whole or not at all."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from psycopg import sql

from sapwood.feeds.changes import CLEAR, UNCHANGED, Change, Key, Row, Sight
from sapwood.feeds.clock import Jump, find_jump, micros_of
from sapwood.feeds.mirror import Mirror
from sapwood.feeds.postgres import pgoutput
from sapwood.feeds.postgres.census import Census
from sapwood.feeds.postgres.collisions import Entry, net_effect
from sapwood.feeds.postgres.link import Link, ServerError, Stopped
from sapwood.feeds.postgres.pgoutput import Cells
from sapwood.feeds.postgres.selection import Selection
from sapwood.store.window import WindowJumpError

IN_MEMORY = 1 << 20  # bytes of messages; a larger transaction waits in a temporary file


def _time_of(change: Change) -> int | None:
    """A row without a label does not move the window."""
    return None if change.y is None else micros_of(change.time)


class Transaction:
    def __init__(
        self, xid: int, selection: Selection, mirror: Mirror, link: Link, census: Census | None
    ) -> None:
        self.xid, self.selection, self.mirror, self.link = xid, selection, mirror, link
        self._entries: list[Entry] = []
        self._size = self._spilled = 0
        self._count = 0  # of the rows that are changed
        self._file: IO[bytes] | None = None
        self._touched: set[Key | None] = set()
        self._visible = False
        self._census, self._moves, self._truncates = census, Counter[Key](), False
        self._times: list[int] = []  # of the rows to hold, since the last truncate
        self._jump: Jump | None = None
        indexes = selection.table.indexes_on(selection.roles.key)
        self._keys_may_collide = not any(index.immediate for index in indexes)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def add_truncate(self, position: int) -> None:
        self._moves, self._times, self._truncates = Counter(), [], True
        self._entries.append(Entry(position, CLEAR))
        self._count += 1 + self.mirror.handle.n_rows

    def add(self, message: bytes) -> None:
        """Take an insert, an update or a delete. Raises at a malformed one, unless it skips."""
        position = pgoutput.read_position(message)
        old, new = pgoutput.read_rows(message)
        if old is not None and new is not None and UNCHANGED in new:
            new = [a or b if b is UNCHANGED else b for a, b in zip(old, new, strict=True)]
        # An update that leaves the replica identity alone comes without its old row.
        before = old or (new if message[pgoutput.BODY] == pgoutput.UPDATE else None)
        if self._census is not None:
            for cells, gain in (before, -1), (new, 1):
                if (key := self.selection.key(cells)) is not None:
                    self._moves[key] += gain
        try:
            change = self._change(old, new)
            if not self.mirror.skips:
                with suppress(WindowJumpError):  # the transaction's times are judged together
                    self.mirror.check(change)
        except ServerError:  # a look-up failed, which is no fault of the row
            raise
        except (TypeError, ValueError) as error:
            cause = f"the row with key {self.selection.key(new or old)!r:.60}: {error}"
            if not self.mirror.skips:
                self._refuse(position, cause)
            self._entries.append(Entry(position, cause))
        else:
            was = now = None
            if self._keys_may_collide:
                was, now = map(self.selection.mark, (before, new))
            self._entries.append(Entry(position, change, was, now, before is None))
            self._touched.add(change.key)
            if change.time is not None and (micros := _time_of(change)) is not None:
                self._times.append(micros)
        self._size += len(message)
        self._count += 1
        if self._size > IN_MEMORY:
            self._spill()

    def check(self, committed: float) -> None:
        """Raise at what is wrong with the transaction as a whole."""
        if self._census is not None:
            self._census.check(self._moves, self._truncates)
        handle = self.mirror.handle
        if not self._times or not handle.needs_times:
            return
        with handle.locked() as learner:
            store = (handle.new_learner() if self._truncates else learner).rows
            self._jump = find_jump(store, self._times, committed)
        if self._jump and not self.mirror.skips:
            for position, change, *_ in self._all():
                if isinstance(change, Change) and self._jumps(change):
                    self._refuse_row(position, change, self._jump.cause)

    def _jumps(self, change: Change) -> bool:
        return self._jump is not None and (_time_of(change) or -(2**63)) >= self._jump.start

    def apply(self) -> None:
        if not self._count:
            return
        self.mirror.scores.ledger.enter(self.xid)
        with self.mirror.handle.long_write(self._count):
            for entry in net_effect(self._all) if self._keys_may_collide else self._all():
                self._apply(entry)
        if self._census is not None and self._census.record(self._moves, self._truncates):
            self.mirror.note_change()

    def _apply(self, entry: Entry) -> None:
        position, change, old, new, is_insert = entry
        if change is None:
            self.mirror.events += 1
        elif isinstance(change, str):
            self._refuse(position, change)
        elif self._jump and self._jumps(change):
            self._refuse_row(position, change, self._jump.cause)
        else:
            sight = Sight.NEW if is_insert else Sight.UPDATED
            if (
                new
                and change.gone is None
                and change.key is not None
                and new[0] != (old and old[0])
            ):
                self.mirror.scores.ledger.remove(change.key)  # it was another row's key
            try:
                self.mirror.apply(change, sight)
            except WindowJumpError:
                self.mirror.expire(change.time)
                self.mirror.apply(change, sight)
            except (TypeError, ValueError) as error:
                self._refuse_row(position, change, error)

    def _refuse_row(self, position: int, change: Change, cause: object) -> None:
        self._refuse(position, f"the row with key {change.key!r:.60}: {cause}")

    def _refuse(self, position: int, cause: str) -> None:
        self.mirror.refuse(f"position {pgoutput.lsn_text(position)}", cause)

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        pickle.dump(self._entries, self._file)
        self._entries, self._touched, self._size = [], set(), 0
        self._spilled += 1

    def _all(self) -> Iterator[Entry]:
        if self._file is not None:
            self._file.seek(0)
            for _ in range(self._spilled):
                yield from pickle.load(self._file)
        yield from self._entries

    def _change(self, old: Cells | None, new: Cells | None) -> Change:
        old_key = self.selection.key(old)
        if new is None:
            if old_key is None:
                raise ValueError("the key is null")
            return Change(old_key)
        if UNCHANGED not in new:
            return self.selection.change(new, old_key)
        return self.selection.change(new, old_key, self._unsent(new, old_key))

    def _unsent(self, cells: Cells, old_key: Key | None) -> Row:
        """The large values that an update did not send: the model's, or else the table's.

        The table may be ahead of the stream. But whatever made it differ is then still to come:
        a new value, a delete, or a change of key, at which the table is asked again.
        """
        selection, key = self.selection, self.selection.key(cells)
        target = selection.roles.target
        names = [name for name, place in selection.places.items() if cells[place] is UNCHANGED]
        if not names or key is None:
            return dict.fromkeys(names)
        if cells[selection.places[target]] is None:  # the row is not learned, so none is needed
            return {}
        stored = self.mirror.held(key if old_key is None else old_key, target)
        unsent = {name: stored.get(name) for name in names}
        stale = old_key not in (None, key) or key in self._touched or self._spilled
        if stale or None in unsent.values():
            return self._look_up(names, cells) or unsent
        return unsent

    def _look_up(self, names: list[str], cells: Cells) -> Row | None:
        selection = self.selection
        self._await_visible()
        matches = sql.SQL(" AND ").join(
            sql.SQL("{} = {}").format(sql.Identifier(name), cells[selection.places[name]].decode())
            for name in selection.roles.key
        )
        found = self.link.query("{} WHERE {} LIMIT 1", selection.table.select(names), matches)
        if not found:
            return None
        return {
            name: None if text is None else selection.decoders[name](text.encode())
            for name, text in zip(names, found[0], strict=True)
        }

    def _await_visible(self) -> None:
        """A commit reaches the stream a moment before other sessions can see it."""
        while not self._visible:
            _, upto, running = self.link.query("SELECT pg_current_snapshot()")[0][0].split(":")
            # The stream has only the low 32 bits of an id.
            behind = (int(upto) - self.xid) % 2**32
            self._visible = 0 < behind < 2**31 and str(int(upto) - behind) not in running.split(",")
            if not self._visible and self.link.stopping.wait(0.01):
                raise Stopped
