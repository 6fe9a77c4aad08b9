"""Follows a table: a snapshot, then the stream from that point, across lost connections."""

import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from psycopg import sql

from sapwood.feeds.changes import log
from sapwood.feeds.mirror import Mirror
from sapwood.feeds.postgres import safety, slots
from sapwood.feeds.postgres.bookmark import Bookmark
from sapwood.feeds.postgres.link import (
    LIMIT,
    NO_PRIVILEGE,
    Link,
    ServerError,
    Stopped,
    parse_url,
)
from sapwood.feeds.postgres.partitions import Partitions
from sapwood.feeds.postgres.pgoutput import lsn_number, lsn_text, status_update
from sapwood.feeds.postgres.selection import Selection
from sapwood.feeds.postgres.snapshot import read_snapshot
from sapwood.feeds.postgres.stream import Progress, Stream
from sapwood.feeds.postgres.table import (
    AFRESH,
    Table,
    changed_column,
    check_changes_are_sent,
    find_again,
    find_table,
    require,
    with_key,
)
from sapwood.feeds.postgres.values import decoder_of
from sapwood.feeds.source import SAMPLE, Request
from sapwood.table.wording import listed

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 10.0  # seconds between attempts to connect again
_POSITION = """
    SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
    ELSE pg_current_wal_flush_lsn() END
"""


