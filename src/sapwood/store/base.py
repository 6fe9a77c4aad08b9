"""The calls that every model that holds its rows has."""

from typing import Any, Self, TypeVar

import pyarrow as pa
from numpy.typing import NDArray

from sapwood.model.base import Model
from sapwood.store.inputs import read_keys, read_times
from sapwood.store.keyed import KeyedLearner
from sapwood.store.tables import describe_rows
from sapwood.table.batch import Batch
from sapwood.table.cells import plain, to_microseconds

Keyed = TypeVar("Keyed", bound=KeyedLearner)


def _not_held(key: Any) -> KeyError:
    return KeyError(f"the key {plain(key)!r} is not held")


class KeyedModel(Model[Keyed]):
    """A model that holds its rows, each under a key, and follows any change to them."""

    _forgets = True

    # Adding and replacing

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any = None, times: Any = None
    ) -> Self:
        """Start again from these rows. Keys are integers or strings, by default 0, 1, 2, ..."""
        core = self._new_core()
        self._insert(core, self._read_first(core, X, y, sample_weight), keys, times)
        self._core = core
        return self

    def insert(
        self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any = None, times: Any = None
    ) -> NDArray[Any]:
        """Add rows and return their keys. A key that is already held is a ValueError."""
        return self._update(
            lambda core: self._insert(core, self._read(core, X, y, sample_weight), keys, times)
        )

    def _insert(self, core: Keyed, batch: Batch, keys: Any, times: Any) -> NDArray[Any]:
        checked = core.new_keys(len(batch)) if keys is None else read_keys(keys, len(batch))
        core.put(batch, checked, read_times(times, len(batch)), False)
        return checked.array()

    def upsert(
        self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any, times: Any = None
    ) -> NDArray[Any]:
        """Add or replace rows, in order, and return their keys. An identical row is left alone."""
        checked = read_keys(keys)
        self._upsert(X, y, sample_weight, checked.source, times)
        return checked.array()

    def _upsert(
        self, X: Any, y: Any, sample_weight: Any, keys: Any, times: Any
    ) -> tuple[int, int, int]:
        """Gives how many rows were added, replaced and left unchanged."""

        def change(core: Keyed) -> tuple[int, int, int]:
            batch = self._read(core, X, y, sample_weight)
            return core.put(batch, read_keys(keys, len(batch)), read_times(times, len(batch)), True)

        return self._update(change)

    def learn_one(
        self, x: Any, y: Any, *, weight: float = 1.0, key: Any = None, time: Any = None
    ) -> int | str:
        """Add one row, a dict, a sequence or a 1-D array, and return its key."""
        if (core := self._core) is None:
            return self._update(lambda core: core.learn_one(x, y, weight, key, time))
        return core.learn_one(x, y, weight, key, time)

    # Deleting

    def delete(self, keys: Any, *, missing_ok: bool = False) -> int:
        """Delete rows by key and return how many. An unknown key is a KeyError, by default."""
        checked = read_keys(keys)

        def change(core: Keyed) -> int:
            slots = core.find(checked)
            if not missing_ok:
                if not slots.all():
                    raise _not_held(checked.source[int(slots.argmin())])
                checked.check_distinct(KeyError)
            return core.delete(slots)

        return self._update(change)

    def delete_one(self, key: Any) -> None:
        """Delete one row. An unknown key is a KeyError."""
        if self._core is None or not self._core.discard_one(key):
            raise _not_held(key)

    def delete_rows(self, X: Any, y: Any) -> int:
        """Delete the oldest copy of each row and return how many. An absent row is a KeyError."""
        return self._update(lambda core: core.delete(core.find_copies(self._read(core, X, y))))

    def expire(self, now: Any) -> int:
        """Advance a duration window to `now`, and return how many rows left it."""

        def change(core: Keyed) -> int:
            if not core.rows.settings.window_micros:
                raise ValueError("expire needs a window that is a duration, such as window='30d'")
            return core.expire(to_microseconds(now))

        return self._update(change)

    def clear(self) -> Self:
        """Delete every row. The columns, and until `refresh` the classes, are kept."""
        self._update(KeyedLearner.clear)
        return self

    def refresh(self) -> Self:
        """Retake every stale decision, drop unused classes and categories, and compact.

        The model is then the one that `fit` would make of the same rows.
        """
        self._update(KeyedLearner.refresh)
        return self

    # Reading

    def audit(self) -> Any:
        """Check the model's promises against the rows held now."""
        raise NotImplementedError

    def rows(self) -> pa.Table:
        """The rows held, in order of arrival: `key`, the columns, `target`, `weight`, `time`."""
        with self._locked() as core:
            return describe_rows(core.rows)

    @property
    def n_rows_(self) -> int:
        """How many rows are held."""
        with self._locked() as core:
            return len(core.rows)

    @property
    def work_(self) -> int:
        """A deterministic count of the elementary steps taken since `fit` began."""
        with self._locked() as core:
            return core.work
