"""Refusing input beyond `max_rows` and `label_range`, before anything changes."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.store.rows import RowStore
from sapwood.table.batch import Floats
from sapwood.table.errors import RowValueError


def check_row(
    store: RowStore,
    held: float,
    target: float,
    weight: float,
    key: Any,
    slot: int,
    time: int | None,
) -> None:
    """`check_rows` for one row, without arrays where it is clearly within the limits."""
    most, bounds = store.settings.max_rows, store.settings.label_range
    if (bounds is not None and not bounds[0] <= target <= bounds[1]) or (
        most is not None and (weight < 1 or held + weight > most)
    ):
        times = None if time is None else [time]
        check_rows(store, held, np.array([target]), np.array([weight]), [key], [slot], times)


def check_rows(
    store: RowStore,
    held: float,
    targets: Floats,
    weights: Floats,
    keys: Sequence[Any] | None = None,
    slots: Sequence[int] = (),
    times: Any = None,
) -> None:
    """Raise if learning these rows in order would pass a limit.

    `held` is the weight that the store has now. Without `keys` every row is new. With them,
    `slots` says where each key is already held, or 0.
    """
    most, bounds = store.settings.max_rows, store.settings.label_range
    if bounds is not None and (outside := (targets < bounds[0]) | (targets > bounds[1])).any():
        row = int(outside.argmax())
        raise RowValueError(f"{targets[row]} is outside label_range {bounds}", "y", row)
    if most is None:
        return
    if (light := (weights > 0) & (weights < 1)).any():
        row = int(light.argmax())
        rule = "under max_rows a weight is a number of copies, so it must be 0 or at least 1"
        raise RowValueError(f"{rule}; got {weights[row]}", "weight", row)
    if held + weights.sum() > most:
        rehearsal = _Rehearsal(store, held, slots)
        for row, weight in enumerate(weights.tolist()):
            key = (row,) if keys is None else keys[row]
            rehearsal.put(key, weight, None if times is None else int(times[row]))
            if rehearsal.weight > most:
                total = f"the model would hold {rehearsal.weight:,.10g} rows, counted by weight"
                raise RowValueError(f"{total}, but max_rows is {most:,}", None, row)


class _Rehearsal:
    """Follows the weight that the store would hold as a batch goes in, without changing it.

    It reads only the rows that the batch replaces or pushes out of the window.
    """

    def __init__(self, store: RowStore, held: float, slots: Sequence[int]) -> None:
        self.store, self.settings = store, store.settings
        self.weight, self.rows = held, len(store)
        oldest, self.latest, self.serial = store.read_window()
        self.known: dict[Any, tuple[Any, int, float] | None] = {}  # key: (time, serial, weight)
        self.by_age: list[tuple[Any, int, Any, Sequence[int]]] = []
        for key, time, serial, weight, _ in map(store.read_age, filter(None, slots)):
            self.known[key] = (time, serial, weight)
        self._uncover([oldest])

    def _uncover(self, slots: Sequence[int]) -> None:
        """Copy these rows from the store's heap of ages. Their children follow when they expire."""
        for key, time, serial, weight, younger in map(self.store.read_age, filter(None, slots)):
            self.known.setdefault(key, (time, serial, weight))
            self._queue(time, serial, key, younger)

    def _queue(self, time: Any, serial: int, key: Any, younger: Sequence[int]) -> None:
        age = time if self.settings.window_micros else 0
        heapq.heappush(self.by_age, (age, serial, key, younger))

    def _drop(self, key: Any) -> None:
        if old := self.known.get(key):
            self.known[key], self.rows, self.weight = None, self.rows - 1, self.weight - old[2]

    def put(self, key: Any, weight: float, time: int | None) -> None:
        old = self.known.get(key)
        self._drop(key)
        if old and time in (None, old[0]):
            time, serial = old[:2]
        else:
            serial = self.serial = self.serial + 1
            self._queue(self.latest if time is None else time, serial, key, ())
        self.known[key] = (time, serial, weight)
        self.rows, self.weight = self.rows + 1, self.weight + weight
        self.latest = self.latest if time is None else max(self.latest, time)
        while self.by_age and self._overflows():
            _, serial, key, younger = heapq.heappop(self.by_age)
            self._uncover(younger)
            if (held := self.known[key]) and held[1] == serial:
                self._drop(key)

    def _overflows(self) -> bool:
        if self.settings.window_micros:
            return bool(self.latest - self.by_age[0][0] > self.settings.window_micros)
        return bool(0 < self.settings.window_rows < self.rows)
