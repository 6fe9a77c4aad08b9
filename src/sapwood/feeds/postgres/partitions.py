"""Notices rows that come or go with a whole partition, of which the stream says nothing."""

from typing import Any

from sapwood.feeds.changes import log
from sapwood.feeds.postgres.table import AFRESH, Part, Table
from sapwood.table.wording import listed


class Partitions:
    """Compares a table's partitions with those that were seen last, and warns of the differences.

    TRUNCATE gives a partition a new file. If the whole table was truncated, that is in the stream,
    and nothing is amiss. So a new file is judged only once the stream has got that far.
    """

    def __init__(self, position: dict[str, Any]) -> None:
        # Each is by the partition's id, and is None until the table has been seen.
        self._names: dict[str, str] | None = position.get("partitions")
        self._files: dict[str, int] | None = position.get("partition_files")
        # The id of the last transaction that truncated the whole table.
        self._truncated_by: int | None = position.get("truncated_by")
        self._doubted: list[Part] = []  # those with a new file, which wait to be judged
        self._doubted_at = 0

    def state(self) -> dict[str, Any]:
        """The entries for the saved position."""
        files = {"partition_files": self._files, "truncated_by": self._truncated_by}
        return {"partitions": self._names} | (files if self._files else {})

    def see(self, table: Table, server_position: int) -> None:
        """Take in what the catalog said when the server's log had come to this position."""
        parts = {str(part.oid): part for part in table.parts if part.oid != table.oid}
        if (known := self._names) is not None:
            if gone := [name for oid, name in known.items() if oid not in parts]:
                message = "%s lost the partition %s, whose rows stay in the model; %s"
                log.warning(message, table.title, listed(gone), AFRESH)
            if new := [p.name for oid, p in parts.items() if p.attached and oid not in known]:
                message = "%s gained the partition %s, and the model lacks any rows it brought; %s"
                log.warning(message, table.title, listed(new), AFRESH)
        self._names = {oid: part.name for oid, part in parts.items()}

        leaves = {oid: part for oid, part in parts.items() if part.holds_rows}
        files = {oid: part.file for oid, part in leaves.items()}
        if self._files is not None:
            # A partition that was made since the last look began with a file named by its id.
            files |= {oid: part.oid for oid, part in leaves.items() if not part.attached}
            files |= {oid: file for oid, file in self._files.items() if oid in leaves}
        self._files = files
        if not self._doubted:
            self._doubted = [part for oid, part in leaves.items() if part.file != files[oid]]
            self._doubted_at = server_position

    def table_was_truncated(self, xid: int) -> None:
        """The stream has brought a transaction that truncated all the partitions."""
        self._truncated_by = xid

    def judge(self, applied: int) -> None:
        """Warn of the new files that the stream has not explained by this position."""
        if not self._doubted or applied < self._doubted_at:
            return
        assert self._files is not None
        if names := [part.name for part in self._doubted if part.altered_by != self._truncated_by]:
            log.warning(
                "the partition %s was truncated or rewritten, and any rows that it lost stay in "
                "the model; %s",
                listed(names),
                AFRESH,
            )
        self._files |= {str(part.oid): part.file for part in self._doubted}
        self._doubted = []
