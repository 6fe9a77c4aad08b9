"""Which rows wait for a label, and which have been scored. A row is in at most one of the two."""

import base64
import enum
import math
import struct
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from sapwood.evaluation.metrics import Outcomes
from sapwood.feeds.changes import UNCHANGED, Change, Key
from sapwood.feeds.scores.answers import Answers
from sapwood.feeds.scores.leaks import changed_between, group_for, marks_of
from sapwood.feeds.scores.waiting import DIGEST, Wait, Waiting, digest_of
from sapwood.store.interface import KeyedHandle

MOST_SCORED = 10_000

# A scored row is these fields and then its answer. `after` is NaN unless the row waited. It is
# then the answer for the row as it was when its label came, which `leaks.py` compares.
_FIELDS = [("truth", "<f8"), ("after", "<f8"), ("group", "<u2"), ("changed", "<u2")]
_HEAD = struct.Struct("<ddHH")


class Sight(enum.Enum):
    """What a source knows of the row in a change."""

    NEW = "it was just inserted"
    UPDATED = "it was there before"
    READ = "a snapshot found it, so its label may be old"
    MOVED = "it is the row deleted last, under another key"
    REPLAYED = "the event may have been applied before"


class Guess(NamedTuple):
    """What must be found out before the model takes a change."""

    is_held: bool
    answer: bytes


