from collections import OrderedDict
from typing import Any, Final, Self, final

from sapwood.feeds.changes import Change, Key, Sight
from sapwood.feeds.scores.labels import Labels
from sapwood.store.interface import KeyedHandle

MOST_ROWS: int
MOST_BYTES: int
FEW_BYTES: int
MOST_SCORED: int
MOST_REDONE: int
WATCHED: int
SCORE_FIELDS: list[tuple[str, str]]

def digest_of(value: object) -> int: ...

@final
class Waiting:
    count: Final[int]
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...

class Recorder:
    labels: Final[Labels | None]
    scored: Final[OrderedDict[int, bytes]]
    waiting: Final[Waiting]
    has_window: Final[bool]
    revision: int
    scorings: int
    def __new__(cls, labels: Labels | None, has_window: bool) -> Self: ...
    def enter(self, transaction: object) -> None: ...
    def drop_waiting(self) -> None: ...
    def clear(self) -> None: ...
    def knows(self, key: Key | None) -> bool: ...
    def remove(self, key: Key) -> bool: ...
    def copy_waiting(self, other: Recorder, key: Key | None) -> None: ...
    def guess(self, handle: KeyedHandle, change: Change, sight: Sight) -> bytes | None: ...
    def record(
        self, handle: KeyedHandle, change: Change, guess: bytes | None, sight: Sight
    ) -> None: ...