class PostgresSource:
    """A table on a server, over two connections: `link` runs queries, and `feed` replicates.

    `origin` names the server, the table and the slot that the model's position belongs to. It is
    empty until there is a snapshot.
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
        self.partitions = Partitions(self.origin)
        self.published: str | None = None  # a publication of this run's that no saved model needs
        self._links: list[Link] = []
        try:
            self._connect()
            if request.table is None:
                self.table = find_again(self.link, saved["oid"], saved["table"])
            else:
                self.table = find_table(self.link, request.table)
            safety.protect_writers(self.link, self.table)
            if self.origin:
                self._check_columns(self.table)
            self.roles = with_key(self.table, request.roles)
        except BaseException:
            self.close()
            raise
        if request.watch is False:
            self.progress.goal = self.server_position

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
        features = self._choose_features()
        self.selection = Selection(self.table, self.roles, features, mirror.expected(self.roles))
        mirror.empty_twin(self.selection.types())  # checks categorical_features
        if self.origin and mirror.path is not None:
            progress, bookmark = self.progress, Bookmark(mirror.path, self.origin["slot"])
            progress.applied = progress.saved = bookmark.read(progress.in_file)
            self._resume()
        else:
            self._prepare()

    def _choose_features(self) -> list[str]:
        table, roles = self.table, self.roles
        known = None if self.request.resnapshot else self.mirror.feature_names()
        if self.mirror.handle.schema is None:
            require(table, roles.drop, sent=False)
        usable = roles.features(list(table.columns))
        if known is None:
            if generated := [name for name in usable if table.columns[name].generated]:
                log.warning("left out %s: a generated column is not replicated", listed(generated))
            features = [name for name in usable if name not in generated]
            if not features:
                raise ValueError(f"{table.title} has no column left to predict from")
            return features
        require(table, known)
        if taken := [name for name in known if name not in usable]:
            raise ValueError(f"the model uses {listed(taken)} as a feature; {AFRESH}")
        if not self.origin:  # it was fitted without the other columns, so they are not news
            self.roles = replace(roles, drop=(*roles.drop, *(n for n in usable if n not in known)))
        return known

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
        check_changes_are_sent(self.table, self.roles.key)
        safety.check_publishable(self.table)
        self._check_readable(self.selection.names)
        if not self.table.indexes_on(self.roles.key):
            log.warning(
                "%s has no unique index: rows that share it count as one", listed(self.roles.key)
            )
        self.publication = slots.publication_name(self.table)
        self.temporary = slots.temporary_name(self.publication)
        if slots.publish(self.link, self.table, self.publication):
            self.published = self.publication

    def _take_snapshot(self) -> None:
        mirror, table, slot = self.mirror, self.table, self.temporary
        log.info("reading %s", table.title)
        member = slots.membership(self.link, table, self.publication)
        try:
            twin, position = read_snapshot(self.feed, slot, self.selection, mirror)
            if mirror.path is not None:
                slot = slots.slot_name(self.publication, mirror.path)
                slots.make_lasting(self.feed, self.temporary, slot)
        except ServerError as error:
            if error.state != LIMIT:
                raise
            raise ValueError(
                f"{error}; a snapshot needs two free: see max_replication_slots"
            ) from None
        mirror.adopt(twin)
        # The rows are now the table's, so no number among them was read from a percent sign.
        mirror.model.metadata_.get("conventions", {}).pop("percent", None)
        self.progress.applied, self.progress.saved, self.progress.in_file = position, 0, 0
        self.origin = {
            "system": self.system,
            "table": table.title,
            "oid": table.oid,
            "columns": self.selection.signature(),
            "publication": self.publication,
            "membership": member,
            "slot": slot,
        }
        self.partitions = Partitions({})
        self.partitions.see(table, position)
        self._save_first()

    def _save_first(self) -> None:
        slot, old = self.origin["slot"], self.request.position.get("slot")
        try:
            self._save(final=True)
        except OSError:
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
        position = self.progress.applied
        self._check_table()
        self.partitions.see(self.table, self.server_position)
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

    def _check_columns(self, table: Table) -> None:
        origin = self.origin
        if self.system != origin["system"]:
            raise ValueError(f"the model has been following another server; {AFRESH}")
        if table.oid != origin["oid"]:
            other = "an earlier table of that name" if table.title == origin["table"] else None
            raise ValueError(
                f"the model has not been following {table.title}, but "
                f"{other or origin['table']}; {AFRESH}"
            )
        for name, signature in origin["columns"].items():
            if name not in table.columns or table.columns[name].number != signature[0]:
                raise changed_column(table, name, "was dropped or renamed")
            if table.columns[name].signature() != signature:
                raise changed_column(table, name, "changed its type")

    def _check_table(self) -> None:
        """Look for harm to the table's writers, and for what the stream would not tell of."""
        origin = self.origin
        table = find_again(self.link, origin["oid"], origin["table"])
        safety.protect_writers(self.link, table)
        safety.check_not_standby(self.link)
        self._check_columns(table)
        if slots.membership(self.link, table, origin["publication"]) != origin["membership"]:
            raise ValueError(
                f"the publication {origin['publication']} was dropped or altered, so changes "
                f"may be missing; {AFRESH}"
            )
        check_changes_are_sent(table, self.roles.key, f"; then {AFRESH}")
        self.table = self.selection.table = table

    def _check_again(self) -> None:
        self._check_table()
        if self.table.partitioned:
            self.partitions.see(self.table, lsn_number(self.link.query(_POSITION)[0][0]))

    def _save(self, final: bool = False) -> None:
        """After a `final` save, the model's file is enough to resume from, wherever it is moved."""
        progress, mirror = self.progress, self.mirror
        mirror.postpone()
        if not self.origin or progress.torn or progress.in_file == progress.applied:
            return
        if mirror.path is None:
            mirror.save(self.roles, {})
        elif final or mirror.has_changed():
            position = self.origin | self.partitions.state() | {"lsn": lsn_text(progress.applied)}
            mirror.save(self.roles, position)
            progress.in_file = progress.applied
            Bookmark(mirror.path, self.origin["slot"]).remove()
        elif progress.saved != progress.applied:
            Bookmark(mirror.path, self.origin["slot"]).write(progress.in_file, progress.applied)
        progress.saved = progress.applied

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
        finally:
            self._save(final=True)
            if self.origin and self._links:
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
                if not self.origin:
                    self._take_snapshot()
                    self._publish()
                    self._start()
                return self._stream()
            except ConnectionError as error:
                self._disconnect()
                self._publish()
                self._save()
                self.mirror.lag = None
                if time.monotonic() - connected > 2 * LONGEST_PAUSE:
                    pause = FIRST_PAUSE
                log.warning("%s; trying again in %.1f s", error, pause)
            if self.stopping.wait(pause):
                return
            pause = min(2 * pause, LONGEST_PAUSE)

    def _reconnect(self) -> None:
        self._connect()
        if self.origin and self.mirror.path is not None:
            self._resume()
        else:  # a temporary slot ends with its connection
            self.origin = {}
            self.table = self.selection.table = find_again(
                self.link, self.table.oid, self.table.title
            )
            self._prepare()
        log.info("connected again")

    def _stream(self) -> None:
        stream = Stream(
            self.feed,
            self.link,
            self.selection,
            self.mirror,
            self.progress,
            self.partitions,
            self._save_and_confirm,
        )
        try:
            stream.run(self._check_again)
        except ServerError as error:
            self._check_table()
            slots.check_slot(self.link, self.origin["slot"], self.progress.applied)
            raise ValueError(f"{error}; {AFRESH}") from None
