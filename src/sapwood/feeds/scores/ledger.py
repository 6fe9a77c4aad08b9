"""The rows that wait for a label and those that have been scored, across snapshots and saves."""

import base64
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from sapwood.evaluation.metrics import Outcomes
from sapwood.feeds.changes import Change, Sight
from sapwood.feeds.scores.labels import Labels
from sapwood.feeds.scores.recording import SCORE_FIELDS, Recorder, digest_of
from sapwood.store.interface import KeyedHandle


class Ledger(Recorder):
    def table(self) -> Outcomes:
        """The scored rows, oldest first. Another thread may call this."""
        entries = list(self.scored.values())
        answer = ("<f8", 1) if self.labels is None else ("<f4", max(len(self.labels.values), 1))
        dtype = np.dtype([*SCORE_FIELDS, ("answer", answer[0], answer[1:])])
        return np.array(entries, f"S{dtype.itemsize}").view(dtype)  # which pads them with zeros

    def _take_scored(self, digests: Iterable[int], table: Outcomes) -> None:
        self.scored.update(zip(digests, (row.tobytes() for row in table), strict=True))

    def after_snapshot(self, twin: KeyedHandle, changes: Iterable[Change]) -> "Ledger":
        """The ledger for a model that has learned the table afresh.

        `changes` has the table's rows that lack a label, and those that this ledger `knows`.
        """
        new, table = (
            Ledger(self.labels and Labels(self.labels.values), self.has_window),
            self.table(),
        )
        table["after"] = math.nan  # the columns may be others now
        new._take_scored(self.scored, table)
        deleted = set(self.scored)
        for change in changes:
            deleted.discard(digest_of(change.key))
            new.copy_waiting(self, change.key)
            guess = new.guess(twin, change, Sight.READ) if change.y is None else None
            with suppress(TypeError, ValueError):  # a row that was skipped as malformed
                new.record(twin, change, guess, Sight.READ)
        for digest in deleted:
            new.scored.pop(digest, None)
        new.revision += self.revision + 1
        new.scorings += self.scorings + 1
        return new

    def state(self) -> dict[str, Any]:
        """The waiting rows are arrays, since as text they would be copied several times."""
        scored = {"keys": np.array([*self.scored], "<u8"), "rows": self.table()}
        state: dict[str, Any] = {
            name: base64.b64encode(array.tobytes()).decode() for name, array in scored.items()
        }
        state |= {} if self.labels is None else {"labels": list(self.labels.values)}
        return state | ({"waiting": self.waiting.state()} if self.waiting.count else {})

    def restore(self, state: dict[str, Any]) -> None:
        keys, rows = (base64.b64decode(state[name]) for name in ("keys", "rows"))
        digests = np.frombuffer(keys, "<u8").tolist()
        self._take_scored(digests, np.frombuffer(rows, self.table().dtype))
        if "waiting" in state:
            self.waiting.restore(state["waiting"])
