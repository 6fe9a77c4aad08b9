"""A model that changes are applied to, with its file and its running figures."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sapwood.feeds.changes import Change, Key, Roles, Row, log
from sapwood.store.interface import KeyedHandle
from sapwood.store.keys import Keys
from sapwood.table.cells import Kind
from sapwood.table.forms import Form

MAX_SKIPS_LOGGED = 10
SKIP_HINT = " (--skip-malformed passes over it)"


@dataclass(frozen=True)
class Status:
    """How a run is going.

    `events` were applied and `skipped` were malformed; the model holds `rows`. `lag` is the age in
    seconds of the last change when it was applied: 0 with nothing left to read, None if unknown.
    `accuracy`, or `mae` for a regressor, is from predicting each row just before it joins.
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
        model: Any,
        path: str | os.PathLike[str] | None,
        save_every: float,
        skips: bool,
        write: Callable[[Any, Any], None] = lambda model, path: model.save(path),
    ) -> None:
        self.model, self.path, self.save_every, self.skips = model, path, save_every, skips
        self._write = write
        self.events = self.skipped = self.tested = 0
        self.loss = 0.0
        self.lag: float | None = None
        self.next_save = time.monotonic() + save_every

    def status(self) -> Status:
        loss = self.loss / self.tested if self.tested else None
        classifies = self.model._classifies
        return Status(
            events=self.events,
            skipped=self.skipped,
            rows=0 if self.model._core is None else self.model.n_rows_,
            lag=self.lag,
            accuracy=1 - loss if classifies and loss is not None else None,
            mae=None if classifies else loss,
        )

    def holds(self, key: Key | None) -> bool:
        core = self.model._core
        if key is None or core is None:
            return False
        with core.lock:
            return bool(core.find(Keys([key]))[0])

    def held(self, key: Key | None) -> tuple[Row, Any] | None:
        return KeyedHandle(self.model).row(key) if self.holds(key) else None

    def check(self, change: Change) -> None:
        """Raise what `apply` would."""
        if change.y is not None:
            KeyedHandle(self.model).check_one(change.x, change.y, change.key, change.time)

    def apply(self, change: Change) -> None:
        """A change that is refused changes nothing."""
        model = self.model
        gone, key, x, y, when = change
        if y is None:
            if model._core is not None:
                self._remove(gone, key)
        elif gone is None or model._core is None:
            self._hold(key, x, y, when)
        else:
            with model._locked():
                self.check(change)
                if KeyedHandle(model).discard_one(gone):
                    KeyedHandle(model).upsert_one(
                        x, y, key, when
                    )  # not tested: it was learned before
                else:
                    self._hold(key, x, y, when)
        self.events += 1

    def _remove(self, gone: Key | None, key: Key | None) -> None:
        if key is not None:
            KeyedHandle(self.model).discard_one(key)
        if gone is not None:
            KeyedHandle(self.model).discard_one(gone)
        elif key is None:
            self.model.clear()

    def _hold(self, key: Key | None, x: Row | None, y: Any, when: Any) -> None:
        model = self.model
        # A row that is held would be predicted from its own label.
        joins = not self.holds(key)
        guess = model.predict_one(x) if joins and model._core and len(model._core.rows) else None
        KeyedHandle(model).upsert_one(x, y, key, when)
        if joins and (model._classifies or guess is not None):
            self.loss += guess != y if model._classifies else abs(guess - y)
            self.tested += 1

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
        self.model.metadata_.update(roles.metadata(), feed=position)
        if self.path is not None:
            self._write(self.model, self.path)
        self.postpone()

    def postpone(self) -> None:
        self.next_save = time.monotonic() + self.save_every


def empty_like(
    model: Any, names: Sequence[str], forms: Mapping[str, Form], kinds: Sequence[Kind] = ()
) -> Any:
    """A model with the same parameters and no rows, whose columns are in the table's order."""
    empty = type(model)(**model.get_params(deep=False))
    core = empty._new_core()
    core.schema.define(list(names))
    for column, name in enumerate(names):
        if name in forms:
            core.schema.set_kind(column, Kind.NUMBER, forms[name])
    for column, kind in enumerate(kinds):
        core.schema.set_kind(column, kind)
    empty._core = core
    return empty


def check_window(model: Any, roles: Roles) -> None:
    if roles.time is None and (model._core or model._new_core()).rows.settings.window_micros:
        raise ValueError("the window is a duration, so name the column of times, with --time")


def saved_position(metadata: dict[str, Any]) -> dict[str, Any]:
    position = metadata.get("feed", {})
    if not isinstance(position, dict):
        raise ValueError('the model\'s metadata_["feed"] is in use for something else')
    return position


def feature_names(model: Any) -> list[Any] | None:
    """None for a model that has no columns yet."""
    return None if model._core is None else list(model._core.schema.names)
