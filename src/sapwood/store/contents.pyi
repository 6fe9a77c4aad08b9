from collections.abc import Iterable
from typing import Any, Final, final

import numpy as np
from numpy.typing import NDArray

from sapwood.store.settings import StoreSettings
from sapwood.table.batch import Batch, Floats
from sapwood.table.schema import Schema

@final
class RowStore:
    changed: bool
    keys_given: bool | None
    shows_deleted: bool
    spare_fits: float
    unused_index: int | str | None
    def __init__(
        self,
        schema: Schema,
        settings: StoreSettings,
        readers: int = 1,
        per_row: int = 1,
        seed: int = 0,
    ) -> None: ...
    def __len__(self) -> int: ...
    schema: Final[Schema]
    settings: Final[StoreSettings]
    text_keys: Final[int]
    timed_rows: Final[int]
    version: Final[object]
    class_weights: Final[dict[Any, float]]
    declared: Final[set[int]]
    def weigh_classes(self, class_weights: dict[Any, float]) -> None: ...
    def class_weight(self, label: Any) -> float: ...
    def declare(self, codes: Iterable[int]) -> None: ...
    def slots(self) -> NDArray[np.uint32]: ...
    def read(
        self, chosen: NDArray[np.uint32] | None = None, given_weights: bool = False
    ) -> tuple[NDArray[np.int64] | list[int | str], Floats, Floats, Floats, NDArray[np.int64]]: ...
    def find_copies(self, batch: Batch) -> NDArray[np.uint32]: ...
    def read_age(self, slot: int) -> tuple[int | str, int, int, float, tuple[int, int]]: ...
    def read_expiring(self, now: int) -> tuple[NDArray[np.uint32], NDArray[np.int64]]: ...
    def find_categories(self) -> dict[int, NDArray[np.bool_]]: ...
    def read_window(self) -> tuple[int, int, int]: ...
    def counters(self) -> dict[str, Any]: ...
    def restore_counters(self, latest: int, next_key: int | None) -> None: ...
