"""The calls that every model that holds its rows has."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sapwood.model.base import Model
from sapwood.model.docstrings import describes_arguments
from sapwood.model.predictor import shares
from sapwood.model.stand_in import before_writing, lending
from sapwood.store.checks import wiping
from sapwood.store.checks.inputs import NO_TIME, check_not_dates, read_keys, read_times
from sapwood.store.class_weights import check_fit_labels, labels_of
from sapwood.store.in_use import schema_in_use
from sapwood.store.key_checks import are_own, check_absent, check_keys, handed_out, noting_keys
from sapwood.store.keyed import KeyedLearner
from sapwood.store.refitting import HeldRows
from sapwood.store.rows import Keys
from sapwood.store.tables import describe_rows
from sapwood.store.window import guess_expiries, note_expired_erasure
from sapwood.table.alignment import check_aligned
from sapwood.table.batch import Batch, read_column
from sapwood.table.cells import plain, to_microseconds
from sapwood.table.schema import Schema

Keyed = TypeVar("Keyed", bound=KeyedLearner)
Result = TypeVar("Result")

_ARGUMENTS = """
sample_weight : sequence of float, optional
    How much each row counts; 1 by default. A row of weight 0 is held, but not learned.
times : sequence, optional
    Each row's time, as a date, a datetime or seconds since 1970. A `window` that is a
    duration needs one for each new row.
