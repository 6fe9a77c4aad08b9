"""A model that changes are applied to, with its file and its running figures."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from sapwood.feeds.changes import Change, Key, Row, Sight, log
from sapwood.feeds.forgetting import Forgetting, Step
from sapwood.feeds.publisher import Publisher
from sapwood.feeds.receipts import Receipts
from sapwood.feeds.scores.ledger import Ledger
from sapwood.feeds.scores.live import LiveScores
from sapwood.persistence.haste import in_haste
from sapwood.persistence.overwriting import OverwriteError
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType

MAX_SKIPS_LOGGED = 10
SKIP_HINT = " (--skip-malformed passes over it)"
SAVING_SHARE, REVIEWING_SHARE = 0.04, 0.01  # of the follower's time
REVIEW_EVERY = 0.1  # the fewest seconds between updates of the model's live figures
# The entries of a model's position that are the mirror's, and not the source's.
_OWN = ("unforgotten", "scores", "receipts", "gives_receipts")


@dataclass(frozen=True)
class Status:
    """How a run is going.

    Attributes
    ----------
    events : int
        How many changes this run has applied.
    skipped : int
        How many malformed events it has passed over.
    rows : int
        How many rows the model holds.
    lag : float or None
        The age in seconds of the last change when it was applied: 0 with nothing left to read,
        None if unknown.
    scores : dict
        The live scores, from predictions that were made before their labels came, as in the
        model's `metadata_["live"]`.
    publishing : str or None
        "pinned" or "held" while new predictors are not published; otherwise None.
    """

    events: int
    skipped: int
    rows: int
    lag: float | None
    scores: dict[str, Any]
    publishing: str | None


class Mirror:
    def __init__(
        self,
        model: KeyedModel[Any],
        path: str | os.PathLike[str] | None,
        save_every: float,
        skips: bool,
        publisher: Publisher | None = None,
        write: Callable[..., None] = lambda model, path, **options: model.save(path, **options),
        receipts: str | os.PathLike[str] | None = None,
    ) -> None:
        self.model, self.path, self.save_every, self.skips = model, path, save_every, skips
        self.handle, self._write = KeyedHandle(model), write
        self.has_window = self.handle.parameters.get("window") is not None
        self.events = self.skipped = 0
        self.can_replay = True  # whether the source can send again what a kill has lost
        self.is_loading = False  # whether rows of an initial load came since the last publication
        self.lag: float | None = None
        self.on_adopting: Callable[[], None] = lambda: None  # the model has another schema object
        self._publisher, self._revision = publisher, 0
        saved = saved_feed(model.metadata_)
        self.forgetting = Forgetting(self.handle, bool(saved.get("unforgotten")))
        self.scores = LiveScores(self.handle, self.has_window, saved.get("scores", {}))
        self._token: str = saved.get("receipts", "")
        self.receipts = None if receipts is None else Receipts(receipts, self._token)
        if receipts is None and saved.get("gives_receipts"):
            log.warning("without --receipts, the rows that this run deletes will get none")
        self._next_review = self._rested = 0.0
        self._reviewed = 0  # the ledger's revision that the model's live figures are of
        self._saved = self._version() if path is not None and os.path.exists(path) else None
        self.postpone()

    def open(self) -> None:
        """Raise now what an output would, when the source may already have been moved on."""
        self._check_may_save()
        if self._publisher is not None:
            self._publisher.begin(self.model)
        if self.receipts is not None:
            self.receipts.open()
            if self.receipts.keys:  # their receipt follows a save
                self.note_change()

    def tending(self) -> AbstractContextManager[None]:
        return nullcontext() if self._publisher is None else self._publisher.tending()

    def close(self) -> None:
        self.forgetting.close()
        if self.receipts is not None:
            self.receipts.close()

    def _version(self) -> object:
        receipts = self.receipts and self.receipts.revision
        return self._model_version(), self.scores.ledger.revision, receipts

    def _model_version(self) -> object:
        # Another thread's `save` or `freeze` may forget the deleted rows, and change no row.
        return self._revision, self.handle.version, self.handle.shows_deleted

    def note_change(self) -> None:
        """Something other than the rows has changed, which the model's file must have."""
        self._saved = None

    def _check_may_save(self) -> None:
        try:
            if self.path is not None:
                self.handle.check_may_save(self.path)
        except OverwriteError:
            raise ValueError(
                f"{os.fspath(self.path or '')} holds another model, or another state of this one; "
                "load that one to resume it, delete it to start again, or save to another file"
            ) from None

    def has_changed(self) -> bool:
        """Whether the model or its scores may differ from those in its file."""
        return self._version() != self._saved

    def status(self) -> Status:
        counts = self.events, self.skipped, self.handle.n_rows
        publishing = None if self._publisher is None else self._publisher.state
        return Status(*counts, self.lag, self.scores.now(), publishing)

    def feature_names(self) -> list[Any] | None:
        """None for a model that has no columns yet."""
        return None if self.handle.schema is None else list(self.handle.schema.features)

    def expected(self, roles: Roles) -> Expected:
        schema = self.handle.schema or self.handle.new_learner().schema
        return Expected(schema, roles, self.model.metadata_)

    def empty_twin(self, columns: Mapping[str, ValueType | None]) -> KeyedHandle:
        """A model with the same parameters and no rows, whose columns are these, in this order."""
        twin = KeyedHandle(type(self.model)(**self.model.get_params(deep=False)))
        learner = twin.new_learner()
        learner.schema.define(list(columns))
        for column, known in enumerate(columns.values()):
            if known is not None:
                learner.schema.set_kind(column, known.kind, known.form)
        twin.replace_learner(learner)
        return twin

    def adopt(self, twin: KeyedHandle, ledger: Ledger | None = None) -> None:
        """Give the model the twin's columns and rows in place of its own, in one step."""
        self.forgetting.cancel()
        self._replace(twin)
        self.scores.ledger = ledger or self.scores.ledger

    def _replace(self, twin: KeyedHandle) -> None:
        with twin.locked() as learner:
            self.handle.replace_learner(learner)
        self._revision += 1
        self.on_adopting()

    def forget_some(self) -> None:
        """Go on with forgetting the deleted rows. Call it between transactions, and when idle."""
        was_fitting = self.forgetting.refit is not None
        if (twin := self.forgetting.advance()) is not None:
            self._replace(twin)
        if self.receipts is not None and was_fitting != (self.forgetting.refit is not None):
            (self.receipts.note_twin if was_fitting else self.receipts.note_refit)()

    def forget_all(self) -> None:
        if self.forgetting.finish():
            self._revision += 1

    def held(self, key: Key | None, target: str) -> Row:
        """The row with this key, its target included; empty if the model does not hold it."""
        found = None if key is None else self.handle.row(key)
        return {} if found is None else {**found[0], target: found[1]}

    def check(self, change: Change) -> None:
        """Raise what `apply` would."""
        if change.y is not None:
            self.handle.check_one(change.x, change.y, change.key, change.time, change.weight)

    def apply(self, change: Change, sight: Sight) -> None:
        """A change that is refused changes nothing."""
        handle, ledger, gone, key = self.handle, self.scores.ledger, change.gone, change.key
        guess = ledger.guess(handle, change, sight)
        if self.receipts is not None and key is None and gone is None:
            self.receipts.add(self.held_keys())
        if not _make(change, handle) and (key is None or gone is not None):
            self._owe()
        if self.forgetting.refit is not None:
            self.forgetting.refit.missed.append(partial(_make, change))
        ledger.record(handle, change, guess, sight)
        if self.receipts is not None and gone is not None:
            self.receipts.add([gone])
        self.events += 1

    def held_keys(self) -> list[Key]:
        if not self.handle.n_rows:
            return []
        with self.handle.locked() as learner:
            keys = learner.rows.read()[0]
        return keys if isinstance(keys, list) else keys.tolist()

    def remove(self, keys: list[Key]) -> None:
        """Apply one event that deletes these rows, and maybe any that wait for a label."""
        if held := list(filter(self.handle.holds, keys)):
            self._do(lambda handle: handle.model.delete(held))
        self._owe()
        for key in keys:
            self.scores.ledger.remove(key)
        self.scores.ledger.drop_waiting()
        if self.receipts is not None:
            self.receipts.add(keys)
        self.events += 1

    def expire(self, when: Any) -> None:
        self._do(lambda handle: handle.model.expire(when))

    def _do(self, step: Step) -> None:
        step(self.handle)
        if self.forgetting.refit is not None:
            self.forgetting.refit.missed.append(step)

    def _owe(self) -> None:
        """A deleted row that had left the window may still show in the splits."""
        if self.has_window and not self.forgetting.owed and self.handle.schema is not None:
            self.forgetting.owed = True
            self._revision += 1

    def refuse(self, place: str, cause: object) -> None:
        """Stop at a malformed event, or count it."""
        if not self.skips:
            raise ValueError(f"{place}: {cause}{SKIP_HINT}") from None
        self.skipped += 1
        if self.skipped <= MAX_SKIPS_LOGGED:
            more = "; any more are only counted" if self.skipped == MAX_SKIPS_LOGGED else ""
            log.warning("skipped %s: %s%s", place, cause, more)

    def due(self) -> bool:
        return time.monotonic() >= self.next_save

    def save(self, roles: Roles, position_of: Callable[[], dict[str, Any]], final: bool) -> None:
        """Put the position in the model, and the model in its file."""
        began, metadata, receipts = time.monotonic(), self.model.metadata_, self.receipts
        self._remember(roles)
        self._review()
        position, version = position_of(), self._version()  # another thread may refresh meanwhile
        if receipts is not None:
            if self.forgetting.is_done:
                receipts.note_all_forgotten()
            self._token = receipts.before_saving()
        own = self.forgetting.is_unpaid, self.scores.state(), self._token, receipts is not None
        metadata["feed"] = position | {n: each for n, each in zip(_OWN, own, strict=True) if each}
        if self.path is not None:
            with in_haste(not final):
                self._write(self.model, self.path, forget=False)  # or each save could cost a fit
        if receipts is not None:
            receipts.after_saving(self._token, position.get("lsn", position.get("line")))
        self._saved = version
        if not final and self.can_replay:
            self._rested = began + (time.monotonic() - began) / SAVING_SHARE
        self.postpone()

    def publish(self, roles: Roles, at_once: bool = False) -> None:
        """Update the live figures, the predictor and the receipts. Call it between transactions."""
        publisher = None if self.handle.schema is None else self._publisher
        if not (at_once or publisher is None or publisher.due()):
            return
        if at_once or time.monotonic() >= self._next_review:
            self._review()
        if publisher is not None:
            self._remember(roles)
            publisher.publish(self.model, (self._model_version(), self._reviewed), self.is_loading)
            self.is_loading = False
        if self.receipts is None or not self.receipts.are_ready or self.path is None:
            return
        if publisher is None:
            self.receipts.issue(self.path, None, None)
        elif publisher.is_current:  # a pinned or held predictor still shows the rows
            self.receipts.issue(self.path, publisher.digest, publisher.kept_until())

    def _review(self) -> None:
        began = time.monotonic()
        self.scores.review()
        if self._reviewed != self.scores.ledger.revision:
            self._drop_saved_waiting()
        self._reviewed = self.scores.ledger.revision
        least = REVIEW_EVERY if self._publisher is None else 0.0  # a publisher has its own timer
        self._next_review = began + max((time.monotonic() - began) / REVIEWING_SHARE, least)

    def _drop_saved_waiting(self) -> None:
        """Once outdated, the waiting rows of the last save would only double the memory."""
        feed = saved_feed(self.model.metadata_)
        if "waiting" in (scores := feed.get("scores", {})):
            scores = {name: entry for name, entry in scores.items() if name != "waiting"}
            self.model.metadata_["feed"] = feed | {"scores": scores}

    def _remember(self, roles: Roles) -> None:
        metadata = self.model.metadata_
        if "columns" not in metadata:  # or it would pass for a model whose files went unrecorded
            metadata.setdefault("conventions", {})
        metadata.update(roles.metadata())

    def postpone(self) -> None:
        self.next_save = max(time.monotonic() + self.save_every, self._rested)


def _make(change: Change, handle: KeyedHandle) -> bool:
    """Make a change to the rows. Says whether the one that is `gone` was held."""
    gone, key, x, y, when, weight = change
    if key is None and gone is None:
        handle.model.clear()
    elif key is None or y is None:  # a row without a label is not held
        if key is not None:
            handle.discard_one(key)
        return gone is not None and handle.discard_one(gone)
    elif gone is None or not handle.holds(gone):
        handle.upsert_one(x, y, key, when, weight)
    else:
        with handle.locked():
            handle.check_one(x, y, key, when, weight)
            handle.discard_one(gone)
            handle.upsert_one(x, y, key, when, weight)
        return True
    return False


def saved_position(metadata: dict[str, Any]) -> dict[str, Any]:
    """A copy of what the source has saved in a model."""
    return {name: entry for name, entry in saved_feed(metadata).items() if name not in _OWN}


def saved_feed(metadata: dict[str, Any]) -> dict[str, Any]:
    position = metadata.get("feed", {})
    if not isinstance(position, dict):
        raise ValueError('the model\'s metadata_["feed"] is in use for something else')
    return position
