"""Rids a model of its deleted rows while the feed goes on.

A refresh can cost a whole fit. So a twin is fitted on a copy of the rows, in another thread. It is
then given the changes that came meanwhile, a few at a time, and takes the model's place.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

from sapwood.store.interface import KeyedHandle

SHARE = 0.1  # of the follower's time
FIRST_WAIT = 0.5  # seconds, so that a short run refreshes only at its end

Step = Callable[[KeyedHandle], object]


class Refit:
    """A twin in the making. `missed` has what was done to the model since its rows were copied."""

    def __init__(self, handle: KeyedHandle) -> None:
        began = time.monotonic()
        self.missed: deque[Step] = deque()
        self.cost = 0.0  # in seconds
        self._made: KeyedHandle | BaseException | None = None
        self._last_turn = began
        arguments = handle.prepare_refresh(), began
        self.thread = threading.Thread(None, self._fit, "sapwood.forget", arguments, daemon=True)
        self.thread.start()

    def _fit(self, refresh: Callable[[], KeyedHandle], began: float) -> None:
        try:
            twin = refresh()
            self.cost, self._made = time.monotonic() - began, twin
        except BaseException as error:
            self._made = error

    def catch_up(self) -> KeyedHandle | None:
        """The twin, once it lacks nothing. A turn lasts twice as long as the feed's last did, so
        that the twin gains on a feed that never rests."""
        twin, began = self._made, time.monotonic()
        if isinstance(twin, BaseException):
            raise twin
        if twin is None:
            self._last_turn = began
            return None
        deadline = began + 2 * (began - self._last_turn)
        while self.missed and time.monotonic() <= deadline:
            self.missed.popleft()(twin)
        self._last_turn = time.monotonic()
        self.cost += self._last_turn - began
        return None if self.missed else twin


class Forgetting:
    """`owed` says that a row was deleted which the model did not hold, but may have learned from.

    The model itself remembers whether one that it held was.
    """

    def __init__(self, handle: KeyedHandle, owed: bool) -> None:
        self.handle, self.owed = handle, owed
        self.refit: Refit | None = None
        self._paying = False  # whether that refit was owed
        self._threads: list[threading.Thread] = []
        self._next = time.monotonic() + FIRST_WAIT

    @property
    def is_unpaid(self) -> bool:
        return self.owed or self._paying

    @property
    def is_done(self) -> bool:
        return self.refit is None and not (self.is_unpaid or self.handle.shows_deleted)

    def advance(self) -> KeyedHandle | None:
        """Do a little. At last this gives a twin, which must take the model's place at once."""
        if self.refit is None:
            if (self.owed or self.handle.shows_deleted) and time.monotonic() >= self._next:
                self.refit, self._paying, self.owed = Refit(self.handle), self.owed, False
                self._threads = [*filter(threading.Thread.is_alive, self._threads)]
                self._threads.append(self.refit.thread)
            return None
        try:
            twin = self.refit.catch_up()
        except ValueError:  # a fit refuses some rows that a model may hold, as when none has weight
            self.finish()
            self._next = time.monotonic() + FIRST_WAIT
            return self.handle
        if twin is not None:
            self._next = time.monotonic() + self.refit.cost * (1 / SHARE - 1)
            self.refit, self._paying = None, False
        return twin

    def finish(self) -> bool:
        """Refresh the model itself, if it has anything to forget. Says whether it had."""
        if had := self.is_unpaid or self.handle.shows_deleted:
            self.handle.model.refresh()
        self.cancel()
        return had

    def cancel(self) -> None:
        """The model has just been made from its rows alone."""
        self.refit, self.owed, self._paying = None, False, False

    def close(self) -> None:
        """A fit cannot be cut short, and must not outlive the run."""
        for thread in self._threads:
            thread.join()
