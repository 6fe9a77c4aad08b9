"""A model that changes are applied to, with its file and its running figures."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sapwood.feeds.changes import Change, Key, Row, log
from sapwood.feeds.forgetting import Forgetting, Step
from sapwood.feeds.publisher import Publisher
from sapwood.persistence.overwriting import OverwriteError
from sapwood.store.base import KeyedModel
from sapwood.store.interface import KeyedHandle
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles
from sapwood.table.types import ValueType

MAX_SKIPS_LOGGED = 10
SKIP_HINT = " (--skip-malformed passes over it)"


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
    accuracy : float or None
        A classifier's share of right answers, from predicting each row just before it joins.
    mae : float or None
        A regressor's mean absolute error on those rows.
    """

    events: int
    skipped: int
    rows: int
    lag: float | None
    accuracy: float | None
    mae: float | None


class Mirror:
    def __init__(
        self,
        model: KeyedModel[Any],
        path: str | os.PathLike[str] | None,
        save_every: float,
        skips: bool,
        publisher: Publisher | None = None,
        write: Callable[..., None] = lambda model, path, **options: model.save(path, **options),
    ) -> None:
        self.model, self.path, self.save_every, self.skips = model, path, save_every, skips
        self.handle, self._write = KeyedHandle(model), write
        self.has_window = self.handle.parameters.get("window") is not None
        self.events = self.skipped = self.tested = 0
        self.loss = 0.0
        self.lag: float | None = None
        self.on_adopting: Callable[[], None] = lambda: None  # the model has another schema object
        self._publisher, self._revision = publisher, 0
        owed = bool(saved_position(model.metadata_).get("unforgotten"))
        self.forgetting = Forgetting(self.handle, owed)
        self._saved = self._version() if path is not None and os.path.exists(path) else None
        self.postpone()

    def _version(self) -> object:
        # Another thread's `save` or `freeze` may forget the deleted rows, and change no row.
        return self._revision, self.handle.version, self.handle.shows_deleted

    def note_change(self) -> None:
        """Something other than the rows has changed, which the model's file must have."""
        self._saved = None

    def check_may_save(self) -> None:
        """Raise now what a save would, when the source may already have been moved on."""
        try:
            if self.path is not None:
                self.handle.check_may_save(self.path)
        except OverwriteError:
            raise ValueError(
                f"{os.fspath(self.path or '')} holds another model, or another state of this one; "
                "load that one to resume it, delete it to start again, or save to another file"
            ) from None

    def has_changed(self) -> bool:
        """Whether the model's rows may differ from those in its file."""
        return self._version() != self._saved

    def status(self) -> Status:
        loss = self.loss / self.tested if self.tested else None
        scores = (1 - loss, None) if self.handle.classifies and loss is not None else (None, loss)
        return Status(self.events, self.skipped, self.handle.n_rows, self.lag, *scores)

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

    def adopt(self, twin: KeyedHandle) -> None:
        """Give the model the twin's columns and rows in place of its own, in one step."""
        self.forgetting.cancel()
        self._replace(twin)

    def _replace(self, twin: KeyedHandle) -> None:
        with twin.locked() as learner:
            self.handle.replace_learner(learner)
        self._revision += 1
        self.on_adopting()

    def forget_some(self) -> None:
        """Go on with forgetting the deleted rows. Call it between transactions, and when idle."""
        if (twin := self.forgetting.advance()) is not None:
            self._replace(twin)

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

    def apply(self, change: Change) -> None:
        """A change that is refused changes nothing."""
        handle, (gone, key, x, y, _, _) = self.handle, change
        # A row that is held, under this key or its old one, would be predicted from its own label.
        joins = y is not None and key is not None and not handle.holds(key)
        joins = joins and (gone is None or not handle.holds(gone))
        guess = self.model.predict_one(x) if joins and handle.n_rows else None
        if not _make(change, handle) and (key is None or gone is not None):
            self._owe()
        if self.forgetting.refit is not None:
            self.forgetting.refit.missed.append(partial(_make, change))
        if joins and (handle.classifies or guess is not None):
            self.loss += guess != y if handle.classifies else abs(guess - y)
            self.tested += 1
        self.events += 1

    def remove(self, keys: list[Key]) -> None:
        """Apply one event that deletes many rows."""
        if held := list(filter(self.handle.holds, keys)):
            self._do(lambda handle: handle.model.delete(held))
        self._owe()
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

    def save(self, roles: Roles, position: dict[str, Any]) -> None:
        """Put the position in the model, and the model in its file."""
        self._remember(roles)
        unforgotten = {"unforgotten": True} if self.forgetting.is_unpaid else {}
        self.model.metadata_["feed"] = position | unforgotten
        if self.path is not None:
            self._write(self.model, self.path, forget=False)  # or each save could cost a fit
        self._saved = self._version()
        self.postpone()

    def publish(self, roles: Roles, at_once: bool = False) -> None:
        """Rewrite the predictor's file if the model has changed. Call it between transactions."""
        publisher = self._publisher
        if (
            publisher is not None
            and (at_once or publisher.due())
            and self.handle.schema is not None
        ):
            self._remember(roles)
            publisher.publish(self.model, self._version())

    def _remember(self, roles: Roles) -> None:
        metadata = self.model.metadata_
        if "columns" not in metadata:  # or it would pass for a model whose files went unrecorded
            metadata.setdefault("conventions", {})
        metadata.update(roles.metadata())

    def postpone(self) -> None:
        self.next_save = time.monotonic() + self.save_every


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
    position = metadata.get("feed", {})
    if not isinstance(position, dict):
        raise ValueError('the model\'s metadata_["feed"] is in use for something else')
    return position
