from typing import Any, Final, final

import numpy as np
from numpy.typing import NDArray

@final
class Keys:
    def __init__(self, source: NDArray[np.int64] | list[Any]) -> None: ...
    source: Final[NDArray[np.int64] | list[Any]]
    def array(self) -> NDArray[Any]: ...
    def check_distinct(self, error: type[Exception]) -> None: ...
