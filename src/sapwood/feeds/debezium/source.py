"""Applies a file or a pipe of Debezium events to a model."""

import threading
import time
from itertools import islice
from typing import Any

from sapwood.feeds.changes import CLEAR, UNCHANGED, Change, Notes
from sapwood.feeds.debezium.events import Event, Events
from sapwood.feeds.debezium.identity import KeyCheck
from sapwood.feeds.debezium.lines import Lines
from sapwood.feeds.debezium.tables import Namesakes, Owners, Tables
from sapwood.feeds.debezium.unsent import Unsent
from sapwood.feeds.mirror import SKIP_HINT, Mirror
from sapwood.feeds.remembered import Spellings
from sapwood.feeds.source import POLL, SAMPLE, Request
from sapwood.table.wording import listed

AHEAD = 256  # lines
MAX_SAMPLED_BYTES = 64 << 20


class DebeziumSource:
    def __init__(self, name: str, request: Request) -> None:
        self.roles, self.request = request.roles, request
        if not self.roles.key:
            raise ValueError("name the column that identifies a row, with --key")
        if request.resnapshot:
            raise ValueError("--resnapshot is for PostgreSQL")
        if request.position.get("slot"):
            raise ValueError(
                "the model follows a PostgreSQL table; release it first, with --drop-slot"
            )
        self.stopping = threading.Event()
        self.lines = Lines(name)
        self.watch = bool(request.watch) and name != "-"
        self.notes = Notes()
        resumed = self.lines.resume(request.position)
        self.tables = Tables(request.table, request.position, self.notes)
        self.tables.may_switch = self.lines.resumable and not resumed  # it is another file
        self.events = Events(self.roles, self.tables, self.notes)

    def close(self) -> None:
        self.lines.close()

    def sample_targets(self, skips: bool) -> list[Any]:
        lines, tables = self.lines, Tables(self.tables.pattern, {}, self.notes)
        events = Events(self.roles, tables, self.notes)
        targets: list[Any] = []
        seen = size = 0
        while len(targets) < SAMPLE and size < MAX_SAMPLED_BYTES:
            if not (lines.fill() or (lines.at_end and not self.watch and lines.take_unfinished())):
                if targets or (lines.at_end and not self.watch):
                    break
                time.sleep(POLL * lines.at_end)
            for line in islice(lines.waiting, seen, None):
                seen, size = seen + 1, size + len(line)
                try:
                    event = events.read(line)
                except ValueError as error:
                    if not skips and not targets:
                        raise ValueError(f"{lines.name}, line {seen}: {error}{SKIP_HINT}") from None
                    continue
                if event and event.change.y not in (None, UNCHANGED):
                    targets.append(event.change.y)
        return targets

    def targets_measure(self) -> bool:
        return False

    def attach(self, mirror: Mirror) -> None:
        columns, position = self.events.columns, self.request.position
        self.mirror = mirror
        columns.expect(mirror.expected(self.roles))
        self.unsent = Unsent(mirror, self.roles, position)
        self.keys = KeyCheck(mirror, self.roles, columns.is_blank, position, self.notes)
        self.spellings = Spellings(mirror, self.roles, position)
        if self.tables.has_wildcard:
            self.owners = Owners(mirror, position, self.notes)
        else:
            self.owners = Namesakes(mirror, self.tables, position, self.notes)
        names = mirror.feature_names() or []
        if taken := [name for name in names if not self.roles.features([name])]:
            raise ValueError(f"the model uses {listed(taken)} as a feature")
        self.unsaved, self._events_saved = True, 0

    def run(self) -> None:
        try:
            self._follow()
        except Exception:
            # If the very first event fails, the names of the columns may be what is wrong.
            if self.mirror.events or self.mirror.skipped:
                self._finish()
            raise
        if self._is_fruitless():
            cause = "were malformed" if self.mirror.skipped else "were of other tables than --table"
            raise ValueError(f"the events {cause}, so nothing was learned or saved")
        self._finish()

    def _finish(self) -> None:
        self._save()
        self.mirror.publish(self.roles, at_once=True)

    def _is_fruitless(self) -> bool:
        """A mistyped name would otherwise be saved, with a position past all the events."""
        mirror = self.mirror
        is_new = mirror.handle.schema is None and not mirror.events
        return is_new and bool(mirror.skipped or self.tables.passed_over)

    def _follow(self) -> None:
        lines, mirror = self.lines, self.mirror
        # What was taken from a pipe cannot be read again.
        while not self.stopping.is_set() or (lines.waiting and not lines.resumable):
            if lines.waiting:
                self._apply_some()
            elif not lines.fill():
                mirror.lag = 0.0
                if lines.at_end and not self.watch:
                    if lines.take_unfinished():
                        self._apply_some()
                    return
                if lines.at_end:
                    lines.reopen_if_replaced()
                    self.stopping.wait(POLL)
            mirror.publish(self.roles)
            if mirror.due() and mirror.events == self._events_saved:
                mirror.postpone()  # what was passed over since can be passed over again
            elif mirror.due():
                self._save()

    def _read_ahead(self) -> list[Event | Exception | None]:
        """Reading and applying each run faster for having the processor's caches to themselves."""
        events, read = self.events, list[Event | Exception | None]()
        events.columns.guessed = False
        for line in islice(self.lines.waiting, AHEAD):
            try:
                read.append(events.read(line))
            except (TypeError, ValueError) as error:
                read.append(error)
            if events.columns.guessed:  # the next event must see what this one makes of its columns
                break
        return read

    def _apply_some(self) -> None:
        lines, read, last = self.lines, self._read_ahead(), None
        self.unsaved = True
        # Fetching a row before it is deleted is slow, and of use only to a create that follows.
        moves = any(type(event) is Event and event.partial for event in read)
        changes = [event for event in read if type(event) is Event]
        for event in read:
            try:
                if isinstance(event, Exception):
                    raise event
                if event is not None:
                    self._apply(last := event, moves or event is changes[-1])
            except (TypeError, ValueError) as error:
                self.mirror.refuse(f"{lines.name}, line {lines.number + 1}", error)
                if not lines.waiting[0].endswith(b"\n"):
                    lines.waiting.clear()  # it may be half written, so the position stays before it
                    return
            lines.advance()
        if last is not None and last.milliseconds is not None:
            self.mirror.lag = max(time.time() - last.milliseconds / 1000, 0.0)

    def _apply(self, event: Event, may_move: bool) -> None:
        if self.spellings.are_needed:
            event = event._replace(change=self.spellings.adapt(event.change))
        self.keys.check(event)
        change = self.unsent.complete(event) if event.partial else event.change
        if self.mirror.handle.schema is None and change.x is not None:
            self._define_columns(change)
        owners, table = self.owners, event.table
        if not table:
            return self.unsent.apply(change, may_move)
        confined = owners.truncate(table) if change == CLEAR else owners.confine(change, table)
        if confined:
            self.unsent.apply(confined, may_move)
            owners.record(confined, table)

    def _define_columns(self, first: Change) -> None:
        """Take the columns in the table's order, from the first row that the model accepts."""
        twin = self.mirror.empty_twin(
            {name: self.events.columns.types.get(name) for name in first.x or ()}
        )
        if first.y is not None:
            twin.check_one(first.x, first.y, first.key, first.time, first.weight)
        self.mirror.adopt(twin)
        self.events.columns.expect(self.mirror.expected(self.roles))

    def _save(self) -> None:
        if not self.unsaved or self._is_fruitless():
            return self.mirror.postpone()
        position = self.lines.position() | self.tables.state() | self.unsent.state()
        position |= self.keys.state() | self.spellings.state() | self.owners.state()
        self.mirror.save(self.roles, position)
        self.unsaved, self._events_saved = False, self.mirror.events
