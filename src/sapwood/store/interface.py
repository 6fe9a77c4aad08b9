"""What the layers above may also ask of a model that holds its rows."""

from typing import Any

from sapwood.model.interface import Handle
from sapwood.store.base import KeyedModel
from sapwood.store.keyed import KeyedLearner
from sapwood.store.keys import Keys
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
        return (self.model._core or self.new_learner()).rows.settings.window_micros > 0

    @property
    def key_type(self) -> type[int] | type[str] | None:
        """The type of all the keys held; None if there are none, or some of each."""
        texts = 0 if self.model._core is None else self.model._core.rows.text_keys
        return None if not self.n_rows or 0 < texts < self.n_rows else str if texts else int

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

    def upsert(self, X: Any, y: Any, weights: Any, keys: Any, times: Any) -> tuple[int, int, int]:
        """As the model's `upsert`, but gives how many rows were added, replaced and unchanged."""
        return self.model._upsert(X, y, weights, keys, times)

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

    def replace_learner(self, learner: KeyedLearner) -> None:
        """Put another learner of the same parameters in the model, in one step."""
        self.model._core = learner
