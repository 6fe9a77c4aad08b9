"""Follows a table: a snapshot, then the stream from that point, across lost connections."""

import re
import threading
import time
from contextlib import closing, suppress
from typing import Any

from psycopg import sql

from sapwood.feeds.changes import log
from sapwood.feeds.mirror import Mirror
from sapwood.feeds.postgres import safety, slots
from sapwood.feeds.postgres.bookmark import Bookmark
from sapwood.feeds.postgres.census import Census
from sapwood.feeds.postgres.features import select
from sapwood.feeds.postgres.link import (
    LIMIT,
    NO_PRIVILEGE,
    Link,
    ServerError,
    Stopped,
    parse_url,
)
from sapwood.feeds.postgres.pgoutput import lsn_number, lsn_text, status_update
from sapwood.feeds.postgres.shape import (
    Shape,
    check_row_count,
    check_shape,
    check_unrecorded,
    read_shape,
)
from sapwood.feeds.postgres.snapshot import read_snapshot
from sapwood.feeds.postgres.stream import Progress, Stream
from sapwood.feeds.postgres.table import (
    AFRESH,
    Stale,
    Table,
    check_changes_are_sent,
    check_no_heirs,
    find_again,
    find_table,
    with_key,
)
from sapwood.feeds.postgres.values import decoder_of
from sapwood.feeds.source import POLL, SAMPLE, Request, spelt_like

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 10.0  # seconds between attempts to connect again
_ONLY = re.compile(r"\s*only\s+", re.IGNORECASE)


