"""Applies a file or a pipe of Debezium events to a model."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from sapwood.feeds.changes import CLEAR, UNCHANGED, Change, Notes
from sapwood.feeds.clock import find_jump, micros_of
from sapwood.feeds.debezium.doubts import Doubts
from sapwood.feeds.debezium.events import Event, Events
from sapwood.feeds.debezium.identity import KeyCheck, Repeats
from sapwood.feeds.debezium.lines import Lines
from sapwood.feeds.debezium.sights import Sights
from sapwood.feeds.debezium.tables import Mismatch, Owners, Tables
from sapwood.feeds.debezium.unsent import Unsent, lacking
from sapwood.feeds.mirror import SKIP_HINT, Mirror
from sapwood.feeds.remembered import Spellings
from sapwood.feeds.source import POLL, SAMPLE, Request, spelt_like
from sapwood.store.window import WindowJumpError
from sapwood.table.roles import Roles
from sapwood.table.spellings import spelt_as
from sapwood.table.wording import listed, suggest

AHEAD = 256  # lines
MAX_SAMPLED_BYTES = 64 << 20

_SHARED = (
    "the tables {!r:.80} and {!r:.80} both have it; keys must be unique across all that --table "
    "matches, so follow one table, or add a column to --key"
)
_LOST = (
    "an event left out its large value in {}, which no earlier one has; give the table REPLICA "
    "IDENTITY FULL and send the row again"
)
_REPEATED = (
    "it was created twice with different values, so {} is not unique; follow into a new model, "
    "and give --key the columns that tell the table's rows apart"
)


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
        self.features = self.roles.features(
            request.features or request.position.get("features", ())
        )
        self.stopping = threading.Event()
        self.watch = bool(request.watch) and name != "-"
        self.notes = Notes()
        self.tables = Tables(request.table, request.position, self.notes)
        self.lines = Lines(name)
        try:
            self.resumed = self.lines.resume(request.position)
        except BaseException:
            self.close()
            raise
        self.events = self._new_events(self.tables)
        self._names: list[str] = []  # the columns of a new feed's first row
        self._is_backlog = not request.position  # a new model has yet to catch up

    def _new_events(self, tables: Tables) -> Events:
        events = Events(self.roles, self.features, tables, self.notes)
        events.columns.waiting = lambda: self.lines.waiting
        return events

    def _take_names(self) -> bool:
        """Spell the roles' columns as the first row does. Says whether that changed any."""
        if self._names or self.request.position:
            return False
        peeking = self._new_events(Tables(self.tables.pattern, {}, self.notes))
        self._names = next(filter(None, map(peeking.column_names, self.lines.waiting)), [])
        roles = spelt_like(self.roles, self._names)
        features = [spelt_as(name, self._names) for name in self.features]
        if features:  # a request may then come with the table's other columns
            others = [name for name in roles.features(self._names) if name not in features]
            roles = replace(roles, drop=(*roles.drop, *others))
        if changed := (roles, features) != (self.roles, self.features):
            self.roles, self.features = roles, features
            self.events = self._new_events(self.tables)
        return changed

    def close(self) -> None:
        self.lines.close()

    def sample_targets(self, skips: bool) -> list[Any]:
        lines, tables = self.lines, Tables(self.tables.pattern, {}, self.notes)
        events = self._new_events(tables)
        targets: list[Any] = []
        seen = size = 0
        while len(targets) < SAMPLE and size < MAX_SAMPLED_BYTES:
            if not (lines.fill() or (lines.at_end and not self.watch and lines.take_unfinished())):
                if targets or (lines.at_end and not self.watch):
                    break
                time.sleep(POLL * lines.at_end)
            if self._take_names():
                events = self._new_events(tables)
            for line in islice(lines.waiting, seen, None):
                seen, size = seen + 1, size + len(line)
                try:
                    event = events.read(line)
                except Mismatch as error:
                    raise ValueError(f"{lines.name}, line {seen}: {error}") from None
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
        self.mirror, mirror.can_replay = mirror, self.lines.resumable
        if not position:
            _check_has_keys(mirror)
        columns.held = lambda name: mirror.model.rows()[name].to_pylist()
        self.unsent = Unsent(mirror, self.roles, position)
        self.keys = KeyCheck(mirror, self.roles, columns.is_blank, position, self.notes)
        self.repeats = Repeats(mirror, self.resumed, position)
        self.doubts = Doubts(mirror, position)
        self.sights = Sights(mirror, self.roles, position)
        self.spellings = Spellings(mirror, self.roles, position)
        columns.expect(mirror.expected(self.roles))
        mirror.on_adopting = self._expect
        self.owners, self._met_text = None, mirror.handle.key_type is str
        if self.tables.has_wildcard:
            self.owners = Owners(mirror, self.tables, self.unsent.waiting, position)
        names = mirror.feature_names() or []
        if taken := [name for name in names if not self.roles.features([name])]:
            raise ValueError(f"the model uses {listed(taken)} as a feature")
        if names and self.request.features and {*names} != {*self.request.features}:
            raise ValueError(
                f"the model's features are {listed(names)}; for others, follow the events again "
                "into a new model"
            )
        self.unsaved, self._events_saved, self._has_position = True, 0, bool(position)

    def _expect(self) -> None:
        self.events.columns.expect(self.mirror.expected(self.roles))
        self.spellings = Spellings(self.mirror, self.roles, self.spellings.state())

    def run(self) -> None:
        try:
            self._follow()
        except Mismatch as error:
            if self._has_position:  # otherwise the run can be made again, with the right names
                self._finish()
            raise ValueError(str(error)) from None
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
        self.mirror.forget_all()
        self._save(final=True)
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
                self._is_backlog &= not mirror.events
                has_ended = lines.at_end and not self.watch
                if has_ended and lines.take_unfinished():
                    self._apply_some()
                self.doubts.judge(lines.name, has_ended)
                if has_ended:
                    return
                if lines.at_end:
                    lines.reopen_if_replaced()
                    self.stopping.wait(POLL)
            mirror.forget_some()
            mirror.publish(self.roles)
            if mirror.due() and (mirror.events != self._events_saved or mirror.has_changed()):
                self._save()
            elif mirror.due():
                mirror.postpone()  # what was passed over since can be passed over again

    def _read_ahead(self) -> list[Event | Exception | None]:
        """Reading and applying each run faster for having the processor's caches to themselves."""
        events, read = self.events, list[Event | Exception | None]()
        events.columns.guessed = False
        for line in islice(self.lines.waiting, AHEAD):
            try:
                read.append(events.read(line))
            except (TypeError, ValueError) as error:
                read.append(error)
            except Mismatch as error:
                if read and self._has_position:
                    break  # what comes before it is of the model's own table
                place = f"{self.lines.name}, line {self.lines.number + len(read) + 1}"
                raise Mismatch(f"{place}: {error}") from None
            if events.columns.guessed:  # the next event must see what this one makes of its columns
                break
        return read

    def _apply_some(self) -> None:
        if self._take_names():
            self.attach(self.mirror)
        lines, read, last = self.lines, self._read_ahead(), None
        self.unsaved = True
        # Fetching a row before it is deleted is slow, and of use only to a create that follows.
        moves = any(type(event) is Event and event.partial for event in read)
        changes = [event for event in read if type(event) is Event]
        if changes and (self._is_backlog or changes[0].snapshot):
            self.mirror.is_loading = True
        later = iter(changes[1:])
        for event in read:
            try:
                if isinstance(event, Exception):
                    raise event
                if event is not None:
                    self._apply(last := event, next(later, None), moves)
            except (TypeError, ValueError) as error:
                self.mirror.refuse(f"{lines.name}, line {lines.number + 1}", error)
                if not lines.waiting[0].endswith(b"\n"):
                    lines.waiting.clear()  # it may be half written, so the position stays before it
                    return
            lines.advance()
        if last is not None and last.milliseconds is not None:
            self.mirror.lag = max(time.time() - last.milliseconds / 1000, 0.0)

    def _apply(self, event: Event, following: Event | None, moves: bool) -> None:
        may_move = moves or following is None
        if self.spellings.are_needed:
            event = event._replace(change=self.spellings.adapt(event.change))
        self._met_text |= type(event.change.key) is str  # asking the model each time is slow
        if self._met_text and self.mirror.handle.key_type is str:
            event = _with_text_keys(event)
        self.keys.check(event)
        change, lost = event.change, None
        if event.partial:
            change, lost = self._complete(event)
        if self.mirror.handle.schema is None and change.x is not None:
            self._define_columns(change)
        if self.doubts.open:
            self.doubts.settle(event)
        owners, table, key = self.owners if event.table else None, event.table, change.key
        repeat, sight = self.repeats.before(event), self.sights.of(event, following)
        if owners and change == CLEAR:
            return self.unsent.remove(owners.truncated(table))
        if not (confined := owners.confine(change, table) if owners else change):
            return
        rival = owners and owners.rival(key, table)
        try:
            self.unsent.apply(confined, sight, may_move)
        except WindowJumpError:
            self._bridge_gap(event)
            self.unsent.apply(confined, sight, may_move)
        if owners:
            owners.record(confined, table)
        if key is None:
            return
        if rival:
            self.doubts.add(key, rival, _SHARED.format(rival, table))
        elif lost and not self._has_expired(change):
            self.doubts.add(key, table, _LOST.format(listed(lost)))
        elif repeat and repeat.version != self.mirror.handle.version:
            cause = _REPEATED.format(listed(self.roles.key))
            self.doubts.add(key, table, cause)
            if repeat.is_certain:
                self.doubts.confirm(self.lines.name, key)

    def _has_expired(self, change: Change) -> bool:
        """Whether a row that is not held belongs outside the window."""
        handle, micros = self.mirror.handle, micros_of(change.time)
        if not handle.needs_times:
            return self.mirror.has_window
        return micros is not None and micros < (handle.clock or micros) - handle.window_micros

    def _complete(self, event: Event) -> tuple[Change, list[str]]:
        """The change with the values that were not sent. If some are unknown, it holds no row."""
        change, target = self.unsent.complete(event), self.roles.target
        if event.created and not self.mirror.events and (lost := lacking(change, target)):
            self.unsent.recall(self._peek(self.lines.passed()), lost)  # a run ended at its delete
            change = self.unsent.complete(event)
        if not (lost := lacking(change, target)):
            return change, []
        known = {name: value for name, value in (change.x or {}).items() if name not in lost}
        return change._replace(x=known or None, y=None), [] if change.y is None else lost

    def _peek(self, lines: Iterable[bytes]) -> Iterator[Event]:
        """The events in these lines, without a trace in this run."""
        events = self._new_events(Tables(None, self.tables.state(), self.notes))
        events.columns.expect(self.mirror.expected(self.roles))
        for line in lines:
            with suppress(Mismatch, TypeError, ValueError):
                if event := events.read(line):
                    yield event._replace(change=self.spellings.adapt(event.change))

    def _bridge_gap(self, event: Event) -> None:
        """Move the window to the event's time, or raise if that looks like a mistake."""
        lines, when = self.lines, event.change.time
        while len(lines.waiting) < AHEAD and lines.fill():
            pass
        found = (micros_of(each.change.time) for each in self._peek(islice(lines.waiting, AHEAD)))
        times = [micros for micros in found if micros is not None]
        written = event.milliseconds and event.milliseconds / 1000
        with self.mirror.handle.locked() as learner:
            if jump := find_jump(learner.rows, times[:1], written, times):
                raise ValueError(jump.cause)
        self.mirror.expire(when)

    def _define_columns(self, first: Change) -> None:
        """Take the columns in the table's order, from the first row that the model accepts."""
        for name in self.roles.drop:
            if self._names and name not in self._names:  # the column that was meant would be kept
                raise Mismatch(
                    f"the rows have no column {name!r} to drop{suggest(name, self._names)}"
                )
        for name in self.features:
            if name not in (first.x or ()):
                raise Mismatch(f"the rows have no column {name!r}{suggest(name, self._names)}")
        twin = self.mirror.empty_twin(
            {name: self.events.columns.types.get(name) for name in first.x or ()}
        )
        if first.y is not None:
            twin.check_one(first.x, first.y, first.key, first.time, first.weight)
        self.mirror.adopt(twin)

    def _save(self, final: bool = False) -> None:
        if not (self.unsaved or self.mirror.has_changed()) or self._is_fruitless():
            return self.mirror.postpone()
        self.mirror.save(self.roles, self._position, final)
        self.unsaved, self._events_saved, self._has_position = False, self.mirror.events, True

    def _position(self) -> dict[str, Any]:
        position = self.lines.position() | ({"features": self.features} if self.features else {})
        for part in self.tables, self.unsent, self.keys, self.repeats, self.doubts, self.spellings:
            position |= part.state()
        return position | self.sights.state() | (self.owners.state() if self.owners else {})


def _with_text_keys(event: Event) -> Event:
    """A number that is no integer of 64 bits is held as text. If it comes first, so are all."""
    gone, key = event.change[:2]
    if type(gone) is not int and type(key) is not int:
        return event
    gone, key = (None if each is None else str(each) for each in (gone, key))
    return event._replace(change=event.change._replace(gone=gone, key=key))


def _check_has_keys(mirror: Mirror) -> None:
    given, metadata = mirror.handle.keys_are_given, mirror.model.metadata_
    if given is None and "columns" in metadata:
        given = bool(Roles.saved(metadata).key)
    if given is False and mirror.handle.n_rows:
        raise ValueError(
            "the model was fitted without keys, so events would change the wrong rows; fit it "
            "again with --key or keys=, or follow into a new model"
        )
