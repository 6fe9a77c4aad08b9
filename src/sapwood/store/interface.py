"""What the layers above may also ask of a model that holds its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sapwood.model.interface import Handle
from sapwood.store import window
from sapwood.store.base import KeyedModel
from sapwood.store.checks.inputs import NO_TIME, read_times
from sapwood.store.keyed import KeyedLearner
from sapwood.store.refitting import HeldRows
from sapwood.store.rows import Keys
from sapwood.store.tables import describe_row


class KeyedHandle(Handle[KeyedLearner]):
    model: KeyedModel[KeyedLearner]

    @property
    def n_rows(self) -> int:
        return 0 if self.model._core is None else len(self.model._core.rows)

    @property
    def version(self) -> object:
        """Compare two of these to learn whether any row was added, replaced or deleted between."""
        return None if self.model._core is None else self.model._core.rows.version

    @property
    def needs_times(self) -> bool:
        """Whether the window is a duration."""
        return self.window_micros > 0

    @property
    def window_micros(self) -> int:
        """The length of a window of time; 0 without one."""
        return (self.model._core or self.new_learner()).rows.settings.window_micros

    @property
    def clock(self) -> int | None:
        """Where a window of time ends, in microseconds; None until it has seen a time."""
        if self.model._core is None:
            return self.model._early_clock
        latest = self.model._core.rows.read_window()[1]
        return None if latest == NO_TIME else latest

    @property
    def shows_deleted(self) -> bool:
        """Whether a row was deleted since the model equalled a fresh fit, and so may still show.

        Expiry and upserts do not count.
        """
        return self.model._core is not None and self.model._core.rows.shows_deleted

    @property
    def key_type(self) -> type[int] | type[str] | None:
        """The type of all the keys held; None if there are none, or some of each."""
        texts = 0 if self.model._core is None else self.model._core.rows.text_keys
        return None if not self.n_rows or 0 < texts < self.n_rows else str if texts else int

    @property
    def keys_are_given(self) -> bool | None:
        """Whether the first rows came with keys, and were not numbered. An old file may not say."""
        return None if self.model._core is None else self.model._core.rows.keys_given

    @property
    def is_exact(self) -> bool:
        """`audit().exact`, without the time that the rest of an audit takes."""
        with self.locked() as learner:
            return self.model._is_exact(learner)

    def holds(self, key: int | str) -> bool:
        return self.model._core is not None and self.model._core.holds(key)

    def row(self, key: int | str) -> tuple[dict[Any, Any], Any] | None:
        """The values and the target of the row with this key, if it is held."""
        if not self.n_rows:
            return None
        with self.locked() as learner:
            slot = learner.find(Keys([key]))[0]
            return describe_row(learner.rows, slot) if slot else None

    def fit(self, new: KeyedLearner, X: Any, y: Any, weights: Any, keys: Any, times: Any) -> None:
        """As the model's `fit`, but in this `new_learner`, which another thread may then watch."""
        self.model._fit(new, X, y, weights, keys, times)

    def upsert(self, X: Any, y: Any, weights: Any, keys: Any, times: Any) -> tuple[int, int, int]:
        """As the model's `upsert`, but gives how many rows were added, replaced and unchanged."""
        return self.model._upsert(X, y, weights, keys, times)[1]

    def check_fit_times(self, times: Any) -> None:
        """Raise what `fit` would because of a wrong one among these times."""
        store = self.new_learner().rows
        micros = read_times(times, len(times), store)
        if store.settings.window_micros and micros is not None:
            slots = np.zeros(len(micros), dtype=np.uint32)
            window.check_times(store, micros, self.model._trusted_time(), lambda: slots)

    def upsert_one(self, x: Any, y: Any, key: Any, time: Any = None, weight: float = 1.0) -> None:
        if (learner := self.model._core) is None:
            self.update(lambda first: first.upsert_one(x, y, weight, key, time, False))
        else:
            learner.upsert_one(x, y, weight, key, time, False)

    def check_one(self, x: Any, y: Any, key: Any, time: Any = None, weight: float = 1.0) -> None:
        """Raise what `upsert_one` would, and change nothing."""
        (self.model._core or self.new_learner()).upsert_one(x, y, weight, key, time, True)

    def discard_one(self, key: Any) -> bool:
        """Delete a row; gives whether it was held."""
        return self.model._core is not None and self.model._core.discard_one(key)

    def prepare_refresh(self) -> Callable[[], "KeyedHandle"]:
        """Copy the rows of a fitted model, and give a call that makes a twin of them.

        The twin is what `refresh` would make of the model as it is now. The call never touches the
        model, so it may run in another thread.
        """
        with self.model._inspecting() as learner:
            rows, work, threads = HeldRows(learner), learner.work, learner.threads
            twin = KeyedHandle(type(self.model)(**learner.parameters))

        def refresh() -> KeyedHandle:
            new = twin.new_learner()
            new.threads = threads
            rows.fit(new)
            new.carry_on(rows.latest, work)
            twin.replace_learner(new)
            return twin

        return refresh

    def replace_learner(self, learner: KeyedLearner) -> None:
        """Put another learner of the same parameters in the model, in one step."""
        self.model._core = learner