class Ledger:
    """`revision` counts all changes, and `scorings` those to the scored rows."""

    def __init__(self, classifies: bool, has_window: bool, labels: Iterable[Any] = ()) -> None:
        self.answers, self.has_window = Answers(classifies, list(labels)), has_window
        self.revision = self.scorings = 0
        self.clear()

    def clear(self) -> None:
        self.waiting = Waiting(len(self.answers.none))
        self.scored = OrderedDict[bytes, bytes]()
        self._last_gone: tuple[Wait | None, bytes | None] = None, None
        self.revision, self.scorings = self.revision + 1, self.scorings + 1

    def knows(self, key: Key | None) -> bool:
        if key is None or not (self.scored or self.waiting.count):
            return False
        return (digest := digest_of(key)) in self.scored or self.waiting.get(digest) is not None

    def remove(self, key: Key) -> bool:
        """Says whether anything was known of the row."""
        digest = digest_of(key)
        wait, entry = self.waiting.get(digest, remove=True), self.scored.pop(digest, None)
        self._last_gone = wait, entry
        self.revision += bool(wait or entry)
        self.scorings += bool(entry)
        return bool(wait or entry)

    def remove_with_waiting(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self.remove(key)
        self.waiting = Waiting(len(self.answers.none))
        self.revision += 1

    def guess(self, handle: KeyedHandle, change: Change) -> Guess:
        """A row that is held, under this key or its old one, would be predicted from its label."""
        gone, key, x, *_ = change
        if key is None or x is None:
            return Guess(False, self.answers.none)
        is_held = handle.holds(key) or (gone is not None and handle.holds(gone))
        return Guess(is_held, self.answers.none if is_held else self.answers.ask(handle.model, x))

    def record(self, handle: KeyedHandle, change: Change, guess: Guess, sight: Sight) -> None:
        """Take note of a change that the model has accepted."""
        gone, key, _, y, _, _ = change
        if gone is not None:
            self.remove(gone)
        if key is None:
            return self.clear() if gone is None else None
        digest = digest_of(key)
        wait = self.waiting.get(digest, remove=True)
        if gone is not None or sight is Sight.MOVED:
            self.scored.pop(digest, None)
            (wait, entry), self._last_gone = self._last_gone, (None, None)
            if entry is not None:
                self.scored[digest] = entry
        self.revision += wait is not None
        if y is None:
            self._wait(handle, digest, change, wait, guess, sight)
        elif wait is not None:
            self._score_waiting(handle, digest, change, wait, guess)
        elif (entry := self.scored.get(digest)) is not None:
            if (truth := self.answers.truth(handle, y)) != _HEAD.unpack_from(entry)[0]:
                self._score(digest, truth, entry[_HEAD.size :])
        elif sight is Sight.NEW and not guess.is_held:
            self._score(digest, self.answers.truth(handle, y), guess.answer)

    def _wait(
        self,
        handle: KeyedHandle,
        digest: bytes,
        change: Change,
        wait: Wait | None,
        guess: Guess,
        sight: Sight,
    ) -> None:
        x = change.x or {}
        if (entry := self.scored.pop(digest, None)) is not None:
            self.scorings += 1
            wait = Wait(True, 0, b"", entry[_HEAD.size :])  # it is scored again by its first answer
        elif guess.is_held:
            wait = Wait(True, 0, b"", self.answers.none)
        elif wait is None and (
            sight is Sight.REPLAYED or (sight is Sight.UPDATED and self.has_window)
        ):
            return  # it may have been learned, and have left the window since
        elif UNCHANGED in x.values():  # a large value was not sent, so it cannot be predicted
            wait = wait or Wait(False, 0, b"", self.answers.none)
        elif wait is None or not wait.was_learned:
            features = [] if handle.schema is None else handle.schema.features
            group = group_for(digest, features)
            wait = Wait(False, group, marks_of(x, features, group), guess.answer)
        self.waiting.add(digest, wait)
        self.revision += 1

    def _score_waiting(
        self, handle: KeyedHandle, digest: bytes, change: Change, wait: Wait, guess: Guess
    ) -> None:
        answers = self.answers
        truth = answers.truth(handle, change.y)
        if wait.was_learned and wait.answer.rstrip(b"\0") == answers.none:
            return
        if wait.was_learned or guess.answer == answers.none or handle.schema is None:
            return self._score(digest, truth, wait.answer)
        marks = marks_of(change.x or {}, handle.schema.features, wait.group)
        after, changed = answers.given_to(guess.answer, truth), changed_between(wait.marks, marks)
        self._score(digest, truth, wait.answer, after, wait.group, changed)

    def _score(
        self,
        digest: bytes,
        truth: float,
        answer: bytes,
        after: float = math.nan,
        group: int = 0,
        changed: int = 0,
    ) -> None:
        """A row without an answer is kept too, so that it is known if its event comes again."""
        self.scored[digest] = _HEAD.pack(truth, after, group, changed) + answer
        if len(self.scored) > MOST_SCORED:
            self.scored.popitem(last=False)
        self.revision, self.scorings = self.revision + 1, self.scorings + 1

    def after_snapshot(self, twin: KeyedHandle, changes: Iterable[Change]) -> "Ledger":
        """The ledger for a model that has learned the table afresh.

        `changes` has the table's rows that lack a label, and those that this ledger `knows`.
        """
        new = Ledger(self.answers.classifies, self.has_window, self.answers.labels)
        # The columns may be others now, so what was noted of their changes is dropped.
        for digest, entry in self.scored.items():
            new._score(digest, _HEAD.unpack_from(entry)[0], entry[_HEAD.size :])
        deleted, learned = set(self.scored), Guess(False, new.answers.none)
        for change in changes:
            assert change.key is not None
            deleted.discard(digest := digest_of(change.key))
            if (wait := self.waiting.get(digest)) is not None:
                new.waiting.add(digest, wait)
            guess = new.guess(twin, change) if change.y is None else learned
            with suppress(TypeError, ValueError):  # a row that was skipped as malformed
                new.record(twin, change, guess, Sight.READ)
        for digest in deleted:
            new.scored.pop(digest, None)
        new.revision, new.scorings = self.revision + new.revision, self.scorings + new.scorings
        return new

    def table(self) -> Outcomes:
        """The scored rows, oldest first. Another thread may call this."""
        return self._table(list(self.scored.values()))

    def _table(self, entries: list[bytes]) -> Outcomes:
        answers = self.answers
        width = max(len(answers.labels), 1)
        dtype = np.dtype([*_FIELDS, ("answer", answers.dtype, (width,))])
        return np.array(entries, f"S{dtype.itemsize}").view(dtype)  # which pads them with zeros

    def state(self) -> dict[str, Any]:
        """The waiting rows are an array, since as text they would be copied several times."""
        scored = {"keys": b"".join(self.scored), "rows": self.table().tobytes()}
        state: dict[str, Any] = {n: base64.b64encode(data).decode() for n, data in scored.items()}
        state["labels"] = list(self.answers.labels)
        return state | ({"waiting": list(self.waiting.state())} if self.waiting.count else {})

    @classmethod
    def restored(cls, state: dict[str, Any], classifies: bool, has_window: bool) -> Self:
        ledger = cls(classifies, has_window, state["labels"])
        keys, rows = (base64.b64decode(state[name]) for name in ("keys", "rows"))
        size = ledger.table().itemsize
        digests = [keys[at : at + DIGEST] for at in range(0, len(keys), DIGEST)]
        entries = [rows[at : at + size] for at in range(0, len(rows), size)]
        ledger.scored.update(zip(digests, entries, strict=True))
        if "waiting" in state:
            ledger.waiting.restore(*state["waiting"])
        return ledger
