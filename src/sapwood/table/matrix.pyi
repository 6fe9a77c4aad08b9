from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Source:
    def __init__(self, cells: NDArray[Any], by_index: Sequence[float] | None = None) -> None: ...

def write_columns(matrix: NDArray[np.float64], sources: dict[int, Source]) -> None: ...
def in_order_of_arrival(indexes: NDArray[np.int64], count: int) -> list[int]: ...