class PostgresSource:
    """A table on a server, over two connections: `link` runs queries, and `feed` replicates.

    `origin` names the server, the table and the slot that the model's position belongs to. It is
    empty until there is a snapshot, and has the entry "stale" while another is needed.
    """

    def __init__(self, url: str, request: Request) -> None:
        self.parameters, self.request = parse_url(url), request
        self.stopping = threading.Event()
        saved = request.position if request.position.get("slot") else {}
        if request.table is None and not saved:
            raise ValueError("name the table to follow, with --table")
        self.origin = {} if request.resnapshot else dict(saved)
        position = lsn_number(self.origin.pop("lsn", "0/0"))
        self.progress = Progress(applied=position, saved=position, in_file=position)
        keys = self.origin.pop("keys", None)
        self.census = None if keys is None else Census(keys)
        self.published: str | None = None  # a publication of this run's that no saved model needs
        self._links: list[Link] = []
        try:
            self._connect()
            self._find_table(saved)
            safety.protect_writers(self.link, self.table)
            if self.origin:
                self._check_origin()
                _check_columns(self.table, request.roles.needed())
            self.roles = with_key(self.table, spelt_like(request.roles, self.table.columns))
        except BaseException:
            self.close()
            raise
        self.goal = self.server_position if request.watch is False else None

    def _find_table(self, saved: dict[str, Any]) -> None:
        """`title` is the name that it is followed by, and `only` leaves out tables that inherit."""
        name = self.request.table
        if name is None:
            self.table = find_again(self.link, saved["oid"], saved["table"])
            self.title = self.table.title if self.request.resnapshot else saved["table"]
        else:
            self.table = find_table(self.link, _ONLY.sub("", name) if _ONLY.match(name) else name)
            self.title = self.table.title
        # A position without the entry has always left out those that there are.
        had_only = self.table.oid == saved.get("oid") and saved.get("only", self.table.heirs)
        self.only = bool(had_only or _ONLY.match(name or ""))

    def _connect(self) -> None:
        self.link = Link(self.parameters, self.stopping)
        self._links.append(self.link)
        safety.check_server(self.link)
        try:
            self.feed = Link(self.parameters, self.stopping, replication=True)
        except ConnectionError as error:
            role = "SELECT quote_ident(rolname), rolsuper OR rolreplication FROM pg_roles "
            name, allowed = self.link.query(role + "WHERE rolname = current_user")[0]
            if allowed == "t" or "max_wal_senders" in str(error):
                raise
            # A hosted service's replication role does not show here, so this is only advice.
            raise ConnectionError(
                f"{error}; if the role may not replicate, run ALTER ROLE {name} REPLICATION, or "
                "grant it your hosted service's replication role"
            ) from None
        self._links.append(self.feed)
        self.system, _, position, _ = self.feed.query("IDENTIFY_SYSTEM")[0]
        self.server_position = lsn_number(position)

    def _disconnect(self) -> None:
        while self._links:
            self._links.pop().close()

    def close(self) -> None:
        self._disconnect()
        if self.published is not None:
            with suppress(ConnectionError, ServerError), closing(Link(self.parameters)) as link:
                slots.unpublish(link, self.published, self.temporary)

    def sample_targets(self, skips: bool) -> list[Any]:
        target = self.roles.target
        self._check_readable(self.roles.needed())
        query = "{} WHERE {} IS NOT NULL LIMIT {}"
        found = self.link.query(query, self.table.select([target]), sql.Identifier(target), SAMPLE)
        base = self.table.columns[target].base
        values = (decoder_of(base)(row[0].encode()) for row in found)
        return [value for value in values if value is not None and value == value]

    def targets_measure(self) -> bool:
        return self.table.type_of(self.roles.target).measures

    def attach(self, mirror: Mirror) -> None:
        self.mirror = mirror
        if mirror.path is None:
            self.origin = {}  # the slot belongs to the model's file, which this run will not save
        if self.origin:
            _check_columns(self.table, mirror.feature_names() or [])
        self._select()
        was = self.request.position
        if was.get("oid", self.table.oid) != self.table.oid and was["table"] != self.title:
            mirror.scores.ledger.clear()  # the same keys now name other rows
        mirror.on_adopting = self._expect
        if self.origin and mirror.path is not None:
            progress, bookmark = self.progress, Bookmark(mirror.path, self.origin["slot"])
            progress.applied = progress.saved = bookmark.read(progress.in_file)
            try:
                return self._resume()
            except Stale as cause:
                self._mark_stale(cause)
        self._prepare()

    def _select(self) -> None:
        self.selection = select(
            self.table, self.roles, self.request, self.mirror, bool(self.origin)
        )
        self.roles = self.selection.roles
        self.mirror.empty_twin(self.selection.types())  # checks categorical_features

    def _expect(self) -> None:
        self.selection.expected = self.mirror.expected(self.roles)

    def _check_readable(self, names: list[str]) -> None:
        try:
            self.link.query("{} LIMIT 0", self.table.select(names))
        except ServerError as error:
            if error.state != NO_PRIVILEGE:
                raise
            raise PermissionError(
                f"{error}; the role must see every row: GRANT SELECT ON {self.table.title}, with "
                "BYPASSRLS if the table has row-level security"
            ) from None

    def _prepare(self) -> None:
        """All that comes before a snapshot."""
        table, origin = self.table, self.origin
        check_changes_are_sent(table, self.roles.key)
        if not self.only:
            check_no_heirs(table)
        safety.check_publishable(table)
        self._check_readable(self.selection.names)
        is_same = table.oid == origin.get("oid")
        self.publication = origin["publication"] if is_same else slots.publication_name(table)
        self.temporary = slots.temporary_name(self.publication)
        if slots.publish(self.link, table, self.publication):
            self.published = self.publication

    def _mark_stale(self, cause: Stale) -> None:
        log.info("%s needs a new snapshot: %s", self.title, cause)
        self.mirror.lag = None
        if self.origin and "stale" not in self.origin:
            self.origin["stale"], self.progress.in_file = str(cause), 0

    def _read_shape(self, link: Link) -> Shape:
        return read_shape(link, self.selection, self.title, self.publication)

    def _take_snapshot(self) -> None:
        """The model stays as it is, and answers, until the last row has been learned."""
        mirror, table, slot, former = self.mirror, self.table, self.temporary, self.origin
        self._save(final=True)  # once the slot has moved, the file must say that it is stale
        log.info("reading %s", table.title)
        try:
            links = self.feed, self.link
            snapshot = read_snapshot(*links, slot, self.selection, mirror, self._read_shape)
            if mirror.path is not None:
                slot = slots.slot_name(self.publication, mirror.path)
                if former and former["slot"] != slot:
                    slots.drop_former(self.feed, former["slot"], self.progress.applied)
                slots.make_lasting(self.feed, self.temporary, slot)
        except ServerError as error:
            if error.state != LIMIT:
                raise
            raise ValueError(
                f"{error}; a snapshot needs two free: see max_replication_slots"
            ) from None
        mirror.adopt(snapshot.twin, snapshot.ledger)
        if mirror.receipts is not None:
            mirror.receipts.add(snapshot.deleted)
        # The rows are now the table's, so no number among them was read from a percent sign.
        mirror.model.metadata_.get("conventions", {}).pop("percent", None)
        progress, self.census = self.progress, snapshot.census
        progress.applied, progress.saved, progress.in_file = snapshot.position, 0, 0
        self.origin = {
            "system": self.system,
            "table": self.title,
            "oid": table.oid,
            "only": self.only,
            "shape": snapshot.shape,
            "publication": self.publication,
            "slot": slot,
        }
        self._save_first(former.get("slot") or self.request.position.get("slot"))
        if former and former["publication"] != self.publication:
            slots.unpublish(self.link, former["publication"], former["slot"])

    def _save_first(self, old: str | None) -> None:
        slot = self.origin["slot"]
        try:
            self._save(final=True)
        except (OSError, ValueError):
            self.origin = {}
            slots.drop_slot(self.feed, slot)
            raise
        if self.mirror.path is None:
            return
        self.published = None
        log.info("the server keeps changes in the slot %s until --drop-slot", slot)
        if old and old != slot and slots.exists(self.link, old):
            log.warning(
                "the model's old slot is still there; unless a copy of the model needs it, run: "
                "SELECT pg_drop_replication_slot('%s')",
                old,
            )

    def _resume(self) -> None:
        position, self.publication = self.progress.applied, self.origin["publication"]
        self._check_table()
        slots.check_slot(self.link, self.origin["slot"], position)
        if position > self.server_position:
            raise ValueError(f"the server was restored to before the model's position; {AFRESH}")
        self._start()
        # Another follower may have moved the slot while this one waited for it.
        slots.check_slot(self.link, self.origin["slot"], position)

    def _start(self) -> None:
        slot, position = self.origin["slot"], sql.SQL(lsn_text(self.progress.applied))
        command = "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names {})"
        arguments = sql.Identifier(slot), position, self.origin["publication"]
        slots.when_free(self.feed, slot, lambda: self.feed.query(command, *arguments))

    def _check_origin(self) -> None:
        origin, table = self.origin, self.table
        if self.system != origin["system"]:
            raise ValueError(f"the model has been following another server; {AFRESH}")
        if table.oid != origin["oid"] and table.title != origin["table"]:
            raise ValueError(
                f"the model has not been following {table.title}, but {origin['table']}; {AFRESH}"
            )
        origin |= {"table": self.title, "only": self.only}

    def _check_table(self) -> None:
        """Look for harm to the table's writers, and for what the stream would not tell of."""
        origin = self.origin
        table = self._find_again()
        if "stale" in origin:
            raise Stale(origin["stale"])
        if table.oid != origin["oid"]:
            raise Stale("another table has taken its name")
        check_changes_are_sent(table, self.roles.key)
        if not self.only:
            check_no_heirs(table)
        self.table = self.selection.table = table
        if "shape" not in origin:
            shape = self._read_shape(self.link)
            check_unrecorded(self.link, self.selection, shape, origin)
            origin["shape"] = shape
        self._look()

    def _find_again(self) -> Table:
        """The table as it is now. Raises at what only a person can mend."""
        table, origin = find_again(self.link, self.table.oid, self.title), self.origin
        safety.protect_writers(self.link, table)
        safety.check_not_standby(self.link)
        if origin:
            self._check_origin()
            _check_columns(table, self.selection.names)
        if table.oid == origin.get("oid"):
            slots.check_published(self.link, table, origin["publication"])
        return table

    def _look(self) -> None:
        check_shape(self._read_shape(self.link), self.origin["shape"], self.table.partitioned)

    def _save(self, final: bool = False) -> None:
        """After a `final` save, the model's file is enough to resume from, wherever it is moved."""
        progress, mirror = self.progress, self.mirror
        mirror.postpone()
        if not self.origin or progress.torn:
            return
        if progress.in_file == progress.applied and not mirror.has_changed():
            return
        if mirror.path is None:
            mirror.save(self.roles, dict, final)
        elif final or mirror.has_changed():
            mirror.save(self.roles, self._position, final)
            progress.in_file = progress.applied
            Bookmark(mirror.path, self.origin["slot"]).remove()
        elif progress.saved != progress.applied:
            Bookmark(mirror.path, self.origin["slot"]).write(progress.in_file, progress.applied)
        progress.saved = progress.applied

    def _position(self) -> dict[str, Any]:
        position = self.origin | {"lsn": lsn_text(self.progress.applied)}
        if self.request.features or self.request.position.get("features"):
            position["features"] = self.selection.features
        return position | ({} if self.census is None else {"keys": list(self.census.keys)})

    def _confirm(self) -> None:
        """Let the server discard its log up to the position that is saved.

        A client that reports no saved position is never made a synchronous standby. So the report
        is taken back at once, which leaves the slot where it is, and then no commit can come to
        wait for the follower when the server's settings change.
        """
        safety.check_not_standby(self.link)
        self.feed.write(status_update(self.progress.applied, self.progress.saved))
        self.feed.write(status_update(self.progress.applied))

    def _save_and_confirm(self) -> None:
        self._save()
        self._confirm()

    def run(self) -> None:
        try:
            with suppress(Stopped):
                self._follow()
            if "stale" in self.origin:
                log.warning("the model is as it was before that; the next run takes the snapshot")
        finally:
            if self.origin and not self.progress.torn:
                self.mirror.forget_all()
            self._save(final=True)
            if self.origin and "stale" not in self.origin and self._links:
                with suppress(ConnectionError, Stopped, ValueError):
                    self._confirm()
            self._publish()

    def _publish(self) -> None:
        if self.origin and not self.progress.torn:
            self.mirror.publish(self.roles, at_once=True)

    def _follow(self) -> None:
        pause = FIRST_PAUSE
        while True:
            connected = time.monotonic()
            try:
                if not self._links:
                    self._reconnect()
                if not self.origin or "stale" in self.origin:
                    self._take_snapshot()
                    self._publish()
                    self._start()
                return self._stream()
            except Stale as cause:
                self._disconnect()
                self._mark_stale(cause)
                pause = FIRST_PAUSE
            except ConnectionError as error:
                self._disconnect()
                if self.origin and self.mirror.path is None:
                    self.origin["stale"] = "its temporary slot ended with the connection"
                self._publish()
                self._save()
                self.mirror.lag = None
                if time.monotonic() - connected > 2 * LONGEST_PAUSE:
                    pause = FIRST_PAUSE
                log.warning("%s; trying again in %.1f s", error, pause)
            if self._rest(pause):
                return
            pause = min(2 * pause, LONGEST_PAUSE)

    def _rest(self, seconds: float) -> bool:
        """Wait, but go on forgetting, which needs no server. Says whether to stop."""
        end = time.monotonic() + seconds
        while not self.stopping.wait(POLL) and time.monotonic() < end:
            self.mirror.forget_some()
        return self.stopping.is_set()

    def _reconnect(self) -> None:
        self._connect()
        if self.origin and "stale" not in self.origin:
            self._resume()
            log.info("connected again")
        else:
            self.table = self._find_again()
            self._select()
            self._prepare()

    def _stream(self) -> None:
        state = self.selection, self.mirror, self.progress, self.census
        stream = Stream(self.feed, self.link, *state, self._save_and_confirm, self._look)
        try:
            if self.origin.get("partitions"):  # only a position that had no shape has this entry
                stream.run(self._check_table, self.server_position)
                if self.stopping.is_set():
                    return
                check_row_count(self.link, self.selection, self.mirror.handle.n_rows)
                del self.origin["partitions"]
            stream.run(self._check_table, self.goal)
        except ServerError as error:
            self._check_table()
            slots.check_slot(self.link, self.origin["slot"], self.progress.applied)
            raise ValueError(f"{error}; {AFRESH}") from None


def _check_columns(table: Table, names: list[str]) -> None:
    """A model without the column would refuse the requests that are made of this one."""
    for name in names:
        if name not in table.columns:
            raise ValueError(
                f"the column {name!r} of {table.title} was dropped or renamed; {AFRESH}"
            )