"""


def _not_held(key: Any) -> KeyError:
    return KeyError(f"the key {plain(key)!r} is not held")


@describes_arguments(_ARGUMENTS)
class KeyedModel(Model[Keyed]):
    """A model that holds its rows, each under a key, and follows any change to them.

    Parameters
    ----------
    window : int, timedelta, str or None
        Keep only the rows inserted last, or those within a duration, such as "30d", of the latest
        time seen.
    class_weight : dict, "balanced" or None
        `{label: factor}` multiplies the weight of each row of that class. With "balanced", the
        factors follow the rows held, so that the classes weigh about the same.
    """

    _forgets = True
    _early_clock: int | None = None  # where `expire` last moved the window, which a new core trusts

    def _trusted_time(self) -> int:
        return NO_TIME if self._early_clock is None else self._early_clock

    def _update(self, change: Callable[[Keyed], Result]) -> Result:
        if self._core is not None or (now := self._early_clock) is None:
            return super()._update(change)

        def from_now(core: Keyed) -> Result:
            if core.rows.settings.window_micros:
                core.expire(now)
            return change(core)

        return super()._update(from_now)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Keyed]:
        with super()._locked() as core:
            if core is self._core:
                yield core
            else:  # it was replaced while this thread waited for the lock
                with self._locked() as current:
                    yield current

    @contextlib.contextmanager
    def _forgetting(self, forget: bool) -> Iterator[Keyed]:
        with self._locked() as core:  # held throughout, so that no deletion comes between
            if forget and core.rows.shows_deleted:
                core = self._refresh(core)
            with lending(core):
                yield core

    def _refresh(self, core: Keyed) -> Keyed:
        """Gives the core that equals a fresh fit: this one, or one that has taken its place."""
        before_writing(core, len(core.rows) if core.rows.changed else 0)
        core.refresh()
        if core.schema.has_late_parts:  # the order of the columns decides ties and draws
            rows, new = HeldRows(core), type(self)(**core.parameters)._new_core()
            with contextlib.suppress(ValueError):  # rows without any weight have no fresh fit
                rows.fit(new, rows.latest)
                new.carry_on(rows.latest, core.work)
                core.hand_over(new)
                self._core = core = new
        return core

    def _schema_in_use(self, core: Keyed) -> Schema:  # type: ignore[override]
        return schema_in_use(core, core.rows.count_categories())

    def _schema_and_shares(self, core: Keyed) -> tuple[Schema, shares.ByColumn]:  # type: ignore[override]
        rows, counts = core.rows, core.rows.count_categories()
        sample = rows.read(rows.sample(shares.sample_size(core.schema)))[1]
        return schema_in_use(core, counts), shares.measure(core.schema, sample, counts)

    # Adding and replacing

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any = None, times: Any = None
    ) -> Self:
        """Start again from these rows.

        Parameters
        ----------
        keys : sequence of int or str, optional
            A distinct key for each row, by which it can be replaced or deleted. By default they
            are the positions 0, 1, 2, ..., and not a frame's index: for that, pass `X.index`.
        """
        return self._fit(self._new_core(), X, y, sample_weight, keys, times)

    def _fit(self, core: Keyed, X: Any, y: Any, sample_weight: Any, keys: Any, times: Any) -> Self:
        check_aligned(X=X, y=y, sample_weight=sample_weight, keys=keys, times=times)
        batch = self._read_first(core, X, y, sample_weight)
        checked = core.new_keys(len(batch)) if keys is None else read_keys(keys, len(batch))
        if isinstance(class_weight := core.rows.settings.class_weight, dict):
            check_fit_labels(class_weight, labels_of(batch)[0])
        with noting_keys(core.rows, batch, checked, given=keys is not None):
            micros = read_times(times, len(batch), core.rows)
            core.fit(batch, checked, micros, self._trusted_time())
        self._core = core
        return self

    def refit(self) -> Self:
        """Fit again on the rows held, under the parameters as they are now set.

        The rows keep their keys, weights and times. The clock of a window of time goes back to the
        latest time held. If the call fails, the model stays as it was.

        Examples
        --------
        >>> model = DynamicTreeRegressor().fit([[1], [2], [3]], [10.0, 20.0, 60.0])
        >>> model.set_params(max_depth=1).refit().predict_one([1])
        15.0
        """
        with self._inspecting() as core:
            HeldRows(core).fit(new := self._new_core(), self._trusted_time())
            class_weight, labels = new.rows.settings.class_weight, new.schema.labels
            if labels is not None and class_weight != core.rows.settings.class_weight:
                check_fit_labels(class_weight, map(labels.value, labels.codes()))
            core.hand_over(new)
            self._core = new
        return self

    def insert(
        self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any = None, times: Any = None
    ) -> NDArray[Any]:
        """Add rows. It works without `fit`.

        Parameters
        ----------
        keys : sequence of int or str, optional
            A key for each row; one that is already held is a ValueError. By default they count on
            from the largest integer key so far.

        Returns
        -------
        ndarray
            The rows' keys.
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight, keys=keys, times=times)

        def change(core: Keyed) -> NDArray[Any]:
            batch = self._read(core, X, y, sample_weight)
            checked = core.new_keys(len(batch)) if keys is None else read_keys(keys, len(batch))
            if keys is not None:
                check_keys(core.rows, core.find, checked, changes=False)
            with noting_keys(core.rows, batch, checked, given=keys is not None):
                _put(core, batch, checked, times, replaces=False)
            return handed_out(checked, core.rows.unused_index if keys is None else None)

        return self._update(change)

    def upsert(
        self, X: Any, y: Any, sample_weight: Any = None, *, keys: Any, times: Any = None
    ) -> NDArray[Any]:
        """Add rows, or replace those whose keys are held, in order.

        An identical row is left alone. A replaced row keeps its age, unless it gets a new time.
        Leaving out a value or a weight that the replaced row has is a ValueError; None clears a
        value.

        Parameters
        ----------
        keys : sequence of int or str
            A key for each row.

        Returns
        -------
        ndarray
            The rows' keys.
        """
        return self._upsert(X, y, sample_weight, keys, times)[0].array()

    def _upsert(
        self, X: Any, y: Any, sample_weight: Any, keys: Any, times: Any
    ) -> tuple[Keys, tuple[int, int, int]]:
        """Gives the keys, and how many rows were added, replaced and left unchanged."""
        check_aligned(X=X, y=y, sample_weight=sample_weight, keys=keys, times=times)
        checked = read_keys(keys)

        def change(core: Keyed) -> tuple[int, int, int]:
            batch = self._read(core, X, y, sample_weight)
            read_column(checked.source, "keys", len(batch))
            check_keys(core.rows, core.find, checked, changes=not are_own(keys))
            has_weights = sample_weight is not None
            wiping.check_rows(core.rows, batch, checked, core.find(checked), has_weights)
            with noting_keys(core.rows, batch, checked, given=True):
                return _put(core, batch, checked, times, replaces=True)

        return checked, self._update(change)

    def learn_one(
        self, x: Any, y: Any, *, weight: float = 1.0, key: Any = None, time: Any = None
    ) -> int | str:
        """Add one row. It works without `fit`.

        Parameters
        ----------
        y : label or float
            Its label or value.
        weight : float
            How much it counts.
        key : int or str, optional
            A key that is not held yet; by default, one more than the largest integer key so far.
        time : date, datetime or float, optional
            Its time, which a `window` that is a duration needs. A number is seconds since 1970.

        Returns
        -------
        int or str
            The row's key.
        """
        if (core := self._core) is None:
            return self._update(lambda core: core.learn_one(x, y, weight, key, time))
        return core.learn_one(x, y, weight, key, time)

    # Deleting

    def delete(self, keys: Any, *, missing_ok: bool = False) -> int:
        """Delete rows by key.

        They leave every count at once. `refresh` removes their influence on the splits too, and
        saving, pickling, freezing and exporting begin with it.

        Parameters
        ----------
        keys : sequence of int or str, or one key
            The rows to delete.
        missing_ok : bool
            Pass over a key that is not held. By default that is a KeyError, and nothing is deleted.
            If its row has expired, that too is gone from whatever is written afterwards.

        Returns
        -------
        int
            How many rows were deleted.
        """
        checked = read_keys(keys)

        def change(core: Keyed) -> int:
            check_keys(core.rows, core.find, checked, changes=not are_own(keys))
            slots = core.find(checked)
            if not missing_ok:
                if not slots.all():
                    raise _not_held(checked.source[int(slots.argmin())])
                checked.check_distinct(KeyError)
            elif not slots.all():
                note_expired_erasure(core.rows)
            before_writing(core, len(slots))
            self._drop_live_scores()
            return core.delete(slots)

        return self._update(change)

    def delete_one(self, key: Any) -> None:
        """Delete one row.

        Parameters
        ----------
        key : int or str
            The row's key. One that is not held is a KeyError.
        """
        if self._core is None or not self._core.discard_one(key):
            raise _not_held(key)
        self._drop_live_scores()

    def delete_rows(self, X: Any, y: Any) -> int:
        """Delete rows by value: the oldest copy of each. A row that is not held is a KeyError.

        Returns
        -------
        int
            How many rows were deleted.
        """
        count = self._update(
            lambda core: core.delete(core.rows.find_copies(self._read(core, X, y)))
        )
        self._drop_live_scores()
        return count

    def _drop_live_scores(self) -> None:
        """A follower leaves its rows' predictions in the metadata, where one could outlast its row.

        One that is running writes them again at its next save.
        """
        if isinstance(feed := self.metadata_.get("feed"), dict) and "scores" in feed:
            self.metadata_["feed"] = {name: part for name, part in feed.items() if name != "scores"}

    def expire(self, now: Any) -> int:
        """Move a window of time forward without adding a row.

        This is also how to say that a time is meant which would be refused as too far ahead.

        Parameters
        ----------
        now : date, datetime or float
            Where the window is to end; a number is seconds since 1970. It never moves back.

        Returns
        -------
        int
            How many rows left the window.
        """

        def change(core: Keyed) -> int:
            in_force = core.rows.settings.window_micros
            if not (in_force or self._new_core().rows.settings.window_micros):
                raise ValueError("expire needs a window that is a duration, such as window='30d'")
            micros = to_microseconds(now)
            if not in_force:  # the window awaits a fit, which will trust this time
                self._early_clock = micros
                return 0
            check_not_dates(core.rows, [now], "now")
            before_writing(core, guess_expiries(core.rows, micros))
            expired = core.expire(micros)
            self._early_clock = micros if core.schema.defined else core.rows.counters()["latest"]
            return expired

        return self._update(change)

    def clear(self) -> Self:
        """Delete every row, and forget the latest time seen.

        The columns are kept, and so are the classes until `refresh`.
        """

        def change(core: Keyed) -> None:
            before_writing(core, len(core.rows))
            core.clear()

        self.__dict__.pop("_early_clock", None)
        self._update(change)
        self._drop_live_scores()
        return self

    def refresh(self) -> Self:
        """Make the model the one that `fit` would make of the rows held.

        Every stale decision is retaken, so that no deleted row shows any more, and memory is
        compacted. Categories and classes that no row has are dropped, except for classes that
        `partial_fit` was told of. Unlike `refit`, this keeps the parameters of the last fit.
        """
        self._update(self._refresh)
        return self

    # Reading

    def _is_exact(self, core: Keyed) -> bool:
        return not core.rows.changed

    def audit(self) -> Any:
        """Check the model's promises against the rows held now."""
        raise NotImplementedError

    def __contains__(self, key: object) -> bool:
        """Whether a row with this key is held."""
        if isinstance(key, float | np.floating) and key.is_integer():
            key = int(key)  # as in a dict
        try:
            return self._core is not None and self._core.holds(key)
        except ValueError:  # it cannot be a key at all
            return False

    def rows(self, keys: Any = None) -> pa.Table:
        """The rows held, in their order of arrival.

        Parameters
        ----------
        keys : sequence of int or str, or one key, optional
            Give only these rows, once each and in this order. A key that is not held gives no row.

        Returns
        -------
        pyarrow.Table
            The columns `key`, the features, `target`, `weight` as it was given, and `time` if the
            rows have times. Where a feature has one of those names, ours begins with `_`.

        Examples
        --------
        >>> model = DynamicTreeRegressor().fit({"age": [30, 40]}, [1.5, 2.5], keys=["ann", "bo"])
        >>> model.rows(["bo", "cy"]).to_pylist()
        [{'key': 'bo', 'age': 40.0, 'target': 2.5, 'weight': 1.0}]
        >>> "ann" in model, "cy" in model
        (True, False)
        """
        checked = None if keys is None else read_keys(keys)
        with self._inspecting() as core:
            if checked is None:
                return describe_rows(core.rows)
            check_absent(core.find, checked, found := core.find(checked))
            slots, firsts = np.unique(found, return_index=True)
            slots = slots[np.argsort(firsts)]
            return describe_rows(core.rows, slots[slots > 0])

    @property
    def n_rows_(self) -> int:
        """How many rows are held."""
        with self._locked() as core:
            return len(core.rows)

    @property
    def work_(self) -> int:
        """A deterministic count of the elementary steps taken since `fit` or `refit` began."""
        with self._locked() as core:
            return core.work


def _put(
    learner: KeyedLearner, batch: Batch, keys: Keys, times: Any, *, replaces: bool
) -> tuple[int, int, int]:
    micros = read_times(times, len(batch), learner.rows)
    if micros is not None and len(batch):  # a few late rows can make a long write
        before_writing(learner, guess_expiries(learner.rows, int(micros.max())))
    return learner.put(batch, keys, micros, replaces)
